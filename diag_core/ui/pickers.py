"""Choosing a record, and opening it once for all pages."""

import copy
from typing import TYPE_CHECKING

import streamlit as st

from diag_core.errors import CrankscopeError
from diag_core.ui.jobs import progress_bar
from diag_core.ui.page import nothing_yet, workspace
from diag_core.ui.widgets import choose

if TYPE_CHECKING:
    import pandas as pd

    from diag_core.signals.cycles import Cycles


def stored_records() -> "pd.DataFrame":
    """The workspace's records. With none, the page ends by pointing to Records."""
    records = workspace().records()
    if records.empty:
        nothing_yet("There are no records yet.", "Records", "Upload records, or load the simulated demo")
    return records


def record_names(records: "pd.DataFrame") -> dict[str, str]:
    """What to call each record in a list, by id. No two are called the same."""
    names = records["name"] + records["label"].fillna("").map(lambda label: f" · {label}" if label else "")
    names = names.mask(names.duplicated(keep=False), names + " · " + records.index.astype(str))
    return names.to_dict()


def pick_record(records: "pd.DataFrame", *, default: str | None = None) -> str:
    """The id of one of ``records``. The choice is in the URL, and follows the user from page to page."""
    names = record_names(records)
    last = st.session_state.get("last_record")
    chosen = choose(
        "Record",
        list(names),
        key="record",
        default=last if last in names else default,
        describe=names.__getitem__,
    )
    st.session_state["last_record"] = st.query_params["record"] = chosen
    return chosen


def pick_cylinder(cycles: "Cycles", *, allow_all: bool = True, default: int | None = None) -> int | None:
    """The cylinder whose events to mark, or None for all. There is a choice only where TDC is known."""
    engine = cycles.engine
    if not (cycles.absolute and engine.firing_known and engine.cylinders > 1):
        return engine.reference_cylinder
    options = [*engine.cylinder_numbers, *([None] if allow_all else [])]
    return choose(
        "Cylinder",
        options,
        key="cylinder",
        default=default or engine.reference_cylinder,
        describe=lambda n: str(n or "All"),
        width=100,
    )


def aligned(record_id: str) -> "Cycles":
    """A stored record in crank angle. It is aligned, or refused, again only when its rig changes."""
    from diag_core.signals import align

    record = workspace().open_record(record_id)
    outcome = _alignment(record_id, record.name, record.rig.model_dump_json() if record.rig else "")
    if not outcome:
        try:
            with progress_bar() as progress:
                outcome.append(align(record, progress=progress))
        except CrankscopeError as error:
            outcome.append(copy.copy(error))  # a copy keeps no traceback, and so no arrays
    if isinstance(outcome[0], CrankscopeError):
        raise copy.copy(outcome[0])
    return outcome[0]


@st.cache_resource(max_entries=32, show_spinner=False)
def _alignment(record_id: str, name: str, rig_json: str) -> "list[Cycles | CrankscopeError]":
    """A place for one outcome. The work stays outside, since Streamlit would replay its progress bar."""
    return []
