"""Choosing the same revolution throughout a record that has neither cam nor pressure."""

from collections.abc import Iterator

import numpy as np

from diag_core.records.record import Channel, Record
from diag_core.signals.crank.decode import spec_of
from diag_core.signals.crank.turning import Run
from diag_core.signals.resample import sample_positions

BIN_DEG = 10.0
CYCLES_LOOKED_AT = 24
FIRING_DEG = (-10.0, 30.0)
"""Around firing TDC, where combustion shakes the block and speeds the crank up."""


def signature_shifts_deg(
    record: Record, runs: list[Run], main: int, base_deg: float, repeat_deg: float
) -> Iterator[float]:
    """For each run, the shift by whole marks from ``base_deg`` that makes it most like the main run.

    The main run takes the shift that looks most like firing. That is a guess, but the same guess for
    like records, so they can still be compared.
    """
    engine = record.engine
    sensors = record.with_role("vibration", "sound")[:2]
    shifts_deg = np.arange(0, engine.cycle_deg, repeat_deg)
    rolls = np.rint(shifts_deg / BIN_DEG).astype(int)
    signatures = [_signature(run, sensors, base_deg, engine.cycle_deg) for run in runs]
    by_speed = engine.cylinders == 1 or not sensors
    cylinder = None if by_speed or not engine.firing_known else spec_of(sensors[0]).cylinder
    firing_deg = engine.tdc_deg + engine.offset_deg(cylinder or engine.reference_cylinder)
    firing = np.arange(*FIRING_DEG, BIN_DEG) + firing_deg + (BIN_DEG * 4 if by_speed else 0)
    loudness = signatures[main][0 if by_speed else 1]
    best = loudness.take((firing / BIN_DEG).astype(int) - rolls[:, None], mode="wrap").sum(axis=1).argmax()
    template = np.roll(signatures[main], rolls[best], axis=1)
    for n, signature in enumerate(signatures):
        likeness = [np.vdot(np.roll(signature, roll, axis=1), template) for roll in rolls]
        yield base_deg + shifts_deg[best if n == main else np.argmax(likeness)]


def _signature(run: Run, sensors: list[Channel], shift_deg: float, cycle_deg: float) -> np.ndarray:
    """(1 + sensor, bin): the crank's acceleration and each sensor's log power over a mean cycle."""
    bins = round(cycle_deg / BIN_DEG)
    first_deg = np.ceil((run.angle_deg[0] + shift_deg) / BIN_DEG) * BIN_DEG
    cycles = max(int((run.angle_deg[-1] + shift_deg - first_deg) // cycle_deg), 1)
    total = np.zeros((1 + len(sensors), bins))
    for cycle in np.unique(np.linspace(0, cycles - 1, CYCLES_LOOKED_AT).astype(int)):
        bounds_deg = first_deg - shift_deg + cycle * cycle_deg + np.arange(bins + 1) * BIN_DEG
        bounds_s = np.interp(bounds_deg, run.angle_deg, run.time_s)
        taken_s = np.maximum(np.diff(bounds_s), np.finfo(float).eps)
        total[0] -= np.log(np.roll(taken_s, -4) / np.roll(taken_s, 4))
        for row, sensor in enumerate(sensors, 1):
            bounds = sample_positions(sensor, bounds_s + sensor.delay_s).astype(int)
            if bounds[0] >= 0 and bounds[-1] < len(sensor):
                change = np.diff(sensor.read(int(bounds[0]), int(bounds[-1]) + 1)).astype(float)
                power = np.diff(np.r_[0, np.nancumsum(change**2)][bounds - bounds[0]]) / taken_s
                total[row] += np.log(power + 1e-3 * power.mean() + np.finfo(float).tiny)
    total -= total.mean(axis=1, keepdims=True)
    total /= np.linalg.norm(total, axis=1, keepdims=True) + 1e-6
    return np.roll(total, round(first_deg / BIN_DEG), axis=1)
