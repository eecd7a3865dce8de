"""The parts of the Explain page: choosing what to explain, and the views of an explanation."""

from contextlib import suppress

import pandas as pd
import streamlit as st

from diag_core.cache import cache_key
from diag_core.errors import CrankscopeError
from diag_core.explain import METHODS, Explanation, Map, explain_record, wording
from diag_core.explain.maps import LAYER_METHODS
from diag_core.models.model import ModelCard
from diag_core.plots import explanation as figures
from diag_core.records import Record
from diag_core.reports.explanation import explanation_sections, explanation_title
from diag_core.reports.html import html_report
from diag_core.signals import Cycles
from diag_core.ui.model_picker import describe_model, loaded
from diag_core.ui.page import messages, plain, workspace
from diag_core.ui.pickers import aligned, pick_cylinder, record_key
from diag_core.ui.widgets import answer, chart, chart_with_data, choose, download_name, notes, table
from diag_core.ui.zoom import stepped_chart
from diag_core.workspace.model_store import StoredModel

_PERCENT = (
    "Share",
    "Low",
    "High",
    "Chance",
    "Probability left",
    "Map share",
    "Map chance",
    "Part of the evidence",
)
_FORMATS = {name: st.column_config.NumberColumn(format="percent", step=0.001) for name in _PERCENT} | {
    "Fall in log-odds": st.column_config.NumberColumn(format="%.2f")
}


def first_record(records: pd.DataFrame, card: ModelCard) -> str | None:
    """The last record of a fault that the model knows, since a healthy one has little to show."""
    known = records[records["label"].isin(set(card.classes) - {card.healthy})]
    return None if known.empty else known.index[-1]


def pick_classes(card: ModelCard) -> tuple[str | None, str | None]:
    """The class to explain, and the one to set it against. None leaves each to the explanation."""
    label = choose(
        "Evidence for", ["", *card.classes], key="class", describe=lambda name: name or "The closest class"
    )
    others = [name for name in card.classes if name != label]
    usual = "Healthy, or all" if card.healthy else "All others"
    against = choose("Rather than", ["", *others], key="against", describe=lambda name: name or usual)
    return label or None, against or None


def pick_method(found: Explanation) -> tuple[str, str | None]:
    probe = found.question.probe
    method = choose("Method", probe.methods, key="method", describe=METHODS.__getitem__, width=210)
    layers = probe.layers if method in LAYER_METHODS else ()
    return method, choose("Layer", layers, key="layer", width=120) if len(layers) > 1 else None


def pick_events(found: Explanation) -> int | None:
    """The cylinder whose events to shade: at first, that of the leading event."""
    if found.cycles is None:
        return None
    return pick_cylinder(found.cycles, default=found.leading.cylinder if found.leading else None)


def explained(model: StoredModel, record_id: str, label: str | None, against: str | None) -> Explanation:
    record = workspace().open_record(record_id)
    given: Record | Cycles = record
    with suppress(*() if model.card.input.in_angle else (CrankscopeError,)):
        given = aligned(record_id)
    key = cache_key([model.key, record_key(record_id, record), label, against])
    return _explained(key, model, given, label, against)


@st.cache_resource(max_entries=16, show_spinner="Replacing each event in turn")
def _explained(
    key: str, _model: StoredModel, _given: Record | Cycles, label: str | None, against: str | None
) -> Explanation:
    found = explain_record(loaded(_model), _given, label=label, against=against)
    found.removal  # noqa: B018 (computed under the spinner)
    return found


def lead_with_answer(found: Explanation) -> None:
    answer(wording.headline(found), simulated=found.simulated)
    st.markdown(plain(wording.details(found)))
    for caution in wording.cautions(found):
        st.warning(plain(caution), icon=":material/warning:")


def overlay_view(found: Explanation) -> None:
    unit = found.question.unit
    with st.container(horizontal=True):
        shown = _picked_map(found)
        maps = {"mean": "Mean", "one": f"This {unit}"}
        mean = choose("Map", list(maps), key="map", describe=maps.__getitem__, buttons=True) == "mean"
        numbers = found.window_numbers[shown.index].tolist()
        number = choose(f"{unit.capitalize()} (of {found.window_count})", numbers, key="cycle", width=140)
        cylinder = pick_events(found)
    _describe_map(found, shown)
    stepped_chart(
        figures.overlay_figure(found, shown, numbers.index(number), mean=mean, cylinder=cylinder), "overlay"
    )
    if folded := found.folded(shown):
        chart_with_data(figures.folded_figure(found, shown, folded, cylinder), "folded")
    notes([f"The map is drawn over {unit} {number}, from grey for none to red for the most."])


