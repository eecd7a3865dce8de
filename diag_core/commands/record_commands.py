"""``crankscope inspect``, ``simulate``, ``import``, ``records``, ``delete``, ``bin``, ``backup`` and ``restore``."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from diag_core.commands.common import (
    ColumnOption,
    JsonOption,
    RecordArgument,
    RigOption,
    RpmOption,
    WorkspaceOption,
    check_output,
    progress_bar,
    show,
)
from diag_core.errors import CrankscopeError
from diag_core.progress import part

MAX_ROWS = 40
"""Of each printed table. The JSON has every row."""


def inspect(
    file: RecordArgument,
    rig: RigOption = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the proposed rig file.")] = None,
    cylinders: Annotated[int | None, typer.Option(metavar="N", help="For the proposed rig.")] = None,
    rpm: RpmOption = None,
    as_json: JsonOption = False,
    workspace: WorkspaceOption = None,
) -> None:
    """List a file's channels and check their quality. With no rig, propose one."""
    from diag_core.engine import save_rig
    from diag_core.quality import check_record, check_wheel, suggest_channels
    from diag_core.quality.propose import rig_of
    from diag_core.records import read_record
    from diag_core.words import count

    if rig and (out, cylinders, rpm) != (None, None, None):
        raise CrankscopeError("--out, --cylinders and --rpm are for proposing a rig", "Leave out --rig")
    check_output(out, file)
    with progress_bar() as progress:
        record = read_record(file, rig, part(progress, 0, 0.7))
        findings = check_record(record, part(progress, 0.7, 0.9))
        findings = check_wheel(record, part(progress, 0.9, 1)) + findings
    channels: list[dict[str, object]] = [
        {"name": c.key, "unit": c.unit, "role": c.role, "rate_hz": c.rate_hz, "samples": len(c)}
        for c in record.channels
    ]
    suggestions, notes = [] if rig else suggest_channels(record, rpm), []
    for row, suggestion in zip(channels, suggestions, strict=False):
        row.update(suggested_role=suggestion.role, reason=suggestion.reason)
    proposed = [s.spec.model_dump(mode="json", exclude_defaults=True) for s in suggestions if s.spec]
    readings = [
        {"rpm": r.rpm, "wheel": r.wheel} for s in suggestions for r in s.readings if record.duration_s
    ]
    if out is not None:
        written = rig_of(record, suggestions, cylinders, rpm)
        save_rig(written, out)
        guessed = " Check cylinders in it, which is a guess." * (cylinders is None)
        notes.append(f"Wrote {out} for a {written.engine.cylinders}-cylinder engine, with no TDC.{guessed}")

    signals = sum(channel.role not in ("time", "angle") for channel in record.channels)
    length = f" of {record.duration_s:.4g} s" if record.duration_s else ""
    show(
        {
            "file": file,
            "simulated": record.simulated,
            "duration_s": record.duration_s,
            "channels": channels,
            "findings": [asdict(finding) for finding in findings],
            "proposed_channels": proposed,
            "readings": readings,
        },
        as_json,
        answer=f"{file.name} holds {count(signals, 'simulated signal' if record.simulated else 'signal')}"
        f"{length}. The checks have {count(len(findings), 'finding') if findings else 'no findings'}.",
        tables=[channels, [{"finding": finding.kind, "detail": finding.message} for finding in findings]],
        notes=notes,
    )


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


