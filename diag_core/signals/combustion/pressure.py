"""A pressure sensor's signal, cut into its own cylinder's cycles."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import ceil, hypot

import numpy as np

from diag_core.engine import wrap_deg
from diag_core.errors import CrankscopeError, MissingSettingError
from diag_core.records.record import Channel, Record
from diag_core.signals.angle_track import AngleReference
from diag_core.signals.combustion.fired_tdc import CompressionTdc, tdc_from_compression
from diag_core.signals.combustion.knock import without_ringing
from diag_core.signals.combustion.settings import FIRED_TDC, PRESSURE, TDC
from diag_core.signals.combustion.thermodynamics import rough_imep, window
from diag_core.signals.cycles import POINTS, Cycles, Index, cut_cycles
from diag_core.signals.resample import sample_positions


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
    tdc_uncertainty_deg: float | None = None
    """Only where TDC was found or checked by this sensor's compression: half the width of a 95% interval."""

    @cached_property
    def smooth(self) -> Channel:
        """The channel without the chamber's ringing."""
        return without_ringing(self.own, self.channel)

    def pressure(self, index: Index) -> np.ndarray:
        """(cycle, point): not yet pegged, and without the chamber's ringing. Do not write to the result."""
        if len(self.own) <= PRESSURE.typical_cycles:
            return self._sample[index]
        return in_angle(self.own, self.smooth, index)

    @cached_property
    def _sample(self) -> np.ndarray:
        count = min(len(self.own), PRESSURE.typical_cycles)
        return in_angle(self.own, self.smooth, np.linspace(0, len(self.own) - 1, count).round().astype(int))

    @property
    def in_bar(self) -> bool:
        return self.channel.unit == "bar"

    @property
    def sees_ripple(self) -> bool:
        """Whether the angle is measured often enough to follow the speed within a cycle."""
        teeth = [channel.spec.positions for channel in self.own.record.with_role("crank") if channel.spec]
        return self.own.reference == AngleReference.TABLE or max(teeth, default=0) >= PRESSURE.ripple_teeth

    @property
    def follows_piston(self) -> bool:
        """Whether the angle is good enough for work and heat. One cylinder's unseen ripple can halve them."""
        allowed_for = self.own.track.ripple == "modelled" or self.tdc_uncertainty_deg is not None
        return self.sees_ripple or self.own.engine.cylinders > 1 or allowed_for

    @property
    def ripple_deg(self) -> float:
        """A rough bound on the speed ripple left in the angle. More cylinders and more speed smooth it."""
        if self.sees_ripple:
            return 0.0
        slowness = max(TDC.ripple_rpm / self.own.mean_rpm, 0.7)
        return TDC.ripple_deg * slowness**2 / self.own.engine.cylinders**2

    def typical(self) -> np.ndarray:
        """`pressure` in a sample of cycles spread over the record, keeping those with the fewest missing points."""
        holes = np.isnan(self._sample).sum(axis=1)
        return self._sample[holes == holes.min()] if holes.any() else self._sample

    @cached_property
    def mean(self) -> np.ndarray:
        """(point,): the mean of the `typical` cycles."""
        return self.typical().mean(axis=0)


def in_angle(own: Cycles, channel: Channel, index: Index) -> np.ndarray:
    """(cycle, point): like `Cycles.resample`, but samples that already lie on the points are taken as they are."""
    if own.reference == AngleReference.TABLE and channel.time_s is None and len(own.numbers[index]):
        bounds = _sample_bounds(own, channel, own.numbers[index])
        first, stop = round(bounds[0, 0]), round(bounds[-1, 1])
        due = first + own.points * (np.arange(len(bounds))[:, None] + [0, 1])
        if np.abs(bounds - due).max() < 1e-3 and first >= 0 and stop <= len(channel):
            return channel.read(first, stop).astype(float, copy=False).reshape(-1, own.points)
    return own.resample(channel, index).astype(float)


def _sample_bounds(cycles: Cycles, channel: Channel, numbers: np.ndarray) -> np.ndarray:
    """(cycle, 2): the fractional samples at which the cycles with these numbers start and end."""
    time_s = cycles.track.time_at((numbers[:, None] + [0, 1]) * cycles.engine.cycle_deg)
    return sample_positions(channel, time_s + channel.delay_s)


