"""One network in training: its data, its optimiser and how far it has come."""

import math

import numpy as np
import torch
from torch.nn import functional

from diag_core.errors import CrankscopeError
from diag_core.models.fused import is_built_in
from diag_core.models.network import MelNetwork
from diag_core.training.job import FitJob
from diag_core.training.optimiser import Optimiser
from diag_core.training.pieces import backward_in_pieces
from diag_core.training.recipes import Recipe


class Learner:
    """All that is random follows from the seed and the step, so the tensors and the losses are its whole state."""

    def __init__(self, job: FitJob, recipe: Recipe, device: torch.device) -> None:
        self.job, self.recipe, self.windows = job, recipe, len(job.labels)
        self.inputs = torch.from_numpy(job.features).to(device)
        self.targets = torch.from_numpy(job.labels).long().to(device)
        torch.default_generator.manual_seed(job.seed)
        self.model = job.build().to(device).train()
        self.model.adapt(self.inputs)
        self.optimiser = Optimiser(recipe, self.model.parameters())
        self.losses: list[float] = []
        self.steps_an_epoch = math.ceil(self.windows / recipe.batch)
        self.into_epoch = 0
        self._first_seed = int(np.random.SeedSequence(job.seed).generate_state(1)[0])
        # The epoch's plan stays on the device, so that a step asks nothing of the host.
        self._order = torch.empty_like(self.targets)
        self._rates = torch.empty(self.windows, device=device)
        self._places = torch.empty(recipe.batch, dtype=torch.long, device=device)
        self._total = torch.zeros((), device=device)

    @property
    def steps_done(self) -> int:
        return len(self.losses) * self.steps_an_epoch + self.into_epoch

    @property
    def fraction(self) -> float:
        return self.steps_done / (self.recipe.epochs * self.steps_an_epoch)

    @property
    def next_size(self) -> int:
        """Of the next batch."""
        return min(self.recipe.batch, self.windows - self.into_epoch * self.recipe.batch)

    @property
    def next_seed(self) -> int:
        """For what the next step draws, such as dropout."""
        return self._first_seed + self.steps_done

    @property
    def tensors(self) -> list[torch.Tensor]:
        """All that training changes."""
        of_optimiser = [tensor for state in self.optimiser.states.values() for tensor in state]
        return [*self.model.state_dict().values(), *of_optimiser]

    def begin_epoch(self) -> None:
        order = np.random.default_rng([self._first_seed, len(self.losses)]).permutation(self.windows)
        rates = [self.recipe.rate_at(self.steps_done + step) for step in range(self.steps_an_epoch)]
        self._order.copy_(torch.from_numpy(order))
        self._rates.copy_(torch.tensor(rates).repeat_interleave(self.recipe.batch)[: self.windows])
        self._places.copy_(torch.arange(self.recipe.batch))
        self._total.zero_()

    def step(self) -> None:
        """Learn from the next batch. Only tensors change, so a CUDA graph can stand for every batch of this size."""
        size = self.next_size
        batch = self._order.index_select(0, self._places[:size])
        loss = self._backward(self.inputs.index_select(0, batch), self.targets.index_select(0, batch))
        self.optimiser.step(self._rates.index_select(0, self._places[:1]))
        self._total.add_(loss, alpha=size)
        self._places += size

    def _backward(self, features: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        model = self.model
        if isinstance(model, MelNetwork) and features.is_cpu and is_built_in(model):
            return backward_in_pieces(model, features, targets)
        (loss := functional.nll_loss(model(features), targets)).backward()
        return loss.detach()

    def end_epoch(self) -> None:
        self.losses.append(self._total.item() / self.windows)
        self.into_epoch = 0

    @property
    def failure(self) -> CrankscopeError | None:
        if not self.losses or math.isfinite(self.losses[-1]):
            return None
        return CrankscopeError(
            f"the loss of {self.job.spec.title} stopped being a number in epoch {len(self.losses)}",
            "Train with another seed, fewer epochs or another model",
        )
