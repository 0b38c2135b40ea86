"""Training jobs. Each runs in a child process at low priority, so that it can neither stall nor kill the trigger."""

import asyncio
import json
import secrets
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...events.errors import Invalid, SieveError, TooLarge, Unreadable
from ...events.formats.registry import Format
from ...events.kernels.jit import Array
from ...models.options import Options
from ..engine import Engine
from ..errors import Conflict, NotFound, Overloaded, Unavailable
from ..names import check_name

#: The child's exit status for each kind of bad input.
EXIT_STATUS: dict[type[SieveError], int] = {Unreadable: 64, Invalid: 65, TooLarge: 66}
_REMEMBERED = 256
_QUEUED = 16


@dataclass
class Job:
    id: str
    name: str
    status: str = "queued"
    stage: str = "waiting"
    #: The share of the work that is done.
    progress: float = 0
    model: dict[str, Any] | None = None
    error: SieveError | None = None
    task: asyncio.Task[None] | None = None

    async def result(self) -> dict[str, Any]:
        """The new model's card."""
        if self.task:
            await asyncio.wait([self.task])
        if self.model is None:
            raise self.error or Unavailable("the training was cut short")
        return self.model


class Jobs:
    """Runs one training at a time. Jobs do not outlive the process; their models do."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._folder = engine.database.folder / "training"
        self._jobs: dict[str, Job] = {}
        self._turn = asyncio.Lock()
        for left in self._folder.glob("[0-9a-f]" * 16):  # With `--data .`, the folder may also be the user's own.
            shutil.rmtree(left, ignore_errors=True)

    def find(self, job_id: str) -> Job:
        if job_id not in self._jobs:
            raise NotFound(f"no job {job_id!r:.40}; jobs are forgotten at a restart, though their models stay")
        return self._jobs[job_id]

    def all(self) -> list[Job]:
        return list(self._jobs.values())

    async def cancel(self, job_id: str) -> Job:
        """End a job, unless its model is being stored already. A cancelled job leaves nothing."""
        job = self.find(job_id)
        if job.task and not job.task.done() and job.stage != "storing":
            job.status = "cancelled"
            job.error = Conflict("the training was cancelled")
            job.task.cancel()
            await asyncio.wait([job.task])
        if job.status != "cancelled":
            raise Conflict("the job has ended, so it cannot be cancelled")
        return job

    async def start(self, name: str, options: Options, body: Array, form: Format) -> Job:
        check_name(name)
        finished = [job.id for job in self._jobs.values() if job.status not in ("queued", "running")]
        if len(self._jobs) - len(finished) >= _QUEUED:
            raise Overloaded(f"{_QUEUED} trainings are under way already; retry when one is done")
        for job_id in finished[:-_REMEMBERED]:
            del self._jobs[job_id]
        job = Job(secrets.token_hex(8), name)
        folder = self._folder / job.id
        folder.mkdir(0o700, parents=True)
        await asyncio.to_thread(body.tofile, folder / "events")
        (folder / "options").write_text(options.model_dump_json())
        self._jobs[job.id] = job
        job.task = asyncio.create_task(self._run(job, folder, form))
        job.task.add_done_callback(lambda _: shutil.rmtree(folder, ignore_errors=True))
        return job

    async def close(self) -> None:
        tasks = [job.task for job in self._jobs.values() if job.task]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _run(self, job: Job, folder: Path, form: Format) -> None:
        try:
            async with self._turn:
                job.status, job.stage = "running", "starting"
                await self._train(job, folder, form)
                size = (folder / "model").stat().st_size
                limit = self._engine.settings.max_model_bytes
                if size > limit:
                    raise TooLarge(
                        f"the model takes {size:,} bytes, and max_model_bytes is {limit:,}; use fewer events"
                    )
                job.stage = "storing"
                data = await asyncio.to_thread((folder / "model").read_bytes)
                job.model = (await self._engine.catalogue.add_model(job.name, data)).describe()
                job.status = job.stage = "done"
        except (SieveError, OSError) as error:
            job.error = error if isinstance(error, SieveError) else Unavailable(f"training failed: {error.strerror}")
            job.status = "failed"

    async def _train(self, job: Job, folder: Path, form: Format) -> None:
        settings = self._engine.settings
        arguments = folder, form.value, settings.max_decoded_bytes, settings.max_rows, settings.max_training_bytes
        child = await asyncio.create_subprocess_exec(
            sys.executable, "-P", "-m", f"{__package__}.trainer", *map(str, arguments), stdout=asyncio.subprocess.PIPE
        )
        try:
            async with asyncio.timeout(settings.max_training_seconds):
                assert child.stdout
                async for line in child.stdout:
                    job.stage, job.progress = json.loads(line)
                await child.wait()
        except TimeoutError:
            raise TooLarge(
                f"training took more than {settings.max_training_seconds:g} s; use fewer events, "
                "or raise max_training_seconds"
            ) from None
        finally:
            if child.returncode is None:
                child.kill()
                await child.wait()
        for kind, status in EXIT_STATUS.items():
            if child.returncode == status:
                raise kind((folder / "error").read_text())
        if child.returncode:
            raise Unavailable(
                f"the training process died with status {child.returncode}; it may have run out of memory"
            )
