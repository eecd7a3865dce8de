"""A study's unit of work: one fit, scored at each test noise. Any process can do it, given the data."""

import hashlib
import json
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

from diag_core.datasets.dataset import Dataset
from diag_core.datasets.noise import Snr
from diag_core.datasets.splits import Fold
from diag_core.errors import CrankscopeError
from diag_core.evaluation.footprint import footprint
from diag_core.evaluation.runs import Plan, fit_plans, score
from diag_core.evaluation.scorecard import Run
from diag_core.models import ModelSpec
from diag_core.progress import Progress, silent

_ONE_AT_A_TIME = threading.Lock()
"""Seeds and thread counts belong to the whole process."""


@dataclass(frozen=True, eq=False)
class Task:
    """A `Plan` that names its data instead of holding it."""

    data_key: str
    model: ModelSpec
    model_key: str
    fold: Fold
    treatment: Mapping[str, Any]
    """The rest of the plan."""
    test_snrs: tuple[Snr, ...]
    profile: bool
    device: str

    def plan(self, datasets: Mapping[str, Dataset]) -> Plan:
        return Plan(self.model, datasets[self.data_key], self.fold, **self.treatment)

    @property
    def key(self) -> str:
        """Of everything that its outcome depends on."""
        fold = self.fold
        described = [
            self.data_key,
            self.model_key,
            fold.name,
            self.treatment,
            self.test_snrs,
            self.profile,
            self.device,
        ]
        digest = hashlib.sha256(json.dumps(described, sort_keys=True).encode())
        for windows in (fold.train, fold.test, fold.validation):
            digest.update(b"|" if windows is None else windows.astype("<i8").tobytes() + b"|")
        return digest.hexdigest()[:32]


class Outcome(BaseModel):
    runs: list[Run] = []
    """One for each test noise; none if the fit failed."""
    footprint: dict[str, float] = {}
    device: str = ""
    failure: str = ""


def do_tasks(
    tasks: Sequence[Task], datasets: Mapping[str, Dataset], progress: Progress = silent
) -> list[Outcome]:
    """The outcomes of tasks for one device. A fit that fails does not take the others with it."""
    with _ONE_AT_A_TIME, one_thread():
        return _outcomes(tasks, datasets, progress)


def _outcomes(tasks: Sequence[Task], datasets: Mapping[str, Dataset], progress: Progress) -> list[Outcome]:
    from diag_core.training import available_devices, pick_device
    from diag_core.training.memory import OutOfMemoryError

    device = pick_device(tasks[0].device)
    fits = fit_plans([task.plan(datasets) for task in tasks], device, progress, lambda name, losses: None)
    outcomes: list[Outcome] = []
    try:
        for task, (plan, job, fit) in zip(tasks, fits, strict=True):
            runs = [score(plan, fit, snr, device) for snr in task.test_snrs]
            name = available_devices()[str(device) if task.model.recipe else "cpu"]
            outcomes.append(
                Outcome(runs=runs, footprint=footprint(fit.model, job) if task.profile else {}, device=name)
            )
    except OutOfMemoryError:
        raise  # no outcome of the task, so it must not be kept as one
    except CrankscopeError as error:
        if len(tasks) == 1:
            return [Outcome(failure=str(error))]
    for rest in (tasks[len(outcomes) :][:1], tasks[len(outcomes) + 1 :]):
        outcomes += _outcomes(rest, datasets, progress) if rest else []
    return outcomes


@contextmanager
def one_thread() -> Iterator[None]:
    """Sums come out differently on different numbers of threads. On one, a run is the same wherever it is done."""
    import torch
    from threadpoolctl import threadpool_limits

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with threadpool_limits(1):
            yield
    finally:
        torch.set_num_threads(threads)
