"""The base of every table in a rig or study file: immutable, strict about keys, and plain about what is wrong."""

import re
import tomllib
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from pydantic_core import ErrorDetails

from diag_core.errors import CrankscopeError, suggest
from diag_core.words import count

_KINDS_OF_VALUE = {
    "int": "Give a whole number",
    "bool": "Give true or false",
    "string": "Give text in quotes",
    "float": "Give a number",
    "finite": "Give a finite number",
    **dict.fromkeys(
        ("tuple", "list"), "Give a list in square brackets, or start each table of a list with [[name]]"
    ),
    **dict.fromkeys(("model", "dict"), "Give a table that starts with [name]"),
}


class Table(BaseModel):
    """A TOML table. Keys may be in any letter case; an unknown one is an error that suggests another."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        values: dict[str, Any] = {}
        for key, value in given.items():
            name = key.strip().lower()
            if name not in cls.model_fields:
                raise CrankscopeError(f"unknown key '{key}' {_place(cls)}", _remedy(name, cls))
            if name in values:
                raise CrankscopeError(f"'{name}' is given twice {_place(cls)}", "Keep one of them")
            values[name] = value
        return values

    @classmethod
    def parse(cls, values: dict[str, Any]) -> Self:
        """Build from plain values, raising a `CrankscopeError` for the first that is wrong."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            first = error.errors()[0]
            key = " ".join(f"#{at + 1}" if isinstance(at, int) else at for at in first["loc"])
            if first["type"] == "missing":
                raise CrankscopeError(f"'{key}' is missing", "Add it to the file") from error
            raise CrankscopeError(f"'{key}' is {first['input']!r}", _allowed(first)) from error

    def changed(self, **changes: Any) -> Self:
        """A validated copy with some values replaced."""
        return self.parse({**self.model_dump(exclude_defaults=True), **changes})


def parse_toml(text: str, version: int) -> dict[str, Any]:
    """The values in TOML ``text``, without its ``format`` key, which must equal ``version`` if it is given."""
    try:
        values = tomllib.loads("\n".join(text.replace("\u00a0", " ").splitlines()))
    except (ValueError, RecursionError) as error:
        raise CrankscopeError(
            f"this is not valid TOML: {error}",
            "Correct that line; decimals take a point, and text takes straight quotes",
        ) from error
    if (given := values.pop("format", version)) not in (version, str(version)):
        raise CrankscopeError(
            f"the file has format {given!r}, and this version reads format {version}", "Upgrade Crankscope"
        )
    return values


def _allowed(error: ErrorDetails) -> str:
    """What to give in place of a wrong value, without the validator's own terms."""
    kind = error["type"].partition("_")[0]
    if kind in ("too", "string") and error["type"].endswith(("short", "long")):
        limit = error["ctx"].get("min_length") or error["ctx"]["max_length"]
        items = "value" if kind == "too" else "letter"
        return f"Give at {'least' if error['type'].endswith('short') else 'most'} {count(limit, items)}"
    return _KINDS_OF_VALUE.get(kind) or re.sub(r"^(Input|Value) should be", "It must be", error["msg"])


def _place(table: type[Table]) -> str:
    return str(table.model_config.get("title"))


def _remedy(name: str, table: type[Table]) -> str:
    for other in Table.__subclasses__():
        if name in other.model_fields and other.__module__.split(".")[1] == table.__module__.split(".")[1]:
            return f"It belongs {_place(other)}"
    return suggest(name, table.model_fields)
