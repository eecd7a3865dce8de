"""A study's unit of work, the `Task`, and where it runs: in this process, on every core, or on Dask."""

import os
import threading
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import platformdirs
from filelock import BaseFileLock, FileLock
from pydantic import BaseModel

from diag_core.blas import one_blas_thread
from diag_core.cache import cache_key
from diag_core.datasets.dataset import Dataset
from diag_core.datasets.splits import Fold
from diag_core.errors import CrankscopeError
from diag_core.evaluation.runs import Plan, fit_plans
from diag_core.evaluation.testing import fold_model, score_fold
from diag_core.features.noise import Snr
from diag_core.models import ModelSpec
from diag_core.models.devices import OutOfMemoryError, device_title, pick_device
from diag_core.processes import process_pool, worker_count
from diag_core.progress import Progress, silent
from diag_core.scoring.scorecard import Run
from diag_core.studies.footprint import footprint

_ONE_AT_A_TIME = threading.Lock()
"""NumPy's thread count is process-wide, so a process runs one batch of tasks at a time."""
WORKER_BYTES = 1 << 30
"""What a worker needs beside its copies of the data."""
CONNECT_S = 15

HELD: dict[str, Dataset] = {}
"""In a worker: the data sets that it was sent, once, for all its tasks."""


@dataclass(frozen=True, eq=False)
class Task:
    """One fit, scored at each test noise. It names its data by key, so it is small to send to a worker."""

    data_key: str
    model: ModelSpec
    model_key: str
    fold: Fold
    treatment: Mapping[str, Any]
    """The other arguments of `Plan`: seed, epochs, noise and so on."""
    test_snrs: tuple[Snr, ...]
    profile: bool
    device: str

    def plan(self, datasets: Mapping[str, Dataset]) -> Plan:
        return Plan(self.model, datasets[self.data_key], self.fold, **self.treatment)

    @property
    def key(self) -> str:
        """The cache key of its outcome."""
        settings = self.treatment, self.test_snrs, self.profile, self.device
        return cache_key([self.data_key, self.model_key, vars(self.fold), settings])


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
    with one_thread():
        return _outcomes(tasks, datasets, progress)


def _outcomes(tasks: Sequence[Task], datasets: Mapping[str, Dataset], progress: Progress) -> list[Outcome]:
    device = pick_device(tasks[0].device)
    plans = [task.plan(datasets) for task in tasks]
    fits = fit_plans(plans, device, progress, lambda name, losses: None)
    outcomes: list[Outcome] = []
    try:
        if tasks[0].profile and tasks[0].model.recipe:  # or its time would include compiling its kernels
            list(
                fit_plans([replace(plans[0], epochs=1, trials=0)], device, silent, lambda name, losses: None)
            )
        for task, (plan, job, fit) in zip(tasks, fits, strict=True):
            model, name = fold_model(plan, job, fit), device_title(task.model, device)
            runs = [score_fold(plan, fit, model, snr, device)[0] for snr in task.test_snrs]
            outcomes.append(
                Outcome(runs=runs, footprint=footprint(fit.model, job) if task.profile else {}, device=name)
            )
    except OutOfMemoryError:
        raise  # the machine's fault, so it must not be stored as the task's outcome
    except CrankscopeError as error:
        if len(tasks) == 1:
            return [Outcome(failure=str(error))]
    for rest in (tasks[len(outcomes) :][:1], tasks[len(outcomes) + 1 :]):
        outcomes += _outcomes(rest, datasets, progress) if rest else []
    return outcomes


@contextmanager
def one_thread() -> Iterator[None]:
    """Compute on one thread. Rounding depends on the thread count, and a run must be the same on any worker."""
    from threadpoolctl import threadpool_limits

    from diag_core.models.threads import single_threaded

    with _ONE_AT_A_TIME, one_blas_thread(), threadpool_limits(1), single_threaded():
        yield


@dataclass(frozen=True)
class Pool:
    executor: Executor
    workers: int
    device_type: str


def work(tasks: Sequence[Task]) -> list[Outcome]:
    """A worker's entry point: run a batch of tasks on the data sets that it holds."""
    if tasks[0].device.lower() in ("auto", "cuda") and (card := own_card()):
        tasks = [replace(task, device=card[0]) for task in tasks]
    return do_tasks(tasks, HELD)


@cache
def own_card() -> tuple[str, BaseFileLock | None] | None:
    """With several CUDA cards, claim the first free one. Returns its device name and the lock that holds it."""
    import torch

    if (cards := torch.cuda.device_count()) < 2:
        return None
    for index in range(cards):
        name = f"card-{torch.cuda.get_device_properties(index).uuid}.lock"
        with suppress(OSError):  # taken
            (lock := FileLock(platformdirs.user_cache_path("crankscope") / name, thread_local=False)).acquire(
                0
            )
            return f"cuda:{index}", lock
    return f"cuda:{os.getpid() % cards}", None


def local_workers(datasets: Mapping[str, Dataset]) -> int:
    """One process per core, as far as memory allows. Small networks gain more from processes than threads."""
    return worker_count(WORKER_BYTES + 4 * sum(data.signals.nbytes for data in datasets.values()))


@contextmanager
def local_pool(datasets: Mapping[str, Dataset], workers: int) -> Iterator[Pool]:
    remedy = "Run the study again: its finished runs are kept"
    with process_pool(workers, remedy, partial(_hold, datasets)) as executor:
        yield Pool(executor, workers, "cpu")


def _hold(datasets: Mapping[str, Dataset]) -> None:
    HELD.update(datasets)


@contextmanager
def dask_pool(datasets: Mapping[str, Dataset], scheduler: str, device: str) -> Iterator[Pool]:
    """The workers of the scheduler at this address. TLS comes from Dask's own configuration."""
    try:
        from distributed import Client, KilledWorker

        from diag_core.studies.dask_plugin import HoldData, device_type
    except ImportError as error:
        raise CrankscopeError("Dask is not installed", 'Run pip install ".[dask]" in the checkout') from error
    try:
        client = Client(scheduler, timeout=CONNECT_S, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise CrankscopeError(
            f"no Dask scheduler answers at {scheduler}",
            "Check the address, its TLS settings and that it runs",
        ) from error
    with client:
        if not client.nthreads():
            raise CrankscopeError(
                f"the scheduler at {scheduler} has no workers", "Start one with dask worker"
            )
        kinds = client.run(device_type, device)
        if datasets:
            client.register_plugin(plugin := HoldData(datasets))
        try:
            yield Pool(client.get_executor(pure=False), len(kinds), min(kinds.values()))
        except KilledWorker as error:
            raise CrankscopeError(
                "one run stopped every worker that tried it",
                "Give the workers more memory, and run the study again",
            ) from error
        finally:
            if datasets:
                client.unregister_worker_plugin(plugin.name)
