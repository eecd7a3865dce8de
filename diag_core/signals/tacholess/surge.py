"""Following an idle that surges: a speed that swings by several percent within a few cycles.

A surge smears the high orders, so a speed path settles on their sidebands. The low orders survive it. The phase
is therefore fitted to the low orders first, and to higher ones as they become sharp.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import fft, ndimage

from diag_core.engine import Engine
from diag_core.signals.streams import Streams, moving_mean, summed_bands
from diag_core.signals.tacholess.phase_lock import phase_errors, refine_speed, resample_by_cycle, shifted
from diag_core.signals.tacholess.speed_path import PATH, SpeedPath, find_speed_path

Steps = tuple[tuple[int, int], ...]
"""For each correction, the highest order that is fitted and the number of cycles in the mean cycle."""


@dataclass(frozen=True)
class SurgeSettings:
    """Where a surge is looked for, and how the phase is fitted to it."""

    fastest_idle_rpm: float = 1700.0
    """A faster engine has cycles short enough for the speed path to follow its swings."""
    path_orders: int = 12
    """Of the speed path from which the fit starts."""
    mean_speed_s: float = 0.6
    """That path is averaged over this long, since it cannot follow the swings."""
    top_hz: float = 330.0
    """Every fit is judged below this frequency, so that fits at different speeds can be compared."""
    capture: Steps = (
        *((6, 9), (6, 9), (6, 15), (9, 15), (6, 33), (6, 65), (6, 129), (9, 129), (9, 129)),
        *((12, 65), (18, 33), (27, 33), (40, 33)),
    )
    """Few cycles at first, while the phase still drifts, then many to hold it, then more orders."""
    polish: Steps = ((9, 33), (18, 33), (40, 33))
    min_gain: float = 1.15
    """A surge shows as this much more likelihood after the fit. Steady idles gain up to 7%."""
    least_swing: float = 0.006
    """The median departure of the speed from its mean. The phase lock follows less than this by itself."""
    most_wander: float = 0.06
    """The same for the mean speed. With more, the engine is being revved and does not idle."""
    poor_fit: float = 150.0
    """In log likelihood per second. Below it the speed path may have missed the engine altogether."""


SURGE = SurgeSettings()
POINTS = 128


def follow_surge(
    streams: Streams, turns: np.ndarray, engine: Engine, low_hz: float, high_hz: float
) -> tuple[np.ndarray, SpeedPath] | None:
    """The phase and the mean speed of a surging idle, or None where ``turns`` already fits as well.

    ``low_hz`` and ``high_hz`` limit the cycle rate.
    """
    low_hz = max(low_hz, 8 / streams.time_s[-1])
    high_hz = min(high_hz, SURGE.fastest_idle_rpm * 6 / engine.cycle_deg)
    if high_hz < 1.1 * low_hz or np.ptp(turns) / streams.time_s[-1] > 2 * high_hz:
        return None
    low = _low_band(streams)
    given = np.interp(low.time_s, streams.time_s, turns)
    before, polished = _likelihood(low, given), _fit(low, given, SURGE.polish)
    may_be_lost = before < SURGE.poor_fit and _swing(low, given)[0] > SURGE.least_swing / 4
    if not may_be_lost and _likelihood(low, polished) < SURGE.min_gain * max(before, SURGE.poor_fit / 2):
        return None

    path = find_speed_path(low, engine, low_hz, high_hz, SURGE.path_orders)
    path = replace(path, cycle_hz=moving_mean(path.cycle_hz, int(SURGE.mean_speed_s / PATH.frame_s)))
    captured = _fit(low, refine_speed(low, _fit(low, path.turns(low), SURGE.capture)), SURGE.polish)
    after, best = max((_likelihood(low, phase), n) for n, phase in enumerate((captured, polished)))
    if after < max(SURGE.min_gain * before, SURGE.poor_fit / 2):
        return None
    phase = (captured, polished)[best]
    swing, mean_hz = _swing(low, phase)
    if swing < SURGE.least_swing or np.median(np.abs(mean_hz / np.median(mean_hz) - 1)) > SURGE.most_wander:
        return None
    mean_path = replace(path, cycle_hz=np.interp(path.time_s, low.time_s, mean_hz))
    return np.interp(streams.time_s, low.time_s, phase), mean_path


def _swing(streams: Streams, turns: np.ndarray) -> tuple[float, np.ndarray]:
    """The median relative departure of the speed from its mean over two seconds, and that mean (sample,)."""
    cycle_hz = np.gradient(turns) * streams.rate_hz
    quick_hz, mean_hz = (moving_mean(cycle_hz, int(span_s * streams.rate_hz)) for span_s in (0.1, 2))
    return float(np.median(np.abs(quick_hz / mean_hz - 1))), mean_hz


def refit_surge(streams: Streams, turns: np.ndarray) -> np.ndarray:
    """``turns`` fitted again, as after a change of which line is taken for the cycle."""
    low = _low_band(streams)
    fitted = _fit(low, np.interp(low.time_s, streams.time_s, turns), 2 * SURGE.polish)
    return np.interp(streams.time_s, low.time_s, fitted)


def _low_band(streams: Streams) -> Streams:
    """The waveform and two sums of envelopes below `SURGE.top_hz`, which are ten times quicker to fit."""
    values = summed_bands(streams)
    factor = max(int(streams.rate_hz / (3 * SURGE.top_hz)), 1)
    count = fft.next_fast_len(values.shape[1] // factor + 2, real=True)
    spectra = fft.rfft(values, count * factor)[:, : int(SURGE.top_hz / streams.rate_hz * count * factor)]
    kept = fft.irfft(spectra, count)[:, : values.shape[1] // factor + 2]
    return Streams(kept / factor**0.5, streams.rate_hz / factor)


def _fit(streams: Streams, turns: np.ndarray, steps: Steps) -> np.ndarray:
    for top, cycles in steps:
        values, middles = resample_by_cycle(streams, turns, POINTS)
        _, mean, scatter = _neighbours(values, cycles)
        noise = 2 * scatter / min(cycles - 1, len(values))
        matched = mean * (np.maximum(1 - noise / (np.abs(mean) ** 2 + 1e-12), 0) / scatter)
        matched[..., top + 1 :] = 0
        turns = shifted(turns, *phase_errors(values, middles, mean, matched, 0.2 / top))
        turns = np.maximum.accumulate(turns) + 1e-9 * np.arange(len(turns))
    return turns


def _likelihood(streams: Streams, turns: np.ndarray) -> float:
    """Per second: the log of how much likelier the streams are if each cycle repeats its neighbours."""
    values, _ = resample_by_cycle(streams, turns, POINTS)
    lines, _, scatter = _neighbours(values, 33)
    top = int(SURGE.top_hz * streams.time_s[-1] / np.ptp(turns))
    gain = np.log(moving_mean(np.abs(lines) ** 2, 33, axis=0) / scatter + 1e-9)[..., 1:top]
    return float(np.maximum(gain, 0).sum() / streams.time_s[-1])


def _neighbours(values: np.ndarray, cycles: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each cycle's orders, the mean of the others among the ``cycles`` around it, and the variance about that."""
    lines = fft.rfft(values, norm="ortho")
    lines[..., 0] = 0
    sums, counts = (
        ndimage.uniform_filter1d(summed, cycles, axis=0, mode="constant") * cycles
        for summed in (lines, np.ones((len(lines), 1, 1), np.float32))
    )
    mean = (sums - lines) / np.maximum(counts - 1, 1)
    scatter = moving_mean(np.abs(lines - mean) ** 2, cycles, axis=0)
    return lines, mean, np.maximum(scatter, moving_mean(scatter, 5)) + 1e-6
