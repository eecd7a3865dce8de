"""Planning and running a study, as jobs."""

from pathlib import Path
from typing import Any

from diag_core.jobs.board import Reporter
from diag_core.progress import part
from diag_core.studies import Study, plan_study, run_plan
from diag_core.studies.running import estimate_plan
from diag_core.workspace import Workspace


def plan_task(
    reporter: Reporter, folder: Path, study: dict[str, Any], device: str, scheduler: str | None
) -> dict[str, Any]:
    plan = plan_study(
        Study.parse(study), workspace=Workspace(folder), device=device, progress=part(reporter, 0, 0.7)
    )
    return {"estimate": estimate_plan(plan, scheduler, part(reporter, 0.7, 1)).sentence}


def study_task(
    reporter: Reporter, folder: Path, study: dict[str, Any], device: str, scheduler: str | None
) -> dict[str, Any]:
    plan = plan_study(
        Study.parse(study), workspace=Workspace(folder), device=device, progress=part(reporter, 0, 0.02)
    )
    result = run_plan(
        plan,
        scheduler=scheduler,
        progress=part(reporter, 0.02, 1),
        on_estimate=lambda estimate: reporter.job.details.update(estimate=estimate.sentence),
    )
    return {"result": plan.shelf.keep_result(result)}
