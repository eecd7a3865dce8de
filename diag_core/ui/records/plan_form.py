"""The form in which the user says what the columns of an Excel test plan mean."""

import streamlit as st

from diag_core.datasets.plan_columns import MEANINGS, proposed_columns
from diag_core.datasets.plan_sheet import Plan
from diag_core.errors import CrankscopeError
from diag_core.ui.page import plain
from diag_core.ui.widgets import answer
from diag_core.workspace.uploads import Batch

CONDITION, IGNORED = "condition", ""
TITLES = {
    CONDITION: "A plain condition",
    IGNORED: "Ignore it",
    **{key: one.title for key, one in MEANINGS.items()},
}
EXAMPLES = 3


def plan_form(batch: Batch, key: str) -> Batch | None:
    """``batch`` as its test plan lists it, or as it is if it has none. None while the meanings cannot be used."""
    if not batch.listing.plans:
        return batch
    plan, key = batch.listing.plans[0], f"{key}:plan"
    answer(f"{plan.path.name} is a test plan of {len(plan.rows):,} rows. Check what its columns mean.")
    proposed = proposed_columns(plan)
    with st.container(horizontal=True):
        columns = {
            heading: _pick_meaning(plan, heading, meaning, key) for heading, meaning in proposed.items()
        }
    if others := [heading for heading in plan.headings if heading not in proposed]:
        with st.expander(f"Other columns ({len(others)})"), st.container(horizontal=True):
            columns |= {heading: _pick_meaning(plan, heading, CONDITION, key) for heading in others}
    columns = {heading: meaning for heading, meaning in columns.items() if meaning != CONDITION}
    kept = st.session_state.get("plan:listed")
    if not kept or (kept.scratch, kept.columns) != (batch.scratch, columns):
        try:
            kept = st.session_state["plan:listed"] = batch.with_columns(columns)
        except CrankscopeError as error:
            st.warning(plain(error), icon=":material/warning:")
            return None
    return kept


def _pick_meaning(plan: Plan, heading: str, meaning: str, key: str) -> str:
    examples = ", ".join(list(dict.fromkeys(plan.cells(heading)))[:EXAMPLES])
    with st.container(width=285, gap=None):
        chosen = st.selectbox(
            plain(heading),
            list(TITLES),
            list(TITLES).index(meaning),
            TITLES.__getitem__,
            key=f"{key}:{heading}",
            persist_state="page",
        )
        st.caption(plain(examples or "empty"))
    return chosen
