"""Reading users' text and zips, writing files whole or not at all, and temporary files."""

import os
import re
import shutil
import socket
import tempfile
import time
import uuid
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from diag_core.errors import CrankscopeError, about

PARTIAL_PREFIX = ".crankscope-"
ABANDONED_AFTER_S = 24 * 3600
"""When a temporary file is cleared, if its name gives no process of this machine."""
_THIS_MACHINE = f"{PARTIAL_PREFIX}{zlib.crc32(socket.gethostname().encode()):08x}-"
ZIP_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, UnicodeError)
"""What reading a damaged zip raises."""
_TIME_HEADINGS = {
    "cp1251": ("Время", "время", "ВРЕМЯ"),
    "gbk": ("时间",),
    "cp932": ("時間",),
    "cp949": ("시간",),
}
"""Windows' other code pages. A table has too few words to guess them from, except by its word for time."""


def decode(data: bytes) -> tuple[str, str]:
    """The text in ``data`` without a byte-order mark, and the name of its encoding."""
    from charset_normalizer import from_bytes

    matches = from_bytes(data, threshold=1.0, cp_isolation=["utf_8", "utf_16", "cp1252"])
    match = next((m for m in matches if m.encoding == "utf_8" and b"\0" not in data), matches.best())
    if match is None or match.encoding == "cp1252":
        for encoding, words in _TIME_HEADINGS.items():
            if any(word.encode(encoding) in data for word in words):
                return data.decode(encoding, "replace"), encoding
    if match is None:
        raise CrankscopeError("this is not text", "Save it as UTF-8")
    return str(match), match.encoding


def read_text(path: Path) -> str:
    """A small text file, however it was saved."""
    with about(path):
        return decode(path.read_bytes())[0]


def open_zip(path: str | Path) -> zipfile.ZipFile:
    """A zip whose members give no more than the sizes that they declare.

    zipfile bounds only deflate: a few kB of bzip2 or LZMA would be unpacked whole, to gigabytes of memory.
    """
    archive = zipfile.ZipFile(path)
    for member in archive.infolist():
        if member.flag_bits & 1 or member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            archive.close()
            cause = "it has a password" if member.flag_bits & 1 else "it is compressed in an unusual way"
            raise CrankscopeError(cause, "Unpack it, and give the folder or zip it again in the ordinary way")
    return archive


def partial_beside(path: Path) -> Path:
    """A hidden name under which to write what will become ``path``."""
    _clear_once(path.parent)
    return path.with_name(f"{_THIS_MACHINE}{os.getpid()}-{uuid.uuid4().hex}.partial")


def temporary_folder(parent: Path | None = None) -> "tempfile.TemporaryDirectory[str]":
    """A temporary folder in ``parent``, or in the system's. If this process is killed, the next run clears it."""
    _clear_once(parent or Path(tempfile.gettempdir()))
    return tempfile.TemporaryDirectory(
        prefix=f"{_THIS_MACHINE}{os.getpid()}-", dir=parent, ignore_cleanup_errors=True
    )


def clear_abandoned(folder: Path) -> None:
    """Remove from ``folder`` the temporary files and folders whose process has ended."""
    for path in folder.glob(f"{PARTIAL_PREFIX}*"):
        with suppress(OSError):
            if _abandoned(path):
                (shutil.rmtree if path.is_dir() else os.unlink)(path)


_clear_once = cache(clear_abandoned)


def _abandoned(path: Path) -> bool:
    import psutil

    if owner := re.match(rf"{re.escape(_THIS_MACHINE)}(\d+)-", path.name):
        return not psutil.pid_exists(int(owner[1]))
    return time.time() - path.stat().st_mtime > ABANDONED_AFTER_S


def flush_to_disk(paths: Iterable[Path]) -> None:
    """Wait until these files and folders would outlast a power cut. Side by side, they share the disk's commits."""
    with ThreadPoolExecutor(16) as pool:
        list(pool.map(_flush, paths))


def _flush(path: Path) -> None:
    if os.name == "nt" and path.is_dir():  # Windows cannot open a folder, and journals its entries itself
        return
    descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a path to write to, which becomes ``path`` only if the block ends without an error."""
    with about(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = partial_beside(path)
        try:
            yield partial
            _flush(partial)  # or a power cut could leave an empty file under the name
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
