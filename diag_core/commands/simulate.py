"""``crankscope simulate``."""

from pathlib import Path
from typing import Annotated

import typer

from diag_core.commands.shared import JsonOption, WorkspaceOption, progress_bar, show
from diag_core.errors import CrankscopeError


def simulate(
    campaign: Annotated[str, typer.Argument(help="demo, thermal, mechanical or belt-misfire.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder to write to.")],
    seed: Annotated[int, typer.Option(help="Another seed gives new acquisitions of the same engine.")] = 0,
    seconds: Annotated[float | None, typer.Option(help="The length of each record.")] = None,
    acquisitions: Annotated[int | None, typer.Option(help="How many of each class at each load.")] = None,
    loads: Annotated[str | None, typer.Option(metavar="0,50", help="Loads in percent.")] = None,
    as_json: JsonOption = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Write simulated records, with their truth, a rig file and a manifest."""
    from diag_core.simulation import CAMPAIGNS, write_campaign

    try:
        loads_pct = None if loads is None else [float(load) for load in loads.split(",")]
    except ValueError as error:
        raise CrankscopeError(f"--loads is '{loads}'", "Give percentages such as 0,25,50") from error
    with progress_bar() as progress:
        manifest = write_campaign(
            campaign,
            out,
            seed=seed,
            seconds=seconds,
            acquisitions=acquisitions,
            loads=loads_pct,
            progress=progress,
        )
    records, labels = len(manifest.read_text().splitlines()) - 1, list(CAMPAIGNS[campaign].classes)
    show(
        {
            "manifest": manifest,
            "rig": out / "rig.toml",
            "records": records,
            "labels": labels,
            "simulated": True,
        },
        as_json,
        answer=f"Wrote {records} simulated records of {', '.join(labels)}. The manifest is {manifest}",
    )
