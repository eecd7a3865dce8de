"""The workshop tests: relative compression, misfires from crank speed, cam phase and torsional vibration."""

from collections.abc import Iterator
from dataclasses import replace

from diag_core.engine import Role
from diag_core.errors import CrankscopeError, MissingSettingError
from diag_core.indicators.balance import require_even_firing
from diag_core.indicators.registry import Indicator, Reading, Subject, measures
from diag_core.indicators.steady_running import require_firing
from diag_core.signals.cam_timing import REPEATABILITY_DEG, cam_phase
from diag_core.signals.compression import RelativeCompression, relative_compression, require_plain_wheel
from diag_core.signals.instantaneous_speed import Contributions, cylinder_contributions
from diag_core.signals.misfires import MISFIRE
from diag_core.signals.spectra import firing_rate_order
from diag_core.signals.starter_current import starter_currents
from diag_core.signals.torsion import torsional_vibration

COMPRESSION = Indicator("relative_compression_pct", "Relative compression", "%", "health", "lower", 2.0)
LOWEST_COMPRESSION = Indicator(
    "lowest_compression_pct", "Relative compression of the lowest cylinder", "%", "health", "lower", 2.0
)
MISFIRE_RATE = Indicator(
    "misfired_strokes_pct", "Misfired strokes, from crank speed", "%", "health", "higher", 0.5
)
CAM_PHASES = tuple(
    Indicator(f"{key}_phase_deg", f"{title} phase after the crank's mark", "°", "health", "either",
              REPEATABILITY_DEG, period=360.0)
    for key, title in (("cam", "Cam"), *((f"cam_{n}", f"Cam {n}") for n in (2, 3, 4)))
)  # fmt: skip
CAM_LATE = Indicator(
    "cam_late_deg", "Cam later than the rig says", "°", "health", "either", REPEATABILITY_DEG
)
TORSION_FIRING = Indicator(
    "torsion_firing_deg", "Torsional vibration at the firing order", "°", "health", "higher", 0.01, None, 5.0
)
TORSION_ABOVE = Indicator(
    "torsion_above_firing_deg", "Torsional vibration, largest higher order", "°", "health", "higher", 0.02, None, 10.0
)  # fmt: skip


def require_role(subject: Subject, *roles: Role) -> None:
    """Refuse a record that has none of ``roles``. One with a rig is refused before it is aligned."""
    if not subject.wired.with_role(*roles):
        raise MissingSettingError(
            f"the record has no {' or '.join(roles)} signal", f"Record one, and give it the role '{roles[0]}'"
        )


def compression_of(subject: Subject) -> RelativeCompression:
    if subject.record.rig:
        require_role(subject, "crank", "current")
    try:
        cycles = subject.cycles
    except CrankscopeError:
        if not starter_currents(subject.record):
            raise
        return relative_compression(subject.record)
    require_role(subject, "crank", "current")
    if not subject.record.rig:
        require_plain_wheel(cycles)
    return relative_compression(cycles)


def contributions_of(subject: Subject) -> Contributions:
    """For a running engine whose cylinders can be compared.

    A wrong number of cylinders looks like a shortfall that every cycle repeats. So with no rig, one such cylinder
    is believed only if the speed ripple has counted them, and several never are.
    """
    require_role(subject, "crank")
    guessed, counted = not subject.record.rig, subject.cycles.track.cylinders
    if guessed and counted == 1:
        raise _ask_for_cylinders()
    require_even_firing(subject.cycles.engine)
    require_firing(subject)
    found = cylinder_contributions(subject.cycles)
    if found.misfires.cycles < MISFIRE.fewest:
        raise MissingSettingError("the engine runs for too few cycles", "Record 10 s of it running")
    if guessed and found.misfires.persistent.sum() > (1 if counted else 0):
        raise _ask_for_cylinders()
    return found


def _ask_for_cylinders() -> MissingSettingError:
    return MissingSettingError(
        "the speed swings unevenly through every cycle, as it does with a dead cylinder, but also on a healthy "
        "engine with few cylinders",
        "Give the number of cylinders in a rig file, which the Records page or inspect "
        "(--out RIG --cylinders N) writes",
    )


@measures(COMPRESSION, LOWEST_COMPRESSION)
def measure_compression(subject: Subject) -> Iterator[Reading]:
    found = subject.analysis(compression_of)
    for cylinder, percent, error in zip(found.cylinders, found.percent, found.error_pct, strict=True):
        yield Reading(COMPRESSION.key, float(percent), cylinder, float(error))
    lowest = found.percent.argmin()
    yield Reading(LOWEST_COMPRESSION.key, float(found.percent[lowest]), None, float(found.error_pct[lowest]))


@measures(MISFIRE_RATE)
def measure_misfires(subject: Subject) -> Iterator[Reading]:
    misfires = subject.analysis(contributions_of).misfires
    each = Reading.of_cycles(MISFIRE_RATE.key, 100 * misfires.misfired[misfires.checked].mean(axis=1))
    yield Reading(each.key, each.value, None, each.standard_error)


@measures(*CAM_PHASES, CAM_LATE)
def measure_cam_phase(subject: Subject) -> Iterator[Reading]:
    require_role(subject, "crank")
    require_role(subject, "cam")
    for indicator, cam in zip(CAM_PHASES, subject.cycles.record.with_role("cam"), strict=False):
        found = cam_phase(subject.cycles, cam.key)
        phase = Reading(indicator.key, found.phase_deg, None, found.error_deg, None, found.repeatability_deg)
        yield phase
        if indicator is CAM_PHASES[0] and found.late_deg is not None:
            yield replace(phase, key=CAM_LATE.key, value=found.late_deg)


@measures(TORSION_FIRING, TORSION_ABOVE)
def measure_torsion(subject: Subject) -> Iterator[Reading]:
    require_role(subject, "crank")
    require_firing(subject)
    found, firing = torsional_vibration(subject.cycles), firing_rate_order(subject.cycles.engine)
    for indicator, orders in ((TORSION_FIRING, found.order == firing), (TORSION_ABOVE, found.order > firing)):
        if orders.any():
            yield Reading(indicator.key, float(found.peak_deg[orders].max()))
