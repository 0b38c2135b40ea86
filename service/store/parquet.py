"""One file of the archive.

The Parquet file has every event, and every column in the nearest form that Parquet can hold. The columns that it would
not give back as they were sent are also in an Arrow stream, its companion, from which the service reads them.
"""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from ...events.arrow.arrays import is_text, plain, strings
from ...events.arrow.type_ids import DICTIONARY_IDS, contains
from ...events.files import replacing
from ...events.formats.json.writer import json_cells
from ...events.formats.parquet.writer import checked_cast, write_tables
from ...filters.accounting.kept_columns import SEQ
from .folders import make_folder

#: The text of each cell of a column that has no form in Parquet, not even as JSON.
_LEFT_OUT = "(only in the Arrow file)"
_PLAIN = {pa.type_for_alias(name).id for name in ("null", "bool", "date32", "duration[s]", "time64[us]")}
_PLAIN |= {pa.type_for_alias(name).id for name in ("string", "large_string", "binary", "large_binary")}


def companion_of(file: Path) -> Path:
    """It has a folder of its own, so that readers can be given the whole of the Parquet file's."""
    return file.parent.with_name(f"{file.parent.name}-arrow") / file.with_suffix(".arrows").name


def write_file(table: pa.Table, file: Path) -> int:
    """Put events on disk, and return the bytes that they take there."""
    doubtful = [field.name for field in table.schema if not _is_plain(field.type)]
    try:
        return _write(table, file, doubtful)
    except pa.ArrowException:  # Such as a null in a field that is declared to have none.
        return _write(table, file, table.column_names)


def _write(table: pa.Table, file: Path, doubtful: list[str]) -> int:
    columns = dict(zip(table.column_names, table.columns, strict=True))
    changed = [name for name in doubtful if not _comes_back(columns[name])]
    if changed:
        companion = table.select(changed)
        make_folder(companion_of(file).parent)
        with replacing(companion_of(file)) as sink, pa.ipc.new_stream(sink, companion.schema) as writer:
            writer.write_table(companion)
    held = pa.table(columns | {name: _nearest(columns[name]) for name in changed})
    make_folder(file.parent)
    with replacing(file) as sink:
        write_tables(held.schema, [held], sink)
    return file.stat().st_size + (companion_of(file).stat().st_size if changed else 0)


def _is_plain(kind: pa.DataType) -> bool:
    """Whether Parquet is known to give back any value of a type, in that type."""
    if pa.types.is_timestamp(kind):
        return bool(kind.unit != "s")
    if pa.types.is_struct(kind) or pa.types.is_list(kind) or pa.types.is_large_list(kind):
        fields = [kind.field(i) for i in range(kind.num_fields)]
        return 0 < len({field.name for field in fields}) == len(fields) and all(_is_plain(f.type) for f in fields)
    return bool(kind.id in _PLAIN or pa.types.is_integer(kind) or pa.types.is_floating(kind))


def _comes_back(column: pa.ChunkedArray) -> bool:
    """Whether Parquet gives back these values. It may renumber a dictionary, whatever it does in one trial."""
    import pyarrow.parquet

    if contains(column.type, DICTIONARY_IDS):
        return False
    try:
        (found,) = pyarrow.parquet.ParquetFile(pa.BufferReader(_as_parquet(column))).read(use_threads=False).columns
        return bool(checked_cast(found, column.type).equals(column))  # A NaN fails this, which errs on the safe side.
    except (pa.ArrowException, OSError):
        return False


def _as_parquet(column: pa.ChunkedArray) -> pa.Buffer:
    table = pa.table({"column": column})
    sink = pa.BufferOutputStream()
    write_tables(table.schema, [table], sink)
    return sink.getvalue()


def _nearest(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """A column in the nearest form that Parquet holds, for other readers: its values, or else those as JSON."""
    forms: list[Callable[[pa.Array], pa.Array]] = [plain, json_cells]
    if pa.types.is_dictionary(column.type) and is_text(column.type.value_type):
        forms.insert(0, lambda chunk: chunk.cast(pa.dictionary(pa.int32(), column.type.value_type)))
    for form in forms:
        with contextlib.suppress(pa.ArrowException, OSError, ValueError, OverflowError):
            nearest = pa.chunked_array(map(form, column.chunks))
            _as_parquet(nearest)
            return nearest
    return pa.chunked_array([strings([_LEFT_OUT] * len(column))])


class ArchivedFile(contextlib.ExitStack):
    """Once it is open, retention cannot take it away."""

    def __init__(self, file: Path, schema: pa.Schema, has_companion: bool) -> None:
        import pyarrow.parquet

        super().__init__()
        self._schema = schema
        self._companion = pa.table({})
        if has_companion:
            with pa.memory_map(str(companion_of(file))) as source:
                self._companion = pa.ipc.open_stream(source).read_all()
        self._parquet = pyarrow.parquet.ParquetFile(self.enter_context(pa.OSFile(str(file))), pre_buffer=False)

    def batches(self, after: int, wanted: Callable[[pa.Array], bool] | None = None) -> Iterator[pa.RecordBatch]:
        """The events after a cursor, as they were sent. `wanted` may pass over a row group, given its `sieve_paths`."""
        in_companion = dict(zip(self._companion.column_names, self._companion.columns, strict=True))
        in_parquet = [name for name in self._schema.names if name not in in_companion]
        stop = 0
        for group in range(self._parquet.num_row_groups):
            seqs = np.asarray(self._read(group, [SEQ])[SEQ])
            start = stop
            stop += len(seqs)
            skipped = int(seqs.searchsorted(after, "right"))
            if skipped == len(seqs) or (wanted and not wanted(self._read(group, ["sieve_paths"])[0])):
                continue
            held = self._read(group, in_parquet)
            columns = [
                in_companion[field.name][start:stop]
                if field.name in in_companion
                else checked_cast(held[field.name], field.type)
                for field in self._schema
            ]
            yield from pa.Table.from_arrays(columns, schema=self._schema).slice(skipped).to_batches()

    def _read(self, group: int, names: list[str]) -> pa.Table:
        return self._parquet.read_row_group(group, names, use_threads=False)
