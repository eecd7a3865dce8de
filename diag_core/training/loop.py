"""Fitting a model to features, and scoring with it."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch.nn import functional

from diag_core.errors import CrankscopeError
from diag_core.models import ModelSpec
from diag_core.models.network import Network
from diag_core.training.recipes import Recipe

OnStep = Callable[[float, list[float]], None]
"""Called after each step with the fraction done and the mean loss of each finished epoch."""

PREDICT_BATCH = {"cpu": 16}
"""Small on a CPU, so that the maps stay in its cache."""


@dataclass(frozen=True, eq=False)
class Fit:
    model: Network
    losses: list[float]


def fit(
    spec: ModelSpec,
    features: np.ndarray,
    labels: np.ndarray,
    classes: int,
    recipe: Recipe,
    *,
    seed: int,
    device: torch.device,
    on_step: OnStep = lambda fraction, losses: None,
) -> Fit:
    """Train a new model and return the last epoch's. On the CPU, a seed repeats the run exactly."""
    inputs, targets = torch.from_numpy(features).to(device), torch.from_numpy(labels).long().to(device)
    losses: list[float] = []
    with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
        torch.manual_seed(seed)
        model = spec.build(features.shape[1:], classes).to(device).train()
        model.adapt(inputs)
        optimiser = recipe.make_optimiser(model.parameters())
        step, steps = 0, recipe.epochs * math.ceil(len(inputs) / recipe.batch)
        for epoch in range(recipe.epochs):
            total = torch.zeros((), device=device)
            for batch in torch.randperm(len(inputs)).to(device).split(recipe.batch):
                on_step(step / steps, losses)
                optimiser.param_groups[0]["lr"] = recipe.rate_at(step)
                loss = functional.nll_loss(model(inputs[batch]), targets[batch])
                optimiser.zero_grad()
                loss.backward()
                optimiser.step()
                total += loss.detach() * len(batch)
                step += 1
            losses.append(total.item() / len(inputs))
            if not math.isfinite(losses[-1]):
                raise CrankscopeError(
                    f"the loss of {spec.title} stopped being a number in epoch {epoch + 1}",
                    "Train with another seed, fewer epochs or another model",
                )
    on_step(1.0, losses)
    return Fit(model.eval(), losses)


def predict(model: Network, features: np.ndarray, device: torch.device) -> np.ndarray:
    """(window, class): the probability of each class."""
    model.to(device).eval()
    with torch.no_grad():
        batches = torch.from_numpy(features).split(PREDICT_BATCH.get(device.type, 512))
        return torch.cat([model(batch.to(device)) for batch in batches]).exp().cpu().numpy()
