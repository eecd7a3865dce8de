"""A workspace as one zip: its records, rigs, models, studies and logbooks, but not its bin or its jobs."""

import json
import time
import uuid
import zipfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel

from diag_core.datasets.files import unpack
from diag_core.errors import CrankscopeError, about
from diag_core.files import ZIP_DAMAGE, flush_to_disk, open_zip, replacing
from diag_core.models.checkpoint import SUFFIX
from diag_core.progress import Progress, part, silent
from diag_core.records.store import is_intact
from diag_core.words import count
from diag_core.workspace.bin import SavedRecord, reinsert_records, saved_record
from diag_core.workspace.catalog import Workspace, stored_rig
from diag_core.workspace.database import check_pages
from diag_core.workspace.editing import store_rig
from diag_core.workspace.logbooks import is_readable, logbook_files, merge_logbooks, read_logbooks
from diag_core.workspace.recovery import held_ids, recover_unlisted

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
    mended: int = 0
    """Records whose damaged samples a backup replaced."""

    def describe(self) -> str:
        counts = [
            (self.records, "record", "records"),
            (self.rigs, "rig", "rigs"),
            (self.models, "model", "models"),
            (self.studies, "study", "studies"),
        ]
        *first, last = (f"{n:,} {one if n == 1 else many}" for n, one, many in counts)
        kept = f"; {self.already_here:,} of its records were here already, and stay as they are"
        mended = f"; the damaged samples of {self.mended:,} more were mended"
        return (
            f"{', '.join(first)} and {last}{mended if self.mended else ''}{kept if self.already_here else ''}"
        )


class IncompleteBackupError(CrankscopeError):
    """Some records or models are damaged. All the rest was backed up, to `file`."""


def new_backup_path(workspace: Workspace, folder: Path | None = None) -> Path:
    """A name that is not in use: in ``folder``, or else in the workspace's own ``backups``."""
    name = f"crankscope-{time.strftime('%Y-%m-%d-%H%M')}-{uuid.uuid4().hex[:6]}.zip"
    return (folder or workspace.folder / "backups") / name


def back_up(workspace: Workspace, path: str | Path, progress: Progress = silent) -> BackupContents:
    """Write a workspace's records, rigs, models, studies and engines' logbooks to one zip file.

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

    Raises
    ------
    CrankscopeError
        If a record or a model is damaged. It is named, and the rest is backed up: beside an existing ``path``,
        which may hold the only good copy. Nothing is written if ``path`` is a backup that this workspace must
        first be restored from.
    """
    recover_unlisted(workspace)
    with workspace.transaction() as db:
        ids = [row["id"] for row in db.execute("SELECT id FROM records ORDER BY position")]
        _keep_if_only_copy(Path(path), set(ids), held_ids(db))
        index = _Index(
            format=FORMAT_VERSION,
            rigs=dict(db.execute("SELECT name, toml FROM rigs").fetchall()),
            records=[saved_record(db, key).model_copy(update={"position": None}) for key in ids],
        )
    intact, damaged = [], []
    for done, saved in enumerate(index.records):
        progress(0.2 * done / len(ids), f"Checking {saved.name}")
        if is_intact(workspace.store_path(saved.id)):
            intact.append(saved)
        else:
            damaged.append(saved.name)
    index.records, stored_models = intact, workspace.model_files()
    models, studies = list(filter(_is_sound_zip, stored_models.values())), _study_files(workspace.folder)
    damaged += [f"the model {name}" for name, file in stored_models.items() if file not in models]
    logbooks = list(filter(is_readable, stored_logbooks := logbook_files(workspace.folder)))
    damaged += [f"the logbook {file.name}" for file in stored_logbooks if file not in logbooks]
    path, kept = Path(path), ""
    if damaged and path.exists():
        path, kept = path.with_stem(f"{path.stem}-incomplete"), f". The earlier {path.name} was kept"
    files = models + studies + [file for saved in intact for file in workspace.store_path(saved.id).iterdir()]
    files += logbooks
    with replacing(path) as partial, zipfile.ZipFile(partial, "w") as archive:
        archive.writestr(INDEX, index.model_dump_json())
        total_bytes, done_bytes = sum(file.stat().st_size for file in files), 0
        for file in files:
            info = zipfile.ZipInfo.from_file(
                file, file.relative_to(workspace.folder), strict_timestamps=False
            )
            with file.open("rb") as source, archive.open(info, "w") as target:
                while chunk := source.read(_CHUNK_BYTES):
                    done_bytes += target.write(chunk)
                    progress(0.2 + 0.8 * done_bytes / total_bytes, "Backing up")
    if damaged:
        raise IncompleteBackupError(
            f"this backup holds everything but what is damaged in the workspace: {', '.join(damaged)}{kept}",
            "Import those again, or restore an earlier backup, and then back up again",
            path,
        )
    return BackupContents(len(ids), len(index.rigs), len(models), _count_studies(studies))


