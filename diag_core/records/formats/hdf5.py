"""HDF5, through h5py. Links to other files are not followed."""

from pathlib import Path
from typing import Any

import h5py
import numpy as np

from diag_core.records import limits
from diag_core.records.builder import Builder
from diag_core.records.descriptions import Place
from diag_core.records.variables import Variables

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
    if node.attrs.get("MATLAB_empty"):
        return
    if "MATLAB_sparse" in node.attrs or "MATLAB_object_decode" in node.attrs:
        variables.leave_out(place, "objects")
        return
    for name, value in node.attrs.items():
        variables.note(place, name, value)
    if isinstance(node, h5py.Group):
        for name in node:
            link = node.get(name, getlink=True)
            if isinstance(link, h5py.ExternalLink):
                variables.leave_out((*place, name), "links")
            elif isinstance(link, h5py.HardLink) and not name.startswith("#"):
                _visit(node[name], (*place, name), variables, seen)
    elif isinstance(node, h5py.Dataset) and node.shape is not None:
        if node.external or node.is_virtual:
            variables.leave_out(place, "links")
        else:
            _add(node, place, variables, seen)


def _add(dataset: h5py.Dataset, place: Place, variables: Variables, seen: set[Any]) -> None:
    kind = _matlab_class(dataset)
    if h5py.check_ref_dtype(dataset.dtype):
        if dataset.size > limits.MAX_CHANNELS:
            variables.leave_out(place, "not_real")
            return
        items = {at: dataset.file[link] for at, link in enumerate(np.ravel(dataset[()]), 1) if link}
        if kind == "cell" and items and all(_matlab_class(item) == "char" for item in items.values()):
            variables.note(place[:-1], place[-1], ["".join(_lines(item)) for item in items.values()])
            return
        for at, item in items.items():
            # A cell holds its items; a field of a struct array holds that field of each struct.
            inner = (*place, str(at)) if kind == "cell" else (*place[:-1], str(at), place[-1])
            _visit(item, inner, variables, seen)
    elif kind == "char":
        variables.note(place[:-1], place[-1], _lines(dataset))
    elif not kind:
        # HDF5 gives this value for all that was never written. Its default, 0, is also a measurement.
        if dataset.dtype.kind in "iuf" and dataset.fillvalue and "_FillValue" not in dataset.attrs:
            variables.note(place, "_FillValue", dataset.fillvalue)
        variables.add(place, dataset)
    elif kind.startswith(_MATLAB_NUMBERS):
        is_complex = dataset.dtype.names == ("real", "imag")
        variables.add(place, np.broadcast_to(0j, dataset.shape) if is_complex else dataset, transposed=True)
    else:
        variables.leave_out(place, "objects")


def _matlab_class(node: Any) -> str:
    return np.asarray(node.attrs.get("MATLAB_class", "")).astype(str).item()


def _lines(characters: h5py.Dataset) -> list[str]:
    """The rows of one of MATLAB's character arrays. A long text is no name or unit, and is passed over."""
    if characters.size > 2**14 or characters.attrs.get("MATLAB_empty"):
        return [""]
    return ["".join(map(chr, row)) for row in np.atleast_2d(characters[()].T).tolist()]
