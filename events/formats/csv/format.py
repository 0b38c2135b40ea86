"""The declarations of CSV and TSV, which differ only in the delimiter that they expect."""

from collections.abc import Iterator
from functools import partial

import pyarrow as pa

from ...arrow.batch import Batch
from ...arrow.ipc import reading
from ...kernels.jit import Array
from ...limits import Allowance
from ..declaration import Declaration
from ..hints import Hints
from .headings import plain_heading
from .reader import read_csv
from .writer import write_csv


def _declaration(media_type: str, suffix: str, delimiter: str) -> Declaration:
    def read_body(memory: Array, hints: Hints, allowance: Allowance) -> Iterator[Batch]:
        with reading("the CSV"):
            yield from map(Batch.of, read_csv(pa.BufferReader(memory.data), delimiter, hints, allowance))

    def is_quick(body: bytes, hints: Hints) -> bool:
        try:
            return plain_heading(body, delimiter, hints) is not None
        except ValueError:  # Refusing is quick.
            return True

    return Declaration(
        media_types=(media_type,),
        suffixes=(suffix,),
        read_body=read_body,
        read_file=lambda file, hints: map(Batch.of, read_csv(file, delimiter, hints)),
        write=partial(write_csv, delimiter),
        is_quick=is_quick,
    )


CSV = _declaration("text/csv", ".csv", ",")
TSV = _declaration("text/tab-separated-values", ".tsv", "\t")
