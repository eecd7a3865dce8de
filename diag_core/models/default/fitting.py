"""Fitting the default model: its discriminants, how far to trust the timbre, and the scale of its scores."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from diag_core.datasets.dataset import Dataset
from diag_core.datasets.splits import acquisition_groups
from diag_core.features.envelopes import PATTERN, SPECTRUM, unit_variance
from diag_core.features.orders import GROUPS
from diag_core.features.spec import spectral_features
from diag_core.models.calibration import by_acquisition, calibrate
from diag_core.models.default.discriminant import (
    Acquisitions,
    Discriminant,
    fit_envelopes,
    fit_low_snr,
    fit_orders,
)
from diag_core.models.default.estimator import NEVER, SNRS_DB, GatedDiscriminants
from diag_core.models.default.priors import OWN_ENGINE_DB, SPREAD_DB, impute_lost_sensors

LOW_SNR_DB = 3
"""From this signal-to-noise ratio down, a sensor's envelopes no longer show by themselves where the faults are."""
PRESENCE_DB = {None: 1.0, -3: 0.3, -9: 0.05}
"""The least presence of a window in time at each level of noise. A car with none has 2 or more."""
PORTABLE_ENOUGH = 0.9
"""If features that carry over between engines reach this held-out accuracy, the timbre is not trusted."""

Fitter = Callable[[Acquisitions], Discriminant]


@dataclass(frozen=True)
class _Schedule:
    snrs_db: tuple[int, ...]
    noisy_windows: int
    """For each class and level of noise."""
    folds: int
    temperature: float
    """Where no acquisition can be held out."""


_SCHEDULES = {
    "envelopes": _Schedule(tuple(filter(None, SNRS_DB)), 40, 4, 12.0),
    "orders": _Schedule((-3, -9), 12, 40, 1.0),
}


def fit_default(model: GatedDiscriminants, data: Dataset, seed: int) -> None:
    """Fit ``model`` to all the windows of ``data``. The seed only draws the noise."""
    groups, schedule = acquisition_groups(data), _SCHEDULES[data.spec.kind]
    clean, cylinders = _by_sensor(data.features, data.labels, groups), round(data.spec.usual_timing[2])
    if data.spec.in_angle:
        fitter = partial(fit_envelopes, cylinders=cylinders)
        scores = _cross_validate(data, groups, clean, fitter)
    else:
        fitter, scores = _orders_fitter(data, groups, clean)
        model.any_engine = fitter.keywords["spreads_db"] == SPREAD_DB and len(data.classes) > 1
    held = np.isfinite(scores[:, 0])
    calibration = calibrate(*by_acquisition(scores[held], data.labels[held], groups[held]))
    temperature = calibration.temperature if calibration else schedule.temperature
    model.calibrated_on = calibration.acquisitions if calibration else 0

    _store(model, 0, clean, [fitter(seen) for seen in clean], temperature, clean)
    drawn = _even_sample(data.labels, schedule.noisy_windows)
    for snr_db, inputs in noisy_features(data, drawn, schedule.snrs_db, seed):
        noisy = _by_sensor(inputs, data.labels[drawn].ravel(), groups[drawn].ravel())
        low_snr = data.spec.in_angle and snr_db <= LOW_SNR_DB
        fitted = [
            fit_low_snr(seen, cylinders, own) if low_snr else fitter(seen)
            for seen, own in zip(noisy, clean, strict=True)
        ]
        _store(model, SNRS_DB.index(snr_db), noisy, fitted, temperature, clean)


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


def _even_sample(labels: np.ndarray, count: int) -> np.ndarray:
    """(class, ``count``): windows evenly spread. A class with fewer repeats them."""
    classes = [np.flatnonzero(labels == label) for label in np.unique(labels)]
    return np.array([own[np.arange(count) * len(own) // count] for own in classes])


def _cross_validate(
    data: Dataset, groups: np.ndarray, sensors: Sequence[Acquisitions], fitter: Fitter
) -> np.ndarray:
    """(window, class): scores by a fit without the window's acquisition; NaN where that was its class's only one."""
    first = sensors[0]
    folds = first.folds(_SCHEDULES[data.spec.kind].folds)
    scores = np.full((len(data), len(data.classes)), np.nan)
    for fold in np.unique(folds):
        taught = np.unique(first.labels[folds != fold])
        test = np.flatnonzero(np.isin(groups, first.groups[folds == fold]) & np.isin(data.labels, taught))
        if len(test) and len(taught) > 1:
            scores[test] = NEVER
            scores[np.ix_(test, taught)] = sum(
                fitter(seen.only(folds != fold)).scores(data.features[test, sensor])
                for sensor, seen in enumerate(sensors)
            )
    return scores


def _orders_fitter(
    data: Dataset, groups: np.ndarray, sensors: Sequence[Acquisitions]
) -> tuple["partial[Discriminant]", np.ndarray]:
    """Timbre tells engines and microphones apart as readily as faults, so it is trusted only where the
    features that carry over do not part the classes."""
    tried = []
    for spreads_db in (SPREAD_DB, OWN_ENGINE_DB):
        fitter = partial(fit_orders, spreads_db=spreads_db)
        scores = _cross_validate(data, groups, sensors, fitter)
        held = np.isfinite(scores[:, 0])
        if held.any():
            accuracy = np.mean(scores[held].argmax(axis=1) == data.labels[held])
        else:
            own = sum(fitter(seen).scores(data.features[:, at]) for at, seen in enumerate(sensors))
            accuracy = np.mean(sensors[0].taught[np.argmax(own, axis=1)] == data.labels)
        tried.append((accuracy, fitter, scores))
        if accuracy >= PORTABLE_ENOUGH:
            break
    return max(tried, key=lambda trial: trial[0])[1:]


def _store(
    model: GatedDiscriminants,
    level: int,
    sensors: Sequence[Acquisitions],
    fitted: Sequence[Discriminant],
    temperature: float,
    clean: Sequence[Acquisitions],
) -> None:
    for sensor, (seen, found) in enumerate(zip(sensors, fitted, strict=True)):
        in_angle = seen.means.shape[1] == PATTERN + SPECTRUM
        gate, gate_bias = _pattern_gate(seen) if in_angle else _presence_gate(SNRS_DB[level], clean[sensor])
        for parameter, values in (
            (model.gate, gate),
            (model.gate_bias, gate_bias),
            (model.weights, found.weights / temperature),
            (model.bias, found.bias / temperature),
        ):
            parameter[sensor, level, seen.taught] = values


def _pattern_gate(seen: Acquisitions) -> tuple[np.ndarray, np.ndarray]:
    """Scores each centre by how much nearer it is than silence, which has all features at zero."""
    heeded = seen.centres * np.repeat([1, 0.3], [PATTERN, SPECTRUM])
    return heeded, -np.sum(heeded * seen.centres, axis=1) / 2


def _presence_gate(snr_db: int | None, clean: Acquisitions) -> tuple[np.ndarray, np.ndarray]:
    """A line that lies above those of the noisier levels from this level's presence upwards.

    Nearness would not do here: a quieter or duller car lies nearer to noise than to the cars that were taught.
    """
    presence = GROUPS == "presence"
    scale = np.clip(0.7 * clean.means[:, presence].min() / PRESENCE_DB[None], 0.05, 1)
    steps_db = [least_db for least_db in PRESENCE_DB.values() if least_db <= PRESENCE_DB[snr_db]]
    return len(steps_db) * presence, np.array(-scale * sum(steps_db))
