"""The work that pages hand to a worker: importing, backups, measuring, training, scoring and studies.

A task is called as ``task(reporter, workspace_folder, **arguments)``, and returns the job's details.
"""

import shutil
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from diag_core.datasets.files import check_shared
from diag_core.engine import parse_rig
from diag_core.errors import CrankscopeError
from diag_core.jobs.job_queue import JobQueue, Reporter
from diag_core.progress import Progress, part
from diag_core.sharing import current_sharing
from diag_core.workspace import (
    ImportResult,
    Workspace,
    back_up,
    import_paths,
    load_demo,
    replace_rig,
    restore_backup,
    set_rig,
)
from diag_core.workspace.backup import IncompleteBackupError
from diag_core.workspace.model_store import new_model_path
from diag_core.workspace.rig_choices import Choices
from diag_core.workspace.uploads import Batch, shown_name


def import_queue(workspace: Workspace) -> JobQueue:
    return JobQueue(workspace.folder, "import")


def submit(workspace: Workspace, title: str, task: Callable[..., dict[str, Any]], **arguments: Any) -> None:
    """Queue a job, and clear away the outcomes of earlier ones, unless they may be other users'."""
    queue = import_queue(workspace)
    for job in queue.jobs():
        if not (job.active or current_sharing()):
            queue.dismiss(job.id)
    queue.submit(title, task, **arguments)


def submit_import(workspace: Workspace, title: str, batch: Batch, choices: Choices, label: str = "") -> None:
    """Queue the import of a batch, whose scratch folder the job removes."""
    submit(
        workspace,
        title,
        import_task,
        scratch=str(batch.scratch),
        paths=[str(path) for path in batch.paths],
        choices=asdict(choices),
        label=label,
        confined=batch.confined,
        columns=batch.columns,
    )


def import_task(
    reporter: Reporter,
    folder: Path,
    scratch: str,
    paths: list[str],
    toml: str | None = None,
    choices: dict[str, Any] | None = None,
    **options: Any,
) -> dict[str, Any]:
    """``toml`` is one rig for all the files, as a job that version 0.1.0 queued has it."""
    try:
        result = import_paths(
            Workspace(folder),
            paths,
            parse_rig(toml) if toml else None,
            reporter,
            scratch=Path(scratch),
            choices=Choices(**choices or {}),
            **options,
        )
    except CrankscopeError as error:
        error.file = shown_name(error.file, Path(scratch))
        raise
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    skipped = [{**asdict(item), "file": shown_name(item.file, Path(scratch))} for item in result.skipped]
    return {**_details(result), "skipped": skipped}


def demo_task(reporter: Reporter, folder: Path) -> dict[str, Any]:
    return {**_details(load_demo(Workspace(folder), reporter)), "demo": True}


def rig_task(
    report: Progress, folder: Path, toml: str, name: str, ids: list[str] | None, seen: str = ""
) -> dict[str, Any]:
    """Give the records ``ids`` a rig, or no rig if ``toml`` is empty.

    With ``ids`` None, replace the stored rig ``name``, unless it is no longer as the user has ``seen`` it.
    """
    workspace = Workspace(folder)
    if ids is None:
        name = replace_rig(workspace, name, parse_rig(toml), report, seen=parse_rig(seen) if seen else None)
    else:
        name = set_rig(workspace, ids, parse_rig(toml) if toml else None, name, report)
    done = f"Saved the rig '{name}'" if toml else "Took the rig away"
    return {"answer": f"{done}{'' if ids == [] else ', and checked its records again'}.", "rig": name}


def backup_task(reporter: Reporter, folder: Path, path: str) -> dict[str, Any]:
    try:
        contents = back_up(Workspace(folder), path, reporter)
    except IncompleteBackupError as error:
        return {"warning": f"Incomplete: {error.reason}", "backup": str(error.file)}
    return {"answer": f"Backed up {contents.describe()}.", "backup": path}


def restore_task(reporter: Reporter, folder: Path, path: str, scratch: str | None) -> dict[str, Any]:
    """``scratch`` is the folder that an uploaded backup lies in, which the job removes."""
    try:
        if scratch is None:
            check_shared(Path(path))
        return {"answer": f"Restored {restore_backup(Workspace(folder), path, reporter).describe()}."}
    except CrankscopeError as error:
        error.file = "The uploaded file" if scratch else error.file
        raise
    finally:
        if scratch:
            shutil.rmtree(scratch, ignore_errors=True)


def _details(result: ImportResult) -> dict[str, Any]:
    ids = [item.id for item in result.imported] + [item.id for item in result.skipped if item.id]
    return {
        "answer": replace(result, grouping=[]).describe(),
        "grouping": result.grouping,
        "first": ids[0],
        "shortcuts": [finding.message for finding in result.shortcuts],
    }


def measure_queue(workspace: Workspace) -> JobQueue:
    return JobQueue(workspace.folder, "measure")


def measure_task(reporter: Reporter, folder: Path) -> dict[str, Any]:
    """Measure the workspace's records that have no kept readings."""
    from diag_core.campaign import measure_source

    measure_source(Workspace(folder), progress=reporter)
    return {}


def train_task(
    reporter: Reporter, folder: Path, ids: list[str], name: str, options: dict[str, Any]
) -> dict[str, Any]:
    from diag_core.evaluation import train

    workspace = Workspace(folder)
    curves = reporter.job.details["losses"] = {}
    training = train(
        workspace.entries(ids),
        progress=reporter,
        on_losses=curves.__setitem__,
        resume_dir=reporter.saves,
        **options,
    )
    path = new_model_path(workspace, name or training.card.model, tag=reporter.job.id[-6:])
    training.save(path)
    scorecard = training.scorecard
    return {"model": path.stem, "headline": scorecard.headline, "simulated": scorecard.simulated}


def score_task(reporter: Reporter, folder: Path, checkpoint: str, ids: list[str]) -> dict[str, Any]:
    from diag_core.evaluation import evaluate

    scorecard = evaluate(checkpoint, Workspace(folder).entries(ids), progress=reporter)
    return {"scorecard": scorecard.model_dump(mode="json")}


def plan_task(
    reporter: Reporter, folder: Path, study: dict[str, Any], device: str, scheduler: str | None
) -> dict[str, Any]:
    from diag_core.studies import Study, estimate_plan, plan_study

    plan = plan_study(
        Study.parse(study), workspace=Workspace(folder), device=device, progress=part(reporter, 0, 0.7)
    )
    return {"estimate": estimate_plan(plan, scheduler, part(reporter, 0.7, 1)).sentence}


def study_task(
    reporter: Reporter, folder: Path, study: dict[str, Any], device: str, scheduler: str | None
) -> dict[str, Any]:
    from diag_core.studies import Study, plan_study, run_plan

    plan = plan_study(
        Study.parse(study), workspace=Workspace(folder), device=device, progress=part(reporter, 0, 0.02)
    )
    result = run_plan(
        plan,
        scheduler=scheduler,
        progress=part(reporter, 0.02, 1),
        on_estimate=lambda estimate: reporter.job.details.update(estimate=estimate.sentence),
    )
    return {"result": plan.run_store.save_result(result)}
