"""The kernels against the same network as plain PyTorch in float64."""

import copy
import os
import subprocess
import sys

import pytest
import torch

from diag_core.models import get_model
from diag_core.models.fused import plain_layers
from diag_core.models.threads import own_threads


def network(name, shape, classes):
    """With gains of both signs, since a negative one turns the pool round."""
    torch.manual_seed(0)
    model = get_model(name).build(shape, classes)
    with torch.no_grad():
        for norm in model.modules():
            if isinstance(norm, torch.nn.BatchNorm1d):
                norm.weight.mul_(torch.randn_like(norm.weight).sign())
                norm.bias.normal_(0.2, 0.3)
                norm.running_mean.normal_(0, 0.1)
                norm.running_var.uniform_(0.1, 0.5)
    return model


def outcome(model, features, to_input=False):
    features = features.clone().requires_grad_(to_input)
    answers = model(features)
    answers[:, 0].mean().backward()
    found = {name: weights.grad for name, weights in model.named_parameters()} | dict(model.named_buffers())
    return found | {"answers": answers.detach()} | ({"input": features.grad} if to_input else {})


def assert_as_plain(model, features, to_input=False):
    with plain_layers():
        expected = outcome(copy.deepcopy(model).double(), features.double(), to_input)
    for name, found in outcome(model, features, to_input).items():
        scale = float(expected[name].abs().max())
        torch.testing.assert_close(
            found,
            expected[name],
            rtol=0,
            atol=2e-4 * scale + 1e-7,
            check_dtype=False,
            msg=lambda text, name=name: f"{name}: {text}",
        )


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize(
    ("name", "batch", "shape", "classes", "to_input"),
    [
        ("cdcfn-av", 2, (2, 5120), 10, False),
        ("cdcfn-va", 5, (2, 333), 7, True),
        ("cdcfn-av", 1, (1, 157), 2, False),
        ("dcfn", 3, (2, 286), 19, False),
        ("mja-net", 3, (2, 256), 3, False),
    ],
)
def test_answers_gradients_and_statistics_are_the_plain_models(
    name, batch, shape, classes, to_input, training
):
    model = network(name, shape, classes).train(training)
    assert_as_plain(model, 0.1 * torch.randn(batch, *shape) + 0.4, to_input)


def test_used_memory_leaves_no_trace_and_a_kept_result_is_not_overwritten():
    model, features = network("cdcfn-av", (2, 300), 3), torch.randn(4, 2, 300)
    kept = model.fusions[0](*torch.rand(2, 4, 4, 135))[0]
    before = kept.clone()
    outcome(copy.deepcopy(model), features * torch.nan)
    assert_as_plain(model, features)
    assert torch.equal(kept, before)


def test_the_kernels_run_unless_a_hook_watches(monkeypatch):
    model, features, seen = network("cdcfn-av", (2, 256), 3).eval(), torch.randn(2, 2, 256), []
    convolve = torch.nn.Conv1d.forward
    monkeypatch.setattr(
        torch.nn.Conv1d, "forward", lambda layer, maps: seen.append(layer) or convolve(layer, maps)
    )
    fused = model(features)
    assert not seen
    model.sound[2][4].register_forward_hook(lambda *call: None)
    torch.testing.assert_close(model(features), fused)
    assert seen == [branch[2][at] for branch in (model.vibration, model.sound) for at in (0, 4)]


@pytest.mark.parametrize(("name", "shape"), [("cdcfn-av", (2, 256)), ("bigrut", (64, 9))])
def test_the_number_of_threads_changes_no_bit(name, shape):
    features, before, found = torch.randn(70, *shape), torch.get_num_threads(), []
    try:
        for threads in (1, 3):
            torch.set_num_threads(threads)
            with own_threads():
                found.append(outcome(network(name, shape, 3), features))
            assert torch.get_num_threads() == threads
    finally:
        torch.set_num_threads(before)
    torch.testing.assert_close(*found, rtol=0, atol=0)


def test_a_processor_without_wide_vectors_gives_the_same():
    code = """from tests.models.test_fused import *
assert_as_plain(network("cdcfn-av", (2, 333), 7), torch.randn(3, 2, 333))"""
    subprocess.run([sys.executable, "-c", code], env=os.environ | {"NUMBA_CPU_NAME": "generic"}, check=True)
