"""Labels that one trivial number gives away, so that a model could score well without hearing the fault."""

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from diag_core.quality.finding import Finding
from diag_core.quality.reading import channels_in_use, excerpts
from diag_core.quality.roles import likely_role
from diag_core.records import Record

Summary = Mapping[str, float]

FOLDS = 10
SHUFFLES = 299
MAX_P = 0.01
"""A shortcut must do better than it does on all but this part of the shuffled labellings."""
MIN_GAIN = 0.3
"""A shortcut covers at least this part of the way from chance to a perfect score."""
MIN_F1 = 0.85
"""One label is given away where its own F1 reaches this."""
MAX_NEIGHBOURS = 15

_ADVICE = {
    "DC offset": "An offset comes from the recorder, not the engine: remove each window's mean, and test on "
    "separate recordings.",
    "level": "A fault can change the level, but so do gain and the sensor's place: test on recordings made "
    "after setting up again.",
    "speed": "A model may learn the speed and not the fault: record every label at the same speeds.",
    "sample rate": "A model may learn the recorder and not the fault: record every label at one rate.",
}


def summarise(record: Record) -> dict[str, float]:
    """The few numbers that `find_shortcuts` needs of a record, from at most a million samples a channel.

    Keys read ``sensor/quantity``, where a sensor is named by its role so that records can be compared.
    """
    summary = {}
    seen: Counter[str] = Counter()
    for channel in channels_in_use(record):
        role = channel.role or likely_role(channel) or "vibration"
        stretches = [values for _, values in excerpts(channel, 2**17, 8)]
        if role not in ("vibration", "sound", "speed") or not stretches:
            continue
        values = np.concatenate(stretches)
        mean = float(values.mean(dtype=float))
        if role == "speed":
            summary["rpm"] = mean
            continue
        name = channel.role or "signal"
        seen[name] += 1
        sensor = name if seen[name] == 1 else f"{name} {seen[name]}"
        summary[f"{sensor}/offset"], summary[f"{sensor}/rms"] = mean, float(values.std())
        if channel.rate_hz:
            summary.setdefault("rate_hz", float(channel.rate_hz))
    return summary


@dataclass(frozen=True)
class _Clue:
    """Numbers that might give a label away: (record, number), NaN where a record lacks them."""

    name: str
    sensor: str | None
    values: np.ndarray


def find_shortcuts(
    records: Sequence[Record | Summary],
    labels: Sequence[str],
    groups: Sequence[Hashable] | None = None,
    rpm: Sequence[float | None] | None = None,
) -> list[Finding]:
    """Whether DC offset, level, speed or sample rate alone tells the labels of records, or of summaries.

    Each is scored by the cross-validated balanced accuracy of a nearest-neighbour vote, and reported where
    that is well above chance and beats shuffled labels. Records of one of the ``groups`` (an acquisition)
    are held out together, unless their label has no other group. ``rpm`` is each record's mean speed.
    """
    summaries = [summarise(record) if isinstance(record, Record) else record for record in records]
    label = np.array(labels, dtype=object)
    unit = _units(labels, range(len(labels)) if groups is None else groups)
    findings = []
    for clue in _clues(summaries, rpm):
        known = np.isfinite(clue.values).all(axis=1)
        verdict = _judge(clue.values[known], label[known], unit[known])
        if verdict is None and clue.name == "sample rate":
            verdict = _own_rates(np.exp(clue.values[known, 0]), label[known])
        if verdict:
            of = f" of the {clue.sensor} channel" if clue.sensor else ""
            advice = _ADVICE[clue.name.split(" and ")[0]]
            message = f"Shortcut: {clue.name}{of} alone {verdict}. {advice}"
            findings.append(Finding("shortcut", clue.sensor, message))
    return findings


def _units(labels: Sequence[str], groups: Sequence[Hashable]) -> np.ndarray:
    """A number for each set of records that is held out and shuffled as one."""
    pairs = list(zip(labels, groups, strict=True))
    groups_of = Counter(label for label, _ in set(pairs))
    numbers: dict[Hashable, int] = {}
    keys = [pair if groups_of[pair[0]] > 1 else n for n, pair in enumerate(pairs)]
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys], int)


