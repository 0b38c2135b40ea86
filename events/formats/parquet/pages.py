"""Measuring a Parquet column chunk by its pages. pyarrow allocates what they declare, whatever the footer says."""

from typing import Any

import numpy as np
import pyarrow as pa

from ...limits import Allowance
from .thrift import Cursor

_WIDTHS = {"BOOLEAN": 1, "INT32": 4, "FLOAT": 4, "BYTE_ARRAY": 4}
# Numbers in parquet.thrift: the fields of a page's header, the types of page, and the encodings.
_TYPE, _SIZE, _STORED_SIZE, _COUNT = 1, 2, 3, 1
_DATA, _DICTIONARY, _DATA_V2 = 0, 2, 3
_DETAILS = {_DATA: 5, _DICTIONARY: 7, _DATA_V2: 8}
_PLAIN, _RLE, _LENGTHS, _PREFIXES = 0, 3, 6, 7


class _Page:
    def __init__(self, pages: Cursor, codec: str) -> None:
        header = pages.struct()
        self.kind = header[_TYPE]
        self._codec = codec
        self._stored = pages.take(header[_STORED_SIZE])
        self._details = header[_DETAILS[self.kind]]
        self.count: int = self._details[_COUNT]
        self.size: int = header[_SIZE] if codec != "UNCOMPRESSED" else len(self._stored)
        self.encoding = self._details[4 if self.kind == _DATA_V2 else 2]
        if min(self.count, self.size) < 0:
            raise ValueError(self.count)

    def values(self, leaf: Any) -> memoryview:
        """What follows its levels."""
        details = self._details
        # The second version states the sizes of its levels, which it never compresses, and whether the rest is.
        levels, packed = (details[5] + details[6], details.get(7, True)) if self.kind == _DATA_V2 else (0, True)
        page = self._stored[levels:]
        codec = self._codec.replace("LZ4", "LZ4_RAW")
        if packed and page and codec != "UNCOMPRESSED":
            page = memoryview(pa.decompress(page, self.size - levels, codec, asbytes=True))
        for most, field in ((leaf.max_repetition_level, 4), (leaf.max_definition_level, 3)):
            if most and self.kind == _DATA:
                plain = -(-self.count * most.bit_length() // 8)
                page = page[4 + int.from_bytes(page[:4], "little") if details[field] == _RLE else plain :]
        return page


def charge_pages(file: memoryview, chunk: Any, leaf: Any, allowance: Allowance) -> int:
    """Charge its values, and return the most that the repeats of a dictionary's text could add."""
    start = chunk.data_page_offset
    if chunk.has_dictionary_page and 0 < chunk.dictionary_page_offset < start:
        start = chunk.dictionary_page_offset
    width = leaf.length if leaf.physical_type == "FIXED_LEN_BYTE_ARRAY" else _WIDTHS.get(leaf.physical_type, 8)
    if leaf.max_repetition_level:
        width += 4  # An element of a list also has two levels, of two bytes each.
    pages = Cursor(file, start, allowance)
    left = chunk.num_values
    dictionary = None
    indices = deltas = 0
    while left > 0:
        page = _Page(pages, chunk.compression)
        allowance.charge(0, max(page.count * width, page.size))
        if page.kind == _DICTIONARY:
            dictionary = dictionary or page
            continue
        left -= page.count
        if page.encoding in (_LENGTHS, _PREFIXES):
            allowance.check(0, 96 * page.count)  # What `_total` takes for a moment.
            texts = Cursor(page.values(leaf), 0, allowance)
            deltas += 1
            if page.encoding == _PREFIXES:  # Each value may repeat all of the one before.
                allowance.charge(0, _total(texts, page.count))
            _total(texts, page.count)
        elif page.encoding != _PLAIN:
            indices += page.count
    if leaf.physical_type != "BYTE_ARRAY" or dictionary is None:
        return 0
    if deltas:  # pyarrow cannot read those as a dictionary, which is how repeats are counted exactly.
        entries = Cursor(dictionary.values(leaf), 0, allowance)
        sizes = (len(entries.take(int.from_bytes(entries.take(4), "little"))) for _ in range(dictionary.count))
        allowance.charge(0, indices * max(sizes, default=0))
        return 0
    return indices * dictionary.size


def _total(cursor: Cursor, most: int) -> int:
    """The sum of some lengths in the encoding DELTA_BINARY_PACKED, which has a count of its own."""
    if cursor.at == len(cursor.data):  # A page of nulls.
        return 0
    block, parts, count, first = cursor.unsigned(), cursor.unsigned(), cursor.unsigned(), cursor.signed()
    if count > most or not 0 < 32 * parts <= block < 1 << 32:
        raise ValueError(count)
    each = block // parts
    runs: list[tuple[int, int, int]] = []
    run_count = -(-(count - 1) // each)
    while len(runs) < run_count:
        least = cursor.signed()
        for bits in cursor.take(parts)[: run_count - len(runs)]:
            runs.append((8 * cursor.at, bits, least))
            cursor.at += bits * each // 8
    run, place = np.divmod(np.arange(count - 1), each)
    starts, widths, leasts = np.array(runs, np.int64).reshape(-1, 3)[run].T
    starts += place * widths
    packed = bytes(cursor.data[: cursor.at])
    words = np.ndarray(len(packed) + 1, "<i8", packed + bytes(8), strides=(1,))  # One starts at each byte.
    steps = (words[starts >> 3] >> (starts & 7) & ((1 << widths) - 1)) + leasts
    return int(np.append(first, steps).cumsum().astype(np.int32).clip(0).sum(dtype=np.int64))
