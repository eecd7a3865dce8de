"""The training loop."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import torch
from torch.nn import functional

from diag_core.errors import CrankscopeError
from diag_core.training.job import Fit, FitJob, OnStep


def fit(job: FitJob, device: torch.device, on_step: OnStep = lambda fraction, losses: None) -> Fit:
    """Train a new model and return the last epoch's. On the CPU, a seed repeats the run exactly."""
    start, recipe = time.perf_counter(), job.recipe
    if recipe is None:
        on_step(0.0, [])
        classical = job.build()
        classical.fit(job.features, job.labels, job.seed)
        return Fit(classical, [], time.perf_counter() - start)
    inputs, targets = (
        torch.from_numpy(job.features).to(device),
        torch.from_numpy(job.labels).long().to(device),
    )
    losses: list[float] = []
    with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
        torch.manual_seed(job.seed)
        model = job.build().to(device).train()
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
                    f"the loss of {job.spec.title} stopped being a number in epoch {epoch + 1}",
                    "Train with another seed, fewer epochs or another model",
                )
    on_step(1.0, losses)
    return Fit(model.eval(), losses, time.perf_counter() - start)


def fit_many(
    jobs: Sequence[FitJob], device: torch.device, on_step: Callable[[int, float, list[float]], None]
) -> Iterator[Fit]:
    """The fit of each job, in order. ``on_step`` also gets the job's index, first."""
    for index, job in enumerate(jobs):
        yield fit(job, device, partial(on_step, index))
