"""The form that writes a rig file: its engine, its valves and a row for each channel."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import streamlit as st

from diag_core.engine import PRESETS, ROLES, VALVES, Engine, Rig, Valve, rig_to_toml, valve_timing_deg
from diag_core.errors import CrankscopeError, MissingSettingError
from diag_core.quality import Finding, Suggestion, suggest_channels
from diag_core.records import Channel, Record, read_lift_table, with_rig
from diag_core.ui.page import messages, plain, workspace
from diag_core.ui.records.trace_preview import wheel_findings
from diag_core.ui.widgets import notes
from diag_core.workspace.quality_checks import require_sample_rate

_LISTS = ("integers", "numbers")


@dataclass(frozen=True)
class Field:
    label: str
    kind: Literal["integer", "number", "integers", "numbers", "text", "flag"] | tuple[Any, ...]
    """What is typed, or the options to choose from."""
    help: str | None = None
    placeholder: str = ""
    width: int = 130


def inputs(fields: dict[str, Field], start: dict[str, Any], key: str) -> dict[str, Any]:
    """Draw ``fields`` filled from ``start``, and return what each holds. `given` makes that a table."""
    return {name: _input(field, start.get(name), f"{key}:{name}") for name, field in fields.items()}


def given(values: dict[str, Any], fields: dict[str, Field]) -> dict[str, Any]:
    """The values that are not empty, with typed lists read. Call it once all is drawn, since it may raise."""
    return {
        name: _list(value, fields[name]) if name in fields and fields[name].kind in _LISTS else value
        for name, value in values.items()
        if value not in (None, "")
    }


def _input(field: Field, value: Any, key: str) -> Any:
    shared: dict[str, Any] = {"key": key, "help": field.help, "width": field.width, "persist_state": "page"}
    if field.kind == "flag":
        return st.checkbox(field.label, bool(value), **shared)
    shared["placeholder"] = field.placeholder
    if field.kind in _LISTS:
        shared["placeholder"] = f"e.g. {field.placeholder}"
    if isinstance(field.kind, tuple):
        index = field.kind.index(value) if value in field.kind else None
        return st.selectbox(field.label, field.kind, index, **shared)
    if field.kind in ("integer", "number"):
        # Only a number input that starts at None can be emptied, so its value goes in through the state.
        whole = field.kind == "integer"
        st.session_state.setdefault(key, None if value is None else int(value) if whole else float(value))
        return st.number_input(
            field.label, value=None, step=1 if whole else 1.0, format="%d" if whole else "%g", **shared
        )
    text = value or "" if field.kind == "text" else ", ".join(f"{number:.10g}" for number in value or ())
    return (st.text_input(field.label, text, **shared) or "").strip()


def _list(text: str, field: Field) -> list[float]:
    """Numbers parted by commas, spaces or dashes, as in the firing order 1-3-4-2."""
    try:
        cells = re.split(r"[\s,;]+|(?<=\d)\s*[-–]", text.strip("[] "))
        return [int(cell) if field.kind == "integers" else float(cell) for cell in cells if cell]
    except ValueError as error:
        raise CrankscopeError(
            f"'{field.label}' is '{text}'", f"Give numbers, such as {field.placeholder}"
        ) from error


_ENGINE = {
    "cylinders": Field("Cylinders", "integer", "The only figure that every rig needs.", "required", 110),
    "strokes": Field("Strokes", (4, 2), None, "4", 85),
    "firing_order": Field("Firing order", "integers", None, "1, 3, 4, 2", 170),
    "reference_cylinder": Field(
        "Reference cylinder", "integer", "Its firing TDC is drawn at 360°.", "1", 150
    ),
    "bore_mm": Field("Bore (mm)", "number", width=100),
    "stroke_mm": Field("Stroke (mm)", "number", width=100),
    "rod_mm": Field("Rod (mm)", "number", "From centre to centre.", width=100),
    "pin_offset_mm": Field("Pin offset (mm)", "number", "Positive if the downstroke lasts longer.", "0"),
    "compression_ratio": Field("Compression ratio", "number"),
    "rpm_range": Field(
        "Speed range (rpm)", "numbers", "Guides records with no crank signal.", "600, 2200", 150
    ),
    "rpm": Field("Speed (rpm)", "number", "Only for samples in crank angle, which have no clock."),
    "fuel_mj_kg": Field("Fuel (MJ/kg)", "number", "Its lower heating value, for efficiency."),
    "firing_angles_deg": Field(
        "Uneven firing (°)",
        "numbers",
        "When each cylinder fires, in firing order, from the first.",
        "0, 315",
        150,
    ),
}
_TIMING = {
    f"{valve}_{end}_deg": Field(f"{valve.capitalize()} {end}s (°)", "number")
    for valve in VALVES
    for end in ("open", "close")
}
_STROKE_START_DEG = {"intake": 0, "exhaust": 540}
_TABLE = {
    "firing_tdc_deg": Field(
        "Firing TDC in the file (°)", "number", "The file's angle at firing TDC.", "mid-cycle", 190
    ),
    "unit": Field("Lift unit in the file", ("mm", "m", "in"), None, "from the file", 150),
}


def engine_form(start: dict[str, Any], key: str) -> Callable[[], dict[str, Any]]:
    """Draw the inputs. The function returned gives the ``[engine]`` table, or raises for what is wrong."""
    with st.container(horizontal=True, vertical_alignment="bottom"):
        preset = st.selectbox(
            "Engine preset", PRESETS, None, key=f"{key}:preset", placeholder="None", width=250,
            help="Typical figures to start from. Correct them to your engine's.", persist_state="page",
        )  # fmt: skip
        if preset:
            start, key = PRESETS[preset].model_dump(exclude_defaults=True), f"{key}:{preset}"
        figures = inputs(_ENGINE, start, key)
    valves = start.get("valves", {})
    with st.expander("Valve timing and lift tables"):
        st.caption("In each cylinder's own angle, with firing TDC at 360° (180° for a two-stroke).")
        with st.container(horizontal=True):
            timing = inputs(_TIMING, valves, key)
        tables = {}
        for valve, column in zip(VALVES, st.columns(2), strict=True):
            with column:
                tables[f"{valve}_lift_mm"] = _lift_table(
                    valve, valves.get(f"{valve}_lift_mm"), figures["strokes"] or 4, f"{key}:{valve}"
                )

    def table() -> dict[str, Any]:
        for lift in tables.values():
            if isinstance(lift, CrankscopeError):
                raise lift
        if figures["cylinders"] is None:
            raise MissingSettingError(
                "the engine has no number of cylinders yet", "Give it, or choose a preset"
            )
        return given({**start, **figures, "valves": given({**valves, **timing, **tables}, {})}, _ENGINE)

    return table


def _lift_table(valve: Valve, kept: Any, strokes: int, key: str) -> Any:
    """A valve's [angle, lift] pairs from an upload, else those it had; or the error that the upload gave."""
    upload = st.file_uploader(f"{valve.capitalize()} lift table: angle and lift", key=f"{key}:file")
    if upload is None:
        keep = kept and st.checkbox(
            f"Keep its {valve} lift table of {len(kept):,} points", True, key=f"{key}:keep"
        )
        return _with_timing(valve, kept, strokes) if keep else None
    with st.container(horizontal=True):
        options = given(inputs(_TABLE, {}, key), _TABLE)
    with workspace().scratch() as scratch:
        path = scratch / f"lift{Path(upload.name).suffix}"
        path.write_bytes(upload.getvalue())
        try:
            table = read_lift_table(path, valve=valve, cycle_deg=180.0 * strokes, **options)
        except CrankscopeError as error:
            error.file = upload.name
            return error
    angle_deg, lift_mm = max(table, key=lambda point: point[1])
    st.caption(plain(f"{len(table):,} points. The lift peaks at {lift_mm:.3g} mm, at {angle_deg:.1f}°."))
    if strokes == 4 and not 0 <= angle_deg - _STROKE_START_DEG[valve] <= 180:
        st.warning(
            f"That is outside the {valve} stroke. Check where the file has its firing TDC: often at 0°."
        )
    return _with_timing(valve, table, strokes)


