"""One file of the archive.

The Parquet file has every event, and every column that Parquet can hold in some form. The columns that it would not
give back as they were sent are also in an Arrow stream, its companion, from which the service reads them.
"""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ...events.arrow.arrays import contains, is_text, plain
from ...events.arrow.take import DICTIONARY_IDS
from ...events.files import replacing
from ...filters.accounting.kept_columns import SEQ
from .database import make_folder

_t = pa.types
#: Reading one event decodes its whole row group.
_GROUP_BYTES, _LEAST_GROUP_ROWS = 1 << 23, 256
_VIEWS = {pa.string_view().id, pa.binary_view().id}
_PLAIN = {pa.type_for_alias(name).id for name in ("null", "bool", "date32", "duration[s]", "time64[us]")}
_PLAIN |= {pa.type_for_alias(name).id for name in ("string", "large_string", "binary", "large_binary")}


def companion_of(file: Path) -> Path:
    """It has a folder of its own, so that readers can be given the whole of the Parquet file's."""
    return file.parent.with_name(f"{file.parent.name}-arrow") / file.with_suffix(".arrows").name


def _is_plain(kind: pa.DataType) -> bool:
    """Whether Parquet is known to give back any value of a type, in that type."""
    if _t.is_timestamp(kind):
        return bool(kind.unit != "s")
    if _t.is_struct(kind) or _t.is_list(kind) or _t.is_large_list(kind):
        fields = [kind.field(i) for i in range(kind.num_fields)]
        return 0 < len({field.name for field in fields}) == len(fields) and all(_is_plain(f.type) for f in fields)
    return bool(kind.id in _PLAIN or _t.is_integer(kind) or _t.is_floating(kind))


def _comes_back(column: pa.ChunkedArray) -> bool:
    """Whether Parquet gives back these values. A dictionary it would number anew, however it does in a trial."""
    import pyarrow.parquet

    if contains(column.type, DICTIONARY_IDS):
        return False
    try:
        _write_parquet(pa.table({"column": column}), sink := pa.BufferOutputStream())
        (found,) = pyarrow.parquet.ParquetFile(pa.BufferReader(sink.getvalue())).read(use_threads=False).columns
        return bool(_as(found, column.type).equals(column))  # A NaN fails this, which errs on the safe side.
    except (pa.ArrowException, OSError):
        return False


def _as(column: pa.ChunkedArray, kind: pa.DataType) -> pa.ChunkedArray:
    if column.type == kind:
        return column
    (cast := column.cast(kind)).validate()
    return cast


def _unviewed(kind: pa.DataType) -> pa.DataType:
    """A type with plain strings for its views, which pandas cannot read within a list."""
    if _t.is_string_view(kind) or _t.is_binary_view(kind):
        return pa.large_string() if _t.is_string_view(kind) else pa.large_binary()
    fields = [kind.field(i).with_type(_unviewed(kind.field(i).type)) for i in range(kind.num_fields)]
    if _t.is_struct(kind):
        return pa.struct(fields)
    if _t.is_map(kind):
        return pa.map_(*fields[0].type, keys_sorted=kind.keys_sorted)
    if _t.is_list(kind) or _t.is_fixed_size_list(kind):
        return pa.list_(*fields, getattr(kind, "list_size", -1))
    return pa.large_list(*fields) if _t.is_large_list(kind) else kind


def write_file(table: pa.Table, file: Path) -> int:
    """Put events on disk, and return the bytes that they take there."""
    columns = dict(zip(table.column_names, table.columns, strict=True))
    doubtful = [field.name for field in table.schema if not _is_plain(field.type)]
    try:
        return _write(table, file, [name for name in doubtful if not _comes_back(columns[name])])
    except pa.ArrowException:  # Such as a null in a field that is declared to have none.
        return _write(table, file, [name for name, column in columns.items() if not _comes_back(column)])


def _write(table: pa.Table, file: Path, odd: list[str]) -> int:
    columns = dict(zip(table.column_names, table.columns, strict=True))
    columns |= {name: _nearest(columns[name]) for name in odd}
    held = pa.table({name: column for name, column in columns.items() if column is not None})
    if odd:
        make_folder(companion_of(file).parent)
        with replacing(companion_of(file)) as sink, pa.ipc.new_stream(sink, table.select(odd).schema) as writer:
            writer.write_table(table.select(odd))
    make_folder(file.parent)
    with replacing(file) as sink:
        _write_parquet(held, sink)
    return file.stat().st_size + (companion_of(file).stat().st_size if odd else 0)


