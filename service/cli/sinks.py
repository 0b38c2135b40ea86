"""Where a command's table goes: a file, written whole or not at all, or standard output."""

import contextlib
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import pyarrow as pa

from ...events.arrow.tables import common_schema, conform
from ...events.errors import Invalid
from ...events.files import replacing
from ...events.formats.output import write
from ...events.formats.registry import SUFFIXES, Format

Sink = Callable[[pa.RecordBatch], None]


def _print(batch: pa.RecordBatch) -> None:
    write(batch.schema, [batch], Format.JSON_LINES, sys.stdout.buffer)
    sys.stdout.buffer.flush()


@contextlib.contextmanager
def sink(path: Path | None, inputs: Sequence[Path] = (), even_if_empty: bool = True) -> Iterator[Sink]:
    """Takes batches, whose schemas may differ. They wait on disk until the schema that holds them all is known."""
    if path is None:
        yield _print
        return
    form = SUFFIXES.get(path.suffix.lower())
    if form is None:
        raise Invalid(f"cannot tell a format from the name {path.name}; end it with one of {', '.join(SUFFIXES)}")
    if not path.parent.is_dir():
        raise Invalid(f"cannot write {path}: there is no folder {path.parent}")
    if path.exists() and any(path.samefile(source) for source in inputs):
        raise Invalid(f"{path} is also an input; write to another file")
    schemas: list[pa.Schema] = []
    count = 0
    empty = pa.schema([])
    with tempfile.TemporaryFile(dir=path.parent) as spool:

        def add(batch: pa.RecordBatch) -> None:
            nonlocal count, empty
            if not batch.num_rows:
                empty = batch.schema
                return
            write(batch.schema, [batch], Format.ARROW_STREAM, spool)
            count += 1
            if batch.schema not in schemas:
                schemas.append(batch.schema)

        yield add
        if count or even_if_empty:
            schema = common_schema(schemas or [empty])
            spool.seek(0)
            batches = (conform(batch, schema) for _ in range(count) for batch in pa.ipc.open_stream(spool))
            with replacing(path) as file:
                write(schema, batches, form, file)
