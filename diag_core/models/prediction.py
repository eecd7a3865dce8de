"""From a model's scores on a recording's windows to its verdict, and the confidence in that verdict.

Evaluating, explaining and diagnosing all start from these results, so they cannot disagree.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from diag_core.errors import CrankscopeError
from diag_core.features import InputSpec, OperatingPoint, Windows, sensor_channels
from diag_core.features.row_store import Rows, even_sample, mean_row
from diag_core.health import Health
from diag_core.models.novelty import AnomalyScore, NoveltyDetector
from diag_core.models.sensitivity import Change, smallest_changes
from diag_core.records import Channel, Record
from diag_core.scoring.scorecard import UNKNOWN
from diag_core.scoring.statistics import beats_chance

if TYPE_CHECKING:
    import pandas as pd

    from diag_core.models.model import Model

STEP_CYCLES, MOST_STEPS = 8, 200
"""Of the timeline. A step is longer where there would be more."""

CautionKind = Literal[
    "speed",
    "load",
    "lost-sensor",
    "other-engine",
    "no-novelty-detector",
    "uncalibrated",
    "intermittent",
    "intermittent-anomaly",
    "health-finding",
    "no-health-check",
    "no-skill",
]


@dataclass(frozen=True)
class Caution:
    """Something to bear in mind about a verdict. `diag_core.diagnosis.wording` puts it in words."""

    kind: CautionKind
    values: dict[str, Any] = field(default_factory=dict)
    severity: Literal["note", "warning"] = "note"
    """A warning belongs in the headline."""


@dataclass(frozen=True, eq=False)
class Timeline:
    """A record in consecutive steps."""

    start_s: np.ndarray
    stop_s: np.ndarray
    probabilities: np.ndarray
    """(step, class)"""
    departure: np.ndarray | None
    """(step,): the anomaly score against the healthy class."""


@dataclass(frozen=True, eq=False, repr=False)
class Decision:
    """The verdict that follows from the scores of one recording's windows."""

    model: "Model"
    features: Rows
    log_probabilities: np.ndarray
    """(window, class), calibrated."""
    novelty_features: Rows | None
    """(window, sensor, feature), as the novelty detector takes them. None if it is not to be asked."""
    running: OperatingPoint

    @cached_property
    def probabilities(self) -> dict[str, float]:
        """Of each class, supposing that the record is one of them. Windows pool by their mean log-probability."""
        return dict(zip(self.model.classes, _pooled(self.log_probabilities).tolist(), strict=True))

    @property
    def closest(self) -> str:
        """The most probable class."""
        return max(self.probabilities, key=self.probabilities.__getitem__)

    @property
    def verdict(self) -> str:
        """The closest class, or `UNKNOWN` if the record lies beyond that class's anomaly threshold."""
        return UNKNOWN if self.novelty > 1 else self.closest

    @property
    def confidence(self) -> float:
        """How far to trust `verdict`, from 0 to 1.

        For a class it is the calibrated probability, but no more than its `cases` can prove, and it falls to half
        as the record nears the class's anomaly threshold. For `UNKNOWN` it grows with the margin beyond that
        threshold. A baseline has seen no fault, so its healthy claims nothing: read `margin` instead.
        """
        settings = self.model.card.verdict_settings
        within_threshold = 1 / (1 + min(self.novelty, 1e6) ** settings.steepness)
        if self.verdict == UNKNOWN:
            return min(1 - within_threshold, self._proved)
        if self.model.card.is_baseline:
            return settings.no_claim
        return min(self.probabilities[self.closest], self._proved) * within_threshold

    @property
    def _proved(self) -> float:
        errors = self.model.card.verdict_settings.assumed_errors
        return (self.cases + errors) / (self.cases + 2 * errors)

    @property
    def cases(self) -> int:
        """How many independent cases the verdict has been learnt from or tried on.

        On another engine these are the `engines`. Otherwise they are the held-out acquisitions that calibrated
        the model, or with no calibration the training acquisitions of the closest class.
        """
        card = self.model.card
        if self.other_engine:
            return self.engines
        if card.calibration:
            return card.calibration.acquisitions
        return len({one.acquisition for one in card.training_records if one.label == self.closest})

    @property
    def engines(self) -> int:
        """How many engines taught the closest class."""
        if (detector := self.model.novelty_detector) is None:
            return 1
        return len(set(detector.engines[detector.labels == self.model.classes.index(self.closest)]))

    @property
    def margin(self) -> float | None:
        """For a baseline, the part of the anomaly threshold that is left. It is negative beyond the threshold."""
        return 1 - self.novelty if self.model.card.is_baseline else None

    @property
    def calibrated(self) -> bool:
        """Whether `confidence` was calibrated on held-out acquisitions."""
        return self.model.card.calibration is not None and self.verdict != UNKNOWN

    @cached_property
    def novelty(self) -> float:
        """The record's distance from its closest class, in multiples of the threshold for `UNKNOWN`."""
        if not self.heard.any():
            return np.inf
        anomaly, card = self.from_closest.overall if self.from_closest else 0.0, self.model.card
        taught, rpm = card.operating_range("rpm"), self.running.rpm
        # A model for any engine sets no threshold on the timbre, so another engine is judged by its speed.
        if anomaly <= 1 and self.model.estimator.any_engine and taught and rpm and self.other_engine:
            return max(rpm / taught[1], taught[0] / rpm) / card.verdict_settings.far_speed
        return anomaly

    @cached_property
    def heard(self) -> np.ndarray:
        """(sensor,): false for one that the estimator left out."""
        lost = self.model.estimator.lost_sensors(self.features[even_sample(self.features)])
        return ~np.isin(np.arange(len(self.model.card.input.sensors)), lost)

    @cached_property
    def from_closest(self) -> AnomalyScore | None:
        return self._anomaly(self.closest)

    @cached_property
    def from_healthy(self) -> AnomalyScore | None:
        healthy = self.model.card.healthy
        return self.from_closest if healthy == self.closest else self._anomaly(healthy)

    @cached_property
    def other_engine(self) -> bool:
        """Whether it sounds like another engine or microphone than any in training."""
        detector = self.model.novelty_detector
        if detector is None or detector.in_angle or self.parts is None or not self.heard.any():
            return False
        return bool(
            detector.timbre_distances_db(self.parts[0], self.heard).min() > detector.settings.same_engine_db
        )

    @cached_property
    def reference(self) -> NoveltyDetector | None:
        """What the record is compared with: the training acquisitions, or those of a baseline that are like it."""
        detector = self.model.novelty_detector
        if detector and self.model.card.is_baseline and self.parts is not None and self.heard.any():
            return detector.like(self.parts[0], self.heard, self.running)
        return detector

    @cached_property
    def outside_training(self) -> list[Caution]:
        """The speed and the load, if they are known and outside the range of the training records."""
        settings, found = self.model.card.verdict_settings, []
        margins: dict[CautionKind, tuple[str, float, float]] = {
            "speed": ("rpm", settings.speed_margin, 0),
            "load": ("imep_bar", settings.load_margin, settings.load_margin_bar),
        }
        for kind, (key, fraction, least) in margins.items():
            value, taught = getattr(self.running, key), self.model.card.operating_range(key)
            if (
                value is not None
                and taught
                and abs(value - np.clip(value, *taught)) > fraction * abs(value) + least
            ):
                found.append(Caution(kind, {"value": value, "taught": taught}))
        return found

    @cached_property
    def steps(self) -> list[np.ndarray]:
        """The windows in each step of the timeline."""
        count, size = len(self.features), STEP_CYCLES if self.model.card.input.in_angle else 1
        return np.array_split(np.arange(count), np.clip(count // size, 1, MOST_STEPS))

    @cached_property
    def parts(self) -> np.ndarray | None:
        """(1 + step, sensor, feature): the mean `novelty_features` of the whole record, then of each step."""
        if (seen := self.novelty_features) is None:
            return None
        return np.array([mean_row(seen), *(seen[step].mean(axis=0) for step in self.steps)])

    def _anomaly(self, label: str | None) -> AnomalyScore | None:
        detector, classes = self.reference, self.model.classes
        if (
            detector is None
            or self.parts is None
            or label is None
            or classes.index(label) not in detector.labels
        ):
            return None
        return self._score(self.parts, label)

    def _score(self, parts: np.ndarray, label: str) -> AnomalyScore:
        assert self.reference
        untaught = bool(self.outside_training) or (
            self.model.card.is_baseline and not self.reference.covers(self.running)
        )
        return self.reference.score(parts, self.model.classes.index(label), self.heard, untaught)


@dataclass(frozen=True, eq=False, repr=False)
class Prediction(Decision):
    """A model's answer on one record, as `Model.predict` gives it.

    Attributes
    ----------
    verdict : str
        One of the model's classes, or ``unknown``.
    confidence : float
        How far to trust the verdict, from 0 to 1.
    in_doubt : bool
        Whether the verdict is healthy although a part of the record, or the health check, shows a fault.
    margin : float or None
        For a baseline, the part of its anomaly threshold that is left.
    probabilities : dict
        Of each class, supposing that the record is one of them.
    log_probabilities : ndarray
        (window, class): each window's calibrated answer.
    features, novelty_features : ndarray
        What the estimator and the novelty detector were given, a row a window.
    running : OperatingPoint
        The record's speed and load.
    model, record, spec, windows
        The `Model`, the `Record`, how it was cut, and the windows that this gave.

    Examples
    --------
    >>> import crankscope as cs
    >>> cs.load_model("demo.ckpt").predict(cs.read("faulty.flac", rig="rig.toml")).verdict
    'I19'
    """

    record: Record
    spec: InputSpec
    windows: Windows
    _check_health: Callable[[], Health | CrankscopeError]
    """Cached. It is called only where the verdict needs it, since it tracks the whole record."""

    def __repr__(self) -> str:
        return f"<Prediction for {self.record.name}: {self.verdict}, confidence {self.confidence:.2f}>"

    @property
    def confidence(self) -> float:
        """A healthy that is `in_doubt` claims nothing."""
        return min(super().confidence, self.model.card.verdict_settings.no_claim if self.in_doubt else 1)

    @property
    def in_doubt(self) -> bool:
        """Whether the verdict is healthy although a part of the record, or the health check, shows a fault."""
        return self.verdict == self.model.card.healthy and bool(self._contradictions)

    @property
    def health(self) -> Health | CrankscopeError:
        """The health check of the record, which needs no training, or why it could not be made."""
        return self._check_health()

    @cached_property
    def smallest_changes(self) -> dict[Change, float]:
        """For a record that a baseline passes, the least size of each kind of change that it would have flagged."""
        if not self.model.card.is_baseline or self.verdict == UNKNOWN or self.parts is None:
            return {}
        cycle_deg = self.windows.cycles.engine.cycle_deg if self.windows.cycles else None
        return smallest_changes(self.parts[0], lambda parts: self._score(parts, self.closest), cycle_deg)

    @cached_property
    def channels(self) -> list[Channel]:
        """The record's channel for each of the model's sensors."""
        return sensor_channels(self.record, self.spec)

    @cached_property
    def timeline(self) -> Timeline:
        start_s = np.nan_to_num(self.windows.start_s)
        return Timeline(
            start_s[[step[0] for step in self.steps]],
            (start_s + self.windows.duration_s)[[step[-1] for step in self.steps]],
            np.array([_pooled(self.log_probabilities[step]) for step in self.steps]),
            self.from_healthy.by_part[1:] if self.from_healthy else None,
        )

    @cached_property
    def cautions(self) -> tuple[Caution, ...]:
        card, found = self.model.card, list(self.outside_training)
        found += [
            Caution("lost-sensor", {"channel": self.channels[at].key}) for at in np.flatnonzero(~self.heard)
        ]
        if self.parts is None:
            found.append(Caution("no-novelty-detector"))
        elif self.other_engine:
            found.append(Caution("other-engine", {"engines": self.engines}))
        found += self._contradictions
        if (self.verdict == card.healthy or self.other_engine) and isinstance(self.health, CrankscopeError):
            found.append(Caution("no-health-check", {"cause": self.health.cause}))
        if not (card.is_baseline or card.calibration):
            found.append(Caution("uncalibrated"))
        if card.scorecard.runs and not (card.is_baseline or beats_chance(card.scorecard)):
            found.append(Caution("no-skill", {"accuracy": card.scorecard.scores["accuracy"]}, "warning"))
        return tuple(found)

    def to_frame(self) -> "pd.DataFrame":
        """A row for each window: when it starts, and each class's probability."""
        import pandas as pd

        start_s = pd.Index(self.windows.start_s, name="start_s")
        return pd.DataFrame(np.exp(self.log_probabilities), start_s, list(self.model.classes))

    @cached_property
    def _contradictions(self) -> list[Caution]:
        """Another class in a part of the record, and what the health check finds in one that is called healthy."""
        found = list(self._intermittent())
        if self.verdict == self.model.card.healthy and isinstance(self.health, Health):
            found += [Caution("health-finding", {"finding": one}, "warning") for one in self.health.findings]
        return found

    def _intermittent(self) -> Iterator[Caution]:
        """What holds in only a part of the record, which pooling would hide."""
        timeline, card = self.timeline, self.model.card
        settings = card.verdict_settings
        kind: CautionKind = "intermittent"
        shown = dict(
            zip(card.classes, settings.intermittent_probability < timeline.probabilities.T, strict=True)
        )
        del shown[self.closest]
        if card.is_baseline and timeline.departure is not None and self.verdict != UNKNOWN:
            kind, shown = (
                "intermittent-anomaly",
                {self.closest: timeline.departure > settings.intermittent_ratio},
            )
        for label, where in shown.items():
            if 2 <= where.sum() < len(where) and where.mean() >= settings.intermittent_fraction:
                values = {
                    "label": label,
                    "fraction": where.mean(),
                    "first_s": timeline.start_s[where.argmax()],
                }
                yield Caution(kind, values, "warning")


def _pooled(log_probabilities: np.ndarray) -> np.ndarray:
    from scipy.special import softmax

    return softmax(log_probabilities.mean(axis=0, dtype=float))
