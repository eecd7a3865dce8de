"""A record's sample rate: from a column of times, or from the settings in a file's header.

Times and steps are usually rounded when they are written, so the rate is taken as the simplest one that
the rounding allows.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal

import numpy as np

from diag_core.errors import CrankscopeError
from diag_core.records.axis import Axis
from diag_core.records.limits import MAX_NAME
from diag_core.records.record import Samples
from diag_core.records.samples import Elapsed, slices
from diag_core.records.units import factor, split_unit

JITTER_STEPS = 0.1
"""Times are even if, rounding aside, none is further than this part of a step from its place."""
_SLICE = 2**15
_CORRECT = "Correct them, or give rate_hz in the rig file"
_STANDARD_HZ = np.array(
    sorted(
        {base * 2.0**power for base in (1, 100, 1000, 3000, 11025) for power in range(21)}
        | {base * 10.0**power for base in (1, 2, 2.5, 4, 5) for power in range(-3, 11)}
    )
)


@dataclass(frozen=True)
class Clock:
    rate_hz: float
    """Where the steps are uneven, the rate with gaps left out."""
    even: bool


def measure_clock(times: Samples, unit_s: float = 1.0) -> Clock:
    """The rate of a column of times, and whether it is even to within its rounding."""
    count = len(times)
    elapsed = Elapsed(times, times[:1].item())
    span = elapsed[-1:].item()
    if count < 2 or not span > 0:
        raise CrankscopeError("the times do not rise", "Give the role 'time' to the column of sample times")
    if not is_possible(span * unit_s):
        raise CrankscopeError(f"the times span {span * unit_s:.3g} s", _CORRECT)
    step = span / (count - 1)
    worst_error, tilt, misfits, even = 0.0, 0.0, 0, True
    numbers = np.arange(min(count, _SLICE + 1), dtype=np.float64)
    places = numbers * step
    for part in slices(count - 1, _SLICE):
        raw = times[part.start : part.stop + 1]
        errors = Elapsed(raw, elapsed.origin)[:]
        errors -= places[: len(raw)]
        errors -= part.start * step
        furthest = max(errors.max(), -errors.min())
        worst_error = max(worst_error, furthest)
        tilt += errors @ numbers[: len(raw)] + errors.sum() * (part.start - (count - 1) / 2)
        if not furthest <= JITTER_STEPS * step:
            steps = np.diff(Elapsed(raw, elapsed.origin)[:])
            _check_rising(steps, part.start)
            # Rounding at either end of the record tilts the line that the errors are measured from.
            rounding = max(_rounding(raw), _rounding(times[:4096]), _rounding(times[-4096:]))
            even = even and furthest <= JITTER_STEPS * step + 1.01 * rounding
            misfits += int((np.abs(steps / step - 1) > 0.75).sum()) if rounding < 1.01 * step else 0
    # Where times are rounded to the step itself, rounding makes many odd steps, and lost samples only a few.
    if not even or 0 < misfits < max(4, count / 500):
        return Clock(_nominal_rate(1 / (_ordinary_step(elapsed, step) * unit_s), 1e-5), even=False)
    if worst_error > max(2 * step, 0.02 * span):
        raise CrankscopeError(
            "the times are rounded too coarsely to give a rate", "Give rate_hz at the top of the rig file"
        )
    step += tilt / (count * (count**2 - 1) / 12)
    return Clock(_nominal_rate(1 / (step * unit_s), worst_error / span + 1e-9), even=True)


def rate_from_step(step_s: float, rounding_s: float = 0.0) -> float:
    """The rate of a step that was written to the nearest ``rounding_s``: 1,024 Hz for 0.000977 s."""
    return _nominal_rate(1 / step_s, max(0.505 * rounding_s / step_s, 1e-12))


def is_possible(rate_hz: float) -> bool:
    """Whether this could be a sample rate, or a time in seconds. A value outside this range comes from damage."""
    return 1e-13 < rate_hz < 1e13


def is_standard_rate(rate_hz: float, tolerance: float = 0.0) -> bool:
    """Whether instruments offer this rate, so that it was not derived from a rounded step."""
    return bool(np.abs(rate_hz / _STANDARD_HZ - 1).min() <= tolerance)


def _nominal_rate(rate_hz: float, tolerance: float) -> float:
    """The simplest rate that an instrument could be set to, within a relative ``tolerance`` of ``rate_hz``."""
    if not is_possible(rate_hz):
        raise CrankscopeError(f"the times give a rate of {rate_hz:.3g} Hz", _CORRECT)
    usual = float(_STANDARD_HZ[np.abs(_STANDARD_HZ - rate_hz).argmin()])
    if abs(usual - rate_hz) <= tolerance * usual:
        return usual
    for digits in range(12):
        for simple in (float(f"{rate_hz:.{digits}e}"), 1 / float(f"{1 / rate_hz:.{digits}e}")):
            if abs(simple - rate_hz) <= min(tolerance, 1e-4) * rate_hz:
                return simple
    return rate_hz


def _rounding(times: np.ndarray) -> float:
    """How coarsely the largest of ``times`` were written: a power of ten, or the spacing of a float."""
    values = (times[-256:] if abs(times[-1]) >= abs(times[0]) else times[:256]).astype(np.float64)
    largest = np.abs(values).max()
    if not 0 < largest < np.inf:
        return 0.0
    decade = int(np.floor(np.log10(largest)))
    values = values[np.abs(values) >= 10.0**decade]
    single = values.astype(np.float32)
    were_single = np.allclose(single, values, rtol=1e-9, atol=0) or np.array_equal(
        single.astype(str).astype(np.float64), values
    )
    spacing = float(np.spacing(np.float32(largest) if were_single else largest))
    longest_step = float(np.diff(times.astype(np.float64)).max())
    for power in range(decade, int(np.log10(np.spacing(largest))), -1):
        multiples = values / 10.0**power
        if 10.0**power < 1.5 * longest_step and np.abs(multiples - multiples.round()).max() < 0.02:
            return 10.0**power + spacing
    return spacing


def _check_rising(steps: np.ndarray, start: int) -> None:
    wrong = np.flatnonzero(~(steps >= 0))
    if wrong.size:
        fault = "is missing" if np.isnan(steps[wrong[0]]) else "runs backwards"
        raise CrankscopeError(
            f"the time {fault} at sample {start + wrong[0] + 2:,}",
            "Export one continuous recording a file, or give rate_hz in the rig file",
        )


def _ordinary_step(elapsed: Elapsed, mean_step: float) -> float:
    """The mean step with gaps left out, from stretches all along the record."""
    starts = np.unique(np.linspace(0, max(len(elapsed) - 2**14, 0), 8).astype(int))
    steps = np.concatenate([np.diff(elapsed[start : start + 2**14]) for start in starts])
    median = np.median(steps[steps > 0]) if steps.any() else mean_step
    return float(steps[steps < 1.75 * median].mean()) or mean_step


_RATE = re.compile(
    r"(sampl(e|ing)|samp|scan|acquisition|acq|frame)(rate|freq|frequency)|abtast(rate|frequenz)"
    r"|fs|sr|srate|sfreq|fsamp(le)?|samplesper(second|sec)|ratehz"
)
_STEP = re.compile(
    r"(sampl(e|ing)|time|[txh]|wf)(interval|period|step|increment|inc|resolution|delta)"
    r"|increment|dt|delta[tx]|sampletime|abtastintervall"
)
_AXIS_STEP = re.compile(r"(xaxis|[xh]|wf)(interval|step|increment|inc|resolution|delta)|increment|d(elta)?x")
"""The steps whose name does not say that they are times."""
_AXIS_UNIT = re.compile(r"(xaxis|[xh]|horizontal|abscissa|wfx)units?(string|label)?")
_DECIMAL_COMMA = re.compile(r"(?![1-9]\d{0,2},\d{3}(?!\d))\d+,\d+([eE][+-]?\d+)?[^\d,.]*")
"""A number whose comma cannot mark thousands."""
_COUNT = re.compile(r"numberof(datapoints|points|samples)|recordlength|xaxissize|points")
_QUANTITY = re.compile(r"(?:\w+:)?\s*\+?(\d*\.?\d+(?:[eE][+-]?\d+)?)\.?\s*([^\d\s,][^\s]*)?")


def normalise_name(name: str) -> str:
    """A name without its case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", name.casefold())


