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

from ...events.arrays import is_text, plain
from ...events.files import replacing
from ...filters.legend import SEQ
from .database import make_folder

_t = pa.types
#: Reading one event decodes its whole row group.
_GROUP_BYTES, _LEAST_GROUP_ROWS = 1 << 23, 256
_EXACT = (_t.is_null, _t.is_boolean, _t.is_integer, _t.is_floating, _t.is_date32, _t.is_duration, _t.is_time64)
_EXACT += (is_text, _t.is_string_view, _t.is_binary, _t.is_large_binary, _t.is_binary_view)  # type: ignore[assignment]


def companion_of(file: Path) -> Path:
    """It has a folder of its own, so that readers can be given the whole of the Parquet file's."""
    return file.parent.with_name(f"{file.parent.name}-arrow") / file.with_suffix(".arrows").name


def _is_exact(kind: pa.DataType) -> bool:
    """Whether Parquet gives back any value of a type, in that type."""
    if _t.is_timestamp(kind) or _t.is_time32(kind):
        return bool(kind.unit != "s")
    if _t.is_decimal(kind):
        return bool(0 <= kind.scale <= kind.precision)
    if _t.is_fixed_size_binary(kind):
        return bool(kind.byte_width)
    if _t.is_fixed_size_list(kind):
        return bool(kind.list_size) and not _t.is_null(kind.value_type) and _is_exact(kind.value_type)
    if _t.is_struct(kind) or _t.is_list(kind) or _t.is_large_list(kind) or _t.is_map(kind):
        fields = [kind.field(i) for i in range(kind.num_fields)]
        return 0 < len({field.name for field in fields}) == len(fields) and all(_is_exact(f.type) for f in fields)
    return any(test(kind) for test in _EXACT)


def write_file(table: pa.Table, file: Path) -> int:
    """Put events on disk, and return the bytes that they take there."""
    try:
        return _write(table, file, [field.name for field in table.schema if not _is_exact(field.type)])
    except pa.ArrowException:  # Such as a null in a field that is declared to have none.
        odd = [field.name for field in table.schema if not (_is_exact(field.type) and _can_hold(table[field.name]))]
        return _write(table, file, odd)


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

    rows = max(_GROUP_BYTES * table.num_rows // max(table.get_total_buffer_size(), 1), _LEAST_GROUP_ROWS)
    # Measurements seldom repeat, and trying a dictionary on them takes most of the time.
    texts = [field.name for field in table.schema if not (_t.is_primitive(field.type) or _t.is_nested(field.type))]
    pyarrow.parquet.write_table(table, sink, min(rows, 1 << 20), use_dictionary=[*texts, "sieve_paths.list.element"])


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
        with contextlib.suppress(pa.ArrowException, KeyError):  # pyarrow has no class for two types of interval.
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
                odd[field.name].slice(start, len(seqs)) if field.name in odd else held[field.name].cast(field.type)
                for field in self._schema
            ]
            yield from pa.Table.from_arrays(columns, schema=self._schema).slice(skipped).to_batches()

    def _read(self, group: int, names: list[str]) -> pa.Table:
        return self._parquet.read_row_group(group, names, use_threads=False)
