"""MATLAB files: versions 4 to 7 through SciPy, and 7.3, which is HDF5, through h5py."""

import struct
import warnings
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from scipy.io import matlab

from diag_core.records import limits
from diag_core.records.builder import Builder
from diag_core.records.descriptions import Place
from diag_core.records.variables import Variables


def read(path: Path, out: Builder) -> None:
    with limits.BoundedFile(path) as file:
        if (version := matlab.matfile_version(file)[0]) == 2:
            from diag_core.records.formats import hdf5

            hdf5.read(path, out, matlab=True)
            return
        limits.check_size(path.stat().st_size, limits.MAX_WHOLE_BYTES, "a MAT file before version 7.3")
        if version == 1:
            _check_tags(file, path.stat().st_size)
        out.report(0, 1)
        with warnings.catch_warnings(action="ignore"):
            contents = list(matlab.loadmat(file).items())
            if any(isinstance(value, matlab.MatlabOpaque) for _, value in contents):
                # SciPy calls every object "None", so all but the last are lost unless each is loaded alone.
                file.seek(0)
                contents = [
                    item for _, part in matlab.varmats_from_mat(file) for item in matlab.loadmat(part).items()
                ]
    variables = Variables(".")
    for name, value in contents:
        if isinstance(value, matlab.MatlabOpaque) and name == "None":
            variables.leave_out((value[0][0].decode("latin1"),), "objects")
        elif not name.startswith("__"):
            _visit(value, (name,), variables)
    variables.read(out)


def _visit(value: Any, place: Place, variables: Variables) -> None:
    limits.check_depth(len(place))
    if type(value) is not np.ndarray:  # Sparse matrices, tables and other objects.
        variables.leave_out(place, "objects")
    elif value.dtype.kind not in "OV":
        variables.add(place, value)
    elif value.size and all(isinstance(item, np.ndarray) and item.dtype.kind == "U" for item in value.flat):
        variables.note(place[:-1], place[-1], ["".join(item.flat) for item in value.flat])
    else:
        for at, item in enumerate(value.flatten("F"), 1):
            inner = place if value.size == 1 else (*place, str(at))
            if value.dtype.names is None:
                _visit(item, (*place, str(at)), variables)
            for name in value.dtype.names or ():
                _visit(item[name], (*inner, name), variables)


_HEADER_BYTES = 128
_MATRIX, _COMPRESSED = 14, 15
_PLAIN = (1, 2, 3, 4, 5, 6, 7, 9, 12, 13, 16, 17, 18)
_CHARACTERS, _SPARSE, _LAST_NUMERIC, _COMPLEX = 4, 5, 15, 0x800


def _check_tags(file: BinaryIO, size_bytes: int) -> None:
    """Raise `ValueError` for a wrong tag in a variable that is not compressed. The others have a checksum."""
    file.seek(_HEADER_BYTES - 2)
    _elements(file, "<" if file.read(2) == b"IM" else ">", size_bytes, 0)
    file.seek(0)


def _elements(file: BinaryIO, order: str, end: int, depth: int) -> list[int]:
    """The types of the elements from here to ``end``."""
    limits.check_depth(depth)
    kinds = []
    while file.tell() + 8 <= end:
        kind, size = struct.unpack(f"{order}II", file.read(8))
        kind, size = (kind & 0xFFFF, 0) if kind >> 16 else (kind, size)  # a few bytes may share their tag
        start = file.tell()
        if kind not in ((_MATRIX, *_PLAIN) if depth else (_MATRIX, _COMPRESSED)) or start + size > end:
            raise ValueError(f"a wrong tag at byte {start - 8:,}")
        if kind == _MATRIX and size:
            (flags,) = struct.unpack(f"{order}8xI", file.read(12))
            file.seek(start)
            _check_parts(flags, _elements(file, order, start + size, depth + 1), start)
        file.seek(start + size + (-size % 8 if depth else 0))
        kinds.append(kind)
    return kinds


def _check_parts(flags: int, kinds: list[int], start: int) -> None:
    """An array of numbers is its flags, shape and name, any sparse indices, and its real and imaginary parts."""
    if _CHARACTERS <= (kind := flags & 0xFF) <= _LAST_NUMERIC:
        parts = 4 + 2 * (kind == _SPARSE) + bool(flags & _COMPLEX)
        if len(kinds) != parts or _MATRIX in kinds:
            raise ValueError(f"a wrong array at byte {start - 8:,}")
