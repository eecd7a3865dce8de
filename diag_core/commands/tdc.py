"""``crankscope tdc``."""

from typing import Annotated

import typer

from diag_core.commands.shared import (
    JsonOption,
    RecordArgument,
    RequiredRigOption,
    WorkspaceOption,
    progress_bar,
    show,
)
from diag_core.progress import part


def tdc(
    file: RecordArgument,
    rig: RequiredRigOption,
    write: Annotated[bool, typer.Option("--write", help="Put the result in the rig file.")] = False,
    as_json: JsonOption = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Find TDC from the pressure of an unfired cylinder. A positive offset is later than the rig says."""
    from diag_core.records import read_record
    from diag_core.signals.combustion import describe_tdc, find_tdc, tdc_rows, write_tdc

    with progress_bar() as progress:
        record = read_record(file, rig, part(progress, 0, 0.3))
        found = find_tdc(record, part(progress, 0.3, 1))
    if write:
        write_tdc(found, rig)
    outcome = (
        f"{rig} now has {found.key} = {found.new_deg:g}." if write else "Only --write changes the rig file."
    )
    show(
        {
            "offset_deg": found.offset_deg,
            "uncertainty_deg": found.uncertainty_deg,
            "channel": found.mark.key,
            "key": found.key,
            "old_deg": found.old_deg,
            "new_deg": found.new_deg,
            "written": write,
            "cylinders": [peak.summary() for peak in found.peaks],
            "simulated": record.simulated,
        },
        as_json,
        answer=f"{'Simulated. ' if record.simulated else ''}{describe_tdc(found)} {outcome}",
        tables=[tdc_rows(found)],
        notes=found.notes,
    )