def header_rate_hz(settings: Iterable[tuple[str, object]]) -> float | None:
    """The sample rate in some (name, value) settings, or None if they give none or contradict each other.

    A step outranks a rate, because an oscilloscope states the rate of its converter but may save fewer points.
    """
    rates, steps = set(), set()
    settings = list(settings)
    units = {normalise_name(name): value for name, value in settings if "unit" in name.casefold()}
    time_unit = units.get("timeunit") or units.get("timeunits")
    for name, value in settings:
        if units and (
            unit := units.get(f"{normalise_name(name)}unit") or units.get(f"{normalise_name(name)}units")
        ):
            name = f"{name} [{unit}]"
        elif time_unit and _STEP.fullmatch(normalise_name(name)):
            name = f"{name} [{time_unit}]"
        if (found := _quantity(name, value, _RATE, "Hz")) is not None:
            rates.add(found[0])
        elif (found := _quantity(name, value, _STEP, "s")) is not None:
            steps.add(rate_from_step(*found))
    agreed = {rate for rate in rates if all(abs(rate / other - 1) < 0.02 for other in steps)} or steps
    return agreed.pop() if len(agreed) == 1 else None


def header_axis(settings: Iterable[tuple[str, object]]) -> Axis | None:
    """The axis in some (name, value) settings, if they name its unit: ``X-Axis unit`` and ``X-Axis delta``."""
    named = [(normalise_name(name), value) for name, value in settings]
    units = (value.split() for name, value in named if isinstance(value, str) and _AXIS_UNIT.fullmatch(name))
    if not (unit := next(filter(None, units), None)):
        return None
    steps = (_number(value) for name, value in named if _AXIS_STEP.fullmatch(name))
    step, rounding, _ = next((found for found in steps if found and not found[2]), (None, 0.0, ""))
    axis = Axis(unit[0].strip("[]()"), step=step, rounding=rounding)
    return (
        axis if step or axis.quantity != "unknown" else None
    )  # "X unit: g" is that of a sensor's X direction.


