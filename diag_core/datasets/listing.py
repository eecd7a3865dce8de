"""Listing labelled records: from a manifest with a row for each file, or from a subfolder for each label."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import takewhile
from os.path import normpath
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Literal
from unicodedata import normalize

from diag_core.datasets.entry import Entry, is_healthy
from diag_core.datasets.files import check_name, check_shared, files_under
from diag_core.datasets.spelling import Speller
from diag_core.engine import Engine, Rig, load_rig
from diag_core.errors import CrankscopeError, about, suggest
from diag_core.records import is_measurement, read_text_table

if TYPE_CHECKING:
    from diag_core.datasets.plan_sheet import Plan

RESERVED_COLUMNS = ("file", "label", "rig", "acquisition", "split")
"""Every other column is a condition."""
ANALYSED_CONDITIONS = {
    *Engine.model_fields,
    "intake_bar",
    "spark_deg",
    "injection_deg",
    "torque_nm",
    "fuel_g_s",
}
_NOT_RECORDS = re.compile(
    r"(read_?me|licen[sc]e|copying)\b|.*\.(toml|md|truth\.npz|tdms_index)$", re.IGNORECASE
)


@dataclass
class Listing:
    """What a manifest, a folder or a zip was found to hold."""

    entries: list[Entry] = field(default_factory=list)
    """In the manifest's order, or in natural order. The label is "" where nothing gives one."""
    problems: list[CrankscopeError] = field(default_factory=list)
    """An error for each record that could not be listed."""
    left_out: list[CrankscopeError] = field(default_factory=list)
    """Files that were passed over, since they hold no record or the manifest does not list them."""
    rig_names: dict[Rig, str] = field(default_factory=dict)
    """What to call each rig."""
    rig_paths: dict[Rig, Path] = field(default_factory=dict)
    """The file that each rig was read from."""
    loose: set[Path] = field(default_factory=set)
    """The files of the entries that no manifest describes."""
    own_rig: set[Path] = field(default_factory=set)
    """The files whose row of a manifest names their rig."""
    missing: list[tuple[int, Entry, CrankscopeError]] = field(default_factory=list)
    """The rows of a manifest whose file is among the problems, each after the number of entries before it."""
    plans: "list[Plan]" = field(default_factory=list)
    """Test plans that were passed over, since nobody has said what their columns mean."""

    def load_rig(self, path: Path) -> Rig:
        """Read a rig file, and note its name."""
        rig = load_rig(path)
        self.rig_names.setdefault(rig, name_of_rig(path))
        self.rig_paths.setdefault(rig, path)
        return rig

    def extend(self, other: "Listing") -> None:
        self.missing += [(len(self.entries) + at, entry, error) for at, entry, error in other.missing]
        self.plans += other.plans
        self.entries += other.entries
        self.problems += other.problems
        self.left_out += other.left_out
        self.own_rig |= other.own_rig
        self.loose |= other.loose
        self.rig_names = other.rig_names | self.rig_names
        self.rig_paths = other.rig_paths | self.rig_paths


def name_of_rig(path: Path) -> str:
    """A rig is called after its file, or after its folder where the file is just ``rig.toml``."""
    return path.absolute().parent.name if path.stem.casefold() == "rig" else path.stem


def read_manifest(path: Path, rig: Rig | None = None, *, within: Path | None = None) -> Listing:
    """The rows of a manifest. Those that name no rig take ``rig``, or else a rig file beside the manifest.

    A manifest that came in a zip or an upload may name nothing outside the folder ``within``.
    """
    return list_rows(read_text_table(path, required=("file",)).to_dict("index"), path, rig, within=within)


def list_rows(
    rows: Mapping[int, dict[str, str]], path: Path, rig: Rig | None, *, within: Path | None = None
) -> Listing:
    """`read_manifest` for rows that are already read from ``path``, by their line."""
    finder = _Finder(path, within)
    listing = Listing()
    rigs: dict[str, Rig | None] = {}
    speller = Speller()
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
            label = speller.label(row.get("label", ""))
            try:
                found = finder.file(row["file"])
            except CrankscopeError as error:
                listing.problems.append(error)
                listing.missing.append((len(entries), _entry(row, Path(), label, None), error))
                continue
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
        conditions={_key(key): cell for key, cell in row.items() if key not in RESERVED_COLUMNS and cell},
        split=parse_split(row.get("split", "")),
    )


