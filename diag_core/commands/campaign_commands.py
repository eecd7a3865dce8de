"""The commands that work on a whole campaign: ``measure`` and ``compare``."""

from collections import defaultdict
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from diag_core.commands.common import (
    ColumnOption,
    JsonOption,
    ReportOption,
    RigOption,
    WorkspaceOption,
    check_output,
    progress_bar,
    show,
)
from diag_core.errors import CrankscopeError

if TYPE_CHECKING:
    import pandas as pd

MAX_ROWS = 100
"""Of a printed table. The JSON and the files have every row."""
MAIN_INDICATORS = (
    "mean_rpm", "imep_net_bar", "imep_cov_pct", "ca50_deg", "knock_bar", "ivs_angle_deg", "evs_angle_deg",
    "half_order_db",
)  # fmt: skip


def measure(
    manifest: Annotated[
        Path, typer.Argument(metavar="MANIFEST", help="A manifest, an Excel test plan, a folder or a zip.")
    ],
    rig: RigOption = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a .csv, .xlsx or .parquet.")] = None,
    by_cycle: Annotated[bool, typer.Option("--by-cycle", help="Give --out a row for each cycle.")] = False,
    report: ReportOption = None,
    column: ColumnOption = None,
    where: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=VALUE", help="Keep only these rows. Repeat it for several."),
    ] = None,
    sweep: Annotated[str | None, typer.Option(metavar="NAME", help="Fit a sweep of this column.")] = None,
    response: Annotated[
        str, typer.Option(metavar="NAME", help="The column that --sweep fits.")
    ] = "imep_net_bar",
    as_json: JsonOption = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Measure every indicator on every record, in one table with the conditions."""
    from diag_core import campaign
    from diag_core.campaign import settings, wording
    from diag_core.campaign.sweep import fit_sweep
    from diag_core.datasets.plan_columns import parse_columns
    from diag_core.files import replacing
    from diag_core.workspace.anchors import anchored_entry

    for path in (out, report):
        check_output(path, manifest, rig)
    if by_cycle and not out:
        raise CrankscopeError("--by-cycle has no file to write", "Add --out")
    if out:
        from diag_core.reports.tables import table_format

        encode = table_format(out)
    wanted = _wanted(where or [])
    with progress_bar() as progress:
        measured = campaign.measure_source(
            manifest,
            rig,
            columns=parse_columns(column),
            by_cycle=by_cycle,
            describe=anchored_entry,
            progress=progress,
        )
    if all(one.reason for one in measured):
        raise measured[0].error()
    for path in (out, report):
        check_output(path, *(one.entry.path for one in measured))
    if (table := settings.where(campaign.record_table(measured), wanted)).empty:
        raise CrankscopeError("no row has the values that --where gives", "Check them against the manifest")
    fitted = fit_sweep(table, sweep.casefold(), response.casefold()) if sweep else None
    simulated = bool(table["simulated"].any())

    if out:
        with replacing(out) as partial:
            partial.write_bytes(encode(campaign.cycle_table(measured, table) if by_cycle else table))
    if report:
        from diag_core.reports import write_report
        from diag_core.reports.campaign import campaign_sections, sweep_blocks

        chosen = [("Sweep", sweep_blocks({"": fitted}))] if fitted else []
        write_report(
            report, f"Campaign: {manifest.name}", campaign_sections(table, chosen), simulated=simulated
        )
    answer = "Simulated. " * simulated + wording.describe_table(table)
    notes = [*(wording.sweep_notes(fitted) if fitted else ()), *wording.table_notes(table)]
    if not as_json:
        notes.append(
            f"These are the main columns of up to {MAX_ROWS} rows. --out and --json give everything."
        )
    shown = [name for name in settings.SETTINGS if name in table and table[name].nunique() > 1]
    shown = ["file", "cylinder", "label", *shown, *MAIN_INDICATORS]
    show(
        {
            "rows": _rows(table) if as_json else [],
            "sweep": fitted and fitted.to_dict(),
            "simulated": simulated,
        },
        as_json,
        answer=f"{answer} {wording.describe_sweep(fitted)}" if fitted else answer,
        tables=[_rows(table.filter(shown).dropna(axis="columns", how="all").head(MAX_ROWS))],
        notes=notes,
    )


def _wanted(options: list[str]) -> dict[str, list[str]]:
    wanted = defaultdict(list)
    for option in options:
        name, equals, value = option.partition("=")
        if not equals:
            raise CrankscopeError(
                f"--where is '{option}'", "Give a column and a value, as in --where load=50"
            )
        wanted[name.strip().casefold()].append(value.strip())
    return wanted


def _rows(table: "pd.DataFrame") -> list[dict[str, Any]]:
    return table.astype(object).where(table.notna(), None).to_dict("records")


def compare(
    before: Annotated[Path, typer.Argument(metavar="BEFORE", help="The baseline: a record or a manifest.")],
    after: Annotated[Path, typer.Argument(metavar="AFTER", help="A record or a manifest.")],
    rig: RigOption = None,
    report: ReportOption = None,
    as_json: JsonOption = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Compare every indicator before and after a repair, or between two engines."""
    from diag_core.campaign import comparison, wording
    from diag_core.workspace.anchors import anchored_entry

    check_output(report, before, after, rig)
    with progress_bar() as progress:
        result = comparison.compare(before, after, rig, describe=anchored_entry, progress=progress)
    if report:
        from diag_core.reports import write_report
        from diag_core.reports.campaign import comparison_sections

        title = f"Comparison: {before.name} and {after.name}"
        write_report(report, title, comparison_sections(result), simulated=result.simulated)
    answer = "Simulated. " * result.simulated + wording.describe_comparison(result)
    show(
        {
            "answer": answer,
            "differences": [one.to_dict() for one in result.differences],
            "findings": [asdict(finding) for finding in result.findings],
            "simulated": result.simulated,
        },
        as_json,
        answer=answer,
        tables=[wording.comparison_rows(result.significant)],
        notes=wording.comparison_notes(result),
    )
