"""Folders without a manifest: a subfolder a label."""

import os
import re
from collections.abc import Iterator
from itertools import filterfalse, takewhile
from pathlib import Path

from diag_core.datasets.access import check_name, check_shared
from diag_core.datasets.entry import Entry, is_healthy
from diag_core.datasets.listing import Listing
from diag_core.engine import Rig
from diag_core.errors import CrankscopeError
from diag_core.records import SUFFIXES

MAX_FILES = 200_000
_CLUTTER = re.compile(r"\.|~\$|__macosx$|thumbs\.db$|desktop\.ini$", re.IGNORECASE)
_PAPERWORK = re.compile(
    r"(read_?me|licen[sc]e|copying)\b|.*\.(toml|md|truth\.npz|tdms_index)$", re.IGNORECASE
)


def is_clutter(name: str) -> bool:
    """Whether an operating system or an editor left this file or folder, rather than a user."""
    return _CLUTTER.match(name) is not None


def may_hold_record(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES and not _PAPERWORK.match(path.name)


def natural_key(text: str) -> list[str | int]:
    """Sorts ``clip 2`` before ``clip 10``."""
    return [int(run) if n % 2 else run for n, run in enumerate(re.split(r"(\d+)", text.casefold()))]


def files_under(folder: Path, problems: list[CrankscopeError]) -> list[Path]:
    """Every file below ``folder`` but clutter, in natural order. What cannot be used joins ``problems``."""

    def unreadable(error: OSError) -> None:
        problems.append(
            CrankscopeError("this folder cannot be read", "Check its permissions", error.filename)
        )

    def usable(parent: str, names: list[str]) -> Iterator[Path]:
        for name in sorted(filterfalse(is_clutter, names), key=natural_key):
            try:
                check_name(path := Path(parent, name))
                if path.is_symlink():
                    check_shared(path)
                yield path
            except CrankscopeError as error:
                problems.append(error)

    found: list[Path] = []
    visited = set()
    for parent, folders, files in os.walk(folder, onerror=unreadable, followlinks=True):
        if (real := os.path.realpath(parent)) in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = [path.name for path in usable(parent, folders)]
        found += usable(parent, files)
        if len(found) > MAX_FILES:
            raise CrankscopeError(f"there are more than {MAX_FILES:,} files", "Give a smaller folder", folder)
    return found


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
        if path.suffix.lower() not in SUFFIXES and not _PAPERWORK.match(path.name)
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
        sides = [part.casefold() for part in others if _is_side(part)]
        place = "/".join(part for part in others if not _is_side(part))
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


def _is_side(name: str) -> bool:
    return name.casefold() in ("train", "test")


def _wrapping_depth(folder: Path, parents: set[tuple[str, ...]]) -> int:
    """How many folders only wrap the data set. The last is a label unless it holds the rig file too."""
    levels = takewhile(lambda names: len(set(names)) == 1, zip(*parents, strict=False))
    shared = [names[0] for names in levels]
    for depth, name in enumerate(shared):
        if is_healthy(name) or _is_side(name):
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
    return top + (bool(names) and all(map(_is_side, names)))


def _nearest_rig(folder: Path, parts: tuple[str, ...], listing: Listing) -> Rig | None:
    rigs = (default_rig(folder.joinpath(*parts[:depth]), listing) for depth in range(len(parts), -1, -1))
    return next((rig for rig in rigs if rig), None)
