"""``crankscope study``"""

import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from diag_core.commands.common import (
    JsonOption,
    ReportOption,
    WorkspaceOption,
    check_output,
    progress_bar,
    show,
)
from diag_core.commands.model_commands import DeviceOption
from diag_core.errors import about
from diag_core.files import replacing

if TYPE_CHECKING:
    from diag_core.studies import StudyResult


def study(
    file: Annotated[
        Path | None,
        typer.Argument(
            metavar="[STUDY]", help="A study file or a ready study's name. With none, lists those."
        ),
    ] = None,
    manifest: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Instead of the study's records.")
    ] = None,
    seeds: Annotated[int | None, typer.Option(help="Instead of the study's.")] = None,
    epochs: Annotated[int | None, typer.Option(help="Instead of the study's.")] = None,
    hold_out: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Instead of what it holds out.")
    ] = None,
    scheduler: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on a Dask cluster.")] = None,
    device: DeviceOption = "auto",
    plan_only: Annotated[bool, typer.Option("--plan", help="Only count the runs and time them.")] = False,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the table: LaTeX for .tex, else CSV.")
    ] = None,
    report: ReportOption = None,
    as_json: JsonOption = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Run a grid of trainings. Finished runs are kept, so a stopped study resumes."""
    from diag_core import studies

    if file is None:
        rows = [{"name": name, "about": ready.about} for name, ready in studies.ready_studies().items()]
        return show({"studies": rows}, as_json, tables=[rows])
    changes = {"manifest": manifest and str(manifest), "seeds": seeds, "epochs": epochs}
    chosen = studies.load_study(file).changed(
        **{key: value for key, value in changes.items() if value is not None}
    )
    chosen = chosen.holding_out(hold_out) if hold_out else chosen
    for path in (out, report):
        check_output(path, file, Path(chosen.manifest or file))
    with progress_bar() as progress, about(file):
        plan = studies.plan_study(chosen, device=device, progress=progress)
        if plan_only:
            estimate = studies.estimate_plan(plan, scheduler, progress)
        else:
            result = studies.run_plan(
                plan,
                scheduler=scheduler,
                progress=progress,
                on_estimate=lambda e: print(e.sentence, file=sys.stderr),
            )
    if plan_only:
        return show(asdict(estimate), as_json, answer=estimate.sentence)
    plan.run_store.save_result(result)
    _write(result, out, report)
    return _show(result, as_json)


def _write(result: "StudyResult", out: Path | None, report: Path | None) -> None:
    from diag_core.reports import table_to_csv, table_to_latex
    from diag_core.studies.report import study_report
    from diag_core.studies.tables import as_printed, summary_table

    if out:
        table = summary_table(result)
        with replacing(out) as partial:
            partial.write_bytes(
                table_to_latex(as_printed(table)).encode()
                if out.suffix.lower() == ".tex"
                else table_to_csv(table)
            )
    if report:
        with replacing(report) as partial:
            partial.write_text(study_report(result), encoding="utf-8")


def _show(result: "StudyResult", as_json: bool) -> None:
    from diag_core.studies import tables

    runs, summary, costs = tables.run_table(result), tables.summary_table(result), tables.cost_table(result)
    named = {
        "results": runs,
        "summary": summary,
        "comparisons": tables.comparison_table(result),
        "costs": costs,
    }
    show(
        {
            "runs": len(runs),
            "simulated": result.simulated,
            **{name: rows.to_dict("records") for name, rows in named.items()},
        },
        as_json,
        answer=f"{tables.headline(result)}\nAccuracy in percent, ± its standard deviation over seeds:",
        tables=[tables.side_by_side(result).to_dict("records"), costs.to_dict("records")],
        notes=result.cautions,
    )
