"""What benchmarks.speed times: each work by the plain loop and by Crankscope, on the same made-up data.

Crankscope is imported inside each work, so that its imports count. The networks' rows need only PyTorch and NumPy.
"""

import csv
import math
import time
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import torch

from benchmarks import plain

CLASSES, POINTS, CYCLES = 10, 5120, 500
EPOCHS = {"cpu": 15, "cuda": 100}
SEEDS, LOADS = 10, 4
TIMED_EPOCHS = 3, 23
"""A warm step is timed between the ends of these epochs, when all is compiled and captured."""

Cycles = tuple[np.ndarray, np.ndarray]


def cycles(count: int, seed: int = 0, points: int = POINTS, classes: int = CLASSES) -> Cycles:
    """Features and labels: in noise, a ringing burst whose pitch varies about that of its class."""
    generator, labels = np.random.default_rng(seed), np.arange(count) % classes
    at = np.arange(points) - points * generator.uniform(0.45, 0.55, (count, 1, 1))
    pitch = 0.4 + 2 * (labels[:, None, None] + generator.normal(0, 0.3, (count, 2, 1))) / classes
    signals = np.exp(-((at / 60) ** 2)) * np.sin(pitch * at) + 0.2 * generator.standard_normal(
        (count, 2, points)
    )
    return (signals / np.abs(signals).max(axis=2, keepdims=True)).astype(np.float32), labels


def job(data: Cycles, epochs: int, seed: int, model: str = "cdcfn-av") -> Any:
    from diag_core.models import get_model
    from diag_core.training import FitJob, recipe_for

    spec = get_model(model)
    return FitJob(spec, *data, int(data[1].max()) + 1, recipe_for(spec, epochs), seed)


def plain_run(loads: list[Cycles], folder: Path, device: torch.device) -> None:
    plain.train(*loads[0], EPOCHS[device.type], 0, device)


def our_run(loads: list[Cycles], folder: Path, device: torch.device) -> None:
    from diag_core.training import fit

    fit(job(loads[0], EPOCHS[device.type], 0), device)


def our_grid(loads: list[Cycles], folder: Path, device: torch.device) -> None:
    from diag_core.training import fit_many

    list(fit_many([job(load, EPOCHS[device.type], seed) for load in loads for seed in range(SEEDS)], device))


def write_sounds(folder: Path) -> None:
    """24 files of 20 s at 44.1 kHz, a tone for each of four classes in noise; a third are for the test."""
    import soundfile

    generator, time_s = np.random.default_rng(0), np.arange(20 * 44_100) / 44_100
    lines = ["file,label,split"]
    for number in range(24):
        sound = 0.3 * np.sin(2 * np.pi * 500 * (1 + number % 4) * time_s) + generator.standard_normal(
            len(time_s)
        )
        soundfile.write(folder / f"take-{number}.wav", 0.1 * sound, 44_100)
        lines.append(f"take-{number}.wav,{number % 4},{'train' if number < 16 else 'test'}")
    (folder / "manifest.csv").write_text("\n".join(lines), encoding="utf-8")


def plain_sounds(loads: list[Cycles], folder: Path, device: torch.device) -> float:
    rows = list(csv.DictReader((folder / "manifest.csv").read_text(encoding="utf-8").splitlines()))
    features, files = plain.log_mels([str(folder / row["file"]) for row in rows])
    labels = np.array([int(row["label"]) for row in rows])[files]
    train = np.array([row["split"] == "train" for row in rows])[files]
    model = plain.train(features[train], labels[train], 30, 0, device)
    return float(np.mean(plain.predict(model, features[~train], device).argmax(axis=1) == labels[~train]))


def our_sounds(loads: list[Cycles], folder: Path, device: torch.device) -> float:
    from diag_core.evaluation import train

    return train(folder / "manifest.csv", model="bigrut", device=str(device)).scorecard.scores["accuracy"]


def sounds_without_gru_kernel(loads: list[Cycles], folder: Path, device: torch.device) -> float:
    with patch("diag_core.models.families.bigrut.kernels_for", return_value=None):
        return our_sounds(loads, folder, device)


def twins(device: torch.device) -> tuple[Any, Any]:
    """The plain CDCFN and Crankscope's, with the same weights."""
    theirs, ours = plain.CDCFN(POINTS, CLASSES), job(cycles(CLASSES), 1, 0).build()
    theirs.load_state_dict(dict(zip(theirs.state_dict(), ours.state_dict().values(), strict=True)))
    return theirs.to(device).eval(), ours.to(device).eval()


def our_layer_cam(model: Any, features: np.ndarray, target: int, device: torch.device) -> np.ndarray:
    from diag_core.explain.networks import NetworkProbe

    return NetworkProbe(model, str(device)).layer_cam("block-3", features, target)


def rival_step_s(runs: int, device: torch.device) -> float:
    """The compiled rival's seconds for a warm step of one run, when ``runs`` train together."""
    from benchmarks import compiled_rival

    clock = _WarmClock(runs)
    compiled_rival.train([cycles(CYCLES)] * runs, TIMED_EPOCHS[1], device, on_epoch=clock.mark)
    return clock.step_s


def our_step_s(runs: int, device: torch.device) -> float:
    from diag_core.training import fit_many

    def on_step(index: int, fraction: float, losses: list[float]) -> None:
        if index == runs - 1:
            clock.mark(len(losses))

    clock, data = _WarmClock(runs), cycles(CYCLES)
    list(fit_many([job(data, TIMED_EPOCHS[1], seed) for seed in range(runs)], device, on_step))
    return clock.step_s


class _WarmClock:
    """The time between the ends of the two `TIMED_EPOCHS`, for each step of each run."""

    def __init__(self, runs: int) -> None:
        self.steps = runs * (TIMED_EPOCHS[1] - TIMED_EPOCHS[0]) * math.ceil(CYCLES / 16)
        self.times: dict[int, float] = {}

    def mark(self, epochs_done: int) -> None:
        if epochs_done in TIMED_EPOCHS and epochs_done not in self.times:
            torch.cuda.synchronize()
            self.times[epochs_done] = time.perf_counter()

    @property
    def step_s(self) -> float:
        return (self.times[TIMED_EPOCHS[1]] - self.times[TIMED_EPOCHS[0]]) / self.steps
