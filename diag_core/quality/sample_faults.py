"""Faults that show in the samples themselves, found in one pass: NaN, a dead channel, clipping, flat runs."""

from dataclasses import dataclass, field

import numpy as np

from diag_core.engine import Role
from diag_core.progress import Progress
from diag_core.quality.findings import Finding, Place, finding_at, gather, merge
from diag_core.quality.scanning import slices
from diag_core.quality.settings import SETTINGS
from diag_core.records import Channel
from diag_core.records.samples import LARGEST
from diag_core.signals.arrays import true_runs

MAX_FLATS_A_SLICE = 100


@dataclass
class _Scan:
    """What the pass has found so far, in raw values."""

    lowest: float = np.inf
    highest: float = -np.inf
    missing: list[Place] = field(default_factory=list)
    clipped: list[Place] = field(default_factory=list)
    flats: list[Place] = field(default_factory=list)


def sample_faults(channel: Channel, role: Role | None, progress: Progress) -> list[Finding]:
    """The findings of one channel, judged by its ``role``: crank pulses are square by design, for example."""
    scan = _scan(channel, role, progress)
    findings = [finding_at("nan", channel, place) for place in merge(scan.missing)]
    return findings + (_dead(channel, role, scan) or _clipped(channel, scan) + _flat(channel, scan))


def _scan(channel: Channel, role: Role | None, progress: Progress) -> _Scan:
    scan, flat_since = _Scan(), 0
    for start, stop in slices(len(channel)):
        progress(start / len(channel), f"Checking {channel.key}")
        first = max(start - 1, 0)
        raw = channel.samples[first:stop]
        low, high = float(raw.min()), float(raw.max())
        if not -LARGEST < low <= high < LARGEST:
            finite = np.abs(raw) < LARGEST
            starts, stops = true_runs(~finite[start - first :]).T
            scan.missing += gather(starts + start, stops + start)
            raw = np.where(finite, raw, np.nan)
            low, high = float(np.fmin.reduce(raw)), float(np.fmax.reduce(raw))
        scan.lowest, scan.highest = np.fmin(scan.lowest, low), np.fmax(scan.highest, high)
        if not _can_go_flat(channel, role):
            continue
        below, above = _clipping_levels(raw, low, high, role, channel.scale)
        flats, flat_since = _flat_runs(raw, first, flat_since, stop == len(channel))
        flats = _faulty_flats(channel, role, flats, (below, above))
        scan.flats += flats
        if np.isfinite([below, above]).any():
            on_rail = ((raw <= below) | (raw >= above))[start - first :]
            for flat in flats:
                on_rail[max(flat.start - start, 0) : max(flat.stop - start, 0)] = False
            starts, stops = true_runs(on_rail).T
            scan.clipped += gather(starts + start, stops + start, _one_second(channel))
    return scan


def _one_second(channel: Channel) -> float:
    """In samples: clipped crests closer than this are one place."""
    return channel.rate_hz or len(channel)


def _dead(channel: Channel, role: Role | None, scan: _Scan) -> list[Finding]:
    level = scan.lowest * channel.scale + channel.offset
    if len(channel) < SETTINGS.min_flat or not np.isfinite(level) or (role == "speed" and level):
        return []
    whole = Place(0, len(channel), len(channel))
    if scan.highest == scan.lowest:
        return [finding_at("dead", channel, whole, level=float(level), unit=channel.unit)]
    if role in ("vibration", "sound") and _only_last_bits(channel, scan.highest - scan.lowest):
        return [finding_at("dead", channel, whole, level=None, unit=channel.unit)]
    return []


def _only_last_bits(channel: Channel, span: float) -> bool:
    """Whether ``span`` is a few converter steps. For floats, a 16-bit converter is assumed."""
    head = channel.samples[:4096]
    step = 1 if head.dtype.kind in "iu" else 2.0**-15
    return span <= SETTINGS.dead_steps * step and len(np.unique(head)) <= SETTINGS.dead_steps + 1


def _clipped(channel: Channel, scan: _Scan) -> list[Finding]:
    places = merge(scan.clipped, _one_second(channel))
    return [finding_at("clipping", channel, place, share=place.samples / len(channel)) for place in places]


def _flat(channel: Channel, scan: _Scan) -> list[Finding]:
    """A flat run at zero is a dropout. At any other level the channel is stuck."""
    dropouts: list[Place] = []
    stuck: list[Place] = []
    for flat in scan.flats:
        (stuck if _level_of(channel, flat) else dropouts).append(flat)
    return [
        *(finding_at("dropout", channel, place) for place in merge(dropouts)),
        *(finding_at("stuck", channel, place) for place in merge(stuck)),
    ]


def _clipping_levels(
    raw: np.ndarray, low: float, high: float, role: Role | None, scale: float
) -> tuple[float, float]:
    """The raw values at or beyond which a slice is clipped, below and above; infinite where it is not.

    Pressure, lift and slow signals may rest on their lowest value, so only their highest is judged.
    """
    if role in ("crank", "cam", "speed") or not high > low:
        return -np.inf, np.inf
    rests = role in ("pressure", "valve_lift", None)
    span = high - low
    below = -np.inf if rests and scale > 0 else _clipping_level(raw, low, span)
    above = np.inf if rests and scale < 0 else _clipping_level(raw, high, -span)
    return below, above


