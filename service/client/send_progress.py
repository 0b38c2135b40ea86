"""How far the sending of some events has got. That of a file is kept on disk, so that a later run can go on."""

import contextlib
import hashlib
import json
import os
import secrets
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, PrivateAttr


class SendProgress(BaseModel):
    #: What the idempotency keys of its requests start with.
    run: str = Field(default_factory=lambda: secrets.token_hex(12))
    requests: int = 0
    finished: bool = False
    totals: Counter[str] = Counter()
    paths: Counter[str] = Counter()
    menu: str | None = None
    #: With Kafka: the id of the topic that has the events.
    topic_id: str | None = None
    _file: int | None = PrivateAttr(None)

    @property
    def key(self) -> str:
        """That of the next request. The service stores ascending keys most cheaply, and a file's for longest."""
        return f"{'' if self._file is None else 'file-'}{self.run}-{self.requests:08}"

    def add(self, answer: dict[str, Any]) -> None:
        self.totals.update({count: answer[count] for count in ("seen", "kept", "errors")})
        self.paths.update(answer["paths"])
        self.requests += 1
        self.menu = answer["menu"]
        self.save()

    def aim_at(self, topic_id: str) -> None:
        """What went to a topic that has since been deleted must be sent again."""
        if self.topic_id not in (None, topic_id):
            self.finished = False
        self.topic_id = topic_id

    def save(self) -> None:
        if self._file is not None:  # One write, which no kill can split.
            os.pwrite(self._file, self.model_dump_json().encode().ljust(os.fstat(self._file).st_size), 0)
            os.fsync(self._file)


def place_of(file: Path, *destination: object) -> Path:
    """Where the progress of sending a file is kept. A file that has changed counts as another."""
    status = file.stat()
    identity = json.dumps([str(file.resolve()), status.st_size, status.st_mtime_ns, *destination])
    state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    return Path(state, "eventsieve", "sends", hashlib.sha256(identity.encode()).hexdigest()[:32])


@contextlib.contextmanager
def opened(place: Path | None, resume: bool) -> Iterator[SendProgress]:
    """The progress in a place. It is kept only in memory if that cannot be written, or another send has it open."""
    with contextlib.ExitStack() as stack:
        progress = SendProgress()
        if place and sys.platform != "win32":
            import fcntl

            with contextlib.suppress(OSError):
                place.parent.mkdir(parents=True, exist_ok=True)
                file = os.open(place, os.O_RDWR | os.O_CREAT, 0o600)
                stack.callback(os.close, file)
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                if resume and place.stat().st_size:
                    progress = SendProgress.model_validate_json(place.read_bytes())
                progress._file = file
        progress.save()
        yield progress


def discard(place: Path | None, progress: SendProgress) -> None:
    if place and progress._file is not None:
        place.unlink(missing_ok=True)
