"""The TDC that a rig should have, from one record or from all the motored ones of a campaign."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from diag_core.engine import ChannelSpec, Rig, wrap_deg
from diag_core.errors import CrankscopeError, about
from diag_core.progress import Progress, part, silent
from diag_core.records import Record, with_rig
from diag_core.signals.alignment import align
from diag_core.signals.combustion import wording
from diag_core.signals.combustion.findings import Finding
from diag_core.signals.combustion.motored import MotoredPeak, fired_peak, motored_peak
from diag_core.signals.combustion.pressure import Sensor, compression_tdc, place_sensor, pressure_channels
from diag_core.signals.combustion.settings import FIRED_TDC, TDC
from diag_core.signals.combustion.tdc_setting import TdcSetting, tdc_settings

_RECORD_UNFIRED = "Record the engine motored, coasting, or with that cylinder's fuel or spark cut"
_FIRED_NEEDS = (
    f"{_RECORD_UNFIRED}. A fired trace serves only with stroke_mm, rod_mm and compression_ratio, a late enough "
    "burn and a smooth enough speed"
)


class FiredError(CrankscopeError):
    """Every measured cylinder of the record fires, and its compression is not used or does not fix TDC."""


class Readable(Protocol):
    """A record that is not read yet, such as an entry of a manifest or of a workspace."""

    @property
    def name(self) -> str: ...
    def read(self) -> Record: ...


@dataclass(frozen=True, eq=False, repr=False)
class Tdc:
    """Where TDC lies, from `find_tdc`. No file has been changed: `write_tdc` does that.

    Attributes
    ----------
    offset_deg : float
        How much later the true TDC comes than the rig says, or than the mark where the rig gives none.
    uncertainty_deg : float
        Half the width of an interval of about 95%.
    setting : TdcSetting
        The key to correct, as the rig has it now.
    given_rig : Rig
        The rig as it is now. `rig` is that with the correction.
    peaks : tuple of MotoredPeak
        The measurement of each unfired cylinder, or of each fired one if there is none.
    findings : tuple of Finding
        What was left out or assumed.
    alignment_notes : tuple of str
        The notes of the record's alignment.
    simulated : bool
        Whether any of its records is simulated.
    """

    offset_deg: float
    uncertainty_deg: float
    setting: TdcSetting
    given_rig: Rig
    peaks: tuple[MotoredPeak, ...]
    findings: tuple[Finding, ...]
    alignment_notes: tuple[str, ...]
    simulated: bool = False

    def __repr__(self) -> str:
        return f"<Tdc {self.offset_deg:+.2f} ± {self.uncertainty_deg:.2f}°: {self.key} = {self.new_deg:g}>"

    @property
    def notes(self) -> list[str]:
        """What was left out or assumed, in sentences."""
        return wording.tdc_notes(self)

    @property
    def key(self) -> str:
        """The key of the rig file to change."""
        return self.setting.key

    @property
    def mark(self) -> ChannelSpec | None:
        """The channel that has that key, unless it is at the top of the rig file."""
        return self.setting.mark

    @property
    def old_deg(self) -> float | None:
        return self.setting.angle_deg

    @property
    def fired(self) -> bool:
        """Whether it is estimated from the compression of fired cylinders."""
        return self.peaks[0].fired

    @property
    def new_deg(self) -> float:
        """The key's corrected value. An estimate from a fired trace never replaces a value that it confirms."""
        if self.old_deg is not None and self.fired and self.confirms_rig:
            return self.old_deg
        return round((self.old_deg or 0) + self.offset_deg, 2)

    @property
    def rig(self) -> Rig:
        """The rig with the correction."""
        return self.setting.applied(self.given_rig, self.new_deg)

    @property
    def changes_rig(self) -> bool:
        """Whether applying it would move the rig's value by more than the rounding of `new_deg`."""
        return self.old_deg is None or abs(self.new_deg - self.old_deg) >= 0.02

    @property
    def confirms_rig(self) -> bool:
        """Whether the rig's own value lies within the uncertainty."""
        return self.old_deg is not None and abs(self.offset_deg) <= self.uncertainty_deg


@dataclass(frozen=True)
class UnmarkedTdc:
    """One cylinder's TDC in a record with no mark, from `find_unmarked_tdc`."""

    cylinder: int
    time_s: float
    """Of its firing TDC in the first whole cycle."""
    before_peak_deg: float
    """How far it comes before the peak of the mean cycle."""
    uncertainty_deg: float
    """Half the width of an interval of about 95%."""


