"""Writing Parquet, for the archive and for output."""

from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa

from ...arrow.type_ids import UNVIEWED

#: Parquet has no struct without fields, which is what `{}` in JSON gives. Such a struct gets this field of nulls.
_PLACEHOLDER = pa.field("sieve_empty", pa.null())
#: Reading one event decodes its whole row group.
_GROUP_BYTES = 1 << 23
_LEAST_GROUP_ROWS = 256
_MOST_GROUP_ROWS = 1 << 20
_GATHERED_BYTES = 1 << 26


def write_parquet(schema: pa.Schema, batches: Iterable[pa.RecordBatch], sink: Any) -> None:
    write_tables(schema, _gathered(batches), sink)


def write_tables(schema: pa.Schema, tables: Iterable[pa.Table], sink: Any) -> None:
    """Raises one of pyarrow's errors, or an OSError without a number, if Parquet cannot hold the values."""
    import pyarrow.parquet

    stored = pa.schema([field.with_type(_stored_type(field.type)) for field in schema], schema.metadata)
    leaves = _leaves(stored)
    # Measurements seldom repeat, compress, or come in an order that lets a reader pass over a row group.
    floats = {field.name for field in schema if pa.types.is_floating(field.type)}
    others = [leaf.path for leaf in leaves if leaf.path not in floats]
    with pyarrow.parquet.ParquetWriter(
        sink,
        stored,
        use_dictionary=[leaf.path for leaf in leaves if leaf.physical_type == "BYTE_ARRAY"],
        compression=dict.fromkeys(others, "snappy"),
        write_statistics=others,
    ) as writer:
        for table in tables:
            rows = _GROUP_BYTES * table.num_rows // max(table.get_total_buffer_size(), 1)
            columns = list(map(checked_cast, table.columns, stored.types))
            writer.write_table(pa.table(columns, schema=stored), min(max(rows, _LEAST_GROUP_ROWS), _MOST_GROUP_ROWS))


def checked_cast(column: pa.ChunkedArray, kind: pa.DataType) -> pa.ChunkedArray:
    """pyarrow's casts of some nested types give a malformed array instead of an error."""
    if column.type != kind:
        column = column.cast(kind)
        column.validate()
    return column


def _gathered(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    """Small batches joined, since no row group spans two tables."""
    waiting = []
    size = 0
    for batch in batches:
        waiting.append(batch)
        size += batch.get_total_buffer_size()
        if size >= _GATHERED_BYTES:
            yield pa.Table.from_batches(waiting)
            waiting = []
            size = 0
    if waiting:
        yield pa.Table.from_batches(waiting)


def _stored_type(kind: pa.DataType) -> pa.DataType:
    """A type with a placeholder in each empty struct, and no view within it, since pandas cannot read those."""
    fields = [kind.field(i) for i in range(kind.num_fields)]
    fields = [field.with_type(UNVIEWED.get(field.type.id) or _stored_type(field.type)) for field in fields]
    if pa.types.is_struct(kind):
        return pa.struct(fields or [_PLACEHOLDER])
    if pa.types.is_map(kind):
        return pa.map_(*fields[0].type, keys_sorted=kind.keys_sorted)
    if pa.types.is_list(kind) or pa.types.is_fixed_size_list(kind):
        return pa.list_(*fields, getattr(kind, "list_size", -1))
    return pa.large_list(*fields) if pa.types.is_large_list(kind) else kind


def _leaves(schema: pa.Schema) -> list[Any]:
    """The Parquet columns that a schema is written as."""
    import pyarrow.parquet

    footers: list[Any] = []
    pyarrow.parquet.ParquetWriter(pa.MockOutputStream(), schema, metadata_collector=footers).close()
    return list(footers[0].schema)
