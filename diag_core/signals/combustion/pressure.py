"""A pressure sensor's signal: cut into its own cylinder's cycles, and split into working pressure and knock.

The chamber's resonances are fixed in hertz, so both filters act in time, before any resampling.
"""

from dataclasses import dataclass, replace

import numpy as np

from diag_core.engine import Engine, wrap_deg
from diag_core.errors import CrankscopeError, MissingSettingError
from diag_core.records.record import Channel, Record
from diag_core.signals.angle_track import AngleReference
from diag_core.signals.combustion.settings import KNOCK, PRESSURE
from diag_core.signals.combustion.thermodynamics import window
from diag_core.signals.cycles import Cycles, Index, cut_cycles
from diag_core.signals.envelope import TOP_FRACTION, envelope
from diag_core.signals.resample import read_padded, sample_positions

FIRST_MODE = 1.841
"""Draper's number for the lowest resonance across a cylinder."""


@dataclass(frozen=True, eq=False)
class Sensor:
    """A pressure channel, with the cycles of the cylinder that it sits in."""

    channel: Channel
    cylinder: int
    own: Cycles
    """Cut so that this cylinder's firing TDC is in the middle, or its pressure peak if `unplaced`."""
    shift_deg: float
    """How much later than the record's cycles those start."""
    unplaced: MissingSettingError | None
    """Why this cylinder's TDC is not known, if it is not."""

    def pressure(self, index: Index) -> np.ndarray:
        """(cycle, point): not yet pegged, and without the chamber's ringing."""
        return self.own.resample(without_ringing(self.own, self.channel), index).astype(float)

    @property
    def in_bar(self) -> bool:
        return self.channel.unit == "bar"

    @property
    def sees_ripple(self) -> bool:
        """Whether the angle is measured often enough to follow the speed within a cycle."""
        teeth = [channel.spec.teeth or 0 for channel in self.own.record.with_role("crank") if channel.spec]
        return self.own.reference == AngleReference.TABLE or max(teeth, default=0) >= PRESSURE.ripple_teeth

    @property
    def follows_piston(self) -> bool:
        """Whether the angle is good enough for work and heat. One cylinder's unseen ripple can halve them."""
        return self.sees_ripple or self.own.engine.cylinders > 1 or self.own.track.ripple == "modelled"

    def typical(self) -> np.ndarray:
        """`pressure` in a sample of cycles spread over the record, keeping those with the fewest missing points."""
        count = min(len(self.own), PRESSURE.typical_cycles)
        pressure = self.pressure(np.linspace(0, len(self.own) - 1, count).round().astype(int))
        holes = np.isnan(pressure).sum(axis=1)
        return pressure[holes == holes.min()]


def pressure_channels(record: Record) -> list[Channel]:
    """The record's pressure channels. A record with none is refused."""
    channels = record.with_role("pressure")
    if not channels:
        raise MissingSettingError(
            "the record has no cylinder pressure",
            "Give a channel the role 'pressure' in the rig file",
            record.name,
        )
    return channels


def place_sensor(cycles: Cycles, channel: Channel, *, on_peak: bool = False) -> Sensor:
    """Find a sensor's own cycles: around the rig's TDC if the pressure peaks near it, else around the peak."""
    engine = cycles.engine
    cylinder = (channel.spec.cylinder if channel.spec else None) or engine.reference_cylinder
    mean = Sensor(channel, cylinder, cycles, 0.0, None).typical().mean(axis=0)
    recorded = mean[np.isfinite(mean)]
    if not recorded.size or not np.median(recorded) - recorded.min() < PRESSURE.median_fraction * np.ptp(
        recorded
    ):
        raise CrankscopeError(
            f"channel '{channel.key}' shows no compression peak",
            "Check that it is a cylinder's pressure, and the sign of its scale",
        )
    peak_deg = float(cycles.angle_deg[np.nanargmax(mean)])
    shift_deg, unplaced = peak_deg - engine.tdc_deg, None
    try:
        shift_deg = shift_deg if on_peak else _tdc_shift_deg(cycles, channel, cylinder, peak_deg)
    except MissingSettingError as error:
        unplaced = error
    own = _shifted(cycles, channel, shift_deg) if shift_deg else cycles
    sensor = Sensor(own.record.channel(channel.key), cylinder, own, shift_deg, unplaced)
    moved = np.roll(mean, -round(shift_deg / cycles.angle_deg[1]))
    if np.isnan(moved[window(engine, cycles.points, -PRESSURE.needed_deg, PRESSURE.needed_deg)]).any():
        raise CrankscopeError(
            f"channel '{channel.key}' lacks values within {PRESSURE.needed_deg:g}° of TDC in every cycle",
            "Export a wider range of angles",
        )
    return sensor


