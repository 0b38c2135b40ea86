"""What a format says about itself, once. `registry.Format` lists the formats."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from ..arrow.batch import Batch
from ..kernels.jit import Array
from ..limits import Allowance
from .hints import Hints


@dataclass(frozen=True)
class Declaration:
    #: Answers are labelled with the first.
    media_types: tuple[str, ...]
    suffixes: tuple[str, ...]
    #: Reads a body, and charges the allowance before it allocates. Both readers give at least one batch.
    read_body: Callable[[Array, Hints, Allowance], Iterator[Batch]]
    #: Reads a file of any size, with a few batches in memory at a time.
    read_file: Callable[[pa.NativeFile, Hints], Iterator[Batch]]
    #: Writes batches to a binary file.
    write: Callable[[pa.Schema, Iterable[pa.RecordBatch], Any], None]
    #: A regular expression for the first bytes, if they tell the format.
    signature: bytes | None = None
    #: Whether a small body is sure to decode in a moment, so that it needs no thread.
    is_quick: Callable[[bytes, Hints], bool] = lambda body, hints: False
