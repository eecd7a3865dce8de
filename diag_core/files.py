"""Reading users' text, and writing files whole or not at all."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from diag_core.errors import CrankscopeError, about


def decode(data: bytes) -> tuple[str, str]:
    """The text in ``data`` without a byte-order mark, and the name of its encoding."""
    from charset_normalizer import from_bytes

    match = from_bytes(data, threshold=1.0, cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
    if match is None:
        raise CrankscopeError("this is not text", "Save it as UTF-8")
    return str(match), match.encoding


def read_text(path: Path) -> str:
    """A small text file, however it was saved."""
    with about(path):
        return decode(path.read_bytes())[0]


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a path to write to, which becomes ``path`` only if the block ends without an error."""
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    with about(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield partial
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
