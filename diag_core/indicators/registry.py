"""What an indicator is, and measuring all of them on one record."""

import importlib
import pkgutil
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Literal, Self, TypeVar

import numpy as np

from diag_core.errors import CrankscopeError
from diag_core.records import Record, with_conditions
from diag_core.signals import Cycles, align

T = TypeVar("T")
Group = Literal["operating", "combustion", "events", "orders", "health"]


@dataclass(frozen=True)
class Indicator:
    key: str
    """Its name in tables and JSON, with its unit, such as ``imep_net_bar``."""
    title: str
    unit: str
    group: Group
    worse: Literal["higher", "lower", "either"] = "either"
    """The direction in which a change is a sign of a fault."""
    repeatability: float = 0.0
    """The standard deviation between healthy acquisitions at one operating point, with the sensors remounted."""
    ordinary: tuple[float, float] | None = None
    """The range of ordinary engines, where that is known."""
    repeatability_pct: float = 0.0
    """A further part of `repeatability` that is in proportion to the value, such as a sensor's gain."""
    same_at_any_load: bool = False
    """Whether a healthy engine reads the same at every load, so that records of any load can be compared."""
    period: float | None = None
    """For an angle around a circle: values this far apart are the same."""

    def remount_error(self, value: float) -> float:
        """The standard deviation between healthy acquisitions that read about ``value``. 0 where it is not known."""
        return float(np.hypot(self.repeatability, self.repeatability_pct / 100 * value))


@dataclass(frozen=True)
class Reading:
    """An indicator's value on one record."""

    key: str
    value: float
    cylinder: int | str | None = None
    """Its number, or its letter where angles are relative. None for the whole engine."""
    standard_error: float = 0.0
    """From the scatter within the record."""
    by_cycle: np.ndarray | None = field(default=None, compare=False, repr=False)
    """(cycle,): each cycle's own value, or NaN. The readings of one cylinder cover the same cycles."""
    remount_error: float | None = None
    """Replaces the indicator's own, where that depends on this record's sensors or angle reference."""

    @classmethod
    def of_cycles(cls, key: str, values: np.ndarray, cylinder: int | str | None = None) -> Self:
        """The mean of ``values`` (cycle,) with its standard error. NaN is passed over, unless all are NaN."""
        known = values[np.isfinite(values)]
        error = float(known.std(ddof=1) / np.sqrt(len(known))) if len(known) > 1 else 0.0
        return cls(key, float(known.mean()) if len(known) else np.nan, cylinder, error, values)


@dataclass(frozen=True, eq=False)
class Subject:
    """A record that is being measured. It keeps the analyses that several indicators share."""

    record: Record
    conditions: Mapping[str, str] = field(default_factory=dict)
    """From its manifest or its workspace, such as ``torque_nm``."""
    rpm: float | None = None
    """With no rig: a rough speed, where the signals fit several."""
    _analyses: dict[Callable[..., Any], Any] = field(default_factory=dict, init=False, repr=False)

    def __post_init__(self) -> None:
        if self.conditions:
            object.__setattr__(self, "record", with_conditions(self.record, self.conditions))

    def analysis(self, analyse: "Callable[[Subject], T]") -> T:
        """``analyse(self)``, computed once. A refusal is kept too, and raised for every caller."""
        if analyse not in self._analyses:
            try:
                self._analyses[analyse] = analyse(self)
            except CrankscopeError as error:
                self._analyses[analyse] = error
        if isinstance(found := self._analyses[analyse], CrankscopeError):
            raise found
        return found

    @property
    def wired(self) -> Record:
        """The record with its channels' roles: from its rig, or where it has none, as aligning it proposes."""
        return self.record if self.record.rig else self.cycles.record

    @property
    def cycles(self) -> Cycles:
        return self.analysis(_aligned)


def _aligned(subject: Subject) -> Cycles:
    return align(subject.record, rpm=subject.rpm)


@dataclass(frozen=True)
class Measurement:
    readings: tuple[Reading, ...]
    unmeasured: Mapping[str, CrankscopeError]
    """Why an indicator has no reading, by its key."""


Measure = Callable[[Subject], Iterable[Reading]]
_MEASURES: dict[Measure, tuple[Indicator, ...]] = {}


def measures(*indicators: Indicator) -> Callable[[Measure], Measure]:
    """Register a function that gives the readings of ``indicators``.

    Where the record lacks what they need, it raises a `CrankscopeError` that says so, before any costly work.
    """

    def register(measure: Measure) -> Measure:
        _MEASURES[measure] = indicators
        return measure

    return register


def all_indicators() -> dict[str, Indicator]:
    """Every indicator by its key."""
    return {one.key: one for indicators in _registered().values() for one in indicators}


def measure_record(subject: Subject, groups: Collection[Group] | None = None) -> Measurement:
    """The readings of every indicator in ``groups``, or in all of them, that the record allows."""
    readings: list[Reading] = []
    unmeasured: dict[str, CrankscopeError] = {}
    for measure, indicators in _registered().items():
        if keys := [one.key for one in indicators if groups is None or one.group in groups]:
            try:
                readings += [reading for reading in measure(subject) if reading.key in keys]
            except CrankscopeError as error:
                unmeasured |= dict.fromkeys(keys, error)
    return Measurement(tuple(readings), unmeasured)


@cache
def _import_definitions() -> None:
    package = importlib.import_module(__package__)
    for module in pkgutil.iter_modules(package.__path__, f"{__package__}."):
        importlib.import_module(module.name)


def _registered() -> dict[Measure, tuple[Indicator, ...]]:
    """In the order of their modules' names, whichever was imported first."""
    _import_definitions()
    return dict(sorted(_MEASURES.items(), key=lambda item: item[0].__module__))
