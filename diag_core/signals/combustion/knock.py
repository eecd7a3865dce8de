"""Parting the pressure that does work from the ringing of the chamber.

The chamber's resonances are fixed in hertz, so both filters act in time, before any resampling.
"""

from dataclasses import dataclass, replace

import numpy as np

from diag_core.engine import Engine
from diag_core.errors import MissingSettingError
from diag_core.records.record import Channel
from diag_core.signals.cycles import Cycles
from diag_core.signals.envelope import TOP_FRACTION, envelope
from diag_core.signals.resample import read_padded, sample_positions

USUAL_BORE_MM = 90.0
HOT_GAS_SOUND_M_S = 950.0
FIRST_MODE = 1.841
"""Draper's number for the lowest resonance across a cylinder."""
HIGHEST_KNOCK_HZ = 25_000.0
KNOCK_WINDOW_DEG = (-15.0, 60.0)
QUIET_WINDOW_DEG = (-100.0, -25.0)


def resonance_hz(engine: Engine) -> float:
    """The chamber's lowest resonance."""
    return FIRST_MODE * HOT_GAS_SOUND_M_S / (np.pi * (engine.bore_mm or USUAL_BORE_MM) / 1000)


def without_ringing(cycles: Cycles, channel: Channel) -> Channel:
    """``channel`` less all from the chamber's resonance upwards, with no delay, filtered as it is read.

    A channel that is too slow to hold such ringing, or has no even clock, is returned as it is.
    """
    ringing_hz = resonance_hz(cycles.engine)
    if not _resolves(cycles, channel, ringing_hz):
        return channel
    period = channel.require_rate_hz() / ringing_hz
    tap = np.arange(-round(3 * period), round(3 * period) + 1)
    kernel = np.sinc(2 * 0.65 * tap / period) * np.kaiser(len(tap), 5)
    return replace(channel, samples=_Filtered(channel, kernel / kernel.sum()), scale=1.0, offset=0.0)


def knock_envelope(cycles: Cycles, channel: Channel, band_hz: tuple[float, float] | None) -> Channel:
    """The amplitude of the chamber's ringing."""
    ringing_hz = resonance_hz(cycles.engine)
    if not cycles.track.clocked:
        raise MissingSettingError("the table has no speed", "Add rpm under [engine] to get knock")
    if band_hz is None:
        if not _resolves(cycles, channel, ringing_hz):
            raise MissingSettingError(
                f"channel '{channel.key}' cannot carry knock, which rings at about {ringing_hz:.0f} Hz",
                f"Sample it evenly at {3 * ringing_hz / 1000:.0f} kHz or more to get knock",
            )
        band_hz = 0.65 * ringing_hz, min(HIGHEST_KNOCK_HZ, TOP_FRACTION * channel.require_rate_hz())
    return envelope(channel, band_hz)


def spans(own: Cycles, channel: Channel, block: slice, window_deg: tuple[float, float]) -> list[np.ndarray]:
    """For each cycle of ``block``, the channel's own samples within a window of angles from TDC."""
    angle_deg = (own.numbers[block, None] + 0.5) * own.engine.cycle_deg + window_deg
    bounds = sample_positions(channel, own.track.time_at(angle_deg) + channel.delay_s)
    bounds = bounds.clip(0, len(channel) - 1).astype(int)
    first = int(bounds.min())
    samples = channel.read(first, int(bounds.max()) + 1)
    return [samples[start : stop + 1] for start, stop in bounds - first]


def _resolves(cycles: Cycles, channel: Channel, frequency_hz: float) -> bool:
    even = cycles.track.clocked and channel.time_s is None
    return even and TOP_FRACTION * (channel.rate_hz or 0) > 1.3 * frequency_hz


@dataclass(frozen=True, eq=False)
class _Filtered:
    """`Samples` that are filtered as they are read. Those next to missing ones are left as they are."""

    channel: Channel
    kernel: np.ndarray

    def __len__(self) -> int:
        return len(self.channel)

    def __getitem__(self, index: slice, /) -> np.ndarray:
        start, stop, step = index.indices(len(self))
        reach = len(self.kernel) // 2
        samples = read_padded(self.channel, start - reach, stop + reach)
        filtered = np.convolve(samples, self.kernel, "valid")
        return np.where(np.isnan(filtered), samples[reach:-reach], filtered)[::step]
