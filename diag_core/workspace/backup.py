"""A workspace as one zip: its records, rigs, models and studies, but not its bin or its jobs."""

import json
import time
import uuid
import zipfile
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel

from diag_core.datasets.files import unpack
from diag_core.errors import CrankscopeError, about
from diag_core.files import ZIP_DAMAGE, open_zip, replacing
from diag_core.models.checkpoint import SUFFIX
from diag_core.progress import Progress, part, silent
from diag_core.workspace.bin import SavedRecord, reinsert_records, saved_record
from diag_core.workspace.catalog import Workspace, stored_rig
from diag_core.workspace.editing import store_rig

FORMAT_VERSION = 1
INDEX = "crankscope-backup.json"
_CHUNK_BYTES = 2**22


class _Index(BaseModel):
    format: int
    rigs: dict[str, str]
    records: list[SavedRecord]


@dataclass(frozen=True)
class BackupContents:
    """How much was backed up or restored."""

    records: int
    rigs: int
    models: int
    studies: int
    already_here: int = 0
    """Records of a backup that the workspace held, and that were left as they are."""

    def describe(self) -> str:
        counts = [
            (self.records, "record", "records"),
            (self.rigs, "rig", "rigs"),
            (self.models, "model", "models"),
            (self.studies, "study", "studies"),
        ]
        *first, last = (f"{count:,} {one if count == 1 else many}" for count, one, many in counts)
        kept = f"; {self.already_here:,} of its records were here already, and stay as they are"
        return f"{', '.join(first)} and {last}{kept if self.already_here else ''}"


def new_backup_path(workspace: Workspace, folder: Path | None = None) -> Path:
    """A name that is not in use: in ``folder``, or else in the workspace's own ``backups``."""
    name = f"crankscope-{time.strftime('%Y-%m-%d-%H%M')}-{uuid.uuid4().hex[:6]}.zip"
    return (folder or workspace.folder / "backups") / name


def back_up(workspace: Workspace, path: str | Path, progress: Progress = silent) -> BackupContents:
    """Write a workspace's records, rigs, models and studies to one zip file.

    The file is written whole or not at all. Other processes may go on using the workspace meanwhile.

    Parameters
    ----------
    workspace : Workspace
        What to back up. Its bin and its jobs are left out.
    path : str or Path
        The zip file to write. `restore_backup` reads it.
    progress : callable
        Called with the fraction done and a message.

    Returns
    -------
    BackupContents
        How many records, rigs, models and studies were written.
    """
    with workspace.transaction() as db:
        ids = [row["id"] for row in db.execute("SELECT id FROM records ORDER BY position")]
        index = _Index(
            format=FORMAT_VERSION,
            rigs=dict(db.execute("SELECT name, toml FROM rigs").fetchall()),
            records=[saved_record(db, key).model_copy(update={"position": None}) for key in ids],
        )
    models, studies = list(workspace.model_files().values()), _study_files(workspace.folder)
    files = models + studies
    for saved in index.records:
        with about(saved.name):
            files += workspace.store_path(saved.id).iterdir()
    with replacing(Path(path)) as partial, zipfile.ZipFile(partial, "w") as archive:
        archive.writestr(INDEX, index.model_dump_json())
        total_bytes, done_bytes = sum(file.stat().st_size for file in files), 0
        for file in files:
            info = zipfile.ZipInfo.from_file(
                file, file.relative_to(workspace.folder), strict_timestamps=False
            )
            with file.open("rb") as source, archive.open(info, "w") as target:
                while chunk := source.read(_CHUNK_BYTES):
                    done_bytes += target.write(chunk)
                    progress(done_bytes / total_bytes, "Backing up")
    return BackupContents(len(ids), len(index.rigs), len(models), _count_studies(studies))


def restore_backup(workspace: Workspace, path: str | Path, progress: Progress = silent) -> BackupContents:
    """Add what the backup holds and the workspace lacks. Nothing that the workspace holds is changed."""
    with about(path), workspace.scratch() as scratch:
        try:
            with open_zip(path) as archive:
                archive.getinfo(INDEX)
            unpack(Path(path), scratch, part(progress, 0, 0.97), any_size=True)
            return _add_missing(workspace, _read_index(scratch / INDEX), scratch)
        except (*ZIP_DAMAGE, KeyError, TypeError, ValueError, OverflowError, RecursionError) as error:
            raise CrankscopeError(
                "this is damaged, or not a backup of a workspace",
                "Give a file that backup wrote; a zip of records is imported instead",
            ) from error
        finally:
            workspace.remove_unlisted()


def _read_index(path: Path) -> _Index:
    text = path.read_bytes()
    if (version := json.loads(text)["format"]) > FORMAT_VERSION:
        raise CrankscopeError(
            f"the backup has format {version}, and this version reads format {FORMAT_VERSION}",
            "Upgrade Crankscope",
        )
    index = _Index.model_validate_json(text)
    if sorted(saved.id for saved in index.records) != sorted(
        store.name for store in path.parent.glob("records/*")
    ):
        raise ValueError("the records are not those listed")
    for toml in {*index.rigs.values(), *(saved.toml for saved in index.records if saved.toml)}:
        stored_rig(toml)
    return index


def _add_missing(workspace: Workspace, index: _Index, unpacked: Path) -> BackupContents:
    with workspace.transaction(write=True) as db:
        held = {row["id"] for row in db.execute("SELECT id FROM records")}
        new = [saved.model_copy(update={"position": None}) for saved in index.records if saved.id not in held]
        rigs = {row["name"] for row in db.execute("SELECT name FROM rigs")}
        rigs = {store_rig(db, stored_rig(toml), name) for name, toml in index.rigs.items()} - rigs
        reinsert_records(db, new)
        for saved in new:
            workspace.move_in(unpacked / "records" / saved.id)
        models = 0
        for file in (unpacked / "models").glob(f"*{SUFFIX}"):
            binned = db.execute("DELETE FROM bin WHERE kind = 'model' AND id = ?", (file.stem,)).rowcount
            models += _add_file(file, unpacked, workspace) or binned
        studies = [file for file in _study_files(unpacked) if _add_file(file, unpacked, workspace)]
    return BackupContents(len(new), len(rigs), models, _count_studies(studies), len(index.records) - len(new))


def _add_file(file: Path, unpacked: Path, workspace: Workspace) -> bool:
    target = workspace.folder / file.relative_to(unpacked)
    if target.exists():
        return False
    target.parent.mkdir(parents=True, exist_ok=True)
    file.rename(target)
    return True


def _study_files(folder: Path) -> list[Path]:
    """The results of studies, and their runs."""
    return sorted((folder / "studies").glob("**/*.json"))


def _count_studies(files: list[Path]) -> int:
    return sum(file.parent.name == "studies" for file in files)
