import os
import time
from pathlib import Path

import psutil
import pytest

from diag_core.errors import CrankscopeError
from diag_core.jobs import Job, JobBoard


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


def dying(reporter, folder, step):
    """Kills its own worker, until its fifth life."""
    reporter.saves.mkdir(exist_ok=True)
    lives = len(list(reporter.saves.iterdir())) + 1
    (reporter.saves / str(lives)).touch()
    reporter(step * lives, "Working")
    if lives < 5:
        psutil.Process().kill()
    return {"lives": lives}


def greedy(reporter, folder):
    return {"bytes": bytearray(2**60)}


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


def test_a_job_outlives_its_workers_for_as_long_as_it_gets_further(board):
    job = until(board, board.submit("Climbing", dying, step=0.2))
    assert (job.state, job.details["lives"]) == ("done", 5)
    assert not board.saves(job.id).exists()


def test_a_job_that_always_kills_its_worker_is_given_up_and_the_next_job_runs(board):
    stuck, good = board.submit("Stuck", dying, step=0), board.submit("Sum", adding, first=1, second=1)
    assert "stopped 3 times" in until(board, stuck).message
    assert until(board, good).state == "done"
    board.resume(board.get(stuck))
    assert until(board, stuck).details["lives"] == 5


def test_a_job_that_a_killed_process_took_off_the_queue_still_runs(board):
    board.save(Job(id="1", title="Sum", task=f"{__name__}:adding", arguments={"first": 1, "second": 2}))
    assert until(board, "1").details["sum"] == 3


def test_running_out_of_memory_is_a_message(board):
    assert "not enough memory" in until(board, board.submit("Greedy", greedy)).message
