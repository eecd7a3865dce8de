"""Estimating a study's time, and running it. Each finished run is stored at once, so a stopped study resumes."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, wait
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from diag_core.datasets.dataset import Dataset
from diag_core.errors import CrankscopeError
from diag_core.evaluation.runs import JOBS_AT_ONCE, untuned_job
from diag_core.evaluation.testing import versions
from diag_core.progress import Progress, part, silent
from diag_core.scoring import Scorecard
from diag_core.studies.executors import (
    Outcome,
    Pool,
    Task,
    dask_pool,
    do_tasks,
    local_pool,
    local_workers,
    one_thread,
    work,
)
from diag_core.studies.planning import PlannedCell, StudyPlan, plan_study
from diag_core.studies.results import Cell, StudyResult
from diag_core.studies.study_file import Study, load_study
from diag_core.words import count
from diag_core.workspace import Workspace

TRIAL_WINDOWS, TRIAL_STACK = 32, 8
WORTH_PROCESSES_S = 20.0
"""A shorter study runs in this process, since workers take seconds to start."""
POLL_S = 0.5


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
        runs = count(self.runs, "run")
        if self.kept == self.runs:
            return f"{runs}, done already."
        took = "a few seconds" if self.seconds < 10 else f"about {value:.0f} {unit}"
        return f"{runs}{kept}. Expect {took}{f' on {self.workers} workers' if self.workers > 1 else ''}."


_UNITS = ((1, "s"), (60, "min"), (3600, "h"))


def task_seconds(
    tasks: Sequence[Task], datasets: Mapping[str, Dataset], progress: Progress = silent
) -> list[float]:
    """The expected time of each task on one worker."""
    seconds_per_window: dict[tuple[str, str], float] = {}
    seconds = []
    for at, task in enumerate(tasks):
        if (kind := (task.model.name, task.data_key)) not in seconds_per_window:
            progress(at / len(tasks), f"Timing {task.model.title}")
            seconds_per_window[kind] = _time_per_window(task, datasets)
        plan = task.plan(datasets)
        seconds.append(seconds_per_window[kind] * len(plan.train) * (1 + plan.augment) * (1 + plan.trials))
    return seconds


def _time_per_window(task: Task, datasets: Mapping[str, Dataset]) -> float:
    """Seconds per training window for a whole fit, from a three-epoch trial.

    Only the third epoch is timed, because set-up and CUDA graph capture fall in the first two. On a device that
    trains several models at once, so does the trial.
    """
    from diag_core.models.devices import pick_device
    from diag_core.training import fit, fit_many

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


def run_study(
    study: Study | str | Path,
    *,
    manifest: str | Path | None = None,
    workspace: Workspace | None = None,
    device: str = "auto",
    scheduler: str | None = None,
    progress: Progress = silent,
    on_estimate: Callable[[Estimate], None] = lambda estimate: None,
) -> StudyResult:
    """Train and score every combination in a study's grid.

    Each finished run is stored in the workspace. Calling this again repeats only the runs that are missing, or
    whose records, settings or code have changed.

    Parameters
    ----------
    study : Study, str or Path
        A study, the path of a study file, or the name of a ready study such as ``"cdcfn-noise"``.
    manifest : str or Path, optional
        Labelled records to use in place of the study's own.
    workspace : Workspace, optional
        Where the runs are stored. By default, ``Workspace()``.
    device : str
        ``"auto"``, ``"cpu"``, ``"cuda"``, ``"cuda:N"`` or ``"mps"``.
    scheduler : str, optional
        The address of a Dask scheduler. By default the study runs on this machine's cores.
    progress : callable
        Called with the fraction done and a message.
    on_estimate : callable
        Called once, before any training, with the number of runs and their expected time.

    Returns
    -------
    StudyResult
        A scorecard for each cell of the grid. See its ``to_frame`` and ``plot``.

    Raises
    ------
    CrankscopeError
        If the study is not valid, or every run fails. Single failures are listed in the result instead.

    Examples
    --------
    >>> import crankscope as cs
    >>> study = cs.Study(models=["svc", "knn"], splits=["bigrut"], only={"load": [50]}, window_s=0.5)
    >>> len(cs.run_study(study, manifest="demo/manifest.csv").to_frame())
    2
    """
    study = study if isinstance(study, Study) else load_study(study)
    study = study.changed(manifest=str(manifest)) if manifest else study
    plan = plan_study(study, workspace=workspace, device=device, progress=part(progress, 0, 0.02))
    return run_plan(plan, scheduler=scheduler, progress=part(progress, 0.02, 1), on_estimate=on_estimate)


def estimate_plan(plan: StudyPlan, scheduler: str | None = None, progress: Progress = silent) -> Estimate:
    """The number of runs and their expected time. With a scheduler, its workers are taken to be like this machine."""
    waiting = plan.waiting()
    seconds = sum(task_seconds(waiting, plan.datasets, progress))
    workers = 1
    if scheduler:
        with dask_pool({}, scheduler, plan.tasks[0].device) as pool:
            workers = pool.workers
    elif seconds > WORTH_PROCESSES_S and _device_type(plan) == "cpu":
        workers = min(local_workers(plan.datasets), len(waiting))
    return Estimate(
        plan.runs, plan.runs - sum(len(task.test_snrs) for task in waiting), workers, seconds / workers
    )


def run_plan(
    plan: StudyPlan,
    *,
    scheduler: str | None = None,
    progress: Progress = silent,
    on_estimate: Callable[[Estimate], None] = lambda estimate: None,
) -> StudyResult:
    """Do the tasks that are not kept yet, and gather all."""
    estimate = estimate_plan(plan, scheduler, part(progress, 0, 0))
    on_estimate(estimate)
    waiting, total = plan.waiting(), len(plan.tasks)
    done = total - len(waiting)

    def report(fraction: float) -> None:
        progress((done + fraction) / total, f"{done} of {total} fits done")

    with ExitStack() as stack:
        pool = None
        if waiting and scheduler:
            pool = stack.enter_context(dask_pool(plan.datasets, scheduler, waiting[0].device))
        elif estimate.workers > 1:
            pool = stack.enter_context(local_pool(plan.datasets, estimate.workers))
        for batch, outcomes in (
            _on_pool(pool, waiting, report) if pool else _in_this_process(plan, waiting, report)
        ):
            for task, outcome in zip(batch, outcomes, strict=True):
                plan.run_store.save(task, outcome)
            done += len(batch)
    return _gather(plan)


def _in_this_process(
    plan: StudyPlan, tasks: Sequence[Task], report: Callable[[float], None]
) -> Iterator[tuple[list[Task], list[Outcome]]]:
    for batch in _batches(tasks, _device_type(plan)):
        yield batch, do_tasks(batch, plan.datasets, part(lambda done, message: report(done), 0, len(batch)))


def _on_pool(
    pool: Pool, tasks: Sequence[Task], report: Callable[[float], None]
) -> Iterator[tuple[list[Task], list[Outcome]]]:
    running = {
        pool.executor.submit(work, batch): batch for batch in _batches(tasks, pool.device_type, pool.workers)
    }
    while running:
        report(0)
        for future in wait(running, POLL_S, FIRST_COMPLETED).done:
            yield running.pop(future), future.result()


def _batches(tasks: Sequence[Task], device_type: str, workers: int = 1) -> Iterator[list[Task]]:
    """As many tasks as a device can run as one, and few enough that every worker gets some."""
    at_once = 1 if any(task.profile for task in tasks) else JOBS_AT_ONCE.get(device_type, 1)
    size = max(1, min(at_once, -(-len(tasks) // workers)))
    return (list(tasks[first : first + size]) for first in range(0, len(tasks), size))


def _device_type(plan: StudyPlan) -> str:
    from diag_core.models.devices import pick_device

    return pick_device(plan.tasks[0].device).type


def _gather(plan: StudyPlan) -> StudyResult:
    cells, failures = [], []
    for planned in plan.cells:
        cell, failed = _cell(plan, planned)
        cells += [cell] if cell else []
        failures += failed if planned.noise_index == 0 else []
    if not cells:
        raise CrankscopeError(f"every run failed. {failures[0]}", "Change the study")
    return StudyResult(study=plan.study, cells=tuple(cells), failures=tuple(failures), versions=versions())


def _cell(plan: StudyPlan, planned: PlannedCell) -> tuple[Cell | None, list[str]]:
    outcomes = [plan.run_store.outcome(task) for task in planned.tasks]
    name = ", ".join(planned.axes.values())
    failures = [
        f"Left out ({name}; {task.fold.name}, seed {task.treatment['seed']}): {outcome.failure}"
        for task, outcome in zip(planned.tasks, outcomes, strict=True)
        if outcome.failure
    ]
    if not (outcomes := [outcome for outcome in outcomes if outcome.runs]):
        return None, failures
    data = plan.datasets[planned.tasks[0].data_key]
    runs = [outcome.runs[planned.noise_index] for outcome in outcomes]
    devices = " and ".join(dict.fromkeys(outcome.device for outcome in outcomes))
    scorecard = Scorecard.of(data, planned.splits, runs, device=devices, notes=data.notes)
    return Cell(axes=planned.axes, scorecard=scorecard, footprint=outcomes[0].footprint), failures