def find_tdc(record: Record, progress: Progress = silent, *, use_fired: bool = True) -> Tdc:
    """Find TDC from each pressure channel that is unfired. The correction is checked by realigning the record.

    Parameters
    ----------
    record : Record
        With its rig: a pressure channel, best on a motored or cut-out cylinder, and a crank or cam mark, an
        angle column or ``step_deg``.
    progress : callable, optional
        Called with the fraction done and a message.
    use_fired : bool
        If every measured cylinder fires, estimate TDC from its compression, to a degree at best.

    Returns
    -------
    Tdc

    Raises
    ------
    CrankscopeError
        If every measured cylinder fires and gives no estimate, or no mark fixes the crank's angle.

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
        for setting in tdc_settings(rig):
            if found := _correct(record, rig, setting, use_fired, progress):
                return found
        raise CrankscopeError(
            "no mark that the rig file lists fixes the crank's angle, so TDC cannot be placed against one",
            "Record a once-a-revolution pulse, an encoder's index, a missing-tooth wheel or a cam pulse",
        )


def find_unmarked_tdc(record: Record, progress: Progress = silent) -> list[UnmarkedTdc]:
    """Each measured cylinder's TDC from its compression, as `analyse_combustion` places it where nothing marks it."""
    with about(record.name):
        found = []
        for sensor in _on_peaks(record, progress)[0]:
            if tdc := compression_tdc(sensor):
                angle_deg = (sensor.own.numbers[0] + 0.5) * sensor.own.engine.cycle_deg + tdc.after_middle_deg
                time_s = float(sensor.own.track.time_at(angle_deg))
                found.append(UnmarkedTdc(sensor.cylinder, time_s, -tdc.after_middle_deg, tdc.uncertainty_deg))
        if not found:
            raise CrankscopeError(
                "no mark fixes the crank's angle, and the compression alone does not fix TDC",
                "Give stroke_mm, rod_mm and compression_ratio, or record a crank or cam pulse",
            )
        return found


def find_shared_tdc(records: Sequence[Readable], progress: Progress = silent) -> Tdc:
    """Find TDC from all the motored records among those of one rig. Fired ones are passed over, unless one is alone.

    Parameters
    ----------
    records : sequence of Entry
        Records that share a rig, from a manifest or from `Workspace.entries`. Each is read in turn.
    progress : callable, optional
        Called with the fraction done and a message.

    Returns
    -------
    Tdc
        The mean of the records that agree with their median. The loss angle's error is common to all of them, so
        it does not average out of the uncertainty. A finding names each record that is unusable or disagrees.

    Raises
    ------
    CrankscopeError
        If no record is motored, or the motored ones have different rigs.
    """
    found: list[Tdc] = []
    errors: list[CrankscopeError] = []
    for done, entry in enumerate(records):
        progress(done / len(records), f"Finding TDC in {entry.name}")
        try:
            found.append(find_tdc(entry.read(), use_fired=len(records) == 1))
        except CrankscopeError as error:
            errors.append(error.with_traceback(None))
    unusable = [error for error in errors if not isinstance(error, FiredError)]
    fired = len(errors) - len(unusable)
    if not found:
        if len(errors) == 1 or (unusable and not fired):
            raise errors[0]
        raise FiredError(f"none of the {len(records)} records is of a motored cylinder", _RECORD_UNFIRED)
    if len({tdc.given_rig for tdc in found}) > 1:
        raise CrankscopeError("the motored records have different rigs", "Choose one rig at a time (--rig)")
    findings = [Finding("unusable_record", {"error": error}) for error in unusable]
    findings += [Finding("fired_records", {"records": fired})] if fired else []
    return _combined(found, findings)


