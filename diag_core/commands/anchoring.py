"""The options that anchor relative angles, for each command that takes them."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from diag_core.errors import CrankscopeError
from diag_core.progress import Progress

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
    rig: Path,
    mark: tuple[float | None, str | None, int | None],
    anchor_to: Path | None,
    anchor_rig: Path | None,
    progress: Progress,
) -> "Anchor | None":
    """The anchor that the options give for ``file``. ``mark`` holds the angle, the event and the cylinder."""
    from diag_core.records import read_record
    from diag_core.signals import Mark, align

    mark_deg, event, cylinder = mark
    if (mark != (None, None, None) and (mark_deg is None or anchor_to)) or (anchor_rig and not anchor_to):
        raise CrankscopeError(
            "the anchor is incomplete, or given twice", "Give either --mark-deg or --anchor-to", file
        )
    if mark_deg is not None:
        return Mark(mark_deg, event or "TDC", cylinder)
    if anchor_to is None:
        return None
    return align(read_record(anchor_to, anchor_rig or rig, progress), progress=progress)
