"""The commands about an engine over its life: ``engines``, ``history``, ``watch`` and ``stretch``."""

from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from diag_core.commands.common import JsonOption, RigOption, WorkspaceOption, print_line, progress_bar, show
from diag_core.errors import CrankscopeError, suggest
from diag_core.words import count

if TYPE_CHECKING:
    from diag_core.history import Logbook

SIMULATED = "These records are simulated."


def engines(
    manifest: Annotated[
        Path | None,
        typer.Argument(metavar="[MANIFEST]", help="With engine and date. By default the workspace."),
    ] = None,
    rig: RigOption = None,
    as_json: JsonOption = False,
    workspace: WorkspaceOption = None,
) -> None:
    """List every engine with its alarms, the worst first."""
    from diag_core.history import wording
    from diag_core.workspace.histories import load_histories

    with progress_bar() as progress:
        histories = load_histories(manifest, rig, progress=progress)
    rows = list(map(wording.engine_row, histories))
    show({"engines": rows}, as_json, answer=wording.describe_engines(histories), tables=[rows])


def history(
    engine: Annotated[str, typer.Argument(metavar="ENGINE", help="As in its records' condition engine.")],
    indicator: Annotated[
        str | None,
        typer.Option(metavar="KEY", help="Whose trend to show. By default the nearest to an alarm."),
    ] = None,
    cylinder: Annotated[int | None, typer.Option(min=1, help="Of the trend, and of a typed limit.")] = None,
    low: Annotated[float | None, typer.Option(help="Save a lower limit for --indicator.")] = None,
    high: Annotated[float | None, typer.Option(help="Save an upper limit for --indicator.")] = None,
    learnt: Annotated[bool, typer.Option("--learnt", help="Remove the typed limits of --indicator.")] = False,
    healthy: Annotated[
        str | None,
        typer.Option(metavar="FROM..TO", help="Save the healthy period, or 'first' for the first records."),
    ] = None,
    note: Annotated[tuple[str, str] | None, typer.Option(metavar="DATE TEXT", help="Save a note.")] = None,
    relearn: Annotated[
        bool, typer.Option("--relearn", help="Learn the limits again from the note's date.")
    ] = False,
    remove_note: Annotated[
        tuple[str, str] | None, typer.Option(metavar="DATE TEXT", help="Remove a note.")
    ] = None,
    as_json: JsonOption = False,
    workspace: WorkspaceOption = None,
) -> None:
    """An engine's trend and alarms. Also saves its limits, its healthy period and its notes."""
    from diag_core.history import wording
    from diag_core.workspace import Workspace
    from diag_core.workspace.histories import engine_history
    from diag_core.workspace.logbooks import edit_logbook

    typed = low is not None or high is not None
    if (typed or learnt) and (typed == learnt or not indicator):
        raise CrankscopeError(
            "the limit is unclear", "Give --indicator, with --low or --high, or else with --learnt"
        )
    if relearn and not note:
        raise CrankscopeError("--relearn has no date", "Give it with --note DATE TEXT")

    def change(logbook: "Logbook") -> "Logbook":
        if indicator and (typed or learnt):
            logbook = logbook.with_limit(indicator, low, high, cylinder)
        if healthy:
            first, _, last = healthy.partition("..")
            logbook = logbook.with_healthy_period(None if healthy == "first" else first, last)
        logbook = logbook.without_note(*remove_note) if remove_note else logbook
        return logbook.with_note(*note, relearn=relearn) if note else logbook

    with progress_bar() as progress:
        found = engine_history(engine, progress=progress)
    if indicator and not learnt:
        found.column(indicator, cylinder)
    if typed or learnt or healthy or note or remove_note:
        edit_logbook(Workspace(), engine, change)
        found = engine_history(engine)
    trend = found.trend(indicator, cylinder).to_dict("records") if found.quantities else []
    rows = [row | {"date": wording.when(row["date"])} for row in trend]
    logbook = found.logbook
    show(
        {
            **wording.engine_row(found),
            "alarms": list(map(wording.alarm_summary, found.current_alarms)),
            "records": [wording.record_summary(found, at) for at in range(len(found.records))],
            "trend": rows,
            "logbook": logbook.model_dump(mode="json"),
        },
        as_json,
        answer="\n  ".join(
            [wording.describe_history(found), *map(wording.describe_alarm, found.current_alarms[1:])]
        ),
        tables=[
            [{key: cell for key, cell in row.items() if key != "simulated"} for row in rows],
            [one.model_dump(mode="json") for one in logbook.notes],
            [{"typed limit": wording.describe_limit(one)} for one in logbook.limits],
        ],
        notes=[*wording.history_notes(found), *[SIMULATED] * found.simulated],
    )


def watch(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="Where the acquisition system writes its files.")
    ],
    rig: RigOption = None,
    model: Annotated[
        Path | None, typer.Option(metavar="CHECKPOINT", help="Give each record a verdict too.")
    ] = None,
    engine: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="By default the name of the file's subfolder, or of DIR."),
    ] = None,
    settle: Annotated[
        float, typer.Option(metavar="SECONDS", help="How long a file must be unchanged to count as complete.")
    ] = 2.0,
    once: Annotated[bool, typer.Option("--once", help="Stop when no file is left waiting.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="The lines are JSON with or without it.")] = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Import and check each record that arrives in a folder, and print a line of JSON with its alarms."""
    from diag_core.models.checkpoint import load_model
    from diag_core.workspace import watching

    loaded = load_model(model) if model else None
    with suppress(KeyboardInterrupt):
        for arrival in watching.watch(
            folder, rig=rig, model=loaded, engine=engine, settle_s=settle, once=once
        ):
            print_line(arrival.to_dict())


def stretch(
    record: Annotated[str, typer.Argument(metavar="RECORD", help="A stored record's id or name.")],
    span: Annotated[
        tuple[float, float] | None,
        typer.Option(metavar="FROM TO", help="In seconds, or with no clock in samples."),
    ] = None,
    note: Annotated[str, typer.Option(metavar="TEXT", help="What happened there.")] = "",
    leave_out: Annotated[bool, typer.Option("--leave-out", help="Leave it out of all analysis.")] = False,
    remove: Annotated[
        bool, typer.Option("--remove", help="Remove the stretches within --span, or all.")
    ] = False,
    as_json: JsonOption = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Annotate a stretch of a stored record, leave it out of all analysis, or list the record's stretches."""
    from diag_core.workspace import Workspace
    from diag_core.workspace.stretches import mark_stretch, remove_stretches, stored_stretches

    store = Workspace()
    names = store.records()["name"]
    ids = list(names.index[(names == record) | (names.index == record)])
    if len(ids) != 1:
        remedy = f"Give one of the ids {', '.join(ids)}" if ids else suggest(record, names)
        raise CrankscopeError(f"{len(ids) or 'no'} stored records are called '{record}'", remedy)
    if remove:
        found = stored_stretches(store, ids[0])
        remove_stretches(
            store, ids[0], [s for s in found if not span or span[0] <= s.start_s < s.stop_s <= span[1]]
        )
    elif span:
        mark_stretch(store, ids[0], *span, note, leave_out=leave_out)
    elif note or leave_out:
        raise CrankscopeError("no stretch is given", "Add --span FROM TO")
    rows = list(map(asdict, stored_stretches(store, ids[0])))
    answer = f"{names[ids[0]]} has {count(len(rows), 'marked stretch') if rows else 'no marked stretches'}."
    show({"id": ids[0], "stretches": rows}, as_json, answer=answer, tables=[rows])
