"""A record's conditions, which are text, as the numbers that its engine and its analysis take from them."""

import re
from collections.abc import Mapping

from diag_core.engine.spec import Engine, Valves
from diag_core.errors import CrankscopeError

_LISTS = ("firing_order", "firing_angles_deg", "rpm_range")
_TIMING = tuple(key for key in Valves.model_fields if key.endswith("_deg"))
_NUMBER = re.compile(r"([+-]?(?:\d+[.,]?\d*|[.,]\d+)(?:e[+-]?\d+)?)\s*(.*)")
_GROUPED = re.compile(r"[1-9]\d?[.,]\d{3}")
_UNITS = {"compression_ratio": (":1",), "rpm": ("rpm", "1/min"), "deg": ("deg", "°"), "s": ("g/s",)}
"""What may follow a number, by the end of its key, where that is not just the end of the key."""


def condition_number(conditions: Mapping[str, str], key: str) -> float | None:
    """The number in a condition. It may have a decimal comma, and be followed by the unit that its key names.

    Parameters
    ----------
    conditions : mapping of str to str
        A record's conditions.
    key : str
        Such as ``torque_nm``.

    Returns
    -------
    float or None
        None if the condition is absent or has no digit, such as "n/a" or "idle".

    Raises
    ------
    CrankscopeError
        If it has digits but is not one number in that unit.

    Examples
    --------
    >>> condition_number({"compression_ratio": "13,5:1"}, "compression_ratio")
    13.5
    """
    conditions = _by_key(conditions)
    cell = conditions.get(key, "").strip().casefold().replace("\N{MINUS SIGN}", "-")
    if not re.search(r"\d", cell):
        return None
    unit = key.rpartition("_")[2]
    match = _NUMBER.fullmatch(cell)
    if not match or match[2].replace(" ", "") not in ("", *_UNITS.get(key, _UNITS.get(unit, (unit,)))):
        raise CrankscopeError(f"the condition {key} is '{conditions[key]}'", "Give one number")
    thousands = key == "rpm" and _GROUPED.fullmatch(match[1])
    return float(re.sub("[.,]", "" if thousands else ".", match[1]))


def _by_key(conditions: Mapping[str, str]) -> dict[str, str]:
    """With each name spelt as a key, so that a column "Compression ratio" is ``compression_ratio``."""
    return {"_".join(name.casefold().split()): cell for name, cell in conditions.items()}


def engine_under(engine: Engine, conditions: Mapping[str, str]) -> Engine:
    """``engine`` with each of its keys, and each valve angle, that a condition of the same name gives."""
    conditions, changes = _by_key(conditions), dict[str, object]()
    for key in conditions.keys() & Engine.model_fields.keys() - {"valves"}:
        if key in _LISTS:
            changes[key] = [float(number) for number in re.findall(r"\d+\.?\d*", conditions[key])] or None
        else:
            changes[key] = condition_number(conditions, key)
    timing = {key: angle for key in _TIMING if (angle := condition_number(conditions, key)) is not None}
    given = {key: value for key, value in changes.items() if value is not None}
    try:
        valves = {"valves": engine.valves.changed(**timing)} if timing else {}
        return engine.changed(**given, **valves) if given or timing else engine
    except CrankscopeError as error:
        raise CrankscopeError(
            f"with its conditions ({', '.join(sorted([*given, *timing]))}), {error.cause}",
            f"{error.remedy}. A condition that is named like a key of [engine] sets it: correct or rename it",
        ) from error
