"""A workspace's background jobs: their queue, and their state on disk for any page to read.

A lane is a named queue, such as ``import`` or ``train``. Each has its own worker,
so an import does not wait for a training.
"""

import re
import shutil
import subprocess
import sys
import time
import uuid
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock, Timeout
from huey.storage import SqliteStorage
from pydantic import BaseModel, field_validator
from pydantic_core import to_jsonable_python

from diag_core.errors import NO_MEMORY, about
from diag_core.files import replacing
from diag_core.progress import Cancelled

REPORT_EVERY_S = 0.4
WORKER_START_S = 5.0
MAX_STALLS = 3
"""A job is given up once its worker has died this often without getting further."""
_GIVEN_UP = f"The worker was stopped {MAX_STALLS} times at the same place, probably for lack of memory. {NO_MEMORY[1]}."


class Job(BaseModel):
    id: str
    title: str
    task: str
    """``module:function``, called with a `Reporter`, the workspace's folder and ``arguments``."""
    arguments: dict[str, Any]
    state: Literal["queued", "running", "done", "failed", "cancelled"] = "queued"
    fraction: float = 0.0
    message: str = "Waiting for the worker"
    seconds_left: float | None = None
    details: dict[str, Any] = {}
    """What the task has to show while it runs, and its result once done."""
    furthest: float = 0.0
    stalls: int = 0
    """``furthest`` is the progress at which a worker last died; ``stalls`` counts the deaths since then."""

    @field_validator("task")
    @classmethod
    def _migrate_task(cls, task: str) -> str:
        """Jobs stored by version 0.1.0 name one of three modules, which are now one."""
        return re.sub(r"^diag_core\.jobs\.(imports|studies|training):", "diag_core.jobs.tasks:", task)

    @property
    def active(self) -> bool:
        return self.state in ("queued", "running")

    def ran_with(self, arguments: Mapping[str, Any]) -> bool:
        """Whether it has each of ``arguments``, compared as JSON stores them."""
        return all(self.arguments.get(key) == to_jsonable_python(value) for key, value in arguments.items())


