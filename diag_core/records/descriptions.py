"""What the settings around an array say of its columns: their names, units, scales and axis."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from diag_core.records.axis import Axis
from diag_core.records.builder import Builder, Track
from diag_core.records.sample_rate import header_axis
from diag_core.records.units import split_unit

Place = tuple[str, ...]
Settings = Mapping[Place, Mapping[str, Any]]
TESTLAB_VALUES = ("y_values", "values")
"""Where Simcenter Testlab keeps the samples, in a struct that also has ``x_values`` and ``function_record``."""
_UNITS = ("unit", "units", "unitstring", "yunit", "yunits", "signalunit")
_NAMES = ("names", "channelnames", "channels", "columns", "labels", "label")
_OTHER_SCALES = {
    **dict.fromkeys(
        ["scale", "gain", "slope", "scalingfactor", "calibrationfactor", "yinc", "yincrement"], 1
    ),
    **dict.fromkeys(["offset", "yorg", "yorigin"], 0),
}
_WRITTEN_NUMBER = re.compile(r"\s*[+-]?\d+\.?\d*([eE][+-]?\d+)?\s*")
"""Settings that no convention defines, each with the value at which it would change nothing."""


@dataclass(frozen=True)
class Description:
    """An array's own settings, by their normalised names. Each is one value, or a list with one a column."""

    heading: str
    settings: Mapping[str, Any]
    count: int

    @cached_property
    def axis(self) -> Axis | None:
        if isinstance(axis := self.settings.get("axis"), Axis):
            return axis
        axis = header_axis(self.settings.items())
        return axis if axis and axis.step else None  # With no step, x_unit is the unit of a signal called x.

    def track(self, at: int, out: Builder) -> Track:
        """Start the track for a column, with the scale of the netCDF conventions."""
        name, unit = split_unit(self.heading)
        if self.count > 1:
            name = self._text(_NAMES, at) or (f"{name}_{at + 1}" if name else "")
        name = self._text(("signalname",), at, shared=self.count == 1) or name
        track = out.add(Track(name, self._text(_UNITS, at, shared=True) or unit))
        track.axis = self.axis
        scale, offset = self._number("scalefactor", at, 1.0), self._number("addoffset", at, 0.0)
        if scale and offset is not None:
            track.scale, track.offset = scale, offset
        else:
            track.unit = ""
            out.note("unscaled", name, scaling="its scale_factor or add_offset")
        return track

    def unread_scales(self) -> list[str]:
        return [
            f"the setting '{key}' of '{self.heading}'"
            for key, neutral in _OTHER_SCALES.items()
            if self._number(key, 0, neutral) not in (neutral, None)
        ]

    def without_fill_values(self, rows: np.ndarray) -> np.ndarray:
        """``rows`` with NaN for the stored values that stand for no value."""
        marks = [mark for key in ("fillvalue", "missingvalue") for mark in self._numbers(key)]
        limits = self._numbers("validrange")
        low, high = limits if len(limits) == 2 else (-np.inf, np.inf)
        low, high = max([low, *self._numbers("validmin")]), min([high, *self._numbers("validmax")])
        if rows.dtype.kind not in "iuf" or not (marks or np.isfinite([low, high]).any()):
            return rows
        missing = (rows < low) | (rows > high)
        for mark in marks:
            missing |= rows == mark
        return np.where(missing, np.nan, rows) if missing.any() else rows

    def _numbers(self, key: str) -> list[float]:
        value = self.settings.get(key)
        if isinstance(value, str) and _WRITTEN_NUMBER.fullmatch(value):
            return [float(value)]
        return [
            item for item in (value if isinstance(value, list) else [value]) if isinstance(item, int | float)
        ]

    def _number(self, key: str, at: int, default: float) -> float | None:
        """A column's value of a setting, or None if that cannot be told."""
        if key not in self.settings:
            return default
        numbers = self._numbers(key)
        number = numbers[at % len(numbers)] if len(numbers) in (1, self.count) else np.nan
        return float(number) if np.isfinite(number) else None

    def _text(self, keys: tuple[str, ...], at: int, shared: bool = False) -> str:
        """The text for a column, from a list with one for each or, if ``shared``, from one for all."""
        for value in (self.settings[key] for key in keys if key in self.settings):
            if isinstance(value, list) and len(value) == self.count and isinstance(value[at], str):
                return value[at].strip()
            if isinstance(value, str) and shared:
                return value.strip()
        return ""


def testlab_settings(root: Place, settings: Settings, count: int) -> dict[str, Any]:
    """The settings of a Testlab export, whose numbers are in SI units, with a factor to the labelled unit."""

    def each(*path: str, default: Any) -> list[Any]:
        """A field for each column. Any struct on the way to it may be an array with one for each."""
        *structs, name = path
        for depth in range(1, len(path)):
            places = [(*root, *structs[:depth], str(at + 1), *structs[depth:]) for at in range(count)]
            if all(name in settings.get(place, {}) for place in places):
                return [settings[place][name] for place in places]
        value = settings.get((*root, *structs), {}).get(name, default)
        return value if isinstance(value, list) and value else [value] * count

    def transformation(values: str) -> tuple[list[Any], list[Any]]:
        path = values, "quantity", "unit_transformation"
        return each(*path, "factor", default=1.0), each(*path, "offset", default=0.0)

    axis, to_label = settings.get((*root, "x_values"), {}), transformation("x_values")[0][0]
    step = axis.get("increment", 0.0) * to_label
    unit = str(each("x_values", "quantity", "label", default="")[0])
    scales, offsets = transformation("y_values")
    return {
        "axis": Axis(unit, "", step or None, 2e-7 * step, axis.get("start_value", 0.0) * to_label),
        "signalname": each("function_record", "name", default=""),
        "unit": each("y_values", "quantity", "label", default=""),
        "scalefactor": scales,
        "addoffset": offsets,
    }
