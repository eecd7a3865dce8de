"""Many fits at once, replayed graphs, running out of memory and resuming."""

import copy
from dataclasses import replace

import numpy as np
import pytest
import torch

from diag_core.errors import CrankscopeError
from diag_core.evaluation import train
from diag_core.features.envelopes import PATTERN, SPECTRUM
from diag_core.models import get_model
from diag_core.models.fused import plain_layers
from diag_core.progress import Cancelled
from diag_core.training import FitJob, execution, fit, fit_many, recipe_for
from diag_core.training.trainer import Trainer, state_path
from tests.tasks import tone_manifest
from tests.training.mock_cuda import mock_cuda

CPU = torch.device("cpu")


def job(name, seed=0, windows=10, **changes):
    """Three epochs, each ending on a smaller batch, with a rate that changes at every step."""
    spec, generator = get_model(name), np.random.default_rng(seed)
    features = generator.standard_normal(
        (windows, *{"cycles": (2, 128), "envelopes": (2, PATTERN + SPECTRUM)}.get(spec.input, (8, 5))),
        np.float32,
    )
    recipe = replace(recipe_for(spec, 3), batch=4, steps_up=6, peak_learning_rate=0.02)
    return replace(FitJob(spec, features, generator.integers(3, size=windows), 3, recipe, seed), **changes)


def assert_same(one, other):
    assert one.losses == other.losses
    torch.testing.assert_close(one.model.state_dict(), other.model.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("name", ["cdcfn-av", "bigrut", "visiont"])
def test_a_fit_is_a_plain_loop_with_pytorchs_optimiser(name):
    given = job(name, settings={"dropout": 0.0} if name == "bigrut" else {})
    trainer = Trainer(given, recipe := given.recipe, CPU)
    model = copy.deepcopy(trainer.model)
    kind, extra = (torch.optim.SGD, {"momentum": 0.9}) if name != "bigrut" else (torch.optim.AdamW, {})
    optimiser, step = kind(model.parameters(), weight_decay=recipe.weight_decay, **extra), 0
    with plain_layers():
        for _ in range(recipe.epochs):
            trainer.begin_epoch()
            assert sorted(trainer._order) == list(range(10))
            total = 0
            for batch in trainer._order.split(recipe.batch):
                optimiser.param_groups[0]["lr"] = recipe.rate_at(step)
                optimiser.zero_grad()
                loss = torch.nn.functional.nll_loss(model(trainer.inputs[batch]), trainer.targets[batch])
                loss.backward()
                if name == "visiont":
                    assert torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0) > 1
                optimiser.step()
                total, step = total + loss.item() * len(batch) / 10, step + 1
            trainer.losses.append(total)
    fitted = fit(given, CPU)
    assert fitted.losses == pytest.approx(trainer.losses, rel=1e-3)
    found, expected = (one.predict_proba(given.features, CPU) for one in (fitted.model, model))
    np.testing.assert_allclose(found, expected, atol=1e-3)


def test_graphs_in_a_group_give_each_job_its_lone_fit_even_beside_one_that_fails(monkeypatch):
    jobs = [job("cdcfn-av"), job("bigrut", 1, windows=7), job("visiont", 2, windows=8), job("bigrut", 3)]
    broken, order = replace(jobs[0], features=jobs[0].features * np.nan), []
    with plain_layers():
        alone = [fit(one, CPU) for one in jobs]
        graphs, random_state = mock_cuda(monkeypatch), torch.get_rng_state()
        fits = fit_many([*jobs, broken], CPU, lambda index, fraction, losses: order.append(index))
        for expected in alone:
            assert_same(next(fits), expected)
    with pytest.raises(CrankscopeError, match="stopped being a number in epoch 1"):
        next(fits)
    assert order[:5] == [0, 1, 2, 3, 4]
    assert sum(graph.replays for graph in graphs) == (9 - 2) + (6 - 2) + (6 - 1) + (9 - 2) + 1
    assert torch.equal(torch.get_rng_state(), random_state)


def test_a_graph_replays_the_envelope_networks_random_remounts(monkeypatch):
    given = job("cdcfn-envelope", windows=8)
    with plain_layers():
        alone, graphs = fit(given, CPU), mock_cuda(monkeypatch)
        assert_same(fit(given, CPU), alone)
    assert sum(graph.replays for graph in graphs) == 6 - 1