def _clipping_level(raw: np.ndarray, extreme: float, inward: float) -> float:
    """The clipping level at ``extreme``, where samples pile up. The other extreme is ``extreme + inward``."""

    def within(part: float) -> np.ndarray:
        limit = raw.dtype.type(extreme + part * inward)
        return raw <= limit if inward > 0 else raw >= limit

    none = -np.sign(inward) * np.inf
    if extreme == 0 or np.count_nonzero(within(SETTINGS.soft_band)) < SETTINGS.min_clipped:
        return none
    levels, counts = np.unique(raw[within(0.25)], return_counts=True)
    if len(levels) <= SETTINGS.min_clipped:
        return none
    levels, counts = (levels, counts) if inward > 0 else (levels[::-1], counts[::-1])
    if counts[0] >= max(SETTINGS.min_clipped, SETTINGS.hard_pile_up * counts[1:9].max()):
        return extreme
    band = ((levels.astype(float) - extreme) / inward / SETTINGS.soft_band).astype(int)
    on_rail, *inside = np.bincount(band, counts, minlength=4)[:4]
    soft = (
        on_rail >= max(SETTINGS.min_soft_clipped, SETTINGS.soft_pile_up * np.mean(inside))
        and min(inside) >= 3
    )
    return extreme + SETTINGS.soft_band * inward if soft else none


def _flat_runs(raw: np.ndarray, first: int, since: int, last: bool) -> tuple[list[Place], int]:
    """The longest runs of equal samples that end in this slice, and the start of the run left open.

    ``raw`` begins at sample ``first``, the last of the slice before, whose open run began at ``since``.
    """
    same = raw[1:] == raw[:-1]
    end = first + len(raw) - 1
    # Any run long enough covers one aligned word of eight, and most slices have none.
    words = same[: len(same) // 8 * 8].view(np.uint64)
    if since == first and not (words == 0x0101010101010101).any() and not same[-1:].any():
        return [], end
    starts, stops = true_runs(same).T
    starts, stops = starts + first, stops + first + 1
    if same[:1].any():
        starts[0] = since
    else:
        starts, stops = np.append(since, starts), np.append(first + 1, stops)
    if same[-1:].any() and not last:
        end, starts, stops = int(starts[-1]), starts[:-1], stops[:-1]
    long = np.flatnonzero(stops - starts >= SETTINGS.min_flat)
    kept = np.sort(long[np.argsort(starts[long] - stops[long])[:MAX_FLATS_A_SLICE]])
    return [Place(a, b, b - a) for a, b in zip(starts[kept].tolist(), stops[kept].tolist(), strict=True)], end


def _can_go_flat(channel: Channel, role: Role | None) -> bool:
    """Whether a flat run can be a fault. It cannot between far-spaced pulses, or in a list of edges."""
    teeth = channel.spec.positions if channel.spec else 0
    return role not in ("crank", "cam") or (
        role == "crank" and teeth >= SETTINGS.min_wheel_teeth and bool(channel.rate_hz)
    )


def _faulty_flats(
    channel: Channel, role: Role | None, flats: list[Place], rails: tuple[float, float]
) -> list[Place]:
    """The flat runs of one slice that are faults."""
    if role != "crank":
        return [flat for flat in flats if _interrupts(channel, role, flat, rails)]
    usual = sorted([SETTINGS.min_flat] * 3 + [flat.samples for flat in flats])[-3]
    return [
        f for f in flats if f.samples >= SETTINGS.lost_teeth * usual and f.start > 0 and f.stop < len(channel)
    ]


def _level_of(channel: Channel, flat: Place) -> float:
    """A flat run's raw value."""
    return float(channel.samples[flat.start : flat.start + 1][0])


def _interrupts(channel: Channel, role: Role | None, flat: Place, rails: tuple[float, float]) -> bool:
    """Whether a flat run interrupts a live signal, unlike a coarse step, a rest or a clipped crest."""
    before = channel.samples[max(flat.start - SETTINGS.flat_context, 0) : flat.start]
    after = channel.samples[flat.stop : flat.stop + SETTINGS.flat_context]
    sides = [side.astype(float) for side in (before, after) if len(side) == SETTINGS.flat_context]
    if not sides or not all(_is_live(side, role, flat.samples) for side in sides):
        return False
    level = _level_of(channel, flat)
    by_design = not rails[0] < level < rails[1] or (level == 0 and len(sides) == 1)
    return not (by_design and flat.samples < SETTINGS.stuck_s * (channel.rate_hz or 10_000))


def _is_live(side: np.ndarray, role: Role | None, flat_samples: int) -> bool:
    repeats = (np.count_nonzero(side[1:] == side[:-1]) + 1) / SETTINGS.flat_context
    if repeats**flat_samples > SETTINGS.flat_by_chance or len(np.unique(side)) < SETTINGS.min_live_levels:
        return False
    # A computed pressure or lift may come smoothly to rest; a measured one has noise on it.
    return role in ("vibration", "sound") or bool(np.diff(np.diff(side, 2) > 0).mean() >= 0.25)
