"""Scoring a trained model on labelled records."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from diag_core.blas import one_blas_thread
from diag_core.datasets.dataset import build_dataset, seen_in_training
from diag_core.datasets.entry import Entry
from diag_core.datasets.sources import open_sources
from diag_core.datasets.splits import Split
from diag_core.engine import Rig
from diag_core.errors import CrankscopeError
from diag_core.evaluation.experiment import Records, entries_of
from diag_core.evaluation.testing import window_answers, with_embedding
from diag_core.models import get_model
from diag_core.models.checkpoint import as_model
from diag_core.models.devices import device_for, device_title
from diag_core.models.model import Model, ModelCard
from diag_core.progress import Progress, part, silent
from diag_core.scoring.scorecard import UNKNOWN, Run, Scorecard


@one_blas_thread()
def evaluate(
    checkpoint: Model | str | Path,
    records: Records,
    *,
    rig: Rig | str | Path | None = None,
    device: str = "auto",
    progress: Progress = silent,
) -> Scorecard:
    """`Model.evaluate`, for a model or its file."""
    model = as_model(checkpoint)
    card, kind = model.card, get_model(model.card.model)
    device = device_for(kind, device)
    with entries_of(records, rig) as entries:
        sources = open_sources(_in_known_spelling(entries, card), part(progress, 0, 0.3))
        data = build_dataset(sources, card.input, part(progress, 0.3, 0.9))
    progress(0.9, "Scoring")
    windows = np.arange(len(data))
    run = Run.of(
        data, windows, window_answers(model, data, windows, data.features, device), fold="new records", seed=0
    )
    seen = int(seen_in_training(data, card.training_records, model.fingerprints).sum())
    held_out = f"None of these {len(data.origins)} records was used in training."
    if seen:
        held_out = f"{seen} of these {len(data.origins)} records are of recordings used to train this model."
    if card.is_baseline:
        untaught, notes = (
            [UNKNOWN],
            [f"For a healthy baseline, the right answer on any fault is '{UNKNOWN}'."],
        )
    else:
        untaught = [label for label in data.classes if label not in card.classes]
        notes = [f"'{label}' was never taught: its windows count as wrong." for label in untaught]
    return Scorecard.of(
        data,
        [Split("within-recording" if seen else "new-records", (), held_out, seen > 0)],
        [with_embedding(run, model, data, device)],
        classes=(*card.classes, *untaught),
        simulated=card.simulated or any(origin.simulated for origin in data.origins),
        device=device_title(kind, device),
        notes=(*data.notes, *notes),
    )


def _in_known_spelling(entries: Sequence[Entry], card: ModelCard) -> list[Entry]:
    other = UNKNOWN if card.is_baseline else ""
    entries = [replace(e, label=e.label and (card.class_for(e.label) or other or e.label)) for e in entries]
    if entries and not other and not any(entry.label in card.classes for entry in entries):
        raise CrankscopeError(
            "none of the records' labels is a class of this model",
            f"Label them from: {', '.join(card.classes)}",
        )
    return entries
