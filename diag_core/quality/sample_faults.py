"""Faults that show in the samples themselves, found in one pass: NaN, a dead channel, clipping, flat runs."""

from dataclasses import dataclass, field

import numpy as np

from diag_core.engine import Role
from diag_core.progress import Progress
from diag_core.quality.clipping import rails
from diag_core.quality.finding import Finding, Place, count, finding_at, gather, merge
from diag_core.quality.flats import MIN_FLAT, can_go_flat, faulty_flats, flat_runs, level_of
from diag_core.quality.reading import LARGEST, runs_of, slices
from diag_core.records import Channel

LAST_BITS = 4
"""A sensor that moves the converter by no more than this many steps is not heard."""


@dataclass
class _Scan:
    """What the pass has met so far, in raw values."""

    lowest: float = np.inf
    highest: float = -np.inf
    missing: list[Place] = field(default_factory=list)
    clipped: list[Place] = field(default_factory=list)
    flats: list[Place] = field(default_factory=list)


def sample_faults(channel: Channel, role: Role | None, progress: Progress) -> list[Finding]:
    """The findings of one channel, which is judged as its ``role`` deserves: pulses are square by design."""
    scan = _scan(channel, role, progress)
    findings = [
        finding_at(
            "nan",
            channel,
            place,
            f"lacks a number in {count(place.samples, 'sample')} (NaN, overload or empty) <place>. "
            "Export the record again, or cut that stretch out.",
        )
        for place in merge(scan.missing)
    ]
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
            starts, stops = runs_of(~finite[start - first :])
            scan.missing += gather(starts + start, stops + start)
            raw = np.where(finite, raw, np.nan)
            low, high = float(np.fmin.reduce(raw)), float(np.fmax.reduce(raw))
        scan.lowest, scan.highest = np.fmin(scan.lowest, low), np.fmax(scan.highest, high)
        if not can_go_flat(channel, role):
            continue
        below, above = rails(raw, low, high, role, channel.scale)
        flats, flat_since = flat_runs(raw, first, flat_since, stop == len(channel))
        flats = faulty_flats(channel, role, flats, (below, above))
        scan.flats += flats
        if np.isfinite([below, above]).any():
            on_rail = ((raw <= below) | (raw >= above))[start - first :]
            for flat in flats:
                on_rail[max(flat.start - start, 0) : max(flat.stop - start, 0)] = False
            starts, stops = runs_of(on_rail)
            scan.clipped += gather(starts + start, stops + start, _one_second(channel))
    return scan


def _one_second(channel: Channel) -> float:
    """In samples: clipped crests closer than this are one place."""
    return channel.rate_hz or len(channel)


def _dead(channel: Channel, role: Role | None, scan: _Scan) -> list[Finding]:
    level = scan.lowest * channel.scale + channel.offset
    if len(channel) < MIN_FLAT or not np.isfinite(level) or (role == "speed" and level):
        return []
    if scan.highest == scan.lowest:
        sign = f"every sample is {level:.4g} {channel.unit}".strip()
    elif role in ("vibration", "sound") and _only_last_bits(channel, scan.highest - scan.lowest):
        sign = "it shows only the converter's last bits"
    else:
        return []
    whole = Place(0, len(channel), len(channel))
    return [
        finding_at("dead", channel, whole, f"is dead: {sign}. Check the sensor, its cable and its supply.")
    ]


def _only_last_bits(channel: Channel, span: float) -> bool:
    """Steps are counts, or in floats those of a 16-bit converter."""
    head = channel.samples[:4096]
    step = 1 if head.dtype.kind in "iu" else 2.0**-15
    return span <= LAST_BITS * step and len(np.unique(head)) <= LAST_BITS + 1


def _clipped(channel: Channel, scan: _Scan) -> list[Finding]:
    return [
        finding_at(
            "clipping",
            channel,
            place,
            f"is clipped <place>: {count(place.samples, 'sample')} "
            f"({100 * place.samples / len(channel):.2g}% of the channel) sit at the limit of its range, "
            "so peaks read too low. Record with less gain or a wider range.",
        )
        for place in merge(scan.clipped, _one_second(channel))
    ]


def _flat(channel: Channel, scan: _Scan) -> list[Finding]:
    dropouts: list[Place] = []
    stuck: list[Place] = []
    for flat in scan.flats:
        (stuck if level_of(channel, flat) else dropouts).append(flat)
    findings = []
    for place in merge(dropouts):
        message = (
            f"has {'a dropout' if place.runs == 1 else count(place.runs, 'dropout')} <place>: "
            f"{place.samples:,} samples are exactly zero. Check the cable and the recorder's buffer."
        )
        findings.append(finding_at("dropout", channel, place, message))
    for place in merge(stuck):
        message = (
            f"is stuck{'' if place.runs == 1 else f' {place.runs:,} times'} <place>: {place.samples:,} samples "
            "do not change. Check for an overloaded amplifier, or a dropout that the recorder filled in."
        )
        findings.append(finding_at("stuck", channel, place, message))
    return findings
