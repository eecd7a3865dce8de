"""Random search with Optuna, judged on a validation part."""

from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any

import numpy as np

from diag_core.features.row_store import Rows, chunks_of
from diag_core.models.devices import Device
from diag_core.progress import Progress
from diag_core.training.job import FitJob
from diag_core.training.loop import fit_many


def with_choices(job: FitJob, choices: Mapping[str, Any]) -> FitJob:
    """``job`` with each choice put in its recipe, or else among the model's own settings."""
    if job.recipe is None:
        return replace(job, settings={**job.settings, **choices})
    of_recipe = {field.name: choices[field.name] for field in fields(job.recipe) if field.name in choices}
    settings = {name: value for name, value in choices.items() if name not in of_recipe}
    return replace(job, recipe=replace(job.recipe, **of_recipe), settings={**job.settings, **settings})


def best_choices(
    job: FitJob,
    space: Mapping[str, list[Any] | tuple[float, float]],
    features: Rows,
    labels: np.ndarray,
    trials: int,
    device: Device,
    progress: Progress,
) -> dict[str, Any]:
    """Of ``trials`` random draws from ``space``, the one whose fit is most accurate on ``features``."""
    import optuna

    from diag_core.models.threads import GLOBAL_STATE_LOCK

    with GLOBAL_STATE_LOCK:  # Optuna announces each new study, and has one verbosity for the process
        verbosity = optuna.logging.get_verbosity()
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        study = optuna.create_study(sampler=optuna.samplers.RandomSampler(job.seed))
        optuna.logging.set_verbosity(verbosity)

    def draw(trial: optuna.Trial) -> dict[str, Any]:
        return {
            name: trial.suggest_categorical(name, values)
            if isinstance(values, list)
            else trial.suggest_float(name, *values, log=True)
            for name, values in space.items()
        }

    def on_step(trial: int, fraction: float, losses: list[float]) -> None:
        done[trial] = fraction if job.recipe else 1
        progress(done.mean(), f"Tuning, trial {trial + 1} of {trials}")

    # Random draws do not depend on earlier results, so a GPU can train them together.
    draws, done = [draw(study.ask()) for _ in range(trials)], np.zeros(trials)
    fits = fit_many([with_choices(job, choices) for choices in draws], device, on_step)
    answers = ([fit.model.predict_proba(chunk, device) for chunk in chunks_of(features)] for fit in fits)
    right = [(np.concatenate(chunks).argmax(axis=1) == labels).sum() for chunks in answers]
    return draws[np.argmax(right)]