def _with_timing(valve: Valve, table: Any, strokes: int) -> Any:
    """Say where a lift table has the valve open and close, and return the table."""
    engine = Engine.parse({"cylinders": 1, "strokes": strokes, "valves": {f"{valve}_lift_mm": table}})
    opens_deg, closes_deg = valve_timing_deg(engine, valve)
    if opens_deg is None or closes_deg is None:
        st.warning("By this table the valve never shuts. Give its angles above.")
    else:
        st.caption(
            f"It opens at {opens_deg:.1f}° and seats at {closes_deg:.1f}°, unless you give angles above."
        )
    return table


MAX_UNUSED_ROWS = 12
"""Of a file's channels that have no role. Any other can be added by its name or column."""
_UNUSED = "not used"

_PLACE = {
    "name": Field("Name", "text", "As the file names it; or any name, if you give the column.", width=150),
    "column": Field("Column", "integer", "Counted from 1.", width=85),
    "role": Field("Role", (*ROLES, _UNUSED), width=125),
}
_KEYS = {
    "valve": Field("Valve", VALVES, width=120),
    "cylinder": Field("Cylinder", "integer", "The cylinder that the sensor sits on.", width=90),
    "unit": Field("Unit", "text", "After scale and offset.", "as in file", 90),
    "scale": Field("Scale", "number", "Units a volt.", "1", 90),
    "offset": Field("Offset", "number", "Added after scaling.", "0", 80),
    "delay_ms": Field("Delay (ms)", "number", "Travel time, removed before resampling.", width=100),
    "distance_m": Field(
        "Distance (m)", "number", "From the engine. Gives the delay: 2.9 ms a metre.", width=115
    ),
    "teeth": Field(
        "Teeth", "integer", "Positions a revolution, with the missing ones: 1 for a pulse.", width=85
    ),
    "missing": Field("Missing", "integer", "Teeth in the one gap: 2 for a 60-2 wheel.", "0", 85),
    "missing_at": Field(
        "Missing at", "integers", "Positions, for a wheel with several gaps.", "17, 34, 35", 125
    ),
    "tooth_angles_deg": Field(
        "Tooth angles (°)",
        "numbers",
        "In place of teeth, for any other wheel: each tooth's crank angle after the mark, which is at 0.",
        "0, 70, 180, 250",
        170,
    ),
    "tdc_after_mark_deg": Field(
        "TDC after mark (°)",
        "number",
        "From the pulse, or the first tooth after the gap, to a TDC of cylinder 1; on a cam, to its firing "
        "TDC. Without it this channel fixes no TDC.",
        width=150,
    ),
    "edges": Field("Edges", "flag", "The channel lists level changes, not even samples.", width=95),
    "firing_tdc_deg": Field("Firing TDC (°)", "number", "The table's angle at firing TDC."),
    "cycle_columns": Field(
        "Cycle columns", "integers", "In a table in crank angle: first, last.", "2, 61", 125
    ),
}
_SCALING = ("unit", "scale", "offset")
_USES = {
    "vibration": ("cylinder", *_SCALING, "delay_ms"),
    "sound": ("cylinder", *_SCALING, "delay_ms", "distance_m"),
    "pressure": ("cylinder", *_SCALING, "delay_ms"),
    "crank": ("teeth", "missing", "missing_at", "tooth_angles_deg", "tdc_after_mark_deg", "edges"),
    "cam": ("teeth", "tooth_angles_deg", "tdc_after_mark_deg", "edges"),
    "speed": _SCALING,
    "ignition": ("cylinder",),
    "injection": ("cylinder",),
    "valve_lift": ("valve", "cylinder", *_SCALING),
    "time": ("unit",),
    "angle": ("firing_tdc_deg",),
}


