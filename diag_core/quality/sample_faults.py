"""Faults that show in the samples themselves, found in one pass: NaN, a dead channel, clipping, flat runs."""

import numpy as np

from diag_core.engine import Role
from diag_core.progress import Progress
from diag_core.quality.finding import Finding, Place, count, finding_at, gather, merge
from diag_core.quality.reading import runs_of, slices
from diag_core.records import Channel

MIN_CLIPPED = 5
PILE_UP = 4
"""A rail holds this many times the samples of any level just inside it. A sine's crest reaches 2.4."""
MIN_FLAT = 16
MAX_FLATS_A_SLICE = 200
BESIDE = 48
MIN_LEVELS = 8
"""A live signal visits at least this many levels in the `BESIDE` samples next to a flat run."""
FLAT_BY_CHANCE = 1e-24
"""Far below any real chance, because repeats in a coarse signal come in clusters."""
STUCK_S = 0.25
"""A longer run on a rail is a stuck channel, and a shorter silence at either end is an encoder's padding."""


def sample_faults(channel: Channel, role: Role | None, progress: Progress) -> list[Finding]:
    """The findings of one channel. Pulses are flat and on their rails by design, so they are spared."""
    analogue = role not in ("crank", "cam")
    missing: list[Place] = []
    clipped: list[Place] = []
    flats: list[Place] = []
    lowest, highest = np.inf, -np.inf
    flat_since = 0
    near = channel.rate_hz or len(channel)
    for start, stop in slices(len(channel)):
        progress(start / len(channel), f"Checking {channel.key}")
        first = max(start - 1, 0)
        raw = channel.samples[first:stop]
        low, high = float(raw.min()), float(raw.max())
        if not np.isfinite(high - low):
            finite = np.isfinite(raw)
            starts, stops = runs_of(~finite[start - first :])
            missing += gather(starts + start, stops + start)
            raw = np.where(finite, raw, np.nan)
            low, high = float(np.fmin.reduce(raw)), float(np.fmax.reduce(raw))
        lowest, highest = np.fmin(lowest, low), np.fmax(highest, high)
        if analogue:
            rails = _rails(raw, low, high, role, channel.scale) if high > low else []
            starts, stops, flat_since = _flat_runs(raw, first, flat_since, stop == len(channel))
            faulty = [
                place
                for place in map(Place, starts, stops, stops - starts)
                if _is_fault(channel, role, place, rails)
            ]
            flats += faulty
            clipped += _on_rails(raw[start - first :], start, rails, faulty, near)

    findings = [
        finding_at(
            "nan",
            channel,
            place,
            f"lacks a number in {count(place.samples, 'sample')} (NaN, infinite or empty) <place>. "
            "Export the record again, or cut that stretch out.",
        )
        for place in merge(missing)
    ]
    if highest == lowest:
        return findings + _dead(channel, role, lowest)
    findings += [
        finding_at(
            "clipping",
            channel,
            place,
            f"is clipped <place>: {count(place.samples, 'sample')} "
            f"({100 * place.samples / len(channel):.2g}% of the channel) sit at the limit of its range, "
            "so peaks read too low. Record with less gain or a wider range.",
        )
        for place in merge(clipped, near)
    ]
    return findings + _flat_findings(channel, flats)


def _dead(channel: Channel, role: Role | None, raw_level: float) -> list[Finding]:
    level = raw_level * channel.scale + channel.offset
    if len(channel) < MIN_FLAT or (role == "speed" and level):
        return []
    reading = f"{level:.4g} {channel.unit}".strip()
    whole = Place(0, len(channel), len(channel))
    message = f"is dead: every sample is {reading}. Check the sensor, its cable and its supply."
    return [finding_at("dead", channel, whole, message)]


