"""The default model against CDCFN, BiGRUT and aeon's MiniRocket, on recordings that none of them saw.

Every peer's outputs are pooled over the default model's windows, and a window with no output counts as wrong.
Run: pip install '.[benchmarks]'; python -m benchmarks.default_model [simulated] [real] [MODEL ...]
"""

import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from benchmarks.timing import print_table
from diag_core.datasets import Entry, open_entries
from diag_core.datasets.dataset import Dataset
from diag_core.datasets.splits import Fold
from diag_core.evaluation import TrainOptions
from diag_core.evaluation.experiment import prepare
from diag_core.evaluation.runs import Plan, untuned_job
from diag_core.features import features
from diag_core.features.envelopes import unit_variance
from diag_core.features.noise import with_noise
from diag_core.simulation import write_campaign
from diag_core.training import fit

MODELS = ("default", "cdcfn-av", "bigrut", "minirocket")
REAL = Path(os.environ.get("CRANKSCOPE_TEST_DATA", "../shared/data"))
REAL_SETS = (("misfire-cars", "car", 2.0), ("mixture-spark", "speed_step", 1.0))
REAL_CDCFN_EPOCHS = 5
"""These sets have thousands of cycles a fold. On the simulated ones CDCFN trains for its published 100."""
LOADS, SHARED_LOAD = ("0", "25", "50", "75"), "50"
CPU = torch.device("cpu")

Scorer = Callable[[Dataset], np.ndarray]


def campaign(name: str, seed: int, seconds: float, acquisitions: int, **conditions: str) -> list[Entry]:
    """Simulated once, and kept in the temporary folder. No seed here was used to choose the model's settings."""
    folder = Path(tempfile.gettempdir(), "crankscope-benchmarks", f"{name}-{seed}-{seconds}-{acquisitions}")
    if not (folder / "manifest.csv").exists():
        write_campaign(name, folder, seed=seed, seconds=seconds, acquisitions=acquisitions)
    with open_entries(folder / "manifest.csv") as entries:
        return [replace(entry, conditions={**entry.conditions, **conditions}) for entry in entries]


def windows_for(
    model: str, entries: Sequence[Entry], window_s: float, in_angle: bool, **options: str
) -> Dataset:
    like = {"minirocket": "cdcfn-av" if in_angle else "bigrut"}.get(model, model)
    return prepare(entries, TrainOptions(like, window_s=window_s if like == "bigrut" else None, **options))[1]


def fitted(model: str, data: Dataset, train: np.ndarray, epochs: int | None = None) -> tuple[Scorer, float]:
    """A function from windows to their scores, and the CPU seconds of the fit."""
    from diag_core.models import get_model

    if model == "minirocket":
        from aeon.transformations.collection.convolution_based import MiniRocket
        from sklearn.linear_model import RidgeClassifierCV
        from sklearn.pipeline import make_pipeline
        from sklearn.preprocessing import StandardScaler

        ridge = RidgeClassifierCV(np.logspace(-3, 3, 10))
        pipeline = make_pipeline(MiniRocket(random_state=0), StandardScaler(with_mean=False), ridge)
        start = time.process_time()
        pipeline.fit(unit_variance(data.signals[train]), data.labels[train])

        def margins(test: Dataset) -> np.ndarray:
            found = pipeline.decision_function(unit_variance(test.signals[:]))
            return found if found.ndim == 2 else np.c_[-found, found]

        return margins, time.process_time() - start
    job = untuned_job(Plan(get_model(model), data, Fold("", train, train[:0]), 0, epochs))
    start = time.process_time()
    made = fit(job, CPU).model
    seconds = time.process_time() - start
    return lambda test: made.predict_log_proba(features(test.signals, test.spec, test.timing), CPU), seconds


def accuracy(scorer: Scorer, test: Dataset, window_s: float, counts: dict[str, int]) -> float:
    """Over the windows that ``counts`` gives for each record, by name."""
    scores, right = scorer(test), 0
    lengths_s = 1 / test.timing[:, 0] if test.spec.in_angle else np.full(len(test), test.spec.window_s)
    for origin in np.unique(test.origin):
        own = test.origin == origin
        place = (np.cumsum(lengths_s[own]) - lengths_s[own] / 2) // window_s
        pooled = [
            scores[own][place == at].sum(axis=0)
            for at in np.unique(place)
            if at < counts[test.origins[origin].name]
        ]
        right += np.sum(np.argmax(pooled, axis=1) == test.labels[own][0])
    return right / sum(counts[test.origins[origin].name] for origin in np.unique(test.origin))


