"""The form that writes a rig file."""

from dataclasses import dataclass

import streamlit as st

from diag_core.engine import Rig, rig_to_toml
from diag_core.errors import CrankscopeError
from diag_core.records import Record, wire
from diag_core.ui.page import messages
from diag_core.ui.records.channel_form import ChannelRow, channel_form, proposed_rows, rig_rows
from diag_core.ui.records.engine_form import engine_form
from diag_core.ui.records.fields import Field, given, inputs
from diag_core.ui.widgets import notes
from diag_core.workspace.examining import require_clock

_RATE = {
    "rate_hz": Field(
        "Sample rate (Hz)", "number", "Supplies the file's rate, or replaces it.", "as in file", 160
    )
}


@dataclass(frozen=True)
class Filled:
    """The form's rig, or what stands in its way."""

    rig: Rig | None = None
    wired: Record | None = None
    error: CrankscopeError | None = None

    def show_error(self) -> None:
        if self.error:
            with messages():
                raise self.error


def rig_form(start: Rig | None, record: Record | None, key: str) -> Filled:
    """A form filled from ``start``, else with what ``record`` proposes. The rig must fit ``record``."""
    key = f"{key}:{hash(start)}"
    values = start.model_dump(exclude_defaults=True) if start else {}
    engine = engine_form(values.get("engine", {}), f"{key}:engine")
    channels = channel_form(_rows(start, record, key), f"{key}:channel")
    rate = inputs(_RATE, values, key)
    try:
        rig = Rig.parse({**given(rate, _RATE), "engine": engine(), "channel": channels()})
        _note_tdc(rig)
        if record is None:
            return Filled(rig)
        wired = wire(record, rig)
        require_clock(wired, "Give the sample rate above, or give a column the role time or angle")
    except CrankscopeError as error:
        return Filled(error=error)
    return Filled(rig, wired)


def download_rig(rig: Rig | None, key: str) -> None:
    st.download_button(
        "Download rig.toml", rig_to_toml(rig) if rig else "", "rig.toml", key=f"{key}:download",
        icon=":material/download:", type="tertiary", on_click="ignore", disabled=rig is None,
    )  # fmt: skip


def _note_tdc(rig: Rig) -> None:
    marks = [spec.tdc_after_mark_deg for spec in rig.channel if spec.role in ("crank", "cam")]
    if marks and all(mark is None for mark in marks):
        notes(["Angles will be relative until a crank channel has its TDC after mark."])


def _rows(start: Rig | None, record: Record | None, key: str) -> list[ChannelRow]:
    if start and start.channel:
        return rig_rows(start, record)
    if record is None:
        return [ChannelRow({"column": 1, "role": "vibration"})]
    if f"{key}:proposed" not in st.session_state:
        st.session_state[f"{key}:proposed"] = proposed_rows(record)
    return st.session_state[f"{key}:proposed"]
