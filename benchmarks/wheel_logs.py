"""Simulated logs of the edges of random crank wheels, with their true angle."""

from dataclasses import dataclass

import numpy as np

from diag_core.records import Channel, Record
from diag_core.signals import Cycles

KINDS = ("even", "one gap", "several gaps", "extra tooth", "irregular", "sectors")
RUNS = ("cranking", "start", "run-up", "stall")
CAMS = {
    "half moon": [(0, 360)],
    "one tooth": [(0, 30)],
    "4+1": [(0, 15), (40, 15), (180, 15), (360, 15), (540, 15)],
    "three teeth": [(0, 40), (180, 40), (360, 40)],
    "two widths": [(0, 80), (360, 160)],
}
"""Each tooth's rising edge and width, in crank degrees."""


@dataclass(frozen=True)
class WheelLog:
    record: Record
    time_s: np.ndarray
    angle_deg: np.ndarray
    described: str

    def mean_rpm(self, cycles: Cycles) -> float:
        """The true speed over some cycles."""
        spans_s = cycles.times()[:, [0, -1]]
        return float(
            np.diff(np.interp(spans_s, self.time_s, self.angle_deg)).sum() / np.diff(spans_s).sum() / 6
        )


def random_wheel(chance: np.random.Generator, kind: str, teeth: int) -> np.ndarray:
    """The angles of the teeth of one revolution."""
    even = np.arange(teeth) * 360 / teeth
    if kind == "one gap" and teeth >= 4:
        return even[: -int(chance.integers(1, 2 + (teeth >= 12) + (teeth >= 40)))]
    if kind == "several gaps" and teeth >= 16:
        starts = chance.choice(teeth // 4, chance.integers(2, 4), replace=False) * 4
        return np.delete(even, [start + n for start in starts for n in range(chance.integers(1, 3))])
    if kind == "extra tooth":
        return np.sort(np.r_[even, even[1] * chance.uniform(0.2, 0.4)])
    if kind == "irregular":
        pitches = chance.uniform(1, 3, teeth)
        return 360 * (np.cumsum(pitches) - pitches) / pitches.sum()
    if kind == "sectors" and teeth >= 12:
        sectors = int(chance.integers(2, 4))
        sector = np.arange(teeth // sectors - chance.integers(1, 3)) / (teeth // sectors)
        return ((np.arange(sectors)[:, None] + sector) * 360 / sectors).ravel()
    return even


def random_motion(chance: np.random.Generator, run: str, cycles: float) -> tuple[np.ndarray, np.ndarray]:
    """Times and angles. Compression swings the crank's energy by the same amount at any speed."""
    angle_deg = np.arange(0, 720 * cycles, 0.5)
    cranking_rpm, idle_rpm = chance.uniform(140, 300), chance.uniform(700, 1400)
    part, rpm = {
        "cranking": ([0, 0.1, 1], [0.6 * cranking_rpm, cranking_rpm, cranking_rpm]),
        "start": ([0, 0.4, 0.4 + 1 / cycles, 1], [cranking_rpm, cranking_rpm, 1.3 * idle_rpm, idle_rpm]),
        "run-up": ([0, 1], [idle_rpm, idle_rpm + 120 * cycles]),
        "stall": ([0, 0.6, 1], [idle_rpm, idle_rpm, 80]),
    }[run]
    squared = np.interp(angle_deg / angle_deg[-1], part, np.square(rpm))
    cylinders = chance.choice([1, 2, 3, 4, 4, 4, 6, 8])
    firing = np.radians(angle_deg) * cylinders / 2 + chance.uniform(0, 7)
    swing = chance.uniform(0.2, 0.6) * min(4 / cylinders, 1) * np.minimum(cranking_rpm**2 / squared, 1)
    speed = 6 * np.sqrt(squared * (1 + swing * (np.sin(firing) + 0.25 * np.sin(2 * firing))))
    return np.cumsum(0.5 / speed), angle_deg + chance.uniform(0, 720)


def edge_log(columns: dict[str, tuple[np.ndarray, np.ndarray]]) -> Record:
    """A logic analyser's record, from each channel's rising and falling times."""
    time_s = np.unique(np.concatenate([[0.0], *(times for pair in columns.values() for times in pair)]))
    channels = []
    for n, (name, (rise_s, fall_s)) in enumerate(columns.items()):
        changes = np.searchsorted(np.sort(np.r_[rise_s, fall_s]), time_s, "right")
        levels = (changes + (fall_s.min() < rise_s.min())) % 2
        channels.append(Channel(name, levels.astype(np.float32), None, column=n + 1, time_s=time_s))
    return Record("log.csv", tuple(channels))


def sampled(log: Record, seed: int) -> Record:
    """The same signals as a recorder takes them: in volts, with soft edges and noise, at an even rate."""
    chance, time_s = np.random.default_rng(seed), log.channels[0].times_s()
    changes_s = time_s[np.flatnonzero(np.diff(log.channels[0].read())) + 1]
    rate_hz = float(np.clip(np.round(4 / np.quantile(np.diff(changes_s), 0.03), -3), 10_000, 200_000))
    rows = np.searchsorted(time_s, np.arange(int(time_s[-1] * rate_hz)) / rate_hz, "right") - 1
    channels = []
    for channel in log.channels:
        volts = np.convolve(5 * channel.read()[rows], [0.25, 0.5, 0.25], "same") + chance.normal(
            0, 0.05, len(rows)
        )
        channels.append(Channel(channel.key, volts.astype(np.float32), rate_hz, column=channel.column))
    return Record("run.csv", tuple(channels))


def passing_s(
    teeth_deg: np.ndarray, turn_deg: float, time_s: np.ndarray, angle_deg: np.ndarray
) -> np.ndarray:
    """When some teeth pass the sensor."""
    all_deg = np.sort(np.add.outer(np.arange(-1, angle_deg[-1] // turn_deg + 1) * turn_deg, teeth_deg), None)
    return np.interp(all_deg[(all_deg > angle_deg[0]) & (all_deg < angle_deg[-1])], angle_deg, time_s)


def random_log(seed: int) -> WheelLog:
    """A wheel of 2 to 120 teeth with spacing errors. Some logs have a cam, telling names, or stray pulses."""
    chance = np.random.default_rng(seed)
    kind, run = KINDS[seed % len(KINDS)], str(chance.choice(RUNS))
    teeth = int(chance.integers(2, 121) if chance.random() < 0.6 else chance.integers(2, 25))
    teeth_deg = random_wheel(chance, kind, teeth)
    pitches = np.diff(teeth_deg, append=360 + teeth_deg[0])
    # A wheel of like sectors and no cam is, to any observer, a smaller wheel on a faster engine.
    alike = any(np.allclose(pitches, np.roll(pitches, n)) for n in range(1, len(pitches) // 2 + 1))
    cam = str(chance.choice(list(CAMS))) if alike or chance.random() < 0.5 else ""
    teeth_deg = teeth_deg + chance.normal(0, min(0.1, pitches.min() / 40), len(teeth_deg))
    time_s, angle_deg = random_motion(chance, run, chance.uniform(4, 20))
    rise_s, fall_s = (passing_s(teeth_deg + w, 360, time_s, angle_deg) for w in (0, 0.45 * pitches.min()))
    strays = int(chance.random() < 0.3) * int(np.ptp(angle_deg) / 360 * min(0.3, len(teeth_deg) / 60))
    stray_s = chance.uniform(rise_s[0], rise_s[-1], strays)
    wide_s = np.diff(rise_s).min() * 10 ** chance.uniform(-3, -0.7, strays)
    named = chance.random() < 0.5
    columns = {"crank" if named else "Channel 0": (np.r_[rise_s, stray_s], np.r_[fall_s, stray_s + wide_s])}
    if cam:
        starts_deg, widths_deg = np.add(CAMS[cam], [chance.uniform(0, 180), 0]).T
        edges_s = [passing_s(deg, 720, time_s, angle_deg) for deg in (starts_deg, starts_deg + widths_deg)]
        columns["cam" if named else "Channel 1"] = (edges_s[0], edges_s[1])
    described = (
        f"{kind} of {teeth}, {run}, cam {cam or 'none'}, {strays} strays, {'named' if named else 'unnamed'}"
    )
    return WheelLog(edge_log(columns), time_s, angle_deg, described)
