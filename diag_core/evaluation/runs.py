"""One run: a fold's training windows become a job, and the job becomes a fit."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

import numpy as np

from diag_core.datasets.dataset import Dataset
from diag_core.datasets.splits import Fold, hold_out_acquisitions
from diag_core.features import features_in_chunks
from diag_core.features.noise import Snr, noisy_copies, with_noise
from diag_core.features.row_store import Rows, chunks_of, collect, subset
from diag_core.models import ModelSpec
from diag_core.models.devices import Device, device_type
from diag_core.progress import Progress, part, silent
from diag_core.training import Fit, FitJob, fit_many, recipe_for
from diag_core.training.tuning import best_choices, with_choices

OnLosses = Callable[[str, list[float]], None]
"""Called during each fit with its name and the mean loss of its epochs so far."""

JOBS_AT_ONCE = {"cuda": 40}
"""How many fits to hand over together, where a device can run them as one."""
JOBS_BYTES = 4 << 30
"""The most that their copies of the training windows may take together."""
_TRAIN, _VALIDATION, _TEST = range(3)


@dataclass(frozen=True, eq=False)
class Plan:
    model: ModelSpec
    data: Dataset
    fold: Fold
    seed: int
    epochs: int | None = None
    snr: Snr = None
    """Of the training part."""
    per_class: int | None = None
    """Train on at most this many windows a class."""
    augment: bool = False
    """Add a noisy copy of each training window."""
    trials: int = 0
    """Of tuning."""
    resume_dir: Path | None = None

    def generator(self, side: int) -> np.random.Generator:
        """Each side of the split draws its own noise."""
        return np.random.default_rng([self.seed, side])

    @property
    def train(self) -> np.ndarray:
        """The windows to train on."""
        if self.per_class is None:
            return self.fold.train
        drawn = np.random.default_rng(self.seed).permutation(self.fold.train)
        labels = self.data.labels[drawn]
        return np.concatenate([drawn[labels == label][: self.per_class] for label in np.unique(labels)])

    def features(self, windows: np.ndarray, snr: Snr, side: int) -> Rows:
        data = self.data
        if snr is None:
            return subset(data.features, windows)
        return self.part(windows, snr, side).features

    def test_features(self, snr: Snr) -> Rows:
        return self.features(self.fold.test, snr, _TEST)

    def part(self, windows: np.ndarray, snr: Snr, side: int) -> Dataset:
        part = self.data.of_windows(windows)
        return replace(part, signals=with_noise(part.signals, snr, part.spec, self.generator(side)))


def untuned_job(plan: Plan) -> FitJob:
    data, train = plan.data, plan.train
    labels = data.labels[train]
    if plan.model.from_signals:
        part = plan.part(train, plan.snr, _TRAIN)
        inputs = subset(data.features, train) if plan.snr is None else part.features
        return FitJob(plan.model, inputs, labels, len(data.classes), None, plan.seed, data=part)
    inputs = plan.features(train, plan.snr, _TRAIN)
    if plan.augment:
        generator = plan.generator(_TRAIN)
        copies = noisy_copies(
            with_noise(subset(data.signals, train), plan.snr, data.spec, generator), generator
        )
        noisy = features_in_chunks(copies, data.spec)
        inputs, labels = collect(chain(chunks_of(inputs), chunks_of(noisy))), np.tile(labels, 2)
    return FitJob(
        plan.model,
        inputs,
        labels,
        len(data.classes),
        recipe_for(plan.model, plan.epochs, len(labels)),
        plan.seed,
        plan.model.input_settings(data.spec) if plan.model.input_settings else {},
        resume_dir=plan.resume_dir,
    )


def make_job(plan: Plan, device: Device, progress: Progress = silent) -> FitJob:
    """The job of a plan, tuned if that is asked.

    Tuning is judged on the fold's validation part, or else on acquisitions held out of its training part.
    """
    if not (plan.trials and plan.model.space):
        return untuned_job(plan)
    inner, validation = plan, plan.fold.validation
    if validation is None or not len(validation):
        (fold,) = hold_out_acquisitions(plan.data, plan.seed, among=plan.train).folds
        inner, validation = replace(plan, fold=fold), fold.test
    space = {
        name: values for name, values in plan.model.space.items() if not (name == "epochs" and plan.epochs)
    }
    judge = plan.features(validation, plan.snr, _VALIDATION), plan.data.labels[validation]
    return with_choices(
        untuned_job(plan), best_choices(untuned_job(inner), space, *judge, plan.trials, device, progress)
    )


def fit_plans(
    plans: Sequence[Plan], device: Device, progress: Progress, on_losses: OnLosses
) -> Iterator[tuple[Plan, FitJob, Fit]]:
    """Fit each plan, in order."""
    work = np.cumsum([0, *(len(plan.fold.train) for plan in plans)])
    largest = max(plan.data.signals.nbytes for plan in plans)
    at_once = max(1, min(JOBS_AT_ONCE.get(device_type(device), 1), JOBS_BYTES // largest))
    for first in range(0, len(plans), at_once):
        group = plans[first : first + at_once]
        whole = part(progress, work[first] / work[-1], work[first + len(group)] / work[-1])
        tuning = group[0].trials / (group[0].trials + 1)
        marks = np.linspace(0, tuning, len(group) + 1)
        jobs = [make_job(plan, device, part(whole, *marks[at : at + 2])) for at, plan in enumerate(group)]
        on_step = _reporter(plans, first, len(group), part(whole, tuning, 1), on_losses)
        yield from zip(group, jobs, fit_many(jobs, device, on_step), strict=True)


def _reporter(
    plans: Sequence[Plan], first: int, count: int, progress: Progress, on_losses: OnLosses
) -> Callable[[int, float, list[float]], None]:
    done = np.zeros(count)
    seeded = len({plan.seed for plan in plans}) > 1

    def on_step(index: int, fraction: float, losses: list[float]) -> None:
        plan, done[index] = plans[first + index], fraction
        name = f"{plan.fold.name}, seed {plan.seed}" if seeded else plan.fold.name
        on_losses(name, losses)
        progress(done.mean(), f"Fit {first + index + 1} of {len(plans)} ({name}), {len(losses)} epochs done")

    return on_step
