"""When each of an engine's records was taken, and at what speed and load."""

import re
from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, time
from typing import Self

import numpy as np

from diag_core.campaign.matching import SAME_SPEED, speed_rpm
from diag_core.campaign.readings import MeasuredRecord
from diag_core.campaign.settings import LOADS
from diag_core.datasets.entry import Entry
from diag_core.diagnosis.diagnosis import day_in
from diag_core.engine.conditions import condition_number
from diag_core.errors import CrankscopeError

DATE, ENGINE = "date", "engine"
"""Conditions: when a record was taken, and of which engine."""
SAME_LOAD = 0.05
"""Loads within this fraction of the highest count as one."""
HELD = ("spark_deg", "injection_deg", "compression_ratio")
"""Settings that must be equal in records that are compared."""
_DAY_FIRST = re.compile(r"(?<![\d.])(\d\d?)\.(\d\d?)\.(\d{4})(?!\d)")


def taken_at(entry: Entry) -> datetime | None:
    """From the condition `DATE`, or else the file's name. 03/04/2026 could be either month, so it is not read."""
    return read_date(entry.conditions.get(DATE, "")) or read_date(entry.name)


def read_date(text: str) -> datetime | None:
    """A date such as 2026-03-14 or 14.03.2026, with any time of day, or else the first such day within ``text``."""
    iso = _DAY_FIRST.sub(lambda day: f"{day[3]}-{day[2]:0>2}-{day[1]:0>2}", text.strip())
    with suppress(ValueError):
        return datetime.fromisoformat(iso.replace("/", "-")).replace(tzinfo=None)
    day = day_in(iso)
    return datetime.combine(day, time()) if day else None


@dataclass(frozen=True, eq=False)
class OperatingPoints:
    """The speed and load of each record. What is not known is NaN."""

    rpm: np.ndarray
    load: np.ndarray
    load_name: str | None
    """The condition or the indicator that stands for the load: the one of `LOADS` that the most records have."""
    settings: np.ndarray
    """A number that is equal where the `HELD` settings are, and a load that is given in words."""

    @classmethod
    def of(cls, records: Sequence[MeasuredRecord]) -> Self:
        loads = {name: np.array([_load(one, name) for one in records], float) for name in LOADS}
        name = max(loads, key=lambda name: np.isfinite(loads[name]).sum())
        codes: dict[Hashable, int] = {}
        settings = np.array([codes.setdefault(_settings(one.entry), len(codes)) for one in records])
        known = np.isfinite(loads[name]).any()
        return cls(np.array(list(map(speed_rpm, records))), loads[name], name if known else None, settings)

    def alike(self, at: int) -> np.ndarray:
        """Which records share the speed and settings of record ``at``, and like it give a load or do not."""
        same_speed = np.isclose(self.rpm, self.rpm[at], rtol=SAME_SPEED, equal_nan=True)
        return (
            same_speed
            & (self.settings == self.settings[at])
            & (np.isnan(self.load) == np.isnan(self.load[at]))
        )


def _settings(entry: Entry) -> Hashable:
    load = entry.conditions.get("load", "")
    words = "" if np.isfinite(_number(load)) else load.casefold()
    return words, *(str(_number(entry.conditions.get(name, ""))) for name in HELD)


def _load(measured: MeasuredRecord, name: str) -> float:
    if cell := measured.entry.conditions.get(name):
        return _number(cell)
    values = [reading.value for reading in measured.readings if reading.key == name]
    return max(values, default=np.nan)  # a weak cylinder is no lower load


def _number(cell: str) -> float:
    """The number in a cell, whatever unit follows it."""
    with suppress(CrankscopeError):
        number = condition_number({"cell": re.sub(r"[^\d]+$", "", cell)}, "cell")
        return np.nan if number is None else number
    return np.nan