def _write_parquet(table: pa.Table, sink: Any) -> None:
    import pyarrow.parquet

    for position, field in enumerate(table.schema):
        if contains(field.type, _VIEWS):
            table = table.set_column(position, field.name, _as(table.column(position), _unviewed(field.type)))
    rows = max(_GROUP_BYTES * table.num_rows // max(table.get_total_buffer_size(), 1), _LEAST_GROUP_ROWS)
    # Measurements seldom repeat, and trying a dictionary on them takes most of the time.
    texts = [field.name for field in table.schema if not (_t.is_primitive(field.type) or _t.is_nested(field.type))]
    # Nor do they compress, or come in an order that lets a reader pass over a row group.
    floats = {field.name for field in table.schema if _t.is_floating(field.type)}
    others = [name for name in _leaves(table.schema) if name not in floats]
    pyarrow.parquet.write_table(
        table,
        sink,
        min(rows, 1 << 20),
        use_dictionary=[*texts, "sieve_paths.list.element"],
        compression=dict.fromkeys(others, "snappy"),
        write_statistics=others,
    )


def _leaves(schema: pa.Schema) -> list[str]:
    """The paths of its Parquet columns."""
    import pyarrow.parquet

    found: list[Any] = []
    pyarrow.parquet.ParquetWriter(pa.MockOutputStream(), schema, metadata_collector=found).close()
    return [found[0].schema.column(n).path for n in range(found[0].num_columns)]


def _can_hold(column: pa.ChunkedArray) -> bool:
    try:
        _write_parquet(pa.table({"column": column}), pa.MockOutputStream())
    except (pa.ArrowException, OSError):
        return False
    return True


def _nearest(column: pa.ChunkedArray) -> pa.ChunkedArray | None:
    """A column's values in a type that Parquet holds, for other readers; None if there is no such type."""
    ways: list[Callable[[pa.Array], pa.Array]] = [plain]
    if _t.is_dictionary(column.type) and is_text(column.type.value_type):
        ways.insert(0, lambda chunk: chunk.cast(pa.dictionary(pa.int32(), column.type.value_type)))
    for way in ways:
        with contextlib.suppress(pa.ArrowException):
            if _can_hold(nearest := pa.chunked_array(map(way, column.chunks))):
                return nearest
    return None


class ArchivedFile(contextlib.ExitStack):
    """Once it is open, retention cannot take it away."""

    def __init__(self, file: Path, schema: pa.Schema, has_companion: bool) -> None:
        import pyarrow.parquet

        super().__init__()
        self._schema, self._odd = schema, pa.table({})
        if has_companion:
            with pa.memory_map(str(companion_of(file))) as source:
                self._odd = pa.ipc.open_stream(source).read_all()
        self._parquet = pyarrow.parquet.ParquetFile(self.enter_context(pa.OSFile(str(file))), pre_buffer=False)

    def batches(self, after: int, wanted: Callable[[pa.Array], bool] | None = None) -> Iterator[pa.RecordBatch]:
        """The events after a cursor, as they were sent. `wanted` may pass over a row group, given its `sieve_paths`."""
        odd, stop = dict(zip(self._odd.column_names, self._odd.columns, strict=True)), 0
        exact = [name for name in self._schema.names if name not in odd]
        for group in range(self._parquet.num_row_groups):
            seqs = np.asarray(self._read(group, [SEQ])[SEQ])
            start, stop, skipped = stop, stop + len(seqs), int(seqs.searchsorted(after, "right"))
            if skipped == len(seqs) or (wanted and not wanted(self._read(group, ["sieve_paths"])[0])):
                continue
            held = self._read(group, exact)
            columns = [
                odd[field.name].slice(start, len(seqs)) if field.name in odd else _as(held[field.name], field.type)
                for field in self._schema
            ]
            yield from pa.Table.from_arrays(columns, schema=self._schema).slice(skipped).to_batches()

    def _read(self, group: int, names: list[str]) -> pa.Table:
        return self._parquet.read_row_group(group, names, use_threads=False)
