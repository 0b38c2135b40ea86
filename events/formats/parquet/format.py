"""The declaration of Parquet."""

import pyarrow as pa

from ...arrow.batch import Batch
from ..declaration import Declaration
from .reader import read_parquet
from .writer import write_parquet

PARQUET = Declaration(
    media_types=("application/vnd.apache.parquet", "application/x-parquet"),
    suffixes=(".parquet",),
    signature=rb"PAR1\x15",
    read_body=lambda memory, _, allowance: map(Batch.of, read_parquet(pa.BufferReader(memory.data), allowance)),
    read_file=lambda file, _: map(Batch.of, read_parquet(file)),
    write=write_parquet,
)
