"""Running every check on a record."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from diag_core.engine import Rig
from diag_core.errors import AmbiguousSpeedError, CrankscopeError, NoEngineError, about
from diag_core.health.registry import Check, Finding, Outcome, all_checks, seriousness
from diag_core.indicators import Reading, Subject, measure_record
from diag_core.indicators.steady_running import SteadyRunning, loudness, steady_running
from diag_core.records import Record, read_record
from diag_core.signals import AngleReference, Cycles
from diag_core.signals.steady_stretches import IDLING_RPM, span_s

BY_EAR = (AngleReference.SOUND, AngleReference.VIBRATION)


@dataclass(frozen=True, eq=False, repr=False)
class Health:
    """What the health check found in one record, from `check_health`.

    No findings means that the checks in `outcomes` found nothing. It does not mean that the engine is healthy.

    Attributes
    ----------
    record : Record
        The record that was checked.
    cycles : Cycles or None
        Its cycles. None if it has no crank angle, as a starter's current alone has not.
    running : SteadyRunning or None
        The stretches in which the speed is steady, if there are any.
    readings : tuple of Reading
        The health indicators that could be measured.
    outcomes : mapping of Check to Outcome
        What each check that could be made saw.
    skipped : mapping of Check to CrankscopeError
        Why each other check could not be made.
    rival_rpm : float or None
        Another speed that fits the sound about as well as the one that was taken.
    """

    record: Record
    cycles: Cycles | None
    running: SteadyRunning | None
    readings: tuple[Reading, ...]
    outcomes: Mapping[Check, Outcome]
    skipped: Mapping[Check, CrankscopeError]
    rival_rpm: float | None = None

    def __repr__(self) -> str:
        kinds = ", ".join(dict.fromkeys(finding.kind for finding in self.findings))
        return f"<Health of {self.record.name}: {kinds or 'nothing found'}; {len(self.outcomes)} checks made>"

    @property
    def findings(self) -> list[Finding]:
        """The most serious first. What several sensors show is given once, with its cylinder if any names it."""
        found = [finding for outcome in self.outcomes.values() for finding in outcome.findings]
        numbered = {finding.kind for finding in found if isinstance(finding.cylinder, int)}
        named = {finding.kind for finding in found if finding.cylinder}
        once: dict[tuple[str, object], Finding] = {}
        for finding in found:
            if finding.kind != "misfire":
                once[finding.kind, id(finding)] = finding
            elif isinstance(finding.cylinder, int) or (
                finding.kind not in numbered and (finding.cylinder or finding.kind not in named)
            ):
                once.setdefault((finding.kind, finding.cylinder), finding)
        return sorted(once.values(), key=lambda finding: seriousness(finding.kind))

    @property
    def cylinders(self) -> int | None:
        """From the rig, or else as counted in the sound, the vibration or the crank speed."""
        if self.record.rig:
            return self.record.engine.cylinders
        return self.cycles.track.cylinders if self.cycles else None

    @property
    def idle_rpm(self) -> float | None:
        """The speed of the longest steady stretch near the lowest running speed."""
        return self.running.idle.mean_rpm if self.running else None

    @property
    def stretches(self) -> list[dict[str, float]]:
        """``start_s``, ``stop_s`` and ``rpm`` of each steady stretch."""
        return [
            dict(zip(("start_s", "stop_s", "rpm"), (*span_s(stretch), stretch.mean_rpm), strict=True))
            for stretch in (self.running.stretches if self.running else ())
        ]


def check_health(
    record: Record | Subject | str | Path, *, rig: Rig | str | Path | None = None, rpm: float | None = None
) -> Health:
    """Check an engine for misfire, an unsteady idle, ticks, knocks and stray tones, with no training and no rig.

    Parameters
    ----------
    record : Record or path
        Sound, vibration, crank or pressure signals. A phone's recording of 10 s of idle will do.
    rig : Rig or path, optional
        For a path. With a rig the cylinders need not be counted, and with TDC they are named.
    rpm : float, optional
        With no rig: a rough speed, where the signals fit several.

    Returns
    -------
    Health

    Raises
    ------
    CrankscopeError
        If no running engine is found in the record.

    Examples
    --------
    >>> import crankscope as cs
    >>> faults = cs.Faults(misfiring=(3,))
    >>> record = cs.simulate(cs.Scenario(rpm=700, load_pct=5, faults=faults, channels=("sound",))).record
    >>> [finding.kind for finding in cs.health(record).findings]
    ['misfire']
    """
    if isinstance(record, str | Path):
        record = read_record(record, rig)
    subject = record if isinstance(record, Subject) else Subject(record, rpm=rpm)
    if not any(map(loudness, subject.record.channels)):
        raise NoEngineError(
            "no running engine is found: it is silent", "Check the sensor", subject.record.name
        )
    subject, rival_rpm = _at_the_likelier_speed(subject)
    outcomes, skipped = {}, {}
    cycles = running = None
    with about(subject.record.name):
        for check in all_checks():
            try:
                outcomes[check] = check.run(subject)
            except CrankscopeError as error:
                skipped[check] = error
        if not outcomes:
            cycles = subject.cycles
        with suppress(CrankscopeError):
            cycles = subject.cycles
            running = subject.analysis(steady_running)
        readings = measure_record(subject, ["health"]).readings
    return Health(subject.record, cycles, running, readings, outcomes, skipped, rival_rpm)


def _at_the_likelier_speed(subject: Subject) -> tuple[Subject, float | None]:
    """Where sound or vibration fits two speeds: the subject at the likelier one, and the other.

    Most records are of an idle, so such a speed comes first. A wheel's readings stay a question.
    """
    try:
        _ = subject.cycles
    except AmbiguousSpeedError as error:
        speeds = sorted(error.rpm[:2], key=lambda rpm: not IDLING_RPM[0] <= rpm <= IDLING_RPM[1])
        for rpm, other_rpm in zip(speeds, speeds[::-1], strict=True):
            guided = replace(subject, rpm=rpm)
            with suppress(CrankscopeError):
                if not subject.record.rig and guided.cycles.reference in BY_EAR:
                    return guided, other_rpm
    except CrankscopeError:
        pass
    return subject, None