def _shifted(cycles: Cycles, channel: Channel, shift_deg: float) -> Cycles:
    """The cycles that start so much later. A table of a single cycle is taken to repeat."""
    record, track = cycles.record, cycles.track
    if (
        cycles.reference == AngleReference.TABLE
        and np.ptp(track.angle_deg) == cycles.engine.cycle_deg
        and channel.time_s is None
    ):
        twice = replace(channel, samples=np.tile(channel.samples[:], 2))
        record = replace(record, channels=(twice,))
        ends_s, ends_deg = (np.array([k[0], 2 * k[-1] - k[0]]) for k in (track.time_s, track.angle_deg))
        track = replace(track, time_s=ends_s, angle_deg=ends_deg)
    return cut_cycles(record, replace(track, angle_deg=track.angle_deg - shift_deg), cycles.points)


def _tdc_shift_deg(cycles: Cycles, channel: Channel, cylinder: int, peak_deg: float) -> float:
    engine = cycles.engine
    if not cycles.absolute:
        raise MissingSettingError(
            "angles are relative, so there is no IMEP, heat release, peak angle or count of misfires",
            "Give a crank channel its tdc_after_mark_deg, which 'crankscope tdc' finds from a motored record",
        )
    shift_deg = wrap_deg(engine.offset_deg(cylinder), engine.cycle_deg)
    late_deg = wrap_deg(peak_deg - shift_deg - engine.tdc_deg, engine.cycle_deg)
    if not PRESSURE.peak_window_deg[0] <= late_deg <= PRESSURE.peak_window_deg[1]:
        raise MissingSettingError(
            f"channel '{channel.key}' peaks {abs(late_deg):.0f}° {'after' if late_deg > 0 else 'before'} "
            f"cylinder {cylinder}'s TDC, so that TDC is not used",
            "Check the channel's cylinder, the firing order and the rig's TDC to get IMEP and heat release",
        )
    return shift_deg


def resonance_hz(engine: Engine) -> float:
    """The chamber's lowest resonance."""
    return FIRST_MODE * KNOCK.sound_speed_m_s / (np.pi * (engine.bore_mm or KNOCK.usual_bore_mm) / 1000)


def without_ringing(cycles: Cycles, channel: Channel) -> Channel:
    """``channel`` through a zero-phase low-pass below the chamber's resonance, filtered as it is read.

    A channel that is too slow to hold such ringing, or has no even clock, is returned as it is.
    """
    ringing_hz = resonance_hz(cycles.engine)
    if not _can_carry(cycles, channel, ringing_hz):
        return channel
    period = channel.require_rate_hz() / ringing_hz
    tap = np.arange(-round(3 * period), round(3 * period) + 1)
    kernel = np.sinc(2 * KNOCK.cutoff * tap / period) * np.kaiser(len(tap), 5)
    return replace(channel, samples=_Filtered(channel, kernel / kernel.sum()), scale=1.0, offset=0.0)


def knock_envelope(cycles: Cycles, channel: Channel, band_hz: tuple[float, float] | None) -> Channel:
    """The amplitude of the chamber's ringing."""
    ringing_hz = resonance_hz(cycles.engine)
    if not cycles.track.clocked:
        raise MissingSettingError("the table has no speed", "Add rpm under [engine] to get knock")
    if band_hz is None:
        if not _can_carry(cycles, channel, ringing_hz):
            raise MissingSettingError(
                f"channel '{channel.key}' cannot carry knock, which rings at about {ringing_hz:.0f} Hz",
                f"Sample it evenly at {3 * ringing_hz / 1000:.0f} kHz or more to get knock",
            )
        band_hz = KNOCK.cutoff * ringing_hz, min(KNOCK.highest_hz, TOP_FRACTION * channel.require_rate_hz())
    return envelope(channel, band_hz)


def samples_near_tdc(
    own: Cycles, channel: Channel, block: slice, window_deg: tuple[float, float]
) -> list[np.ndarray]:
    """For each cycle of ``block``, the channel's own samples within a window of angles from TDC."""
    angle_deg = (own.numbers[block, None] + 0.5) * own.engine.cycle_deg + window_deg
    bounds = sample_positions(channel, own.track.time_at(angle_deg) + channel.delay_s)
    bounds = bounds.clip(0, len(channel) - 1).astype(int)
    first = int(bounds.min())
    samples = channel.read(first, int(bounds.max()) + 1)
    return [samples[start : stop + 1] for start, stop in bounds - first]


def _can_carry(cycles: Cycles, channel: Channel, frequency_hz: float) -> bool:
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
