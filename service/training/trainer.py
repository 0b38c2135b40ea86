"""The child process of a training job: `FOLDER MEDIA_TYPE MAX_DECODED_BYTES MAX_ROWS MAX_MEMORY`.

It prints its progress as lines of JSON.
"""

import contextlib
import json
import logging
import os
import resource
import sys
import warnings
from pathlib import Path


def main(folder: str, media_type: str, max_bytes: str, max_rows: str, max_memory: str) -> int:
    os.nice(19)  # Before the imports, which take seconds.
    from ...events.kernels.threads import thread_count

    # Libraries would start a thread for every core of the host, each with memory that counts towards the limit.
    os.environ.setdefault("OMP_NUM_THREADS", str(min(thread_count(), 8)))
    import numpy as np

    from ...events.arrow.tables import table_of
    from ...events.errors import SieveError, TooLarge
    from ...events.formats.registry import Format, decode
    from ...events.limits import Allowance
    from ...models.options import Options
    from ...models.training.train import train_table
    from ..logs import stack_of
    from .jobs import EXIT_STATUS

    # Its standard error is the service's, and the text of a warning or an error may quote an event.
    logging.disable()
    warnings.simplefilter("ignore")
    sys.excepthook = lambda kind, error, frames: print(stack_of(error), file=sys.stderr)

    def progress(stage: str, share: float) -> None:
        print(json.dumps([stage, share]), flush=True)

    def refuse(error: SieveError) -> int:
        Path(folder, "error").write_text(str(error), errors="replace")
        return EXIT_STATUS[type(error)]

    options = Options.model_validate_json(Path(folder, "options").read_bytes())
    ceiling = resource.getrlimit(resource.RLIMIT_DATA)[1]
    limit = int(max_memory) if ceiling == resource.RLIM_INFINITY else min(int(max_memory), ceiling)
    with contextlib.suppress(ValueError, OSError):  # macOS refuses to limit memory.
        resource.setrlimit(resource.RLIMIT_DATA, (limit, ceiling))
    try:
        body = np.fromfile(Path(folder, "events"), np.uint8)
        allowance = Allowance(int(max_bytes), int(max_rows))
        table = table_of([batch.arrow for batch in decode(body, Format(media_type), options.hints(), allowance)])
        Path(folder, "model").write_bytes(train_table(table, options, progress).to_bytes())
    except SieveError as error:
        return refuse(error)
    except MemoryError:
        advice = "use fewer events or features, or raise max_training_bytes"
        return refuse(TooLarge(f"training needs more than {int(max_memory):,} bytes of memory; {advice}"))
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
