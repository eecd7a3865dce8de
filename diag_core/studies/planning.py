"""Expanding a study into its data sets, the cells of its grid, and their tasks."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from diag_core.cache import cache_key
from diag_core.datasets.dataset import Dataset
from diag_core.datasets.entry import Entry
from diag_core.datasets.spelling import label_key, value_key
from diag_core.datasets.splits import Fold, Split, condition_values
from diag_core.errors import CrankscopeError, suggest
from diag_core.evaluation import TrainOptions
from diag_core.evaluation.experiment import entries_of, prepare
from diag_core.evaluation.options import make_split, seed_values
from diag_core.models import ModelSpec, get_model
from diag_core.progress import Progress, part, silent
from diag_core.studies.executors import Task
from diag_core.studies.run_store import RunStore
from diag_core.studies.study_file import Study, as_snr, noise_name
from diag_core.workspace import Workspace

MAX_RUNS = 100_000


@dataclass(frozen=True, eq=False)
class PlannedCell:
    """A point of the grid. A task is scored at every test noise; this cell takes the run at ``noise_index``."""

    axes: dict[str, str]
    splits: tuple[Split, ...]
    tasks: tuple[Task, ...]
    noise_index: int


@dataclass(frozen=True, eq=False)
class StudyPlan:
    study: Study
    datasets: dict[str, Dataset]
    cells: tuple[PlannedCell, ...]
    run_store: RunStore

    def __repr__(self) -> str:
        return f"<StudyPlan {self.study.title!r}: {self.runs} runs>"

    @property
    def tasks(self) -> list[Task]:
        return [task for cell in self.cells if cell.noise_index == 0 for task in cell.tasks]

    @property
    def runs(self) -> int:
        return sum(len(cell.tasks) for cell in self.cells)

    def waiting(self) -> list[Task]:
        """The tasks whose outcomes are not kept yet."""
        return [task for task in self.tasks if not self.run_store.has(task)]


def plan_study(
    study: Study, *, workspace: Workspace | None = None, device: str = "auto", progress: Progress = silent
) -> StudyPlan:
    """Prepare a study's windows and splits. A mistake in the study raises here, before any training."""
    workspace = workspace or Workspace()
    models = [get_model(name) for name in study.models]
    if not (study.manifest or study.records):
        raise CrankscopeError(
            "the study names no records", "Give a manifest (--manifest), or a manifest key in the file"
        )
    inputs = {(model.input, sensor): model for model in models for sensor in study.sensors}
    datasets, keys = {}, {}
    with entries_of(study.manifest or workspace.entries(study.records)) as entries:
        entries = _only(entries, study)
        for at, ((kind, sensor), model) in enumerate(inputs.items()):
            options = study.options(model.name, study.splits[0], sensor)
            _, data = prepare(entries, options, part(progress, at / len(inputs), (at + 1) / len(inputs)))
            keys[kind, sensor] = _data_key(data)
            datasets[keys[kind, sensor]] = data
    cells: list[PlannedCell] = []
    splits: dict[tuple[str, str], dict[int, Split]] = {}
    for split, sensor, per_class, noise, model in product(
        study.splits, study.sensors, study.per_class, study.snr_db, models
    ):
        key, options = keys[model.input, sensor], study.options(model.name, split, sensor)
        if (key, split) not in splits:
            seeds = seed_values(study.seeds, options.protocol)
            splits[key, split] = {seed: _split(datasets[key], seed, options, study.each) for seed in seeds}
        treatment: dict[str, Any] = {
            "epochs": study.epochs if model.recipe else None,
            "snr": as_snr(noise),
            "per_class": None if per_class == "all" else per_class,
            "augment": split == "bigrut" if study.augment is None else study.augment,
            "trials": study.trials,
        }
        test_noises = study.test_snr_db or (noise,)
        model_key, test_snrs = _model_key(model, datasets[key]), tuple(map(as_snr, test_noises))
        tasks = tuple(
            Task(key, model, model_key, fold, treatment | {"seed": seed}, test_snrs, study.profile, device)
            for seed, made in splits[key, split].items()
            for fold in made.folds
        )
        axes = {
            "model": model.name,
            "split": split,
            "sensor": sensor,
            "per_class": str(per_class),
            "snr_db": noise_name(noise),
        }
        for index, test_noise in enumerate(test_noises):
            cell_axes = axes | ({"test_snr_db": noise_name(test_noise)} if study.test_snr_db else {})
            cells.append(PlannedCell(cell_axes, tuple(splits[key, split].values()), tasks, index))
        if sum(len(cell.tasks) for cell in cells) > MAX_RUNS:
            raise CrankscopeError(f"the study has more than {MAX_RUNS:,} runs", "Split it into smaller ones")
    return StudyPlan(study, datasets, tuple(cells), RunStore(workspace))


