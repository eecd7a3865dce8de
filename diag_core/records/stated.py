"""Settings that a file states beside its samples, under the many names that they go by."""

import re
from collections.abc import Iterable
from decimal import Decimal

from diag_core.records.clock import is_possible, is_usual, rate_from_step
from diag_core.records.limits import MAX_NAME
from diag_core.records.units import factor, split_unit

_RATE = re.compile(
    r"(sampl(e|ing)|samp|scan|acquisition|acq|frame)(rate|freq|frequency)|abtast(rate|frequenz)"
    r"|fs|sr|srate|sfreq|fsamp(le)?|samplesper(second|sec)|ratehz"
)
_STEP = re.compile(
    r"(sampl(e|ing)|time|[txh]|wf)(interval|period|step|increment|inc|resolution|delta)"
    r"|increment|dt|delta[tx]|sampletime|abtastintervall"
)
_COUNT = re.compile(r"numberof(datapoints|points|samples)|recordlength|points")
_QUANTITY = re.compile(r"(?:\w+:)?\s*\+?(\d*\.?\d+(?:[eE][+-]?\d+)?)\.?\s*([^\d\s,][^\s]*)?")


def plain(name: str) -> str:
    """A name without its case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", name.casefold())


def stated_rate_hz(settings: Iterable[tuple[str, object]]) -> float | None:
    """The sample rate in some (name, value) settings, or None if they give none or contradict each other.

    A step outranks a rate, because an oscilloscope states the rate of its converter but may save fewer points.
    """
    rates, steps = set(), set()
    for name, value in settings:
        if (found := _quantity(name, value, _RATE, "Hz")) is not None:
            rates.add(found[0])
        elif (found := _quantity(name, value, _STEP, "s")) is not None:
            steps.add(rate_from_step(*found))
    agreed = {rate for rate in rates if all(abs(rate / other - 1) < 0.02 for other in steps)} or steps
    return agreed.pop() if len(agreed) == 1 else None


def stated_count(settings: Iterable[tuple[str, str]]) -> int:
    """How many samples the settings declare; 0 if they do not say."""
    counts = (value.rpartition(":")[2] for name, value in settings if _COUNT.fullmatch(plain(name)))
    return next((int(count) for count in counts if count.isdecimal()), 0)


def _quantity(name: str, value: object, names: re.Pattern[str], to: str) -> tuple[float, float] | None:
    """A setting's value in the unit ``to``, and what it was rounded to, if it has one of ``names``."""
    name, unit = split_unit(name.strip(" :="))
    stem, _, last = re.sub(r"[\s_]+", " ", name).rpartition(" ")
    if not names.fullmatch(plain(name)):
        name, unit = stem, last
    if not names.fullmatch(plain(name)):
        return None
    if isinstance(value, str):
        match = _QUANTITY.fullmatch(value.strip()[:MAX_NAME])
        if match is None:
            return None
        number, unit = Decimal(match[1]), match[2] or unit
        # One digit, such as 0.0003, is a setting; more may be the rounding of one.
        rounded = len(number.normalize().as_tuple().digits) > 1
        value, rounding = float(number), 10.0 ** int(number.as_tuple().exponent) if rounded else 0.0
    elif isinstance(value, int | float):
        rounding = 2e-7 * value
    else:
        return None
    scale = factor(unit.strip("[]()") or to, to)
    if scale is None or not is_possible(value * scale):
        return None
    return value * scale, rounding * scale


def bare_rate_hz(value: object) -> float | None:
    """A setting called just ``rate`` may be a shaft speed, so only a usual sample rate from 8 kHz counts."""
    return float(value) if isinstance(value, int | float) and value >= 8000 and is_usual(value) else None
