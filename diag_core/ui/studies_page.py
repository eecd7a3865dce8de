"""A finished study's results on the Studies page."""

import streamlit as st

from diag_core.studies import StudyResult, tables
from diag_core.studies.report import study_figures, study_report
from diag_core.studies.run_store import RunStore
from diag_core.ui.page import workspace
from diag_core.ui.scorecard_view import show_scorecard
from diag_core.ui.widgets import answer, chart, choose, notes, table

_TABLES = {
    "scores": ("Scores", tables.summary_table),
    "folds": ("By fold", tables.fold_table),
    "tests": ("Paired tests", tables.comparison_table),
    "cost": ("Time and size", tables.cost_table),
    "runs": ("Every run", tables.run_table),
}
_TITLES = {
    "accuracy": "Accuracy",
    **{key: title for key, (title, _) in _TABLES.items()},
    "cell": "One cell in full",
}


def show_results() -> None:
    names = RunStore(workspace()).result_names()
    if not names:
        st.info("No study has finished yet. Set one up under New study.")
        return
    with st.container(horizontal=True, vertical_alignment="bottom"):
        name = choose("Study", names, key="study")
        result, headline = _opened(name)
        st.download_button(
            "Download the report", lambda: study_report(result), f"{name}.html", on_click="ignore"
        )
    answer(headline, simulated=result.simulated)
    notes(result.cautions)
    shown = choose("Show", list(_TITLES), key="table", describe=_TITLES.__getitem__, buttons=True)
    if shown == "accuracy":
        for axis, figure in study_figures(result).items():
            chart(figure, f"accuracy-by-{axis}")
        st.caption("Accuracy in percent, ± its standard deviation over seeds.")
        table(tables.side_by_side(result), f"{name}-accuracy", latex=True)
    elif shown == "cell":
        cells = {result.name(cell): cell for cell in result.cells}
        show_scorecard(
            cells[choose("Cell", list(cells), key="cell", default=result.name(result.best))].scorecard, name
        )
    else:
        if shown == "tests":
            st.caption("Paired t-tests. The p-values are corrected for all pairs of models together (Holm).")
        rows = _TABLES[shown][1](result)
        printed = tables.as_printed(rows) if shown in ("scores", "folds") else rows
        table(printed, f"{name}-{shown}", latex=True, numbers=rows)


@st.cache_resource(max_entries=4, show_spinner="Opening the study")
def _opened(name: str) -> tuple[StudyResult, str]:
    result = RunStore(workspace()).result(name)
    return result, tables.headline(result)
