"""TDC from a motored record, and the rig file that it corrects."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from diag_core.engine import ChannelSpec, Rig, parse_rig, wrap_deg
from diag_core.errors import CrankscopeError, MissingSettingError, about
from diag_core.files import read_text, replacing
from diag_core.progress import Progress, part, silent
from diag_core.records import Record, with_rig
from diag_core.signals.alignment import align
from diag_core.signals.combustion import motored
from diag_core.signals.combustion.sensor import Sensor, place_sensor, pressure_channels
from diag_core.signals.combustion.work import after_tdc_deg

USUAL_LOSS_DEG, USUAL_LOSS_WITHIN_DEG = 0.85, 0.5
CREDIBLE_LOSS_DEG = (-0.2, 2.5)
SETTLED_DEG = 0.03
ATTEMPTS = 3
RIPPLE_DEG, RIPPLE_AT_RPM = 2.5, 1500.0
"""How far a motored single cylinder strays from even turning, at that speed."""


@dataclass(frozen=True, eq=False)
class MotoredPeak:
    """One unfired cylinder. Angles are from the TDC that the rig gives it, and later is positive."""

    cylinder: int
    cycles: int
    peak_deg: float
    loss_angle_deg: float
    uncertainty_deg: float
    angle_deg: np.ndarray
    pressure: np.ndarray
    """The mean cycle at ``angle_deg``, from its lowest value up, in ``unit``."""
    unit: str
    notes: tuple[str, ...]

    @property
    def offset_deg(self) -> float:
        return self.peak_deg + self.loss_angle_deg

    def summary(self) -> dict[str, float]:
        names = ("cylinder", "cycles", "peak_deg", "loss_angle_deg", "offset_deg", "uncertainty_deg")
        return {name: getattr(self, name) for name in names}


@dataclass(frozen=True, eq=False)
class Tdc:
    offset_deg: float
    """How much later the true TDC comes than the rig says; or than the mark, where the rig says nothing."""
    uncertainty_deg: float
    """Half the width of an interval of about 95%."""
    mark: ChannelSpec
    """The channel to correct, as the rig has it now."""
    rig: Rig
    """With the correction. Nothing has been applied."""
    peaks: tuple[MotoredPeak, ...]
    notes: tuple[str, ...]

    @property
    def key(self) -> str:
        return _key(self.mark)

    @property
    def old_deg(self) -> float | None:
        return getattr(self.mark, self.key)

    @property
    def new_deg(self) -> float:
        return round((self.old_deg or 0) + self.offset_deg, 2)

    @property
    def changes_rig(self) -> bool:
        """Whether applying it would move the rig's value by more than the rounding of `new_deg`."""
        return self.old_deg is None or abs(self.new_deg - self.old_deg) >= 0.02

    @property
    def confirms_rig(self) -> bool:
        """Whether the rig's own value lies within the uncertainty."""
        return self.old_deg is not None and abs(self.offset_deg) <= self.uncertainty_deg


def find_tdc(record: Record, progress: Progress = silent) -> Tdc:
    """Where TDC lies, from each pressure channel that is unfired. A record with none is refused.

    The correction is proved by aligning the record with it.
    """
    with about(record.name):
        rig = record.rig or Rig(engine=record.engine)
        pressure_channels(record)
        for mark in _marks(rig):
            if found := _settle(record, rig, mark, progress):
                return found
        raise CrankscopeError(
            "no mark that the rig file lists fixes the crank's angle, so TDC cannot be placed against one",
            "Record a once-a-revolution pulse, an encoder's index, a missing-tooth wheel or a cam pulse",
        )


def write_tdc(tdc: Tdc, rig_path: str | Path) -> None:
    """Change that one value in the rig file, and keep the rest with its comments."""
    import tomlkit

    def entry(table: dict, name: str) -> str:
        """The key as this file spells it."""
        return next((key for key in table if key.strip().lower() == name), name)

    path = Path(rig_path).resolve()
    with about(rig_path):
        text = read_text(path)
        listed = parse_rig(text).channel
        if tdc.mark not in listed:
            raise CrankscopeError("this is not the rig that the TDC was found with", "Find the TDC again")
        document = tomlkit.parse(text)
        channel = document[entry(document, "channel")][listed.index(tdc.mark)]  # type: ignore[index]
        channel[entry(channel, tdc.key)] = tdc.new_deg
        with replacing(path) as partial:
            partial.write_bytes(tomlkit.dumps(document).encode())