@dataclass(frozen=True)
class ChannelRow:
    values: dict[str, Any] = field(default_factory=dict)
    reason: str = ""
    """Why it was proposed."""


def proposed_rows(record: Record, suggestions: list[Suggestion]) -> list[ChannelRow]:
    rows = []
    for found in suggestions:
        if found.spec:
            rows.append(ChannelRow(found.spec.model_dump(exclude_defaults=True), found.reason))
        elif found.readings:  # only the user knows its teeth
            rows.append(ChannelRow({**_place(record.channel(found.key)), "role": "crank"}, found.reason))
    return rows + _unused_rows(record, rows)


def rig_rows(rig: Rig, record: Record | None) -> list[ChannelRow]:
    rows = [ChannelRow(spec.model_dump(exclude_defaults=True)) for spec in rig.channel]
    return rows + (_unused_rows(record, rows) if record else [])


def channel_form(rows: list[ChannelRow], key: str) -> Callable[[], list[dict[str, Any]]]:
    """Draw the rows. The function returned gives the ``[[channel]]`` tables, or raises for what is wrong."""
    added = st.session_state.get(f"{key}:added", 0)
    rows = rows + [ChannelRow()] * added
    in_angle = any(
        st.session_state.get(f"{key}:{n}:role", row.values.get("role")) == "angle"
        for n, row in enumerate(rows)
    )
    drawn = [_row(row, f"{key}:{n}", in_angle) for n, row in enumerate(rows)]
    st.button(
        "Add a channel", key=f"{key}:add", icon=":material/add:", type="tertiary",
        on_click=st.session_state.update, args=({f"{key}:added": added + 1},),
    )  # fmt: skip
    return lambda: [given(values, _KEYS) for values in drawn if values["role"] != _UNUSED]


def _row(row: ChannelRow, key: str, in_angle: bool) -> dict[str, Any]:
    start = {"role": _UNUSED, **row.values}
    with st.container(border=True, gap="xsmall"):
        with st.container(horizontal=True, vertical_alignment="bottom", gap="xsmall"):
            place = inputs(_PLACE, start, key)
            uses = [*_USES.get(place["role"], ())]
            if in_angle and "cylinder" in uses:
                uses.append("cycle_columns")
            kept = start if place["role"] == start["role"] else {}
            fields = {name: _KEYS[name] for name in _KEYS if name in uses or name in kept}
            values = inputs(fields, start, key)
        if row.reason:
            st.caption(plain(f"Proposed as {start['role']}. {row.reason}"))
    return kept | place | values


