"""NumPy's NPY and NPZ. Arrays of Python objects are pickles, and are never loaded."""

import math
from dataclasses import dataclass
from pathlib import Path
from shutil import copyfileobj
from typing import IO, Any

import numpy as np

from diag_core.errors import CrankscopeError
from diag_core.files import open_zip, temporary_folder
from diag_core.records import limits
from diag_core.records.builder import Builder
from diag_core.records.variables import Variables

_HELD_BYTES = 2**28
"""An archive is unpacked to memory up to this size, and past it to temporary files."""


@dataclass(frozen=True)
class _Mapped:
    """An array in a file, mapped anew for each slice so that its pages do not stay in memory."""

    path: Path
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype
    fortran: bool

    def __getitem__(self, index: Any) -> np.ndarray:
        order: Any = "F" if self.fortran else "C"
        return np.asarray(np.memmap(self.path, self.dtype, "r", self.offset, self.shape, order)[index])


def read(path: Path, out: Builder) -> None:
    variables = Variables("/")
    with temporary_folder() as folder:
        if _is_archive(path):
            _add_archive(path, Path(folder), variables, out)
        else:
            variables.add((), _mapped(path, out))
        variables.read(out)


def _is_archive(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(2) == b"PK"


def _header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    first = np.lib.format.read_magic(file) == (1, 0)
    return (np.lib.format.read_array_header_1_0 if first else np.lib.format.read_array_header_2_0)(file)


def _mapped(path: Path, out: Builder) -> _Mapped:
    with limits.BoundedFile(path) as file:
        shape, fortran, dtype = _header(file)
        offset = file.tell()
    if dtype.hasobject:
        raise CrankscopeError(
            "this holds pickled Python objects, which can run code", "Save an array of numbers"
        )
    there = (path.stat().st_size - offset) // dtype.itemsize
    if there < math.prod(shape) and not fortran and shape[0] == max(shape):
        found = there // math.prod(shape[1:])
        out.cut_short(found, shape[0])
        shape = (found, *shape[1:])
    return _Mapped(path, offset, shape, dtype, fortran)


def _add_archive(path: Path, folder: Path, variables: Variables, out: Builder) -> None:
    pickled = []
    with open_zip(path) as archive:
        members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
        limits.check_size(
            sum(member.file_size for member in members), limits.MAX_FILE_BYTES, "the unpacked file"
        )
        held = 0
        for at, member in enumerate(members):
            out.report(0, 1)
            place = tuple(member.filename.removesuffix(".npy").split("/"))
            with archive.open(member) as file:
                has_objects = _header(file)[2].hasobject
                file.seek(0)
                if has_objects:
                    pickled.append(place[-1])
                elif held + member.file_size <= _HELD_BYTES or member.file_size < 2**16:
                    held += member.file_size
                    variables.add(place, np.lib.format.read_array(file, allow_pickle=False))
                else:
                    with (folder / f"{at}.npy").open("wb") as copy:
                        copyfileobj(file, copy, limits.CHUNK_BYTES)
                    variables.add(place, _mapped(folder / f"{at}.npy", out))
    out.left_out(pickled, "pickles")
