"""From jobs to trained models."""

import gc
import time
from collections.abc import Iterator, Sequence
from itertools import takewhile

import torch

from diag_core.errors import CrankscopeError
from diag_core.training.devices import OutOfMemoryError, memory_errors
from diag_core.training.execution import TrainingGroup, group_size
from diag_core.training.job import Fit, FitJob, OnJobStep, OnStep


def fit(job: FitJob, device: torch.device, on_step: OnStep = lambda fraction, losses: None) -> Fit:
    """Train a new model and return the last epoch's. On one machine, a seed repeats the run exactly."""
    return next(fit_many([job], device, lambda index, fraction, losses: on_step(fraction, losses)))


def fit_many(
    jobs: Sequence[FitJob], device: torch.device, on_step: OnJobStep = lambda index, fraction, losses: None
) -> Iterator[Fit]:
    """The fit of each job, in order. A GPU trains as many at once as it has room for, and fewer if it runs out."""
    first, most = 0, len(jobs)
    while first < len(jobs):
        networks = list(takewhile(lambda job: job.recipe, jobs[first : first + most]))
        size = group_size(networks, device) if networks else 1
        try:
            results = _fit_together(jobs, first, size, device, on_step)
        except OutOfMemoryError:
            if size == 1:
                raise
            results, most = [], size // 2
        if not results:  # the exception held the group's tensors until here
            gc.collect()
            torch.cuda.empty_cache()
        for result in results:
            if isinstance(result, CrankscopeError):
                raise result
            yield result
        first += len(results)


def _fit_together(
    jobs: Sequence[FitJob], first: int, size: int, device: torch.device, on_step: OnJobStep
) -> Sequence[Fit | CrankscopeError]:
    if jobs[first].recipe is None:
        on_step(first, 0.0, [])
        with memory_errors(torch.device("cpu")):
            return [_fit_in_one_go(jobs[first])]
    with memory_errors(device):
        return TrainingGroup(
            jobs[first : first + size], device, lambda index, *progress: on_step(first + index, *progress)
        ).train()


def _fit_in_one_go(job: FitJob) -> Fit:
    """A model that has no recipe fits itself."""
    start, model = time.perf_counter(), job.build()
    if job.spec.learn:
        job.spec.learn(model, job.data, job.seed)
    else:
        model.fit(job.features, job.labels, job.seed)
    return Fit(model, [], time.perf_counter() - start)
