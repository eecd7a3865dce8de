"""From labelled records to a `Model` and its held-out scores."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from diag_core.blas import one_blas_thread
from diag_core.datasets import open_entries
from diag_core.datasets.clips import grouping_note
from diag_core.datasets.dataset import Dataset, training_dataset
from diag_core.datasets.entry import Entry, is_healthy
from diag_core.datasets.sources import Source, open_sources
from diag_core.datasets.spelling import Speller
from diag_core.datasets.splits import Fold, Split, acquisition_groups
from diag_core.engine import Rig
from diag_core.errors import CrankscopeError, about, suggest
from diag_core.evaluation.options import TrainOptions, make_split, seed_values
from diag_core.evaluation.runs import OnLosses, Plan, fit_plans
from diag_core.evaluation.testing import finished_model, fold_model, score_fold, with_embedding
from diag_core.models.calibration import UNCALIBRATED, Calibration, by_acquisition, calibrate
from diag_core.models.devices import device_for, device_title
from diag_core.models.estimator import Estimator
from diag_core.models.model import Model
from diag_core.models.registry import DEFAULT_MODEL, ModelSpec, get_model
from diag_core.progress import Progress, part, silent
from diag_core.scoring.scorecard import UNKNOWN, Scorecard

Records = str | Path | Sequence[Entry]
"""A manifest, a folder or a zip; or entries, such as a workspace gives."""

PREPARING_SHARE = 0.05
BASELINE_NOTE = (
    "This baseline knows only healthy records, so it answers healthy or unknown, and judges each record whole. "
    "Its score on healthy records shows false alarms, and not how many faults it would catch."
)


@contextmanager
def entries_of(records: Records, rig: Rig | str | Path | None = None) -> Iterator[Sequence[Entry]]:
    if isinstance(records, str | Path):
        with about(records), open_entries(Path(records), rig) as entries:
            yield entries
    else:
        yield Speller().entries(records)


@one_blas_thread()
def train(
    records: Records,
    *,
    rig: Rig | str | Path | None = None,
    resume_dir: str | Path | None = None,
    progress: Progress = silent,
    on_losses: OnLosses = lambda name, losses: None,
    **options: Any,
) -> Model:
    """Train a model on labelled records, and score it on recordings that were held out.

    With one fold the result is the first seed's fit. With several it is a fit to all the records, which carries
    their scores. Healthy records alone train a baseline, which answers healthy or unknown.

    Parameters
    ----------
    records : path or sequence of Entry
        A manifest, a folder with a subfolder for each label, or a zip of either.
    rig : Rig or path, optional
        For the records that name none.
    resume_dir : path, optional
        Networks keep their last epoch here, and the same call goes on from it. The caller deletes it.
    progress : callable, optional
        Called with the fraction done and a message.
    on_losses : callable, optional
        Called during a network's fit with the fit's name and the mean loss of each epoch so far.
    **options
        The options of ``crankscope train``. The main ones are ``model`` (a name that ``crankscope models``
        lists), ``hold_out`` (a condition whose values are left out in turn), ``refit``, ``epochs``, ``seeds``,
        ``sensor``, ``window_s`` and ``device``.

    Returns
    -------
    Model
        Its ``scorecard`` holds the held-out scores.

    Examples
    --------
    >>> import crankscope as cs
    >>> cs.train("demo/manifest.csv", model="knn", hold_out="load", window_s=0.5).scorecard.split
    'hold-out:load'
    """
    chosen = TrainOptions(**options)
    device_for(get_model(chosen.model or DEFAULT_MODEL), chosen.device)
    with entries_of(records, rig) as entries:
        model, data = prepare(entries, chosen, part(progress, 0, PREPARING_SHARE))
        return run_experiment(model, data, chosen, part(progress, PREPARING_SHARE, 1), on_losses, resume_dir)


def prepare(
    entries: Sequence[Entry], options: TrainOptions, progress: Progress = silent
) -> tuple[ModelSpec, Dataset]:
    """The model, and the windows that it takes."""
    model = get_model(options.model or DEFAULT_MODEL)
    sources = open_sources(entries, part(progress, 0, 0.3))
    data = _dataset_for(model, sources, options, part(progress, 0.3, 1))
    return model, replace(data, notes=(*grouping_note(entries), *data.notes))


def fit_without_test(sources: Sequence[Source], options: TrainOptions, seed: int) -> Model:
    """One fit to all the records, for a caller that does its own testing."""
    model = get_model(options.model or DEFAULT_MODEL)
    data, device = _dataset_for(model, sources, options, silent), device_for(model, options.device)
    windows = np.arange(len(data))
    plan = Plan(model, data, Fold("all records", windows, windows[:0]), seed, options.epochs)
    fitted = fold_model(*next(fit_plans([plan], device, silent, lambda name, losses: None)))
    return finished_model(
        fitted,
        plan,
        healthy=_healthy_class(data, options.healthy),
        options=asdict(replace(options, model=model.name)),
        calibration=_calibration(fitted.estimator, []),
    )


def _dataset_for(
    model: ModelSpec, sources: Sequence[Source], options: TrainOptions, progress: Progress
) -> Dataset:
    data = training_dataset(
        sources,
        model.input,
        sensor=options.sensor,
        window_s=options.window_s,
        mel=options.mel,
        rate_hz=options.rate_hz,
        progress=progress,
    )
    _check_classes(model, data.classes, options.healthy)
    if model.input == "envelopes" and not data.spec.absolute:
        raise CrankscopeError(
            f"{model.title} learns where events lie from TDC, and some of these records' angles are relative",
            "Give their rig a crank channel with tdc_after_mark_deg and a pressure or cam channel, or use the "
            "default model, which needs no TDC",
        )
    return data


def _check_classes(model: ModelSpec, classes: Sequence[str], healthy: str | None) -> None:
    if any(label.casefold() == UNKNOWN for label in classes):
        raise CrankscopeError(
            f"some records are labelled '{UNKNOWN}', which is the verdict on a record that is like no class",
            "Give them their true label, or leave them out",
        )
    if len(classes) > 1:
        return
    if not is_healthy(classes[0], healthy):
        raise CrankscopeError(
            f"every usable record is '{classes[0]}', and one class alone trains only a healthy baseline",
            "Add records of another class or, if these are healthy, name their label as the healthy one (--healthy)",
        )
    if not model.one_class:
        raise CrankscopeError(
            f"every usable record is '{classes[0]}', and {model.title} needs two classes",
            "Add records of a fault, or use the default model, which trains a healthy baseline",
        )


def run_experiment(
    model: ModelSpec,
    data: Dataset,
    options: TrainOptions,
    progress: Progress,
    on_losses: OnLosses,
    resume_dir: str | Path | None = None,
) -> Model:
    """Fit and score each fold with each seed."""
    device, healthy = device_for(model, options.device), _healthy_class(data, options.healthy)
    splits = {
        seed: make_split(data, seed, hold_out=options.hold_out, protocol=options.protocol)
        for seed in seed_values(options.seeds, options.protocol)
    }
    first = next(iter(splits.values()))
    plans = [
        Plan(
            model,
            data,
            fold,
            seed,
            options.epochs,
            augment=options.protocol == "bigrut",
            trials=options.trials,
            resume_dir=Path(resume_dir) if resume_dir else None,
        )
        for seed, split in splits.items()
        for fold in split.folds
    ]
    baseline = len(data.classes) == 1
    if (refit := np.arange(len(data)) if options.refit or baseline else first.refit) is not None:
        plans.append(replace(plans[0], fold=Fold("the saved model", refit, refit[:0])))
    # An estimator's own folds hold out more acquisitions than one test part does, but never a whole condition.
    calibrating = not (first.within_recording or baseline) and (options.hold_out or not model.from_signals)
    runs, held_out, groups = [], [], acquisition_groups(data)
    for plan, job, fit in fit_plans(plans, device, progress, on_losses):
        fitted, test = fold_model(plan, job, fit), plan.fold.test
        if len(test):
            run, answers = score_fold(plan, fit, fitted, None, device)
            first_seed = plan.seed == plans[0].seed
            if calibrating and first_seed:
                held_out.append(by_acquisition(answers, data.labels[test], groups[test]))
            runs.append(with_embedding(run, fitted, data, device) if first_seed else run)
        if plan is plans[0] or not len(test):
            saved, saved_plan = fitted, plan
    calibration = _calibration(saved.estimator, held_out)
    notes = (
        *data.notes,
        *_notes(model, data, first, options),
        *[UNCALIBRATED] * (not (calibration or baseline)),
    )
    return finished_model(
        saved,
        saved_plan,
        healthy=healthy,
        options=asdict(replace(options, model=model.name)),
        scorecard=Scorecard.of(data, splits.values(), runs, device=device_title(model, device), notes=notes),
        calibration=calibration,
    )


def _calibration(estimator: Estimator, held_out: list[tuple[np.ndarray, np.ndarray]]) -> Calibration | None:
    """From the test parts' acquisitions, or else from the estimator's own folds."""
    found = calibrate(*map(np.concatenate, zip(*held_out, strict=True))) if held_out else None
    return found or (Calibration(1.0, estimator.calibrated_on) if estimator.calibrated_on else None)


def _healthy_class(data: Dataset, named: str | None) -> str | None:
    healthy = next((label for label in data.classes if is_healthy(label, named)), None)
    if named and healthy is None:
        raise CrankscopeError(f"no record has the healthy label '{named}'", suggest(named, data.classes))
    return healthy


def _notes(model: ModelSpec, data: Dataset, split: Split, options: TrainOptions) -> Iterator[str]:
    if len(data.classes) == 1:
        yield BASELINE_NOTE
    if options.refit or len(data.classes) == 1 or (split.refit is not None and len(split.refit) == len(data)):
        yield "The saved model was then trained on all the records."
    if (
        data.spec.tolerant
        and not data.spec.in_angle
        and len({sensor.role for sensor in data.spec.sensors}) > 1
    ):
        yield "Some records have no known TDC, so the model cannot use where in the cycle an event lies."
    if data.spec.tolerant and any((options.fft_size, options.low_hz, options.high_hz)):
        title = "The default model" if model.name == DEFAULT_MODEL else model.title
        yield f"{title} takes no log-mel, so those settings were ignored."
    if model.recipe is None and (options.epochs or options.device not in ("auto", "cpu")):
        yield f"{model.title} has no epochs and runs on the CPU, so those settings were ignored."
    if model.input == "cycles" and options.sets_log_mel:
        yield f"{model.title} takes one cycle a window, so the window and log-mel settings were ignored."
    if model.input in ("cycles", "envelopes") and len(data.spec.sensors) == 1:
        yield f"There is one sensor, so both branches took {data.spec.sensors[0].role}."
