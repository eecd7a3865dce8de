"""Mains hum, told apart from an engine that happens to turn or fire at 50 or 60 Hz."""

import numpy as np

from diag_core.engine import Engine
from diag_core.quality.finding import Finding, Place, finding_at
from diag_core.quality.lines import Lines, envelope_lines, signal_lines
from diag_core.quality.reading import excerpts
from diag_core.records import Channel

MAINS_HZ = (50, 60)
MAINS_TOLERANCE_HZ = 0.15
MIN_SHARE = 0.01
"""Hum is reported from this part of a channel's power."""
MIN_SECONDS, EXCERPT_S, MAX_EXCERPT = 0.4, 8.0, 2**22
TOP_HZ = 400.0
MAX_MULTIPLE = 16
"""60 Hz is this multiple of the cycle frequency of a four-stroke at 450 rpm."""


def mains_hum(channel: Channel, engine: Engine | None) -> list[Finding]:
    """A finding where a steady line at a mains frequency is not the engine's, in up to three stretches."""
    rate_hz = channel.rate_hz
    if not rate_hz or rate_hz < 2.5 * max(MAINS_HZ) or len(channel) < MIN_SECONDS * rate_hz:
        return []
    stretches = list(excerpts(channel, min(int(EXCERPT_S * rate_hz), MAX_EXCERPT), 3))
    heard = []
    for start, values in stretches:
        lines = signal_lines(values, rate_hz, TOP_HZ)
        for mains_hz in MAINS_HZ:
            for line in np.flatnonzero(lines.near(mains_hz, MAINS_TOLERANCE_HZ)):
                share = lines.power[line] / values.var()
                if share >= MIN_SHARE and not _is_engine(lines, line, values, rate_hz, engine):
                    heard.append((start, start + len(values), mains_hz, min(share, 1)))
    if not heard:
        return []
    start, stop = (0, len(channel)) if len(heard) >= len(stretches) else (heard[0][0], heard[-1][1])
    *_, mains_hz, share = max(heard, key=lambda found: found[-1])
    message = (
        f"has mains hum <place>: a steady {mains_hz} Hz line holds {share:.0%} of its power. "
        "Look for a ground loop, and keep the cable away from power leads."
    )
    return [finding_at("mains_hum", channel, Place(start, stop, stop - start), message)]


def _is_engine(lines: Lines, line: int, values: np.ndarray, rate_hz: float, engine: Engine | None) -> bool:
    """Whether the engine's other lines account for this one."""
    line_hz, power = lines.frequency_hz[line], lines.power[line]
    others = np.where(lines.on_comb(line_hz), 0, lines.power)
    others[others < 1e-4 * power] = 0
    multiples = np.arange(2, MAX_MULTIPLE + 1)
    explained = lines.on_comb(line_hz / multiples) @ others > 0.8 * others.sum()
    if explained.any():
        multiple = multiples[explained.argmax()]
        if engine is None:
            fires = _fires_at(line_hz, values, rate_hz)
        else:
            fires = multiple % engine.cylinders == 0 or engine.strokes == 2
        orders = lines.frequency_hz * multiple / line_hz
        beside = np.sort(np.append(others[np.abs(orders - multiple) < 2.5], [0, 0]))
        return bool(fires or multiple % 2 == 0 or multiple == 3 or power < 10 * beside[-2])
    # Evenly firing cylinders leave only the firing frequency and its multiples. Hum's are mostly odd.
    second = lines.power[lines.near(2 * line_hz, lines.resolution_hz)].sum()
    third = lines.power[lines.near(3 * line_hz, lines.resolution_hz)].sum()
    alone = others.sum() < 0.1 * second
    return bool(alone and second > max(third, 0.01 * power)) or _fires_at(line_hz, values, rate_hz)


def _fires_at(line_hz: float, values: np.ndarray, rate_hz: float) -> bool:
    """Whether this is the lowest strong line of the envelope."""
    envelope = envelope_lines(values, rate_hz, TOP_HZ)
    strong = envelope.power >= 0.3 * envelope.power.max(initial=0)
    return bool(envelope.near(line_hz, envelope.resolution_hz / 2)[strong][:1].any())
