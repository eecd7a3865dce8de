"""From whatever a user points at (records, manifests, folders or zips) to entries."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from diag_core.datasets.clips import number_clips
from diag_core.datasets.entry import Entry, is_healthy
from diag_core.datasets.files import check_name, check_shared, files_under, unpack
from diag_core.datasets.listing import (
    Listing,
    default_rig,
    list_rows,
    may_hold_record,
    read_folder,
    read_manifest,
)
from diag_core.datasets.plan_columns import Columns, columns_wanted, manifest_rows, needs_columns
from diag_core.datasets.plan_sheet import Plan, find_plans, read_plan, read_text_plan
from diag_core.datasets.spelling import Speller
from diag_core.engine import Rig, load_rig
from diag_core.errors import CrankscopeError, DiskFullError, about
from diag_core.files import temporary_folder
from diag_core.progress import Progress, silent
from diag_core.records import SUFFIXES

_TABLE_SUFFIXES = (".csv", ".tsv", ".txt")
_MANIFEST_REACH = 3
"""In how many folders, from its own upwards, a lone record's manifest is looked for."""
_PADDING = b' "\xef\xbb\xbf\xff\xfe'
"""Around a heading: spaces, quotes and byte-order marks."""


@contextmanager
def open_entries(path: str | Path, rig: Rig | str | Path | None = None) -> Iterator[list[Entry]]:
    """The labelled records of a manifest, a folder or a zip, whose files last as long as the block.

    ``rig`` serves every record for which no manifest names one. A missing file or label is an error.
    """
    path = Path(path)
    rig = load_rig(rig) if isinstance(rig, str | Path) else rig
    with temporary_folder() as scratch:
        with about(path):
            if path.is_dir():
                listing = list_folder(path, rig)
            elif path.suffix.lower() == ".zip":
                listing = _list_zip(path, rig, Path(scratch))
            elif plan := read_plan(path):
                listing = _list_plan(plan, None, rig)
            else:
                listing = read_manifest(path, rig)
            entries = _labelled(listing)
        yield Speller().entries(number_clips(entries, listing.loose))


def list_paths(
    paths: Iterable[Path],
    rig: Rig | None,
    scratch: Path,
    progress: Progress = silent,
    *,
    confined: bool = False,
    columns: Columns | None = None,
) -> Listing:
    """What any mix of records, folders, zips and manifests holds. Zips are unpacked below ``scratch``.

    Records from several folders are named with their folder, which is their label too if one is healthy.
    ``columns`` says what the columns of a test plan mean.
    """
    listing = Listing()
    parts: list[tuple[Path, Listing]] = []
    for n, path in enumerate(paths):
        try:
            with about(path):
                check_name(path)
                if not confined:
                    check_shared(path)
                path.stat()
                if path.is_dir():
                    parts.append(
                        (path.absolute(), list_folder(path, rig, confined=confined, columns=columns))
                    )
                elif path.suffix.lower() == ".zip":
                    found = _list_zip(path, rig, scratch / str(n), progress, columns)
                    parts.append((path.with_suffix(""), found))
                elif plan := _text_plan(path, columns):
                    parts.append((path.absolute().parent, _list_plan(plan, columns, rig)))
                elif is_manifest(path):
                    parts.append((path.absolute().parent, read_manifest(path, rig)))
                elif plan := read_plan(path):
                    parts.append((path.absolute().parent, _list_plan(plan, columns, rig)))
                else:
                    entry = Entry(path, path.name, "", path.name, rig)
                    parts.append((path.absolute().parent, Listing([entry], loose={path})))
        except DiskFullError:
            raise
        except CrankscopeError as error:
            listing.problems.append(error)
    homes = {home for home, found in parts if found.loose}
    homes_are_labels = any(is_healthy(home.name) for home in homes)
    for home, found in parts:
        if len(homes) > 1 and found.loose:
            label = home.name if homes_are_labels else ""
            found.entries = [_prefixed(replace(e, label=e.label or label), home.name) for e in found.entries]
        listing.extend(found)
    listing.entries = Speller().entries(listing.entries)
    return listing


