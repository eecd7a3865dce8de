"""Whose fault an unexpected error in reading is: the file's, the machine's or Crankscope's own."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from diag_core.errors import DISK_FULL, MACHINE_FAULTS, CrankscopeError
from diag_core.progress import Cancelled

_FORMAT_NAMES = {
    "audio": "sound",
    "phone": "sound or video",
    "excel": "Excel",
    "hdf5": "HDF5",
    "mat": "MATLAB",
    "npy": "NumPy",
    "parquet": "Parquet",
    "dewesoft": "Dewesoft",
}
_NOT_THE_FORMAT = (
    *("importlib", "numba", "diag_core.records.builder", "diag_core.records.assembly"),
    *("diag_core.records.formats.delimited", "diag_core.records.formats.lvm"),
)
"""No error from within these is the file's. The two text readers name every fault of a file themselves."""
_BUGS = (AssertionError, AttributeError, LookupError, NameError, RuntimeError, TypeError)


@contextmanager
def explaining_failures(path: Path, reader: str) -> Iterator[None]:
    """Turn any error of ``reader`` into one message, which blames the file only if its format rejects it."""
    try:
        yield
    except (CrankscopeError, Cancelled, MemoryError):
        raise
    except Exception as error:
        fault = MACHINE_FAULTS.get(getattr(error, "errno", None) or 0)
        if fault == DISK_FULL or (fault and not _is_about_another_file(error, path)):
            raise
        modules = [frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_tb(error.__traceback__)]
        if _rejects_the_file(error, modules, path):
            raise CrankscopeError(
                f"its {path.stat().st_size:,} bytes are cut short, damaged or no "
                f"{_FORMAT_NAMES.get(reader, reader.upper())} file",
                "Copy or export it again",
            ) from error
        what = getattr(error, "strerror", None) or type(error).__name__
        raise CrankscopeError(
            f"Crankscope failed while reading it ({what} in {modules[-1]}), and the file may well be intact",
            "Check the installation and the temporary folder, and report this as a bug if it happens again",
        ) from error


def _rejects_the_file(error: Exception, modules: list[str], path: Path) -> bool:
    """Whether a binary reader or its library raised ``error``. Most libraries raise errors of any type."""
    if isinstance(error, ImportError) or _is_about_another_file(error, path):
        return False
    is_our_bug = modules[-1].startswith("diag_core.") and isinstance(error, _BUGS)
    return not is_our_bug and not any(module.startswith(_NOT_THE_FORMAT) for module in modules)


def _is_about_another_file(error: Exception, path: Path) -> bool:
    return isinstance(error, OSError) and error.filename not in (None, path, str(path))
