import os
import time
from pathlib import Path

import psutil
import pytest

from diag_core.errors import CrankscopeError
from diag_core.jobs import Job, JobQueue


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
def queue(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
    return JobQueue(tmp_path, "test")


def until(queue, job_id, ready=lambda job: not job.active):
    """A new queue each time, as after a refresh."""
    for _ in range(1200):
        (job,) = [job for job in JobQueue(queue.workspace_folder, queue.lane).jobs() if job.id == job_id]
        if ready(job):
            return job
        time.sleep(0.05)
    raise AssertionError(job)


def test_jobs_run_in_another_process_and_a_failure_keeps_its_message(queue):
    failing, good = queue.submit("Bad", refusing), queue.submit("Sum", adding, first=2, second=3)
    done = until(queue, good)
    assert (done.state, done.details["sum"]) == ("done", 5) and done.details["process"] != os.getpid()
    assert (queue.get(failing).state, queue.get(failing).message) == ("failed", "The cause. The remedy.")


def test_a_running_job_tells_its_time_left_and_both_it_and_a_queued_one_cancel(queue):
    running, queued = queue.submit("Long", endless), queue.submit("Sum", adding, first=1, second=1)
    assert until(queue, running, lambda job: job.seconds_left).seconds_left > 30
    queue.cancel(queued)
    queue.cancel(running)
    assert until(queue, running).state == until(queue, queued).state == "cancelled"
    assert "sum" not in queue.get(queued).details


def test_a_job_outlives_its_workers_for_as_long_as_it_gets_further(queue):
    job = until(queue, queue.submit("Climbing", dying, step=0.2))
    assert (job.state, job.details["lives"]) == ("done", 5)
    assert not queue.saves(job.id).exists()


def test_a_job_that_always_kills_its_worker_is_given_up_and_the_next_job_runs(queue):
    stuck, good = queue.submit("Stuck", dying, step=0), queue.submit("Sum", adding, first=1, second=1)
    assert "stopped 3 times" in until(queue, stuck).message
    assert until(queue, good).state == "done"
    queue.resume(queue.get(stuck))
    assert until(queue, stuck).details["lives"] == 5


def test_a_job_that_a_killed_process_took_off_the_queue_still_runs(queue):
    queue.save(Job(id="1", title="Sum", task=f"{__name__}:adding", arguments={"first": 1, "second": 2}))
    assert until(queue, "1").details["sum"] == 3


def test_running_out_of_memory_is_a_message(queue):
    assert "not enough memory" in until(queue, queue.submit("Greedy", greedy)).message
