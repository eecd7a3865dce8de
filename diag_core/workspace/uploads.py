"""Uploads, or a path on this machine, opened as a batch that the user can preview before importing."""

import os
import shutil
from collections import Counter
from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import BinaryIO

from diag_core.datasets.files import check_name, check_shared, unpack
from diag_core.datasets.listing import Listing
from diag_core.datasets.opening import is_manifest, list_paths
from diag_core.datasets.plan_columns import Columns
from diag_core.datasets.plan_sheet import find_plans
from diag_core.engine import Rig, load_rig
from diag_core.errors import CrankscopeError, about
from diag_core.progress import Progress, silent
from diag_core.words import count
from diag_core.workspace.backup import refuse_backup
from diag_core.workspace.catalog import Workspace
from diag_core.workspace.importing import nothing_imported
from diag_core.workspace.rig_choices import open_to_choice

MAX_NAMED = 12


@dataclass(frozen=True)
class Batch:
    scratch: Path
    """Holds the uploads and what was unpacked. Whoever imports or discards the batch removes it."""
    paths: list[Path]
    confined: bool
    listing: Listing
    rigs: dict[str, Rig]
    """The rig files that came with it, by name."""
    columns: Columns | None = None
    """What the columns of its test plan mean, once the user has said."""

    def describe(self, passed_over: Container[str] = ()) -> str:
        """A sentence on its files, but for those whose names are ``passed_over``."""
        entries = [entry for entry in self.listing.entries if entry.name not in passed_over]
        chosen = {entry.path for entry in open_to_choice(self.listing)}
        rigs = dict.fromkeys(entry.rig for entry in entries if entry.path not in chosen)
        labels = Counter(entry.label for entry in entries if entry.label)
        lists = {
            "Labels": [f"{label} ({n:,})" for label, n in labels.items()],
            "Conditions": list(dict.fromkeys(name for entry in entries for name in entry.conditions)),
            "Rigs": [self.listing.rig_names[rig] for rig in rigs if rig],
        }
        return f"{count(len(entries), 'file')} to import." + "".join(
            f" {what}: {', '.join(names[:MAX_NAMED])}{', and more' if names[MAX_NAMED:] else ''}."
            for what, names in lists.items()
            if names
        )

    def with_columns(self, columns: Columns) -> "Batch":
        """The batch as its test plan lists it."""
        return _batch(self.scratch, self.paths, self.rigs, confined=self.confined, columns=columns)

    def discard(self) -> None:
        shutil.rmtree(self.scratch, ignore_errors=True)


def open_uploads(
    workspace: Workspace, files: Sequence[tuple[str, BinaryIO]], progress: Progress = silent
) -> Batch:
    """Uploaded files, each with the name that the browser gave: records, zips, rig files, a manifest."""
    with _new_scratch(workspace) as scratch:
        folder = scratch / "uploaded"
        folder.mkdir()
        saved = [_save(name, content, folder) for name, content in files]
        manifests = list(filter(is_manifest, saved))
        if len(manifests) > 1:
            raise CrankscopeError(
                "several manifests were uploaded", "Upload one at a time, or zip each with its files"
            )
        for manifest in manifests:
            manifest.rename(manifest.with_stem("manifest"))
        paths, has_list = [folder], bool(manifests or find_plans(saved))
        for n, path in enumerate(path for path in saved if path.suffix.lower() == ".zip"):
            refuse_backup(path)
            aside = scratch / str(n) / path.name
            aside.parent.mkdir()
            path.rename(aside)
            if has_list:
                unpack(aside, folder, progress)
            else:
                paths.append(_unpacked(aside, aside.parent, progress))
        rigs = {path.stem: load_rig(path) for path in saved if path.suffix.lower() == ".toml"}
        return _batch(scratch, paths, rigs, confined=True)


def open_path(workspace: Workspace, typed: str, progress: Progress = silent) -> Batch:
    """A record, folder, zip or manifest on this machine, as typed or pasted."""
    path = typed_path(typed)
    with _new_scratch(workspace) as scratch:
        is_zip = path.suffix.lower() == ".zip" and path.is_file()
        if is_zip:
            refuse_backup(path)
        return _batch(scratch, [_unpacked(path, scratch, progress) if is_zip else path], {}, confined=is_zip)


def typed_path(typed: str) -> Path:
    """A path as typed or pasted into a page, if this server may read it."""
    check_name(Path(typed))
    path = Path(os.path.expanduser(typed.strip().strip("\"'"))).absolute()  # noqa: PTH111 (never raises)
    check_shared(path)
    return path


@contextmanager
def _new_scratch(workspace: Workspace) -> Iterator[Path]:
    """A scratch folder that is kept unless the block fails."""
    scratch = workspace.new_scratch()
    try:
        with about(scratch):
            yield scratch
    except BaseException as error:
        shutil.rmtree(scratch, ignore_errors=True)
        if isinstance(error, CrankscopeError):
            error.file = shown_name(error.file, scratch)
        raise


def shown_name(file: str | Path | None, scratch: Path) -> str:
    """A file's name without the scratch folders that the user never chose."""
    path = Path(file or "")
    return "/".join(path.relative_to(scratch).parts[1:]) if path.is_relative_to(scratch) else str(file or "")


def _save(name: str, content: BinaryIO, folder: Path) -> Path:
    path = folder / (PureWindowsPath(name).name.lstrip(".") or "file")
    if path.exists():
        raise CrankscopeError(
            "two uploads have this name", "Upload them one by one, or in a zip with their folders", path
        )
    content.seek(0)
    with about(path), path.open("wb") as file:
        shutil.copyfileobj(content, file)
    return path


def _unpacked(path: Path, parent: Path, progress: Progress) -> Path:
    """The zip's folder; or the zip itself if it is bad, for the import to list with its reason."""
    folder = parent / (path.stem.strip(".") or "zip")
    try:
        unpack(path, folder, progress)
    except CrankscopeError:
        return path
    return folder


def _batch(
    scratch: Path, paths: list[Path], rigs: dict[str, Rig], *, confined: bool, columns: Columns | None = None
) -> Batch:
    listing = list_paths(paths, None, scratch / "unpacked", confined=confined, columns=columns)
    if not (listing.entries or listing.plans) and (listing.problems or not rigs):
        raise nothing_imported(listing.problems + listing.left_out, paths[-1:])
    for error in listing.problems:
        error.file = shown_name(error.file, scratch)
    return Batch(scratch, paths, confined, listing, rigs, columns)
