"""The form of the Studies page. It shows a study, changes only what the user changes, and lives in the URL."""

from pathlib import Path
from typing import Any

import pandas as pd
import streamlit as st

from diag_core.engine.schema import parse_toml
from diag_core.errors import CrankscopeError, MissingSettingError, about
from diag_core.evaluation.options import HOLD_OUT, MAX_EPOCHS, MAX_SEEDS, MAX_TRIALS
from diag_core.files import decode
from diag_core.models import all_models, get_model
from diag_core.sharing import current_sharing
from diag_core.studies import Study, ready_studies
from diag_core.studies.study_file import FORMAT_VERSION, Noise, noise_name
from diag_core.ui.page import plain, workspace
from diag_core.ui.pickers import select_records
from diag_core.ui.train_form import PROTOCOL_TITLES, split_titles
from diag_core.ui.widgets import choose, choose_count, choose_several, choose_text, notes, switch

_OWN = "own"
_UPLOADED = "studies:uploaded"
_LEVELS = ["clean", *map(str, range(-12, 13, 4)), "20"]
_SENSORS = ["all", "vibration", "sound", "pressure"]
_AUGMENT = {None: "Under the BiGRUT protocol", True: "Always", False: "Never"}
_COMPARE = {"best": "Each against the best", "all": "Every pair"}
_FOLDED = {"snr_db", "test_snr_db", "sensors", "per_class", "profile", "compare"}
_FILE_ONLY = {"only", "window_s", "rate_hz", "fft_size", "low_hz", "high_hz"}


def study_form() -> Study:
    """The study that the form shows. One that cannot run as shown raises, and is never mended unasked."""
    start, tag = _starting_study()
    source, splits, columns = _choose_records(start, tag)
    changes = _main_choices(start, tag, splits, columns)
    with st.expander("Noise, sensors, training size and tests", expanded=bool(_given(start, _FOLDED))):
        changes |= _further_choices(start, tag)
    notes(f"Also from the file: {key} = {value}" for key, value in _given(start, _FILE_ONLY).items())
    title, description = start.title, start.about
    if (held := _held_out(changes["splits"])) != _held_out(start.splits) and _held_out(start.splits):
        # The title of a study that holds out a condition names that condition.
        title, description = f"Held out: {', '.join(held)}" if held else "Study", ""
    title = choose_text("Title of the report", key=f"{tag}-title", placeholder=title) or title
    _require_runnable(changes, splits, columns)
    return start.changed(**source, **changes, title=title, about=description)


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
        key="studies:scheduler",
        persist_state="session",
    )
    # Streamlit passes on whatever a browser sends.
    return None if sharing and chosen not in sharing.schedulers else chosen


def _starting_study() -> tuple[Study, str]:
    """The study to start from, and the prefix of the URL keys that hold the user's changes to it."""
    ready = ready_studies()
    titles = {name: study.title for name, study in ready.items()} | {_OWN: "A study file of your own"}
    name = choose(
        "Start from", list(titles), key="ready", default="separate-acquisitions", describe=titles.__getitem__
    )
    if name != _OWN:
        st.caption(plain(ready[name].about))
        return ready[name], name
    if upload := st.file_uploader("Study file", "toml", max_upload_size=5):
        st.session_state[_UPLOADED] = upload  # the box forgets its file when another view is shown
    elif upload := st.session_state.get(_UPLOADED):
        st.caption(plain(f"Using {upload.name}. Upload another file to replace it."))
    else:
        st.stop()
    with about(upload.name):
        study = Study.parse(parse_toml(decode(upload.getvalue())[0], FORMAT_VERSION))
        return study.changed(models=[get_model(model).name for model in study.models]), upload.file_id[:8]


def _choose_records(start: Study, tag: str) -> tuple[dict[str, Any], dict[str, str], list[str]]:
    """The keys that name the records, the titles of the splits that they allow, and their conditions."""
    sources = {"file": "Those that the file names", "here": "Choose them here"}
    named = (start.manifest or start.records) and (
        choose("Records", list(sources), key=f"{tag}-from", describe=sources.__getitem__, buttons=True)
        == "file"
    )
    if named and start.manifest:
        return _manifest_choices(start, Path(start.manifest))
    records, conditions = _named_records(start.records) if named else select_records("study")
    if records.empty:
        raise MissingSettingError("no record passes these filters", "Take one of them off")
    source = {"manifest": None, "records": list(records.index)}
    return source, split_titles(records, conditions), list(conditions)


def _manifest_choices(start: Study, path: Path) -> tuple[dict[str, Any], dict[str, str], list[str]]:
    """The manifest is read only when the runs are counted, so the study's own conditions are taken on trust."""
    if current_sharing() or not path.is_absolute():
        raise MissingSettingError(
            f"the manifest '{path}' cannot be reached from an uploaded study",
            "Import it on the Records page and choose its records here, or run the file with `crankscope study`",
        )
    st.caption(plain(f"The records in {path}"))
    held = {HOLD_OUT + name: f"Each {name} in turn" for name in _held_out(start.splits)}
    return (
        {},
        {"acquisition": "Whole acquisitions", **held, **PROTOCOL_TITLES},
        [start.each] if start.each else [],
    )