class JobQueue:
    def __init__(self, workspace_folder: Path, lane: str) -> None:
        self.workspace_folder = workspace_folder
        self.lane = lane
        self.folder = workspace_folder / "jobs" / lane
        with about(self.folder):
            self.folder.mkdir(parents=True, exist_ok=True)
        self.worker_lock = FileLock(self.folder / "worker.lock")
        self._files_lock = FileLock(self.folder / "files.lock")
        """Windows cannot replace or delete a job's file while another process reads it."""

    @property
    def storage(self) -> SqliteStorage:
        return SqliteStorage(self.lane, filename=str(self.folder / "queue.db"))

    def submit(self, title: str, task: Callable[..., dict[str, Any]], **arguments: Any) -> str:
        """Queue ``task(reporter, workspace_folder, **arguments)`` and return the job's id.

        If the same work is already queued or running, as after a second click, that job's id is returned.
        """
        job = Job(
            id=f"{time.time_ns()}-{uuid.uuid4().hex[:6]}",
            title=title,
            task=f"{task.__module__}:{task.__name__}",
            arguments=arguments,
        )
        with self._files_lock:
            for other in self._read_all():
                going_on = other.active and not self.cancel_asked(other.id)
                if going_on and (other.task, other.arguments) == (job.task, to_jsonable_python(arguments)):
                    return other.id
            self._queue_up(job)
        return job.id

    def resume(self, job: Job) -> None:
        """Queue a job that failed or was cancelled, to go on from what it has saved."""
        with self._files_lock:
            if (now := self.get(job.id)) and not now.active:
                (self.folder / f"{job.id}.cancel").unlink(missing_ok=True)
                self._queue_up(now.model_copy(update={"state": "queued", "message": "Resuming", "stalls": 0}))

    def saves(self, job_id: str) -> Path:
        """Where a job may keep what it needs to resume. It goes when the job is done or dismissed."""
        return self.folder / job_id

    def drop_saves(self, job_id: str) -> None:
        shutil.rmtree(self.saves(job_id), ignore_errors=True)

    def jobs(self) -> list[Job]:
        """All jobs, newest first. This also requeues a job whose worker died, and starts a missing worker."""
        if any(job.active for job in self._read_all()):
            try:
                with self.worker_lock.acquire(blocking=False):
                    recovered = self.recover()
            except Timeout:
                pass
            else:
                if recovered or time.time() - self._started_at() > WORKER_START_S:
                    self._start_worker()
        return self._read_all()

    def cancel(self, job_id: str) -> None:
        (self.folder / f"{job_id}.cancel").touch()

    def cancel_asked(self, job_id: str) -> bool:
        return (self.folder / f"{job_id}.cancel").exists()

    def dismiss(self, job_id: str) -> None:
        """Forget a job that has ended."""
        with self._files_lock:
            for suffix in ("json", "cancel"):
                (self.folder / f"{job_id}.{suffix}").unlink(missing_ok=True)
        self.drop_saves(job_id)

    def get(self, job_id: str) -> Job | None:
        try:
            with self._files_lock:
                job = Job.model_validate_json((self.folder / f"{job_id}.json").read_bytes())
        except FileNotFoundError:
            return None
        if job.state == "queued" and self.cancel_asked(job_id):
            job.state = "cancelled"
        return job

    def save(self, job: Job) -> None:
        with self._files_lock, replacing(self.folder / f"{job.id}.json") as partial:
            partial.write_text(job.model_dump_json(), encoding="utf-8")

    def recover(self) -> bool:
        """Queue again, ahead of the rest, what a killed process left. Returns whether there was any.

        Call this holding the worker's lock, when no job can truly be running.
        """
        storage, recovered = self.storage, False
        queued = {bytes(job_id).decode() for job_id in storage.enqueued_items()}
        for job in self._read_all():
            if job.state == "running":
                job.stalls = 1 if job.fraction > job.furthest + 0.01 else job.stalls + 1
                job.furthest, job.seconds_left = max(job.furthest, job.fraction), None
                job.state, job.message = "queued", "The worker was stopped. Resuming"
                if job.stalls >= MAX_STALLS:
                    job.state, job.message = "failed", _GIVEN_UP
                self.save(job)
            if job.state == "queued" and job.id not in queued:
                storage.enqueue(job.id.encode(), priority=1)
                recovered = True
        return recovered

    def _queue_up(self, job: Job) -> None:
        self.save(job)
        self.storage.enqueue(job.id.encode())
        self._start_worker()

    def _read_all(self) -> list[Job]:
        paths = sorted(self.folder.glob("*.json"), reverse=True)
        return [job for path in paths if (job := self.get(path.stem))]

    def _started_at(self) -> float:
        log_path = self.folder / "worker.log"
        return log_path.stat().st_mtime if log_path.exists() else 0.0

    def _start_worker(self) -> None:
        """A worker that finds another at work on this lane ends at once."""
        log_path = self.folder / "worker.log"
        log_path.touch()
        command = [sys.executable, "-P", "-m", "diag_core.jobs.worker", str(self.workspace_folder), self.lane]
        with log_path.open("ab") as log:
            subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, **_outliving_the_console()
            )


def _outliving_the_console() -> dict[str, Any]:
    """The `Popen` options under which a worker goes on after the server's terminal is closed."""
    if sys.platform == "win32":
        return {"creationflags": subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP}
    return {"start_new_session": True}


class Reporter:
    """The `Progress` of a running job. It also publishes ``job.details``, which the task may fill."""

    def __init__(self, queue: JobQueue, job: Job) -> None:
        self.job = job
        self.saves = queue.saves(job.id)
        self._queue = queue
        self._marks: list[tuple[float, float]] = []

    def __call__(self, fraction: float, message: str) -> None:
        now = time.monotonic()
        if self._marks and now - self._marks[-1][0] < REPORT_EVERY_S:
            return
        if self._queue.cancel_asked(self.job.id):
            raise Cancelled
        self._marks.append((now, fraction))
        # Extrapolate from the later half, since set-up says little about the rest.
        then, done_then = self._marks[len(self._marks) // 2]
        total_s = (now - then) / (fraction - done_then) if fraction > done_then else None
        self.job.seconds_left = total_s and total_s * (1 - fraction)
        self.job.fraction, self.job.message = fraction, message
        self._queue.save(self.job)
