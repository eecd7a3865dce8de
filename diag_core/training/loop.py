"""From jobs to trained models."""

import gc
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from diag_core.errors import CrankscopeError
from diag_core.models.devices import Device, OutOfMemoryError, memory_errors, pick_device
from diag_core.training.job import Fit, FitJob, OnJobStep, OnStep


def fit(job: FitJob, device: Device, on_step: OnStep = lambda fraction, losses: None) -> Fit:
    """Train a new model and return the last epoch's. On one machine, a seed repeats the run exactly."""
    return next(fit_many([job], device, lambda index, fraction, losses: on_step(fraction, losses)))


def fit_many(
    jobs: Sequence[FitJob], device: Device, on_step: OnJobStep = lambda index, fraction, losses: None
) -> Iterator[Fit]:
    """The fit of each job, in order. A GPU trains as many at once as it has room for, and fewer if it runs out."""
    for is_network, alike in groupby(enumerate(jobs), lambda item: item[1].recipe is not None):
        indices = [index for index, _ in alike]
        if is_network:
            yield from _fit_networks(jobs[: indices[-1] + 1], indices[0], device, on_step)
        else:
            for index in indices:
                on_step(index, 0.0, [])
                yield _fit_in_one_call(jobs[index])


def _fit_networks(jobs: Sequence[FitJob], first: int, device: Device, on_step: OnJobStep) -> Iterator[Fit]:
    """The fits of ``jobs[first:]``."""
    import torch

    from diag_core.training.execution import TrainingGroup, group_size

    def report(index: int, fraction: float, losses: list[float]) -> None:
        on_step(first + index, fraction, losses)

    device, most = pick_device(device), len(jobs)
    while first < len(jobs):
        size = group_size(jobs[first : first + most], device)
        try:
            with memory_errors(device):
                results = TrainingGroup(jobs[first : first + size], device, report).train()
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
            yield replace(result, stacked=size > 1)
        first += len(results)


def _fit_in_one_call(job: FitJob) -> Fit:
    start, estimator = time.perf_counter(), job.build()
    with memory_errors("cpu"):
        estimator.fit_windows(job.features, job.labels, job.seed, job.data)
    return Fit(estimator, [], time.perf_counter() - start)
