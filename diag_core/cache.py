"""Slow results on disk, found again by the content that they were computed from.

A key also covers this package's source and its numerical libraries' versions, so no entry outlives a change of
either. The cache is never needed: an entry that cannot be read or written is computed.
"""

import os
import time
import zipfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

import numpy as np
import platformdirs
import xxhash

from diag_core.errors import CrankscopeError
from diag_core.files import replacing

Arrays = dict[str, np.ndarray]

LIMIT_BYTES = 2 << 30
"""Past this, the entries that were used longest ago go."""
WORTH_S = 0.05
"""A result that took less is not kept."""


def _code_digest() -> bytes:
    digest = xxhash.xxh3_128(repr([version(name) for name in ("numpy", "scipy", "numba")]).encode())
    for path in sorted(Path(__file__).parent.rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.digest()


_CODE = _code_digest()
"""Taken at import, so that it is of the code that runs even if the files are then upgraded."""


def cache_folder() -> Path | None:
    """``CRANKSCOPE_CACHE``, else the user's cache folder. None if that variable is ``off``."""
    named = os.environ.get("CRANKSCOPE_CACHE")
    return None if named == "off" else Path(named or platformdirs.user_cache_dir("crankscope"), "results")


def cached(content: Iterable[object], compute: Callable[[], Arrays]) -> Arrays:
    """What ``compute`` gives. ``content`` is all that it depends on: arrays, and values with a full `repr`."""
    if (folder := cache_folder()) is None:
        return compute()
    path = folder / f"{_key(content)}.npz"
    with (
        suppress(OSError, ValueError, EOFError, zipfile.BadZipFile),
        path.open("rb") as file,
        np.load(file) as kept,
    ):
        path.touch()
        return dict(kept)
    start = time.perf_counter()
    arrays = compute()
    if (
        time.perf_counter() - start >= WORTH_S
        and sum(array.nbytes for array in arrays.values()) < LIMIT_BYTES / 4
    ):
        with suppress(OSError, CrankscopeError):
            with replacing(path) as partial, partial.open("wb") as out:
                np.savez(out, **arrays)  # type: ignore[arg-type]
            _trim(folder)
    return arrays


def _key(content: Iterable[object]) -> str:
    digest = xxhash.xxh3_128(_CODE)
    for part in content:
        if isinstance(part, np.ndarray):
            digest.update(f"{part.dtype}{part.shape}".encode())
            digest.update(np.ascontiguousarray(part).data)
        else:
            digest.update(f"{part!r}\0".encode())
    return digest.hexdigest()


def _trim(folder: Path) -> None:
    entries = sorted(
        ((path.stat(), path) for path in folder.iterdir()), key=lambda entry: -entry[0].st_mtime_ns
    )
    total = 0
    for status, path in entries:
        if (total := total + status.st_size) > LIMIT_BYTES:
            path.unlink(missing_ok=True)
