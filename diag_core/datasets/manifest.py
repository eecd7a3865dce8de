"""The manifest: a table with a row a file."""

from collections import defaultdict
from dataclasses import replace
from functools import cached_property
from os.path import normpath
from pathlib import Path, PurePosixPath
from typing import Literal
from unicodedata import normalize

from diag_core.datasets.access import check_name, check_shared
from diag_core.datasets.entry import Entry
from diag_core.datasets.folders import default_rig, files_under
from diag_core.datasets.listing import Listing
from diag_core.engine import Rig
from diag_core.errors import CrankscopeError, about, suggest
from diag_core.records import read_text_table

RESERVED_COLUMNS = ("file", "label", "rig", "acquisition", "split")
"""Every other column is a condition."""


def read_manifest(path: Path, rig: Rig | None = None, *, within: Path | None = None) -> Listing:
    """The rows of a manifest. Those that name no rig take ``rig``, or else a rig file beside the manifest.

    A manifest that came in a zip or an upload may name nothing outside the folder ``within``.
    """
    rows = read_text_table(path, required=("file", "label")).to_dict("index")
    finder = _Finder(path, within)
    listing = Listing()
    rigs: dict[str, Rig | None] = {}
    spellings: dict[str, str] = {}
    entries: dict[Path, Entry] = {}
    with about(path):
        for line, row in rows.items():
            if not row["file"]:
                raise CrankscopeError(f"line {line} names no file", "Fill in or remove it")
            named = row.get("rig", "")
            if named not in rigs:
                rigs[named] = (
                    listing.load_rig(finder.file(named))
                    if named
                    else rig or default_rig(path.parent, listing)
                )
            try:
                found = finder.file(row["file"])
            except CrankscopeError as error:
                listing.problems.append(error)
                continue
            label = spellings.setdefault(row["label"].casefold(), row["label"])
            entry = _entry(row, found, label, rigs[named])
            if named:
                listing.own_rig.add(found)
            first = entries.setdefault(found, entry)
            if replace(entry, name=first.name) != first:
                raise CrankscopeError(f"'{entry.name}' has two rows that differ", "Keep one of them")
        if not rows:
            raise CrankscopeError("the manifest has no rows", "Add a row for each file")
    listing.entries = list(entries.values())
    return listing


def parse_split(cell: str) -> Literal["train", "test"] | None:
    """The side of the split that a cell fixes, or None where it is empty."""
    match cell.strip().casefold():
        case "":
            return None
        case "train":
            return "train"
        case "test":
            return "test"
    raise CrankscopeError(f"a split is given as '{cell}'", suggest(cell, ("train", "test")))


def _entry(row: dict[str, str], path: Path, label: str, rig: Rig | None) -> Entry:
    name = _posix(row["file"])
    return Entry(
        path=path,
        name=name,
        label=label,
        acquisition=row.get("acquisition") or name,
        rig=rig,
        conditions={key: cell for key, cell in row.items() if key not in RESERVED_COLUMNS and cell},
        split=parse_split(row.get("split", "")),
    )


def _posix(written: str) -> str:
    return PurePosixPath(written.replace("\\", "/")).as_posix()


class _Finder:
    """Finds the files that a manifest names: with either slash, in any letter case, and however accented."""

    def __init__(self, manifest: Path, within: Path | None) -> None:
        self.manifest = manifest
        self.folder = manifest.parent
        self.within = within

    def file(self, written: str) -> Path:
        name = _posix(written)
        path = Path(normpath(self.folder.absolute() / name))
        if self.within is None:
            check_name(path)
            check_shared(path)
        if (self.within is None or path.is_relative_to(self.within)) and path.is_file():
            return path
        near = self._by_name[name.casefold()]
        if not near and self.within:  # a browser uploads files without their folders
            near = self._by_name[PurePosixPath(name).name.casefold()]
        if len(near) == 1:
            return near[0]
        raise CrankscopeError(
            f"{self.manifest.name} names this file, which is not there",
            "Add the file, or correct its row; paths are relative to the manifest",
            name,
        )

    @cached_property
    def _by_name(self) -> defaultdict[str, list[Path]]:
        paths = defaultdict(list)
        for path in files_under(self.folder, []):
            paths[normalize("NFC", path.relative_to(self.folder).as_posix()).casefold()].append(
                path.absolute()
            )
        return paths
