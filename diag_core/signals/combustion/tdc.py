"""Find TDC from a motored pressure trace, and correct the rig file.

An unfired trace peaks before TDC by the thermodynamic loss angle, which is measured from the trace itself.
Traces are (..., point), with the peak near the middle, and angles are counted from the middle.
"""

import math
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.polynomial import polynomial

from diag_core.engine import ChannelSpec, Engine, Rig, parse_rig, wrap_deg
from diag_core.engine.geometry import piston_travel_m
from diag_core.errors import CrankscopeError, MissingSettingError, about
from diag_core.files import read_text, replacing
from diag_core.progress import Progress, part, silent
from diag_core.records import Record, with_rig
from diag_core.signals.alignment import align
from diag_core.signals.combustion import wording
from diag_core.signals.combustion.findings import Finding
from diag_core.signals.combustion.pressure import (
    Sensor,
    place_sensor,
    pressure_channels,
)
from diag_core.signals.combustion.settings import TDC
from diag_core.signals.combustion.thermodynamics import (
    after_tdc_deg,
    fit_compression,
    swing,
)

HEIGHTS = np.array([0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2])
"""The fractions of its height at which the two flanks of a trace are compared."""
SKEW_DEG = (-1.0 - 4.0 * (1 - HEIGHTS), 0.4 + 0.8 * (1 - HEIGHTS))
"""How far before and after its peak an unfired trace's middle can lie at those heights. Losses skew it early."""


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
    findings: tuple[Finding, ...]

    @property
    def offset_deg(self) -> float:
        return self.peak_deg + self.loss_angle_deg

    def summary(self) -> dict[str, float]:
        names = ("cylinder", "cycles", "peak_deg", "loss_angle_deg", "offset_deg", "uncertainty_deg")
        return {name: getattr(self, name) for name in names}


@dataclass(frozen=True, eq=False, repr=False)
class Tdc:
    """Where TDC lies, from `find_tdc`. No file has been changed: `write_tdc` does that.

    Attributes
    ----------
    offset_deg : float
        How much later the true TDC comes than the rig says, or than the mark where the rig gives none.
    uncertainty_deg : float
        Half the width of an interval of about 95%.
    mark : ChannelSpec
        The channel to correct, as the rig has it now.
    rig : Rig
        The rig with the correction.
    peaks : tuple of MotoredPeak
        The measurement of each unfired cylinder.
    findings : tuple of Finding
        What was left out or assumed.
    alignment_notes : tuple of str
        The notes of the record's alignment.
    """

    offset_deg: float
    uncertainty_deg: float
    mark: ChannelSpec
    rig: Rig
    peaks: tuple[MotoredPeak, ...]
    findings: tuple[Finding, ...]
    alignment_notes: tuple[str, ...]

    def __repr__(self) -> str:
        return f"<Tdc {self.offset_deg:+.2f} ± {self.uncertainty_deg:.2f}°: {self.key} = {self.new_deg:g}>"

    @property
    def notes(self) -> list[str]:
        """What was left out or assumed, in sentences."""
        return wording.tdc_notes(self)

    @property
    def key(self) -> str:
        """The key of the rig file to change."""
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
    """Find TDC from each pressure channel that is unfired. The correction is checked by realigning the record.

    Parameters
    ----------
    record : Record
        With its rig: a pressure channel on a motored or cut-out cylinder, and a crank or cam mark.
    progress : callable, optional
        Called with the fraction done and a message.

    Returns
    -------
    Tdc

    Raises
    ------
    CrankscopeError
        If every measured cylinder fires, or no mark fixes the crank's angle.

    Examples
    --------
    >>> import crankscope as cs
    >>> from diag_core.signals.combustion import find_tdc
    >>> channels = ("pressure", "encoder", "index")
    >>> motored = cs.Scenario(seconds=1, motored=True, tdc_error_deg=2, channels=channels)
    >>> round(find_tdc(cs.simulate(motored).record).offset_deg)
    2
    """
    with about(record.name):
        rig = record.rig or Rig(engine=record.engine)
        pressure_channels(record)
        for mark in _marks(rig):
            if found := _correct_mark(record, rig, mark, progress):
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


