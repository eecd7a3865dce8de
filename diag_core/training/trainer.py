"""One network in training: its data, its optimiser, its progress, and its saved state for resuming."""

import math
import zipfile
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn import functional
from torch.optim.adamw import adamw
from torch.optim.sgd import sgd

from diag_core.errors import CrankscopeError
from diag_core.files import replacing
from diag_core.models.fused import is_built_in
from diag_core.models.network import MelNetwork
from diag_core.models.threads import parallel_map, seeded
from diag_core.training.job import FitJob
from diag_core.training.recipes import Recipe

MICRO_BATCH = 16
"""Windows of a log-mel batch that one CPU thread takes at a time: few enough to stay in its cache."""
KEPT_BYTES = 31 << 20
"""Freeing one block of this size makes glibc keep twice as much for reuse, which is the most that it will.

Otherwise it returns each micro-batch's memory to the system, and a fifth of a step goes to getting that back.
"""


class Trainer:
    """Every random draw follows from the seed and the step number, so `tensors` and `losses` are the whole state."""

    def __init__(self, job: FitJob, recipe: Recipe, device: torch.device) -> None:
        self.job, self.recipe, self.windows = job, recipe, len(job.labels)
        self.inputs = _resident(job, device)
        """None where the windows stay in their file, from which each batch is then read."""
        self.targets = torch.from_numpy(job.labels).long().to(device)
        with seeded(job.seed):
            self.model = job.build().to(device).train()
        self.model.adapt_to_classes(*self._for_adapting())
        self.optimiser = Optimiser(recipe, self.model.parameters())
        self.losses: list[float] = []
        self.steps_per_epoch = math.ceil(self.windows / recipe.batch)
        self.step_in_epoch = 0
        self._first_seed = int(np.random.SeedSequence(job.seed).generate_state(1)[0])
        # The epoch's order and learning rates stay on the device, so that a step needs nothing from the host.
        self._order = torch.empty_like(self.targets)
        self._rates = torch.empty(self.windows, device=device)
        self._cursor = torch.empty(recipe.batch, dtype=torch.long, device=device)
        self._loss_sum = torch.zeros((), device=device)

    def _for_adapting(self) -> tuple[torch.Tensor, torch.Tensor]:
        """The features and labels of all the windows if they are in memory, and else of a sample of each class."""
        features, labels = self.job.features, self.job.labels
        if isinstance(features, np.ndarray) and self.inputs is not None:
            return self.inputs, self.targets
        from diag_core.features.row_store import even_sample

        sample = np.union1d(even_sample(features), np.unique(labels, return_index=True)[1])
        return torch.from_numpy(features[sample]).to(self.targets.device), self.targets[sample]

    @property
    def steps_done(self) -> int:
        return len(self.losses) * self.steps_per_epoch + self.step_in_epoch

    @property
    def fraction(self) -> float:
        return self.steps_done / (self.recipe.epochs * self.steps_per_epoch)

    @property
    def next_batch_size(self) -> int:
        """The number of windows in the next batch."""
        return min(self.recipe.batch, self.windows - self.step_in_epoch * self.recipe.batch)

    @property
    def next_seed(self) -> int:
        """The seed of the next step's random draws, such as dropout."""
        return self._first_seed + self.steps_done

    @property
    def tensors(self) -> list[torch.Tensor]:
        """Every tensor that training changes."""
        of_optimiser = [tensor for state in self.optimiser.states.values() for tensor in state]
        return [*self.model.state_dict().values(), *of_optimiser]

    def begin_epoch(self) -> None:
        order = np.random.default_rng([self._first_seed, len(self.losses)]).permutation(self.windows)
        steps = self.recipe.epochs * self.steps_per_epoch
        rates = [self.recipe.rate_at(self.steps_done + step, steps) for step in range(self.steps_per_epoch)]
        self._order.copy_(torch.from_numpy(order))
        self._rates.copy_(torch.tensor(rates).repeat_interleave(self.recipe.batch)[: self.windows])
        self._cursor.copy_(torch.arange(self.recipe.batch))
        self._loss_sum.zero_()

    def step(self) -> None:
        """Train on the next batch. Only tensors change, so one CUDA graph can replay every batch of this size."""
        size = self.next_batch_size
        batch = self._order.index_select(0, self._cursor[:size])
        if self.inputs is None:
            inputs = torch.from_numpy(self.job.features[batch.cpu().numpy()]).to(batch.device)
        else:
            inputs = self.inputs.index_select(0, batch)
        loss = self._backward(inputs, self.targets.index_select(0, batch))
        self.optimiser.step(self._rates.index_select(0, self._cursor[:1]))
        self._loss_sum.add_(loss, alpha=size)
        self._cursor += size

    def _backward(self, features: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        model = self.model
        if isinstance(model, MelNetwork) and features.is_cpu and is_built_in(model):
            return backward_in_micro_batches(model, features, targets)
        (loss := functional.nll_loss(model(features), targets)).backward()
        return loss.detach()

    def end_epoch(self) -> None:
        self.losses.append(self._loss_sum.item() / self.windows)
        self.step_in_epoch = 0

    @property
    def failure(self) -> CrankscopeError | None:
        if not self.losses or math.isfinite(self.losses[-1]):
            return None
        return CrankscopeError(
            f"the loss of {self.job.spec.title} stopped being a number in epoch {len(self.losses)}",
            "Train with another seed, fewer epochs or another model",
        )


def _resident(job: FitJob, device: torch.device) -> torch.Tensor | None:
    """All the windows on ``device``. Stored ones are sent only to a CUDA card, and only if they fit twice."""
    if isinstance(job.features, np.ndarray):
        return torch.from_numpy(job.features).to(device)
    if device.type != "cuda" or 2 * job.features.nbytes > torch.cuda.mem_get_info(device)[0]:
        return None
    from diag_core.features.row_store import chunk_slices

    inputs = torch.empty(job.features.shape, device=device)
    for part in chunk_slices(job.features):
        inputs[part] = torch.from_numpy(job.features[part])
    return inputs


class Optimiser:
    """SGD or AdamW with its learning rate and state in tensors that never move, as a CUDA graph needs.

    It calls PyTorch's fused updates directly, since `torch.optim`'s classes take seconds to import the compiler.
    """

    def __init__(self, recipe: Recipe, parameters: Iterable[torch.nn.Parameter]) -> None:
        self.recipe = recipe
        self.states = {weights: self._new_state(weights) for weights in parameters}

    def _new_state(self, weights: torch.Tensor) -> list[torch.Tensor]:
        if self.recipe.optimiser == "sgd":
            return [torch.zeros_like(weights)]
        return [torch.zeros_like(weights), torch.zeros_like(weights), weights.new_zeros(())]

    @torch.no_grad()
    def step(self, rate: torch.Tensor) -> None:
        """Update the parameters that have a gradient, and clear it. ``rate`` is float32 of shape (1,)."""
        recipe = self.recipe
        updated: list[Any] = [weights for weights in self.states if weights.grad is not None]
        if recipe.max_gradient_norm:
            torch.nn.utils.clip_grad_norm_(updated, recipe.max_gradient_norm)
        gradients = [weights.grad for weights in updated]
        state = [list(kind) for kind in zip(*map(self.states.get, updated), strict=True)]
        common: dict[str, Any] = {
            "lr": rate,
            "weight_decay": recipe.weight_decay,
            "maximize": False,
            "fused": True,
        }
        if recipe.optimiser == "sgd":
            sgd(
                updated,
                gradients,
                state[0],
                momentum=recipe.momentum,
                dampening=0.0,
                nesterov=False,
                **common,
            )
        else:
            adamw(
                updated,
                gradients,
                state[0],
                state[1],
                [],
                state[2],
                amsgrad=False,
                beta1=0.9,
                beta2=0.999,
                eps=1e-8,
                **common,
            )
        for weights in updated:
            weights.grad = None


def backward_in_micro_batches(
    model: MelNetwork, features: torch.Tensor, targets: torch.Tensor
) -> torch.Tensor:
    """Set each parameter's gradient, and return the mean loss. Each thread takes `MICRO_BATCH` windows at a time.

    A log-mel network treats windows independently, so the micro-batches' gradients sum to the whole batch's.
    """
    torch.empty(KEPT_BYTES, dtype=torch.uint8)
    layers: Any = model.classifier
    dropout, dense = layers
    mask, parameters = dropout(torch.ones(len(features), dense.in_features)), list(model.parameters())

    def backward(
        features: torch.Tensor, mask: torch.Tensor, labels: torch.Tensor
    ) -> tuple[torch.Tensor, ...]:
        logits = dense(model.encode(model.standardised(features)) * mask)
        loss = functional.cross_entropy(logits, labels, reduction="sum") / len(targets)
        return loss.detach(), *torch.autograd.grad(loss, parameters)

    losses, *gradients = zip(
        *parallel_map(backward, *(tensor.split(MICRO_BATCH) for tensor in (features, mask, targets))),
        strict=True,
    )
    for weights, parts in zip(parameters, gradients, strict=True):
        weights.grad = sum(parts[1:], torch.empty_like(weights).copy_(parts[0]))  # in the weights' own layout
    return torch.stack(losses).sum()


def state_path(trainer: Trainer, folder: Path) -> Path:
    """Named by the cache key of the data, network, recipe and seed, so that only the same fit resumes from it."""
    from diag_core.cache import cache_key  # loads pydantic, which a fit that saves nothing does not need
    from diag_core.features.row_store import chunks_of

    job = trainer.job
    fit = job.spec.name, trainer.model, trainer.recipe, job.seed, job.settings
    return folder / f"{cache_key(chain([fit, job.labels], chunks_of(job.features)))}.npz"


def save_state(trainer: Trainer, path: Path, seconds: float) -> None:
    arrays = [tensor.detach().cpu().numpy() for tensor in trainer.tensors]
    with replacing(path) as partial, partial.open("wb") as file:
        np.savez(file, seconds, trainer.losses, *arrays)


def load_state(trainer: Trainer, path: Path) -> float:
    """Resume from a saved state, and return the training time so far. A missing or damaged file is ignored."""
    try:
        with path.open("rb") as file, np.load(file) as stored:
            seconds, losses, *arrays = stored.values()
    except (OSError, ValueError, EOFError, zipfile.BadZipFile):
        return 0.0
    with torch.no_grad():
        for tensor, array in zip(trainer.tensors, arrays, strict=True):
            tensor.copy_(torch.from_numpy(array))
    trainer.losses = losses.tolist()
    return float(seconds)
