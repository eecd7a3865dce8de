"""Training and scoring on a workspace's records, as jobs."""

from pathlib import Path
from typing import Any

from diag_core.evaluation import evaluate, train
from diag_core.jobs.board import Reporter
from diag_core.workspace import Workspace
from diag_core.workspace.models import new_model_path


def train_task(
    reporter: Reporter, folder: Path, ids: list[str], name: str, options: dict[str, Any]
) -> dict[str, Any]:
    workspace = Workspace(folder)
    curves = reporter.job.details["losses"] = {}
    training = train(
        workspace.entries(ids),
        progress=reporter,
        on_losses=curves.__setitem__,
        resume_dir=reporter.saves,
        **options,
    )
    path = new_model_path(workspace, name or training.checkpoint.card.model, tag=reporter.job.id[-6:])
    training.save(path)
    scorecard = training.scorecard
    return {"model": path.stem, "headline": scorecard.headline, "simulated": scorecard.simulated}


def score_task(reporter: Reporter, folder: Path, checkpoint: str, ids: list[str]) -> dict[str, Any]:
    scorecard = evaluate(checkpoint, Workspace(folder).entries(ids), progress=reporter)
    return {"scorecard": scorecard.model_dump(mode="json")}
