"""Knock: the ringing of the chamber, separated from the pressure that does work.

The chamber's resonances are fixed in hertz, so the filters act in time, before any resampling.
"""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal

import numpy as np

from diag_core.engine import Engine
from diag_core.errors import MissingSettingError
from diag_core.records.record import Channel
from diag_core.signals.combustion.settings import KNOCK
from diag_core.signals.cycles import Cycles
from diag_core.signals.envelope import TOP_FRACTION, envelope
from diag_core.signals.resample import read_padded, sample_between

FIRST_MODE = 1.841
"""Draper's number for the lowest resonance across a cylinder."""
PERCENTILES = (50, 95, 99)
KnockVerdict = Literal["none", "occasional", "knocking"]


@dataclass(frozen=True, eq=False)
class Ringing:
    """The amplitude of the pressure within the knock band."""

    amplitude: Channel
    band_hz: tuple[float, float]
    narrow: bool = False
    """Whether the sampling ends the band below, or barely above, the chamber's first resonance."""


def resonance_hz(engine: Engine) -> float:
    """The chamber's lowest resonance."""
    return FIRST_MODE * KNOCK.sound_speed_m_s / (np.pi * (engine.bore_mm or KNOCK.usual_bore_mm) / 1000)


def without_ringing(cycles: Cycles, channel: Channel) -> Channel:
    """``channel`` through a zero-phase low-pass below the chamber's resonance, filtered as it is read.

    A channel that is too slow to hold such ringing, or has no clock, is returned as it is.
    """
    ringing_hz, even = resonance_hz(cycles.engine), _evenly_sampled(channel)
    if not cycles.track.clocked or not _carries(even, ringing_hz):
        return channel
    period = even.require_rate_hz() / ringing_hz
    kernel = _low_pass(KNOCK.cutoff / period, round(3 * period), 5)
    return replace(even, samples=_Filtered(even, kernel), scale=1.0, offset=0.0)


def measure_ringing(cycles: Cycles, channel: Channel, band_hz: tuple[float, float] | None) -> Ringing:
    """The ringing within ``band_hz``, or by default within as much of the chamber's band as the samples hold."""
    if not cycles.track.clocked:
        raise MissingSettingError("the table has no speed", "Add rpm under [engine] to get knock")
    ringing_hz, even = resonance_hz(cycles.engine), _evenly_sampled(channel)
    rate_hz = even.require_rate_hz()
    if band_hz is None and _carries(even, ringing_hz):
        band_hz = KNOCK.cutoff * ringing_hz, min(KNOCK.highest_hz, TOP_FRACTION * rate_hz)
    if band_hz:
        return Ringing(envelope(even, band_hz), band_hz)
    low_hz = min(KNOCK.cutoff * ringing_hz, KNOCK.narrow_from * rate_hz)
    if low_hz < KNOCK.lowest * ringing_hz:
        raise MissingSettingError(
            f"channel '{channel.key}' cannot carry knock, which rings at about {ringing_hz:.0f} Hz",
            f"Sample it at {3 * ringing_hz / 1000:.0f} kHz or more to get knock",
        )
    # An envelope's filter has to fall off before half the sample rate, which is where this ringing lies.
    kernel = -_low_pass(low_hz / rate_hz, KNOCK.narrow_reach, 8)
    kernel[KNOCK.narrow_reach] += 1
    rectified = replace(even, samples=_Filtered(even, kernel, rectify=True), scale=1.0, offset=0.0)
    return Ringing(rectified, (low_hz, rate_hz / 2), narrow=True)


def default_threshold_bar(noise_bar: np.ndarray) -> float:
    """Above which amplitude a cycle knocks, given the same measure (cycle,) during compression."""
    return float(np.maximum(KNOCK.over_noise * noise_bar.mean(), KNOCK.least_bar))


def knock_figures(knock_bar: np.ndarray, threshold_bar: float) -> dict[str, float | KnockVerdict | None]:
    """The distribution of ``knock_bar`` (cycle,), the share of cycles above the threshold, and the verdict."""
    known = bool(np.isfinite(knock_bar).all())
    share_pct = 100 * float(np.mean(knock_bar > threshold_bar)) if known else np.nan
    verdict: KnockVerdict = "knocking" if share_pct >= KNOCK.knocking_pct else "occasional"
    places = np.array(PERCENTILES) / 100 * (len(knock_bar) - 1)
    levels = np.interp(places, np.arange(len(knock_bar)), np.sort(knock_bar)).tolist()
    return {
        "knock_verdict": (verdict if share_pct else "none") if known else None,
        "knocking_cycles_pct": share_pct,
        "knock_threshold_bar": threshold_bar if known else np.nan,
        **{f"knock_p{n}_bar": bar if known else np.nan for n, bar in zip(PERCENTILES, levels, strict=True)},
        "knock_max_bar": float(knock_bar.max()),
    }


def _carries(channel: Channel, frequency_hz: float) -> bool:
    return TOP_FRACTION * (channel.rate_hz or 0) > KNOCK.headroom * frequency_hz


@lru_cache(maxsize=32)
def _low_pass(cutoff: float, reach: int, beta: float) -> np.ndarray:
    """A Kaiser-windowed sinc. ``cutoff`` is a fraction of the sample rate. Do not write to the result."""
    kernel = np.sinc(2 * cutoff * np.arange(-reach, reach + 1)) * np.kaiser(2 * reach + 1, beta)
    return kernel / kernel.sum()


def _evenly_sampled(channel: Channel) -> Channel:
    """``channel`` on an even clock at its usual rate, such as a table in angle whose speed varies."""
    if channel.time_s is None:
        return channel
    middle = len(channel) // 2
    step_s = float(np.median(np.diff(channel.time_s[max(middle - 8192, 0) : middle + 8192])))
    step_s = step_s or 1 / channel.require_rate_hz()
    start_s = float(channel.time_s[:1][0])
    samples = _Reclocked(channel, start_s, step_s, int((channel.duration_s or 0) / step_s) + 1)
    return replace(
        channel, samples=samples, rate_hz=1 / step_s, start_s=start_s, time_s=None, scale=1.0, offset=0.0
    )


@dataclass(frozen=True, eq=False)
class _Reclocked:
    """`Samples` that are interpolated at even times as they are read."""

    channel: Channel
    start_s: float
    step_s: float
    length: int
    row: int = 4096
    """Samples that share one anti-alias filter, so that it follows the speed."""

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, index: slice, /) -> np.ndarray:
        start, stop, step = index.indices(len(self))
        knots = np.arange(start, max(stop, start + 1), self.row)[:, None] + [0, self.row]
        values = sample_between(self.channel, self.start_s + knots * self.step_s, self.row)
        return values.ravel()[: max(stop - start, 0) : step]


@dataclass(frozen=True, eq=False)
class _Filtered:
    """`Samples` that are filtered as they are read. Those next to missing ones are left unfiltered."""

    channel: Channel
    kernel: np.ndarray
    rectify: bool = False

    def __len__(self) -> int:
        return len(self.channel)

    def __getitem__(self, index: slice, /) -> np.ndarray:
        start, stop, step = index.indices(len(self))
        reach = len(self.kernel) // 2
        samples = read_padded(self.channel, start - reach, stop + reach)
        filtered = np.convolve(samples, self.kernel, "valid")
        if (spoilt := np.isnan(filtered)).any():
            filtered[spoilt] = samples[reach:-reach][spoilt] * self.kernel.sum()
        return (np.abs(filtered) if self.rectify else filtered)[::step]
