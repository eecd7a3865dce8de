"""Units as instruments spell them, and the one unit in which each quantity is used."""

import math
import re

from diag_core.records.limits import MAX_NAME

_FACTORS: dict[str, dict[str, float]] = {
    "s": {
        **dict.fromkeys(["s", "sec", "secs", "second", "seconds"], 1.0),
        **dict.fromkeys(["ms", "msec", "millis", "millisecond", "milliseconds"], 1e-3),
        **dict.fromkeys(["us", "μs", "usec", "μsec", "micros", "microsecond", "microseconds"], 1e-6),
        **dict.fromkeys(["ns", "nanosecond", "nanoseconds"], 1e-9),
        **dict.fromkeys(["min", "minute", "minutes"], 60.0),
        "ps": 1e-12,
        "h": 3600.0,
    },
    "deg": {
        **dict.fromkeys(["deg", "degree", "degrees", "°", "°ca", "degca", "ca", "cad", "°kw"], 1.0),
        **dict.fromkeys(["rad", "radian", "radians"], 180 / math.pi),
    },
    "bar": {
        **dict.fromkeys(["bar", "bars", "bara", "barg", "bar(a)", "bar(g)"], 1.0),
        **dict.fromkeys(["pa", "pascal", "pascals", "n/m^2", "n/m2"], 1e-5),
        **dict.fromkeys(["mbar", "hpa"], 1e-3),
        **dict.fromkeys(["kpa", "kilopascal"], 1e-2),
        **dict.fromkeys(["mpa", "megapascal", "n/mm^2", "n/mm2"], 10.0),
        **dict.fromkeys(["psi", "psia", "psig"], 0.0689475729316836),
        **dict.fromkeys(["kgf/cm^2", "kgf/cm2", "kg/cm^2", "kg/cm2"], 0.980665),
        "atm": 1.01325,
    },
    "mm": {
        **dict.fromkeys(["mm", "millimetre", "millimetres", "millimeter", "millimeters"], 1.0),
        **dict.fromkeys(["m", "metre", "metres", "meter", "meters"], 1000.0),
        **dict.fromkeys(["um", "μm", "micron"], 1e-3),
        **dict.fromkeys(["in", "inch", "inches"], 25.4),
        **dict.fromkeys(["mil", "thou"], 0.0254),
        "cm": 10.0,
    },
    "rpm": {
        **dict.fromkeys(["rpm", "1/min", "min^-1", "min-1", "r/min", "rev/min", "u/min", "tr/min"], 1.0),
        **dict.fromkeys(["hz", "rps", "1/s", "r/s", "rev/s"], 60.0),
        **dict.fromkeys(["deg/s", "°/s"], 1 / 6),
        "rad/s": 30 / math.pi,
    },
    "Hz": {
        **dict.fromkeys(["hz", "s/s", "sa/s", "sps"], 1.0),
        **dict.fromkeys(["khz", "ks/s", "ksa/s", "ksps"], 1e3),
        **dict.fromkeys(["mhz", "ms/s", "msa/s", "msps"], 1e6),
        **dict.fromkeys(["ghz", "gs/s", "gsa/s"], 1e9),
    },
    "V": {**dict.fromkeys(["v", "volt", "volts"], 1.0), "mv": 1e-3},
}
_OTHERS = {
    "g",
    "m/s^2",
    "m/s2",
    "m/s",
    "mm/s",
    "a",
    "ma",
    "n",
    "nm",
    "%",
    "db",
    "counts",
    "-",
    "°c",
    "pc",
    "sequence",
}
_BRACKETED = re.compile(r"(.*?)[\s_,/]*(?:\[(.*)\]|\((.*)\))")


def _plain(unit: str) -> str:
    return unit.casefold().replace(" ", "").replace("²", "^2").replace("⁻¹", "^-1")


def factor(unit: str, to: str) -> float | None:
    """What turns ``unit`` into ``to`` (s, deg, bar, mm, rpm, Hz or V), or None if it is another quantity."""
    return _FACTORS[to].get(_plain(unit))


def is_unit(text: str) -> bool:
    return _plain(text) in _OTHERS or any(_plain(text) in table for table in _FACTORS.values())


def split_unit(heading: str) -> tuple[str, str]:
    """The name and unit in a heading such as ``Time [ms]``, ``p (bar)`` or ``C1 in V``."""
    heading = heading.strip()[:MAX_NAME]
    match = _BRACKETED.fullmatch(heading)
    if match and (not match[2].isdigit() if match[2] is not None else is_unit(match[3]) or "/" in match[3]):
        return match[1], (match[2] or match[3] or "").strip()
    name, word, unit = f" {heading}".rpartition(" in ")
    return (name.strip(), unit) if word and is_unit(unit) else (heading, "")


def unit_in_name(name: str, to: str) -> str:
    """The unit that ends a name such as ``time_ms``, if it is one that turns into ``to``."""
    last = re.split(r"[\s_/.]+|^time", name.strip(), flags=re.IGNORECASE)[-1]
    return last if factor(last, to) else ""
