"""The one cache key, and the disk cache for slow array results.

Every stored or remembered result is found by `cache_key`, which covers its inputs and the version of the code, so
no result outlives a change of either. The disk cache is optional: an entry that cannot be read is computed again.
"""

import os
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

import numpy as np
import platformdirs
import xxhash
from pydantic import BaseModel

from diag_core.errors import CrankscopeError
from diag_core.files import replacing

Arrays = dict[str, np.ndarray]

LIMIT_BYTES = 2 << 30
"""Above this size, the least recently used entries are deleted."""
WORTH_S = 0.05
"""A result that was quicker than this to compute is not stored."""
_NUMERICAL_LIBRARIES = ("numpy", "scipy", "numba", "soxr", "librosa", "scikit-learn", "torch")


def code_version(package: Path) -> bytes:
    """A hash of the source files under ``package``, and of the numerical libraries' versions."""
    digest = xxhash.xxh3_128(repr([version(name) for name in _NUMERICAL_LIBRARIES]).encode())
    for path in sorted(package.rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.digest()


_CODE = code_version(Path(__file__).parent)
"""Taken at import, so that it describes the running code even if the files are then upgraded."""


def cache_key(content: Iterable[object]) -> str:
    """A hash of everything that a result depends on: its inputs, and the version of the code.

    Parameters
    ----------
    content : iterable
        Arrays, pydantic models, and values whose `repr` is complete. Lists, tuples and dicts may nest them.
        A generator lets a large input be hashed piece by piece.

    Returns
    -------
    str
        32 hexadecimal digits.
    """
    digest = xxhash.xxh3_128(_CODE)
    for value in content:
        _update(digest, value)
    return digest.hexdigest()


def _update(digest: xxhash.xxh3_128, value: object) -> None:
    if isinstance(value, np.ndarray):
        digest.update(f"{value.dtype}{value.shape}".encode())
        digest.update(np.ascontiguousarray(value).data)
    elif isinstance(value, Mapping):
        _update(digest, sorted(value.items()))
    elif isinstance(value, list | tuple):
        digest.update(f"[{len(value)}".encode())
        for item in value:
            _update(digest, item)
    else:
        digest.update(f"{value.model_dump_json() if isinstance(value, BaseModel) else value!r}\0".encode())


def cache_folder() -> Path | None:
    """``CRANKSCOPE_CACHE``, else the user's cache folder. None if that variable is ``off``."""
    named = os.environ.get("CRANKSCOPE_CACHE")
    return None if named == "off" else Path(named or platformdirs.user_cache_dir("crankscope"), "results")


def cached(content: Iterable[object], compute: Callable[[], Arrays]) -> Arrays:
    """The result of ``compute``, read from disk if it was stored under the `cache_key` of ``content``."""
    if (folder := cache_folder()) is None:
        return compute()
    path = folder / f"{cache_key(content)}.npz"
    with (
        suppress(Exception),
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


def _trim(folder: Path) -> None:
    entries = sorted(
        ((path.stat(), path) for path in folder.iterdir()), key=lambda entry: -entry[0].st_mtime_ns
    )
    total = 0
    for status, path in entries:
        if (total := total + status.st_size) > LIMIT_BYTES:
            path.unlink(missing_ok=True)
