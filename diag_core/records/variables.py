"""Named arrays, as MAT, HDF5 and NumPy files hold them: which are signals, and what the rest say of those."""

import math
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from diag_core.errors import CrankscopeError
from diag_core.records import limits
from diag_core.records.axis import spectrum_error
from diag_core.records.builder import Builder, Track
from diag_core.records.descriptions import TESTLAB_VALUES, Description, Place, testlab_settings
from diag_core.records.sample_rate import bare_rate_hz, header_rate_hz, normalise_name
from diag_core.records.samples import slices

_FEW = 64
"""An array this short, beside one fifty times as long, is a setting such as a firing order."""
_SCALE_NAMES = ("scalefactor", "addoffset")


@dataclass(frozen=True, eq=False)
class Variable:
    """An array that may still be on disk. ``shape`` and ``take`` leave out its axes of length 1."""

    place: Place
    shape: tuple[int, ...]
    dtype: np.dtype
    take: Callable[..., np.ndarray]
    """Takes a slice for each axis."""
    transposed: bool = False
    """Whether its writer saw the axes in the other order, as MATLAB does."""

    @property
    def is_real(self) -> bool:
        """Whether it is a vector or matrix of real numbers."""
        return self.dtype.kind in "biufmM" and len(self.shape) <= 2


