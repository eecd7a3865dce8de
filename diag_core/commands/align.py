"""``crankscope align``: a record in crank angle."""

from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from diag_core.commands import anchoring
from diag_core.commands.shared import (
    JsonOption,
    RecordArgument,
    RequiredRigOption,
    WorkspaceOption,
    check_output,
    progress_bar,
    show,
)
from diag_core.progress import part


def align(
    file: RecordArgument,
    rig: RequiredRigOption,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the cycles as NPZ.")] = None,
    points: Annotated[int, typer.Option(metavar="N", help="Angles a cycle.")] = 5120,
    mark_deg: anchoring.MarkDegOption = None,
    mark_event: anchoring.MarkEventOption = None,
    mark_cylinder: anchoring.MarkCylinderOption = None,
    anchor_to: anchoring.AnchorToOption = None,
    anchor_rig: anchoring.AnchorRigOption = None,
    as_json: JsonOption = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Cut a record into cycles and put its channels in crank angle."""
    from diag_core import signals
    from diag_core.records import read_record

    check_output(out, file, rig, anchor_to, anchor_rig)
    with progress_bar() as progress:
        mark = (mark_deg, mark_event, mark_cylinder)
        anchor = anchoring.chosen_anchor(file, rig, mark, anchor_to, anchor_rig, part(progress, 0, 0))
        record = read_record(file, rig, part(progress, 0, 0.2))
        cycles = signals.align(
            record, points=points, anchor=anchor, progress=part(progress, 0.2, 0.5 if out else 1)
        )
        if out is not None:
            signals.save_cycles(cycles, out, part(progress, 0.5, 1))

    speed = f" at {cycles.mean_rpm:.0f} rpm" if cycles.track.clocked else ""
    firing = f"cylinder {cycles.engine.reference_cylinder} fires at {cycles.engine.tdc_deg:g}°"
    first_s = {dropped.reason: dropped.time_s for dropped in reversed(cycles.dropped)}
    show(
        {
            "file": file,
            "simulated": record.simulated,
            "reference": cycles.reference,
            "absolute": cycles.absolute,
            "cycles": len(cycles),
            "mean_rpm": cycles.mean_rpm,
            "dropped": [asdict(dropped) for dropped in cycles.dropped],
            "channels": cycles.keys,
            "out": out,
        },
        as_json,
        answer=f"{file.name}{' (simulated)' * record.simulated} has {len(cycles)} whole "
        f"cycle{'s' * (len(cycles) > 1)}{speed}, aligned by its {cycles.reference}: "
        f"{firing if cycles.absolute else 'angles are relative'}.{f' Wrote {out}.' if out else ''}",
        tables=[
            [
                {"dropped": count, "first at (s)": first_s[reason], "because": reason}
                for reason, count in Counter(dropped.reason for dropped in cycles.dropped).items()
            ]
        ],
        notes=(*record.notes, *cycles.notes),
    )
