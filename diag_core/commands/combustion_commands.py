"""The commands on cylinder pressure: ``combustion`` and ``tdc``."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from diag_core.commands.common import (
    JsonOption,
    RecordArgument,
    ReportOption,
    RequiredRigOption,
    RigOption,
    WorkspaceOption,
    check_output,
    progress_bar,
    show,
)
from diag_core.errors import CrankscopeError, about
from diag_core.progress import Progress, part

if TYPE_CHECKING:
    from diag_core.signals.combustion import Tdc


def combustion(
    file: RecordArgument,
    rig: RequiredRigOption,
    report: ReportOption = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a CSV with a row a cycle.")] = None,
    pegging: Annotated[str, typer.Option(help="auto, polytropic, intake or none.")] = "auto",
    intake_bar: Annotated[
        float | None, typer.Option(help="The absolute pressure for intake pegging; by default 1.")
    ] = None,
    gamma: Annotated[float | None, typer.Option(help="For the heat release; by default measured.")] = None,
    knock_band: Annotated[
        tuple[float, float] | None, typer.Option(metavar="LOW HIGH", help="In Hz; by default from the bore.")
    ] = None,
    knock_threshold: Annotated[
        float | None, typer.Option(metavar="BAR", help="A cycle knocks above this; by default 0.5.")
    ] = None,
    condition: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=VALUE", help="As a manifest's column, such as torque_nm=87. Repeat it."),
    ] = None,
    as_json: JsonOption = False,
    workspace: WorkspaceOption = None,
) -> None:
    """IMEP, peak pressure, heat release, knock and misfires, for each cylinder with a pressure sensor."""
    from diag_core.records import with_conditions
    from diag_core.signals import align
    from diag_core.signals.combustion import (
        CombustionSettings,
        analyse_combustion,
        describe_basis,
        describe_combustion,
        pressure_channels,
        summary_rows,
    )
    from diag_core.signals.combustion.wording import GEOMETRY, describe_tdc_source
    from diag_core.workspace.anchors import read_anchored

    for path in (report, out):
        check_output(path, file, rig)
    method: Any = pegging.lower()
    settings = CombustionSettings(method, intake_bar, gamma, knock_band, knock_threshold)
    conditions = _conditions(condition or [])
    with progress_bar() as progress:
        record = read_anchored(file, rig, part(progress, 0, 0.3))
        record = with_conditions(record, {**record.conditions, **conditions})
        pressure_channels(record)
        cycles = align(record, progress=part(progress, 0.3, 0.6))
        result = analyse_combustion(cycles, settings, part(progress, 0.6, 1))
    if report or out:
        from diag_core.files import replacing
        from diag_core.reports import table_to_csv, write_report
        from diag_core.reports.combustion import combustion_sections, combustion_title

        if report:
            write_report(
                report,
                combustion_title(result),
                combustion_sections(result, rig.name),
                simulated=record.simulated,
            )
        if out:
            with replacing(out) as partial:
                partial.write_bytes(table_to_csv(result.to_frame()))
    setting = result.tdc_setting
    show(
        {
            "cylinders": [cylinder.summary() for cylinder in result.cylinders],
            **result.performance(),
            "mean_rpm": cycles.mean_rpm,
            "rig": {"file": rig, **record.engine.model_dump(include=set(GEOMETRY))},
            "tdc": {
                "source": describe_tdc_source(result),
                "key": setting and setting.key,
                "angle_deg": setting and setting.angle_deg,
            },
            "absolute": cycles.absolute,
            "simulated": record.simulated,
        },
        as_json,
        answer=("Simulated. " if record.simulated else "") + describe_combustion(result),
        tables=[summary_rows(result)],
        notes=[describe_basis(result, str(rig)), *result.notes],
    )


def _conditions(given: list[str]) -> dict[str, str]:
    pairs = [text.partition("=") for text in given]
    if wrong := [name for name, equals, _ in pairs if not equals]:
        raise CrankscopeError(f"the condition '{wrong[0]}' has no value", "Write it as torque_nm=87")
    return {name.strip().casefold(): value for name, _, value in pairs}


def tdc(
    file: Annotated[
        Path | None,
        typer.Argument(metavar="FILE", help="A record, best a motored one, or a manifest that lists some."),
    ] = None,
    rig: RigOption = None,
    write: Annotated[bool, typer.Option("--write", help="Put the result in the rig file.")] = False,
    undo: Annotated[bool, typer.Option("--undo", help="Take back the last --write to that rig.")] = False,
    as_json: JsonOption = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Find TDC from cylinder pressure. A positive offset is later than the rig says."""
    from diag_core.signals.combustion import describe_tdc, tdc_rows, undo_tdc, write_tdc
    from diag_core.signals.combustion.wording import describe_setting

    if (undo and (write or not rig)) or not (undo or file):
        raise CrankscopeError("nothing to do, or too much", "Give a FILE, or else --undo and --rig")
    if undo and rig:
        back = undo_tdc(rig)
        answer = f"{rig} has {describe_setting(back)} again."
        show({"key": back.key, "new_deg": back.angle_deg, "written": True}, as_json, answer=answer)
        return
    assert file is not None
    if rig and not write and _is_unmarked(file, rig):
        _show_unmarked_tdc(file, rig, as_json)
        return
    with progress_bar() as progress:
        found, rig = _find_tdc(file, rig, progress)
    outcome = "Only --write changes the rig file."
    if write:
        write_tdc(found, rig)
        outcome = f"{rig} now has {found.key} = {found.new_deg:g}. --undo takes that back."
        outcome = outcome if found.changes_rig else f"{rig} keeps {found.key} = {found.new_deg:g}."
    show(
        {
            "offset_deg": found.offset_deg,
            "uncertainty_deg": found.uncertainty_deg,
            "rig": rig,
            "channel": found.mark.key if found.mark else None,
            "key": found.key,
            "old_deg": found.old_deg,
            "new_deg": found.new_deg,
            "written": write,
            "fired": found.fired,
            "cylinders": [peak.summary() for peak in found.peaks],
            "simulated": found.simulated,
        },
        as_json,
        answer=f"{'Simulated. ' if found.simulated else ''}{describe_tdc(found)} {outcome}",
        tables=[tdc_rows(found)],
        notes=found.notes,
    )


