from dataclasses import replace

import numpy as np
import pytest
import torch

from diag_core.datasets.splits import hold_out_acquisitions
from diag_core.errors import CrankscopeError
from diag_core.evaluation.runs import Plan, make_job
from diag_core.models import get_model
from diag_core.models.devices import pick_device
from diag_core.training import fit, recipe_for
from tests.tasks import dataset, origin

CPU = torch.device("cpu")


def plan(name, **treatment):
    model = get_model(name)
    data = dataset(
        [origin(n, "ab"[n % 2]) for n in range(8)], 4, 256 if model.input == "cycles" else 2048, model.input
    )
    return Plan(model, data, hold_out_acquisitions(data, 0).folds[0], **{"seed": 0, "epochs": 2, **treatment})


def answers(plan, features):
    return fit(make_job(plan, CPU), CPU).model.predict_proba(features, CPU)


def test_the_cyclic_rate_equals_pytorchs_with_the_momentum_held():
    recipe = recipe_for(get_model("cdcfn-av"))
    optimiser = torch.optim.SGD([torch.nn.Parameter(torch.ones(1))])
    schedule = torch.optim.lr_scheduler.CyclicLR(
        optimiser, 1e-4, 0.1, 2500, mode="triangular2", cycle_momentum=False
    )
    for step in range(0, 16000, 125):
        schedule.last_epoch = step
        schedule._get_lr_called_within_step = True
        assert recipe.rate_at(step) == pytest.approx(schedule.get_lr()[0])
    assert (
        recipe.epochs,
        recipe.batch,
        recipe.momentum,
        recipe.weight_decay,
    ) == (100, 16, 0.9, 1e-4)


@pytest.mark.parametrize("name", ["cdcfn-av", "bigrut", "random-forest"])
def test_a_seed_repeats_a_run_exactly(name):
    first = plan(name)
    probe = np.random.default_rng(0).random(first.data.features.shape, np.float32)
    assert np.array_equal(answers(first, probe), answers(first, probe))
    assert not np.array_equal(answers(first, probe), answers(replace(first, seed=1), probe))


@pytest.mark.parametrize("name", ["cdcfn-av", "gru", "svc"])
def test_nothing_of_the_test_part_reaches_the_model(name):
    """With scaling, noise, augmentation and tuning all at work."""
    first = plan(name, snr=10, augment=True, trials=2, per_class=10)

    def changed(windows):
        signals = first.data.signals.copy()
        signals[windows] = 50 * np.random.default_rng(1).standard_normal(signals[windows].shape)
        return replace(first, data=replace(first.data, signals=signals))

    expected = answers(first, first.data.features)
    assert np.array_equal(answers(changed(first.fold.test), first.data.features), expected)
    assert not np.array_equal(answers(changed(first.train[:1]), first.data.features), expected)


def test_a_loss_that_is_no_number_stops_the_fit():
    job = make_job(plan("gru"), CPU)
    with pytest.raises(CrankscopeError, match="stopped being a number in epoch 1"):
        fit(replace(job, features=job.features * np.nan), CPU)


def test_the_fastest_device_is_taken_and_an_absent_one_refused(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    assert pick_device().type == "cpu"
    with pytest.raises(CrankscopeError, match="no device 'cuda'"):
        pick_device("cuda")
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert pick_device().type == "mps"
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda index: "Card")
    assert pick_device().type == "cuda"
