"""Choosing one record or many, and aligning a record once for all pages."""

import copy

import pandas as pd
import streamlit as st

from diag_core.cache import cache_key
from diag_core.errors import CrankscopeError
from diag_core.records import Record
from diag_core.records.stretches import ANNOTATED, LEFT_OUT
from diag_core.signals import Cycles, align
from diag_core.signals.anchor import TDC_AT
from diag_core.ui.job_panel import progress_bar
from diag_core.ui.page import SHOWN_RECORD, nothing_yet, plain, workspace
from diag_core.ui.widgets import choose, choose_several

_ORIGINS = {False: "Real", True: "Simulated"}


def stored_records() -> pd.DataFrame:
    """The workspace's records. With none, the page ends by pointing to Records."""
    records = workspace().records()
    if records.empty:
        nothing_yet("There are no records yet.", "Records", "Upload records, or load the simulated demo")
    return records


def record_names(records: pd.DataFrame) -> dict[str, str]:
    """What to call each record in a list, by id. No two are called the same."""
    names = records["name"] + records["label"].fillna("").map(lambda label: f" · {label}" if label else "")
    names = names.mask(names.duplicated(keep=False), names + " · " + records.index.astype(str))
    return names.to_dict()


def pick_record(records: pd.DataFrame, *, default: str | None = None, lacking: str = "") -> str:
    """The id of one of ``records``. The choice is in the URL, and follows the user from page to page.

    If the user's record is not among them, the page says what it is ``lacking``, and other pages keep it.
    """
    names = record_names(records)
    wanted = st.query_params.get("record") or st.session_state.get("last_record")
    chosen = choose(
        "Record",
        list(names),
        key="record",
        default=wanted if wanted in names else default,
        describe=names.__getitem__,
    )
    if wanted not in (None, chosen) and (name := workspace().records()["name"].get(wanted)):
        st.caption(plain(f"{name} has no {lacking}, so another record is shown."))
    else:
        st.session_state["last_record"] = st.query_params["record"] = chosen
    st.session_state[SHOWN_RECORD] = records.loc[chosen, "name"]
    return chosen


def pick_cylinder(cycles: Cycles, *, allow_all: bool = True, default: int | None = None) -> int | None:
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


def record_key(record_id: str, record: Record) -> str:
    """The cache key of a stored record. Its id is the hash of its file, and its name appears in messages."""
    return cache_key([record_id, record.name, record.rig, record.conditions])


def aligned(record_id: str) -> Cycles:
    """A stored record in crank angle. It is aligned, or refused, again only when its rig or conditions change."""
    record = workspace().open_record(record_id)
    outcome = _alignment(record_key(record_id, record))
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
def _alignment(key: str) -> list[Cycles | CrankscopeError]:
    """An empty slot for `aligned` to fill. Aligning in here would make Streamlit replay the progress bar."""
    return []


def select_records(purpose: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The labelled records that pass the user's filters, and the conditions that all of them have.

    Real and simulated records are never mixed. Each ``purpose`` has its own ticks.
    """
    records = stored_records().query("label != ''")
    if records.empty:
        nothing_yet("No record has a label yet.", "Records", "Label the records")
    if records["simulated"].nunique() > 1:
        origin = choose(
            "Records", list(_ORIGINS), key="simulated", describe=_ORIGINS.__getitem__, buttons=True
        )
        records = records[records["simulated"] == origin]
    conditions = workspace().conditions().loc[records.index]
    conditions = conditions.drop(columns=[TDC_AT, LEFT_OUT, ANNOTATED], errors="ignore")
    filters = pd.concat([records[["label", "rig"]], conditions], axis=1)
    kept = pd.Series(True, records.index)
    with st.container(horizontal=True):
        for name, column in filters.items():
            if column.nunique() > 1:
                values = choose_several(
                    plain(str(name).capitalize()), list(column.unique()), key=f"only_{name}", placeholder="All",
                    describe=lambda value: value or "(none)",
                )  # fmt: skip
                kept &= column.isin(values or column)
    records = records[kept]
    with st.expander(_summary(records), key="chosen-records"):
        shown = pd.concat([records[["name", "label", "acquisition", "duration_s"]], conditions[kept]], axis=1)
        st.caption("Tick records to use only those.")
        ticked = _ticked(shown, purpose)
    if ticked:
        records = records.loc[ticked]
        st.caption(f"Ticked: {_summary(records)}")
    conditions = conditions.loc[records.index]
    return records, conditions.loc[:, (conditions != "").all()]


def _ticked(rows: pd.DataFrame, purpose: str) -> list[str]:
    """Draw ``rows``, and return the ids of the ticked ones. A tick stays with its record when a filter changes."""
    ids, key = rows.index, f"ticks:{cache_key(rows.index)}"
    kept: set[str] = st.session_state.setdefault(f"ticked:{purpose}", set())

    def remember() -> None:
        kept.difference_update(ids)
        kept.update(ids[st.session_state[key].selection.rows])

    places = [place for place, record_id in enumerate(ids) if record_id in kept]
    st.dataframe(
        rows, key=key, hide_index=True, on_select=remember, selection_default={"selection": {"rows": places}}
    )
    return list(ids[places])


def _summary(records: pd.DataFrame) -> str:
    return (
        f"{len(records)} {'simulated ' if records['simulated'].any() else ''}records: "
        f"{records['label'].nunique()} classes, {records['acquisition'].nunique()} acquisitions, "
        f"{records['duration_s'].sum():.0f} s"
    )