def import_(
    paths: Annotated[
        list[Path], typer.Argument(metavar="PATH...", help="Records, folders, zips or manifests.")
    ],
    rig: RigOption = None,
    label: Annotated[str, typer.Option("--label", help="The label of records that have none.")] = "",
    column: ColumnOption = None,
    as_json: JsonOption = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Check records and store them in the workspace."""
    from diag_core.datasets.plan_columns import parse_columns
    from diag_core.workspace import Workspace, import_paths

    with progress_bar() as progress:
        result = import_paths(Workspace(), paths, rig, progress, label=label, columns=parse_columns(column))
    imported = [
        {
            "id": item.id,
            "file": item.file,
            "label": item.label,
            "findings": " ".join(f.message for f in item.findings),
        }
        for item in sorted(result.imported, key=lambda item: not item.findings)
    ]
    skipped = [
        {"skipped": item.file, "reason": item.reason}
        for item in sorted(result.skipped, key=lambda item: bool(item.id))
    ]
    notes = [finding.message for finding in result.shortcuts]
    if not as_json and max(len(imported), len(skipped)) > MAX_ROWS:
        notes.append(f"Only the first {MAX_ROWS} rows are shown, those with a fault first; --json lists all.")
    show(
        asdict(result),
        as_json,
        answer=result.describe(),
        tables=[imported[:MAX_ROWS], skipped[:MAX_ROWS]],
        notes=notes,
    )


def records(as_json: JsonOption = False, workspace: WorkspaceOption = None) -> None:
    """List the workspace's records."""
    from diag_core.workspace import Workspace
    from diag_core.workspace.catalog_table import CatalogTable

    catalog = CatalogTable.of(Workspace())
    rows = catalog.rows(["rig", "duration_s", "checks", "simulated"]).reset_index().to_dict("records")
    show({"records": rows}, as_json, answer=catalog.describe(of=len(rows)), tables=[rows])


def delete(
    names: Annotated[list[str], typer.Argument(metavar="NAME...", help="Ids or names of records or models.")],
    as_json: JsonOption = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Move records or models to the bin."""
    from diag_core.workspace import Workspace, bin_contents, delete_model, delete_records

    opened = Workspace()
    models = {model: model for model in opened.model_files()}
    ids = ids_of(names, dict(opened.records()["name"]) | models, "crankscope records")
    delete_records(opened, [key for key in ids if key not in models])
    for key in filter(models.__contains__, ids):
        delete_model(opened, key)
    rows = [asdict(item) for item in bin_contents(opened) if item.id in ids]
    answer = f"Moved {len(rows):,} to the bin. 'crankscope bin --restore NAME' brings one back."
    show({"deleted": rows}, as_json, answer=answer, tables=[_readable(rows)])


def bin_(
    names: Annotated[list[str] | None, typer.Argument(metavar="[NAME...]", help="[default: all]")] = None,
    restore: Annotated[bool, typer.Option("--restore", help="Bring them back.")] = False,
    empty: Annotated[bool, typer.Option("--empty", help="Remove them for good.")] = False,
    as_json: JsonOption = False,
    workspace: WorkspaceOption = None,
) -> None:
    """List, restore or empty what was deleted."""
    from diag_core.workspace import Workspace, bin_contents, empty_bin, restore_from_bin

    if restore and empty:
        raise CrankscopeError("--restore and --empty contradict each other", "Give one of them")
    opened = Workspace()
    items = {item.id: item for item in bin_contents(opened)}
    ids = (
        ids_of(names, {key: item.name for key, item in items.items()}, "crankscope bin")
        if names
        else [*items]
    )
    if restore or empty:
        (restore_from_bin if restore else empty_bin)(opened, ids)
    key, verb = (
        ("restored", "Restored") if restore else ("removed", "Removed") if empty else ("bin", "The bin holds")
    )
    rows = [asdict(items[key]) for key in ids]
    show({key: rows}, as_json, answer=f"{verb} {len(rows):,}.", tables=[_readable(rows)])


def backup(
    out: Annotated[Path, typer.Option("--out", metavar="FILE", help="The zip to write.")],
    as_json: JsonOption = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Write the workspace to one file."""
    from diag_core.workspace import Workspace, back_up

    opened = Workspace()
    check_output(out, opened.catalog_path, *opened.model_files().values())
    with progress_bar() as progress:
        contents = back_up(opened, out, progress)
    show({"file": out, **asdict(contents)}, as_json, answer=f"Backed up {contents.describe()} to {out}.")


def restore(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A file that backup wrote.")],
    as_json: JsonOption = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Add a backup's contents to the workspace."""
    from diag_core.workspace import Workspace, restore_backup

    with progress_bar() as progress:
        contents = restore_backup(Workspace(), file, progress)
    show(asdict(contents), as_json, answer=f"Restored {contents.describe()}.")


def ids_of(given: Sequence[str], names: Mapping[str, str], listing: str) -> list[str]:
    """The one id that each of ``given`` is, or is the name of."""
    ids = []
    for text in given:
        found = [text] if text in names else [key for key, name in names.items() if name == text]
        if len(found) != 1:
            cause = f"{len(found)} are called '{text}'" if found else f"nothing is called '{text}'"
            raise CrankscopeError(cause, f"Give an id from '{listing}'")
        ids += found
    return ids


def _readable(rows: list[dict]) -> list[dict]:
    return [row | {"used_by": ", ".join(row["used_by"]) or None} for row in rows]
