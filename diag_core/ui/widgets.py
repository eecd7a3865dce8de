"""Answers, figures, tables, and choices that live in the URL."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar, cast

import streamlit as st

from diag_core.errors import MissingSettingError, check_range
from diag_core.ui.links import NOTHING
from diag_core.ui.page import SHOWN_RECORD, plain

if TYPE_CHECKING:
    import pandas as pd
    import plotly.graph_objects as go

T = TypeVar("T")
N = TypeVar("N", int, float)
_LARGEST = {int: 2**53, float: float("inf")}
"""What a browser's number box can hold."""


def answer(sentence: str, *, simulated: bool = False) -> None:
    """The sentence that a view leads with."""
    st.markdown(f"##### {plain(sentence)}{' :violet-badge[Simulated]' if simulated else ''}", anchors=False)


def notes(sentences: Iterable[str]) -> None:
    for sentence in sentences:
        st.caption(f":material/info: {plain(sentence)}")


def download_name(name: str) -> str:
    """``name`` after that of the record which the page shows, if it shows one."""
    stem = re.sub(r"\.\w+$", "", st.session_state.get(SHOWN_RECORD, ""))
    stem = re.sub(r"[^\w.-]+", "_", stem).strip("._")
    return f"{stem[-80:]}-{name}" if stem else name


def chart(figure: "go.Figure", name: str, *, config: dict[str, Any] | None = None, **options: Any) -> Any:
    """A figure whose camera button saves ``name``.png. The name must be unique on its page."""
    config = {
        "displaylogo": False,
        "toImageButtonOptions": {"filename": download_name(name), "scale": 2},
        **(config or {}),
    }
    return st.plotly_chart(figure, key=f"chart:{name}", config=config, **options)


def download(
    rows: "pd.DataFrame | Callable[[], pd.DataFrame]", name: str, label: str = "Download CSV"
) -> None:
    """A button that saves ``name``.csv. A function is called only on a click."""

    def content() -> bytes:
        from diag_core.reports import table_to_csv

        return table_to_csv(rows() if callable(rows) else rows)

    st.download_button(
        label, content, download_name(f"{name}.csv"), "text/csv", key=f"csv:{name}", icon=":material/download:",
        type="tertiary", on_click="ignore",
    )  # fmt: skip


def download_figure_data(figure: "go.Figure", name: str) -> None:
    from diag_core.plots.export import figure_table

    download(lambda: figure_table(figure), f"{name}-data", "Download the figure's data")


def chart_with_data(figure: "go.Figure", name: str) -> None:
    """A `chart`, and a button that saves the numbers in it."""
    chart(figure, name)
    download_figure_data(figure, name)


def table(
    rows: "pd.DataFrame",
    name: str,
    *,
    latex: bool = False,
    numbers: "pd.DataFrame | None" = None,
    **options: Any,
) -> Any:
    """A table with its download. The name must be unique on its page.

    Where ``rows`` hold numbers as text, the CSV has ``numbers`` instead.
    """
    shown = st.dataframe(rows, hide_index=not any(rows.index.names), key=f"table:{name}", **options)
    with st.container(horizontal=True):
        download(rows if numbers is None else numbers, name)
        if latex:
            from diag_core.reports import table_to_latex

            st.download_button(
                "Download LaTeX", lambda: table_to_latex(rows), f"{name}.tex", key=f"tex:{name}",
                icon=":material/download:", type="tertiary", on_click="ignore",
            )  # fmt: skip
    return shown


def choose(
    label: str,
    options: Sequence[T],
    *,
    key: str,
    default: T | None = None,
    describe: Callable[[T], str] = str,
    buttons: bool = False,
    **settings: Any,
) -> T:
    """One of ``options``, kept in the URL as ``key``: in a select box, or as a row of buttons."""
    by_text = {str(option): option for option in options}
    fallback = str(default) if str(default) in by_text else next(iter(by_text))
    wanted = st.query_params.get(key)
    bound = _bind(key, wanted if wanted in by_text else fallback)
    if buttons:
        text = st.segmented_control(
            label,
            list(by_text),
            format_func=lambda t: plain(describe(by_text[t])),
            required=True,
            wrap=True,
            **bound,
            **settings,
        )
    else:
        text = st.selectbox(
            label, list(by_text), format_func=lambda t: describe(by_text[t]), **bound, **settings
        )
    return by_text[text or fallback]


def choose_in_detail(names: dict[str, str], suspect: str | None) -> str:
    """Which record of a batch to show in full. It starts at the ``suspect``, if there is one."""
    return choose(
        "In detail", list(names), key="record", default=suspect, describe=names.__getitem__, width=480
    )