def _rails(raw: np.ndarray, low: float, high: float, role: Role | None, scale: float) -> list[float]:
    """The extremes of a slice at which samples pile up as no unbounded signal's do."""
    if role == "speed":
        return []
    floor, ceiling = (low, high) if scale > 0 else (high, low)
    rails = []
    for rail in (ceiling,) if role in ("pressure", "valve_lift") else (floor, ceiling):
        on_rail = np.count_nonzero(raw == rail)
        if on_rail < MIN_CLIPPED or rail == 0:
            continue
        reach = (high - low) / 4
        band = raw[raw > high - reach] if rail == high else raw[raw < low + reach]
        inside = np.unique(band[band != rail], return_counts=True)[1]
        nearest = inside[-MIN_LEVELS:] if rail == high else inside[:MIN_LEVELS]
        if len(inside) >= MIN_CLIPPED and on_rail >= PILE_UP * nearest.max():
            rails.append(rail)
    return rails


def _on_rails(
    raw: np.ndarray, start: int, rails: list[float], flats: list[Place], near: float
) -> list[Place]:
    if not rails:
        return []
    on_rail = (raw == rails[0]) | (raw == rails[-1])
    for flat in flats:
        on_rail[max(flat.start - start, 0) : max(flat.stop - start, 0)] = False
    starts, stops = runs_of(on_rail)
    return gather(starts + start, stops + start, near)


def _flat_runs(raw: np.ndarray, first: int, since: int, last: bool) -> tuple[np.ndarray, np.ndarray, int]:
    """The longest runs of equal samples that end in this slice, and the start of the run left open.

    ``raw`` begins at sample ``first``, the last of the slice before, whose open run began at ``since``.
    """
    same = raw[1:] == raw[:-1]
    if not same.any() and since == first:
        return np.empty(0, int), np.empty(0, int), first + len(raw) - 1
    starts, stops = runs_of(same)
    starts, stops = starts + first, stops + first + 1
    if same[:1].any():
        starts[0] = since
    else:
        starts, stops = np.append(since, starts), np.append(first + 1, stops)
    since = first + len(raw) - 1
    if same[-1:].any() and not last:
        since, starts, stops = int(starts[-1]), starts[:-1], stops[:-1]
    long = np.flatnonzero(stops - starts >= MIN_FLAT)
    kept = np.sort(long[np.argsort(starts[long] - stops[long])[:MAX_FLATS_A_SLICE]])
    return starts[kept], stops[kept], since


def _is_fault(channel: Channel, role: Role | None, flat: Place, rails: list[float]) -> bool:
    """Whether a flat run interrupts a live signal, unlike a coarse step, a rest or a clipped crest."""
    brief = flat.samples < STUCK_S * (channel.rate_hz or 10_000)
    before = channel.samples[max(flat.start - BESIDE, 0) : flat.start]
    level = channel.samples[flat.start : flat.start + 1][0]
    after = channel.samples[flat.stop : flat.stop + BESIDE]
    sides = [side.astype(float) for side in (before, after) if len(side) == BESIDE]
    if not sides or (brief and (level in rails or (level == 0 and len(sides) == 1))):
        return False
    for side in sides:
        turns = np.count_nonzero(np.diff(np.diff(side, 2) > 0))
        smooth = role not in ("vibration", "sound") and turns < BESIDE / 4
        repeats = (np.count_nonzero(side[1:] == side[:-1]) + 1) / BESIDE
        if smooth or len(np.unique(side)) < MIN_LEVELS or repeats**flat.samples > FLAT_BY_CHANCE:
            return False
    return True


def _flat_findings(channel: Channel, flats: list[Place]) -> list[Finding]:
    at_zero = [bool(channel.samples[flat.start : flat.start + 1][0] == 0) for flat in flats]
    findings = []
    for place in merge([flat for flat, zero in zip(flats, at_zero, strict=True) if zero]):
        times = "" if place.runs == 1 else f" {place.runs:,} times"
        message = (
            f"has a dropout{times} <place>: {count(place.samples, 'sample')} are exactly zero. "
            "Check the cable and the recorder's buffer."
        )
        findings.append(finding_at("dropout", channel, place, message))
    for place in merge([flat for flat, zero in zip(flats, at_zero, strict=True) if not zero]):
        times = "" if place.runs == 1 else f" {place.runs:,} times"
        message = (
            f"is stuck{times} <place>: {count(place.samples, 'sample')} repeat the value before them. "
            "Check for an overloaded amplifier, or a dropout that the recorder filled in."
        )
        findings.append(finding_at("stuck", channel, place, message))
    return findings
