"""The kernels against the same network as plain PyTorch in float64."""

import os
import subprocess
import sys
from importlib.util import find_spec

import pytest
import torch

from diag_core.models import fused, get_model
from diag_core.models.fused.checking import TOLERANCE, errors, outcome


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


def assert_as_plain(model, features, to_input=False):
    found = errors(model, features.requires_grad_(to_input))
    assert ("input" in found) == to_input
    assert not {name: error for name, error in found.items() if error > TOLERANCE}


def in_new_process(code, **environment):
    code = f"from tests.models.test_fused import *\n{code}"
    subprocess.run([sys.executable, "-c", code], env=os.environ | environment, check=True)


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


@pytest.mark.parametrize(
    ("name", "batch", "settings"),
    [("bigrut", 11, {}), ("bigrut", 1, {"width": 32, "layers": 2}), ("gru", 8, {"width": 64})],
)
def test_the_log_mel_networks_are_the_plain_ones(name, batch, settings):
    """With inputs large enough to saturate the gates."""
    torch.manual_seed(0)
    model = get_model(name).build((64, 21), 4, dropout=0.0, **settings)
    assert_as_plain(model, torch.randn(batch, 64, 21) * torch.logspace(-1, 1.5, 21), to_input=True)


def test_used_memory_leaves_no_trace_and_a_kept_result_is_not_overwritten():
    model, features = network("cdcfn-av", (2, 300), 3), torch.randn(4, 2, 300)
    kept = model.fusions[0](*torch.rand(2, 4, 4, 135))[0]
    before = kept.clone()
    outcome(model, features * torch.nan)
    assert_as_plain(model, features)
    assert torch.equal(kept, before)


def test_the_kernels_run_unless_a_hook_watches(monkeypatch):
    model, features, seen = network("cdcfn-av", (2, 256), 3).eval(), torch.randn(2, 2, 256), []
    convolve = torch.nn.Conv1d.forward
    monkeypatch.setattr(
        torch.nn.Conv1d, "forward", lambda layer, maps: seen.append(layer) or convolve(layer, maps)
    )
    answers = model(features)
    assert not seen
    model.sound[2][4].register_forward_hook(lambda *call: None)
    torch.testing.assert_close(model(features), answers)
    assert seen == [branch[2][at] for branch in (model.vibration, model.sound) for at in (0, 4)]


def test_a_processor_without_wide_vectors_gives_the_same():
    code = """
assert_as_plain(network("cdcfn-av", (2, 333), 7), torch.randn(3, 2, 333))
test_the_log_mel_networks_are_the_plain_ones("gru", 3, {})"""
    in_new_process(code, NUMBA_CPU_NAME="generic")


@pytest.mark.skipif(not find_spec("triton"), reason="Triton, of the kernels extra, is for Linux only")
def test_the_gpu_kernels_give_the_same_in_tritons_interpreter():
    code = """
from diag_core.models.fused import gpu
fused._KERNELS[torch.device("cpu")] = gpu
gpu.run_dense = lambda layers, maps: [layer(given) for layer, given in zip(layers, maps)]  # only a CPU asks for it
assert_as_plain(network("cdcfn-av", (2, 170), 3), 0.1 * torch.randn(2, 2, 170) + 0.4)
assert_as_plain(network("mcnn", (2, 62), 2).eval(), torch.randn(1, 2, 62), to_input=True)"""
    in_new_process(code, TRITON_INTERPRET="1")


def test_kernels_that_are_wrong_on_a_card_are_not_used(monkeypatch):
    """The CPU's kernels stand in for the card's."""
    from diag_core.models.fused import checking, cpu

    card, check = torch.device("cuda:0"), checking.check_kernels
    monkeypatch.setattr(fused, "_KERNELS", {})
    monkeypatch.setattr(fused, "find_spec", lambda name: True)
    monkeypatch.setattr(fused, "import_module", lambda name: cpu)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: (9, 0))
    monkeypatch.setattr(checking, "check_kernels", lambda device: check(torch.device("cpu")))
    with torch.inference_mode():
        fused._choose_kernels(card)
    assert fused._KERNELS[card] is cpu
    monkeypatch.setattr(cpu.attention, "pool_channels_backward", lambda *arguments: None)
    with pytest.warns(UserWarning, match="is off by"):
        fused._choose_kernels(card)
    assert fused._KERNELS[card] is None