def _unused_rows(record: Record, rows: list[ChannelRow]) -> list[ChannelRow]:
    names = {str(row.values.get("name")).casefold() for row in rows}
    spans = [row.values.get("cycle_columns") or (row.values.get("column", 0),) * 2 for row in rows]
    return [
        ChannelRow(_place(c))
        for c in record.channels
        if c.key.casefold() not in names and not any(first <= c.column <= last for first, last in spans)
    ][:MAX_UNUSED_ROWS]


def _place(channel: Channel) -> dict[str, Any]:
    return {"column": channel.column} if channel.key == f"column_{channel.column}" else {"name": channel.key}


_RATE = {
    "rate_hz": Field(
        "Sample rate (Hz)", "number", "Supplies the file's rate, or replaces it.", "as in file", 160
    ),
    "step_deg": Field("Encoder step (°)", "number", "Only if an encoder clocked the samples.", width=160),
    "tdc_after_start_deg": Field(
        "TDC after start (°)", "number", "From such a file's first sample to a TDC of cylinder 1.", width=160
    ),
}


@dataclass(frozen=True)
class Filled:
    """The form's rig, or what stands in its way."""

    rig: Rig | None = None
    wired: Record | None = None
    error: CrankscopeError | None = None
    findings: Sequence[Finding] = ()
    """Where the record's signals contradict the rig's wheel."""

    def show_problems(self) -> None:
        for finding in self.findings:
            st.warning(plain(finding.message), icon=":material/warning:")
        if self.error:
            with messages():
                raise self.error


def rig_form(start: Rig | None, record: Record | None, key: str, known: Engine | None = None) -> Filled:
    """A form filled from ``start``, else with what ``record`` proposes. The rig must fit ``record``.

    It does not ask about an engine that is ``known``.
    """
    key = f"{key}:{hash(start)}"
    values = start.model_dump(exclude_defaults=True) if start else {}
    with st.container():
        engine = (lambda: known) if known else engine_form(values.get("engine", {}), f"{key}:engine")
    rows, chosen_rpm = _rows(start, record, key)
    channels = channel_form(rows, f"{key}:channel" + (f":{chosen_rpm}" if chosen_rpm else ""))
    with st.container(horizontal=True):
        rate = inputs(_RATE, values, key)
    try:
        rig = Rig.parse({**given(rate, _RATE), "engine": engine(), "channel": channels()})
        _note_tdc(rig)
        if record is None:
            return Filled(rig)
        wired = with_rig(record, rig)
        require_sample_rate(
            wired, "Give the sample rate or the encoder step above, or give a column the role time or angle"
        )
    except CrankscopeError as error:
        return Filled(error=error)
    return Filled(rig, wired, findings=wheel_findings(wired, key))


def download_rig(rig: Rig | None, key: str) -> None:
    st.download_button(
        "Download rig.toml", rig_to_toml(rig) if rig else "", "rig.toml", key=f"{key}:download",
        icon=":material/download:", type="tertiary", on_click="ignore", disabled=rig is None,
    )  # fmt: skip


def _note_tdc(rig: Rig) -> None:
    marks = [spec.tdc_after_mark_deg for spec in rig.channel if spec.role in ("crank", "cam")]
    if marks and all(mark is None for mark in marks):
        notes(["Angles will be relative until a crank channel has its TDC after mark."])


def _rows(start: Rig | None, record: Record | None, key: str) -> tuple[list[ChannelRow], float | None]:
    """The rows to start from, and the speed that the user chose where the record fits several."""
    if start and start.channel:
        return rig_rows(start, record), None
    if record is None:
        return [ChannelRow({"column": 1, "role": "vibration"})], None

    def proposed(rpm: float | None) -> list[Suggestion]:
        if f"{key}:proposed:{rpm}" not in st.session_state:
            st.session_state[f"{key}:proposed:{rpm}"] = suggest_channels(record, rpm)
        return st.session_state[f"{key}:proposed:{rpm}"]

    rpm = None
    for found in (found for found in proposed(None) if len(found.readings) > 1):
        labels = {
            r.rpm: f"{r.rpm:,.0f} rpm: {r.wheel}" if record.duration_s else r.wheel for r in found.readings
        }
        question = plain(f"'{found.key}' fits more than one speed. Which is it?")
        rpm = st.radio(
            question, list(labels), None, labels.__getitem__, key=f"{key}:reading", persist_state="page"
        )
    return proposed_rows(record, proposed(rpm)), rpm
