"""The commands that measure one record: ``align`` and ``events``."""

from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from diag_core.commands.common import (
    JsonOption,
    RecordArgument,
    ReportOption,
    RequiredRigOption,
    RigOption,
    RpmOption,
    WorkspaceOption,
    check_output,
    progress_bar,
    show,
)
from diag_core.errors import CrankscopeError
from diag_core.progress import Progress, part
from diag_core.words import count

if TYPE_CHECKING:
    from diag_core.signals import Anchor

MarkDegOption = Annotated[
    float | None, typer.Option(metavar="DEG", help="Anchor relative angles: an event is seen at this one.")
]
MarkEventOption = Annotated[
    str | None, typer.Option(metavar="NAME", help="That event: TDC (the default), EVS, IVS, PRS or CS.")
]
MarkCylinderOption = Annotated[
    int | None, typer.Option(metavar="N", help="Its cylinder, if not the reference cylinder.")
]
AnchorToOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Anchor relative angles to a record with a known TDC.")
]
AnchorRigOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="That record's rig file, if it has another.")
]


def chosen_anchor(
    file: Path,
    rig: Path | None,
    mark: tuple[float | None, str | None, int | None],
    anchor_to: Path | None,
    anchor_rig: Path | None,
    progress: Progress,
) -> "Anchor | None":
    """The anchor that the options give for ``file``. ``mark`` holds the angle, the event and the cylinder."""
    from diag_core.signals import Mark, align
    from diag_core.workspace.anchors import read_anchored

    mark_deg, event, cylinder = mark
    if (mark != (None, None, None) and (mark_deg is None or anchor_to)) or (anchor_rig and not anchor_to):
        raise CrankscopeError(
            "the anchor is incomplete, or given twice", "Give either --mark-deg or --anchor-to", file
        )
    if mark_deg is not None:
        return Mark(mark_deg, event or "TDC", cylinder)
    if anchor_to is None:
        return None
    return align(read_anchored(anchor_to, anchor_rig or rig, progress), progress=progress)


def align(
    file: RecordArgument,
    rig: RigOption = None,
    rpm: RpmOption = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the cycles as NPZ.")] = None,
    points: Annotated[int, typer.Option(metavar="N", help="Angles a cycle.")] = 5120,
    mark_deg: MarkDegOption = None,
    mark_event: MarkEventOption = None,
    mark_cylinder: MarkCylinderOption = None,
    anchor_to: AnchorToOption = None,
    anchor_rig: AnchorRigOption = None,
    save_anchor: Annotated[
        bool, typer.Option("--save-anchor", help="Keep the anchor with the record, in the workspace.")
    ] = False,
    as_json: JsonOption = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Cut a record into cycles and put its channels in crank angle. With no rig, learn the wheel."""
    from diag_core import signals
    from diag_core.signals.anchor import TDC_AT, tdc_time_s
    from diag_core.workspace.anchors import read_anchored, save_file_anchor

    check_output(out, file, rig, anchor_to, anchor_rig)
    with progress_bar() as progress:
        mark = (mark_deg, mark_event, mark_cylinder)
        anchor = chosen_anchor(file, rig, mark, anchor_to, anchor_rig, part(progress, 0, 0))
        if save_anchor and anchor is None:
            raise CrankscopeError("there is no anchor to save", "Give --mark-deg or --anchor-to", file)
        record = read_anchored(file, rig, part(progress, 0, 0.2))
        cycles = signals.align(
            record, points=points, anchor=anchor, rpm=rpm, progress=part(progress, 0.2, 0.5 if out else 1)
        )
        if out is not None:
            signals.save_cycles(cycles, out, part(progress, 0.5, 1))
        if save_anchor:
            save_file_anchor(file, rig, cycles)

    speed = f" at {cycles.mean_rpm:.0f} rpm" if cycles.track.clocked else ""
    firing = f"cylinder {cycles.engine.reference_cylinder} fires at {cycles.engine.tdc_deg:g}°"
    first_s = {dropped.reason: dropped.time_s for dropped in reversed(cycles.dropped)}
    show(
        {
            "file": file,
            "simulated": record.simulated,
            "reference": cycles.reference,
            "absolute": cycles.absolute,
            TDC_AT: tdc_time_s(cycles) if cycles.track.anchored else None,
            "cycles": len(cycles),
            "mean_rpm": cycles.mean_rpm,
            "dropped": [asdict(dropped) for dropped in cycles.dropped],
            "channels": cycles.keys,
            "out": out,
        },
        as_json,
        answer=f"{file.name}{' (simulated)' * record.simulated} has "
        f"{count(len(cycles), 'whole cycle')}{speed}, aligned by its {cycles.reference}: "
        f"{firing if cycles.absolute else 'angles are relative'}.{f' Wrote {out}.' if out else ''}",
        tables=[
            [
                {"dropped": dropped, "first at (s)": first_s[reason], "because": reason}
                for reason, dropped in Counter(one.reason for one in cycles.dropped).items()
            ]
        ],
        notes=(*record.notes, *cycles.notes),
    )


def events(
    file: RecordArgument,
    rig: RequiredRigOption,
    baseline: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="A healthy record with the same rig. Repeat it for several."),
    ] = None,
    report: ReportOption = None,
    mark_deg: MarkDegOption = None,
    mark_event: MarkEventOption = None,
    mark_cylinder: MarkCylinderOption = None,
    anchor_to: AnchorToOption = None,
    anchor_rig: AnchorRigOption = None,
    as_json: JsonOption = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Valve seating, piston reversal and combustion shock of each cylinder, and how they have moved."""
    from diag_core.datasets.entry import screen_baselines
    from diag_core.datasets.opening import describe_file
    from diag_core.engine import load_rig
    from diag_core.signals import align
    from diag_core.signals import events as measuring
    from diag_core.workspace.anchors import read_anchored

    baselines = list({path.resolve(): path for path in baseline or ()}.values())
    measuring.check_baselines(len(baselines))
    check_output(report, file, rig, *baselines, anchor_to, anchor_rig)
    usable, faulty = screen_baselines([describe_file(path, load_rig(rig)) for path in baselines])
    baselines = [entry.path for entry in usable]
    with progress_bar() as progress:
        mark = (mark_deg, mark_event, mark_cylinder)
        anchor = chosen_anchor(file, rig, mark, anchor_to, anchor_rig, part(progress, 0, 0))
        aligned = []
        for n, path in enumerate([file, *baselines]):
            step = part(progress, *(0.6 * done / (len(baselines) + 1) for done in (n, n + 1)))
            record = read_anchored(path, rig, part(step, 0, 0.3))
            aligned.append(align(record, anchor=None if n else anchor, progress=part(step, 0.3, 1)))
        result = measuring.analyse_events(aligned[0], aligned[1:], part(progress, 0.6, 1)).with_faulty(faulty)
    if report:
        from diag_core.reports import write_report
        from diag_core.reports.events import events_sections, events_title

        write_report(report, events_title(result), events_sections(result), simulated=result.simulated)
    answer = ("Simulated. " if result.simulated else "") + measuring.describe_events(result)
    show(
        {
            "answer": answer,
            "events": [e.to_dict() for e in result.events],
            "mean_rpm": aligned[0].mean_rpm,
            "cycles": len(result.impacts.sensors[0].cycles),
            "baselines": baselines,
            "simulated": result.simulated,
        },
        as_json,
        answer=answer,
        tables=[measuring.event_rows(result)],
        notes=[*aligned[0].record.notes, *aligned[0].notes, *measuring.event_notes(result)],
    )