def _settle(record: Record, rig: Rig, mark: ChannelSpec, progress: Progress) -> Tdc | None:
    """Correct one channel's TDC until no offset is left. None if the angle does not follow that channel."""
    given_deg, offset_deg = getattr(mark, _key(mark)), 0.0
    for attempt in range(ATTEMPTS):
        trial = _with_tdc(rig, mark, (given_deg or 0) + offset_deg)
        step = part(progress, attempt / ATTEMPTS, (attempt + 1) / ATTEMPTS)
        peaks, notes = _motored_peaks(with_rig(record, trial), step)
        left_deg = float(np.mean([peak.offset_deg for peak in peaks]))
        offset_deg += left_deg
        if abs(left_deg) < SETTLED_DEG:
            break
    else:
        return None
    if given_deg is None and mark.role != "angle":
        offset_deg %= 360 if mark.role == "crank" else rig.engine.cycle_deg
    apart_deg = max(abs(peak.offset_deg - left_deg) for peak in peaks)
    uncertainty_deg = float(np.hypot(max(peak.uncertainty_deg for peak in peaks), apart_deg))
    back_deg = offset_deg - left_deg
    peaks = tuple(replace(p, peak_deg=p.peak_deg + back_deg, angle_deg=p.angle_deg + back_deg) for p in peaks)
    corrected = _with_tdc(rig, mark, round((given_deg or 0) + offset_deg, 2))
    return Tdc(offset_deg, uncertainty_deg, mark, corrected, peaks, notes)


def _key(mark: ChannelSpec) -> str:
    return "firing_tdc_deg" if mark.role == "angle" else "tdc_after_mark_deg"


def _marks(rig: Rig) -> list[ChannelSpec]:
    """The channels that could carry the TDC: those that do now come first, and a cam last."""
    marks = [
        spec
        for spec in rig.channel
        if spec.role in ("angle", "cam")
        or (spec.role == "crank" and (spec.teeth == 1 or spec.missing or spec.missing_at))
    ]
    return sorted(marks, key=lambda spec: (getattr(spec, _key(spec)) is None, spec.role == "cam"))


def _with_tdc(rig: Rig, mark: ChannelSpec, angle_deg: float) -> Rig:
    changed = mark.changed(**{_key(mark): angle_deg})
    return rig.model_copy(
        update={"channel": tuple(changed if spec is mark else spec for spec in rig.channel)}
    )


def _motored_peaks(record: Record, progress: Progress) -> tuple[tuple[MotoredPeak, ...], tuple[str, ...]]:
    cycles = align(record, flywheel=False, progress=progress)  # its model would absorb an error in TDC
    sensors = [place_sensor(cycles, channel, on_peak=True) for channel in pressure_channels(cycles.record)]
    found = [_motored_peak(sensor) for sensor in sensors]
    peaks = tuple(filter(None, found))
    if not peaks:
        raise CrankscopeError(
            "the pressure is that of a fired cylinder: it is not symmetric about its peak, or differs from "
            "cycle to cycle",
            "Record the engine motored, coasting, or with that cylinder's fuel or spark cut",
        )
    notes = [
        f"Cylinder {s.cylinder} fires, so it is not used."
        for s, p in zip(sensors, found, strict=True)
        if not p
    ]
    return peaks, tuple(
        dict.fromkeys([*notes, *(note for peak in peaks for note in peak.notes), *cycles.notes])
    )


def _motored_peak(sensor: Sensor) -> MotoredPeak | None:
    engine, pressure = sensor.own.engine, sensor.typical()
    if not motored.is_unfired(engine, pressure):
        return None
    peaks_deg, mean = motored.peak_deg(engine, pressure), pressure.mean(axis=0)
    angle_deg = after_tdc_deg(engine, len(mean))
    loss_deg, within_deg, notes = _loss(sensor, np.interp(angle_deg + peaks_deg.mean(), angle_deg, mean))
    scatter_deg = 2 * peaks_deg.std() / np.sqrt(len(peaks_deg) - 1) if len(peaks_deg) > 1 else 0.1
    middle_deg = wrap_deg(sensor.shift_deg - engine.offset_deg(sensor.cylinder), engine.cycle_deg)
    return MotoredPeak(
        sensor.cylinder,
        len(pressure),
        float(middle_deg + peaks_deg.mean()),
        loss_deg,
        math.hypot(scatter_deg, within_deg, _ripple_deg(sensor)),
        middle_deg + angle_deg,
        mean - np.nanmin(mean),
        sensor.channel.unit,
        notes,
    )


def _ripple_deg(sensor: Sensor) -> float:
    """A rough bound on the speed ripple left in the angle. More cylinders and more speed smooth it."""
    if sensor.sees_ripple:
        return 0.0
    slowness = max(RIPPLE_AT_RPM / sensor.own.mean_rpm, 0.7)
    return RIPPLE_DEG * slowness**2 / sensor.own.engine.cylinders**2


def _loss(sensor: Sensor, centred: np.ndarray) -> tuple[float, float, tuple[str, ...]]:
    """The loss angle, how well it is known, and why if it had to be assumed."""
    usual = f"A usual loss angle of {USUAL_LOSS_DEG}° is taken."
    try:
        loss_deg = motored.loss_angle_deg(sensor.own.engine, centred)
    except MissingSettingError as error:
        return USUAL_LOSS_DEG, USUAL_LOSS_WITHIN_DEG, (f"{usual} {error}",)
    if not CREDIBLE_LOSS_DEG[0] <= loss_deg <= CREDIBLE_LOSS_DEG[1]:
        why = f"The trace gives {loss_deg:.1f}°, which is not credible: check the sensor and the geometry."
        return USUAL_LOSS_DEG, 2 * USUAL_LOSS_WITHIN_DEG, (f"{usual} {why}",)
    return max(loss_deg, 0), 0.15 + 0.3 * abs(loss_deg), ()
