"""How long a study will take, from a short trial of each model on this machine."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from diag_core.datasets.dataset import Dataset
from diag_core.evaluation.runs import untuned_job
from diag_core.progress import Progress, silent
from diag_core.studies.tasks import Task, one_thread

TRIAL_WINDOWS = 32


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
        return f"{self.runs} runs{kept}. Expect about {value:.0f} {unit} on {self.workers} worker(s)."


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
    """For a whole fit. A network's first epoch holds its set-up, so only the second is timed."""
    from diag_core.training import fit, pick_device

    plan = task.plan(datasets)
    classes = len(np.unique(plan.data.labels[plan.fold.train]))
    job = untuned_job(replace(plan, per_class=-(-TRIAL_WINDOWS // classes), augment=False, snr=None))
    device, epoch_starts = pick_device(task.device), {}
    with one_thread():
        if job.recipe is None:
            return min(fit(job, device).seconds for _ in range(2)) / len(job.labels)
        short = replace(job, recipe=replace(job.recipe, epochs=2))
        fit(
            short,
            device,
            lambda fraction, losses: epoch_starts.setdefault(len(losses), time.perf_counter()) and None,
        )
    return (epoch_starts[2] - epoch_starts[1]) * job.recipe.epochs / len(job.labels)
