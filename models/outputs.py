"""A model's outputs, made from the raw scores that its scorer gives."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from ..events.arrow.arrays import pooled
from ..events.arrow.batch import Batch, packed
from ..events.arrow.column_pointers import DATA, VALID
from ..events.arrow.layout import layout_of
from ..events.arrow.packing import add_buffer, add_column, begin_message, end_message, set_bit
from ..events.kernels.jit import Array, inline, kernel, poke
from .classes import Label
from .features import pointers_over

#: Up to so many events, copying them into a message is cheaper than making an Arrow array of each column.
_FEW = 1000
_TEXT, _INTEGER, _BOOLEAN = range(3)


class NumberOutputs:
    """The outputs of a model without classes: a number for each field."""

    def __init__(self, fields: Sequence[str]) -> None:
        self.names = list(fields)
        self.width = len(fields)
        self._cluster = self.names.index("cluster") if "cluster" in fields else None
        types = [(name, pa.int64() if name == "cluster" else pa.float64()) for name in fields]
        self.layout = layout_of(pa.schema(types))

    def empty(self, count: int) -> Array:
        return pooled(np.float64, len(self.names), count).T

    def numbers(self, raw: Array, name: str) -> Array:
        return np.ascontiguousarray(raw[:, self.names.index(name)])

    def batch(self, raw: Array) -> Batch:
        """It takes over the memory of `raw`. The score must be NaN wherever another output is."""
        rows = np.ascontiguousarray(raw.T)
        count = len(raw)
        bitmaps = np.packbits(~np.isnan(rows), 1, "little") if np.isnan(rows[0].min(initial=0)) else None
        if self._cluster:
            rows[self._cluster].view(np.int64)[:] = np.fmax(rows[self._cluster], 0)
        if 0 < count <= _FEW:
            pointers = pointers_over(rows)
            pointers[:, VALID] = 0 if bitmaps is None else pointers_over(bitmaps)[:, DATA]
            return packed(self.layout, pointers[None], np.array([count]), np.arange(count))
        columns = []
        for n, kind in enumerate(self.layout.types):
            valid = None if bitmaps is None else pa.py_buffer(bitmaps[n])
            columns.append(pa.Array.from_buffers(kind, count, [valid, pa.py_buffer(rows[n])]))
        return Batch.of(pa.RecordBatch.from_arrays(columns, schema=self.layout.schema), self.layout)


class ClassOutputs:
    """`score`, `label` and, with more than two classes, each one's probability."""

    def __init__(self, classes: list[Label], positive: int | None) -> None:
        self.names = ["score", "label", *(f"p_{name}" for name in classes if len(classes) > 2)]
        self.width = 1 if len(classes) == 2 else len(classes)
        self._scored_by = 0 if len(classes) == 2 else -1 if positive is None else positive
        if isinstance(classes[0], str):
            texts = [str(name).encode() for name in classes]
            self._label_type = _TEXT
            kind = pa.string()
            self._widest = 4 + max(map(len, texts))
            self._values = np.cumsum([0, *map(len, texts)])
            self._text = np.array(bytearray(b"".join(texts)))
        else:
            self._label_type, kind = (_BOOLEAN, pa.bool_()) if isinstance(classes[0], bool) else (_INTEGER, pa.int64())
            self._values = np.array(classes, np.int64)
            self._text = np.empty(0, np.uint8)
            self._widest = 8
        self.layout = layout_of(pa.schema([(name, kind if name == "label" else pa.float64()) for name in self.names]))

    def empty(self, count: int) -> Array:
        return pooled(np.float64, count, self.width)

    def numbers(self, raw: Array, name: str) -> Array:
        """An output, with NaN for null. That of the label is the number of its class."""
        if name == "label":
            return np.where(np.isnan(raw[:, 0]), np.nan, raw[:, 0] > 0.5 if raw.shape[1] == 1 else raw.argmax(1))
        if raw.shape[1] == 1:
            return raw.ravel()
        column = self._scored_by if name == "score" else self.names.index(name) - 2
        return np.ascontiguousarray(raw.max(1) if column < 0 else raw[:, column])

    def batch(self, raw: Array) -> Batch:
        """All the outputs, with nulls for the events that could not be scored."""
        template, header = self.layout.template
        count = len(raw)
        out = pooled(np.uint8, len(template) + (count + 4) * (9 * len(self.names) + self._widest))
        size = _write(raw, self._scored_by, self._label_type, self._values, self._text, template, header, out)
        return Batch(self.layout, count, message=out[:size])


@inline
def _likeliest(raw: Array, row: int) -> int:
    if raw.shape[1] == 1:
        return int(raw[row, 0] > 0.5)
    best = 0
    for c in range(1, raw.shape[1]):
        best = c if raw[row, c] > raw[row, best] else best
    return best


@kernel
def _write(
    raw: Array, scored_by: int, label_type: int, values: Array, text: Array, template: Array, header: Array, out: Array
) -> int:
    """`values` holds each class's label, or where it starts in `text`."""
    count, width = raw.shape
    nulls = buffer = np.int64(0)
    for i in range(count):
        nulls += np.isnan(raw[i, 0])
    begin_message(template, out)
    for column in range(2 + (width if width > 1 else 0)):
        add_column(out, header, column, count, nulls)
        valid = add_buffer(out, header, buffer, (count + 7) >> 3 if nulls else 0, nulls > 0)
        for i in range(count if nulls else 0):
            set_bit(valid, i, int(not np.isnan(raw[i, 0])))
        is_label = column == 1
        size = 8 * count
        if is_label and label_type != _INTEGER:
            size = 4 * count + 4 if label_type == _TEXT else (count + 7) >> 3
        data = add_buffer(out, header, buffer + 1, size, is_label)
        buffer += 2
        if not is_label:
            source = column - 2 if column else scored_by
            for i in range(count):
                poke(np.float64, data, i, raw[i, source if source >= 0 else _likeliest(raw, i)])
            continue
        length = 0
        for i in range(count):
            label = _likeliest(raw, i)
            if label_type == _INTEGER:
                poke(np.int64, data, i, values[label])
            elif label_type == _BOOLEAN:
                set_bit(data, i, values[label])
            else:
                length += values[label + 1] - values[label]
                poke(np.int32, data, i + 1, length)
        if label_type == _TEXT:
            data = add_buffer(out, header, buffer, length, not is_label)
            buffer += 1
            for i in range(count):
                label = _likeliest(raw, i)
                for at in range(values[label], values[label + 1]):
                    poke(np.uint8, data, 0, text[at])
                    data += 1
    return end_message(out, header, count)