def _correct_mark(record: Record, rig: Rig, mark: ChannelSpec, progress: Progress) -> Tdc | None:
    """Correct one channel's TDC until no offset is left. None if the angle does not follow that channel."""
    given_deg, offset_deg = getattr(mark, _key(mark)), 0.0
    for attempt in range(TDC.attempts):
        trial = _with_tdc(rig, mark, (given_deg or 0) + offset_deg)
        step = part(progress, attempt / TDC.attempts, (attempt + 1) / TDC.attempts)
        peaks, findings, notes = _motored_peaks(with_rig(record, trial), step)
        left_deg = float(np.mean([peak.offset_deg for peak in peaks]))
        offset_deg += left_deg
        if abs(left_deg) < TDC.converged_deg:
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
    return Tdc(offset_deg, uncertainty_deg, mark, corrected, peaks, findings, notes)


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


def _motored_peaks(
    record: Record, progress: Progress
) -> tuple[tuple[MotoredPeak, ...], tuple[Finding, ...], tuple[str, ...]]:
    cycles = align(
        record, flywheel=False, progress=progress
    )  # the flywheel model would absorb an error in TDC
    sensors = [place_sensor(cycles, channel, on_peak=True) for channel in pressure_channels(cycles.record)]
    found = [_motored_peak(sensor) for sensor in sensors]
    peaks = tuple(filter(None, found))
    if not peaks:
        raise CrankscopeError(
            "the pressure is that of a fired cylinder: it is not symmetric about its peak, or differs from "
            "cycle to cycle",
            "Record the engine motored, coasting, or with that cylinder's fuel or spark cut",
        )
    fired = [
        Finding("fired_cylinder", {"cylinder": s.cylinder})
        for s, p in zip(sensors, found, strict=True)
        if not p
    ]
    return peaks, (*fired, *(finding for peak in peaks for finding in peak.findings)), cycles.notes


def _motored_peak(sensor: Sensor) -> MotoredPeak | None:
    engine, pressure = sensor.own.engine, sensor.typical()
    if not is_unfired(engine, pressure):
        return None
    peaks_deg, mean = _fit_peaks_deg(engine, pressure), pressure.mean(axis=0)
    angle_deg = after_tdc_deg(engine, len(mean))
    loss_deg, within_deg, findings = _loss(sensor, np.interp(angle_deg + peaks_deg.mean(), angle_deg, mean))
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
        findings,
    )


def _ripple_deg(sensor: Sensor) -> float:
    """A rough bound on the speed ripple left in the angle. More cylinders and more speed smooth it."""
    if sensor.sees_ripple:
        return 0.0
    slowness = max(TDC.ripple_rpm / sensor.own.mean_rpm, 0.7)
    return TDC.ripple_deg * slowness**2 / sensor.own.engine.cylinders**2


def _loss(sensor: Sensor, centred: np.ndarray) -> tuple[float, float, tuple[Finding, ...]]:
    """The loss angle, its error, and a finding if it had to be assumed."""
    usual = {"loss_angle_deg": TDC.usual_loss_deg}
    try:
        loss_deg = loss_angle_deg(sensor.own.engine, centred)
    except MissingSettingError as error:
        finding = Finding("assumed_loss_angle", {**usual, "error": error.with_traceback(None)})
        return TDC.usual_loss_deg, TDC.usual_loss_error_deg, (finding,)
    if not TDC.credible_loss_deg[0] <= loss_deg <= TDC.credible_loss_deg[1]:
        finding = Finding("incredible_loss_angle", {**usual, "measured_deg": loss_deg})
        return TDC.usual_loss_deg, 2 * TDC.usual_loss_error_deg, (finding,)
    return max(loss_deg, 0), TDC.loss_error_deg + TDC.loss_error_fraction * abs(loss_deg), ()


