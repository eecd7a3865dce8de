"""What a check is: it reads indicators, and gives findings, a sentence and a picture.

To add one, put a function under `checks` in a new module of this package. `idle.py` is the shortest example.
"""

import importlib
import pkgutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Literal, get_args

import numpy as np

from diag_core.indicators import Subject

Kind = Literal["misfire", "compression", "knock", "tick", "unsteady", "tone"]
"""From the most serious to the least."""
Severity = Literal["fault", "notice"]


@dataclass(frozen=True)
class Finding:
    """Something that ordinary engines do not show.

    Attributes
    ----------
    kind : str
        ``misfire``, ``compression``, ``knock``, ``tick``, ``unsteady`` or ``tone``.
    severity : str
        ``fault`` if the engine is not running as it should, or ``notice`` for what is worth a look.
    message : str
        What was found and what to do about it, for people.
    values : mapping
        The figures behind it, each named with its unit.
    cylinder : int or str, optional
        Its number where TDC is known, or a letter in firing order.
    """

    kind: Kind
    severity: Severity
    message: str
    values: Mapping[str, Any] = field(default_factory=dict)
    cylinder: int | str | None = None


@dataclass(frozen=True, eq=False)
class Series:
    name: str
    x: np.ndarray | Sequence[Any]
    y: np.ndarray | Sequence[float]
    """NaN breaks a line."""
    style: Literal["line", "bars", "points"] = "line"
    stands_out: bool = False
    """Whether it is what a finding points at."""


@dataclass(frozen=True, eq=False)
class Picture:
    """A figure as data, which `plots.health` draws."""

    x_title: str
    y_title: str
    series: tuple[Series, ...]
    ordinary: tuple[float, float] | None = None
    """The range of ordinary engines, as a band across the picture."""
    limit: float | None = None
    """The height beyond which there is a finding."""
    in_angle: bool = False
    """Whether x is the crank angle over one cycle. Then `x_title` is not used."""


@dataclass(frozen=True, eq=False)
class Outcome:
    """What one check saw."""

    summary: str
    """What was measured, in a sentence, whether or not anything was found."""
    findings: tuple[Finding, ...] = ()
    pictures: tuple[Picture, ...] = ()


@dataclass(frozen=True)
class Check:
    title: str
    kinds: tuple[Kind, ...]
    """What it can find."""
    run: Callable[[Subject], Outcome]


_CHECKS: list[Check] = []


def checks(
    title: str, *kinds: Kind
) -> Callable[[Callable[[Subject], Outcome]], Callable[[Subject], Outcome]]:
    """Register a function as the check ``title``, which looks for findings of ``kinds``.

    Where the record lacks what it needs, it raises a `CrankscopeError` that says so, before any costly work.
    """

    def register(run: Callable[[Subject], Outcome]) -> Callable[[Subject], Outcome]:
        _CHECKS.append(Check(title, kinds, run))
        return run

    return register


@cache
def all_checks() -> tuple[Check, ...]:
    """Every check, those for the most serious kinds first."""
    package = importlib.import_module(__package__)
    for module in pkgutil.iter_modules(package.__path__, f"{__package__}."):
        importlib.import_module(module.name)
    return tuple(sorted(_CHECKS, key=lambda check: (min(map(seriousness, check.kinds)), check.title)))


def seriousness(kind: Kind) -> int:
    """0 for the most serious kind."""
    return get_args(Kind).index(kind)
