"""One spelling for each label, acquisition and condition: ``Car1`` beside ``car1`` makes no new class or fold."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from decimal import Decimal
from typing import TYPE_CHECKING
from unicodedata import normalize

if TYPE_CHECKING:
    from diag_core.datasets.entry import Entry

HEALTHY_LABELS = ("healthy", "normal", "no")
_NUMBER = re.compile(
    r"([+-]?[0-9]+(?:\.[0-9]*|,(?![0-9]{3}(?![0-9]))[0-9]+)?(?:e[+-][0-9]{1,2})?) ?%?([a-z°/]*)"
)
"""With a decimal point or comma, and any unit. ``1,500`` could be either of two numbers, so it stays text."""


def value_key(text: str) -> str:
    """Equal for texts that differ only in letter case, spacing, or the way that a number is written."""
    key = " ".join(normalize("NFKC", text).casefold().split())
    match = _NUMBER.fullmatch(key)
    return format(Decimal(match[1].replace(",", ".")).normalize() + 0, "f") + match[2] if match else key


def label_key(label: str) -> str:
    """`value_key`, under which the usual names for healthy are equal too, as are ``a+b`` and ``b + a``."""
    key = "+".join(sorted(map(value_key, parts if all(parts := label.strip().split("+")) else [label])))
    return HEALTHY_LABELS[0] if key in HEALTHY_LABELS else key


class Speller:
    """Gives each text the spelling in which it first met the same thing."""

    def __init__(self) -> None:
        self._first: dict[tuple[str, ...], str] = {}

    def label(self, text: str) -> str:
        return self._first.setdefault(("label", label_key(text)), text)

    def acquisition(self, text: str) -> str:
        return self._first.setdefault(("acquisition", text.casefold().strip()), text)

    def conditions(self, conditions: Mapping[str, str]) -> dict[str, str]:
        spelt = {}
        for given, value in conditions.items():
            name = self._first.setdefault(("condition", value_key(given)), given)
            spelt[name] = self._first.setdefault(("value", name, value_key(value)), value)
        return spelt

    def entries(self, entries: Iterable["Entry"]) -> list["Entry"]:
        return [
            replace(
                entry,
                label=self.label(entry.label),
                acquisition=self.acquisition(entry.acquisition),
                conditions=self.conditions(entry.conditions),
            )
            for entry in entries
        ]