def _clues(summaries: Sequence[Summary], rpm: Sequence[float | None] | None) -> Iterator[_Clue]:
    """Each clue, blurred by the least difference that a model could use, which also breaks ties."""
    rng = np.random.default_rng(0)

    def column(key: str) -> np.ndarray:
        return np.array([summary.get(key) for summary in summaries], float)[:, None]

    def blurred(values: np.ndarray, by: float | np.ndarray) -> np.ndarray:
        return values + by * rng.standard_normal(values.shape)

    def relative(values: np.ndarray, by: float) -> np.ndarray:
        return blurred(np.log(np.maximum(values, 1e-30)), by)

    sensors = {key.removesuffix("/rms") for summary in summaries for key in summary if key.endswith("/rms")}
    for sensor in sorted(sensors):
        rms = column(f"{sensor}/rms")
        offset, level = blurred(column(f"{sensor}/offset"), 1e-4 * rms), relative(rms, 1e-3)
        yield _Clue("DC offset", sensor, offset)
        yield _Clue("level", sensor, level)
        yield _Clue("DC offset and level", sensor, np.hstack([offset, level]))
    given = np.array([None] * len(summaries) if rpm is None else rpm, float)[:, None]
    yield _Clue("speed", None, relative(np.where(np.isfinite(given), given, column("rpm")), 1e-3))
    yield _Clue("sample rate", None, relative(column("rate_hz"), 1e-3))


def _judge(values: np.ndarray, labels: np.ndarray, units: np.ndarray) -> str | None:
    """How well ``values`` tell the labels, in words, or None where chance explains it."""
    names, label = np.unique(labels, return_inverse=True)
    _, first, unit = np.unique(units, return_index=True, return_inverse=True)
    unit_label = label[first]
    if len(names) < 2 or len(first) <= len(names):
        return None
    neighbours = _neighbours(values, unit, unit_label)
    accuracy, f1 = _scores(label, neighbours, len(names))
    chance = 1 / len(names)
    tells_all = accuracy - chance >= MIN_GAIN * (1 - chance)
    if not tells_all and f1.max() < MIN_F1:
        return None
    rng = np.random.default_rng(0)
    shuffled = [_scores(rng.permutation(unit_label)[unit], neighbours, len(names)) for _ in range(SHUFFLES)]
    allowed = MAX_P * (SHUFFLES + 1) - 1
    if tells_all and sum(score >= accuracy for score, _ in shuffled) <= allowed:
        return (
            f"gives away the label of {accuracy:.0%} of held-out records, where chance is {chance:.0%} "
            f"({len(label):,} records, labels weighted equally)"
        )
    given_away = [
        f"'{name}' (F1 {score:.2f})"
        for name, score in zip(names, f1, strict=True)
        if score >= MIN_F1 and sum(scores.max() >= score for _, scores in shuffled) <= allowed
    ]
    return f"gives away {', '.join(given_away)} among held-out records" if given_away else None


def _neighbours(values: np.ndarray, unit: np.ndarray, unit_label: np.ndarray) -> np.ndarray:
    """Each record's nearest records in the other folds, nearest first: (record, neighbour)."""
    from scipy.spatial import KDTree

    ranks = values.argsort(axis=0).argsort(axis=0) / len(values)
    points = values if values.shape[1] == 1 else ranks
    folds = len(unit_label) if len(unit_label) <= 10 * FOLDS else FOLDS
    fold = (np.argsort(unit_label, kind="stable").argsort() % folds)[unit]
    fewest = min(np.bincount(unit_label[unit]).min() // 2, len(fold) - np.bincount(fold).max())
    nearest = np.arange(np.clip(fewest, 1, MAX_NEIGHBOURS)) + 1
    neighbours = np.empty((len(values), len(nearest)), int)
    for held_out in np.unique(fold):
        others = np.flatnonzero(fold != held_out)
        found = KDTree(points[others]).query(points[fold == held_out], k=nearest)[1]
        neighbours[fold == held_out] = others[found]
    return neighbours


def _scores(label: np.ndarray, neighbours: np.ndarray, classes: int) -> tuple[float, np.ndarray]:
    """The balanced accuracy of the neighbours' vote, and each label's F1. Rare labels' votes weigh more."""
    sizes = np.bincount(label, minlength=classes)
    voted = label[neighbours]
    weights = 0.99 ** np.arange(neighbours.shape[1]) / sizes[voted]
    cells = voted + classes * np.arange(len(label))[:, None]
    votes = np.bincount(cells.ravel(), weights.ravel(), len(label) * classes)
    guess = votes.reshape(-1, classes).argmax(axis=1)
    hits = np.bincount(label[guess == label], minlength=classes)
    return float((hits / sizes).mean()), 2 * hits / (sizes + np.bincount(guess, minlength=classes))


def _own_rates(rates_hz: np.ndarray, labels: np.ndarray) -> str | None:
    """A rate is chosen, not drawn by chance: a label with one of its own is given away by few records too."""
    alone = [
        f"'{name}'"
        for name in np.unique(labels)
        if (labels != name).any()
        and not np.isclose(
            np.unique(rates_hz[labels == name].round(-2))[:, None], rates_hz[labels != name], 0.02
        ).any()
    ]
    return f"gives away {', '.join(alone)}: no other label was recorded at the same rate" if alone else None
