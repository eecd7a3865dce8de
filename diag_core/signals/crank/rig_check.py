"""Checking a crank channel against its rig. Where the count is not exact, the wheel is learned from the signal."""

import json

import numpy as np

from diag_core.engine import ChannelSpec
from diag_core.errors import CrankscopeError, WheelMismatchError
from diag_core.signals.crank.catalog import wheels_like
from diag_core.signals.crank.learning import learn_pattern
from diag_core.signals.crank.pattern import Pattern
from diag_core.signals.crank.pulses import SLOWEST_RPM, edge_chunks, resolution_s
from diag_core.signals.crank.runs import MAX_RPM, ToothCounter
from diag_core.signals.crank.teeth import WIDEST_HOLE, count_edges, index_positions
from diag_core.signals.crank.wheel import Wheel

CHECK_WIRING = "Check that the engine was running, and the channel's sensor, wiring and column"
CORRECT_RIG = "Correct teeth and missing in the rig file, or the channel's column"


def as_toml(keys: dict[str, object]) -> str:
    """Rig keys as a user would type them, on one line."""
    return ", ".join(f"{key} = {json.dumps(value)}" for key, value in keys.items())


def check_count(
    counter: ToothCounter, spec: ChannelSpec, index_s: np.ndarray
) -> tuple[list[str], Wheel | None]:
    """Refuse a channel whose count failed or contradicts the rig.

    Returns notes on one that passes, and a wheel to decode it with instead, where the rig gives the right
    number of teeth but not their spacing.
    """
    key, wheel = counter.channel.key, counter.wheel
    name = f"the crank channel '{key}'"
    lacking = spec.missing or len(spec.missing_at or ())
    stated = f"teeth = {spec.teeth}" + f" with {lacking} missing" * bool(lacking)
    stated = f"{spec.positions} tooth angles" if spec.tooth_angles_deg else stated
    if not counter.edges:
        raise CrankscopeError(f"{name} has no pulses", CHECK_WIRING)
    if counter.fits_exactly:
        return [], None
    pattern = learn_pattern(counter.channel)
    if pattern and not pattern.is_like(wheel):
        if wheel.is_even and not len(index_s) and (uneven := _uneven_wheel(pattern, spec.positions)):
            note = (
                f"The teeth of '{key}' are not evenly spaced, so their angles were learned from the signal: "
                f"{as_toml(uneven.rig_keys())}."
            )
            return [note], uneven
        if counter.is_plausible and _has_runts(pattern, wheel):
            note = (
                f"'{key}' shows {pattern}, and the rig file says {stated}. A tooth that is never seen beside "
                "a gap is taken to be the first after it; if it is not there, correct the rig file."
            )
            return [note], None
        # An index confirms an even count, and a pattern of one cycle's teeth may be the engine's own.
        confirmed = counter.is_plausible and (len(index_s) or len(pattern.pitches) == 2 * spec.positions > 2)
        if not wheel.is_even or (pattern.has_mark and not confirmed):
            if not pattern.has_mark:
                _refuse_short_record(counter, pattern, name, stated)
            raise WheelMismatchError(
                f"{name} shows {pattern}, but the rig file says {stated}", _remedy(pattern)
            )
    if counter.is_plausible:
        return [], None
    if pattern and wheel.is_even:
        _refuse_even_pulses(counter, spec, pattern, index_s, name)
    _refuse_short_record(counter, pattern, name, stated)
    if pattern and len(index_s):
        raise CrankscopeError(f"the index pulses keep no step with {name}", CHECK_WIRING)
    raise CrankscopeError(
        f"{name} holds noise, not a regular train of pulses",
        f"{CHECK_WIRING}. Each tooth needs at least three samples",
    )


