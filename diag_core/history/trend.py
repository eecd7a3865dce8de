"""Judging each of an engine's records against its limits."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cache, cached_property
from typing import TYPE_CHECKING, Literal, Self

import numpy as np

from diag_core.campaign.differences import Quantity, samples
from diag_core.campaign.readings import MeasuredRecord
from diag_core.campaign.table import ordered_keys
from diag_core.datasets.entry import screen_baselines
from diag_core.datasets.files import natural_key
from diag_core.errors import CrankscopeError, suggest
from diag_core.history.control_limits import Baseline
from diag_core.history.logbook import Logbook
from diag_core.history.operating_points import ENGINE, OperatingPoints, taken_at
from diag_core.indicators import all_indicators

if TYPE_CHECKING:
    import pandas as pd
    import plotly.graph_objects as go

LEARNING_RECORDS = 10
"""With no healthy period, limits are learnt from this many records at each speed."""
SUPPORTING, UNMISTAKABLE = 0.5, 2.0
"""A reading past a learnt limit is an alarm if the one before it had the first of these severities, on the same side,
or if it has the second itself. Otherwise it is a warning: a poor mount strays once, and a fault stays."""
TYPED_SCATTER = 4.0
"""Standard deviations to one unit of severity past a typed limit: about what a learnt limit allows."""
SPEEDS = ("mean_rpm", "idle_rpm")
"""Records are matched by speed, so it has only typed limits."""
ARRIVAL_ALARMS: dict[Literal["health", "model"], str] = {"health": "health_alarm", "model": "model_alarm"}
"""The conditions in which `watch` keeps the faults that the health check found, and a model's verdict of a fault."""

State = Literal["alarm", "warning", "not judged", "learning", "normal"]


@dataclass(frozen=True)
class Alarm:
    """A reading beyond its limit, or a fault that was found as the record arrived."""

    kind: Literal["learnt", "typed", "health", "model"]
    name: str
    """The indicator's key, the kinds of the health check's findings, or the model's verdict."""
    cylinder: int | None = None
    value: float | None = None
    limit: float | None = None
    expected: float | None = None
    """What a healthy record reads at this speed and load."""
    severity: float = 1.0
    """1 at the limit. It grows by 1 for each further width of the healthy scatter."""