def test_a_users_own_layer_is_never_recorded(monkeypatch):
    class Own(torch.nn.Identity):
        pass

    def build(shape, classes):
        model = get_model("gru").build(shape, classes)
        model.spectrogram = Own()
        return model

    graphs = mock_cuda(monkeypatch)
    assert len(fit(job("gru", spec=replace(get_model("gru"), build=build)), CPU).losses) == 3
    assert not graphs


def test_a_group_is_sized_from_free_memory(monkeypatch):
    monkeypatch.setattr(torch.cuda, "memory_reserved", lambda device: 3 << 30)
    monkeypatch.setattr(torch.cuda, "memory_allocated", lambda device: 2 << 30)
    for free_gb, size in {0: 1, 4: 9, 70: 40}.items():
        monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device, free=free_gb << 30: (free, 80 << 30))
        assert execution.group_size([job("gru")] * 40, torch.device("cuda")) == size


def test_a_group_that_runs_out_of_memory_is_tried_smaller(monkeypatch):
    jobs, sizes, admit = [job("gru", seed) for seed in range(5)], [], execution.TrainingGroup._admit
    alone = [fit(one, CPU) for one in jobs]

    def admit_two(self, place, job):
        sizes.extend([len(self.jobs)] * (place == 0))
        if place == 2:
            raise torch.OutOfMemoryError("CUDA out of memory")
        admit(self, place, job)

    monkeypatch.setattr(execution, "group_size", lambda jobs, device: len(jobs))
    monkeypatch.setattr(execution.TrainingGroup, "_admit", admit_two)
    for found, expected in zip(fit_many(jobs, CPU), alone, strict=True):
        assert_same(found, expected)
    assert sizes == [5, 2, 2, 1]


@pytest.mark.parametrize("allocate", [torch.empty, np.empty])
def test_running_out_of_memory_is_one_clear_message(allocate):
    spec = replace(get_model("gru"), build=lambda shape, classes: allocate(1 << 58))
    with pytest.raises(CrankscopeError, match=r"ran out of memory\. Close other programs"):
        fit(job("gru", spec=spec), CPU)


def stop_after(epochs):
    def on_step(fraction, losses):
        if len(losses) == epochs and fraction > epochs / 3:
            raise Cancelled

    return on_step


@pytest.mark.parametrize("name", ["cdcfn-av", "bigrut", "cnn"])
def test_a_stopped_fit_goes_on_to_the_same_model(name, tmp_path, monkeypatch):
    monkeypatch.setattr(execution, "SAVE_EVERY_S", 0)
    resumable, fractions = job(name, resume_dir=tmp_path), []
    with pytest.raises(Cancelled):
        fit(resumable, CPU, stop_after(2))
    assert_same(fit(resumable, CPU, lambda fraction, losses: fractions.append(fraction)), fit(job(name), CPU))
    assert fractions[0] == 2 / 3


def test_a_damaged_state_or_another_jobs_is_not_taken_up(tmp_path):
    first = job("gru", resume_dir=tmp_path)
    expected = fit(first, CPU)
    for other in (
        replace(first, seed=1),
        replace(first, features=-first.features),
        replace(first, recipe=replace(first.recipe, batch=5)),
    ):
        assert_same(fit(other, CPU), fit(replace(other, resume_dir=None), CPU))
    path = state_path(Trainer(first, first.recipe, CPU), tmp_path)
    path.write_bytes(path.read_bytes()[:5000])
    assert_same(fit(first, CPU), expected)


def test_a_training_does_not_repeat_its_finished_folds(tmp_path, monkeypatch):
    manifest = tone_manifest(tmp_path / "tones", seconds=0.5)
    options = {
        "model": "gru",
        "epochs": 2,
        "hold_out": "day",
        "window_s": 0.25,
        "resume_dir": tmp_path / "state",
    }
    first = train(manifest, **options)
    monkeypatch.delattr(Trainer, "step")
    again = train(manifest, **options)
    assert [run.losses for run in again.scorecard.runs] == [run.losses for run in first.scorecard.runs]
    torch.testing.assert_close(again.estimator.state_dict(), first.estimator.state_dict())
