"""What is found about one record."""

from dataclasses import dataclass, field
from datetime import date

import numpy as np

from diag_core.engine import Engine
from diag_core.errors import CrankscopeError
from diag_core.features import OperatingPoint
from diag_core.models.reference import UNKNOWN


@dataclass(frozen=True)
class Unlikeness:
    """The way in which a record differs most from a class."""

    ratio: float
    """As a multiple of the limit beyond which it is unlike the class."""
    meaning: str
    channel: str
    angle_deg: float | None
    """Where, if it is at one place in the cycle."""


@dataclass(frozen=True)
class Change:
    """The place in the cycle where a record departs most from healthy, and by how much."""

    channel: str
    angle_deg: float
    event: str | None
    cylinder: int | None
    shift_deg: float | None
    """Later is positive, less the shift that the whole cycle shares. None where no event starts there."""
    level_change_db: float
    """Less the change that the other events share."""


@dataclass(frozen=True, eq=False)
class Profile:
    """One sensor along the cycle. Each array is (cell,)."""

    channel: str
    role: str | None
    level_db: np.ndarray
    healthy_db: np.ndarray
    ratio: np.ndarray
    """The departure from healthy, over its limit."""


@dataclass(frozen=True, eq=False)
class Timeline:
    """The record in consecutive steps."""

    start_s: np.ndarray
    stop_s: np.ndarray
    probabilities: np.ndarray
    """(step, class)"""
    departure: np.ndarray | None
    """(step,): from healthy, over its limit."""


@dataclass(frozen=True)
class Neighbour:
    name: str
    label: str


@dataclass(frozen=True, eq=False)
class Diagnosis:
    file: str
    verdict: str = UNKNOWN
    """A class of the model, or `UNKNOWN`."""
    confidence: float = 0.0
    refusal: str | None = None
    """Why the record could not be judged. Nothing below is then known."""
    healthy: str | None = None
    """The model's healthy class."""
    probabilities: dict[str, float] = field(default_factory=dict)
    """Of each class, if the record is one of them."""
    calibrated: bool = False
    """Whether `confidence` was calibrated on held-out acquisitions."""
    extent: str = ""
    """What the verdict is pooled over, such as ``49 cycles``."""
    from_closest: Unlikeness | None = None
    from_healthy: Unlikeness | None = None
    change: Change | None = None
    profiles: tuple[Profile, ...] = ()
    timeline: Timeline | None = None
    doubts: tuple[str, ...] = ()
    """Sentences on what holds in only a part of the record, and on a model that has shown no skill."""
    nearest: tuple[Neighbour, ...] = ()
    running: OperatingPoint = field(default_factory=OperatingPoint)
    engine: Engine | None = None
    notes: tuple[str, ...] = ()
    simulated: bool = False
    day: date | None = None
    """When it was recorded, for a trend."""

    @classmethod
    def refused(cls, file: str, error: CrankscopeError) -> "Diagnosis":
        return cls(file, refusal=f"{error.cause}. {error.remedy}.")

    @property
    def closest(self) -> str:
        """The likeliest of the model's classes."""
        return max(self.probabilities, key=self.probabilities.__getitem__, default=UNKNOWN)
