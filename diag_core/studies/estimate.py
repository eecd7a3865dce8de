"""How long a study will take, from a short trial of each model on this machine."""

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from diag_core.datasets.dataset import Dataset
from diag_core.errors import CrankscopeError
from diag_core.evaluation.runs import JOBS_AT_ONCE, untuned_job
from diag_core.progress import Progress, silent
from diag_core.studies.tasks import Task, one_thread

TRIAL_WINDOWS, TRIAL_STACK = 32, 8


@dataclass(frozen=True)
class Estimate:
    runs: int
    kept: int
    """Runs that are done already."""
    workers: int
    seconds: float

    @property
    def sentence(self) -> str:
        kept = f", {self.kept} of them done already" if self.kept else ""
        value, unit = next(
            (self.seconds / size, unit) for size, unit in _UNITS if self.seconds < 120 * size or size == 3600
        )
        runs = "1 run" if self.runs == 1 else f"{self.runs} runs"
        if self.kept == self.runs:
            return f"{runs}, done already."
        took = "a few seconds" if self.seconds < 10 else f"about {value:.0f} {unit}"
        return f"{runs}{kept}. Expect {took}{f' on {self.workers} workers' if self.workers > 1 else ''}."


_UNITS = ((1, "s"), (60, "min"), (3600, "h"))


def task_seconds(
    tasks: Sequence[Task], datasets: Mapping[str, Dataset], progress: Progress = silent
) -> list[float]:
    """The expected time of each task on one worker."""
    paces: dict[tuple[str, str], float] = {}
    seconds = []
    for at, task in enumerate(tasks):
        if (kind := (task.model.name, task.data_key)) not in paces:
            progress(at / len(tasks), f"Timing {task.model.title}")
            paces[kind] = _seconds_a_window(task, datasets)
        plan = task.plan(datasets)
        seconds.append(paces[kind] * len(plan.train) * (1 + plan.augment) * (1 + plan.trials))
    return seconds


def _seconds_a_window(task: Task, datasets: Mapping[str, Dataset]) -> float:
    """For a whole fit, in a stack where the device has them. Set-up and recording fall in the first two epochs."""
    from diag_core.training import fit, fit_many, pick_device

    plan, device = task.plan(datasets), pick_device(task.device)
    epoch_starts: dict[int, float] = {}
    copies = min(TRIAL_STACK, JOBS_AT_ONCE.get(device.type, 1))
    classes = len(np.unique(plan.data.labels[plan.fold.train]))
    job = untuned_job(replace(plan, per_class=-(-TRIAL_WINDOWS * copies // classes), augment=False, snr=None))

    def note(index: int, fraction: float, losses: list[float]) -> None:
        if index == copies - 1:
            epoch_starts.setdefault(len(losses), time.perf_counter())

    with one_thread():
        if job.recipe is None:
            return min(fit(job, device).seconds for _ in range(2)) / len(job.labels)
        with suppress(CrankscopeError):  # the study itself reports a fit that fails
            list(fit_many([replace(job, recipe=replace(job.recipe, epochs=3))] * copies, device, note))
            return (epoch_starts[3] - epoch_starts[2]) * job.recipe.epochs / len(job.labels) / copies
    return 0.0