def _is_unmarked(file: Path, rig: Path) -> bool:
    """Whether it is one record, whose rig has no key that could hold TDC."""
    from diag_core.datasets.opening import is_manifest
    from diag_core.engine import load_rig
    from diag_core.signals.combustion.tdc_setting import tdc_settings

    with about(file):
        return not is_manifest(file) and not tdc_settings(load_rig(rig))


def _show_unmarked_tdc(file: Path, rig: Path, as_json: bool) -> None:
    from diag_core.signals.combustion.tdc import find_unmarked_tdc
    from diag_core.signals.combustion.wording import describe_unmarked_tdc
    from diag_core.workspace.anchors import read_anchored

    with progress_bar() as progress:
        record = read_anchored(file, rig, part(progress, 0, 0.3))
        found = find_unmarked_tdc(record, part(progress, 0.3, 1))
    show(
        {
            "offset_deg": None,
            "uncertainty_deg": max(one.uncertainty_deg for one in found),
            "rig": rig,
            "written": False,
            "cylinders": [asdict(one) for one in found],
            "simulated": record.simulated,
        },
        as_json,
        answer="Simulated. " * record.simulated + describe_unmarked_tdc(found),
    )


def _find_tdc(file: Path, rig: Path | None, progress: Progress) -> "tuple[Tdc, Path]":
    """TDC from a record, or from a manifest's records of one rig, and the file of that rig."""
    from diag_core.datasets.campaign_tdc import find_manifest_tdc
    from diag_core.datasets.opening import is_manifest
    from diag_core.signals.combustion import find_tdc
    from diag_core.workspace.anchors import read_anchored

    with about(file):
        if is_manifest(file):
            return find_manifest_tdc(file, rig, progress)
    if rig is None:
        raise CrankscopeError("the record has no rig", "Give its rig file with --rig", file)
    return find_tdc(read_anchored(file, rig, part(progress, 0, 0.3)), part(progress, 0.3, 1)), rig
