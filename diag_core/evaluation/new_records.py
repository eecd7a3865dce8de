"""Scoring a checkpoint on labelled records."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from diag_core.datasets.dataset import build_dataset
from diag_core.datasets.entry import Entry, is_healthy
from diag_core.datasets.sources import open_sources
from diag_core.datasets.splits import Split
from diag_core.engine import Rig
from diag_core.errors import CrankscopeError
from diag_core.evaluation import baseline
from diag_core.evaluation.embedding import with_embedding
from diag_core.evaluation.experiment import Records, entries_of
from diag_core.evaluation.scorecard import Run, Scorecard
from diag_core.models.checkpoint import Checkpoint, ModelCard, as_checkpoint
from diag_core.models.reference import UNKNOWN
from diag_core.progress import Progress, part, silent


def evaluate(
    checkpoint: Checkpoint | str | Path,
    records: Records,
    *,
    rig: Rig | str | Path | None = None,
    device: str = "auto",
    progress: Progress = silent,
) -> Scorecard:
    """Score every window of ``records``. Records that the model learnt from are known again, and named."""
    from diag_core.training import available_devices, log_probabilities, pick_device

    chosen = pick_device(device)
    checkpoint = as_checkpoint(checkpoint)
    card = checkpoint.card
    with entries_of(records, rig) as entries:
        sources = open_sources(_in_known_spelling(entries, card), part(progress, 0, 0.3))
        data = build_dataset(sources, card.input, part(progress, 0.3, 0.9))
    progress(0.9, "Scoring")
    answers = log_probabilities(checkpoint.model, data.features, chosen)
    untaught = [label for label in data.classes if label not in card.classes]
    seen = sum(origin.digest in card.trained_on for origin in data.origins)
    held_out = f"None of these {len(data.origins)} records was used in training."
    if seen:
        held_out = f"{seen} of these {len(data.origins)} records were used to train this model."
    run = Run.of(data, np.arange(len(data)), answers, fold="new records", seed=0)
    notes = [f"'{label}' was never taught: its windows count as wrong." for label in untaught]
    if len(card.classes) == 1 and checkpoint.reference:
        run = baseline.judged(run, checkpoint.reference, data, np.arange(len(data)))
        untaught, notes = (
            [UNKNOWN],
            [f"For a healthy baseline, the right answer on any fault is '{UNKNOWN}'."],
        )
    return Scorecard.of(
        data,
        [Split("within-recording" if seen else "new-records", (), held_out, seen > 0)],
        [with_embedding(run, checkpoint.model, data, chosen)],
        classes=(*card.classes, *untaught),
        simulated=card.simulated or any(origin.simulated for origin in data.origins),
        device=available_devices()[str(chosen)],
        notes=(*data.notes, *notes),
    )


def known_label(label: str, card: ModelCard) -> str | None:
    """The model's class that ``label`` means: in any letter case, and by any usual name for healthy."""
    if label in card.classes:
        return label
    spellings = {name.casefold(): name for name in card.classes}
    return spellings.get(label.casefold(), card.healthy if is_healthy(label) else None)


def _in_known_spelling(entries: Sequence[Entry], card: ModelCard) -> list[Entry]:
    other = UNKNOWN if len(card.classes) == 1 else ""
    entries = [
        replace(e, label=e.label and (known_label(e.label, card) or other or e.label)) for e in entries
    ]
    if entries and not other and not any(entry.label in card.classes for entry in entries):
        raise CrankscopeError(
            "none of the records' labels is a class of this model",
            f"Label them from: {', '.join(card.classes)}",
        )
    return entries