def list_folder(
    folder: Path, rig: Rig | None = None, *, confined: bool = False, columns: Columns | None = None
) -> Listing:
    """What a folder holds: the rows of its topmost manifests or test plans, or with none, a label for each subfolder.

    A ``confined`` folder came from a zip or an upload, and its manifests may name nothing outside it.
    """
    listing = Listing()
    files = files_under(folder, listing.problems)
    manifests: dict[Path, Path] = {}
    for path in sorted(filter(_named_manifest, files), key=lambda path: len(path.parts)):
        if not any(parent in manifests for parent in path.parents):
            manifests[path.parent] = path
    within = folder.absolute() if confined else None
    parts = [(parent, read_manifest(path, rig, within=within)) for parent, path in manifests.items()]
    plans = [] if manifests else find_plans(files)
    for plan in plans:
        parts.append((plan.path.parent, found := _list_plan(plan, columns, rig, within)))
        manifests |= {} if found.plans else {plan.path.parent: plan.path}
    for parent, found in parts:
        if len(manifests) > 1:
            found.entries = [
                _prefixed(entry, parent.relative_to(folder).as_posix()) for entry in found.entries
            ]
        listing.extend(found)
    listed = {entry.path for entry in listing.entries} | {plan.path.absolute() for plan in plans}
    loose = []
    for path in files:
        if path.absolute() in listed or _named_manifest(path):
            continue
        if not (manifests and any(parent in manifests for parent in path.parents)):
            loose.append(path)
        elif may_hold_record(path):
            name = path.relative_to(folder).as_posix()
            listing.left_out.append(
                CrankscopeError("the manifest does not list it", "Add a row for it", name)
            )
    listing.extend(read_folder(folder, loose, rig))
    return listing


def describe_file(path: Path, rig: Rig | None = None) -> Entry:
    """A record that is given alone, as a manifest beside or above it lists it, or else with the rig beside it."""
    folders = path.absolute().parents[:_MANIFEST_REACH]
    manifests = (found for folder in folders for found in folder.glob("[Mm]anifest.*"))
    with suppress(CrankscopeError, OSError):  # the manifest was not asked for, so its faults are not reported
        for manifest in filter(_named_manifest, manifests):
            for entry in read_manifest(manifest, rig).entries:
                if entry.path.samefile(path):
                    return replace(entry, path=path, name=path.name, rig=rig or entry.rig)
    return Entry(path, path.name, "", path.name, rig or default_rig(path.parent, Listing()))


def is_manifest(path: Path) -> bool:
    """Whether a file is called manifest, or is a text table with a column ``file`` of records or beside ``label``."""
    rows = _first_rows(path)
    return _named_manifest(path) or any(
        "file" in row and ("label" in row or (not _names_record(row) and any(map(_names_record, rows[at:]))))
        for at, row in enumerate(rows)
    )


def _first_rows(path: Path) -> list[set[str]]:
    """The cells of a text table's first rows, in lower case. Any other file has none."""
    if path.suffix.lower() not in _TABLE_SUFFIXES:
        return []
    with path.open("rb") as file:
        lines = file.read(4096).replace(b"\0", b"").lower().splitlines()
    return [{cell.strip(_PADDING).decode("latin-1") for cell in re.split(b"[,;\t|]", line)} for line in lines]


def _names_record(row: set[str]) -> bool:
    return any(cell.endswith(SUFFIXES) for cell in row)


def _text_plan(path: Path, columns: Columns | None) -> Plan | None:
    """A text table of files under a lab's own headings. A manifest is one too, once its columns are given."""
    rows = _first_rows(path)
    lists_files = sum(map(_names_record, rows)) > max(len(rows) / 2, 1)
    return read_text_plan(path) if lists_files and (columns or not is_manifest(path)) else None


def _named_manifest(path: Path) -> bool:
    return path.stem.lower() == "manifest" and path.suffix.lower() in _TABLE_SUFFIXES


def _list_plan(plan: Plan, columns: Columns | None, rig: Rig | None, within: Path | None = None) -> Listing:
    if columns is None and needs_columns(plan):
        return Listing(problems=[columns_wanted(plan)], plans=[plan])
    return list_rows(manifest_rows(plan, columns or "proposed"), plan.path, rig, within=within)


def _list_zip(
    path: Path, rig: Rig | None, scratch: Path, progress: Progress = silent, columns: Columns | None = None
) -> Listing:
    folder = scratch / (path.stem.strip(".") or "zip")
    unpack(path, folder, progress)
    try:
        return list_folder(folder, rig, confined=True, columns=columns)
    except CrankscopeError as error:
        error.file = str(error.file).replace(str(folder), str(path))
        raise


def _prefixed(entry: Entry, prefix: str) -> Entry:
    return replace(entry, name=f"{prefix}/{entry.name}", acquisition=f"{prefix}/{entry.acquisition}")


def _labelled(listing: Listing) -> list[Entry]:
    """The entries, which must all have labels. An unlabelled file of another format than theirs is ignored."""
    if listing.problems:
        raise listing.problems[0]
    kinds = {entry.path.suffix.lower() for entry in listing.entries if entry.label}
    if not kinds:
        raise CrankscopeError(
            "there are no labelled records here", "Give a manifest.csv, or a subfolder for each label"
        )
    for entry in listing.entries:
        if not entry.label and (entry.path not in listing.loose or entry.path.suffix.lower() in kinds):
            raise CrankscopeError(
                f"'{entry.name}' has no label", "Label it in the manifest, or move it into its label's folder"
            )
    return [entry for entry in listing.entries if entry.label]
