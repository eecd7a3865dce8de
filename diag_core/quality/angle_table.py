"""Recognising a table that is already in crank angle, with one cycle in it or a column for each."""

from dataclasses import dataclass

import numpy as np

from diag_core.engine import wrap_deg
from diag_core.quality.roles import Guess
from diag_core.records import Channel

MAX_ROWS = 2**17
SAME_PEAK_DEG = 30.0
"""Cycles of one cylinder peak this close together; different cylinders do not."""
MIN_CYCLE_COLUMNS = 3


@dataclass(frozen=True)
class AngleTable:
    axis: Channel
    span_deg: float
    firing_tdc_deg: float | None
    """The dead centre nearest the first pressure channel's peak."""
    cycles: tuple[Channel, ...]
    """Neighbouring pressure columns that are cycles of one cylinder, if there are such."""


def angle_table(guesses: dict[Channel, Guess]) -> AngleTable | None:
    """The table, if a column is named as an angle, or has no name and spans a cycle beside one pressure peak."""
    named = [c for c, guess in guesses.items() if "angle" in (c.role, guess.role)]
    axis = named[0] if named else next(iter(guesses))
    if not named and (guesses[axis].stated or guesses[axis].shape != "ramp" or len(axis) > MAX_ROWS):
        return None
    angle_deg = axis.read(0, MAX_ROWS)
    step_deg = float(np.median(np.diff(angle_deg)))
    span_deg = float(np.ptp(angle_deg)) + step_deg
    pressures = [c for c, guess in guesses.items() if guess.role == "pressure" and len(c) == len(axis)]
    if not named and not (pressures and min(abs(span_deg - 720), abs(span_deg - 360)) <= 1.5 * step_deg):
        return None
    if not pressures:
        return AngleTable(axis, span_deg, None, ())
    peaks_deg = np.array(
        [angle_deg[np.nan_to_num(c.read(0, MAX_ROWS), nan=-np.inf).argmax()] for c in pressures]
    )
    alike = np.abs(wrap_deg(peaks_deg - np.median(peaks_deg), 720)) < SAME_PEAK_DEG
    adjacent = pressures[-1].column - pressures[0].column == len(pressures) - 1
    cycles = pressures if adjacent and len(pressures) >= MIN_CYCLE_COLUMNS and alike.mean() > 0.9 else []
    tdc_deg = 180.0 * round(float(peaks_deg[0]) / 180)
    return AngleTable(axis, span_deg, tdc_deg if abs(tdc_deg - peaks_deg[0]) < 45 else None, tuple(cycles))
