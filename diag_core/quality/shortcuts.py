"""Labels that one trivial number gives away, so that a model could score well without hearing the fault."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence

import numpy as np

from diag_core.quality.finding import Finding
from diag_core.quality.summary import Summary, in_parts, summarise
from diag_core.quality.vote import Verdict, judge
from diag_core.records import Record

BOTH = "DC offset and level"
MIN_JOINT_GAIN = 0.05
"""Offset and level are reported together only where that scores this much more than either."""

_OFFSET_ADVICE = "An offset comes from the recorder, not the engine: test on separate recordings."
_ADVICE = {
    "DC offset": _OFFSET_ADVICE,
    BOTH: _OFFSET_ADVICE,
    "level": "A fault can change the level, but so do gain and the sensor's place: test on recordings made "
    "after setting up again.",
    "speed": "A model may learn the speed and not the fault: record every label at the same speeds.",
    "sample rate": "A model may learn the recorder and not the fault: record every label at one rate.",
}


def find_shortcuts(
    records: Sequence[Record | Summary],
    labels: Sequence[str],
    groups: Sequence[Hashable] | None = None,
    rpm: Sequence[float | None] | None = None,
) -> list[Finding]:
    """Whether DC offset, level, speed or sample rate alone tells the labels of records, or of their summaries.

    Records are held out as training holds them out: by ``groups`` (acquisitions), else one by one where a
    label has one group, else in parts where it has one record. ``rpm`` is each record's mean speed, if known.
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
        for part in in_parts(summary) if records_of[label] == 1 else [summary]:
            units.append(
                numbers.setdefault((label, group) if groups_of[label] > 1 else len(units), len(numbers))
            )
            summaries.append(part)
            row_labels.append(label)

    findings = []
    best: dict[str | None, float] = {}
    for name, sensor, values in _clues(summaries):
        known = np.isfinite(values).all(axis=1)
        verdict = judge(values[known], np.array(row_labels, str)[known], np.array(units, int)[known])
        if verdict and (name != BOTH or verdict.accuracy >= best.get(sensor, 0) + MIN_JOINT_GAIN):
            best[sensor] = max(best.get(sensor, 0), verdict.accuracy)
            findings.append(Finding("shortcut", sensor, _message(name, sensor, verdict)))
    return findings


def _clues(summaries: Sequence[Summary]) -> Iterator[tuple[str, str | None, np.ndarray]]:
    """Name, sensor and values (record, number) of each clue, with NaN where a record lacks it.

    Each is blurred by about the least difference that a model could use, which also breaks ties.
    """
    rng = np.random.default_rng(0)

    def column(key: str) -> np.ndarray:
        return np.array([summary.get(key) for summary in summaries], float)[:, None]

    def blurred(values: np.ndarray, by: float | np.ndarray) -> np.ndarray:
        return values + by * rng.standard_normal(values.shape)

    def relative(values: np.ndarray) -> np.ndarray:
        return blurred(np.log(np.maximum(values, 1e-30)), 0.003)

    sensors = {key.removesuffix("/rms") for summary in summaries for key in summary if key.endswith("/rms")}
    for sensor in sorted(sensors):
        rms = column(f"{sensor}/rms")
        offset, level = blurred(column(f"{sensor}/offset"), 1e-4 * rms + 1e-30), relative(rms)
        yield "DC offset", sensor, offset
        yield "level", sensor, level
        yield BOTH, sensor, np.hstack([offset, level])
    yield "speed", None, relative(column("rpm"))
    if len(np.unique(column("rate_hz"))) > 1:  # or else the blur alone would be judged
        yield "sample rate", None, relative(column("rate_hz"))


def _message(name: str, sensor: str | None, verdict: Verdict) -> str:
    clue = f"{name} of the {sensor}" if sensor else name
    gives = "give" if name == BOTH else "gives"
    if verdict.tells_all:
        what = f"the label {verdict.accuracy:.0%} of the time, where chance is {verdict.chance:.0%}"
    else:
        what = ", ".join(f"'{label}' (F1 {f1:.2f})" for label, f1 in verdict.told.items())
    return f"Shortcut: on held-out data, the {clue} alone {gives} away {what}. {_ADVICE[name]}"
