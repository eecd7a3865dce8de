"""Shortcuts: labels that one trivial number gives away, so that a model could score well without the fault."""

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import asdict

import numpy as np

from diag_core.quality.findings import Finding
from diag_core.quality.roles import likely_role
from diag_core.quality.scanning import channels_in_use
from diag_core.quality.settings import SETTINGS
from diag_core.quality.vote import label_separation
from diag_core.records import Record
from diag_core.records.samples import excerpts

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


def _in_parts(summary: Summary) -> list[Summary]:
    """A summary for each stretch of a record."""
    return [
        {key: summary.get(f"{key}#{part}", value) for key, value in summary.items()} for part in range(PARTS)
    ]


def find_shortcuts(
    records: Sequence[Record | Summary],
    labels: Sequence[str],
    groups: Sequence[Hashable] | None = None,
    rpm: Sequence[float | None] | None = None,
) -> list[Finding]:
    """Find labels that DC offset, level, speed or sample rate alone gives away.

    Records are held out as training holds them out: by group, else one by one where a label has one group,
    else in parts where it has one record.

    Parameters
    ----------
    records
        Records, or their summaries from `summarise`.
    labels
        Each record's label.
    groups
        Each record's acquisition. By default every record is its own.
    rpm
        Each record's mean speed, where it is known.

    Returns
    -------
    list of Finding
        Of kind ``shortcut``. Their ``values`` are ``clue`` (``offset``, ``level``, ``offset_and_level``,
        ``speed`` or ``sample_rate``) and the fields of `Separation`.
    """
    groups = range(len(labels)) if groups is None else groups
    speeds = [None] * len(labels) if rpm is None else rpm
    records_of = Counter(labels)
    groups_of = Counter(label for label, _ in set(zip(labels, groups, strict=True)))
    summaries: list[Summary] = []
    row_labels: list[str] = []
    units: list[int] = []
    numbers: dict[Hashable, int] = {}
    for record, label, group, speed in zip(records, labels, groups, speeds, strict=True):
        summary = summarise(record) if isinstance(record, Record) else record
        summary = {**summary, "rpm": speed} if speed and np.isfinite(speed) else summary
        for part in _in_parts(summary) if records_of[label] == 1 else [summary]:
            units.append(
                numbers.setdefault((label, group) if groups_of[label] > 1 else len(units), len(numbers))
            )
            summaries.append(part)
            row_labels.append(label)

    findings = []
    best: dict[str | None, float] = {}
    for clue, sensor, values in _clues(summaries):
        known = np.isfinite(values).all(axis=1)
        found = label_separation(values[known], np.array(row_labels, str)[known], np.array(units, int)[known])
        needed = best.get(sensor, 0) + SETTINGS.min_joint_gain if clue == "offset_and_level" else 0
        if found and found.accuracy >= needed:
            best[sensor] = max(best.get(sensor, 0), found.accuracy)
            findings.append(Finding("shortcut", sensor, values={"clue": clue, **asdict(found)}))
    return findings


def _clues(summaries: Sequence[Summary]) -> Iterator[tuple[str, str | None, np.ndarray]]:
    """Name, sensor and values (record, number) of each clue, with NaN where a record lacks it.

    Noise is added to each, of about the least difference that a model could use, which also breaks ties.
    """
    rng = np.random.default_rng(0)

    def column(key: str) -> np.ndarray:
        return np.array([summary.get(key) for summary in summaries], float)[:, None]

    def jittered(values: np.ndarray, by: float | np.ndarray) -> np.ndarray:
        return values + by * rng.standard_normal(values.shape)

    def relative(values: np.ndarray) -> np.ndarray:
        return jittered(np.log(np.maximum(values, 1e-30)), 0.003)

    sensors = {key.removesuffix("/rms") for summary in summaries for key in summary if key.endswith("/rms")}
    for sensor in sorted(sensors):
        rms = column(f"{sensor}/rms")
        offset, level = jittered(column(f"{sensor}/offset"), 1e-4 * rms + 1e-30), relative(rms)
        yield "offset", sensor, offset
        yield "level", sensor, level
        yield "offset_and_level", sensor, np.hstack([offset, level])
    yield "speed", None, relative(column("rpm"))
    if len(np.unique(column("rate_hz"))) > 1:  # or else the added noise alone would be judged
        yield "sample_rate", None, relative(column("rate_hz"))