@dataclass(frozen=True, eq=False, repr=False)
class History:
    """One engine's records in order of time, each judged against the limits at its speed and load.

    Attributes
    ----------
    logbook : Logbook
        The engine's name, notes, typed limits and healthy period.
    records : tuple of MeasuredRecord
        Those that have a date, the oldest first.
    undated : tuple of MeasuredRecord
        The others, which are left out.
    times : tuple of datetime
        When each record was taken.
    points : OperatingPoints
        Each record's speed and load.
    quantities : tuple
        Each indicator's key with its cylinder, or with None for the whole engine.
    values, expected, low, high, severity : ndarray
        (record, quantity): the readings, the healthy values, the limits, and how far the reading has gone towards a
        limit, which is at 1. NaN where there is none.
    alarmed : ndarray
        (record, quantity): whether it is an alarm. A reading past its limit that is none is a warning.
    learnt_from : ndarray
        (record,): whether limits were learnt from it.
    """

    logbook: Logbook
    records: tuple[MeasuredRecord, ...]
    undated: tuple[MeasuredRecord, ...]
    times: tuple[datetime, ...]
    points: OperatingPoints
    quantities: tuple[Quantity, ...]
    values: np.ndarray
    expected: np.ndarray
    low: np.ndarray
    high: np.ndarray
    severity: np.ndarray
    alarmed: np.ndarray
    learnt_from: np.ndarray

    @classmethod
    def of(cls, measured: Sequence[MeasuredRecord], logbook: Logbook) -> Self:
        """Judge one engine's records. Those of the same moment keep their order."""
        dated = {one: time for one in measured if (time := taken_at(one.entry))}
        records = tuple(sorted(dated, key=dated.__getitem__))
        quantities, values, stated = _matrices(records)
        history = cls(
            logbook,
            records,
            tuple(one for one in measured if one not in dated),
            tuple(dated[one] for one in records),
            OperatingPoints.of(records),
            quantities,
            values,
            *np.full((4, *values.shape), np.nan),
            np.zeros(values.shape, bool),  # type: ignore[call-arg]
            np.zeros(len(records), bool),
        )
        _learn_limits(history, stated)
        _apply_typed_limits(history, stated)
        return history

    def __repr__(self) -> str:
        return f"<History of {self.engine}: {len(self.records)} records, {self.state}>"

    @property
    def engine(self) -> str:
        """The engine's name."""
        return self.logbook.engine

    @property
    def simulated(self) -> bool:
        """Whether any record is simulated."""
        return any(one.simulated for one in self.records)

    @cached_property
    def alarms(self) -> tuple[tuple[Alarm, ...], ...]:
        """Each record's alarms, the most severe first."""
        return tuple(map(self._alarms_of, range(len(self.records))))

    @cached_property
    def latest(self) -> int | None:
        """The place of the last record that was judged. One that cannot be judged ends no alarm."""
        return next((at for at in reversed(range(len(self.records))) if self._judged(at)), None)

    @property
    def current_alarms(self) -> tuple[Alarm, ...]:
        """The alarms of the `latest` record."""
        return () if self.latest is None else self.alarms[self.latest]

    @property
    def alarm_since(self) -> datetime | None:
        """When the unbroken run of alarms began that the `latest` record belongs to."""
        since = None
        for at in filter(self._judged, reversed(range(len(self.records)))):
            if not self.alarms[at]:
                break
            since = self.times[at]
        return since

    @property
    def state(self) -> State:
        """In alarm while there are `current_alarms`, and otherwise the last record's state."""
        if self.current_alarms:
            return "alarm"
        return self.state_of(len(self.records) - 1) if self.records else "not judged"

    @property
    def worst(self) -> float:
        """The highest severity in the `latest` record."""
        if self.latest is None:
            return 0.0
        severities = [*self.severity[self.latest], *(alarm.severity for alarm in self.current_alarms)]
        return float(np.fmax.reduce(severities, initial=0))

    def state_of(self, at: int) -> State:
        """The state of the record at this place."""
        if self.alarms[at]:
            return "alarm"
        if self.warnings_of(at):
            return "warning"
        return "learning" if self.learnt_from[at] else "normal" if self._judged(at) else "not judged"

    def warnings_of(self, at: int) -> tuple[Alarm, ...]:
        """The readings of this record that are a little past a learnt limit, and that no earlier one supports."""
        return self._past_limits(at, self._warned[at])

    def column(self, indicator: str | None = None, cylinder: int | None = None) -> int:
        """The place in `quantities` that fits, and of several, the one that is nearest to an alarm."""
        keys = [key for key, _ in self.quantities]
        fitting = [
            at
            for at, (key, own) in enumerate(self.quantities)
            if indicator in (None, key) and cylinder in (None, own)
        ]
        if not fitting:
            of_cylinder = f" for cylinder {cylinder}" if cylinder else ""
            raise CrankscopeError(
                f"no record of '{self.engine}' has {indicator or 'an indicator'}{of_cylinder}",
                "Choose another cylinder"
                if indicator in keys
                else suggest(indicator or "", dict.fromkeys(keys)),
            )
        severity = np.nan_to_num(self.severity[self.latest or 0], nan=-np.inf)
        return max(fitting, key=lambda at: (severity[at], all_indicators()[keys[at]].worse != "either"))

    def trend(self, indicator: str | None = None, cylinder: int | None = None) -> "pd.DataFrame":
        """One indicator over time.

        Parameters
        ----------
        indicator : str, optional
            Its key, such as ``ivs_angle_deg``. By default the one that is nearest to an alarm.
        cylinder : int, optional
            By default the one that is nearest to an alarm.

        Returns
        -------
        pandas.DataFrame
            A row for each record that has it: ``date``, ``file``, ``indicator``, ``cylinder``, ``rpm``, ``load``,
            ``value``, ``expected``, ``low``, ``high``, ``alarm``, ``warning``, ``learnt_from`` and ``simulated``.
        """
        import pandas as pd

        at = self.column(indicator, cylinder)
        columns = {
            "date": self.times,
            "file": [one.entry.name for one in self.records],
            **dict(zip(("indicator", "cylinder"), self.quantities[at], strict=True)),
            "rpm": self.points.rpm,
            "load": self.points.load,
            "value": self.values[:, at],
            **{name: getattr(self, name)[:, at] for name in ("expected", "low", "high")},
            "alarm": self.alarmed[:, at],
            "warning": self._warned[:, at],
            "learnt_from": self.learnt_from,
            "simulated": [one.simulated for one in self.records],
        }
        return pd.DataFrame(columns).dropna(subset="value")

    def plot(self, indicator: str | None = None, cylinder: int | None = None) -> "go.Figure":
        """The `trend` with its limits, its alarms and the notes."""
        from diag_core.plots.history import trend_figure

        return trend_figure(self.trend(indicator, cylinder), self.logbook.notes)

    @cached_property
    def _warned(self) -> np.ndarray:
        """(record, quantity): the readings that are past a limit, but are no alarm."""
        return (self.severity > 1) & ~self.alarmed

    def _judged(self, at: int) -> bool:
        return bool(self.alarms[at] or np.isfinite(self.severity[at]).any())

    def _alarms_of(self, at: int) -> tuple[Alarm, ...]:
        conditions = self.records[at].entry.conditions
        alarms = [
            Alarm(kind, conditions[key], severity=UNMISTAKABLE)
            for kind, key in ARRIVAL_ALARMS.items()
            if conditions.get(key)
        ]
        return tuple(
            sorted([*alarms, *self._past_limits(at, self.alarmed[at])], key=lambda one: -one.severity)
        )

    def _past_limits(self, at: int, columns: np.ndarray) -> tuple[Alarm, ...]:
        alarms = []
        for column in np.flatnonzero(columns).tolist():
            value, low, high, expected, severity = (
                float(array[at, column])
                for array in (self.values, self.low, self.high, self.expected, self.severity)
            )
            key, cylinder = self.quantities[column]
            kind: Literal["learnt", "typed"] = "typed" if self.logbook.limit_of(key, cylinder) else "learnt"
            usual = expected if np.isfinite(expected) else None
            alarms.append(Alarm(kind, key, cylinder, value, low if value < low else high, usual, severity))
        return tuple(sorted(alarms, key=lambda alarm: -alarm.severity))


