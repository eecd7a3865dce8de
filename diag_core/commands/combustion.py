"""``crankscope combustion``."""

from pathlib import Path
from typing import Annotated, Any

import typer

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


def combustion(
    file: RecordArgument,
    rig: RequiredRigOption,
    report: ReportOption = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a CSV with a row a cycle.")] = None,
    pegging: Annotated[str, typer.Option(help="auto, polytropic, intake or none.")] = "auto",
    intake_bar: Annotated[float, typer.Option(help="The absolute pressure for intake pegging.")] = 1.0,
    gamma: Annotated[float | None, typer.Option(help="For the heat release; by default measured.")] = None,
    knock_band: Annotated[
        tuple[float, float] | None, typer.Option(metavar="LOW HIGH", help="In Hz; by default from the bore.")
    ] = None,
    as_json: JsonOption = False,
    workspace: WorkspaceOption = None,
) -> None:
    """IMEP, peak pressure, heat release, knock and misfires, for each cylinder with a pressure sensor."""
    from diag_core.records import read_record
    from diag_core.signals import align
    from diag_core.signals.combustion import (
        CombustionSettings,
        analyse_combustion,
        describe_combustion,
        pressure_channels,
        summary_rows,
    )

    for path in (report, out):
        check_output(path, file, rig)
    method: Any = pegging.lower()
    settings = CombustionSettings(method, intake_bar, gamma, knock_band)
    with progress_bar() as progress:
        record = read_record(file, rig, part(progress, 0, 0.3))
        pressure_channels(record)
        cycles = align(record, progress=part(progress, 0.3, 0.6))
        result = analyse_combustion(cycles, settings, part(progress, 0.6, 1))
    if report or out:
        from diag_core.files import replacing
        from diag_core.reports import table_to_csv, write_report
        from diag_core.reports.combustion import by_cycle_table, combustion_sections, combustion_title

        if report:
            write_report(
                report, combustion_title(result), combustion_sections(result), simulated=record.simulated
            )
        if out:
            with replacing(out) as partial:
                partial.write_bytes(table_to_csv(by_cycle_table(result)))
    show(
        {
            "cylinders": [cylinder.summary() for cylinder in result.cylinders],
            "mean_rpm": cycles.mean_rpm,
            "absolute": cycles.absolute,
            "simulated": record.simulated,
        },
        as_json,
        answer=("Simulated. " if record.simulated else "") + describe_combustion(result),
        tables=[summary_rows(result)],
        notes=result.notes,
    )