class Variables:
    """Gathers a file's arrays and settings, and then reads those that are signals."""

    def __init__(self, separator: str) -> None:
        self._separator = separator
        self._arrays: list[Variable] = []
        self._settings: dict[Place, dict[str, Any]] = defaultdict(dict)
        self._left_out: dict[str, list[str]] = defaultdict(list)

    def add(self, place: Place, source: Any, transposed: bool = False) -> None:
        """Add anything with a shape, a dtype and NumPy's slicing."""
        limits.check_depth(len(place))
        size = math.prod(source.shape)
        is_scale = bool(place) and normalise_name(place[-1]).endswith(_SCALE_NAMES)
        if source.dtype.kind in "OSU" or size == 1 or is_scale:
            if 0 < size <= limits.MAX_CHANNELS and place:
                self.note(place[:-1], place[-1], source[()])
        elif size:
            shape = tuple(length for length in source.shape if length > 1)

            def take(*parts: slice) -> np.ndarray:
                given = iter(parts)
                return source[tuple(next(given, slice(None)) if length > 1 else 0 for length in source.shape)]

            limits.check_channels(len(self._arrays))
            self._arrays += _fields(Variable(place, shape, source.dtype, take, transposed))

    def note(self, place: Place, name: str, value: Any) -> None:
        """Add a setting that applies to ``place`` and to what lies inside it."""
        values = [v.decode(errors="replace") if isinstance(v, bytes) else v for v in np.ravel(value).tolist()]
        if any(isinstance(v, str) and v and ord(max(v)) > sys.maxunicode for v in values):
            raise ValueError("a text holds what is no character")
        self._settings[place][name] = values[0] if len(values) == 1 else values

    def leave_out(self, place: Place, reason: str) -> None:
        """Name something that cannot be read, for one of the reasons of `Builder.left_out`."""
        self._left_out[reason].append(self._name(place))

    def read(self, out: Builder) -> None:
        """Hand every signal to ``out``: a channel for each vector, and for each short side of a matrix."""
        signals = self._signals
        complex_lengths = {max(array.shape) for array in self._arrays if array.dtype.kind == "c"}
        if (
            complex_lengths
            and all(max(array.shape) in complex_lengths for array in signals)
            and len(signals) < 2
        ):
            raise spectrum_error()
        if not signals:
            objects = ", ".join(self._left_out["objects"][:5])
            raise CrankscopeError(
                "the file holds no vector or matrix of numbers"
                + (f", but only {objects}" if objects else ""),
                "Save the signals as plain numeric arrays, not as tables or objects",
            )
        for array in set(self._arrays) - set(signals):
            if not _is_testlab_setting(array.place):
                self.leave_out(array.place, "short" if array.is_real else "not_real")
        for reason, names in self._left_out.items():
            out.left_out(sorted(names), reason)
        total = sum(math.prod(array.shape) * array.dtype.itemsize for array in signals)
        limits.check_size(total, limits.MAX_SAMPLE_BYTES, "the record")
        out.table, done = True, 0
        for array in signals:
            for size in self._read(array, out):
                done += size
                out.report(done, total)

    def _read(self, array: Variable, out: Builder) -> Iterator[int]:
        """Read one array, yielding the bytes of each chunk."""
        is_testlab = array.place[-2:] == TESTLAB_VALUES
        across = len(array.shape) == 2 and (array.transposed if is_testlab else _channels_come_first(array))
        count = array.shape[0] if across else math.prod(array.shape[1:])
        limits.check_channels(count)
        own = self._own_settings(array.place)
        rate_hz = self._rate_hz(array.place, own)
        if is_testlab:
            own = testlab_settings(array.place[:-2], self._settings, count)
        described = Description(self._name(array.place), own, count)
        tracks = [described.track(at, out) for at in range(count)]
        for track in tracks:
            track.rate_hz = rate_hz
        if unread := described.unread_scales():
            out.note("unread_calibration", names=unread)
        if is_testlab and not own["axis"].step:
            self._list_testlab_axis(array.place[:-2], tracks, out)
        length = array.shape[1 if across else 0]
        for part in slices(length, max(limits.CHUNK_BYTES // (count * array.dtype.itemsize), 1)):
            rows = array.take(slice(None), part).T if across else array.take(part).reshape(-1, count)
            out.append_rows(tracks, described.without_fill_values(rows))
            yield rows.nbytes

    def _list_testlab_axis(self, root: Place, tracks: list[Track], out: Builder) -> None:
        """Put tracks on the uneven axis that Testlab lists in SI units."""
        listed = next((a for a in self._arrays if a.place == (*root, "x_values", "values")), None)
        if listed is not None and (stated := tracks[0].axis):
            axis, values = out.add_axis("", {"time": "s", "angle": "rad"}.get(stated.quantity, stated.unit))
            out.append(values, listed.take())
            for track in tracks:
                track.axis = axis

    def _name(self, place: Place) -> str:
        return self._separator.join(place)

    def _own_settings(self, place: Place) -> dict[str, Any]:
        """What describes one array: its attributes, its struct's fields, and siblings such as ``x_unit``.

        PULSE describes ``Channel_1_Data`` in a struct ``Channel_1_Header``.
        """
        parent = {normalise_name(name): value for name, value in self._settings[place[:-1]].items()}
        own = dict(parent) if self._signals_in[place[:-1]] == 1 and not _is_time(place) else {}
        if stem := normalise_name(place[-1]) if place else "":
            for name, value in parent.items():
                if name != stem and (name.startswith(stem) or name.endswith(stem)):
                    own[name.removeprefix(stem) if name.startswith(stem) else name.removesuffix(stem)] = value
        header = (*place[:-1], re.sub(r"(_Data)?$", "_Header", place[-1], count=1)) if place else place
        nearest = {**self._settings.get(header, {}), **self._settings[place]}
        return own | {normalise_name(name): value for name, value in nearest.items()}

    def _rate_hz(self, place: Place, own: dict[str, Any]) -> float | None:
        """The nearest rate: the array's own, that of a group around it, or the only one in the file."""
        scopes = [self._settings[place], own]
        scopes += [self._settings[place[:depth]] for depth in reversed(range(len(place)))]
        rates = [header_rate_hz(scope.items()) for scope in scopes]
        rates += [self._rate_apart_hz, *(bare_rate_hz(scope.get("rate")) for scope in scopes)]
        return next(filter(None, rates), None)

    @cached_property
    def _rate_apart_hz(self) -> float | None:
        """The rate in groups that hold only settings, such as ``info.fs``."""
        places = [array.place for array in self._signals]
        used = {place[:depth] for place in places for depth in range(len(place) + 1)}
        return header_rate_hz(
            item for at, scope in self._settings.items() if at not in used for item in scope.items()
        )

    @cached_property
    def _signals_in(self) -> Counter[Place]:
        return Counter(array.place[:-1] for array in self._signals if not _is_time(array.place))

    @cached_property
    def _signals(self) -> list[Variable]:
        longest = max((max(array.shape) for array in self._arrays), default=0)
        return [
            array
            for array in self._arrays
            if array.is_real
            and max(array.shape) > min(_FEW, longest // 50)
            and not _is_testlab_setting(array.place)
        ]


def _is_time(place: Place) -> bool:
    return bool(place and re.fullmatch(r"t|time.*", place[-1].lower()))


def _is_testlab_setting(place: Place) -> bool:
    return (
        "function_record" in place[:-1]
        or "x_values" in place[:-1]
        or place[-3:-1] == ("y_values", "quantity")
    )


def _fields(array: Variable) -> list[Variable]:
    """An array of records as an array a field."""

    def field(name: str) -> Variable:
        kind = array.dtype[name]
        return replace(
            array,
            place=(*array.place, name),
            shape=array.shape + kind.shape,
            dtype=kind.base,
            take=lambda *index: array.take(*index)[name],
        )

    return [field(name) for name in array.dtype.names] if array.dtype.names else [array]


def _channels_come_first(array: Variable) -> bool:
    """Whether a matrix has a row a channel. Samples run along its longer side, unless an axis says not."""
    rows, columns = array.shape
    if min(rows, columns) > _FEW:
        corner = array.take(slice(0, _FEW), slice(0, _FEW)).astype(np.float64)
        down, along = (
            np.diff(line).min() > 0.9 * np.diff(line).max() > 0 for line in (corner[:, 0], corner[0])
        )
        if down != along:
            return bool(along)
    return rows < columns or (rows == columns and array.transposed)
