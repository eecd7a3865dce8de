"""Safe access to a user's files: which paths may be read, walking a folder, and unpacking a zip."""

import os
import re
import shutil
import zipfile
from collections.abc import Iterator
from itertools import filterfalse
from pathlib import Path, PureWindowsPath

from diag_core.errors import CrankscopeError, DiskFullError, about
from diag_core.files import ZIP_DAMAGE, open_zip
from diag_core.progress import Progress, silent
from diag_core.sharing import current_sharing

MAX_FILES = 200_000
_CLUTTER = re.compile(r"\.|~\$|__macosx$|thumbs\.db$|desktop\.ini$", re.IGNORECASE)
MAX_UNPACKED_BYTES = 200 * 10**9
MAX_EXPANSION = 200
"""How many times its own size a zip may unpack to. Recordings reach about 10, and zip bombs thousands."""
FREE_BYTES = 200 * 10**6
"""Any zip may unpack to this much, since a small file of silence compresses without limit."""
MAX_NESTING = 3
"""Zips within zips, counting the outermost."""
MAX_FOLDER_DEPTH = 32
_CHUNK_BYTES = 2**22
_UNPACK_YOURSELF = "If it is sound, unpack it and give the folder"


def check_shared(path: Path) -> None:
    """On a shared server, refuse what lies or links outside the folders that its owner has named.

    The answer is the same whether or not the path exists.
    """
    if (sharing := current_sharing()) is None:
        return
    real = Path(os.path.realpath(path))
    if not any(real.is_relative_to(os.path.realpath(folder)) for folder in sharing.import_folders):
        folders = " or ".join(map(str, sharing.import_folders))
        raise CrankscopeError(
            "this is outside the folders that this server imports from",
            f"Put it in {folders}, or upload it" if folders else "Upload it",
            path,
        )


def check_name(path: Path) -> None:
    """Refuse a file name that is not valid UTF-8, since it could be neither stored in the catalog nor shown."""
    if (shown := str(path).encode(errors="replace").decode().replace("\0", "?")) != str(path):
        raise CrankscopeError("its name is not valid UTF-8", "Rename it", shown)


def is_clutter(name: str) -> bool:
    """Whether an operating system or an editor left this file or folder, rather than a user."""
    return _CLUTTER.match(name) is not None


def natural_key(text: str) -> list[str | int]:
    """Sorts ``clip 2`` before ``clip 10``."""
    return [int(run) if n % 2 else run for n, run in enumerate(re.split(r"(\d+)", text.casefold()))]


def files_under(folder: Path, problems: list[CrankscopeError]) -> list[Path]:
    """The files below ``folder`` in natural order, without clutter. Unusable ones are appended to ``problems``."""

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


def unpack(path: Path, folder: Path, progress: Progress = silent, *, any_size: bool = False) -> None:
    """Unpack a zip into ``folder``. A zip inside it becomes a folder of the same name.

    With ``any_size`` it is bounded only by its own size and the disk, as a backup must be.
    """
    with about(path):
        allowed_bytes = max(FREE_BYTES, MAX_EXPANSION * path.stat().st_size)
        allowed_bytes = allowed_bytes if any_size else min(allowed_bytes, MAX_UNPACKED_BYTES)
        total_bytes = total_files = 0
        waiting = [(path, folder, 1)]
        while waiting:
            source, target, nesting = waiting.pop()
            try:
                with open_zip(source) as archive:
                    members = _members(archive, target)
                    size_bytes = sum(info.file_size for info in members.values())
                    total_bytes += size_bytes
                    total_files += 0 if any_size and nesting == 1 else len(members)
                    _check_limits(nesting, total_files, total_bytes, allowed_bytes)
                    _write(archive, members, target, size_bytes, progress)
            except ZIP_DAMAGE as error:
                raise CrankscopeError(
                    f"{'this zip' if nesting == 1 else source.name} cannot be unpacked, as it is damaged or cut short",
                    "Zip the files again, or unpack it and give the folder",
                ) from error
            if nesting > 1:
                source.unlink()
            waiting += [(p, p.with_suffix(""), nesting + 1) for p in members if p.suffix.lower() == ".zip"]


def _members(archive: zipfile.ZipFile, folder: Path) -> dict[Path, zipfile.ZipInfo]:
    members: dict[Path, zipfile.ZipInfo] = {}
    for info in archive.infolist():
        name = PureWindowsPath(info.filename)  # splits at either slash, and knows drives
        if ".." in name.parts or any(PureWindowsPath(part).anchor for part in name.parts):
            raise CrankscopeError(
                f"'{info.filename}' would unpack outside the zip's folder",
                "Zip the files with relative paths",
            )
        if info.filename.endswith(("/", "\\")) or any(map(is_clutter, name.parts)):
            continue
        if len(name.parts) > MAX_FOLDER_DEPTH:
            raise CrankscopeError(f"its folders are more than {MAX_FOLDER_DEPTH} deep", _UNPACK_YOURSELF)
        path = folder.joinpath(*name.parts)
        if path in members or path.exists():
            raise CrankscopeError(f"it holds '{info.filename}' twice", "Zip the files again")
        members[path] = info
    return members


def _check_limits(nesting: int, files: int, size_bytes: int, allowed_bytes: int) -> None:
    if nesting > MAX_NESTING:
        raise CrankscopeError(f"it holds zips nested more than {MAX_NESTING} deep", _UNPACK_YOURSELF)
    if files > MAX_FILES:
        raise CrankscopeError(f"it holds more than {MAX_FILES:,} files", "Split it")
    if size_bytes > allowed_bytes:
        raise CrankscopeError(
            f"it would unpack to {size_bytes / 1e6:,.0f} MB, past the limit of {allowed_bytes / 1e6:,.0f} MB "
            "for a zip of its size",
            _UNPACK_YOURSELF,
        )


def _write(
    archive: zipfile.ZipFile,
    members: dict[Path, zipfile.ZipInfo],
    folder: Path,
    size_bytes: int,
    progress: Progress,
) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    if size_bytes > shutil.disk_usage(folder).free:
        raise DiskFullError(f"its {size_bytes / 1e6:,.0f} MB do not fit in {folder}", "Free some space")
    done_bytes = 0
    for path, info in members.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        with archive.open(info) as source, path.open("wb") as target:
            while chunk := source.read(_CHUNK_BYTES):
                done_bytes += target.write(chunk)
                progress(done_bytes / size_bytes, f"Unpacking {path.name}")