def header_sample_count(settings: Iterable[tuple[str, str]]) -> int:
    """How many samples the settings declare; 0 if they do not say."""
    counts = (value.rpartition(":")[2] for name, value in settings if _COUNT.fullmatch(normalise_name(name)))
    return next((int(count) for count in counts if count.isdecimal()), 0)


def _quantity(name: str, value: object, names: re.Pattern[str], to: str) -> tuple[float, float] | None:
    """A setting's value in the unit ``to``, and what it was rounded to, if it has one of ``names``."""
    name, unit = split_unit(name.strip(" :="))
    stem, _, last = re.sub(r"[\s_]+", " ", name).rpartition(" ")
    if not names.fullmatch(normalise_name(name)):
        name, unit = stem, last
    if not names.fullmatch(normalise_name(name)):
        return None
    if (found := _number(value)) is None:
        return None
    number, rounding, own_unit = found
    scale = factor((own_unit or unit).strip("[]()") or to, to)
    if scale is None or not is_possible(number * scale):
        return None
    return number * scale, rounding * scale


def _number(value: object) -> tuple[float, float, str] | None:
    """A setting's number, what it was rounded to, and any unit that follows it."""
    if isinstance(value, int | float):
        return value, 2e-7 * value, ""
    text = value.strip()[:MAX_NAME] if isinstance(value, str) else ""
    match = _QUANTITY.fullmatch(text.replace(",", ".") if _DECIMAL_COMMA.fullmatch(text) else text)
    if match is None:
        return None
    number = Decimal(match[1])
    # A value of one digit, such as 0.0003, is taken as exact. A longer one may have been rounded.
    rounded = len(number.normalize().as_tuple().digits) > 1
    return float(number), 10.0 ** int(number.as_tuple().exponent) if rounded else 0.0, match[2] or ""


def bare_rate_hz(value: object) -> float | None:
    """A setting called just ``rate`` may be a shaft speed, so only a usual sample rate from 8 kHz counts."""
    return (
        float(value) if isinstance(value, int | float) and value >= 8000 and is_standard_rate(value) else None
    )
