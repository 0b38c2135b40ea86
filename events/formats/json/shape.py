"""Measuring JSON before pyarrow parses it. It recurses without a bound, and gives each object a cell for every key."""

import random

import numpy as np

from ...errors import Invalid, Unreadable
from ...kernels.jit import Array, char, kernel, wrapping
from ...limits import MAX_COLUMNS, MAX_NESTING, Allowance, check_columns, check_nesting

_SEED = random.getrandbits(62)
_MIX = 0x1E3779B97F4A7C15
_PATH, _ELEMENTS, _WIDTH = range(3)
_LIST, _IS_LIST = 1, 2


def as_objects(text: bytes, allowance: Allowance | None) -> Array:
    """Events as objects one after another. pyarrow reads no array, nor any document of over a megabyte."""
    objects = np.frombuffer(text.strip(), np.uint8)
    is_array = objects[:1].tobytes() == b"["
    if is_array:
        if objects[-1] != ord("]"):
            raise Unreadable("cannot read the JSON: the array is cut off, or data follows the array")
        objects = objects[1:-1]
    objects = objects.copy()
    # At most half full, since a path takes at least a byte of text.
    paths = np.zeros((2 << min(len(text), MAX_COLUMNS + 8).bit_length(), 3), np.int64)
    depth, columns, cells, stray = _walk(objects, is_array, _SEED, paths, np.zeros((MAX_NESTING + 3, 3), np.int64))
    check_nesting(depth - 1)
    check_columns(columns)
    if stray == ord("]"):
        raise Unreadable("cannot read the JSON: data follows the array")
    if stray:
        raise Invalid('each event in JSON must be an object, such as {"energy": 12.5}')
    if allowance:
        allowance.check(paths.item(0, _ELEMENTS), 12 * cells)  # Four bytes as it is parsed, and eight as a number.
    return objects


@kernel
def _walk(text: Array, is_array: bool, seed: int, paths: Array, stack: Array) -> tuple[int, int, int, int]:
    """The deepest nesting, the number of distinct paths, the cells of the table, and a byte outside any object.

    It blanks the commas between an array's events, and stops once past a limit.
    `paths` is a hash table. The entry of a list counts its elements, and the keys beneath it outside any other list.
    `stack` holds each open bracket's path, the entry of the nearest list, and whether it is that list.
    """
    depth = deepest = count = cells = 0
    quoted = escaped = False
    word = path = seed
    paths[0, _PATH] = 1  # Objects at the top are elements of entry 0.
    stack[0, _PATH] = seed
    stack[0, _IS_LIST] = True
    for at in range(len(text)):
        byte = text[at]
        if quoted:
            quoted = escaped or byte != char('"')
            escaped = not escaped and byte == char("\\")
            word = wrapping(word ^ byte, 0x100000001B3, 0)
            continue
        if depth == 0 and byte != char("{"):
            if is_array and byte == char(","):
                text[at] = char(" ")
            elif byte > char(" "):
                return deepest, count, cells, np.int64(byte)  # type: ignore[return-value]
            continue
        opens = byte == char("[") or byte == char("{")
        in_list = stack[depth, _LIST]
        if byte == char('"'):
            quoted = True
            word = wrapping(stack[depth, _PATH], _MIX, 0)
        elif byte == char("]") or byte == char("}"):
            depth -= 1
        elif (byte == char(",") and stack[depth, _IS_LIST]) or (opens and depth == 0):
            paths[in_list, _ELEMENTS] += 1
            cells += paths[in_list, _WIDTH]
        if opens and stack[depth, _IS_LIST]:
            path = stack[depth, _PATH]
        if byte == char(":") or byte == char("["):
            path = (word if byte == char(":") else wrapping(path, _MIX, seed)) | 2
            entry = (path >> 40) & (len(paths) - 1)
            while paths[entry, _PATH] != path and paths[entry, _PATH] != 0:
                entry = (entry + 1) & (len(paths) - 1)
            if paths[entry, _PATH] == 0:
                paths[entry, _PATH] = path
                count += 1
                paths[in_list, _WIDTH] += 1
                cells += paths[in_list, _ELEMENTS]
            if byte == char("["):
                in_list = entry
                paths[in_list, _ELEMENTS] += 1
                paths[in_list, _WIDTH] = max(paths[in_list, _WIDTH], 1)
                cells += paths[in_list, _WIDTH]
        if opens:
            depth += 1
            deepest = max(deepest, depth)
            stack[depth, _PATH] = path
            stack[depth, _LIST] = in_list
            stack[depth, _IS_LIST] = byte == char("[")
        if depth == len(stack) - 1 or 2 * count >= len(paths) - 1:
            break
    return deepest, count, cells, 0
