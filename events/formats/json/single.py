"""One flat JSON object, as a sender of single events writes it. What its keys and types imply is worked out once."""

import json
import struct
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa

from ...arrow.batch import Batch
from ...arrow.framing import BODY_SIZE_AT, BUFFERS_AT, NODES_AT
from ...arrow.layout import Layout, layout_of
from ...errors import SieveError
from ..hints import INEXACT, Hints
from .reader import read_json

_MOST_BYTES = 1 << 14
_DECODER = json.JSONDecoder(object_pairs_hook=list, parse_constant=int)  # `int` refuses NaN and Infinity.
#: A value of each sort, and the types of column that can hold it here.
_SORTS: dict[type, tuple[Any, list[pa.DataType]]] = {
    int: (1, [pa.float64(), pa.int64()]),
    float: (0.5, [pa.float64()]),
    bool: (True, [pa.bool_()]),
    str: ("", [pa.string()]),
    type(None): (None, [pa.null()]),
}


def single_object(text: bytes, hints: Hints) -> Batch | None:
    """What `read_json` would give; None unless the text is one object of ordinary values."""
    if len(text) > _MOST_BYTES or text.rfind(b"{") or b"[" in text:
        return None
    try:
        names, values = zip(*_DECODER.decode(text.decode()), strict=True)
        writer = _writer(hints, names, tuple(map(type, values)), 8 << (len(text) >> 3).bit_length())
        return writer.write(list(values)) if writer else None
    except (ValueError, OverflowError, struct.error):
        return None


@lru_cache(maxsize=256)
def _writer(hints: Hints, names: tuple[str, ...], sorts: tuple[type, ...], room: int) -> "_Writer | None":
    members = (f"{json.dumps(name)}:{json.dumps(_SORTS[sort][0])}" for name, sort in zip(names, sorts, strict=True))
    try:
        layout = layout_of(read_json(f"{{{','.join(members)}}}".encode(), hints).schema)
    except (SieveError, pa.ArrowException):
        return None
    sorts += (type(None),) * (len(layout.names) - len(sorts))  # Those that are needed, and absent.
    fitting = all(kind in _SORTS[sort][1] for kind, sort in zip(layout.types, sorts, strict=True))
    return _Writer(layout, len(names), room) if fitting and set(sorts) != {type(None)} else None  # Nulls have no body.


class _Writer:
    """Writes a record batch of one row, whose header never changes: a word for each value, then all the text."""

    def __init__(self, layout: Layout, count: int, room: int) -> None:
        kinds, (template, header) = layout.types[:count], layout.template
        self._layout, nodes, buffers = layout, [], []
        self._floats, self._strings, self._nulls = (
            [at for at, kind in enumerate(kinds) if kind == wanted] for wanted in (pa.float64(), pa.string(), pa.null())
        )
        room = room if self._strings else 0
        for at, kind in enumerate(layout.types):
            nodes += [1, kind == pa.null()]
            buffers += [] if kind == pa.null() else [0, 0, 8 * at, 8] + [8 * count, room] * (kind == pa.string())
        head = bytearray(template)
        struct.pack_into(f"<{len(nodes)}q", head, header[NODES_AT] + 4, *nodes)
        struct.pack_into(f"<{len(buffers)}q", head, header[BUFFERS_AT] + 4, *buffers)
        struct.pack_into("<q", head, header[BODY_SIZE_AT], 8 * count + room)
        words = "".join("d" if kind == pa.float64() else "q" for kind in kinds)
        self._head, self._message = bytes(head), struct.Struct(f"<{len(head)}s{words}{room}s")

    def write(self, values: list[Any]) -> Batch | None:
        if self._floats and max([abs(values[at]) for at in self._floats]) >= INEXACT:
            return None
        text = b""
        for at in self._strings:
            start, text = len(text), text + values[at].encode()
            values[at] = start | len(text) << 32
        for at in self._nulls:
            values[at] = 0
        return Batch(self._layout, 1, message=np.frombuffer(self._message.pack(self._head, *values, text), np.uint8))
