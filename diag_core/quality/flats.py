"""Runs of equal samples, and which of them are dropouts or a stuck channel."""

import numpy as np

from diag_core.engine import Role
from diag_core.quality.finding import Place
from diag_core.quality.reading import runs_of
from diag_core.records import Channel

MIN_FLAT = 16
MAX_FLATS_A_SLICE = 100
BESIDE = 48
MIN_LEVELS = 8
"""A live signal visits at least this many levels in the `BESIDE` samples next to a flat run."""
FLAT_BY_CHANCE = 1e-24
"""Far below any real chance, because the repeats of a coarse signal come in clusters."""
STUCK_S = 0.25
"""A longer run on a rail is a stuck channel, and a shorter silence at either end is a codec's padding."""
MIN_TEETH, LOST_TEETH = 8, 5
"""A wheel of so many teeth has dropped out where it is flat for this many times its usual longest."""


def flat_runs(raw: np.ndarray, first: int, since: int, last: bool) -> tuple[list[Place], int]:
    """The longest runs of equal samples that end in this slice, and the start of the run left open.

    ``raw`` begins at sample ``first``, the last of the slice before, whose open run began at ``since``.
    """
    same = raw[1:] == raw[:-1]
    end = first + len(raw) - 1
    # Any run long enough covers one aligned word of eight, and most slices have none.
    words = same[: len(same) // 8 * 8].view(np.uint64)
    if since == first and not (words == 0x0101010101010101).any() and not same[-1:].any():
        return [], end
    starts, stops = runs_of(same)
    starts, stops = starts + first, stops + first + 1
    if same[:1].any():
        starts[0] = since
    else:
        starts, stops = np.append(since, starts), np.append(first + 1, stops)
    if same[-1:].any() and not last:
        end, starts, stops = int(starts[-1]), starts[:-1], stops[:-1]
    long = np.flatnonzero(stops - starts >= MIN_FLAT)
    kept = np.sort(long[np.argsort(starts[long] - stops[long])[:MAX_FLATS_A_SLICE]])
    return [Place(a, b, b - a) for a, b in zip(starts[kept].tolist(), stops[kept].tolist(), strict=True)], end


def can_go_flat(channel: Channel, role: Role | None) -> bool:
    """Whether a flat run can be a fault. It cannot between far-spaced pulses, or in a list of edges."""
    teeth = (channel.spec and channel.spec.teeth) or 0
    return role not in ("crank", "cam") or (role == "crank" and teeth >= MIN_TEETH and bool(channel.rate_hz))


def faulty_flats(
    channel: Channel, role: Role | None, flats: list[Place], rails: tuple[float, float]
) -> list[Place]:
    """The flat runs of one slice that are faults."""
    if role != "crank":
        return [flat for flat in flats if _interrupts(channel, role, flat, rails)]
    usual = sorted([MIN_FLAT] * 3 + [flat.samples for flat in flats])[-3]
    return [f for f in flats if f.samples >= LOST_TEETH * usual and f.start > 0 and f.stop < len(channel)]


def level_of(channel: Channel, flat: Place) -> float:
    """A flat run's raw value."""
    return float(channel.samples[flat.start : flat.start + 1][0])


def _interrupts(channel: Channel, role: Role | None, flat: Place, rails: tuple[float, float]) -> bool:
    """Whether a flat run interrupts a live signal, unlike a coarse step, a rest or a clipped crest."""
    before = channel.samples[max(flat.start - BESIDE, 0) : flat.start]
    after = channel.samples[flat.stop : flat.stop + BESIDE]
    sides = [side.astype(float) for side in (before, after) if len(side) == BESIDE]
    if not sides or not all(_is_live(side, role, flat.samples) for side in sides):
        return False
    level = level_of(channel, flat)
    by_design = not rails[0] < level < rails[1] or (level == 0 and len(sides) == 1)
    return not (by_design and flat.samples < STUCK_S * (channel.rate_hz or 10_000))


def _is_live(side: np.ndarray, role: Role | None, flat_samples: int) -> bool:
    repeats = (np.count_nonzero(side[1:] == side[:-1]) + 1) / BESIDE
    if repeats**flat_samples > FLAT_BY_CHANCE or len(np.unique(side)) < MIN_LEVELS:
        return False
    # A computed pressure or lift may come smoothly to rest; a measured one has noise on it.
    return role in ("vibration", "sound") or bool(np.diff(np.diff(side, 2) > 0).mean() >= 0.25)
