"""Putting batches of differing schemas into one table, without changing a value."""

from collections.abc import Iterable, Sequence

import pyarrow as pa

from ..errors import Invalid

#: The types that text is read as.
_SORTS = {pa.string(): "text", pa.bool_(): "truth"} | dict.fromkeys([pa.float64(), pa.int64(), pa.uint64()], "number")


def common_schema(schemas: Iterable[pa.Schema]) -> pa.Schema:
    """A schema with every column of all, each in a type that is wide enough."""
    distinct = list({schema.serialize().to_pybytes(): schema for schema in schemas}.values())
    if len(distinct) == 1:
        return distinct[0]
    try:
        merged = pa.unify_schemas(_mixed_as_text(distinct), promote_options="permissive")
    except pa.ArrowException as error:
        raise Invalid(f"the batches do not fit one table: {error}; give the column one type") from None
    return pa.schema([field.with_nullable(True) for field in merged])


def _mixed_as_text(schemas: list[pa.Schema]) -> list[pa.Schema]:
    """A CSV column may be numbers or booleans in one body and text in another. In one body it would be text."""
    sorts: dict[str, set[str]] = {}
    for field in (field for schema in schemas for field in schema if not pa.types.is_null(field.type)):
        sorts.setdefault(field.name, set()).add(_SORTS.get(field.type, "other"))
    mixed = {name for name, found in sorts.items() if len(found) > 1 and "other" not in found}
    return [
        pa.schema([pa.field(field.name, pa.string()) if field.name in mixed else field for field in schema])
        for schema in schemas
    ]


def conform(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    """A batch in a `common_schema`, with nulls in the columns that it lacks."""
    if batch.schema == schema:
        return batch
    columns = []
    for field in schema:
        position = batch.schema.get_field_index(field.name)
        column = pa.nulls(batch.num_rows, field.type) if position < 0 else batch.column(position)
        try:
            columns.append(column if column.type == field.type else column.cast(field.type))
        except pa.ArrowException as error:
            raise Invalid(f'column "{field.name}" has types that do not fit one table: {error}') from None
    return pa.RecordBatch.from_arrays(columns, schema=schema)


def table_of(batches: Sequence[pa.RecordBatch]) -> pa.Table:
    if not batches:
        return pa.table({})
    schema = batches[0].schema
    if any(batch.schema != schema for batch in batches[1:]):
        schema = common_schema(batch.schema for batch in batches)
        batches = [conform(batch, schema) for batch in batches]
    return pa.Table.from_batches(batches, schema)