def _key(heading: str) -> str:
    """A condition's name. One that enters the analysis may be written with spaces, as "compression ratio" is."""
    joined = re.sub(r"[\s-]+", "_", heading)
    return joined if joined in ANALYSED_CONDITIONS else heading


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


def may_hold_record(path: Path) -> bool:
    return not _NOT_RECORDS.match(path.name) and is_measurement(path)


def default_rig(folder: Path, listing: Listing) -> Rig | None:
    """The rig that lies in ``folder`` as ``rig.toml``, if one does. Its name is noted in ``listing``."""
    path = next(folder.glob("[Rr][Ii][Gg].[Tt][Oo][Mm][Ll]"), None)
    if path and path.is_symlink():
        check_shared(path)
    return None if path is None else listing.load_rig(path)


def read_folder(folder: Path, files: list[Path], rig: Rig | None = None) -> Listing:
    """The records among ``files``, which lie below ``folder``, labelled by their subfolders.

    Each takes ``rig``, or else the nearest ``rig.toml`` above it.
    """
    listing = Listing()
    records = list(filter(may_hold_record, files))
    listing.left_out = [
        CrankscopeError(
            "this kind of file cannot be read", "Export it as WAV, CSV or TDMS if it is a record", path.name
        )
        for path in files
        if not (_NOT_RECORDS.match(path.name) or is_measurement(path))
    ]
    parents = {path.parent: path.parent.relative_to(folder).parts for path in records}
    top = _wrapping_depth(folder, set(parents.values()) - {()})
    depth = _label_depth(top, set(parents.values()))
    rigs = {parent: rig or _nearest_rig(folder, parts, listing) for parent, parts in parents.items()}
    own_label = folder.absolute().name if is_healthy(folder.absolute().name) else ""
    for path in records:
        parts = parents[path.parent]
        name = "/".join((*parts[top:], path.name))
        others = [*parts[top:depth], *parts[depth + 1 :]]
        sides = [part.casefold() for part in others if _is_split_name(part)]
        place = "/".join(part for part in others if not _is_split_name(part))
        listing.entries.append(
            Entry(
                path=path,
                name=name,
                label=parts[depth] if len(parts) > depth else own_label,
                acquisition=name,
                rig=rigs[path.parent],
                conditions={"folder": place} if place else {},
                split=None if not sides else "test" if "test" in sides else "train",
            )
        )
    listing.loose = set(records)
    return listing


def _is_split_name(name: str) -> bool:
    return name.casefold() in ("train", "test")


def _wrapping_depth(folder: Path, parents: set[tuple[str, ...]]) -> int:
    """How many outer folders all the records share. If they all lie in one without a rig file, that is a label."""
    levels = takewhile(lambda names: len(set(names)) == 1, zip(*parents, strict=False))
    shared = [names[0] for names in levels]
    for depth, name in enumerate(shared):
        if is_healthy(name) or _is_split_name(name):
            return depth
    if len(parents) == 1 and shared and not folder.joinpath(*shared, "rig.toml").exists():
        return len(shared) - 1
    return len(shared)


def _label_depth(top: int, parents: set[tuple[str, ...]]) -> int:
    """The level of folders that names labels: the one with the healthy label, else the first."""
    healthy = [depth for parts in parents for depth, name in enumerate(parts) if is_healthy(name)]
    if healthy:
        return min(healthy)
    names = [parts[top] for parts in parents if len(parts) > top]
    return top + (bool(names) and all(map(_is_split_name, names)))


def _nearest_rig(folder: Path, parts: tuple[str, ...], listing: Listing) -> Rig | None:
    rigs = (default_rig(folder.joinpath(*parts[:depth]), listing) for depth in range(len(parts), -1, -1))
    return next((rig for rig in rigs if rig), None)
