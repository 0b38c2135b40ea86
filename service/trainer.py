"""The child process of a training job: `FOLDER MEDIA_TYPE MAX_BYTES MAX_ROWS`."""

import os
import sys
from pathlib import Path


def main(folder: str, media_type: str, max_bytes: str, max_rows: str) -> int:
    os.nice(19)  # Before the imports, which take seconds.
    import numpy as np

    from ..events.errors import SieveError
    from ..events.formats import Format, decode
    from ..events.limits import Allowance
    from ..events.tables import table_of
    from ..models.dataset import hints_for
    from ..models.options import Options
    from ..models.training import train_table
    from .jobs import EXIT_STATUS

    options = Options.model_validate_json(Path(folder, "options").read_bytes())
    body, allowance = np.fromfile(Path(folder, "events"), np.uint8), Allowance(int(max_bytes), int(max_rows))
    try:
        table = table_of([batch.arrow for batch in decode(body, Format(media_type), hints_for(options), allowance)])
        Path(folder, "model").write_bytes(train_table(table, options, lambda done, total: None).to_bytes())
    except SieveError as error:
        sys.stdout.buffer.write(str(error).encode())
        return EXIT_STATUS[type(error)]
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
