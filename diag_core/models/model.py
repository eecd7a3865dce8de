"""A trained model: all that a verdict rests on, and the one way to ask for one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, PositiveInt

from diag_core.blas import one_blas_thread
from diag_core.datasets.dataset import Dataset, Origin
from diag_core.datasets.entry import is_healthy
from diag_core.datasets.spelling import label_key
from diag_core.engine import Rig
from diag_core.errors import CrankscopeError, NoEngineError, about
from diag_core.features import (
    InputSpec,
    Windows,
    cut_windows,
    cycle_windows,
    features_in_chunks,
    operating_point,
)
from diag_core.features.row_store import Rows, chunks_of, subset
from diag_core.health import Health, check_health
from diag_core.models.calibration import Calibration
from diag_core.models.devices import Device, device_for
from diag_core.models.estimator import Estimator
from diag_core.models.novelty import NoveltyDetector
from diag_core.models.prediction import Decision, Prediction
from diag_core.models.registry import get_model
from diag_core.models.settings import VerdictSettings
from diag_core.progress import Progress, silent
from diag_core.records import Record, read_record
from diag_core.scoring import Scorecard
from diag_core.scoring.scorecard import UNKNOWN
from diag_core.signals.cycles import Cycles

if TYPE_CHECKING:
    from diag_core.diagnosis import Diagnosis
    from diag_core.evaluation.experiment import Records
    from diag_core.explain import Explanation


class ModelCard(BaseModel):
    """What a model is and what it learnt from: all about it but its arrays."""

    model_config = ConfigDict(frozen=True)
    model: str
    """Its name in the registry."""
    classes: tuple[str, ...] = Field(min_length=1)
    healthy: str | None
    input: InputSpec
    """Its feature extractor, and its sensors in order."""
    shape: tuple[PositiveInt, PositiveInt]
    options: dict[str, Any]
    """What `train` was given."""
    settings: dict[str, Any]
    """What tuning chose for the estimator, instead of its defaults."""
    recipe: dict[str, Any] | None
    parameters: int
    simulated: bool
    """Whether any training record was simulated."""
    trained_on: tuple[str, ...]
    """The digests of the records that it saw, whole or in part."""
    created: str
    versions: dict[str, str]
    scorecard: Scorecard
    """The answers on held-out windows, with every record that was trained or tested on."""
    calibration: Calibration | None
    """None where the data allowed none."""
    verdict_settings: VerdictSettings

    def __repr__(self) -> str:
        return f"<ModelCard {self.model}: {', '.join(self.classes)}>"

    __str__ = __repr__

    @property
    def temperature(self) -> float:
        """What the estimator's log-probabilities are divided by."""
        return self.calibration.temperature if self.calibration else 1.0

    @property
    def is_baseline(self) -> bool:
        """Whether it learnt from healthy records alone, and so answers only healthy or unknown."""
        return len(self.classes) == 1

    @property
    def training_records(self) -> list[Origin]:
        seen = set(self.trained_on)
        return [origin for origin in self.scorecard.origins if origin.digest in seen]

    def operating_range(self, key: str) -> tuple[float, float] | None:
        """The lowest and highest ``rpm`` or ``imep_bar`` of the training records, if any had one."""
        values = [value for one in self.training_records if (value := getattr(one.running, key)) is not None]
        return (min(values), max(values)) if values else None

    def class_for(self, label: str) -> str | None:
        """The class that ``label`` means: in any letter case, and by any usual name for healthy."""
        if label in self.classes:
            return label
        spellings = {label_key(name): name for name in self.classes}
        return spellings.get(label_key(label), self.healthy if is_healthy(label) else None)


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A trained model, as `train` and `load_model` give it.

    Attributes
    ----------
    card : ModelCard
        Its classes, feature extractor, calibration and thresholds, and what it learnt from.
    estimator : Estimator
        The classifier: linear discriminants, a PyTorch network or a scikit-learn pipeline.
    novelty_detector : NoveltyDetector or None
        Tells when a record is like none of the classes.
    examples : mapping
        A few training windows (window, sensor, sample) of each class, which explanations compare a record with.
    fingerprints : sequence
        Of the training records, to know them again in a test set.

    Examples
    --------
    >>> import crankscope as cs
    >>> model = cs.load_model("demo.ckpt")
    >>> model.diagnose("faulty.flac", rig="rig.toml").verdict
    'I19'
    """

    card: ModelCard
    estimator: Estimator
    novelty_detector: NoveltyDetector | None
    examples: Mapping[str, np.ndarray]
    fingerprints: Sequence[np.ndarray] = ()

    def __repr__(self) -> str:
        records = f"{len(self.card.trained_on)} {'simulated ' * self.card.simulated}records"
        return f"<Model {self.card.model}: {', '.join(self.classes)}; from {records}>"

    @property
    def classes(self) -> tuple[str, ...]:
        return self.card.classes

    @property
    def scorecard(self) -> Scorecard:
        """Its scores on what was held out in training."""
        return self.card.scorecard

    @one_blas_thread()
    def predict(
        self,
        record: Record | Cycles | str | Path,
        *,
        rig: Rig | str | Path | None = None,
        device: str = "auto",
    ) -> Prediction:
        """Score every window of a record, and pool the scores into a verdict.

        Parameters
        ----------
        record : Record, Cycles or path
        rig : Rig or path, optional
            For a record that is given as a file.
        device : str
            ``auto``, ``cpu``, ``cuda``, ``cuda:N`` or ``mps``.

        Returns
        -------
        Prediction

        Raises
        ------
        CrankscopeError
            If the record cannot be judged: it lacks what the model needs, or no engine is heard in it.
        """
        device = device_for(get_model(self.card.model), device)
        given = read_record(record, rig) if isinstance(record, str | Path) else record
        source = given.record if isinstance(given, Cycles) else given
        with about(source.name):
            spec, windows = _windows(given, self.card.input)
            inputs = for_novelty = features_in_chunks(windows.signals, spec, windows.timing)
            if (other := spec.novelty_spec) and other != spec:
                for_novelty = features_in_chunks(windows.signals, other, windows.timing)
            found = Prediction(
                self,
                inputs,
                self.log_probabilities(inputs, device),
                for_novelty if self.novelty_detector else None,
                operating_point(source, windows, spec),
                source,
                spec,
                windows,
                cache(partial(_health_of, source)),
            )
            return _with_engine_confirmed(found)

    def decide_each(
        self, data: Dataset, windows: np.ndarray, inputs: Rows, device: Device
    ) -> list[tuple[np.ndarray, Decision]]:
        """`predict` for records that are already cut into ``windows`` of ``data``, whose features are ``inputs``.

        Returns each record's rows of ``inputs``, and the decision on them. All are scored in one batch.
        """
        scores, origins = self.log_probabilities(inputs, device), data.origin[windows]
        decisions = []
        for origin in np.unique(origins):
            own = subset(inputs, rows := np.flatnonzero(origins == origin))
            for_novelty = own if data.spec.novelty_spec == data.spec else None
            decisions.append(
                (rows, Decision(self, own, scores[rows], for_novelty, data.origins[origin].running))
            )
        return decisions

    def log_probabilities(self, inputs: Rows, device: Device = "auto") -> np.ndarray:
        """(window, class): the calibrated log-probabilities for a batch of features."""
        from scipy.special import log_softmax

        chunks = [inputs] if isinstance(inputs, np.ndarray) else chunks_of(inputs)
        scores = np.concatenate(
            [self.estimator.predict_log_proba(chunk, device) for chunk in chunks], dtype=float
        )
        return log_softmax(scores / self.card.temperature, axis=1)

    @one_blas_thread()
    def diagnose(
        self,
        record: Record | Cycles | str | Path,
        *,
        rig: Rig | str | Path | None = None,
        device: str = "auto",
    ) -> "Diagnosis":
        """The verdict on a record, with where it departs from healthy and its nearest training records.

        Parameters
        ----------
        record, rig, device
            As for `predict`.

        Returns
        -------
        Diagnosis
        """
        from diag_core.diagnosis import Diagnosis

        return Diagnosis.of(self.predict(record, rig=rig, device=device))

    def explain(self, record: Record | Cycles | str | Path, **options: Any) -> "Explanation":
        """Which engine events carry the evidence for the verdict on a record.

        Parameters
        ----------
        record : Record, Cycles or path
        **options
            ``rig`` and ``device`` as for `predict`; ``label``, the class to explain, and ``against``, the class
            to set it against.

        Returns
        -------
        Explanation
        """
        from diag_core.explain import explain_record

        return explain_record(self, record, **options)

    def evaluate(
        self,
        records: "Records",
        *,
        rig: Rig | str | Path | None = None,
        device: str = "auto",
        progress: Progress = silent,
    ) -> Scorecard:
        """Score the model on labelled records. Any that it learnt from make the score within-recording.

        Parameters
        ----------
        records : path or sequence of Entry
            A manifest, a folder or a zip.
        rig, device
            As for `predict`.
        progress : callable, optional
            Called with the fraction done and a message.

        Returns
        -------
        Scorecard
        """
        from diag_core.evaluation import evaluate

        return evaluate(self, records, rig=rig, device=device, progress=progress)

    def save(self, path: str | Path) -> None:
        """Write the model as a checkpoint, which `load_model` opens.

        Parameters
        ----------
        path : path
            Written whole or not at all.
        """
        from diag_core.models.checkpoint import save_model

        save_model(self, path)


def _windows(given: Record | Cycles, spec: InputSpec) -> tuple[InputSpec, Windows]:
    if isinstance(given, Cycles) and spec.in_angle:
        return spec, cycle_windows(replace(given, points=spec.points), spec)
    record = given.record if isinstance(given, Cycles) else given
    spec = spec.for_duration(record.duration_s)
    windows = cut_windows([record], spec)
    if not len(windows.signals):
        raise CrankscopeError(
            f"it is shorter than the model's window of {spec.window_s:g} s", "Record for longer"
        )
    return spec, windows


def _health_of(record: Record) -> Health | CrankscopeError:
    try:
        return check_health(record)
    except CrankscopeError as error:
        return error


def _with_engine_confirmed(found: Prediction) -> Prediction:
    """Refuse noise, speech, music and hum. Windows in time always get a score, so an odd record is tracked.

    With a rig, the tracked speed then replaces that of single windows, which is less sure.
    """
    if not found.heard.any():
        raise NoEngineError(
            "no running engine is found: its sensors hold only noise or silence",
            "Check the sensors and their cables, and record nearer the engine",
        )
    odd = found.other_engine or (found.outside_training and found.record.rig)
    if found.spec.in_angle or not odd:
        return found
    short = found.windows.duration_s.sum() < found.model.card.verdict_settings.shortest_confirmed_s
    known = not found.model.estimator.any_engine and found.verdict != UNKNOWN
    if isinstance(health := found.health, NoEngineError) and not (short and known):
        raise health
    if isinstance(health, CrankscopeError) or not (found.record.rig and health.cycles):
        return found
    tracked = found.running.model_copy(update={"rpm": float(np.median(health.cycles.rpm))})
    return replace(found, running=tracked)
