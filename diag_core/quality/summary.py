"""The few numbers about a record from which a label's shortcuts are judged."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from diag_core.quality.reading import channels_in_use, excerpts
from diag_core.quality.roles import likely_role
from diag_core.records import Record

Summary = Mapping[str, float]
PARTS = 6
MAX_PART = 2**17


def summarise(record: Record) -> dict[str, float]:
    """``rate_hz``, ``rpm`` from a speed channel, and each sensor's ``sensor/offset`` and ``sensor/rms``.

    A sensor is named by its role, so that records can be compared. Its numbers come from `PARTS` stretches
    along the record, whose own are kept as ``sensor/rms#0`` and so on.
    """
    summary = {}
    seen: Counter[str] = Counter()
    for channel in channels_in_use(record):
        role = likely_role(channel) or "vibration"
        if role not in ("vibration", "sound", "speed"):
            continue
        stretches = excerpts(channel, min(len(channel) // PARTS, MAX_PART), PARTS)
        parts = np.array([(values.mean(dtype=float), values.std()) for _, values in stretches])
        if not len(parts):
            continue
        offsets, levels = parts.T
        if role == "speed":
            summary["rpm"] = float(offsets.mean())
            continue
        name = channel.role or "signal"
        seen[name] += 1
        sensor = name if seen[name] == 1 else f"{name} {seen[name]}"
        summary[f"{sensor}/offset"] = float(offsets.mean())
        summary[f"{sensor}/rms"] = float(np.sqrt(np.mean(levels**2) + offsets.var()))
        for part, (offset, level) in enumerate(parts.tolist()):
            summary[f"{sensor}/offset#{part}"], summary[f"{sensor}/rms#{part}"] = offset, level
        if channel.rate_hz:
            summary.setdefault("rate_hz", float(channel.rate_hz))
    return summary


def in_parts(summary: Summary) -> list[Summary]:
    """A summary for each stretch of a record."""
    return [
        {key: summary.get(f"{key}#{part}", value) for key, value in summary.items()} for part in range(PARTS)
    ]
