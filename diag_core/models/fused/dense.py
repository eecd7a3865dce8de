"""A dense layer on a CPU, computed as a convolution of width 1.

PyTorch gives matrix products to MKL, which is slow on AMD processors. It gives convolutions to oneDNN, which is not.
"""

import torch
from torch.nn import functional
from torch.nn.grad import conv2d_weight


def dense(frames: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None = None) -> torch.Tensor:
    """`functional.linear` of ``frames`` (batch, frame, input)."""
    return functional.conv2d(_image(frames), weight[..., None, None], bias).permute(0, 2, 3, 1).squeeze(1)


def weight_gradient(frames: torch.Tensor, grad: torch.Tensor) -> torch.Tensor:
    """(output, input): the gradient of `dense` by its weight, from ``grad`` (batch, frame, output)."""
    size = grad.shape[2], frames.shape[2], 1, 1
    return conv2d_weight(_image(frames), size, _image(grad)).flatten(1)


def _image(frames: torch.Tensor) -> torch.Tensor:
    """A view as (batch, channel, 1, frame) with the channels last in memory, which oneDNN takes without a copy."""
    return frames.unsqueeze(1).permute(0, 3, 1, 2)