def _only(entries: Sequence[Entry], study: Study) -> Sequence[Entry]:
    for column, wanted in study.only.items():
        rows = [
            {"label": entry.label, **{k.casefold(): v for k, v in entry.conditions.items()}}
            for entry in entries
        ]
        columns = dict.fromkeys(name for row in rows for name in row)
        if column.casefold() not in columns:
            raise CrankscopeError(f"the records have no condition '{column}'", suggest(column, columns))
        values = [row.get(column.casefold(), "") for row in rows]
        names = [value if isinstance(value, str) else f"{value:g}" for value in wanted]
        key = label_key if column.casefold() == "label" else value_key
        if absent := [name for name in names if key(name) not in map(key, values)]:
            raise CrankscopeError(
                f"no record has {column} = {absent[0]}", f"Use one of: {', '.join(dict.fromkeys(values))}"
            )
        entries = [
            entry for entry, value in zip(entries, values, strict=True) if key(value) in map(key, names)
        ]
    return entries


def _split(data: Dataset, seed: int, options: TrainOptions, each: str | None) -> Split:
    """With ``each``, every value of that condition is split by itself and gives its own folds."""
    if each is None:
        return make_split(data, seed, hold_out=options.hold_out, protocol=options.protocol)
    column, values = condition_values(data.origins, each)
    folds, parts = [], []
    for value in dict.fromkeys(values):
        kept = np.array(values) == value
        windows = np.flatnonzero(data.by_window(kept))
        parts.append(_split(data.of_origins(kept), seed, options, None))
        for fold in parts[-1].folds:
            name = f"{column} = {value}" + (f", {fold.name}" if len(parts[-1].folds) > 1 else "")
            validation = None if fold.validation is None else windows[fold.validation]
            folds.append(Fold(name, windows[fold.train], windows[fold.test], validation))
    weakest = max(parts, key=lambda split: split.within_recording)
    return replace(weakest, folds=tuple(folds), description=f"Each {column} apart. {weakest.description}")


def _data_key(data: Dataset) -> str:
    """Renaming a file does not change it. Each origin's digest stands for its windows."""
    origins = [origin.model_dump(exclude={"name", "stored_as"}) for origin in data.origins]
    return cache_key([data.spec, origins, data.timing])


def _model_key(model: ModelSpec, data: Dataset) -> str:
    """Covers a user's own model too: the methods of its layers, and the files in ``CRANKSCOPE_MODELS``."""
    from diag_core.features import features
    from diag_core.training import recipe_for

    built = model.build(features(data.signals[:1], data.spec).shape[1:], len(data.classes))
    kinds = dict.fromkeys(type(module) for module in built.modules()) if model.recipe else {}
    code = [
        (
            function.__code__.co_code,
            function.__code__.co_names,
            [c for c in function.__code__.co_consts if isinstance(c, int | float)],
        )
        for kind in kinds
        if not kind.__module__.startswith(("torch.", "diag_core."))
        for function in vars(kind).values()
        if hasattr(function, "__code__")
    ]
    own_files = {
        function.__code__.co_filename
        for owner in (model, type(built))
        for function in vars(owner).values()
        if hasattr(function, "__code__")
    } & set(os.environ.get("CRANKSCOPE_MODELS", "").split(os.pathsep))
    sources = [Path(file).read_bytes() for file in sorted(own_files)]
    return cache_key([model.name, repr(built), code, sources, recipe_for(model), model.space])
