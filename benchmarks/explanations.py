"""The tables of docs/validation.md. They rest on simulated records.

python -m benchmarks.explanations truth [--event "EVS 5" ...] [--method removal ...]
python -m benchmarks.explanations controls
python -m benchmarks.explanations speed
"""

import statistics
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
import typer

from benchmarks.timing import print_table, side_by_side
from diag_core.datasets.entry import Entry
from diag_core.evaluation import train
from diag_core.explain import METHODS, Explanation, Share, explain_record, wording
from diag_core.explain.networks import layers_of, log_odds
from diag_core.models import get_model
from diag_core.models.checkpoint import load_model
from diag_core.models.fused import plain_layers
from diag_core.models.model import Model
from diag_core.resources import CHECKPOINTS_FOLDER
from diag_core.signals import align
from tests.explain.one_event import SPOILERS, entries_of, record_of, shuffled

MODELS = ["default", "cdcfn-av", "cdcfn-va"]
EVENTS = ["EVS 6", "IVS 6", "CS 6"]
TAUGHT, NEW = range(9), range(100, 110)
"""Acquisitions of each class."""
STEPS = 800
"""Of a network's training, whatever the number of classes."""

app = typer.Typer()


def trained(entries: Sequence[Entry], model: str) -> Model:
    """Two thirds of the records, of 13 cycles each, are trained on, in batches of 16."""
    return train(entries, model=model, epochs=round(STEPS * 16 / (13 * len(entries) * 2 / 3)))


def largest(found: Explanation, method: str) -> Share:
    return (found.removal if method == "removal" else found.map(method)).shares[0]


@app.command()
def truth(model: list[str] = MODELS, event: list[str] = EVENTS, method: list[str] | None = None) -> None:
    """How often the largest share is the true event of the true cylinder, at three times chance or more."""
    records = {name: [align(record_of(name, take)) for take in NEW] for name in event}

    def rows(entries: Sequence[Entry]) -> Iterator[list[str]]:
        for name in model:
            checkpoint = trained(entries, name)
            found = {kind: [explain_record(checkpoint, one) for one in records[kind]] for kind in event}
            named = [sum(one.closest == kind for one in found[kind]) for kind in event]
            yield [get_model(name).title, "(names the class)", *map(str, named)]
            for how in method or ["removal", *found[event[0]][0].question.probe.methods]:
                cells = []
                for kind in event:
                    tops = [largest(one, how) for one in found[kind]]
                    hits = [top.ratio for top in tops if top.name == kind and top.ratio >= 3]
                    cells.append(f"{len(hits)} ({statistics.median(hits):.0f}×)" if hits else "0")
                yield ["", METHODS.get(how, "Removal"), *cells]

    with TemporaryDirectory() as folder:
        print_table(["Model", "Method", *event], rows(entries_of(Path(folder), ["healthy", *event], TAUGHT)))


@app.command()
def controls(model: list[str] = MODELS[:2], shuffles: int = 2) -> None:
    """Where no event should be claimed: shuffled labels, and classes that differ in a hum or a mount."""
    kinds = ["healthy", *EVENTS]
    records = {kind: [align(record_of(kind, take)) for take in NEW[:5]] for kind in [*kinds, *SPOILERS]}

    def row(name: str, title: str, entries: Sequence[Entry], asked: list[str]) -> list[str]:
        training = trained(entries, name)
        found = [explain_record(training, one) for kind in asked for one in records[kind]]
        reported = Counter(kind for one in found for kind in {shortcut.kind for shortcut in one.shortcuts})
        return [
            get_model(name).title,
            title,
            f"{training.scorecard.scores['accuracy']:.0%}",
            f"{sum(bool(one.leading and one.leading.event) for one in found)} of {len(found)}",
            ", ".join(f"`{kind}` in {count}" for kind, count in reported.most_common()),
        ]

    with TemporaryDirectory() as folder:
        taught = {kind: entries_of(Path(folder), [kind], TAUGHT) for kind in records}
        faults = [entry for kind in kinds for entry in taught[kind]]
        tasks = [
            (f"Shuffled labels, seed {seed}", shuffled(faults, seed), EVENTS) for seed in range(shuffles)
        ]
        tasks += [(f"`{kind}` in one class", taught["healthy"] + taught[kind], [kind]) for kind in SPOILERS]
        rows = (row(name, *task) for name in model for task in tasks)
        print_table(["Model", "Control", "Held-out accuracy", "Events claimed", "Reported"], rows)


@app.command()
def speed(device: str = "cpu", repeats: int = 5) -> None:
    """LayerCAM of 150 cycles against plain layers and autograd on one cycle at a time; then each step's time."""
    checkpoint = load_model(CHECKPOINTS_FOLDER / "demo-cdcfn-av.ckpt")
    cycles = align(record_of("IVS 6", 100, seconds=15.2))
    question = explain_record(checkpoint, cycles, device=device).question
    features, model = question.features(question.windows.signals[:150], np.arange(150)), checkpoint.estimator
    assert len(features) == 150

    def ours() -> np.ndarray:
        return question.probe.layer_cam("block-3", features, 3)

    def one_at_a_time() -> np.ndarray:
        maps, activations, score = [], [], log_odds(model, 3)
        modules = layers_of(model)["block-3"].modules
        hooks = [
            module.register_forward_hook(lambda _, x, out: activations.append(out)) for module in modules
        ]
        with plain_layers():
            for cycle in torch.from_numpy(features).split(1):
                activations.clear()
                slopes = torch.autograd.grad(score(cycle.to(question.device)), activations)
                weighted = torch.cat(slopes).relu() * torch.cat(activations)
                maps.append(weighted.sum(dim=1).relu().detach().cpu())
        for hook in hooks:
            hook.remove()
        return torch.stack(maps).numpy()

    expected = one_at_a_time()
    difference = np.abs(ours() - expected).max() / expected.max()
    plain_s, ours_s = side_by_side(one_at_a_time, ours, repeats=repeats)
    row = [f"{plain_s:.3f} s", f"{ours_s:.3f} s", f"{plain_s / ours_s:.1f}", f"{difference:.0e}"]
    print_table(["One at a time", "Crankscope", "Ratio", "Largest difference"], [row])

    def steps(path: Path) -> list[str]:
        loaded = load_model(path)
        found = explain_record(loaded, cycles, device=device)
        found.map()

        def answer() -> str:
            return wording.headline(explain_record(loaded, cycles, device=device))

        def mapped() -> object:
            return replace(found).map()

        return [loaded.card.model, *(f"{seconds:.2f} s" for seconds in side_by_side(answer, mapped))]

    print()
    print_table(
        ["Model", "Answer, by removal", "Usual map"], map(steps, sorted(CHECKPOINTS_FOLDER.glob("*.ckpt")))
    )


if __name__ == "__main__":
    app()
