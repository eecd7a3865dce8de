"""Universal File Format data sets 58 and 58b, with the units of data set 164, through pyuff."""

import shutil
from collections import defaultdict
from contextlib import suppress
from decimal import Decimal
from pathlib import Path
from typing import Any

import pyuff

from diag_core.errors import CrankscopeError
from diag_core.files import temporary_folder
from diag_core.records import limits
from diag_core.records.axis import ANGLE_NAMES, Axis, spectrum_error
from diag_core.records.builder import Builder, Track

DataSet = dict[str, Any]
_FUNCTION, _UNITS = 58, 164
_GENERAL, _TIME_RESPONSE = 0, 1
_TIME_AXIS, _FREQUENCY_AXES = 17, (18, 19, 20)
_DIRECTIONS = ("", "X", "Y", "Z", "RX", "RY", "RZ")
_SI_UNITS = {
    2: ("Pa", -2, 1),
    8: ("m", 1, 0),
    9: ("N", 0, 1),
    11: ("m/s", 1, 0),
    12: ("m/s^2", 1, 0),
    13: ("N", 0, 1),
    15: ("Pa", -2, 1),
}
"""For each data type, its unit and that unit's powers of length and force."""
_END = b"    -1"


def read(path: Path, out: Builder) -> None:
    limits.check_size(path.stat().st_size, limits.MAX_WHOLE_BYTES, "the file")
    with temporary_folder() as folder:
        file = pyuff.UFF(str(_closed(path, Path(folder))))
        kinds = list(file.get_set_types())
        if _FUNCTION not in kinds:
            raise CrankscopeError("there is no data set 58", "Export the time signals as UFF 58 or 58b")
        spectra, shortest, system = [], (0, 0), None
        places: dict[Track, tuple[int, int]] = {}
        for at, kind in enumerate(kinds):
            out.report(at, len(kinds))
            if kind == _UNITS:
                system = _units(file, at, out)
            elif kind == _FUNCTION and not _is_time_record(found := file.read_sets(at)):
                spectra.append(_name(found) or f"data set {at + 1}")
            elif kind == _FUNCTION:
                track = _add(found, out)
                places[track] = found["rsp_node"], found["rsp_dir"]
                shortest = max(shortest, (found["num_pts"] - track.length, track.length))
                if system is not None:
                    _apply_units(track, found, system, out)
    if not out.tracks:
        raise spectrum_error()
    _name_by_place(places)
    out.left_out(spectra, "spectra")
    if shortest[0]:
        out.cut_short(shortest[1], sum(shortest))


def _closed(path: Path, folder: Path) -> Path:
    """The file, or a copy with the closing mark that it lacks: pyuff passes over an unclosed set in silence."""
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - 200, 0))
        if file.read().rstrip(b" \r\n\0\x1a").endswith(_END):
            return path
    closed = Path(shutil.copyfile(path, folder / "closed.uff"))
    with closed.open("ab") as copy:
        copy.write(_END + b"\n")
    return closed


def _units(file: pyuff.UFF, at: int, out: Builder) -> DataSet | None:
    with suppress(Exception):  # pyuff raises nothing more specific.
        system: DataSet = {"units_description": "", **file.read_sets(at)}
        if system["length"] > 0 and system["force"] > 0:
            return system
    out.note("unread_calibration", names=["its data set 164"])
    return None


def _is_time_record(found: DataSet) -> bool:
    return (
        found["func_type"] in (_GENERAL, _TIME_RESPONSE)
        and found["data"].dtype.kind != "c"
        and found["abscissa_spec_data_type"] not in _FREQUENCY_AXES
        and Axis(*_abscissa(found)).quantity != "frequency"
    )


def _abscissa(found: DataSet) -> tuple[str, str]:
    """The unit and name of the axis."""
    unit, name = _text(found, "abscissa_axis_units_lab"), _text(found, "abscissa_axis_lab")
    if found["abscissa_spec_data_type"] == _TIME_AXIS and not ANGLE_NAMES.fullmatch(name.casefold()):
        name = "time"  # The format has no type for an angle, so writers give that the type of a time.
    # pyuff cannot decode the degree sign of Windows-1252.
    return unit.replace("\ufffds", "µs").replace("\ufffd", "°"), name


def _add(found: DataSet, out: Builder) -> Track:
    track = out.add(Track(_name(found), _text(found, "ordinate_axis_units_lab").replace("s\ufffd", "s²")))
    count, step = found["num_pts"], found["abscissa_inc"]
    out.append(track, found["data"][:count])
    unit, name = _abscissa(found)
    if found["abscissa_spacing"]:
        rounding = 10.0 ** (Decimal(step).adjusted() - 5)  # It is written with six digits.
        track.axis = Axis(unit, name, step, rounding, found["abscissa_min"])
    else:
        track.axis, values = out.add_axis(name, unit)
        out.append(values, found["x"][:count])
    if not (unit or name or found["func_type"] == _TIME_RESPONSE):
        out.note("assumed_rate", names=[track.name or f"column {track.column}"], step_s=step)
    return track


def _apply_units(track: Track, found: DataSet, system: DataSet, out: Builder) -> None:
    """Convert a channel with no unit of its own from the file's system of units to SI."""
    name, rotates = track.name or f"column_{track.column}", abs(found["rsp_dir"]) > 3
    if rotates or found["ordinate_spec_data_type"] not in _SI_UNITS:
        if not track.unit and (system["length"], system["force"]) != (1, 1):
            out.note("unscaled", name, scaling=f"the system of units '{system['units_description']}'")
        return
    unit, length, force = _SI_UNITS[found["ordinate_spec_data_type"]]
    per_si = system["length"] ** length * system["force"] ** force
    if not track.unit:
        track.unit, track.scale = unit, 1 / per_si
    elif per_si != 1 and track.unit.replace("²", "2").replace("^", "") == unit.replace("^", ""):
        out.note("unit_conflict", name, unit=track.unit, system=system["units_description"])


def _name_by_place(places: dict[Track, tuple[int, int]]) -> None:
    """Add the node and direction, as in ``head:3:+Z``, where a name alone would be ambiguous or hide a sign."""
    shared = defaultdict(set)
    for track, place in places.items():
        shared[track.name].add(place)
    for track, (node, direction) in places.items():
        others = shared[track.name]
        if len(others) > 1 or direction < 0:
            parts = [track.name, str(node) if not track.name or len({n for n, _ in others}) > 1 else ""]
            if 0 < abs(direction) < len(_DIRECTIONS):
                parts.append(("+" if direction > 0 else "-") + _DIRECTIONS[abs(direction)])
            track.name = ":".join(filter(None, parts))


def _name(found: DataSet) -> str:
    """The measuring point, else the set's title."""
    return _text(found, "rsp_ent_name") or _text(found, "id1")


def _text(found: DataSet, key: str) -> str:
    text = str(found.get(key) or "").strip()
    return "" if text == "NONE" else text
