"""Running a study. Each finished run is kept at once, so a stopped study resumes."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, wait
from contextlib import ExitStack
from pathlib import Path

from diag_core.errors import CrankscopeError
from diag_core.evaluation import Scorecard
from diag_core.evaluation.packing import versions
from diag_core.evaluation.runs import JOBS_AT_ONCE
from diag_core.progress import Progress, part, silent
from diag_core.studies import executors
from diag_core.studies.estimate import Estimate, task_seconds
from diag_core.studies.file import Study, load_study
from diag_core.studies.planning import PlannedCell, StudyPlan, plan_study
from diag_core.studies.results import Cell, StudyResult
from diag_core.studies.tasks import Outcome, Task, do_tasks
from diag_core.workspace import Workspace

WORTH_PROCESSES_S = 20.0
"""A shorter study runs in this process, since workers take seconds to start."""
POLL_S = 0.5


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
    """Plan and run a study, a study file or a ready study. ``manifest`` replaces the study's own records."""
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
        with executors.dask_pool({}, scheduler, plan.tasks[0].device) as pool:
            workers = pool.workers
    elif seconds > WORTH_PROCESSES_S and _device_type(plan) == "cpu":
        workers = min(executors.local_workers(plan.datasets), len(waiting))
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
            pool = stack.enter_context(executors.dask_pool(plan.datasets, scheduler, waiting[0].device))
        elif estimate.workers > 1:
            pool = stack.enter_context(executors.local_pool(plan.datasets, estimate.workers))
        for batch, outcomes in _on_pool(pool, waiting, report) if pool else _here(plan, waiting, report):
            for task, outcome in zip(batch, outcomes, strict=True):
                plan.shelf.keep(task, outcome)
            done += len(batch)
    return _gather(plan)


def _here(
    plan: StudyPlan, tasks: Sequence[Task], report: Callable[[float], None]
) -> Iterator[tuple[list[Task], list[Outcome]]]:
    for batch in _batches(tasks, _device_type(plan)):
        yield batch, do_tasks(batch, plan.datasets, part(lambda done, message: report(done), 0, len(batch)))


def _on_pool(
    pool: executors.Pool, tasks: Sequence[Task], report: Callable[[float], None]
) -> Iterator[tuple[list[Task], list[Outcome]]]:
    running = {
        pool.executor.submit(executors.work, batch): batch
        for batch in _batches(tasks, pool.device_type, pool.workers)
    }
    while running:
        report(0)
        for future in wait(running, POLL_S, FIRST_COMPLETED).done:
            yield running.pop(future), future.result()


def _batches(tasks: Sequence[Task], device_type: str, workers: int = 1) -> Iterator[list[Task]]:
    """As many tasks as a device can run as one, and few enough that every worker gets some."""
    size = max(1, min(JOBS_AT_ONCE.get(device_type, 1), -(-len(tasks) // workers)))
    return (list(tasks[first : first + size]) for first in range(0, len(tasks), size))


def _device_type(plan: StudyPlan) -> str:
    from diag_core.training import pick_device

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
    outcomes = [plan.shelf.outcome(task) for task in planned.tasks]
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
