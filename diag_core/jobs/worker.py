"""The worker process. It runs its lane's jobs one at a time, and ends when the queue is empty."""

import logging
import os
import pkgutil
import sys
from pathlib import Path

from filelock import Timeout

from diag_core.errors import CrankscopeError, about
from diag_core.jobs.board import Job, JobBoard, Reporter
from diag_core.progress import Cancelled


def work(board: JobBoard) -> None:
    queue = board.queue
    # Look again after letting go of the lock: a job queued just before that has no other worker.
    while queue.queue_size():
        try:
            with board.worker_lock.acquire(timeout=1):
                board.recover()
                while job_id := queue.dequeue():
                    job = board.get(bytes(job_id).decode())
                    if job and job.state == "queued":
                        _run(board, job)
        except Timeout:
            return


def _run(board: JobBoard, job: Job) -> None:
    job.state, job.message = "running", "Starting"
    board.save(job)
    try:
        task = pkgutil.resolve_name(job.task)
        with about():
            job.details |= task(Reporter(board, job), board.workspace_folder, **job.arguments)
        job.state, job.fraction = "done", 1.0
    except Cancelled:
        job.state = "cancelled"
    except CrankscopeError as error:
        job.state, job.message = "failed", str(error)
    except Exception as error:
        logging.exception("Job %s failed", job.id)
        job.state = "failed"
        job.message = f"Crankscope itself failed ({error}). {board.folder / 'worker.log'} has the details."
    board.save(job)
    if job.state == "done":
        board.drop_saves(job.id)


if __name__ == "__main__":
    if sys.platform != "win32":
        os.nice(5)  # pages answer first
    work(JobBoard(Path(sys.argv[1]), sys.argv[2]))
