"""The parts of the Studies page: the form that writes a study file, and a finished study's results."""

import pandas as pd
import streamlit as st

from diag_core.engine.schema import parse_toml
from diag_core.errors import CrankscopeError, about
from diag_core.evaluation.options import HOLD_OUT, MAX_EPOCHS, MAX_SEEDS, MAX_TRIALS
from diag_core.files import decode
from diag_core.models import all_models
from diag_core.sharing import current_sharing
from diag_core.studies import Study, StudyResult, ready_studies, tables
from diag_core.studies.report import study_figures, study_report
from diag_core.studies.run_store import RunStore
from diag_core.studies.study_file import FORMAT_VERSION, Noise, noise_name
from diag_core.ui.page import plain, workspace
from diag_core.ui.scorecard_view import show_scorecard
from diag_core.ui.train_form import split_titles
from diag_core.ui.widgets import answer, chart, choose, notes, table

_OWN = "own"
_LEVELS = ["clean", *map(str, range(-12, 13, 4)), "20"]
_AUGMENT = {None: "Under the BiGRUT protocol", True: "Always", False: "Never"}
_DEFAULT_AXES = {"snr_db": "clean", "test_snr_db": (), "sensors": "all", "per_class": "all", "profile": False}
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


def starting_study() -> Study:
    ready = ready_studies()
    titles = {name: study.title for name, study in ready.items()} | {_OWN: "A study file of your own"}
    name = choose(
        "Start from", list(titles), key="ready", default="separate-acquisitions", describe=titles.__getitem__
    )
    if name != _OWN:
        st.caption(plain(ready[name].about))
        return ready[name]
    if not (upload := st.file_uploader("Study file", "toml", max_upload_size=5)):
        st.stop()
    with about(upload.name):
        return Study.parse(parse_toml(decode(upload.getvalue())[0], FORMAT_VERSION))


def edit_study(start: Study, records: pd.DataFrame, conditions: pd.DataFrame) -> Study:
    """``start`` as the user changes it, on ``records``."""
    splits = split_titles(records, conditions)
    held = [name for name in splits if name.startswith(HOLD_OUT)] or ["acquisition"]
    usable = list(dict.fromkeys(split if split in splits else held[0] for split in start.splits))
    models = {spec.name: spec.title for spec in all_models()}
    left, right = st.columns(2)
    changes = {
        "models": left.multiselect(
            "Models", list(models), [m for m in start.models if m in models], models.__getitem__
        ),
        "splits": right.multiselect("Splits", list(splits), usable, splits.__getitem__),
    }
    with st.container(horizontal=True):
        numbers = {
            "seeds": st.number_input("Seeds", 1, MAX_SEEDS, start.seeds),
            "epochs": st.number_input("Epochs", 1, MAX_EPOCHS, start.epochs, placeholder="As published"),
            "trials": st.number_input("Tuning trials", 0, MAX_TRIALS, start.trials),
            "each": st.selectbox(
                "Each value apart", names := list(conditions), names.index(start.each) if start.each in names else None,
                placeholder="All together",
            ),
        }  # fmt: skip
    with st.expander("Noise, sensors and training size", expanded=start.changed(**_DEFAULT_AXES) != start):
        left, right = st.columns(2)
        with left:
            snr_db = _noises("SNR in training (dB)", start.snr_db, "Clean") or ["clean"]
            test_snr_db = _noises("SNR in the test (dB)", start.test_snr_db, "As in training")
            augment = st.selectbox(
                "Noisy copies", list(_AUGMENT), list(_AUGMENT).index(start.augment), _AUGMENT.__getitem__
            )
        with right:
            sensors = st.multiselect("Sensors", ["all", "vibration", "sound"], start.sensors) or ["all"]
            sizes = list(map(str, start.per_class))
            per_class = st.multiselect(
                "Training windows a class",
                dict.fromkeys(["all", "5", "10", "20", "50", *sizes]),
                sizes,
                accept_new_options=True,
            )
            profile = st.checkbox("Measure memory and CPU latency", start.profile)
    if not all(changes.values()):
        raise CrankscopeError("a study needs a model and a split", "Choose at least one of each")
    return start.changed(
        **changes, **numbers, snr_db=snr_db, test_snr_db=test_snr_db, augment=augment, sensors=sensors,
        per_class=per_class or ["all"], profile=profile, manifest=None, records=list(records.index),
    )  # fmt: skip


def choose_scheduler() -> str | None:
    """Any address; on a shared server, one of those that its owner has named."""
    sharing = current_sharing()
    chosen = st.selectbox(
        "Dask scheduler",
        sharing.schedulers if sharing else (),
        None,
        placeholder="None: run on this machine",
        accept_new_options=not sharing,
        help="Type an address, such as tcp://127.0.0.1:8786." if not sharing else None,
    )
    # Streamlit passes on whatever a browser sends.
    return None if sharing and chosen not in sharing.schedulers else chosen


def _noises(label: str, start: tuple[Noise, ...], placeholder: str) -> list[Noise | str]:
    known = {noise_name(noise): noise for noise in start}
    names = st.multiselect(
        label,
        dict.fromkeys([*_LEVELS, *known]),
        list(known),
        placeholder=placeholder,
        accept_new_options=True,
    )
    return [known.get(name, name) for name in names]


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
