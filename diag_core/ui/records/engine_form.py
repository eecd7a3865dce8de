"""The part of the rig form that describes the engine and its valves."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import streamlit as st

from diag_core.engine import PRESETS, VALVES, Engine, Valve, valve_timing_deg
from diag_core.errors import CrankscopeError, MissingSettingError
from diag_core.records import read_lift_table
from diag_core.ui.page import plain, workspace
from diag_core.ui.records.fields import Field, given, inputs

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
