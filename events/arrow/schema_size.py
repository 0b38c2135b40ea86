"""Measuring an Arrow schema before pyarrow builds it: its fields may all point at one child, or at one long name."""

import struct

from ..errors import TooLarge, Unreadable
from ..limits import MAX_SCHEMA_BYTES, check_columns, check_nesting

# A schema of n bytes has at most 8n parts, by pyarrow's own check, so one this small cannot grow to much.
_HARMLESS = 1 << 11
# Field numbers in Arrow's Message.fbs, File.fbs and Schema.fbs.
_MESSAGE_SCHEMA, _FOOTER_SCHEMA, _METADATA = 2, 1, 4
_FIELDS, _SCHEMA_METADATA = 1, 2
_NAME, _TYPE_KIND, _TYPE, _CHILDREN, _FIELD_METADATA = 0, 2, 3, 5, 6
_TIMESTAMP, _ZONE = 10, 1


def check_schema(flatbuffer: bytes | memoryview, in_footer: bool) -> None:
    if len(flatbuffer) <= _HARMLESS:
        return
    try:
        walk = _Walk(flatbuffer)
        root = walk.number("<I", 0)
        schema = walk.child(root, _FOOTER_SCHEMA if in_footer else _MESSAGE_SCHEMA)
        walk.metadata(root, _METADATA)
        walk.metadata(schema, _SCHEMA_METADATA)
        walk.fields(schema, _FIELDS, 0)
    except struct.error:
        raise Unreadable("cannot read the Arrow schema: it points outside itself") from None


class _Walk:
    def __init__(self, flatbuffer: bytes | memoryview) -> None:
        self._data = flatbuffer
        self._fields = 0
        self._bytes = 0

    def number(self, code: str, at: int) -> int:
        return int(struct.unpack_from(code, self._data, at)[0])

    def _place(self, table: int, field: int) -> int:
        """Where a table holds a field; 0 if either is absent."""
        vtable = table - self.number("<i", table)
        if not table or 6 + 2 * field > self.number("<H", vtable):
            return 0
        offset = self.number("<H", vtable + 4 + 2 * field)
        return table + offset if offset else 0

    def child(self, table: int, field: int) -> int:
        at = self._place(table, field)
        return at + self.number("<I", at) if at else 0

    def _items(self, table: int, field: int) -> range:
        at = self.child(table, field)
        return range(at + 4, at + 4 + 4 * self.number("<I", at), 4) if at else range(0)

    def _text(self, table: int, field: int) -> None:
        self._bytes += 32 + len(self._items(table, field))
        if self._bytes > MAX_SCHEMA_BYTES:
            raise TooLarge(f"the schema's names and metadata take more than {MAX_SCHEMA_BYTES:,} bytes")

    def metadata(self, table: int, field: int) -> None:
        for at in self._items(table, field):
            for part in (0, 1):
                self._text(at + self.number("<I", at), part)

    def fields(self, table: int, field: int, depth: int) -> None:
        for at in self._items(table, field):
            self._fields += 1
            check_columns(self._fields)
            check_nesting(depth)
            column = at + self.number("<I", at)
            self._text(column, _NAME)
            kind = self._place(column, _TYPE_KIND)
            if kind and self.number("<B", kind) == _TIMESTAMP:
                self._text(self.child(column, _TYPE), _ZONE)
            self.metadata(column, _FIELD_METADATA)
            self.fields(column, _CHILDREN, depth + 1)
