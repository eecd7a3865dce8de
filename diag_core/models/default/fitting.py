"""Fitting the default model: a discriminant for each sensor and level of noise, and the gates between them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from diag_core.blas import one_blas_thread
from diag_core.datasets.dataset import Dataset
from diag_core.datasets.splits import acquisition_groups
from diag_core.features.envelopes import PATTERN, SPECTRUM, unit_variance
from diag_core.features.orders import GROUPS
from diag_core.features.row_store import Rows, StoredRows, chunks_of, rows_per_chunk, subset
from diag_core.features.spec import spectral_features
from diag_core.features.windows import spread
from diag_core.models.default.discriminant import Acquisitions, Discriminant, fit_envelopes, fit_low_snr
from diag_core.models.default.estimator import SNRS_DB, GatedDiscriminants
from diag_core.models.default.learners import Trial, fit_trees, weigh_learners
from diag_core.models.default.priors import impute_lost_sensors
from diag_core.models.engines import named_engines

LOW_SNR_DB = 3
"""From this signal-to-noise ratio down, a sensor's envelopes no longer show by themselves where the faults are."""
PRESENCE_DB = {None: 1.0, -3: 0.3, -9: 0.05}
"""The least presence of a window in time at each level of noise. A car with none has 2 or more."""
NOISY_CYCLES, NOISY_WINDOWS = 40, 12
"""For each class and level of noise. Only these windows' signals are read."""
FEWEST_SAMPLED = 8
"""Of each acquisition's windows, where all of them would not fit in memory."""
ENVELOPE_FOLDS, ORDER_FOLDS = 4, 5
ENVELOPE_TEMPERATURE = 12.0
"""Where no acquisition can be held out."""

Gate = tuple[np.ndarray, np.ndarray]


@one_blas_thread()
def fit_default(model: GatedDiscriminants, features: Rows, data: Dataset, seed: int) -> None:
    """Fit ``model`` to the ``features`` of all the windows of ``data``. The seed draws the noise and the trees."""
    groups = acquisition_groups(data)
    if isinstance(features, StoredRows):
        sample, clean = _streamed(features, data.labels, groups)
        features, data, groups = features[sample], data.of_windows(sample), groups[sample]
    else:
        clean = _by_sensor(features, data.labels, groups)
    trial = Trial(features, data.labels, groups, clean, clean[0].folds(ENVELOPE_FOLDS))
    (_fit_envelopes if data.spec.in_angle else _fit_orders)(model, trial, data, seed)


def _fit_envelopes(model: GatedDiscriminants, trial: Trial, data: Dataset, seed: int) -> None:
    cylinders = round(data.spec.usual_timing[2])
    fitter = partial(fit_envelopes, cylinders=cylinders)
    calibration = trial.calibration(trial.scores(fitter))
    scale = 1 / (calibration.temperature if calibration else ENVELOPE_TEMPERATURE)
    model.calibrated_on = calibration.acquisitions if calibration else 0
    for sensor, seen in enumerate(trial.sensors):
        _store(model, sensor, None, seen, _pattern_gate(seen), fitter(seen), scale)
    for sensor, snr_db, seen in _in_noise(data, trial, tuple(filter(None, SNRS_DB)), NOISY_CYCLES, seed):
        found = fit_low_snr(seen, cylinders, trial.sensors[sensor]) if snr_db <= LOW_SNR_DB else fitter(seen)
        _store(model, sensor, snr_db, seen, _pattern_gate(seen), found, scale)


def _fit_orders(model: GatedDiscriminants, trial: Trial, data: Dataset, seed: int) -> None:
    blend = weigh_learners(replace(trial, folds=_order_folds(data, trial)), seed)
    model.any_engine, model.calibrated_on, model.tree_scale = (
        blend.any_engine,
        blend.calibrated_on,
        blend.trees,
    )
    for sensor, seen in enumerate(trial.sensors):
        _store(model, sensor, None, seen, _presence_gate(None, seen), blend.discriminant(seen), 1.0)
        if blend.trees:
            forest = fit_trees(seen, seed)
            shares = forest.shares @ np.eye(len(data.classes), dtype=np.float32)[seen.taught]
            model.forests.append(replace(forest, shares=shares))
    fitter, scale = blend.in_noise
    for sensor, snr_db, seen in _in_noise(data, trial, tuple(filter(None, PRESENCE_DB)), NOISY_WINDOWS, seed):
        _store(
            model, sensor, snr_db, seen, _presence_gate(snr_db, trial.sensors[sensor]), fitter(seen), scale
        )


def _order_folds(data: Dataset, trial: Trial) -> np.ndarray:
    """Whole engines, where the records name them and every class has two. Otherwise runs of acquisitions."""
    seen = trial.sensors[0]
    if (named := named_engines(data.origins)) is not None:
        groups, first = np.unique(trial.groups, return_index=True)
        engines = data.by_window(named)[first[np.searchsorted(groups, seen.groups)]]
        folds = np.unique(engines, return_inverse=True)[1] % ORDER_FOLDS
        if all(np.ptp(folds[seen.labels == label]) for label in seen.taught):
            return folds
    return seen.blocks(ORDER_FOLDS)


