"""That the fast paths give the plain model's results on a device. Each check gives a row: figure, limit, verdict."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch

from benchmarks import plain
from benchmarks.speed_work import CLASSES, SEEDS, cycles, job, twins
from diag_core.features.envelopes import PATTERN, SPECTRUM
from diag_core.models import all_models, get_model
from diag_core.models.fused import kernels_for
from diag_core.models.fused.checking import errors
from diag_core.progress import Cancelled
from diag_core.training import Fit, fit, fit_many
from diag_core.training.trainer import Trainer

Row = tuple[str, str, str, str]


def _row(name: str, figure: float, limit: float) -> Row:
    return name, f"{figure:.2g}", f"{limit:.2g}", "passed" if figure <= limit else "FAILED"


def _apart(one: Fit, other: Fit) -> float:
    pairs = zip(*(fitted.model.state_dict().values() for fitted in (one, other)), strict=True)  # type: ignore[union-attr]
    return float(torch.stack([(a - b).abs().max().float() for a, b in pairs]).max())


def _sounds(count: int) -> tuple[np.ndarray, np.ndarray]:
    return np.random.default_rng(0).random((count, 64, 32), np.float32), np.arange(count) % 4


def _small(model: str, seed: int) -> Any:
    """Four epochs that end on a smaller batch, at a rate that changes quickly."""
    points = {"cycles": 512, "envelopes": PATTERN + SPECTRUM}.get(get_model(model).input)
    made = job(cycles(40, seed, points, 4) if points else _sounds(40), 4, seed, model)
    return replace(made, recipe=replace(made.recipe, batch=16, steps_up=6, peak_learning_rate=0.01))


def _without_graphs(given: Any, device: torch.device) -> list[float]:
    trainer = Trainer(given, given.recipe, device)
    for _ in range(given.recipe.epochs):
        trainer.begin_epoch()
        for _ in range(trainer.steps_per_epoch):
            torch.manual_seed(trainer.next_seed)
            trainer.step()
            trainer.step_in_epoch += 1
        trainer.end_epoch()
    return trainer.losses


def _resumed(given: Any, device: torch.device) -> Fit:
    def stop(fraction: float, losses: list[float]) -> None:
        if len(losses) == 2:
            raise Cancelled

    with TemporaryDirectory() as folder:
        try:
            return fit(given := replace(given, resume_dir=Path(folder)), device, stop)
        except Cancelled:
            return fit(given, device)


def checks(device: torch.device) -> Iterator[Row]:
    torch.manual_seed(0)
    (theirs, ours), features = twins(device), cycles(16)[0]
    batch = torch.from_numpy(features).to(device)
    yield _row("Kernels missing or refused", kernels_for(batch) is None, 0)
    difference = np.abs(
        ours.predict_proba(features, device) - plain.predict(theirs.cpu(), features, torch.device("cpu"))
    )
    yield _row("Probabilities against the plain network", difference.max(), 1e-5)
    # Among 5 million values a few lie within rounding of a tie in a pool or of a ReLU's corner, and fall the other way.
    found = errors(ours.train(), batch)
    yield _row("Gradients against float64, the median tensor", np.median(list(found.values())), 2e-3)
    yield _row("Gradients against float64, the worst tensor", max(found.values()), 5e-2)
    yield _row(
        "Batch-norm statistics against float64", max(found[name] for name, _ in ours.named_buffers()), 1e-5
    )

    jobs = [_small(spec.name, seed) for seed, spec in enumerate(all_models()) if spec.recipe]
    grouped = list(fit_many(jobs, device))
    losses = np.array([_without_graphs(one, device) for one in jobs]) / [fitted.losses for fitted in grouped]
    yield _row(f"Losses of {len(jobs)} networks against steps without graphs", np.abs(losses - 1).max(), 2e-2)
    for one, fitted in zip(jobs, grouped, strict=True):
        if one.spec.name in ("cdcfn-av", "gru"):
            yield _row(f"{one.spec.title} in that group against alone", _apart(fitted, fit(one, device)), 0)
            yield _row(f"{one.spec.title} resumed against unbroken", _apart(fitted, _resumed(one, device)), 0)


def accuracy(device: torch.device) -> Iterator[Row]:
    """Over ten seeds: the paper's sizes on a GPU, and a small task on a CPU."""
    count, points, classes, epochs = (500, 5120, CLASSES, 100) if device.type == "cuda" else (160, 512, 5, 40)
    train, (features, labels) = cycles(count, 1, points, classes), cycles(1000, 2, points, classes)
    fits = fit_many([job(train, epochs, seed) for seed in range(SEEDS)], device)
    answers = (
        [plain.predict(plain.train(*train, epochs, seed, device), features, device) for seed in range(SEEDS)],
        [fitted.model.predict_proba(features, device) for fitted in fits],
    )
    theirs, ours = (np.mean(np.argmax(some, axis=2) == labels, axis=1) for some in answers)
    told = (f"{scores.mean():.1%} ± {scores.std(ddof=1):.1%}" for scores in (ours, theirs))
    scatter = max(theirs.std(ddof=1), ours.std(ddof=1))
    yield _row(
        "Mean accuracy {} against the plain loop's {}".format(*told),
        abs(ours.mean() - theirs.mean()),
        scatter,
    )
