import numpy as np
import pytest
import torch

from diag_core.explain.layercam import layer_cam, onto_input
from diag_core.models import get_model

CPU = torch.device("cpu")


def network(name, shape):
    torch.manual_seed(0)
    model = get_model(name).build(shape, 5)
    features = torch.rand(3, *shape)
    for _ in range(20):  # batch norm learns the scale of its input
        model(features)
    return model.eval(), features


@pytest.mark.parametrize(
    ("name", "shape"), [("cdcfn-av", (2, 512)), ("cdcfn-va", (2, 512)), ("bigrut", (64, 20))]
)
def test_it_equals_a_direct_autograd_computation(name, shape):
    model, features = network(name, shape)
    found = layer_cam(model, features.numpy(), 2, CPU)
    activations = []
    for layer in model.cam_layers():
        layer.module.register_forward_hook(lambda module, inputs, output: activations.append(output))
    probability = model(features.requires_grad_())[:, 2].exp()
    gradients = torch.autograd.grad(probability.logit().sum(), activations)
    for ours, gradient, activation in zip(found, gradients, activations, strict=True):
        weighted = gradient.relu() * activation
        expected = (weighted if name == "bigrut" else weighted.sum(dim=1)).relu().detach().numpy()
        assert expected.max() > 0
        np.testing.assert_allclose(ours, expected, atol=1e-3 * expected.max())


@pytest.mark.parametrize("position", [10, 300, 620])
def test_each_position_lies_at_its_receptive_fields_centre(position):
    """The field is measured: with every path open, it is the samples that the position depends on."""
    model = get_model("mcnn").build((2, 5120), 4).eval()
    for block in model.vibration:
        block[2], block[3], block[6] = torch.nn.AvgPool1d(2), torch.nn.Identity(), torch.nn.Identity()
    layer, outputs = model.cam_layers()[0], []
    layer.module.register_forward_hook(lambda module, inputs, output: outputs.append(output))
    model(features := torch.rand(1, 2, 5120, requires_grad=True))
    field = torch.autograd.grad(outputs[0][0, :, position].sum(), features)[0][0, 0].nonzero()
    placed = onto_input(np.eye(636)[[position]], layer, 5120)[0]
    assert placed.argmax() == (field.min() + field.max()) / 2 == 8 * position + 18
