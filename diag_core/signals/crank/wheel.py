"""A trigger wheel as the angles of its teeth. Missing teeth, extra teeth and even pulses are all such lists.

A *pitch* is the angle from one tooth to the next. The *mark* is the tooth at 0°, which TDC is measured from.
The *repeat* is the angle after which the pattern comes again: 360° on a 60-2 wheel, and 120° on a wheel of
three like sectors. A *position* is a place for a tooth on an even grid, so a 60-2 wheel has 60 positions.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from diag_core.engine import ChannelSpec

SAME_DEG = 0.06
"""Angles this close are one angle, written with different rounding."""
FEWEST_POSITIONS = 12
"""On a coarser grid, the gaps are too large a part of the wheel for its pulses to be called even."""


@dataclass(frozen=True, eq=False)
class Wheel:
    """One repeat of a wheel's teeth, in crank degrees from its mark."""

    angles_deg: np.ndarray
    repeat_deg: float
    measured: bool = False
    """Whether the angles are those of the signal's own edges, displaced ones too, and so stand on no grid."""

    @classmethod
    def even(cls, pitch_deg: float) -> Self:
        return cls(np.zeros(1), pitch_deg)

    @classmethod
    def from_angles(cls, angles_deg: ArrayLike, turn_deg: float = 360.0) -> Self:
        """The wheel with these teeth in one turn, cut down to its shortest repeat."""
        angles = np.sort(np.asarray(angles_deg, float) % turn_deg)
        pitches = np.diff(angles, append=angles[0] + turn_deg)
        teeth = next(
            n
            for n in range(1, len(angles) + 1)
            if len(angles) % n == 0 and np.ptp(pitches.reshape(-1, n), axis=0).max() < 2 * SAME_DEG
        )
        return cls(angles[:teeth], turn_deg * teeth / len(angles))

    @classmethod
    def from_pitches(cls, pitches: np.ndarray, turn_deg: float = 360.0) -> Self:
        """The wheel with pitches in these proportions. The mark ends the longest, or the first of equals."""
        pitches = np.roll(pitches, -1 - int(np.argmax(pitches > 0.999 * pitches.max())))
        return cls.from_angles((np.cumsum(pitches) - pitches) * turn_deg / pitches.sum(), turn_deg)

    @classmethod
    def with_gaps(cls, positions: int, missing_at: Iterable[int]) -> Self:
        teeth = np.setdiff1d(np.arange(positions), np.array(list(missing_at), int) % positions)
        return cls.from_pitches(np.diff(teeth, prepend=teeth[-1] - positions))

    @classmethod
    def of(cls, spec: ChannelSpec, turn_deg: float = 360.0) -> Self:
        """The wheel that a rig gives a channel. A cam's turns once in ``turn_deg`` of the crank."""
        if spec.tooth_angles_deg:
            return cls.from_angles(spec.tooth_angles_deg, turn_deg)
        if spec.missing or spec.missing_at:
            return cls.with_gaps(spec.positions, spec.missing_at or range(-spec.missing, 0))
        return cls.even(turn_deg / spec.positions)

    def __len__(self) -> int:
        return len(self.angles_deg)

    def __str__(self) -> str:
        keys = self.rig_keys()
        if "missing_at" in keys:
            return f"{keys['teeth']} positions with missing_at = {list(keys['missing_at'])}"
        if "missing" in keys:
            return f"{keys['teeth']} positions with {keys['missing']} missing"
        if "teeth" in keys:
            return f"{keys['teeth']} even teeth" if keys["teeth"] > 1 else "one tooth"
        return f"{len(keys['tooth_angles_deg'])} unevenly spaced teeth"

    @property
    def is_even(self) -> bool:
        """Whether all teeth are alike, so that none is a mark."""
        return len(self) == 1

    @cached_property
    def pitches_deg(self) -> np.ndarray:
        """(tooth,): from each tooth to the next."""
        return np.diff(self.angles_deg, append=self.repeat_deg)

    @cached_property
    def pitch_deg(self) -> float:
        """The pitch of the grid, or else the median pitch."""
        return self.repeat_deg / self.positions if self.positions else float(np.median(self.pitches_deg))

    @cached_property
    def positions(self) -> int | None:
        """The positions in a repeat, if the teeth stand on an even grid and fill more than half of it."""
        positions = round(self.repeat_deg / self.pitches_deg.min())
        places = self.angles_deg * positions / self.repeat_deg
        on_grid = np.abs(places - np.rint(places)).max() * self.repeat_deg / positions < SAME_DEG
        return positions if on_grid and positions < 2 * len(self) and not self.measured else None

    @property
    def is_regular(self) -> bool:
        """Whether nearly all of its pulses are evenly spaced: an encoder, or a fine wheel with gaps."""
        return self.is_even or (bool(self.positions) and 360 / self.pitch_deg > FEWEST_POSITIONS - 0.5)

    @property
    def is_mostly_even(self) -> bool:
        """Whether its pulses are even for so much of a turn that a noisy signal can be read to make them so."""
        alike = np.abs(pitch_steps(self.pitches_deg)) < 0.01
        return self.is_regular and bool(self.pitches_deg[alike].sum() > 0.74 * self.repeat_deg)

    @cached_property
    def ends_gap(self) -> np.ndarray:
        """(tooth,): whether it follows a gap in a regular wheel. Sensors displace such a tooth, or lose it."""
        return np.roll(self.pitches_deg > 1.5 * self.pitch_deg, 1) & self.is_regular

    def angle_of(self, tooth: np.ndarray) -> np.ndarray:
        """The unwrapped angles of teeth that are numbered on from a mark."""
        repeats, within = np.divmod(tooth, len(self))
        return repeats * self.repeat_deg + self.angles_deg[within]

    def mirrored(self) -> "Wheel":
        """The wheel turned backwards: its tooth ``n`` is this one's tooth ``-n``."""
        return Wheel(np.sort(-self.angles_deg % self.repeat_deg), self.repeat_deg)

    def rig_keys(self, turn_deg: float = 360.0) -> dict[str, Any]:
        """The simplest keys that describe it in a rig file."""
        repeats = round(turn_deg / self.repeat_deg)
        angles_deg = self.angle_of(np.arange(repeats * len(self)))
        if self.is_even:
            return {"teeth": repeats}
        if not self.positions or turn_deg != 360:
            return {"tooth_angles_deg": tuple(angles_deg.round(2).tolist())}
        teeth = repeats * self.positions
        missing_at = np.setdiff1d(np.arange(teeth), np.rint(angles_deg / self.pitch_deg)).tolist()
        if missing_at[0] == teeth - len(missing_at):
            return {"teeth": teeth, "missing": len(missing_at)}
        return {"teeth": teeth, "missing_at": tuple(missing_at)}


def pitch_steps(pitches: np.ndarray) -> np.ndarray:
    """The log of each pitch over the one before it, around a wheel: its shape, whatever its speed."""
    return np.log(pitches / np.roll(pitches, 1))