def shares_view(found: Explanation, model_name: str) -> None:
    with st.container(horizontal=True):
        shown = _picked_map(found)
    _describe_map(found, shown)
    for column, shares, by in zip(
        st.columns(2), (found.removal.shares, shown.shares), ("removal", shown.title), strict=True
    ):
        with column:
            chart(figures.shares_figure(found, shares, by), f"shares-by-{by}")
    table(found.to_frame(shown), "explanation", height=320, column_config=_FORMATS)
    st.download_button(
        "Download the report",
        lambda: html_report(
            explanation_title(found),
            explanation_sections(found, shown, model_name),
            simulated=found.simulated,
        ),
        download_name("explanation.html"),
        icon=":material/download:",
        on_click="ignore",
    )
    notes(
        ["A share counts only if its fall holds in three swaps of four. Low and high bound its 95% interval."]
    )


def tests_view(found: Explanation) -> None:
    with st.container(horizontal=True):
        shown = _picked_map(found)
    _describe_map(found, shown)
    with st.spinner("Deleting in turn, and randomising the weights"):
        sentences = [wording.deletion_sentence(found, shown), wording.randomised_sentence(found, shown)]
    st.markdown("\n\n".join(map(plain, sentences)))
    left, right = st.columns(2)
    with left:
        if curves := found.deletion(shown):
            chart_with_data(figures.deletion_figure(found, shown, curves), "deletion")
    with right:
        table(pd.DataFrame(wording.sensor_rows(found)), "sensors", column_config=_FORMATS)


def gallery_view(found: Explanation) -> None:
    keys = [channel.key for channel in found.question.channels]
    with st.container(horizontal=True):
        method, layer = pick_method(found)
        sensor = keys.index(choose("Sensor", keys, key="sensor", buttons=True))
        cylinder = pick_events(found) if found.question.spec.in_angle else None
    with st.spinner("Mapping each class"):
        maps = found.gallery(method, layer)
    chart_with_data(figures.gallery_figure(found, maps, sensor, cylinder), "gallery")
    notes(
        [
            f"Each row is a training {found.question.unit} that the checkpoint keeps, under the map of its own class."
        ]
    )


def attention_view(found: Explanation) -> None:
    attention, (left, right) = found.attention, st.columns(2)
    if attention.channel_weights:
        with left:
            st.caption("MCAM: the mean weight of each channel after each block.")
            chart(figures.channel_weights_figure(found, attention), "channel-weights")
    if attention.matrix is not None:
        with right:
            st.caption(
                "CMCD: each query's attention. A column's mean is that class's uncalibrated probability."
            )
            chart(figures.matrix_figure(found, attention.matrix), "cmcd-matrix")
    if "attention" in found.question.probe.methods:
        notes(["The temporal weights are a method of the overlay."])


def two_models_view(
    found: Explanation,
    model: StoredModel,
    models: dict[str, StoredModel],
    record_id: str,
    classes: tuple[str | None, str | None],
) -> None:
    """Each model under its default map. The second is asked about the same ``classes``, if it knows them."""
    names = [name for name in models if name != model.id]
    with st.container(horizontal=True):
        second = models[
            choose(
                "Second model", names, key="second", describe=lambda n: describe_model(models[n]), width=380
            )
        ]
        cylinder = pick_events(found)
    asked = [name if name in second.card.classes else None for name in classes]
    columns = st.columns(2)
    for column, each in zip(columns, (model, second), strict=True):
        with column, messages():
            own = found if each is model else explained(each, record_id, *asked)
            with st.spinner("Mapping"):
                shown = own.map()
            st.markdown(f"**{plain(describe_model(each))}**, by {shown.title}")
            chart(figures.overlay_figure(own, shown, cylinder=cylinder), f"overlay-{each.id}")
            lead_with_answer(own)


def _picked_map(found: Explanation) -> Map:
    choice = pick_method(found)
    with st.spinner("Mapping"):
        return found.map(*choice)


def _describe_map(found: Explanation, shown: Map) -> None:
    sentence = plain(wording.map_sentence(found, shown))
    if shown.empty or found.agrees(shown):
        st.caption(sentence)
    else:
        st.info(sentence, icon=":material/compare_arrows:")
