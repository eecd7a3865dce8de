"""The gradient maps against plain autograd, and their place on the input."""

import numpy as np
import pytest
import torch

from diag_core.explain.networks import NetworkProbe, layers_of, log_odds, onto_input
from diag_core.models import get_model
from diag_core.models.devices import available_devices

NETWORKS = [
    ("cdcfn-av", (2, 512), "block-3"),
    ("cdcfn-va", (2, 512), "block-3"),
    ("cdcfn-av", (2, 512), "block-1"),
    ("bigrut", (64, 20), "log-mel"),
    ("lstm", (64, 20), "log-mel"),
]


def network(name, shape):
    torch.manual_seed(0)
    model = get_model(name).build(shape, 5)
    features = torch.rand(3, *shape)
    with torch.no_grad():
        for _ in range(20):  # batch norm learns the scale of its input
            model(features)
    return model.eval(), features


def by_autograd(model, features, layer, score):
    """Each branch's gradient and activation, in double precision, which no fused kernel takes."""
    activations = []
    for module in layers_of(model)[layer].modules:
        module.register_forward_hook(lambda module, inputs, output: activations.append(output))
    probabilities = model.double()(features.double().requires_grad_()).exp()
    return zip(torch.autograd.grad(score(probabilities).sum(), activations), activations, strict=True)


def assert_same(ours, expected):
    expected = torch.stack(expected, 1).relu().detach().numpy()
    assert expected.max() > 0
    np.testing.assert_allclose(ours, expected, atol=2e-3 * expected.max())


@pytest.mark.parametrize("device", available_devices())
@pytest.mark.parametrize(("name", "shape", "layer"), NETWORKS)
def test_both_cams_equal_a_direct_autograd_computation(name, shape, layer, device):
    model, features = network(name, shape)
    probe = NetworkProbe(model, device)
    layer_cam, grad_cam = (cam(layer, features.numpy(), 2) for cam in (probe.layer_cam, probe.grad_cam))
    pairs = list(by_autograd(model, features, layer, lambda p: p[:, 2].logit()))
    channels = (lambda x: x) if layer == "log-mel" else (lambda x: x.sum(dim=1))
    assert_same(layer_cam, [channels(g.relu() * a) for g, a in pairs])
    assert_same(grad_cam, [channels(g.mean(2, keepdim=True) * a) for g, a in pairs])


def test_against_one_class_the_score_is_the_ratio_of_the_two():
    model, features = network("dcfn", (2, 512))
    ours = NetworkProbe(model, "cpu").layer_cam("block-3", features.numpy(), 2, [4])
    pairs = by_autograd(model, features, "block-3", lambda p: (p[:, 2] / p[:, 4]).log())
    assert_same(ours, [(g.relu() * a).sum(dim=1) for g, a in pairs])


def test_integrated_gradients_sum_to_the_change_of_the_score():
    model, features = network("gru", (64, 20))
    score, baselines = log_odds(model, 1), features.flip(0) / 2
    parts = NetworkProbe(model, "cpu").integrated_gradients(features.numpy(), baselines.numpy(), 1)
    change = (score(features) - score(baselines)).detach().numpy()
    np.testing.assert_allclose(parts.sum(axis=(1, 2)), change, rtol=1e-2)


@pytest.mark.parametrize(
    ("name", "position", "centre"),
    [("block-3", 10, 98), ("block-3", 620, 8 * 620 + 18), ("block-2", 300, 1216), ("block-1", 2000, 4015)],
)
def test_each_position_lies_at_its_receptive_fields_centre(name, position, centre):
    """The field is measured: with every path open, it is the samples that the position depends on."""
    model = get_model("mcnn").build((2, 5120), 4).double().eval()
    layer, outputs = layers_of(model)[name], []
    for block in model.vibration:
        block[2], block[3], block[6] = torch.nn.AvgPool1d(2), torch.nn.Identity(), torch.nn.Identity()
    layer.modules[0].register_forward_hook(lambda module, inputs, output: outputs.append(output))
    model(features := torch.rand(1, 2, 5120, dtype=torch.double, requires_grad=True))
    field = torch.autograd.grad(outputs[0][0, :, position].sum(), features)[0][0, 0].nonzero()
    placed = onto_input(np.arange(outputs[0].shape[2]) == position, layer, 5120)
    assert placed.argmax() == (field.min() + field.max()) / 2 == centre
    assert layer.field == len(field)


def test_a_position_at_either_end_weighs_no_more_than_any_other():
    layer = layers_of(get_model("mcnn").build((2, 5120), 4))["block-3"]
    np.testing.assert_allclose(onto_input(np.eye(636), layer, 5120).sum(axis=1), 8)
