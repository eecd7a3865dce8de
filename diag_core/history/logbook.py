"""What a user has said about an engine: notes, typed limits, and when it was healthy."""

import math
from datetime import date
from typing import Self

from pydantic import BaseModel, ConfigDict

from diag_core.errors import CrankscopeError, suggest
from diag_core.history.operating_points import read_date
from diag_core.indicators import all_indicators

FORMAT_VERSION = 1


class LogNote(BaseModel):
    """Something that was done to an engine, such as "valves adjusted"."""

    model_config = ConfigDict(frozen=True)
    day: date
    text: str
    relearn: bool = False
    """Whether the limits are learnt again from this day on, as after an overhaul or a change of sensor."""


class Limit(BaseModel):
    """A typed limit. It replaces the learnt ones of its indicator, at every speed and load."""

    model_config = ConfigDict(frozen=True)
    indicator: str
    cylinder: int | None = None
    """None for every cylinder."""
    low: float | None = None
    high: float | None = None


class Logbook(BaseModel):
    """An engine's notes, typed limits and healthy period. Each change gives a new logbook.

    Attributes
    ----------
    engine : str
        Its name.
    notes : tuple
        Each with ``day``, ``text`` and ``relearn``, the oldest first.
    limits : tuple
        Each with ``indicator``, ``cylinder``, ``low`` and ``high``.
    healthy : tuple of date, or None
        The first and the last day of the records that limits are learnt from. None for the first records.
    format : int
        The version of the stored form.

    Examples
    --------
    >>> import crankscope as cs
    >>> logbook = cs.Logbook(engine="truck 7").with_limit("imep_cov_pct", high=5)
    >>> logbook.with_note("2026-03-14", "valves adjusted").notes[0].day
    datetime.date(2026, 3, 14)
    """

    model_config = ConfigDict(frozen=True)
    format: int = FORMAT_VERSION
    engine: str
    notes: tuple[LogNote, ...] = ()
    limits: tuple[Limit, ...] = ()
    healthy: tuple[date, date] | None = None

    def with_note(self, day: date | str, text: str, *, relearn: bool = False) -> Self:
        """Add a note. With ``relearn``, limits are learnt again from the records of that day onwards."""
        if not text.strip():
            raise CrankscopeError("the note is empty", "Say what was done")
        notes = dict.fromkeys([*self.notes, LogNote(day=_day(day), text=text.strip(), relearn=relearn)])
        return self.model_copy(update={"notes": tuple(sorted(notes, key=lambda note: note.day))})

    def without_note(self, day: date | str, text: str) -> Self:
        """Remove a note."""
        notes = tuple(note for note in self.notes if (note.day, note.text) != (_day(day), text.strip()))
        if notes == self.notes:
            raise CrankscopeError(f"there is no note '{text}' on {day}", "Give its day and its exact words")
        return self.model_copy(update={"notes": notes})

    def with_limit(
        self, indicator: str, low: float | None = None, high: float | None = None, cylinder: int | None = None
    ) -> Self:
        """Type an indicator's limits, for one cylinder or for all. With neither limit, it is learnt again."""
        if indicator not in all_indicators():
            raise CrankscopeError(
                f"there is no indicator '{indicator}'", suggest(indicator, all_indicators())
            )
        given = [limit for limit in (low, high) if limit is not None]
        if not all(map(math.isfinite, given)) or given != sorted(set(given)):
            raise CrankscopeError(
                f"the limits are {' and '.join(f'{limit:g}' for limit in given)}",
                "Give numbers, with the lower limit below the upper one",
            )
        others = [one for one in self.limits if (one.indicator, one.cylinder) != (indicator, cylinder)]
        new = [Limit(indicator=indicator, cylinder=cylinder, low=low, high=high)] if given else []
        return self.model_copy(update={"limits": (*others, *new)})

    def with_healthy_period(self, first: date | str | None, last: date | str | None = None) -> Self:
        """Learn the limits from the records of these days, or with None, from the first records."""
        period = None if first is None else (_day(first), _day(last or first))
        if period and period[0] > period[1]:
            raise CrankscopeError("the healthy period ends before it starts", "Give its first day first")
        return self.model_copy(update={"healthy": period})

    def limit_of(self, indicator: str, cylinder: int | None) -> Limit | None:
        """The cylinder's own typed limit, or else the one for all cylinders."""
        typed = {one.cylinder: one for one in self.limits if one.indicator == indicator}
        return typed.get(cylinder, typed.get(None))

    def completed_by(self, other: "Logbook") -> Self:
        """This logbook with whatever only ``other`` has."""
        limits = {(one.indicator, one.cylinder): one for one in (*other.limits, *self.limits)}
        notes = sorted(dict.fromkeys([*self.notes, *other.notes]), key=lambda note: note.day)
        healthy = self.healthy or other.healthy
        return self.model_copy(
            update={"notes": tuple(notes), "limits": tuple(limits.values()), "healthy": healthy}
        )


def _day(day: date | str) -> date:
    if (found := read_date(str(day))) is None:
        raise CrankscopeError(f"'{day}' is not a date", "Write it as 2026-03-14")
    return found.date()
