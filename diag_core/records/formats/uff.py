"""Universal File Format data sets 58 and 58b, through pyuff."""

import shutil
import tempfile
from pathlib import Path
from typing import Any

import pyuff

from diag_core.errors import CrankscopeError
from diag_core.records import limits
from diag_core.records.builder import Builder, Track, spectrum_error
from diag_core.records.sample_rate import header_rate_hz
from diag_core.records.units import factor

_GENERAL, _TIME_RESPONSE = 0, 1
_FREQUENCY_AXES = (18, 19, 20)
_END = b"    -1"


def read(path: Path, out: Builder) -> None:
    limits.check_size(path.stat().st_size, limits.MAX_WHOLE_BYTES, "the file")
    with tempfile.TemporaryDirectory() as folder:
        file = pyuff.UFF(str(_closed(path, Path(folder))))
        numbers = [at for at, kind in enumerate(file.get_set_types()) if kind == 58]
        if not numbers:
            raise CrankscopeError("there is no data set 58", "Export the time signals as UFF 58 or 58b")
        spectra, shortest = [], (0, 0)
        for at in numbers:
            out.report(at, file.get_n_sets())
            found = file.read_sets(at)
            if not _is_time_record(found):
                spectra.append(_name(found))
                continue
            track = _add(found, out)
            shortest = max(shortest, (found["num_pts"] - track.length, track.length))
    if not out.tracks:
        raise spectrum_error()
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


def _is_time_record(found: dict[str, Any]) -> bool:
    return (
        found["func_type"] in (_GENERAL, _TIME_RESPONSE)
        and found["data"].dtype.kind != "c"
        and found["abscissa_spec_data_type"] not in _FREQUENCY_AXES
        and not factor(_text(found, "abscissa_axis_units_lab"), "Hz")
    )


def _add(found: dict[str, Any], out: Builder) -> Track:
    x_unit = _text(found, "abscissa_axis_units_lab")
    x_unit = x_unit if factor(x_unit, "s") else "s"
    unit = _text(found, "ordinate_axis_units_lab").replace("s\ufffd", "s²")
    track = out.add(Track(_name(found), unit))
    count = found["num_pts"]
    out.append(track, found["data"][:count])
    if found["abscissa_spacing"]:
        track.rate_hz = header_rate_hz([("dt", f"{found['abscissa_inc']:.5e} {x_unit}")])
        track.start_s = found["abscissa_min"] * (factor(x_unit, "s") or 1)
    else:
        track.times = out.add_times(x_unit)
        out.append(track.times, found["x"][:count])
    return track


def _name(found: dict[str, Any]) -> str:
    """The measuring point, else the set's title."""
    return _text(found, "rsp_ent_name") or _text(found, "id1")


def _text(found: dict[str, Any], key: str) -> str:
    text = str(found.get(key) or "").strip()
    return "" if text == "NONE" else text
