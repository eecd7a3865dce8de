"""What a channel's samples are spaced along. Every reader states this as an `Axis`, and never assumes seconds."""

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from diag_core.errors import CrankscopeError
from diag_core.records.units import factor

if TYPE_CHECKING:
    from diag_core.records.builder import Track

Quantity = Literal["time", "angle", "frequency", "unknown"]

TIME_NAMES = re.compile(
    r"(.*[./])?t(out|_(s|ms|us|ns))?"
    r"|(.*[\W_])?(time(stamps?|s|ms|us)?|date(time|num)|zeit|temps|tiempo|tempo|tijd|tid|czas|čas|aika|время"
    r"|seconds?|millis|micros)([\W_].*)?|.*(时间|時間|時刻|시간).*"
)
ANGLE_NAMES = re.compile(r"(.*[\W_])?((crank)?angle|theta|cad?|deg|(kurbel)?winkel|угол)([\W_].*)?")
FREQUENCY_NAMES = re.compile(
    r"(.*[./])?f(_hz)?|(.*[\W_])?(freqs?|frequenc(y|ies)|frequenz|fréquence|частота)([\W_].*)?"
)


@dataclass(frozen=True)
class Axis:
    """An axis as its file states it: by a ``step``, or by ``values`` from `Builder.add_axis`."""

    unit: str = ""
    name: str = ""
    """Tells the quantity where there is no unit."""
    step: float | None = None
    rounding: float = 0.0
    """How coarsely ``step`` was written."""
    start: float = 0.0
    values: "Track | None" = None

    @property
    def quantity(self) -> Quantity:
        if not self.unit.strip():
            if FREQUENCY_NAMES.fullmatch(self.name.casefold()):
                return "frequency"
            return "time" if not self.name or TIME_NAMES.fullmatch(self.name.casefold()) else "unknown"
        if factor(self.unit, "s"):
            return "time"
        if factor(self.unit, "deg"):
            return "angle"
        is_order = self.unit.strip().casefold() in ("order", "orders", "ord")
        return "frequency" if is_order or factor(self.unit, "Hz") or factor(self.unit, "rpm") else "unknown"

    @property
    def unit_s(self) -> float:
        """How long one unit of a time axis is."""
        return factor(self.unit, "s") or 1.0


def is_called_time(name: str, unit: str) -> bool:
    """Whether a channel's unit, or else its name, says that it is a time."""
    return bool(factor(unit, "s") if unit else TIME_NAMES.fullmatch(name.casefold()))


def pause_s(late_s: float, lasted_s: float, step_s: float, jitter_s: float, drift: float) -> float:
    """The pause before a block of samples that is stamped ``late_s`` after the end of the one before.

    It is 0 where the stamps' ``jitter_s``, or a relative ``drift`` between the two clocks over the earlier
    block's ``lasted_s``, explains the delay.
    """
    return late_s if late_s > max(jitter_s, 2 * step_s, drift * lasted_s) else 0.0


def spectrum_error() -> CrankscopeError:
    return CrankscopeError(
        "this is a spectrum, not a time record", "Export the time signal that it was computed from"
    )
