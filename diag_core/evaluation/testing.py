"""From a fit to its `Model`, and from a model to its answers on test windows."""

import time
from dataclasses import asdict
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version
from typing import Any

import numpy as np

from diag_core.datasets.dataset import Dataset
from diag_core.evaluation.runs import Plan
from diag_core.features.noise import Snr
from diag_core.features.row_store import Rows
from diag_core.features.windows import middles, spread
from diag_core.models.devices import Device
from diag_core.models.model import Model, ModelCard
from diag_core.models.novelty import NoveltyDetector
from diag_core.models.settings import VerdictSettings
from diag_core.scoring.scorecard import UNKNOWN, Run, Scorecard
from diag_core.training import Fit, FitJob

HEALTHY_EXAMPLES, OTHER_EXAMPLES = 12, 3
EMBEDDED_WINDOWS = 400


def fold_model(plan: Plan, job: FitJob, fit: Fit) -> Model:
    """The model of one fit, with only what scoring its test windows needs. It is not yet calibrated."""
    data, baseline = plan.data, len(plan.data.classes) == 1
    scorecard = Scorecard.of(data)
    card = ModelCard(
        model=plan.model.name,
        classes=data.classes,
        healthy=data.classes[0] if baseline else None,
        input=data.spec,
        shape=(job.features.shape[1], job.features.shape[2]),
        options={},
        settings=dict(job.settings),
        recipe=asdict(job.recipe) if job.recipe else None,
        parameters=fit.model.count_parameters(),
        simulated=scorecard.simulated,
        trained_on=tuple(data.origins[index].digest for index in np.unique(data.origin[plan.train])),
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        versions=versions(),
        scorecard=scorecard,
        calibration=None,
        verdict_settings=VerdictSettings(),
    )
    detector = NoveltyDetector.fit(data, plan.train, False, card.verdict_settings) if baseline else None
    return Model(card, fit.model, detector, {})


def finished_model(model: Model, plan: Plan, **card_values: Any) -> Model:
    """A `fold_model` as it is saved: with these values on its card, and all that a verdict needs."""
    data, train, card = plan.data, np.sort(plan.train), model.card.model_copy(update=card_values)
    examples = {}
    for index in np.unique(data.labels[train]):
        label, own = data.classes[index], train[data.labels[train] == index]
        count = min(len(own), HEALTHY_EXAMPLES if label == card.healthy else OTHER_EXAMPLES)
        examples[label] = data.signals[own[middles(len(own), count)]]
    detector = model.novelty_detector or NoveltyDetector.fit(
        data, train, model.estimator.any_engine, card.verdict_settings
    )
    fingerprints = (
        [data.fingerprints[at] for at in np.unique(data.origin[train])] if data.fingerprints else []
    )
    return Model(card, model.estimator, detector, examples, fingerprints)


@cache
def versions() -> dict[str, str]:
    """Of what a result depends on."""
    return {name: version(name) for name in ("crankscope", "torch", "numpy", "scipy", "scikit-learn")}


def window_answers(
    model: Model, data: Dataset, windows: np.ndarray, inputs: Rows, device: Device
) -> np.ndarray:
    """(window, class): the log-probabilities of ``windows``, whose features are ``inputs``.

    A baseline judges each record whole, and has a second column for unknown.
    """
    answers = np.zeros((len(windows), max(len(model.classes), 2)))
    for rows, decision in model.decide_each(data, windows, inputs, device):
        if model.card.is_baseline:
            answers[rows, int(decision.verdict != UNKNOWN)] = -np.inf
        else:
            answers[rows] = decision.log_probabilities
    return answers


def score_fold(plan: Plan, fit: Fit, model: Model, snr: Snr, device: Device) -> tuple[Run, np.ndarray]:
    """The run of ``model`` on the fold's test windows with noise at ``snr``, and its `window_answers`."""
    inputs = plan.test_features(snr)
    start = time.perf_counter()
    answers = window_answers(model, plan.data, plan.fold.test, inputs, device)
    run = Run.of(
        plan.data,
        plan.fold.test,
        answers,
        test_seconds=time.perf_counter() - start,
        fold=plan.fold.name,
        seed=plan.seed,
        losses=fit.losses,
        train_windows=len(plan.train),
        train_seconds=fit.seconds,
        stacked=fit.stacked,
        parameters=model.card.parameters,
    )
    return run, answers


def with_embedding(run: Run, model: Model, data: Dataset, device: Device) -> Run:
    """``run`` with the first two principal components of the estimator's representation of some test windows."""
    windows = np.searchsorted(data.origin, run.origin) + run.place
    sample = spread(len(windows), EMBEDDED_WINDOWS)
    seen = model.estimator.last_stage_input(data.features[windows[sample]], device)
    seen -= seen.mean(axis=0)
    variances, directions = np.linalg.eigh(seen @ seen.T)
    points = np.zeros((len(sample), 2))
    points[:, : len(sample)] = (directions * np.sqrt(np.maximum(variances, 0)))[:, :-3:-1]
    embedding = [
        (int(at), float(f"{x:.4g}"), float(f"{y:.4g}")) for at, (x, y) in zip(sample, points, strict=True)
    ]
    return run.model_copy(update={"embedding": embedding})