def engine_histories(measured: Sequence[MeasuredRecord], logbooks: Mapping[str, Logbook]) -> list[History]:
    """The history of each engine that the records name, the worst first."""
    by_engine = defaultdict(list)
    for one in measured:
        if name := one.entry.conditions.get(ENGINE):
            by_engine[name].append(one)
    histories = [History.of(own, logbooks.get(name, Logbook(engine=name))) for name, own in by_engine.items()]
    return sorted(histories, key=lambda one: (one.state != "alarm", -one.worst, natural_key(one.engine)))


def _matrices(records: Sequence[MeasuredRecord]) -> tuple[tuple[Quantity, ...], np.ndarray, np.ndarray]:
    """The quantities, and each record's readings of them with their stated variances."""
    found, rows, keys = samples(records), {one: at for at, one in enumerate(records)}, ordered_keys()
    quantities = tuple(sorted(found, key=lambda quantity: (keys.index(quantity[0]), quantity[1] or 0)))
    values, stated = np.full((2, len(records), len(quantities)), np.nan)
    for column, quantity in enumerate(quantities):
        places = [rows[sample.record] for sample in found[quantity]]
        values[places, column] = [sample.value for sample in found[quantity]]
        stated[places, column] = [sample.variance for sample in found[quantity]]
    return quantities, values, stated


