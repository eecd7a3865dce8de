"""The choices in a combustion analysis."""

from dataclasses import dataclass
from typing import Literal, get_args

from diag_core.errors import CrankscopeError, check_range, suggest

Pegging = Literal["auto", "polytropic", "intake", "none"]
PEGGINGS: tuple[Pegging, ...] = get_args(Pegging)
GAMMA_LIMITS = (1.1, 1.7)
INTAKE_LIMITS_BAR = (0.05, 10.0)


@dataclass(frozen=True)
class CombustionSettings:
    pegging: Pegging = "auto"
    """How each cycle gets its absolute level. ``auto`` keeps a table that is already pegged, fits the
    compression stroke where the rig allows, and else takes ``intake``."""
    intake_bar: float = 1.0
    """The absolute pressure at the end of the intake stroke, for ``intake`` pegging."""
    gamma: float | None = None
    """The ratio of specific heats for the heat release. By default the compression's measured exponent."""
    knock_band_hz: tuple[float, float] | None = None
    """By default from below the chamber's first resonance, which the bore sets, to 25 kHz."""

    def __post_init__(self) -> None:
        if self.pegging not in PEGGINGS:
            raise CrankscopeError(f"there is no pegging '{self.pegging}'", suggest(self.pegging, PEGGINGS))
        check_range("the intake pressure in bar", self.intake_bar, *INTAKE_LIMITS_BAR)
        if self.gamma is not None:
            check_range("gamma", self.gamma, *GAMMA_LIMITS)
