"""A menu with its events and its peers."""

from collections.abc import Callable
from dataclasses import dataclass, field

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa

FLAT = {100: 2, 10_000: 3, 1_000_000: 2.5}
JAGGED = {1000: 3, 1_000_000: 3}
_database = duckdb.connect(config={"threads": 1})


@dataclass
class Case:
    name: str
    menu: dict
    events: Callable
    #: Each gives the kept rows of a table. They have a fixed cut for a budget, and `id % n == 0` for a prescale.
    peers: dict[str, Callable]
    #: The ratio to reach, by the number of rows.
    targets: dict[int, float]
    models: dict = field(default_factory=dict)
    #: A Numba loop that was written for this menu alone.
    loop: Callable | None = None


def with_sql(condition, polars):
    """DuckDB with a condition in SQL, and Polars with an expression."""
    return {
        "Polars": lambda table: pl.from_arrow(table).lazy().filter(polars).collect(),
        "DuckDB": lambda table: _database.from_arrow(table).filter(condition).to_arrow_table(),
    }


def with_numpy(passes, names, block=1 << 15):
    """`passes` takes a dict of some columns, in blocks that stay in cache."""

    def kept(table):
        parts = []
        for batch in table.to_batches():
            columns = {name: batch[name].to_numpy(zero_copy_only=False) for name in names}
            if len(batch) <= block:
                mask = passes(columns)
            else:
                blocks = (
                    {name: own[at : at + block] for name, own in columns.items()} for at in range(0, len(batch), block)
                )
                mask = np.concatenate(list(map(passes, blocks)))
            parts.append(batch.take(np.flatnonzero(mask)))
        return pa.Table.from_batches(parts)

    return {"NumPy": kept}


def with_loop(kernel, *names):
    """The kernel takes a mask to fill, and some columns. One that ends in [] stands for a list's offsets."""

    def array(batch, name):
        column = batch[name.removesuffix("[]")]
        return (column.offsets if name.endswith("[]") else getattr(column, "values", column)).to_numpy()

    def kept(table):
        (batch,) = table.to_batches()
        mask = np.zeros(len(batch), bool)
        kernel(mask, *[array(batch, name) for name in names])
        return batch.take(np.flatnonzero(mask))

    return kept
