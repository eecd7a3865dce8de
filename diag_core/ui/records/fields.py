"""A form's inputs, described as data: drawing them, and reading what was typed."""

import re
from dataclasses import dataclass
from typing import Any, Literal

import streamlit as st

from diag_core.errors import CrankscopeError

_LISTS = ("integers", "numbers")


@dataclass(frozen=True)
class Field:
    label: str
    kind: Literal["integer", "number", "integers", "numbers", "text", "flag"] | tuple[Any, ...]
    """What is typed, or the options to choose from."""
    help: str | None = None
    placeholder: str = ""
    width: int = 130


def inputs(fields: dict[str, Field], start: dict[str, Any], key: str) -> dict[str, Any]:
    """Draw ``fields`` filled from ``start``, and return what each holds. `given` makes that a table."""
    return {name: _input(field, start.get(name), f"{key}:{name}") for name, field in fields.items()}


def given(values: dict[str, Any], fields: dict[str, Field]) -> dict[str, Any]:
    """The values that are not empty, with typed lists read. Call it once all is drawn, since it may raise."""
    return {
        name: _list(value, fields[name]) if name in fields and fields[name].kind in _LISTS else value
        for name, value in values.items()
        if value not in (None, "")
    }


def _input(field: Field, value: Any, key: str) -> Any:
    shared: dict[str, Any] = {"key": key, "help": field.help, "width": field.width, "persist_state": "page"}
    if field.kind == "flag":
        return st.checkbox(field.label, bool(value), **shared)
    shared["placeholder"] = field.placeholder
    if field.kind in _LISTS:
        shared["placeholder"] = f"e.g. {field.placeholder}"
    if isinstance(field.kind, tuple):
        index = field.kind.index(value) if value in field.kind else None
        return st.selectbox(field.label, field.kind, index, **shared)
    if field.kind in ("integer", "number"):
        # Only a number input that starts at None can be emptied, so its value goes in through the state.
        whole = field.kind == "integer"
        st.session_state.setdefault(key, None if value is None else int(value) if whole else float(value))
        return st.number_input(
            field.label, value=None, step=1 if whole else 1.0, format="%d" if whole else "%g", **shared
        )
    text = value or "" if field.kind == "text" else ", ".join(f"{number:.10g}" for number in value or ())
    return (st.text_input(field.label, text, **shared) or "").strip()


def _list(text: str, field: Field) -> list[float]:
    """Numbers parted by commas, spaces or dashes, as in the firing order 1-3-4-2."""
    try:
        cells = re.split(r"[\s,;]+|(?<=\d)\s*[-–]", text.strip("[] "))
        return [int(cell) if field.kind == "integers" else float(cell) for cell in cells if cell]
    except ValueError as error:
        raise CrankscopeError(
            f"'{field.label}' is '{text}'", f"Give numbers, such as {field.placeholder}"
        ) from error