def sector_notes(wheel: Wheel, key: str) -> list[str]:
    """A warning if the rig's whole wheel is one sector of a production wheel, which the signal cannot rule out."""
    like = wheels_like(wheel.pitches_deg) if wheel.repeat_deg == 360 and not wheel.is_even else []
    if not like or any(named.wheel.repeat_deg >= 360 for named in like):
        return []
    name, sector = like[0].name, like[0].wheel
    return [
        f"The rig's wheel on '{key}' is also one sector of {name}. On that wheel the speed is "
        f"1/{360 / sector.repeat_deg:.0f} of this: give {as_toml(sector.rig_keys())}."
    ]


def _uneven_wheel(pattern: Pattern, teeth: int) -> Wheel | None:
    """The learned wheel, if it has no gaps and its teeth, with or without an extra one, number ``teeth``."""
    sectors, over = divmod(teeth, len(pattern.pitches))
    if teeth == round(1 / np.median(pattern.pitches)):
        sectors, over = 1, 0
    if over or pattern.falling or not pattern.is_spacing(sectors):
        return None
    wheel = pattern.wheel(360 / sectors)
    return None if wheel.positions else wheel


def _has_runts(pattern: Pattern, wheel: Wheel) -> bool:
    """Whether the signal is the rig's wheel less a tooth. A plain 60-2 is never taken for that."""
    shown = pattern.wheel(wheel.repeat_deg)
    fewer = bool(wheel.positions) and shown.positions == wheel.positions and len(shown) < len(wheel)
    return fewer and shown.rig_keys() != {"teeth": 60, "missing": 2}


def _remedy(pattern: Pattern) -> str:
    if not pattern.has_mark:
        return CORRECT_RIG
    edge = {"scale": -1} if pattern.falling else {}
    choices = [
        f"If the wheel is {named.name}, give {as_toml(named.wheel.rig_keys() | edge)}"
        for named in pattern.named
        if named.wheel.repeat_deg < 360
    ]
    choices.append(
        f"If that pattern comes once a revolution, give {as_toml(pattern.wheel(360).rig_keys() | edge)}"
    )
    return ". ".join([*choices, "Without a rig, the wheel is learned"])


def _refuse_short_record(counter: ToothCounter, pattern: Pattern | None, name: str, stated: str) -> None:
    a_cycle = len(counter.wheel) * counter.engine.cycle_deg / counter.wheel.repeat_deg
    if counter.edges < 2 * a_cycle and (pattern or counter.counted or counter.edges < 4):
        raise CrankscopeError(
            f"the record holds less than one whole cycle: {name} rises {counter.edges} times, at {stated}",
            "Record several cycles of the running engine",
        )


def _refuse_even_pulses(
    counter: ToothCounter, spec: ChannelSpec, pattern: Pattern, index_s: np.ndarray, name: str
) -> None:
    """Refuse regular pulses whose number a revolution the index, or any engine's speed, contradicts."""
    seen = _pulses_between(counter, index_s) if len(index_s) else 0
    if seen not in (0, spec.teeth):
        raise WheelMismatchError(
            f"{name} has {seen} pulses from one index pulse to the next, but the rig file says "
            f"teeth = {spec.teeth}",
            CORRECT_RIG,
        )
    rpm = pattern.repeat_hz * len(pattern.pitches) * counter.wheel.pitch_deg / 6
    if not SLOWEST_RPM / 2 < rpm <= MAX_RPM:
        raise WheelMismatchError(
            f"{name} shows {pattern}, which teeth = {spec.teeth} makes {rpm:,.0f} rpm", CORRECT_RIG
        )


def _pulses_between(counter: ToothCounter, index_s: np.ndarray) -> int:
    """The usual count from one index pulse to the next, or 0 if there is none."""
    for edges in edge_chunks(counter.channel, counter.wheel.pitch_deg):
        for stretch in count_edges(edges.rise_s, resolution_s(counter.channel), WIDEST_HOLE, 2):
            counts = np.diff(index_positions(stretch, index_s))
            if len(counts) and np.mean(np.abs(counts - np.median(counts)) < 2) > 0.5:
                return round(float(np.median(counts)))
    return 0
