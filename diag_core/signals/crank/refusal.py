"""Why a crank channel cannot be used: silence, noise, too few pulses, or another pattern than the rig's."""

import numpy as np

from diag_core.engine import ChannelSpec
from diag_core.errors import CrankscopeError
from diag_core.signals.crank.counting import count_edges
from diag_core.signals.crank.crossings import SLOWEST_RPM
from diag_core.signals.crank.edges import edge_chunks, resolution_s
from diag_core.signals.crank.marks import index_positions
from diag_core.signals.crank.pattern import MAX_GUESSED_GAP, ToothGuess, guess_teeth
from diag_core.signals.crank.turning import MAX_RPM, Counter

CHECK_WIRING = "Check that the engine was running, and the channel's sensor, wiring and column"
CORRECT_RIG = "Correct teeth and missing in the rig file, or the channel's column"


def check_count(counter: Counter, spec: ChannelSpec, index_s: np.ndarray) -> list[str]:
    """Refuse a channel whose count failed or contradicts the rig. Returns notes on one that passes."""
    name = f"the crank channel '{counter.channel.key}'"
    lacking = spec.missing or len(spec.missing_at or ())
    stated = f"teeth = {spec.teeth}" + f" with {lacking} missing" * bool(lacking)
    if not counter.edges:
        raise CrankscopeError(f"{name} has no pulses", CHECK_WIRING)
    if counter.convinced and counter.unseen_teeth < min(0.5, (spec.teeth or 1) / 200):
        return []
    guess = guess_teeth(counter.channel)
    differs = guess and guess.teeth and (guess.teeth, guess.lacking) != (spec.teeth, lacking)
    contradiction = CrankscopeError(f"{name} shows {guess}, but the rig file says {stated}", CORRECT_RIG)
    if counter.convinced:
        if not (guess and differs):
            return []
        if guess.teeth != spec.teeth or (guess.teeth, guess.missing) == (60, 2):
            raise contradiction
        return [
            f"'{counter.channel.key}' shows {guess}, and the rig file says {stated}. A tooth that is never "
            "seen beside a gap is taken to be the first after it; if it is not there, correct the rig file."
        ]
    if differs:
        raise contradiction
    _refuse_even_pulses(counter, spec, guess, index_s, name)
    a_cycle = counter.pattern.present.mean() * counter.engine.cycle_deg / counter.pattern.pitch_deg
    if counter.edges < 2 * a_cycle and (guess or counter.counted or counter.edges < 4):
        raise CrankscopeError(
            f"the record holds less than one whole cycle: {name} rises {counter.edges} times, at {stated}",
            "Record several cycles of the running engine",
        )
    if guess and lacking:
        raise contradiction
    if guess and len(index_s):
        raise CrankscopeError(f"the index pulses keep no step with {name}", CHECK_WIRING)
    raise CrankscopeError(
        f"{name} holds noise, not a regular train of pulses",
        f"{CHECK_WIRING}. Each tooth needs at least three samples",
    )


def _refuse_even_pulses(
    counter: Counter, spec: ChannelSpec, guess: ToothGuess | None, index_s: np.ndarray, name: str
) -> None:
    """Refuse regular pulses whose number a revolution the index, or any engine's speed, contradicts."""
    if guess is None:
        return
    seen = _pulses_between(counter, index_s) if len(index_s) else 0
    if seen not in (0, spec.teeth):
        raise CrankscopeError(
            f"{name} has {seen} pulses from one index pulse to the next, but the rig file says "
            f"teeth = {spec.teeth}",
            CORRECT_RIG,
        )
    rpm = guess.pulse_rate_hz * counter.pattern.pitch_deg / 6
    if not SLOWEST_RPM / 2 < rpm <= MAX_RPM:
        raise CrankscopeError(
            f"{name} shows {guess}, which teeth = {spec.teeth} makes {rpm:,.0f} rpm", CORRECT_RIG
        )


def _pulses_between(counter: Counter, index_s: np.ndarray) -> int:
    """The usual count from one index pulse to the next, or 0 if there is none."""
    for edges in edge_chunks(counter.channel, counter.pattern.pitch_deg):
        for stretch in count_edges(edges.rise_s, resolution_s(counter.channel), MAX_GUESSED_GAP, 2):
            counts = np.diff(index_positions(stretch, index_s))
            if len(counts) and np.mean(np.abs(counts - np.median(counts)) < 2) > 0.5:
                return round(float(np.median(counts)))
    return 0
