"""Crank angle against time, whatever it was measured from."""

from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from diag_core.signals.arrays import true_runs

Ripple = Literal["measured", "modelled", "ignored"]
"""How a track treats the speed's variation within a cycle: it follows it, works it out from the cylinder
pressure, or leaves it in the angle as an error."""


class AngleReference(StrEnum):
    """What a track's angle comes from. The values are shown to users, and are part of the JSON output."""

    TABLE = "angle table"
    ENCODER = "encoder"
    WHEEL = "missing-tooth wheel"
    PATTERN = "toothed wheel"
    PULSE = "once-a-revolution pulse"
    CAM = "cam"
    SPEED = "speed"
    PRESSURE = "pressure"
    VIBRATION = "vibration"
    SOUND = "sound"


@dataclass(frozen=True)
class Gap:
    """A span in which the angle is not to be trusted. Cycles that touch it are dropped."""

    start_s: float
    stop_s: float
    reason: str


@dataclass(frozen=True, eq=False)
class AngleTrack:
    """Knots of angle against the record's time, close enough together to be joined by straight lines.

    A cycle starts wherever the angle is a whole number of cycles.
    """

    time_s: np.ndarray
    """(knot,), rising, from the record's first sample, with any sensor delay removed."""
    angle_deg: np.ndarray
    """(knot,), unwrapped and rising."""
    reference: AngleReference
    absolute: bool
    """Whether the reference cylinder's firing TDC is known to lie in the middle of each cycle."""
    gaps: tuple[Gap, ...] = ()
    notes: tuple[str, ...] = ()
    clocked: bool = True
    """False for a table in angle with no speed: its times then only put the samples in order."""
    anchored: bool = False
    """Whether TDC comes from a mark or from another record, and so is good to a few degrees only."""
    why_relative: str = ""
    """Why the record's own signals do not fix TDC. Empty where they do."""
    ripple: Ripple = "measured"
    cylinders: int | None = None
    """The number of cylinders that sound or vibration suggests, or with no rig the ripple in crank speed."""

    def __repr__(self) -> str:
        return f"<AngleTrack from the {self.reference}: {len(self.time_s)} knots, {len(self.gaps)} gaps>"

    def with_notes(self, *notes: str) -> "AngleTrack":
        return replace(self, notes=(*self.notes, *notes))

    def time_at(self, angle_deg: ArrayLike) -> np.ndarray:
        """When the crank passed each unwrapped angle, in seconds."""
        return np.interp(np.asarray(angle_deg), self.angle_deg, self.time_s)

    def angle_at(self, time_s: ArrayLike) -> np.ndarray:
        """The unwrapped angle at each time, in degrees."""
        return np.interp(np.asarray(time_s), self.time_s, self.angle_deg)


def gaps_where(bad: np.ndarray, time_s: np.ndarray, reason: str) -> list[Gap]:
    """A gap for each run of True in ``bad``, from the good time before it to the good time after."""
    bounds = true_runs(bad)
    spans_s = time_s[(bounds - [1, 0]).clip(0, len(time_s) - 1)]
    return [Gap(start_s, stop_s, reason) for start_s, stop_s in spans_s.tolist()]
