"""``crankscope diagnose`` and ``export``"""

from pathlib import Path
from typing import Annotated

import typer

from diag_core.commands.learning import CheckpointArgument, DeviceOption
from diag_core.commands.shared import (
    JsonOption,
    ReportOption,
    RigOption,
    WorkspaceOption,
    check_output,
    progress_bar,
    show,
)


def diagnose(
    checkpoint: CheckpointArgument,
    files: Annotated[
        list[Path], typer.Argument(metavar="FILE...", help="Records. Phone audio needs no rig.")
    ],
    rig: RigOption = None,
    report: ReportOption = None,
    device: DeviceOption = "auto",
    as_json: JsonOption = False,
    workspace: WorkspaceOption = None,
) -> None:
    """A verdict on each record, with its confidence and its evidence."""
    from diag_core import diagnosis
    from diag_core.diagnosis.wording import summary
    from diag_core.models.checkpoint import load_checkpoint

    check_output(report, checkpoint, *files, rig)
    loaded = load_checkpoint(checkpoint)
    with progress_bar() as progress:
        found = diagnosis.diagnose(loaded, files, rig=rig, device=device, progress=progress)
    simulated = any(one.simulated for one in found)
    if report:
        from diag_core.reports import write_report
        from diag_core.reports.diagnosis import diagnosis_sections, diagnosis_title

        write_report(
            report, diagnosis_title(found), diagnosis_sections(found, loaded.card), simulated=simulated
        )
    answers = [
        "\n  ".join(
            [f"{one.file}: {diagnosis.verdict_sentence(one)}", *diagnosis.evidence_sentences(one), *one.notes]
        )
        for one in found
    ]
    show(
        {"records": [summary(one) for one in found], "model": loaded.card.model, "simulated": simulated},
        as_json,
        answer="\n".join(answers),
        notes=["The model or a record is simulated, so this says nothing about a real engine."] * simulated,
    )


def export(
    checkpoint: CheckpointArgument,
    out: Annotated[Path, typer.Option(metavar="FILE.onnx", help="Where to write it.")],
    as_json: JsonOption = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Write a model as ONNX, with its preprocessing stated, and check it against onnxruntime."""
    from diag_core.diagnosis.exporting import export_onnx

    check_output(out, checkpoint)
    stated = export_onnx(checkpoint, out)
    answer = (
        f"Wrote {out}. On the checkpoint's own examples, onnxruntime's probabilities are within "
        f"{stated['largest_difference']:.1e} of Crankscope's.\n{stated['preprocessing']}\n{stated['pooling']}"
    )
    show({"file": out, **stated}, as_json, answer=answer)
