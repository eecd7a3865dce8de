"""From labelled records to a checkpoint and its held-out scores."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from diag_core.datasets import open_entries
from diag_core.datasets.dataset import Dataset, training_dataset
from diag_core.datasets.entry import Entry, is_healthy
from diag_core.datasets.sources import open_sources
from diag_core.datasets.splits import Fold, Split, acquisition_groups
from diag_core.engine import Rig
from diag_core.errors import CrankscopeError, about, suggest
from diag_core.evaluation import baseline
from diag_core.evaluation.embedding import with_embedding
from diag_core.evaluation.options import TrainOptions
from diag_core.evaluation.packing import pack
from diag_core.evaluation.protocols import make_split, seed_values
from diag_core.evaluation.runs import OnLosses, Plan, fit_plans, score
from diag_core.evaluation.scorecard import Scorecard
from diag_core.models import ModelSpec, get_model
from diag_core.models.calibration import UNCALIBRATED, Calibration, by_acquisition, calibrate
from diag_core.models.checkpoint import Checkpoint, save_checkpoint
from diag_core.models.reference import UNKNOWN, make_reference
from diag_core.models.registry import DEFAULT_MODEL
from diag_core.progress import Progress, part, silent

if TYPE_CHECKING:
    from diag_core.models.network import Model

Records = str | Path | Sequence[Entry]
"""A manifest, a folder or a zip; or entries, such as a workspace gives."""

PREPARING_SHARE = 0.05


@dataclass(frozen=True, eq=False)
class Training:
    checkpoint: Checkpoint
    scorecard: Scorecard

    def save(self, path: str | Path) -> None:
        save_checkpoint(self.checkpoint, path)


@contextmanager
def entries_of(records: Records, rig: Rig | str | Path | None = None) -> Iterator[Sequence[Entry]]:
    if isinstance(records, str | Path):
        with about(records), open_entries(Path(records), rig) as entries:
            yield entries
    else:
        yield records


def train(
    records: Records,
    *,
    rig: Rig | str | Path | None = None,
    resume_dir: str | Path | None = None,
    progress: Progress = silent,
    on_losses: OnLosses = lambda name, losses: None,
    **options: Any,
) -> Training:
    """Train on labelled records and score on what was held out. ``options`` are those of `TrainOptions`.

    With one fold the checkpoint is the first seed's fit. With several it is a refit that carries their scores.
    Networks keep their last epoch in ``resume_dir``, and the same call goes on from there. The caller deletes it.
    """
    from diag_core.training import pick_device

    chosen = TrainOptions(**options)
    pick_device(chosen.device)
    with entries_of(records, rig) as entries:
        model, data = prepare(entries, chosen, part(progress, 0, PREPARING_SHARE))
        return run_experiment(model, data, chosen, part(progress, PREPARING_SHARE, 1), on_losses, resume_dir)


def prepare(
    entries: Sequence[Entry], options: TrainOptions, progress: Progress = silent
) -> tuple[ModelSpec, Dataset]:
    """The model, and the windows that it takes."""
    model = get_model(options.model or DEFAULT_MODEL)
    sources = open_sources(entries, part(progress, 0, 0.3))
    data = training_dataset(
        sources,
        model.input,
        sensor=options.sensor,
        window_s=options.window_s,
        mel=options.mel,
        rate_hz=options.rate_hz,
        progress=part(progress, 0.3, 1),
    )
    _check_classes(model, data.classes, options.healthy)
    return model, data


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
            "Add records of another class or, if these are healthy, name their label with --healthy",
        )
    if model.name != DEFAULT_MODEL:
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
) -> Training:
    """Fit and score each fold with each seed."""
    from diag_core.training import available_devices, log_probabilities, pick_device

    device, healthy = pick_device(options.device), _healthy_class(data, options.healthy)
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
    alone = len(data.classes) == 1
    if (refit := np.arange(len(data)) if options.refit or alone else first.refit) is not None:
        plans.append(replace(plans[0], fold=Fold("the saved model", refit, refit[:0])))
    # The default model's own folds hold more acquisitions out than one test part does, but no whole condition.
    calibrating = not (first.within_recording or alone) and (options.hold_out or not model.learn)
    runs, held_out, groups = [], [], acquisition_groups(data)
    for plan, job, fit in fit_plans(plans, device, progress, on_losses):
        if len(test := plan.fold.test):
            run = score(plan, fit, None, device)
            first_seed = plan.seed == plans[0].seed
            if alone and (reference := make_reference(data, plan.train, False)):
                run = baseline.judged(run, reference, data, test)
            if calibrating and first_seed:
                answers = log_probabilities(fit.model, data.features[test], device)
                held_out.append(by_acquisition(answers, data.labels[test], groups[test]))
            runs.append(with_embedding(run, fit.model, data, device) if first_seed else run)
        if plan is plans[0] or not len(plan.fold.test):
            saved = plan, job, fit
    calibration = _calibration(saved[2].model, held_out)
    scorecard = Scorecard.of(
        data,
        splits.values(),
        runs,
        device=available_devices()[str(device)] if model.recipe else "CPU",
        notes=(
            *data.notes,
            *_notes(model, data, first, options),
            *[UNCALIBRATED] * (not (calibration or alone)),
        ),
        classes=(*data.classes, *[UNKNOWN] * alone),
    )
    return Training(pack(*saved, options, healthy, scorecard, calibration), scorecard)


def _calibration(model: "Model", held_out: list[tuple[np.ndarray, np.ndarray]]) -> Calibration | None:
    """From the test parts' acquisitions. The default model may have scaled its scores by its own folds already."""
    found = calibrate(*map(np.concatenate, zip(*held_out, strict=True))) if held_out else None
    own = int(getattr(model, "calibrated_on", 0))
    return found or (Calibration(1.0, own) if own else None)


def _healthy_class(data: Dataset, named: str | None) -> str | None:
    healthy = next((label for label in data.classes if is_healthy(label, named)), None)
    if named and healthy is None:
        raise CrankscopeError(f"no record has the healthy label '{named}'", suggest(named, data.classes))
    return healthy


def _notes(model: ModelSpec, data: Dataset, split: Split, options: TrainOptions) -> Iterator[str]:
    if len(data.classes) == 1:
        yield baseline.NOTE
    if (options.refit or len(data.classes) == 1) and split.refit is None:
        yield "The saved model was then trained on all the records."
    if data.spec.kind == "orders" and len(data.spec.sensors) == 2:
        yield "Some records have no known TDC, so the model cannot use where in the cycle an event lies."
    if data.spec.tolerant and any((options.fft_size, options.low_hz, options.high_hz)):
        yield "The default model takes no log-mel, so those settings were ignored."
    if model.recipe is None and (options.epochs or options.device not in ("auto", "cpu")):
        yield f"{model.title} has no epochs and runs on the CPU, so those settings were ignored."
    if model.input == "cycles" and options.sets_log_mel:
        yield f"{model.title} takes one cycle a window, so the window and log-mel settings were ignored."
    if model.input == "cycles" and len(data.spec.sensors) == 1:
        yield f"There is one sensor, so both branches took {data.spec.sensors[0].role}."
    for fold in split.folds:
        for label in np.setdiff1d(data.labels[fold.test], data.labels[fold.train]):
            yield f"With {fold.name} held out, nothing taught '{data.classes[label]}': its windows count as wrong."
