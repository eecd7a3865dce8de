import os
import time
from pathlib import Path

import psutil
import pytest

from diag_core.errors import CrankscopeError
from diag_core.jobs import JobBoard


def adding(reporter, folder, first, second):
    return {"sum": first + second, "process": os.getpid()}


def refusing(reporter, folder):
    raise CrankscopeError("the cause", "The remedy")


def endless(reporter, folder):
    reporter.job.details["process"] = os.getpid()
    for step in range(1200):
        reporter(step / 1200, "Working")
        time.sleep(0.05)
    return {}


@pytest.fixture
def board(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
    return JobBoard(tmp_path, "test")


def until(board, job_id, ready=lambda job: not job.active):
    """A new board each time, as after a refresh."""
    for _ in range(1200):
        (job,) = [job for job in JobBoard(board.workspace_folder, board.lane).jobs() if job.id == job_id]
        if ready(job):
            return job
        time.sleep(0.05)
    raise AssertionError(job)


def test_jobs_run_in_another_process_and_a_failure_keeps_its_message(board):
    failing, good = board.submit("Bad", refusing), board.submit("Sum", adding, first=2, second=3)
    done = until(board, good)
    assert (done.state, done.details["sum"]) == ("done", 5) and done.details["process"] != os.getpid()
    assert (board.get(failing).state, board.get(failing).message) == ("failed", "The cause. The remedy.")


def test_a_running_job_tells_its_time_left_and_both_it_and_a_queued_one_cancel(board):
    running, queued = board.submit("Long", endless), board.submit("Sum", adding, first=1, second=1)
    assert until(board, running, lambda job: job.seconds_left).seconds_left > 30
    board.cancel(queued)
    board.cancel(running)
    assert until(board, running).state == until(board, queued).state == "cancelled"
    assert "sum" not in board.get(queued).details


def test_a_killed_worker_fails_its_job_and_the_next_job_runs(board):
    running = board.submit("Long", endless)
    psutil.Process(until(board, running, lambda job: job.details).details["process"]).kill()
    assert "was stopped" in until(board, running).message
    assert until(board, board.submit("Sum", adding, first=1, second=1)).state == "done"
