"""The worker process. It runs its lane's jobs one at a time, and ends when the queue is empty."""

import logging
import os
import pkgutil
import sys
from pathlib import Path

from filelock import Timeout

from diag_core.errors import CrankscopeError, about
from diag_core.jobs.job_queue import Job, JobQueue, Reporter
from diag_core.progress import Cancelled


def work(queue: JobQueue) -> None:
    storage = queue.storage
    # Look again after letting go of the lock: a job queued just before that has no other worker.
    while storage.queue_size():
        try:
            with queue.worker_lock.acquire(timeout=1):
                queue.recover()
                while job_id := storage.dequeue():
                    job = queue.get(bytes(job_id).decode())
                    if job and job.state == "queued":
                        _run(queue, job)
        except Timeout:
            return


def _run(queue: JobQueue, job: Job) -> None:
    job.state, job.message = "running", "Starting"
    queue.save(job)
    try:
        task = pkgutil.resolve_name(job.task)
        with about():
            job.details |= task(Reporter(queue, job), queue.workspace_folder, **job.arguments)
        job.state, job.fraction = "done", 1.0
    except Cancelled:
        job.state = "cancelled"
    except CrankscopeError as error:
        job.state, job.message = "failed", str(error)
    except Exception as error:
        logging.exception("Job %s failed", job.id)
        job.state = "failed"
        log_path = queue.folder / "worker.log"
        job.message = f"Crankscope itself failed ({type(error).__name__}). {log_path} has the details."
    queue.save(job)
    if job.state == "done":
        queue.drop_saves(job.id)


if __name__ == "__main__":
    if sys.platform != "win32":
        os.nice(5)  # pages answer first
    work(JobQueue(Path(sys.argv[1]), sys.argv[2]))
