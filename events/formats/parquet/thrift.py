"""Reading Thrift's compact encoding, in which Parquet describes itself. pyarrow shows no page's header."""

from typing import Any

from ...limits import Allowance, check_nesting

_TRUE, _FALSE, _BYTE, _INT16, _INT32, _INT64, _DOUBLE, _BINARY, _LIST = range(1, 10)
_STRUCT = 12
#: About what pyarrow allocates for a field, and for the largest struct that stands in a list.
_FIELD_BYTES = 32
STRUCT_BYTES = 700


class Cursor:
    """A place in some bytes. Malformed ones raise a LookupError or a ValueError."""

    def __init__(self, data: memoryview, at: int, allowance: Allowance) -> None:
        self.data = data
        self.at = at
        self._allowance = allowance

    def take(self, size: int) -> memoryview:
        start = self.at
        self.at += size
        if not 0 <= start <= self.at <= len(self.data):
            raise IndexError(start)
        return self.data[start : self.at]

    def unsigned(self) -> int:
        number = 0
        for shift in range(0, 70, 7):
            byte = self.data[self.at]
            self.at += 1
            number |= (byte & 127) << shift
            if byte < 128:
                return number
        raise ValueError(number)

    def signed(self) -> int:
        number = self.unsigned()
        return (number >> 1) ^ -(number & 1)

    def struct(self, depth: int = 0) -> dict[int, Any]:
        """Its integers, booleans and structs, by field number."""
        fields: dict[int, Any] = {}
        number = 0
        while (lead := self.take(1)[0]) & 15:
            number = number + (lead >> 4) if lead >> 4 else self.signed()
            if number in fields or not 0 < number < 1 << 15:  # pyarrow might believe another value than we do.
                raise ValueError(number)
            self._allowance.charge(0, _FIELD_BYTES)
            fields[number] = lead & 15 == _TRUE if lead & 15 <= _FALSE else self._value(lead & 15, depth)
        return fields

    def _value(self, kind: int, depth: int) -> Any:
        if kind in (_INT16, _INT32, _INT64):
            return self.signed()
        check_nesting(depth)
        if kind == _STRUCT:
            return self.struct(depth + 1)
        if kind == _LIST:
            count, kind = divmod(self.take(1)[0], 16)
            count = self.unsigned() if count == 15 else count
            self._allowance.charge(0, count * (STRUCT_BYTES if kind == _STRUCT else _FIELD_BYTES))
            for _ in range(count):
                self._value(kind, depth + 1)
        else:
            self.take(self.unsigned() if kind == _BINARY else {_TRUE: 1, _FALSE: 1, _BYTE: 1, _DOUBLE: 8}[kind])
        return None
