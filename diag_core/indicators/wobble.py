"""The crank's wobble once a cycle, timed by the engine's own clicks, and the cylinder that it points to."""

from collections.abc import Iterator

import numpy as np

from diag_core.errors import CrankscopeError
from diag_core.indicators.balance import require_even_firing
from diag_core.indicators.noises import mean_envelopes
from diag_core.indicators.registry import Indicator, Reading, Subject, measures
from diag_core.indicators.steady_running import acoustic_channels, steady_running
from diag_core.signals import Cycles
from diag_core.signals.cylinder_patterns import Wobble, crank_wobble
from diag_core.signals.steady_stretches import NEAR_IDLE

DEAD_DEG_AT_RPM = (3.0, 800.0)
"""The wobble that one dead cylinder of four gives a car's engine at idle."""
FASTEST_RPM = 1600.0
"""Above this the flywheel hides the wobble, and the sound's unequal paths from the cylinders mimic one."""
CLEAR_LIKENESS = 0.2
"""By chance the cylinders' clicks correlate by up to about 0.15 at the best of the wobbles tried."""
WORK_AFTER_TDC_DEG = 55.0
"""The middle of a power stroke's work. The crank is furthest ahead just as that work fails to come."""

WOBBLE = Indicator("crank_wobble_deg", "Wobble of the crank once a cycle", "°", "health", "higher", 0.4)


def idle_wobble(subject: Subject) -> Wobble:
    """From the mean envelopes of every sound and vibration channel near idle."""
    acoustic_channels(subject)
    require_even_firing(subject.cycles.engine)
    idle = subject.analysis(steady_running).idle
    if idle.mean_rpm > FASTEST_RPM:
        raise CrankscopeError(
            "at this speed the flywheel hides a misfire", "Record at idle, or add a microphone"
        )
    by_channel: dict[str, list[np.ndarray]] = {}
    for one in subject.analysis(mean_envelopes):
        if abs(np.log(one.cycles.mean_rpm / idle.mean_rpm)) < np.log(NEAR_IDLE):
            by_channel.setdefault(one.channel, []).append(np.log(one.what))
    if not by_channel:
        raise CrankscopeError("too little of the record is at idle", "Record 10 s of steady idle")
    return crank_wobble(idle, np.exp(np.concatenate([np.mean(logs, axis=0) for logs in by_channel.values()])))


def dead_wobble_deg(cycles: Cycles) -> float:
    """About what one dead cylinder would give at this speed with no load.

    The lost work is set against the flywheel's energy, which grows with the square of the speed, and with the
    size of the engine.
    """
    angle_deg, rpm = DEAD_DEG_AT_RPM
    return angle_deg * (rpm / cycles.mean_rpm) ** 2 * min(4 / cycles.engine.cylinders, 1) ** 1.5


def weak_cylinder(wobble: Wobble, cycles: Cycles) -> int | None:
    """The cylinder in whose power stroke the crank slows, if TDC is known and the wobble points clearly at one."""
    engine = cycles.engine
    if not (cycles.absolute and engine.firing_known) or abs(wobble.turns) < 1.5 * wobble.error_turns:
        return None
    slows_deg = -np.angle(wobble.turns) / (2 * np.pi) * engine.cycle_deg - WORK_AFTER_TDC_DEG
    away_deg = {
        number: abs((slows_deg - engine.offset_deg(number)) % engine.cycle_deg - engine.tdc_deg)
        for number in engine.cylinder_numbers
    }
    nearest = min(away_deg, key=away_deg.__getitem__)
    return nearest if away_deg[nearest] < 0.35 * engine.cycle_deg / engine.cylinders else None


@measures(WOBBLE)
def measure_wobble(subject: Subject) -> Iterator[Reading]:
    wobble, cycle_deg = subject.analysis(idle_wobble), subject.cycles.engine.cycle_deg
    if wobble.likeness < CLEAR_LIKENESS:
        raise CrankscopeError(
            "the valves' clicks are not clear enough to time the crank", "Record nearer to them"
        )
    yield Reading(WOBBLE.key, abs(wobble.turns) * cycle_deg, standard_error=wobble.error_turns * cycle_deg)
