"""Opening a file of any format as a record, or converting it to a store."""

import shutil
from contextlib import closing
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import numpy as np

from diag_core.engine import Rig, load_rig
from diag_core.errors import CrankscopeError, about
from diag_core.files import partial_beside
from diag_core.progress import Progress, part, silent
from diag_core.records import limits
from diag_core.records.assembly import assemble
from diag_core.records.builder import Builder
from diag_core.records.faults import explaining_failures
from diag_core.records.record import Record
from diag_core.records.rig_mapping import with_rig
from diag_core.records.signatures import choose_reader
from diag_core.records.store import open_store, save_index


def read_record(path: str | Path, rig: Rig | str | Path | None = None, progress: Progress = silent) -> Record:
    """Read a measurement file.

    Parameters
    ----------
    path
        A measurement file, whose format is told by its content, or a stored record's folder. A large file is
        converted to a temporary store on disk, which lasts as long as its channels do.
    rig
        A rig, or the path of a rig file. It gives the channels their roles, names and units.
    progress
        Called with the fraction done and a message.

    Returns
    -------
    Record
        Every channel at its own rate. Nothing is resampled or mixed down.

    Raises
    ------
    CrankscopeError
        If the file is damaged or too large, or lacks a channel that the rig lists.

    Examples
    --------
    >>> import crankscope as cs
    >>> record = cs.read("healthy.flac", rig="rig.toml")
    >>> [channel.key for channel in record.with_role("crank")]
    ['encoder', 'index']
    """
    path = Path(path)
    rig = load_rig(rig) if isinstance(rig, str | Path) else rig
    with about(path):
        record = open_store(path) if path.is_dir() else _read(path, None, progress)
    return record if rig is None else with_rig(record, rig)


def write_store(path: str | Path, folder: str | Path, progress: Progress = silent) -> Record:
    """Convert a file to a store in ``folder``, which must be new or empty, whole or not at all."""
    path, folder = Path(path), Path(folder)
    partial = partial_beside(folder)
    with about(folder):
        if folder.exists():
            folder.rmdir()
        partial.mkdir(parents=True)
        try:
            with about(path):
                save_index(_read(path, partial, progress), partial)
            partial.rename(folder)
        finally:
            shutil.rmtree(partial, ignore_errors=True)
        return open_store(folder)


def _read(path: Path, folder: Path | None, progress: Progress) -> Record:
    size = path.stat().st_size
    if not size:
        raise CrankscopeError("the file is empty", "Export the record again")
    limits.check_size(size, limits.MAX_FILE_BYTES, "the file")
    reader = choose_reader(path)
    with (
        closing(Builder(folder, part(progress, 0, 0.95))) as builder,
        explaining_failures(path, reader),
        np.errstate(all="ignore"),  # the quality checks report what is not finite
    ):
        import_module(f"diag_core.records.formats.{reader}").read(path, builder)
        record = replace(assemble(path.name, builder), is_sound=reader in ("audio", "phone"))
    progress(1.0, "Reading samples")
    return record
