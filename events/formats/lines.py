"""Reading a file of text in blocks of whole lines."""

import re
from collections.abc import Iterator

import pyarrow as pa

from ..errors import TooLarge

_LONGEST_LINE = 1 << 24
_LOOK_AHEAD = 1 << 12
_BREAK = re.compile(rb"\n|\r(?=[^\n])")


def whole_lines(file: pa.NativeFile, start: int, size: int) -> Iterator[bytes]:
    """The text from `start`, in blocks that go on from `size` bytes to the end of a line."""
    while start < file.size():
        stop = start + size
        while stop < file.size():
            if stop - start - size > _LONGEST_LINE:
                raise TooLarge(f"a line is longer than {_LONGEST_LINE:,} bytes")
            found = _BREAK.search(file.read_at(min(_LOOK_AHEAD, file.size() - stop), stop))
            stop += found.end() if found else _LOOK_AHEAD
            if found:
                break
        file.seek(start)
        yield file.read(min(stop, file.size()) - start)
        start = stop
