"""``crankscope events``."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from diag_core.commands import anchoring
from diag_core.commands.shared import (
    JsonOption,
    RecordArgument,
    ReportOption,
    RequiredRigOption,
    WorkspaceOption,
    check_output,
    progress_bar,
    show,
)
from diag_core.progress import part


def events(
    file: RecordArgument,
    rig: RequiredRigOption,
    baseline: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="A healthy record with the same rig. Repeat it for several."),
    ] = None,
    report: ReportOption = None,
    mark_deg: anchoring.MarkDegOption = None,
    mark_event: anchoring.MarkEventOption = None,
    mark_cylinder: anchoring.MarkCylinderOption = None,
    anchor_to: anchoring.AnchorToOption = None,
    anchor_rig: anchoring.AnchorRigOption = None,
    as_json: JsonOption = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Valve seating, piston reversal and combustion shock of each cylinder, and how they have moved."""
    from diag_core.records import read_record
    from diag_core.signals import align
    from diag_core.signals import events as measuring

    baselines = list({path.resolve(): path for path in baseline or ()}.values())
    measuring.check_baselines(len(baselines))
    check_output(report, file, rig, *baselines, anchor_to, anchor_rig)
    with progress_bar() as progress:
        mark = (mark_deg, mark_event, mark_cylinder)
        anchor = anchoring.chosen_anchor(file, rig, mark, anchor_to, anchor_rig, part(progress, 0, 0))
        aligned = []
        for n, path in enumerate([file, *baselines]):
            step = part(progress, *(0.6 * done / (len(baselines) + 1) for done in (n, n + 1)))
            record = read_record(path, rig, part(step, 0, 0.3))
            aligned.append(align(record, anchor=None if n else anchor, progress=part(step, 0.3, 1)))
        result = measuring.analyse_events(aligned[0], aligned[1:], part(progress, 0.6, 1))
    if report:
        from diag_core.reports import write_report
        from diag_core.reports.events import events_sections, events_title

        write_report(report, events_title(result), events_sections(result), simulated=result.simulated)
    answer = ("Simulated. " if result.simulated else "") + measuring.describe_events(result)
    show(
        {
            "answer": answer,
            "events": [{**asdict(e), "found": e.found, "significant": e.significant} for e in result.events],
            "mean_rpm": aligned[0].mean_rpm,
            "cycles": len(result.survey.hearings[0].cycles),
            "baselines": baselines,
            "simulated": result.simulated,
        },
        as_json,
        answer=answer,
        tables=[measuring.event_rows(result)],
        notes=[*aligned[0].record.notes, *aligned[0].notes, *measuring.event_notes(result)],
    )
