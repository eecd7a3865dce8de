"""MATLAB files: versions 4 to 7 through SciPy, and 7.3, which is HDF5, through h5py."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
from scipy.io import matlab

from diag_core.records import limits
from diag_core.records.builder import Builder
from diag_core.records.formats.mat_tags import check_tags
from diag_core.records.variables import Place, Variables


def read(path: Path, out: Builder) -> None:
    with limits.BoundedFile(path) as file:
        if (version := matlab.matfile_version(file)[0]) == 2:
            from diag_core.records.formats import hdf5

            hdf5.read(path, out, matlab=True)
            return
        limits.check_size(path.stat().st_size, limits.MAX_WHOLE_BYTES, "a MAT file before version 7.3")
        if version == 1:
            check_tags(file, path.stat().st_size)
        out.report(0, 1)
        with warnings.catch_warnings(action="ignore"):
            contents = matlab.loadmat(file)
    variables = Variables(".")
    for name, value in contents.items():
        if not name.startswith("__"):
            _visit(value, (name,), variables)
    variables.read(out)


def _visit(value: Any, place: Place, variables: Variables) -> None:
    limits.check_depth(len(place))
    if type(value) is not np.ndarray:  # Sparse matrices, tables and other objects.
        return
    if value.dtype.kind not in "OV":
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