def choose_several(
    label: str,
    options: Sequence[T],
    *,
    key: str,
    default: Sequence[T] = (),
    describe: Callable[[T], str] = str,
    required: bool = False,
    **settings: Any,
) -> list[T]:
    """Any of ``options``, kept in the URL as ``key``. It starts as ``default``, and stays empty once emptied.

    If it is ``required`` and empty, the view ends by asking for a choice.
    """
    by_text: dict[str, Any] = {str(option): option for option in options}
    given = dict.fromkeys(st.query_params.get_all(key))
    if settings.get("accept_new_options"):
        by_text |= {text: text for text in given if text not in (*by_text, NOTHING)}
    wanted = [text for text in given if text in by_text]
    if not wanted and NOTHING not in given:
        wanted = list(map(str, default))
    bound = _bind(key, wanted[: settings.get("max_selections")])
    chosen = st.multiselect(
        label,
        list(by_text),
        format_func=lambda t: describe(by_text[t]) if t in by_text else t,
        wrap=True,
        **bound,
        **settings,
    )
    if required and not chosen:
        raise MissingSettingError(f"nothing is chosen under {label}", "Choose at least one")
    return [by_text.get(text, text) for text in chosen]


def choose_text(label: str, *, key: str, **settings: Any) -> str:
    """A line of text, kept in the URL as ``key``."""
    return st.text_input(label, **_bind(key, st.query_params.get(key, "")), **settings) or ""


def choose_position(label: str, count: int, *, key: str, **settings: Any) -> int:
    """An index below ``count``, shown and kept in the URL as a number from 1."""
    wanted = st.query_params.get(key, "")
    bound = _bind(key, min(max(int(wanted), 1), count) if wanted.isdecimal() else 1)
    return int(st.number_input(f"{label} (of {count})", 1, count, **bound, **settings)) - 1


def choose_range(
    label: str, limits: tuple[int, int], *, key: str, default: tuple[int, int] | None = None, **settings: Any
) -> tuple[int, int]:
    """Two whole numbers within ``limits``, on a slider, kept in the URL as ``key``."""
    wanted = sorted(int(text) for text in st.query_params.get_all(key) if text.isdecimal())
    fits = len(wanted) == 2 and limits[0] <= wanted[0] <= limits[1]
    bound = _bind(key, (wanted[0], min(wanted[1], limits[1])) if fits else default or limits)
    return cast(tuple[int, int], st.slider(label, limits[0], limits[1], **bound, **settings))


def choose_number(
    label: str, limits: tuple[float, float], *, key: str, default: float | None = None, **settings: Any
) -> float | None:
    """A number within ``limits``, kept in the URL as ``key``. With no default the box may be left empty."""
    return _number(float, label, limits, key, default, settings)


def choose_count(
    label: str, limits: tuple[int, int], *, key: str, default: int | None = None, **settings: Any
) -> int | None:
    """Like `choose_number`, for a whole number."""
    return _number(int, label, limits, key, default, {"step": 1, **settings})


def _number(
    kind: type[N], label: str, limits: tuple[N, N], key: str, default: N | None, settings: dict[str, Any]
) -> N | None:
    """The limits are checked here. A box that has them itself shows a number past them, but sends the last one."""
    text = st.query_params.get(key, "")
    try:
        wanted = None if text == NOTHING else kind(text)
    except ValueError:
        wanted = default
    if wanted is not None and not abs(wanted) < _LARGEST[kind]:
        wanted = default
    number = st.number_input(label, value=None, **_bind(key, wanted), **settings)
    if number is None:
        return None
    check_range(label, number, *limits)
    return kind(number)


def switch(label: str, *, key: str, default: bool = False, **settings: Any) -> bool:
    """On or off, kept in the URL as ``key``."""
    return st.toggle(label, **_bind(key, st.query_params.get(key, str(default)) == "True"), **settings)


def url_choices() -> dict[str, list[str]]:
    """Every choice in the URL, for a link that keeps them."""
    return {key: st.query_params.get_all(key) for key in st.query_params}


def _bind(key: str, value: Any) -> dict[str, Any]:
    """Give a widget its value, and the arguments with which it writes a change to the URL."""
    state = f"url:{key}"
    st.session_state[state] = value

    def write() -> None:
        chosen = st.session_state[state]
        st.query_params[key] = NOTHING if chosen is None or chosen == [] else chosen

    return {"key": state, "on_change": write}
