"""HDF5, through h5py. Links to other files are not followed."""

from pathlib import Path
from typing import Any

import h5py
import numpy as np

from diag_core.records import limits
from diag_core.records.builder import Builder
from diag_core.records.variables import Place, Variables

_MATLAB_NUMBERS = ("double", "single", "logical", "int", "uint")


def read(path: Path, out: Builder, matlab: bool = False) -> None:
    variables = Variables("." if matlab else "/")
    with h5py.File(path, "r") as file:
        _visit(file, (), variables, set())
        variables.read(out)


def _visit(node: Any, place: Place, variables: Variables, seen: set[Any]) -> None:
    limits.check_depth(len(place))
    if node.id in seen:
        return
    seen.add(node.id)
    if "MATLAB_sparse" in node.attrs or node.attrs.get("MATLAB_empty"):
        return
    for name, value in node.attrs.items():
        variables.note(place, name, value)
    if isinstance(node, h5py.Group):
        for name in node:
            if not name.startswith("#") and isinstance(node.get(name, getlink=True), h5py.HardLink):
                _visit(node[name], (*place, name), variables, seen)
    elif isinstance(node, h5py.Dataset) and node.shape is not None and not (node.external or node.is_virtual):
        _add(node, place, variables, seen)


def _add(dataset: h5py.Dataset, place: Place, variables: Variables, seen: set[Any]) -> None:
    kind = np.asarray(dataset.attrs.get("MATLAB_class", "")).astype(str).item()
    if h5py.check_ref_dtype(dataset.dtype):
        if dataset.size <= limits.MAX_CHANNELS:
            for at, reference in enumerate(np.ravel(dataset[()]), 1):
                # A cell holds its items; a field of a struct array holds that field of each struct.
                inner = (*place, str(at)) if kind == "cell" else (*place[:-1], str(at), place[-1])
                if reference:
                    _visit(dataset.file[reference], inner, variables, seen)
    elif kind == "char":
        if dataset.size < 256:
            variables.note(place[:-1], place[-1], "".join(map(chr, np.ravel(dataset[()]))))
    elif not kind:
        variables.add(place, dataset)
    elif kind.startswith(_MATLAB_NUMBERS):
        is_complex = dataset.dtype.names == ("real", "imag")
        variables.add(place, np.broadcast_to(0j, dataset.shape) if is_complex else dataset, transposed=True)
