"""The ``health`` command."""

from pathlib import Path
from typing import Annotated

import typer

from diag_core.commands.common import (
    JsonOption,
    ReportOption,
    RigOption,
    WorkspaceOption,
    check_output,
    progress_bar,
    show,
)
from diag_core.errors import CrankscopeError


def health(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Records. They need no rig.")],
    rig: RigOption = None,
    rpm: Annotated[float | None, typer.Option(help="With no rig: a rough speed, if several fit.")] = None,
    report: ReportOption = None,
    as_json: JsonOption = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Check for misfire, an unsteady idle, ticks, knocks and stray tones, with no training."""
    from diag_core.engine import load_rig
    from diag_core.health import check_health, wording
    from diag_core.workspace.anchors import anchored_or_path

    check_output(report, *files, rig)
    loaded = load_rig(rig) if rig else None
    batch = []
    with progress_bar() as progress:
        for done, file in enumerate(files):
            progress(done / len(files), f"Checking {file.name}")
            try:
                record = anchored_or_path(file, loaded)
                batch.append(wording.Checked(str(file), check_health(record, rig=loaded, rpm=rpm)))
            except CrankscopeError as error:
                batch.append(wording.Checked(str(file), refusal=error))
    refusals = [one.refusal for one in batch if one.refusal]
    if len(refusals) == len(batch) and not as_json:
        raise _all_refused(refusals)
    simulated = any(one.simulated for one in batch)
    if report and len(refusals) < len(batch):
        from diag_core.reports import write_report
        from diag_core.reports.health import health_sections, health_title

        write_report(report, health_title(batch), health_sections(batch), simulated=simulated)
    alone = batch[0].health if len(batch) == 1 else None
    show(
        {"records": [wording.summary(one) for one in batch], "simulated": simulated},
        as_json,
        answer="\n".join("\n  ".join(wording.sentences(one)) for one in batch),
        tables=[wording.indicator_rows(alone)] if alone else [],
    )
    if len(refusals) == len(batch):
        raise _all_refused(refusals)


def _all_refused(refusals: list[CrankscopeError]) -> CrankscopeError:
    first = refusals[0]
    others = f" (and all {len(refusals)} files are refused)" * (len(refusals) > 1)
    return CrankscopeError(first.cause + others, first.remedy, first.file)