def _on_own_step(cycles: Cycles, channel: Channel) -> Cycles:
    """The cycles with a point for each sample, if they were sampled in angle and no other grid was asked for."""
    if cycles.reference != AngleReference.TABLE or cycles.points != POINTS:
        return cycles
    rows = max(round(np.ptp(_sample_bounds(cycles, channel, cycles.numbers[:1]))), 1)
    step_deg = cycles.engine.cycle_deg / rows
    if step_deg < PRESSURE.finest_deg:
        return cycles
    return replace(cycles, points=rows * ceil(step_deg / PRESSURE.coarsest_deg))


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
    engine, cycles = cycles.engine, _on_own_step(cycles, channel)
    cylinder = (channel.spec.cylinder if channel.spec else None) or engine.reference_cylinder
    sensor = Sensor(channel, cylinder, cycles, 0.0, None)
    mean = sensor.mean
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
    if shift_deg or unplaced:
        own = _shifted(cycles, channel, shift_deg)
        sensor = Sensor(own.record.channel(channel.key), cylinder, own, shift_deg, unplaced)
    moved = np.roll(mean, -round(shift_deg / cycles.angle_deg[1]))
    if np.isnan(moved[window(engine, cycles.points, -PRESSURE.needed_deg, PRESSURE.needed_deg)]).any():
        raise CrankscopeError(
            f"channel '{channel.key}' lacks values within {PRESSURE.needed_deg:g}° of TDC in every cycle",
            "Export a wider range of angles",
        )
    return sensor


def place_on_compression(cycles: Cycles, sensor: Sensor) -> Sensor:
    """Give a sensor of a record in relative angle the TDC that its own compression shows, if it shows one.

    An anchor's TDC is kept, and is as uncertain as it may be far from the compression's.
    """
    if cycles.track.anchored and not sensor.unplaced and (check := compression_tdc(sensor)):
        return replace(sensor, tdc_uncertainty_deg=abs(check.after_middle_deg) + check.uncertainty_deg)
    found = None if cycles.absolute else compression_tdc(sensor)
    if found is None:
        return sensor
    shift_deg, channel = sensor.shift_deg + found.after_middle_deg, cycles.record.channel(sensor.channel.key)
    own = _shifted(replace(cycles, points=sensor.own.points), channel, shift_deg)
    return Sensor(
        own.record.channel(channel.key), sensor.cylinder, own, shift_deg, None, found.uncertainty_deg
    )


def compression_tdc(sensor: Sensor) -> CompressionTdc | None:
    """TDC of a sensor cut around its peak, with speed ripple in the uncertainty. None if that is too large."""
    found = tdc_from_compression(sensor.own.engine, sensor.mean)
    if found is None:
        return None
    uncertainty_deg = hypot(found.uncertainty_deg, _fired_ripple_deg(sensor, found.after_middle_deg))
    return (
        replace(found, uncertainty_deg=uncertainty_deg)
        if uncertainty_deg <= FIRED_TDC.most_error_deg
        else None
    )


def _fired_ripple_deg(sensor: Sensor, tdc_after_middle_deg: float) -> float:
    """`Sensor.ripple_deg` under load. Up to four cylinders each fires alone, so they smooth it less."""
    engine = sensor.own.engine
    centred = np.roll(sensor.mean, -round(tdc_after_middle_deg / sensor.own.angle_deg[1]))
    load_bar = max(float(rough_imep(engine, centred)), 0) if sensor.in_bar else FIRED_TDC.full_load_bar
    alone = engine.cylinders if engine.cylinders <= 4 else 1
    return sensor.ripple_deg * alone * (1 + load_bar / FIRED_TDC.ripple_doubles_bar)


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
            "Give the rig its TDC, which 'crankscope tdc' finds from a motored record. With stroke_mm, rod_mm and "
            "compression_ratio, a late enough burn and a smooth enough speed, the pressure alone gives it",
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


def samples_near_tdc(
    own: Cycles, channel: Channel, block: slice, *windows_deg: tuple[float, float]
) -> list[np.ndarray]:
    """For each window of angles from TDC, the channel's own samples (cycle, sample), padded with NaN."""
    angle_deg = (own.numbers[block, None, None] + 0.5) * own.engine.cycle_deg + windows_deg
    bounds = sample_positions(channel, own.track.time_at(angle_deg) + channel.delay_s)
    bounds = bounds.clip(0, len(channel) - 1).astype(int)
    first = int(bounds.min())
    samples = channel.read(first, int(bounds.max()) + 1)
    spans = []
    for starts, ends in (bounds - first).transpose(1, 2, 0):
        at = starts[:, None] + np.arange((ends - starts).max() + 1)
        spans.append(np.where(at <= ends[:, None], samples.take(at, mode="clip"), np.nan))
    return spans
