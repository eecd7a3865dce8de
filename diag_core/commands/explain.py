"""``crankscope explain``"""

from dataclasses import asdict
from typing import Annotated

import typer

from diag_core.commands.learning import CheckpointArgument, DeviceOption
from diag_core.commands.shared import JsonOption, RecordArgument, RigOption, WorkspaceOption, show

ROWS_SHOWN = 10


def explain(
    checkpoint: CheckpointArgument,
    file: RecordArgument,
    rig: RigOption = None,
    label: Annotated[
        str | None, typer.Option(help="The class to explain. [default: the predicted one]")
    ] = None,
    device: DeviceOption = "auto",
    as_json: JsonOption = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Say which engine events a model listened to in a record."""
    from diag_core.explain import explain_record

    found = explain_record(checkpoint, file, rig=rig, label=label, device=device)
    rows = [asdict(share) for share in found.shares]
    result = {
        "predicted": found.predicted,
        "probabilities": dict(zip(found.card.classes, found.probabilities.mean(axis=0), strict=True)),
        "label": found.label,
        "method": "layercam",
        "answer": found.headline,
        "simulated": found.simulated,
        "events": rows,
    }
    notes = [*found.notes, *["The record or the model's training data is simulated."] * found.simulated]
    show(
        result, as_json, answer=f"{found.verdict}\n{found.headline}", tables=[rows[:ROWS_SHOWN]], notes=notes
    )
