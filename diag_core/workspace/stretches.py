"""Annotating a stretch of a stored record, or leaving it out of all analysis."""

from collections.abc import Callable, Iterable

from diag_core.errors import CrankscopeError, about
from diag_core.records.stretches import Stretch, as_conditions, stretches_in
from diag_core.signals.spans import whole_span
from diag_core.workspace.catalog import Workspace
from diag_core.workspace.editing import edit_records


def mark_stretch(
    workspace: Workspace,
    record_id: str,
    start_s: float,
    stop_s: float,
    note: str = "",
    *,
    leave_out: bool = False,
) -> None:
    """Annotate a stretch of a stored record, or leave it out of all analysis.

    Parameters
    ----------
    workspace : Workspace
    record_id : str
        From the index of ``workspace.records()``.
    start_s, stop_s : float
        In seconds from the record's first sample, or in samples if it has no clock.
    note : str
        What happened there.
    leave_out : bool
        Whether the cycles and windows that touch it are dropped from every result. Its samples are kept.

    Raises
    ------
    CrankscopeError
        If the stretch lies outside the record, or would leave all of it out.

    Examples
    --------
    >>> import crankscope as cs
    >>> lab = cs.Workspace("lab-with-a-slam")
    >>> (record,) = cs.import_paths(lab, ["healthy.flac"], rig="rig.toml").imported
    >>> cs.mark_stretch(lab, record.id, 0.5, 0.7, "a door slams", leave_out=True)
    >>> cs.align(lab.open_record(record.id)).dropped[0].reason
    'the stretch is left out'
    """
    record = workspace.open_record(record_id)
    with about(record.name):
        stretch, (first_s, last_s) = (
            Stretch(start_s, stop_s, " ".join(note.split()), leave_out),
            whole_span(record),
        )
        if start_s > last_s:
            raise CrankscopeError(
                f"the record ends at {last_s:g}, before the stretch starts", "Give an earlier one"
            )
        if leave_out and start_s <= first_s and stop_s >= last_s:
            raise CrankscopeError("that is the whole record", "Give a part of it, or delete the record")
        if not (leave_out or stretch.note):
            raise CrankscopeError(
                "the stretch has no note and is not left out", "Give a note, or leave it out"
            )
    _change(workspace, record_id, lambda stretches: [*stretches, stretch])


def remove_stretches(workspace: Workspace, record_id: str, unwanted: Iterable[Stretch]) -> None:
    """Remove annotations, and put left-out stretches back into the analysis."""
    _change(workspace, record_id, lambda stretches: set(stretches) - set(unwanted))


def stored_stretches(workspace: Workspace, record_id: str) -> list[Stretch]:
    return stretches_in(workspace.entries([record_id])[0].conditions)


def _change(
    workspace: Workspace, record_id: str, change: Callable[[list[Stretch]], Iterable[Stretch]]
) -> None:
    (entry,) = workspace.entries([record_id])
    cells = as_conditions(change(stretches_in(entry.conditions)))
    edit_records(
        workspace, {record_id: cells}, {record_id: {key: entry.conditions.get(key, "") for key in cells}}
    )
