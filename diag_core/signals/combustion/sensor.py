"""A pressure sensor, and the cycles of the cylinder that it sits in."""

from dataclasses import dataclass, replace

import numpy as np

from diag_core.engine import wrap_deg
from diag_core.errors import CrankscopeError, MissingSettingError
from diag_core.records.record import Channel, Record
from diag_core.signals.angle_track import AngleReference
from diag_core.signals.combustion.knock import without_ringing
from diag_core.signals.combustion.work import window
from diag_core.signals.cycles import Cycles, Index, cut_cycles

TYPICAL_CYCLES = 100
RIPPLE_TEETH = 8
NEEDED_DEG = 60.0
"""To either side of TDC."""
PEAK_AFTER_TDC_DEG = (-10.0, 50.0)
"""Where a working cylinder's pressure can peak."""


@dataclass(frozen=True, eq=False)
class Sensor:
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
        return self.own.reference == AngleReference.TABLE or max(teeth, default=0) >= RIPPLE_TEETH

    @property
    def follows_piston(self) -> bool:
        """Whether the angle is good enough for work and heat. A single cylinder's unseen ripple can halve them."""
        return self.sees_ripple or self.own.engine.cylinders > 1 or self.own.track.ripple == "modelled"

    def typical(self) -> np.ndarray:
        """`pressure` in a limited number of cycles, spread over the record, less any with more holes."""
        count = min(len(self.own), TYPICAL_CYCLES)
        pressure = self.pressure(np.linspace(0, len(self.own) - 1, count).round().astype(int))
        holes = np.isnan(pressure).sum(axis=1)
        return pressure[holes == holes.min()]


def pressure_channels(record: Record) -> list[Channel]:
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
    if not recorded.size or not np.median(recorded) - recorded.min() < 0.38 * np.ptp(recorded):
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
    if np.isnan(moved[window(engine, cycles.points, -NEEDED_DEG, NEEDED_DEG)]).any():
        raise CrankscopeError(
            f"channel '{channel.key}' lacks values within {NEEDED_DEG:g}° of TDC in every cycle",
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
    if not PEAK_AFTER_TDC_DEG[0] <= late_deg <= PEAK_AFTER_TDC_DEG[1]:
        raise MissingSettingError(
            f"channel '{channel.key}' peaks {abs(late_deg):.0f}° {'after' if late_deg > 0 else 'before'} "
            f"cylinder {cylinder}'s TDC, so that TDC is not used",
            "Check the channel's cylinder, the firing order and the rig's TDC to get IMEP and heat release",
        )
    return shift_deg
