"""Reading users' text and zips, and writing files whole or not at all."""

import os
import uuid
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from diag_core.errors import CrankscopeError, about

PARTIAL_PREFIX = ".crankscope-"
ZIP_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, UnicodeError)
"""What reading a damaged zip raises."""


def decode(data: bytes) -> tuple[str, str]:
    """The text in ``data`` without a byte-order mark, and the name of its encoding."""
    from charset_normalizer import from_bytes

    matches = from_bytes(data, threshold=1.0, cp_isolation=["utf_8", "utf_16", "cp1252"])
    match = next((m for m in matches if m.encoding == "utf_8" and b"\0" not in data), matches.best())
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
    return path.with_name(f"{PARTIAL_PREFIX}{uuid.uuid4().hex}.partial")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a path to write to, which becomes ``path`` only if the block ends without an error."""
    partial = partial_beside(path)
    with about(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield partial
            with partial.open("r+b") as file:
                os.fsync(file.fileno())  # or a power cut could leave an empty file under the name
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