def restore_backup(workspace: Workspace, path: str | Path, progress: Progress = silent) -> BackupContents:
    """Add what the backup holds and the workspace lacks, and mend what is damaged. Nothing else is changed."""
    check_pages(workspace.catalog_path)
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


def refuse_backup(path: Path) -> None:
    """Refuse to import a backup as though it were a zip of records."""
    with suppress(*ZIP_DAMAGE, OSError), zipfile.ZipFile(path) as archive:
        if INDEX in archive.namelist():
            raise CrankscopeError(
                "this is a backup of a workspace",
                "Choose Backup on the Records page, and restore it there",
                path,
            )


def _keep_if_only_copy(path: Path, listed: set[str], held: set[str]) -> None:
    """Refuse to replace a backup from an empty workspace, or from one whose catalog has lost what it holds."""
    earlier: list[SavedRecord] = []
    recovered = listed - held
    if (recovered or not listed) and path.is_file():
        with suppress(*ZIP_DAMAGE, OSError, KeyError, ValueError, CrankscopeError), open_zip(path) as archive:
            earlier = _Index.model_validate_json(archive.read(INDEX)).records
    if earlier and not listed:
        raise CrankscopeError(
            f"this backup holds {count(len(earlier), 'record')} and the workspace has none, so it was kept",
            "Check which workspace you chose, or give another name",
            path,
        )
    if any(saved.id in recovered and (saved.label or saved.rig) for saved in earlier):
        raise CrankscopeError(
            "this backup holds labels or rigs that the workspace's catalog has lost, so it was kept",
            "Restore it first, or give another name",
            path,
        )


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
    logbooks = read_logbooks(unpacked)
    stores = {saved.id: unpacked / "records" / saved.id for saved in index.records}
    intact = {key for key in stores if is_intact(workspace.store_path(key))}
    replacements = {key: store for key, store in stores.items() if key not in intact}
    with workspace.storing(list(replacements.values())) as (db, moved_in):
        held = held_ids(db)
        new = [saved.model_copy(update={"position": None}) for saved in index.records if saved.id not in held]
        mending = [store for key, store in replacements.items() if key in held and is_intact(store)]
        moved_in += mending + [store for key, store in replacements.items() if key not in held]
        rigs = {row["name"] for row in db.execute("SELECT name FROM rigs")}
        rigs = {store_rig(db, stored_rig(toml), name) for name, toml in index.rigs.items()} - rigs
        reinsert_records(db, new)
        models = 0
        for file in (unpacked / "models").glob(f"*{SUFFIX}"):
            binned = db.execute("DELETE FROM bin WHERE kind = 'model' AND id = ?", (file.stem,)).rowcount
            models += _add_file(file, unpacked, workspace) or binned
        studies = [file for file in _study_files(unpacked) if _add_file(file, unpacked, workspace)]
    merge_logbooks(workspace, logbooks.values())
    untouched = len(index.records) - len(new) - len(mending)
    return BackupContents(len(new), len(rigs), models, _count_studies(studies), untouched, len(mending))


def _add_file(file: Path, unpacked: Path, workspace: Workspace) -> bool:
    target = workspace.folder / file.relative_to(unpacked)
    if target.exists() and (target.suffix != SUFFIX or _is_sound_zip(target)):
        return False
    target.parent.mkdir(parents=True, exist_ok=True)
    flush_to_disk([file])
    file.replace(target)
    return True


def _is_sound_zip(path: Path) -> bool:
    with suppress(*ZIP_DAMAGE, OSError, CrankscopeError), open_zip(path) as archive:
        return archive.testzip() is None
    return False


def _study_files(folder: Path) -> list[Path]:
    """The results of studies, and their runs."""
    return sorted((folder / "studies").glob("**/*.json"))


def _count_studies(files: list[Path]) -> int:
    return sum(file.parent.name == "studies" for file in files)
