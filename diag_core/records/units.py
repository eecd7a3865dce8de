"""Units as instruments spell them, and the one unit in which each quantity is used."""

import math
import re
from unicodedata import normalize

from diag_core.records.limits import MAX_NAME

_FACTORS: dict[str, dict[str, float]] = {
    "s": {
        **dict.fromkeys(
            ["s", "sec", "secs", "second", "seconds", "sec.", "sek", "с", "сек", "秒", "초"], 1.0
        ),
        **dict.fromkeys(["ms", "msec", "millis", "millisecond", "milliseconds"], 1e-3),
        **dict.fromkeys(["us", "μs", "usec", "μsec", "micros", "microsecond", "microseconds"], 1e-6),
        **dict.fromkeys(["msecs", "msek", "millisec", "millisekunden", "мс", "мсек", "毫秒", "ミリ秒"], 1e-3),
        **dict.fromkeys(["microsec", "mikrosekunden", "мкс", "微秒"], 1e-6),
        **dict.fromkeys(["ns", "nsec", "нс", "nanosecond", "nanoseconds"], 1e-9),
        **dict.fromkeys(["min", "minute", "minutes", "мин"], 60.0),
        **dict.fromkeys(["h", "hr", "hour", "hours"], 3600.0),
        **dict.fromkeys(["day", "days"], 86_400.0),
        "ps": 1e-12,
    },
    "deg": {
        **dict.fromkeys(["deg", "degree", "degrees", "°", "°ca", "degca", "ca", "cad", "°kw"], 1.0),
        **dict.fromkeys(["grad", "gradkw", "degkw", "crankdeg", "degatdc", "°atdc", "град"], 1.0),
        **dict.fromkeys(["°caatdc", "degcaatdc", "cadatdc", "°kwn.ot", "°kwnot"], 1.0),
        **dict.fromkeys(["rad", "radian", "radians"], 180 / math.pi),
    },
    "bar": {
        **dict.fromkeys(["bar", "bars", "bara", "barg", "bar(a)", "bar(g)", "бар"], 1.0),
        **dict.fromkeys(["pa", "pascal", "pascals", "n/m^2", "n/m2", "па"], 1e-5),
        **dict.fromkeys(["mbar", "hpa"], 1e-3),
        **dict.fromkeys(["kpa", "kilopascal", "кпа"], 1e-2),
        **dict.fromkeys(["mpa", "megapascal", "n/mm^2", "n/mm2", "мпа"], 10.0),
        **dict.fromkeys(["psi", "psia", "psig"], 0.0689475729316836),
        **dict.fromkeys(["kgf/cm^2", "kgf/cm2", "kg/cm^2", "kg/cm2"], 0.980665),
        "μpa": 1e-11,
        "atm": 1.01325,
    },
    "mm": {
        **dict.fromkeys(["mm", "millimetre", "millimetres", "millimeter", "millimeters", "мм"], 1.0),
        **dict.fromkeys(["m", "metre", "metres", "meter", "meters"], 1000.0),
        **dict.fromkeys(["um", "μm", "micron"], 1e-3),
        **dict.fromkeys(["in", "inch", "inches"], 25.4),
        **dict.fromkeys(["mil", "thou"], 0.0254),
        "cm": 10.0,
    },
    "rpm": {
        **dict.fromkeys(
            ["rpm", "1/min", "min^-1", "min-1", "r/min", "rev/min", "u/min", "tr/min", "об/мин"], 1.0
        ),
        **dict.fromkeys(["hz", "rps", "1/s", "r/s", "rev/s"], 60.0),
        **dict.fromkeys(["deg/s", "°/s"], 1 / 6),
        "rad/s": 30 / math.pi,
    },
    "Hz": {
        **dict.fromkeys(["hz", "s/s", "sa/s", "sps", "гц"], 1.0),
        **dict.fromkeys(["khz", "ks/s", "ksa/s", "ksps"], 1e3),
        **dict.fromkeys(["mhz", "ms/s", "msa/s", "msps"], 1e6),
        **dict.fromkeys(["ghz", "gs/s", "gsa/s"], 1e9),
    },
    "V": {
        **dict.fromkeys(["v", "volt", "volts", "в"], 1.0),
        **dict.fromkeys(["mv", "millivolt", "millivolts", "мв"], 1e-3),
        **dict.fromkeys(["uv", "μv"], 1e-6),
    },
    "m/s^2": {
        **dict.fromkeys(["m/s^2", "m/s2", "m/s/s", "mps2"], 1.0),
        **dict.fromkeys(["mm/s^2", "mm/s2"], 1e-3),
        **dict.fromkeys(["g", "gn", "g's"], 9.80665),
        "mg": 9.80665e-3,
    },
}
_MILLI = {("mPa", "bar"): 1e-8, ("mHz", "Hz"): 1e-3}
"""The only spellings whose case matters: in any other case, these mean mega."""
_OTHERS = {
    *("m/s", "mm/s", "a", "ma", "n", "nm", "%", "db", "°c", "pc"),
    *("counts", "-", "sequence", "flag", "bool", "ppm"),
}
_TERM = r"(?:[kMmμunc]?(?:m|g|s|A|V|N|Nm|Pa|W|J|K|l|L)|h|min|rad|deg|°)(?:\^-?\d|(?<=[ms])[23])?"
_COMPOUND = re.compile(rf"(?=..){_TERM}(?:[/*·]{_TERM}){{0,3}}")
"""Any other SI unit, such as kN or μm/m. A single letter is likelier to be a name."""
_BRACKETED = re.compile(r"(.*?)[\s_,/]*(?:[\[［【](.*)[\]］】]|[(（](.*)[)）])")


def _plain(unit: str) -> str:
    """A unit without spaces, superscripts, full-width letters or the date of ``seconds since 1970``."""
    unit = unit.partition(" since ")[0].strip("[] ").replace("⁻¹", "^-1").replace("º", "°")
    return normalize("NFKC", unit).replace(" ", "")


def factor(unit: str, to: str) -> float | None:
    """What turns ``unit`` into ``to`` (s, deg, bar, mm, rpm, Hz, V or m/s^2); None for another quantity."""
    unit = _plain(unit)
    return _MILLI.get((unit, to)) or _FACTORS[to].get(unit.casefold())


def is_unit(text: str) -> bool:
    unit = _plain(text)
    listed = any(unit.casefold() in table for table in (_OTHERS, *_FACTORS.values()))
    return listed or bool(_COMPOUND.fullmatch(unit))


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
    last = re.split(r"[\s_/.,，-]+|^time", name.strip(), flags=re.IGNORECASE)[-1]
    return last if factor(last, to) else ""


def bracketed(name: str) -> str:
    """The words in brackets that end a name, which may be a unit that `split_unit` does not know."""
    match = _BRACKETED.fullmatch(name.strip())
    words = (match[2] or match[3] or "").strip() if match else ""
    return "" if words.isdigit() else words
