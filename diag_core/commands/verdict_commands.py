"""``crankscope confirm`` and ``retrain``: teaching a model the records that it got right or wrong."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from diag_core.commands.common import JsonOption, WorkspaceOption, check_output, progress_bar, show
from diag_core.commands.model_commands import CheckpointArgument, show_scores
from diag_core.commands.record_commands import ids_of
from diag_core.errors import CrankscopeError


def confirm(
    checkpoint: CheckpointArgument,
    record: Annotated[str, typer.Argument(metavar="RECORD", help="The id or name of a stored record.")],
    label: Annotated[str | None, typer.Option(help="What it really is, if the verdict is wrong.")] = None,
    as_json: JsonOption = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Confirm or correct a model's verdict on a stored record, so that retrain learns from it."""
    from diag_core.diagnosis.wording import correction_sentences
    from diag_core.models.checkpoint import load_model
    from diag_core.workspace import Workspace
    from diag_core.workspace.verdicts import diagnose_stored, settle_verdict

    opened = Workspace()
    (record_id,) = ids_of([record], dict(opened.records()["name"]), "crankscope records")
    found = diagnose_stored(opened, load_model(checkpoint), record_id)
    if found.refusal:
        raise CrankscopeError("the model gives no verdict on it", found.refusal, found.file)
    settle_verdict(opened, record_id, found.verdict, label or found.verdict)
    (entry,) = opened.entries([record_id])
    (answer,) = correction_sentences(replace(found, settled_label=entry.label))
    result = {"id": record_id, "file": found.file, "verdict": found.verdict, "label": entry.label}
    show(result, as_json, answer=f"{found.file}: the verdict is {found.verdict}. {answer}")


def retrain(
    checkpoint: CheckpointArgument,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="[default: into the workspace]")] = None,
    as_json: JsonOption = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Train a model again, on its own stored records and those that were confirmed or corrected."""
    from diag_core.evaluation import train
    from diag_core.models.checkpoint import read_card
    from diag_core.workspace import Workspace
    from diag_core.workspace.model_store import new_model_path
    from diag_core.workspace.verdicts import plan_retraining

    check_output(out, checkpoint)
    opened = Workspace()
    ids, options = plan_retraining(opened, read_card(checkpoint))
    with progress_bar() as progress:
        model = train(opened.entries(ids), progress=progress, **options)
    model.save(out := out or new_model_path(opened, model.card.model))
    show_scores(model.scorecard, model.card, out, as_json)