def _in_noise(
    data: Dataset, trial: Trial, snrs_db: Sequence[int], count: int, seed: int
) -> Iterator[tuple[int, int, Acquisitions]]:
    """Each sensor and level of noise, with the features of ``count`` noisy windows a class."""
    drawn = _even_sample(data.labels, count)
    for snr_db, inputs in noisy_features(data, drawn, snrs_db, seed):
        noisy = _by_sensor(inputs, data.labels[drawn].ravel(), trial.groups[drawn].ravel())
        yield from ((sensor, snr_db, seen) for sensor, seen in enumerate(noisy))


def noisy_features(
    data: Dataset, drawn: np.ndarray, snrs_db: Sequence[int], seed: int
) -> Iterator[tuple[int, np.ndarray]]:
    """For each level of white noise, the features (window, sensor, feature) of the windows ``drawn`` (class, window).

    Every class gets the same noise, so that chance does not tell them apart, and what that one draw adds to the
    mean envelope is taken out again.
    """
    signals, timing = unit_variance(data.signals[drawn]), data.timing_of(drawn.ravel())
    noise = np.random.default_rng(seed).standard_normal(signals.shape[1:], np.float32)
    alone = spectral_features(noise, data.spec, None)[..., :PATTERN] if data.spec.in_angle else None
    for snr_db in snrs_db:
        mixed = signals + noise * np.float32(10 ** (-snr_db / 20))
        found = spectral_features(mixed.reshape(-1, *noise.shape[1:]), data.spec, timing)
        if alone is not None:
            scatter = alone - alone.mean(axis=0)
            shared = found[..., :PATTERN].reshape(len(drawn), *alone.shape).mean(axis=0)
            found[..., :PATTERN] -= (
                alone.mean(axis=0) * (shared * scatter).sum(axis=0) / (scatter**2).sum(axis=0)
            )
        yield snr_db, found * signals.any(axis=3).reshape(len(found), -1, 1)


def _by_sensor(inputs: np.ndarray, labels: np.ndarray, groups: np.ndarray) -> list[Acquisitions]:
    return [
        Acquisitions.of(values, labels, groups)
        for values in impute_lost_sensors(inputs, labels).swapaxes(0, 1)
    ]


def _streamed(
    features: StoredRows, labels: np.ndarray, groups: np.ndarray
) -> tuple[np.ndarray, list[Acquisitions]]:
    """A sample of each acquisition's windows, and `_by_sensor` of that sample, but with the means of all windows.

    The class means need every window. The scatter about them, and the held-out scores, do not.
    """
    row = np.unique(np.c_[groups, labels], axis=0, return_inverse=True)[1]
    each = np.split(np.argsort(row, kind="stable"), np.cumsum(np.bincount(row))[:-1])
    most = max(FEWEST_SAMPLED, 2 * rows_per_chunk(features.shape[1:]) // len(each))
    sample = np.sort(np.concatenate([own[spread(len(own), most)] for own in each]))
    sensors = _by_sensor(features[sample], labels[sample], groups[sample])
    for at, own in enumerate(each):
        sums, heard = np.zeros(features.shape[1:]), np.zeros(len(sensors))
        for chunk in chunks_of(subset(features, own)):
            sums += chunk.sum(axis=0)
            heard += chunk.any(axis=2).sum(axis=0)
        for sensor in np.flatnonzero(heard).tolist():
            sensors[sensor].means[at] = sums[sensor] / heard[sensor]
    return sample, sensors


def _even_sample(labels: np.ndarray, count: int) -> np.ndarray:
    """(class, ``count``): windows evenly spread. A class with fewer repeats them."""
    classes = [np.flatnonzero(labels == label) for label in np.unique(labels)]
    return np.array([own[np.arange(count) * len(own) // count] for own in classes])


def _store(
    model: GatedDiscriminants,
    sensor: int,
    snr_db: int | None,
    seen: Acquisitions,
    gate: Gate,
    found: Discriminant,
    scale: float,
) -> None:
    place = sensor, SNRS_DB.index(snr_db), seen.taught
    model.gate[place], model.gate_bias[place] = gate
    model.weights[place], model.bias[place] = scale * found.weights, scale * found.bias


def _pattern_gate(seen: Acquisitions) -> Gate:
    """Scores each centre by how much nearer it is than silence, which has all features at zero."""
    heeded = seen.centres * np.repeat([1, 0.3], [PATTERN, SPECTRUM])
    return heeded, -np.sum(heeded * seen.centres, axis=1) / 2


def _presence_gate(snr_db: int | None, clean: Acquisitions) -> Gate:
    """A line that lies above those of the noisier levels from this level's presence upwards.

    Nearness would not do here: a quieter or duller car lies nearer to noise than to the cars that were taught.
    """
    presence = GROUPS[: clean.means.shape[1]] == "presence"
    scale = np.clip(0.7 * clean.means[:, presence].min() / PRESENCE_DB[None], 0.05, 1)
    steps_db = [least_db for least_db in PRESENCE_DB.values() if least_db <= PRESENCE_DB[snr_db]]
    return len(steps_db) * presence, np.array(-scale * sum(steps_db))