def _learn_limits(history: History, stated: np.ndarray) -> None:
    """Fill in the learnt limits, and which records they come from.

    With no healthy period, each early record is judged by those before it, and joins them unless an alarm is on.
    """
    points, values, learnt = history.points, history.values, history.learnt_from
    indicators = [all_indicators()[key] for key, _ in history.quantities]
    any_load = np.array([one.same_at_any_load for one in indicators], bool)
    watched = np.array([one.key not in (*SPEEDS, points.load_name) for one in indicators], bool)
    worse = np.array([one.worse for one in indicators], str)
    eras, in_period, eligible = _periods(history)
    learnt[:] = in_period & eligible

    @cache
    def baseline(rows: tuple[int, ...]) -> Baseline:
        chosen = list(rows)
        return Baseline.learn(values[chosen], stated[chosen], points.load[chosen], any_load)

    last_rise, in_alarm = np.zeros(len(indicators)), {}
    for at, value in enumerate(values):
        rows = tuple(np.flatnonzero(learnt & points.alike(at) & (eras == eras[at])).tolist())
        if rows:
            count = int(np.isfinite(value[watched]).sum())
            expected, margin = np.where(
                watched, baseline(rows).predict(points.load[at], stated[at], count), np.nan
            )
            history.expected[at] = expected
            history.low[at] = np.where(worse == "higher", np.nan, expected - margin)
            history.high[at] = np.where(worse == "lower", np.nan, expected + margin)
            rise = (value - expected) / margin
            history.severity[at] = np.select(
                [worse == "higher", worse == "lower"], [rise, -rise], np.abs(rise)
            )
            needed = np.where(last_rise * np.sign(rise) > SUPPORTING, 1, UNMISTAKABLE)
            history.alarmed[at] = history.severity[at] > needed
            last_rise = np.where(np.isnan(rise), last_rise, rise)
        if np.isfinite(history.severity[at]).any():
            in_alarm[eras[at]] = history.alarmed[at].any()
        wanted = len(rows) < LEARNING_RECORDS or not baseline(rows).covers(points.load[at]).any()
        if wanted and eligible[at] and not in_period[eras == eras[at]].any():
            learnt[at] = not in_alarm.get(eras[at])


def _periods(history: History) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each record: how often learning has restarted, whether it is in the healthy period, and may be learnt."""
    logbook, days = history.logbook, [time.date() for time in history.times]
    eras = np.array([sum(note.relearn and note.day <= day for note in logbook.notes) for day in days], int)
    period = logbook.healthy
    in_period = np.array([bool(period and period[0] <= day <= period[1]) for day in days], bool)
    sound = set(map(id, screen_baselines([one.entry for one in history.records])[0]))
    eligible = [
        bool(one.readings)
        and id(one.entry) in sound
        and (within or not any(map(one.entry.conditions.get, ARRIVAL_ALARMS.values())))
        for one, within in zip(history.records, in_period, strict=True)
    ]
    return eras, in_period, np.array(eligible, bool)


def _apply_typed_limits(history: History, stated: np.ndarray) -> None:
    for column, quantity in enumerate(history.quantities):
        if typed := history.logbook.limit_of(*quantity):
            low, high = np.array([typed.low, typed.high], float)
            value = history.values[:, column]
            history.low[:, column], history.high[:, column] = low, high
            history.alarmed[:, column] = (value < low) | (value > high)
            scatter = TYPED_SCATTER * np.sqrt(stated[:, column])
            history.severity[:, column] = 1 + np.fmax(low - value, value - high) / np.where(
                scatter, scatter, 1
            )
