"""``crankscope explain``"""

from pathlib import Path
from typing import Annotated

import typer

from diag_core.commands.learning import CheckpointArgument, DeviceOption
from diag_core.commands.shared import (
    JsonOption,
    RecordArgument,
    ReportOption,
    RigOption,
    WorkspaceOption,
    check_output,
    progress_bar,
    show,
)

ROWS_SHOWN = 6


def explain(
    checkpoint: CheckpointArgument,
    file: RecordArgument,
    rig: RigOption = None,
    label: Annotated[
        str | None, typer.Option(help="The class to explain. By default, the one named.")
    ] = None,
    against: Annotated[str | None, typer.Option(help="Why that class and not this one.")] = None,
    method: Annotated[
        str | None,
        typer.Option(help="The map: layercam, gradcam, integrated-gradients, attention or occlusion."),
    ] = None,
    layer: Annotated[
        str | None, typer.Option(help="block-3, block-2 or block-1 of a two-branch network.")
    ] = None,
    tests: Annotated[
        bool, typer.Option("--tests", help="Also test the map: deletion, random weights.")
    ] = False,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the table as CSV.")] = None,
    report: ReportOption = None,
    device: DeviceOption = "auto",
    as_json: JsonOption = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Say which engine event carries a model's evidence in a record, and test that."""
    from diag_core.explain import explain_record, wording
    from diag_core.explain.summary import sensor_rows, summary, table_rows

    check_output(out, checkpoint, file, rig)
    check_output(report, checkpoint, file, rig, out)
    with progress_bar() as progress:
        progress(0, "Scoring the record")
        found = explain_record(checkpoint, file, rig=rig, label=label, against=against, device=device)
        progress(0.3, "Mapping")
        shown = found.map(method, layer)
        progress(0.6, "Replacing each event")
        result = summary(found, shown, tests=tests)
    if out or report:
        from diag_core.files import replacing
        from diag_core.reports import table_to_csv, write_report
        from diag_core.reports.explanation import explanation_sections, explanation_table, explanation_title

        if report:
            sections = explanation_sections(found, shown)
            write_report(report, explanation_title(found), sections, simulated=found.simulated)
        if out:
            with replacing(out) as partial:
                partial.write_bytes(table_to_csv(explanation_table(found, shown)))
    lines = [
        "Simulated. " * found.simulated + result["answer"],
        wording.verdict(found),
        result["map"]["answer"],
    ]
    if tests:
        lines += [wording.deletion_sentence(found, shown), wording.randomised_sentence(found, shown)]
    show(
        result,
        as_json,
        answer="\n".join(lines),
        tables=[table_rows(found, shown)[:ROWS_SHOWN], sensor_rows(found)],
        notes=[*wording.cautions(found), *found.case.notes],
    )