def _fit_peaks_deg(engine: Engine, pressure: np.ndarray) -> np.ndarray:
    """(cycle,): where a quartic through the top of each cycle peaks."""
    angle_deg, mean = after_tdc_deg(engine, pressure.shape[1]), pressure.mean(axis=0)
    top = mean > np.nanmax(mean) - (1 - TDC.top_fraction) * swing(mean)
    fine_deg = np.arange(angle_deg[top][0], angle_deg[top][-1] + 0.005, 0.005)
    fits = polynomial.polyfit(angle_deg[top], pressure[:, top].T, 4)
    return fine_deg[polynomial.polyval(fine_deg, fits).argmax(axis=1)]


def is_unfired(engine: Engine, pressure: np.ndarray) -> bool:
    """Whether all cycles (cycle, point) are alike and nearly symmetric about their own peak.

    This does not rest on the TDC, which is what is in doubt.
    """
    peaks_deg, heights = _fit_peaks_deg(engine, pressure), swing(pressure)
    skew_deg = _midline_deg(engine, pressure.mean(axis=0)) - peaks_deg.mean()
    return bool(
        np.all((SKEW_DEG[0] < skew_deg) & (skew_deg < SKEW_DEG[1]))
        and np.all(np.abs(peaks_deg - np.median(peaks_deg)) < TDC.peak_jump_deg)
        and np.all(np.abs(np.diff(heights)) < TDC.height_jump * heights.mean())
    )


def loss_angle_deg(engine: Engine, pressure: np.ndarray) -> float:
    """How far before TDC heat loss and blow-by put the peak of one cycle (point,), centred on that peak.

    Where the relative volume changes fastest, at either side of TDC, the slopes of log p would cancel but
    for the losses, and a small error of phase does not matter. At the peak, the losses equal the piston's
    compression, which grows evenly with the angle before TDC.
    """
    stroke_mm, _, ratio = engine.require(
        "stroke_mm", "rod_mm", "compression_ratio", to="measure the loss angle"
    )
    angle_deg = after_tdc_deg(engine, len(pressure))
    pegged = pressure + fit_compression(engine, pressure).offset(pressure)
    after_deg = np.arange(0, 90, 0.1)
    travel = piston_travel_m(engine, after_deg + engine.tdc_deg) / (stroke_mm / 1000)
    expansion = np.gradient(np.log(1 / (ratio - 1) + travel), after_deg, edge_order=2)
    fastest_deg, curvature = after_deg[expansion.argmax()], expansion[1] / after_deg[1]

    def slope(at_deg: float) -> float:
        near = np.abs(angle_deg - at_deg) < TDC.slope_reach_deg
        return polynomial.polyfit(angle_deg[near] - at_deg, np.log(np.maximum(pegged[near], 1e-9)), 3)[1]

    loss_deg = 0.0
    for _ in range(2):
        losing = -(slope(loss_deg - fastest_deg) + slope(loss_deg + fastest_deg)) / 2
        loss_deg = float(np.clip(TDC.loss_at_peak * losing / (TDC.air_gamma * curvature), -5, 5))
    return loss_deg


def _midline_deg(engine: Engine, pressure: np.ndarray) -> np.ndarray:
    """At each of `HEIGHTS`, the angle half-way between the flanks of one cycle (point,)."""
    angle_deg, peak = after_tdc_deg(engine, len(pressure)), int(np.nanargmax(pressure))
    levels = pressure[peak] - (1 - HEIGHTS) * swing(pressure)
    flanks = (slice(peak, None, -1), slice(peak, None))
    return np.mean(
        [np.interp(-levels, -np.fmin.accumulate(pressure[f]), angle_deg[f]) for f in flanks], axis=0
    )
