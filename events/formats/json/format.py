"""The declarations of JSON and JSON Lines. Both read an array of objects, or objects one after another."""

from collections.abc import Iterator

import pyarrow as pa

from ...arrow.batch import Batch
from ...arrow.ipc import reading
from ...kernels.jit import Array
from ...limits import Allowance
from ..declaration import Declaration
from ..hints import Hints
from ..lines import whole_lines
from .reader import read_json
from .single import single_object
from .writer import write_array, write_lines

#: A file of lines up to this size is read in one piece, and a longer one in blocks of a sixteenth of it.
_WHOLE = 1 << 26


def _read_body(memory: Array, hints: Hints, allowance: Allowance) -> Iterator[Batch]:
    text = memory.tobytes()
    if event := single_object(text, hints):
        allowance.charge(1, len(text))
        yield event
    else:
        with reading("the JSON"):
            yield Batch.of(read_json(text, hints, allowance))


def _read_whole(file: pa.NativeFile, hints: Hints) -> Iterator[Batch]:
    yield Batch.of(read_json(file.read(), hints))


def _read_lines(file: pa.NativeFile, hints: Hints) -> Iterator[Batch]:
    if file.size() <= _WHOLE:
        return _read_whole(file, hints)
    return (Batch.of(read_json(lines, hints)) for lines in whole_lines(file, 0, _WHOLE // 16) if not lines.isspace())


JSON = Declaration(
    media_types=("application/json",),
    suffixes=(".json",),
    signature=rb"(\xef\xbb\xbf)?\s*\[\s*[]{]",
    read_body=_read_body,
    read_file=_read_whole,
    write=write_array,
    is_quick=lambda body, hints: True,
)
JSON_LINES = Declaration(
    media_types=("application/x-ndjson", "application/jsonl"),
    suffixes=(".jsonl", ".ndjson"),
    signature=rb"(\xef\xbb\xbf)?\s*{",
    read_body=_read_body,
    read_file=_read_lines,
    write=write_lines,
    is_quick=lambda body, hints: True,
)
