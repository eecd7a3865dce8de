"""Finding the compression strokes in cylinder pressure, which mark each cycle where no crank signal does."""

from dataclasses import dataclass

import numpy as np

from diag_core.engine import Engine
from diag_core.progress import Progress
from diag_core.records.record import Channel
from diag_core.signals.arrays import block_means
from diag_core.signals.crank.decoding import DecodedCrank, follow_cycle_marks
from diag_core.signals.crank.pulses import (
    CHUNK,
    MARGIN,
    crossings,
    read_finite,
    resolution_s,
    sample_times_s,
    sliding_max,
)
from diag_core.signals.resample import sample_positions


@dataclass(frozen=True)
class PressureMarkSettings:
    """How compression strokes are found."""

    rate_hz: int = 8000
    """Pressure is averaged down to about this rate, which removes knock and noise."""
    flank_level: float = 0.18
    """The part of the usual peak at which compression is timed, low enough to come before ignition."""
    flank_hysteresis: float = 0.06
    """Around that level, also as a part of the usual peak."""
    lesser_peak: float = 0.6
    """A peak below this part of its neighbours may be gas exchange, which shows at light load."""
    drift_s: float = 1.0
    """A piezoelectric sensor drifts, so its zero is taken again this often."""


PRESSURE = PressureMarkSettings()


@dataclass(frozen=True, eq=False)
class Compressions:
    flank_s: np.ndarray
    peak_s: np.ndarray
    main: np.ndarray
    """False for lesser peaks that alternate with the others, as gas exchange makes at light load."""


def find_compressions(channel: Channel, start: int, stop: int) -> Compressions:
    """The compression strokes between two samples. There are none unless the trace is tall peaks on a low floor."""
    group = _group_size(channel)
    samples = read_finite(channel, start, stop)
    trace = block_means(samples, group)
    none = Compressions(np.empty(0), np.empty(0), np.empty(0, bool))
    if len(trace) < 16:
        return none
    parts = np.array_split(trace, max(int(len(samples) * resolution_s(channel) / PRESSURE.drift_s), 1))
    centres = (np.arange(len(parts)) + 0.5) * len(trace) / len(parts)
    trace = trace - np.interp(np.arange(len(trace)), centres, [np.median(some) for some in parts])
    low, high = np.quantile(trace, [0.02, 0.99])
    if high <= -3 * low:
        return none
    position, rising = crossings(
        trace[None], np.array([PRESSURE.flank_level * high]), np.array([PRESSURE.flank_hysteresis * high])
    )
    position = position[int(rising[:1].sum() == 0) :]
    rises, falls = position[:-1:2], position[1::2]
    peaks = [
        int(rise) + trace[int(rise) : int(fall) + 2].argmax() for rise, fall in zip(rises, falls, strict=True)
    ]
    flank_s, peak_s = (
        sample_times_s(channel, start + (np.asarray(at) + 0.5) * group - 0.5) for at in (rises, peaks)
    )
    lesser = (
        trace[peaks] < PRESSURE.lesser_peak * sliding_max(trace[peaks], 3)
        if len(peaks) > 1
        else np.zeros(len(peaks), bool)
    )
    alternate = np.count_nonzero(lesser) > 0.3 * len(peaks) and np.all(
        trace[peaks][lesser] < PRESSURE.lesser_peak * high
    )
    return Compressions(flank_s, peak_s, ~(lesser & alternate))


def decode_pressure(channel: Channel, engine: Engine, progress: Progress) -> DecodedCrank:
    """Follow the compression stroke, once a cycle."""
    flanks = []
    for start in range(0, len(channel), CHUNK):
        progress(start / len(channel), f"Finding the compression strokes of '{channel.key}'")
        found = find_compressions(channel, max(start - MARGIN, 0), start + CHUNK + MARGIN)
        flank_s = found.flank_s[found.main]
        bounds_s = sample_times_s(channel, np.array([start, min(start + CHUNK, len(channel) - 1)]))
        flanks.append(flank_s[slice(*np.searchsorted(flank_s, bounds_s))])
    return follow_cycle_marks(channel, _recorded(channel, np.concatenate(flanks)), engine, None)


def _recorded(channel: Channel, flank_s: np.ndarray) -> np.ndarray:
    """Without the flanks at the end of missing samples, where the trace only steps up from what stands in for them."""
    reach = 2 * _group_size(channel)
    places = sample_positions(channel, flank_s).astype(int).tolist()
    return flank_s[
        np.array([np.isfinite(channel.read(max(at - reach, 0), at + reach)).all() for at in places], bool)
    ]


def _group_size(channel: Channel) -> int:
    """How many samples are averaged into one."""
    return max(int(1 / resolution_s(channel) / PRESSURE.rate_hz), 1)