def where(data: Dataset, **wanted: Sequence[str]) -> np.ndarray:
    fits = [all(one.conditions[key] in values for key, values in wanted.items()) for one in data.origins]
    return np.flatnonzero(data.by_window(fits))


def simulated_rows(model: str) -> Iterator[tuple[str, ...]]:
    """The default model is tried at every load, and the peers, which take minutes, at one."""
    loads = LOADS if model == "default" else (SHARED_LOAD,)
    entries = [
        *(entry for entry in campaign("thermal", 11, 5, 1, part="one") if entry.conditions["load"] in loads),
        *campaign("thermal", 12, 2, 1, part="three"),
        *campaign("thermal", 13, 2, 3, part="test"),
    ]
    data, counts = windows_for(model, entries, 0.5, True), dict.fromkeys((entry.name for entry in entries), 1)
    for load in loads:
        others = [other for other in LOADS if other != load]
        for part, taught, tested in (("one", [load], others), ("three", others, [load])):
            train = where(data, part=[part], load=taught)
            scorer, seconds = fitted(model, data, train)
            test = data.of_windows(where(data, part=["test"], load=tested))
            noisy = replace(test, signals=with_noise(test.signals, -8.0, test.spec, np.random.default_rng(0)))
            scores = [f"{accuracy(scorer, one, 2, counts):.0%}" for one in (test, noisy)]
            for kept in range(2) if model == "default" else ():
                lost = replace(
                    test, signals=test.signals[:] * (np.arange(2) == kept)[:, None].astype(np.float32)
                )
                alone, _ = fitted(model, one_sensor(data, kept), train)
                both = accuracy(scorer, lost, 2, counts), accuracy(alone, one_sensor(test, kept), 2, counts)
                scores.append("{:.0%} ({:.0%})".format(*both))
            yield model, f"{part}, at {', '.join(taught)}%", f"{seconds:.1f}", *scores


def one_sensor(data: Dataset, kept: int) -> Dataset:
    spec = data.spec.model_copy(update={"sensors": data.spec.sensors[kept : kept + 1]})
    return replace(data, spec=spec, signals=data.signals[:][:, kept : kept + 1])


def real_rows(model: str) -> Iterator[tuple[str, ...]]:
    for name, column, window_s in REAL_SETS:
        with open_entries(REAL / name / "manifest.csv") as entries:
            ours = windows_for("default", entries, window_s, False)
            data = ours if model == "default" else windows_for(model, entries, window_s, False)
        assert ours.window_s == window_s
        counts = dict(zip((one.name for one in ours.origins), np.bincount(ours.origin).tolist(), strict=True))
        values, scores, seconds = sorted({one.conditions[column] for one in data.origins}), [], 0.0
        for value in values:
            train = where(data, **{column: [other for other in values if other != value]})
            scorer, taken = fitted(model, data, train, REAL_CDCFN_EPOCHS if model == "cdcfn-av" else None)
            scores.append(
                accuracy(scorer, data.of_windows(where(data, **{column: [value]})), window_s, counts)
            )
            seconds += taken
        yield (
            model,
            name,
            f"{seconds:.1f}",
            f"{np.mean(scores):.1%}",
            ", ".join(f"{one:.0%}" for one in scores),
        )


if __name__ == "__main__":
    models = [name for name in MODELS if name in sys.argv] or MODELS
    parts = [name for name in ("simulated", "real") if name in sys.argv] or ["simulated", "real"]
    if "simulated" in parts:
        header = ("Model", "Acquisitions a class", "Fit (CPU s)", "Other loads", "At −8 dB")
        lost = ("Vibration left (trained alone)", "Sound left (trained alone)")
        print_table((*header, *lost), (row for model in models for row in simulated_rows(model)))
    if "real" in parts:
        header = ("Model", "Set", "Fits (CPU s)", "Held out", "By fold")
        print_table(header, (row for model in models for row in real_rows(model)))
