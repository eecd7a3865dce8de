"""From labelled records to a checkpoint and its held-out scores."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from diag_core.datasets import open_entries
from diag_core.datasets.dataset import Dataset, build_dataset, open_sources
from diag_core.datasets.entry import Entry, is_healthy
from diag_core.datasets.recordings import common_sensors, plan_input
from diag_core.datasets.splits import Split
from diag_core.engine import Rig
from diag_core.errors import CrankscopeError, about, suggest
from diag_core.evaluation.options import TrainOptions
from diag_core.evaluation.protocols import make_split, seed_values
from diag_core.evaluation.scorecard import Run, Scorecard
from diag_core.models import ModelSpec, get_model
from diag_core.models.checkpoint import Checkpoint, ModelCard, save_checkpoint
from diag_core.progress import Progress, part, silent

if TYPE_CHECKING:
    from diag_core.training import Fit

Records = str | Path | Sequence[Entry]
"""A manifest, a folder or a zip; or entries, such as a workspace gives."""
OnLosses = Callable[[str, list[float]], None]
"""Called during each fit with its name and the mean loss of its epochs so far."""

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
    progress: Progress = silent,
    on_losses: OnLosses = lambda name, losses: None,
    **options: Any,
) -> Training:
    """Train on labelled records and score on what was held out. ``options`` are those of `TrainOptions`.

    With one fold the checkpoint is the first seed's fit. With several it is a refit that carries their scores.
    """
    from diag_core.training import pick_device

    chosen = TrainOptions(**options)
    pick_device(chosen.device)
    with entries_of(records, rig) as entries:
        model, data = prepare(entries, chosen, part(progress, 0, PREPARING_SHARE))
        return run_experiment(model, data, chosen, part(progress, PREPARING_SHARE, 1), on_losses)


def prepare(
    entries: Sequence[Entry], options: TrainOptions, progress: Progress = silent
) -> tuple[ModelSpec, Dataset]:
    """The model, and the windows that it takes."""
    named = get_model(options.model) if options.model else None
    sources = open_sources(entries, part(progress, 0, 0.3))
    sensors = common_sensors([clip for source in sources for clip in source.clips], options.sensor)
    model = named or get_model("cdcfn-av" if len({sensor.role for sensor in sensors}) == 2 else "bigrut")
    spec = plan_input(model.input, sources, sensors, options.window_s, options.mel)
    data = build_dataset(sources, spec, part(progress, 0.3, 1))
    if len(data.classes) < 2:
        raise CrankscopeError(f"every usable record is '{data.classes[0]}'", "Add records of another class")
    return model, data


def run_experiment(
    model: ModelSpec, data: Dataset, options: TrainOptions, progress: Progress, on_losses: OnLosses
) -> Training:
    """Fit and score each fold with each seed."""
    from diag_core.training import available_devices, fit, pick_device, predict, recipe_for

    device, recipe = pick_device(options.device), recipe_for(model, options.epochs)
    healthy = _healthy_class(data, options.healthy)
    splits = {
        seed: make_split(data, seed, hold_out=options.hold_out, protocol=options.protocol)
        for seed in seed_values(options.seeds, options.protocol)
    }
    first_seed, first = next(iter(splits.items()))
    folds = [(seed, fold) for seed, split in splits.items() for fold in split.folds]
    sizes = [len(fold.train) for _, fold in folds] + ([] if first.refit is None else [len(first.refit)])
    marks = np.cumsum([0, *sizes]) / sum(sizes)

    def fit_one(number: int, name: str, windows: np.ndarray, seed: int) -> "Fit":
        def on_step(fraction: float, losses: list[float]) -> None:
            on_losses(name, losses)
            message = (
                f"Fit {number + 1} of {len(sizes)} ({name}), epoch {min(len(losses) + 1, recipe.epochs)}"
            )
            part(progress, *marks[number : number + 2])(fraction, f"{message} of {recipe.epochs}")

        features, labels = data.features[windows], data.labels[windows]
        return fit(
            model, features, labels, len(data.classes), recipe, seed=seed, device=device, on_step=on_step
        )

    runs, train_seconds = [], 0.0
    for number, (seed, fold) in enumerate(folds):
        start = time.perf_counter()
        fitted = fit_one(
            number, fold.name + (f", seed {seed}" if options.seeds > 1 else ""), fold.train, seed
        )
        train_seconds += time.perf_counter() - start
        predicted = predict(fitted.model, data.features[fold.test], device).argmax(axis=1)
        runs.append(Run.of(data, fold.test, predicted, fold=fold.name, seed=seed, losses=fitted.losses))
        if number == 0:
            saved, seen = fitted, fold.train
    if first.refit is not None:
        saved, seen = fit_one(len(folds), "the saved model", first.refit, first_seed), first.refit

    scorecard = Scorecard(
        classes=data.classes,
        origins=data.origins,
        runs=tuple(runs),
        split=first.kind,
        held_out=first.description,
        within_recording=any(split.within_recording for split in splits.values()),
        simulated=any(origin.simulated for origin in data.origins),
        window_s=data.window_s if np.isfinite(data.window_s) else None,
        train_seconds=train_seconds,
        device=available_devices()[str(device)],
        notes=(*data.notes, *_notes(model, data, first, options)),
    )
    card = ModelCard(
        model=model.name,
        classes=data.classes,
        healthy=healthy,
        input=data.spec,
        shape=data.features.shape[1:],
        recipe=asdict(recipe),
        parameters=sum(weights.numel() for weights in saved.model.parameters()),
        simulated=scorecard.simulated,
        trained_on=tuple(data.origins[index].digest for index in np.unique(data.origin[seen])),
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        versions={name: version(name) for name in ("crankscope", "torch", "numpy")},
        scores=scorecard.model_dump(mode="json"),
    )
    return Training(Checkpoint(card, saved.model.cpu()), scorecard)


def _healthy_class(data: Dataset, named: str | None) -> str | None:
    healthy = next((label for label in data.classes if is_healthy(label, named)), None)
    if named and healthy is None:
        raise CrankscopeError(f"no record has the healthy label '{named}'", suggest(named, data.classes))
    return healthy


def _notes(model: ModelSpec, data: Dataset, split: Split, options: TrainOptions) -> Iterator[str]:
    if model.input == "cycles" and options.sets_log_mel:
        yield f"{model.title} takes one cycle a window, so the window and log-mel settings were ignored."
    if model.input == "cycles" and len(data.spec.sensors) == 1:
        yield f"There is one sensor, so both branches took {data.spec.sensors[0].role}."
    for fold in split.folds:
        for label in np.setdiff1d(data.labels[fold.test], data.labels[fold.train]):
            yield f"With {fold.name} held out, nothing taught '{data.classes[label]}': its windows count as wrong."
