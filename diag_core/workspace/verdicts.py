"""Diagnosing stored records, and retraining on the verdicts that a user has confirmed or corrected."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from typing import Any, BinaryIO

from diag_core.datasets.spelling import label_key, value_key
from diag_core.diagnosis import UNKNOWN, Diagnosis
from diag_core.diagnosis.diagnosis import day_in
from diag_core.errors import CrankscopeError
from diag_core.history.operating_points import DATE, ENGINE, taken_at
from diag_core.models.model import Model, ModelCard
from diag_core.progress import Progress, silent
from diag_core.workspace.catalog import Workspace
from diag_core.workspace.editing import edit_records
from diag_core.workspace.importing import import_paths
from diag_core.workspace.model_store import records_used
from diag_core.workspace.rig_choices import Choices
from diag_core.workspace.uploads import open_uploads, shown_name

VERDICT = "verdict"
"""The condition that says whether a user confirmed or corrected a record's verdict."""


def receive(
    workspace: Workspace,
    files: Sequence[tuple[str, BinaryIO]],
    rig_name: str = "",
    engine: str = "",
    day: date | None = None,
    progress: Progress = silent,
) -> tuple[list[str], list[str]]:
    """Store uploads for diagnosis. Returns their ids, and a reason for each file or setting that was left out.

    An uploaded rig file overrides ``rig_name``, and a date in a file's name overrides ``day``. A record that is
    stored already keeps its rig and its conditions.
    """
    batch = open_uploads(workspace, files, progress)
    try:
        rig_name, rig = next(iter(batch.rigs.items()), (rig_name, workspace.rigs().get(rig_name)))
        result = import_paths(
            workspace, batch.paths, rig, progress, rig_name="" if rig_name == "rig" else rig_name, confined=True,
            scratch=batch.scratch, choices=Choices(keep_rigs=True),
        )  # fmt: skip
    except CrankscopeError as error:
        error.file = shown_name(error.file, batch.scratch)
        raise
    finally:
        batch.discard()
    ids = list(dict.fromkeys(result.ids))
    left_out = [
        f"{shown_name(one.file, batch.scratch)}: {one.reason}" for one in result.skipped if not one.id
    ]
    changes, new = {}, {one.id for one in result.imported}
    for record_id, entry in zip(ids, workspace.entries(ids), strict=True):
        taken = day_in(entry.name) or day
        changes[record_id] = {DATE: taken.isoformat() if taken else "", ENGINE: engine, **entry.conditions}
        since = f"since {entry.name} is already stored with another. Change that on the Records page."
        if record_id not in new and rig not in (None, entry.rig):
            left_out.append(f"the rig '{rig_name}', {since}")
        if engine.strip() and value_key(engine) != value_key(changes[record_id][ENGINE]):
            left_out.append(f"the engine '{engine}', {since}")
    edit_records(workspace, changes)
    return ids, left_out


def diagnose_stored(workspace: Workspace, model: Model, record_id: str) -> Diagnosis:
    """A stored record's diagnosis, or its refusal, dated by its condition ``date``."""
    (entry,) = workspace.entries([record_id])
    try:
        found = model.diagnose(workspace.open_record(record_id))
    except CrankscopeError as error:
        found = Diagnosis.refused(entry.name, error)
    taken = taken_at(entry)
    settled = entry.label if VERDICT in entry.conditions else None
    return replace(
        found, day=taken.date() if taken else None, conditions=entry.conditions, settled_label=settled
    )


def settle_verdict(workspace: Workspace, record_id: str, verdict: str, label: str) -> None:
    """Confirm or correct a verdict: give the record its true ``label``, so that retraining includes it."""
    if label.strip().casefold() in ("", UNKNOWN):
        raise CrankscopeError(
            f"a record cannot be taught as '{label.strip()}'", "Name what the engine really has"
        )
    said = "confirmed" if label_key(label) == label_key(verdict) else "corrected"
    edit_records(workspace, {record_id: {"label": label, VERDICT: said}})


def training_ids(workspace: Workspace, card: ModelCard) -> list[str]:
    """The labelled records that the model learnt from or was scored on, and that are in this workspace."""
    stored = records_used(card)
    return [record_id for record_id in workspace.records().query("label != ''").index if record_id in stored]


def settled_ids(workspace: Workspace, card: ModelCard) -> list[str]:
    """The records with a settled verdict that the model has not learnt under that label, and with its sensors."""
    records = workspace.records()
    learnt = {key: label_key(origin.label) for origin in card.scorecard.origins for key in origin.stored_as}
    settled = workspace.conditions().get(VERDICT, "") != ""
    fits = records["roles"].map(lambda roles: all(s.role in (roles or "sound") for s in card.input.sensors))
    kept = records[settled & fits & (records["label"] != "") & (records["simulated"] == card.simulated)]
    return [
        record_id for record_id, label in kept["label"].items() if learnt.get(record_id) != label_key(label)
    ]


def plan_retraining(workspace: Workspace, card: ModelCard) -> tuple[list[str], dict[str, Any]]:
    """The records and the `train` options that teach the model its own records and the settled ones."""
    own = training_ids(workspace, card)
    new = [record_id for record_id in settled_ids(workspace, card) if record_id not in own]
    if 2 * len(own) < max(len(records_used(card)), 1):
        raise CrankscopeError(
            f"{'most of ' if own else ''}the records that this model learnt from are not in this workspace",
            "Import them with their labels, or train a new model on the Train page",
        )
    if any(entry.split for entry in workspace.entries(own)):
        edit_records(workspace, {record_id: {"split": "train"} for record_id in new})
    return own + new, card.options | {
        "hold_out": None,
        "protocol": None,
        "seeds": 1,
        "device": "auto",
        "refit": True,
    }
