"""The form that writes a rig file: a row for each channel, below the engine's form."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import streamlit as st

from diag_core.engine import ROLES, VALVES, Engine, Rig, rig_to_toml
from diag_core.errors import CrankscopeError
from diag_core.quality import Finding, Suggestion, suggest_channels
from diag_core.records import Channel, Record, with_rig
from diag_core.ui.page import messages, plain
from diag_core.ui.records.engine_form import engine_form
from diag_core.ui.records.fields import Field, given, inputs
from diag_core.ui.records.trace_preview import wheel_findings
from diag_core.ui.widgets import notes
from diag_core.workspace.quality_checks import require_sample_rate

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
