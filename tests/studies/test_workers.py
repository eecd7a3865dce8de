"""How a study's work is shared out."""

import pickle
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch

from diag_core.evaluation import runs
from diag_core.models import get_model
from diag_core.models.devices import OutOfMemoryError
from diag_core.studies import Study, executors, plan_study, running
from diag_core.studies.executors import do_tasks
from diag_core.studies.running import Estimate
from diag_core.training import execution
from tests.tasks import tone_manifest


@pytest.fixture
def plan(tmp_path):
    manifest = tone_manifest(tmp_path / "tones", seconds=1)
    return plan_study(Study(manifest=str(manifest), models=["gru"], seeds=4, epochs=5, window_s=0.25))


def test_a_task_carries_none_of_the_data(plan):
    (data,) = plan.datasets.values()
    assert len(pickle.dumps(plan.tasks[0])) < data.signals.nbytes / 100


def test_every_card_gets_a_stack():
    tasks = [SimpleNamespace(profile=False)] * 90
    assert [len(batch) for batch in running._batches(tasks[:40], "cuda", 4)] == [10] * 4
    assert [len(batch) for batch in running._batches(tasks, "cuda")] == [40, 40, 10]


def test_runs_that_are_timed_have_the_card_to_themselves():
    tasks = [SimpleNamespace(profile=True)] * 3
    assert [len(batch) for batch in running._batches(tasks, "cuda")] == [1, 1, 1]


def test_workers_of_one_machine_take_a_card_each_and_a_new_one_takes_a_freed_card(monkeypatch, tmp_path):
    monkeypatch.setattr(executors.platformdirs, "user_cache_path", lambda name: tmp_path / name)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 3)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda index: SimpleNamespace(uuid=index))
    workers = [executors.own_card.__wrapped__() for _ in range(3)]
    assert [card for card, _ in workers] == ["cuda:0", "cuda:1", "cuda:2"]
    workers[1][1].release()
    assert executors.own_card.__wrapped__()[0] == "cuda:1"


def test_a_stack_of_tasks_gives_their_lone_outcomes_around_one_that_fails(plan, monkeypatch):
    tasks = list(plan.tasks)
    tasks[1] = replace(tasks[1], model=replace(get_model("gru"), recipe_changes={"learning_rate": 1e30}))

    def summary(outcomes):
        return [outcome.failure or outcome.runs[0].losses for outcome in outcomes]

    alone = summary(outcome for task in tasks for outcome in do_tasks([task], plan.datasets))
    assert "stopped being a number" in alone[1]
    monkeypatch.setitem(runs.JOBS_AT_ONCE, "cpu", 40)
    monkeypatch.setattr(execution, "group_size", lambda jobs, device: len(jobs))
    assert summary(do_tasks(tasks, plan.datasets)) == alone


def test_running_out_of_memory_is_not_kept_as_a_runs_outcome(plan):
    model = replace(get_model("gru"), build=lambda shape, classes: torch.empty(1 << 58))
    with pytest.raises(OutOfMemoryError):
        do_tasks([replace(plan.tasks[0], model=model)], plan.datasets)


@pytest.mark.parametrize(
    ("estimate", "sentence"),
    [
        (Estimate(1, 0, 1, 0.2), "1 run. Expect a few seconds."),
        (Estimate(6, 2, 2, 600), "6 runs, 2 of them done already. Expect about 10 min on 2 workers."),
        (Estimate(6, 6, 1, 0), "6 runs, done already."),
    ],
)
def test_the_estimate_reads_as_a_sentence(estimate, sentence):
    assert estimate.sentence == sentence