def _named_records(ids: tuple[str, ...]) -> tuple[pd.DataFrame, pd.DataFrame]:
    records = workspace().records()
    if absent := [key for key in ids if key not in records.index]:
        raise MissingSettingError(
            f"this workspace lacks {len(absent)} of the {len(ids)} records that the file names",
            "Import or restore them, or choose the records here",
        )
    records, conditions = records.loc[list(ids)], workspace().conditions().loc[list(ids)]
    with st.expander(f"{len(records)} records"):
        st.dataframe(records[["name", "label", "acquisition"]], hide_index=True)
    return records, conditions.loc[:, (conditions != "").all()]


def _main_choices(start: Study, tag: str, splits: dict[str, str], columns: list[str]) -> dict[str, Any]:
    models = {spec.name: spec.title for spec in all_models()}
    wanted = [_spelt_as_in(splits, split) for split in start.splits]
    each = _spelt_as_in(dict.fromkeys(columns), start.each or "")
    chosen: dict[str, Any] = {}
    left, right = st.columns(2)
    with left:
        chosen["models"] = choose_several(
            "Models", list(models), key=f"{tag}-models", default=start.models, describe=models.__getitem__
        )
    with right:
        chosen["splits"] = choose_several(
            "Splits", [*splits, *wanted], key=f"{tag}-splits", default=wanted,
            describe=lambda split: splits.get(split, f"Each {split.removeprefix(HOLD_OUT)} in turn (not possible)"),
        )  # fmt: skip
    with st.container(horizontal=True):
        return chosen | {
            "seeds": choose_count("Seeds", (1, MAX_SEEDS), key=f"{tag}-seeds", default=start.seeds, placeholder="1")
            or 1,
            "epochs": choose_count(
                "Epochs", (1, MAX_EPOCHS), key=f"{tag}-epochs", default=start.epochs, placeholder="As published"
            ),
            "trials": choose_count("Tuning trials", (0, MAX_TRIALS), key=f"{tag}-trials", default=start.trials) or 0,
            "each": choose(
                "Each value apart", ["", *columns, each], key=f"{tag}-each", default=each,
                describe=lambda name: name or "All together",
            ) or None,
        }  # fmt: skip


def _further_choices(start: Study, tag: str) -> dict[str, Any]:
    left, right = st.columns(2)
    with left:
        chosen: dict[str, Any] = {
            "snr_db": _noises("SNR in training (dB)", start.snr_db, f"{tag}-snr", "Clean") or ["clean"],
            "test_snr_db": _noises("SNR in the test (dB)", start.test_snr_db, f"{tag}-test-snr", "As in training"),
            "augment": choose(
                "Noisy copies", list(_AUGMENT), key=f"{tag}-augment", default=start.augment,
                describe=_AUGMENT.__getitem__,
            ),
        }  # fmt: skip
    with right:
        sizes = list(map(str, start.per_class))
        chosen |= {
            "sensors": choose_several(
                "Sensors", _SENSORS, key=f"{tag}-sensors", default=start.sensors, placeholder="All"
            ) or ["all"],
            "per_class": choose_several(
                "Training windows a class", ["all", "5", "10", "20", "50", *sizes], key=f"{tag}-sizes",
                default=sizes, accept_new_options=True, placeholder="All",
            ) or ["all"],
            "compare": choose(
                "Paired tests", list(_COMPARE), key=f"{tag}-compare", default=start.compare,
                describe=_COMPARE.__getitem__,
            ),
        }  # fmt: skip
    profile = switch("Measure memory and CPU latency", key=f"{tag}-profile", default=start.profile)
    return chosen | {"profile": profile}


def _noises(label: str, start: tuple[Noise, ...], key: str, placeholder: str) -> list[Noise | str]:
    known = {noise_name(noise): noise for noise in start}
    names = choose_several(
        label,
        [*_LEVELS, *known],
        key=key,
        default=list(known),
        placeholder=placeholder,
        accept_new_options=True,
    )
    return [known.get(name, name) for name in names]


def _require_runnable(changes: dict[str, Any], splits: dict[str, str], columns: list[str]) -> None:
    if not (changes["models"] and changes["splits"]):
        raise MissingSettingError("a study needs a model and a split", "Choose at least one of each")
    if absent := _held_out([split for split in changes["splits"] if split not in splits]):
        raise MissingSettingError(
            f"this study holds out each {absent[0]}, but these records have no condition '{absent[0]}' with two values",
            "Which condition tells them apart? Put it in its place under Splits, or add it on the Records page",
        )
    if changes["each"] and changes["each"] not in columns:
        raise CrankscopeError(
            f"these records have no condition '{changes['each']}'", "Choose another under Each value apart"
        )


def _held_out(splits: tuple[str, ...] | list[str]) -> list[str]:
    return [split.removeprefix(HOLD_OUT).casefold() for split in splits if split.startswith(HOLD_OUT)]


def _spelt_as_in(names: dict[str, Any], name: str) -> str:
    return next((known for known in names if known.casefold() == name.casefold()), name)


def _given(study: Study, keys: set[str]) -> dict[str, Any]:
    return study.model_dump(mode="json", include=keys, exclude_defaults=True)