def _combined(found: list[Tdc], findings: list[Finding]) -> Tdc:
    """One TDC from those of several records of one rig."""
    first = found[0]
    offsets_deg = np.array([tdc.offset_deg for tdc in found])
    offsets_deg = first.offset_deg + wrap_deg(
        offsets_deg - first.offset_deg, _period_deg(first.given_rig, first.setting)
    )
    own_deg = np.array([tdc.uncertainty_deg for tdc in found])
    apart_deg = offsets_deg - np.median(offsets_deg)
    agrees = np.abs(apart_deg) <= np.hypot(own_deg, np.median(own_deg))
    if 2 * agrees.sum() <= len(found):  # with no majority, the disagreement goes into the uncertainty
        agrees[:] = True
    peaks, notes = list[MotoredPeak](), list[str]()
    for tdc, offset_deg, late_deg, used in zip(found, offsets_deg, apart_deg, agrees, strict=True):
        if used:
            peaks += [_moved(peak, offset_deg - tdc.offset_deg) for peak in tdc.peaks]
            findings, notes = [*findings, *tdc.findings], [*notes, *tdc.alignment_notes]
        else:
            findings.append(Finding("outlying_record", {"record": tdc.peaks[0].record, "late_deg": late_deg}))
    offset_deg = float(offsets_deg[agrees].mean())
    uncertainty_deg = float(np.hypot(np.median(own_deg[agrees]), 2 * offsets_deg[agrees].std()))
    return replace(
        first,
        offset_deg=offset_deg,
        uncertainty_deg=uncertainty_deg,
        peaks=tuple(peaks),
        findings=tuple(findings),
        alignment_notes=tuple(notes),
        simulated=any(tdc.simulated for tdc in found),
    )


def _correct(
    record: Record, rig: Rig, setting: TdcSetting, use_fired: bool, progress: Progress
) -> Tdc | None:
    """Correct one setting until no offset is left. None if the angle does not follow that setting."""
    given_deg, offset_deg, period_deg = setting.angle_deg, 0.0, _period_deg(rig, setting)
    for attempt in range(TDC.attempts):
        trial = setting.applied(rig, (given_deg or 0) + offset_deg)
        step = part(progress, attempt / TDC.attempts, (attempt + 1) / TDC.attempts)
        peaks, findings, notes = _peaks(with_rig(record, trial), use_fired, step)
        left_deg = float(np.mean([peak.offset_deg for peak in peaks]))
        offset_deg += left_deg
        if abs(left_deg) < (FIRED_TDC if peaks[0].fired else TDC).converged_deg:
            break
    else:
        return None
    if given_deg is None and setting.key != "firing_tdc_deg":
        offset_deg %= period_deg
    apart_deg = max(abs(peak.offset_deg - left_deg) for peak in peaks)
    uncertainty_deg = float(np.hypot(max(peak.uncertainty_deg for peak in peaks), apart_deg))
    peaks = tuple(_moved(peak, offset_deg - left_deg) for peak in peaks)
    return Tdc(offset_deg, uncertainty_deg, setting, rig, peaks, findings, notes, record.simulated)


def _period_deg(rig: Rig, setting: TdcSetting) -> float:
    """Values of the setting that differ by this angle mean the same."""
    return rig.engine.cycle_deg if setting.mark and setting.mark.role != "crank" else 360.0


def _moved(peak: MotoredPeak, by_deg: float) -> MotoredPeak:
    return replace(peak, peak_deg=peak.peak_deg + by_deg, angle_deg=peak.angle_deg + by_deg)


def _on_peaks(record: Record, progress: Progress) -> tuple[list[Sensor], tuple[str, ...]]:
    """Each pressure sensor with its peak in the middle of its cycles, and the alignment's notes."""
    # The flywheel model would absorb an error in TDC.
    cycles = align(record, flywheel=False, progress=progress)
    return [
        place_sensor(cycles, channel, on_peak=True) for channel in pressure_channels(cycles.record)
    ], cycles.notes


def _peaks(
    record: Record, use_fired: bool, progress: Progress
) -> tuple[tuple[MotoredPeak, ...], tuple[Finding, ...], tuple[str, ...]]:
    sensors, notes = _on_peaks(record, progress)
    found = [motored_peak(sensor) for sensor in sensors]
    if use_fired and not any(found):
        found = [fired_peak(sensor) for sensor in sensors]
    peaks = tuple(filter(None, found))
    if not peaks:
        raise FiredError(
            "the pressure is that of a fired cylinder: it is not symmetric about its peak, or differs from "
            "cycle to cycle",
            _FIRED_NEEDS,
        )
    fired = [
        Finding("fired_cylinder", {"cylinder": s.cylinder})
        for s, p in zip(sensors, found, strict=True)
        if not p
    ]
    return peaks, (*fired, *(finding for peak in peaks for finding in peak.findings)), notes
