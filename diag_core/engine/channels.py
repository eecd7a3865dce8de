"""How one channel of a record was wired."""

from typing import Any, Literal, Self, get_args

from pydantic import ConfigDict, Field, NonNegativeInt, PositiveInt, field_validator, model_validator

from diag_core.engine.schema import Table
from diag_core.engine.spec import Valve
from diag_core.errors import CrankscopeError, suggest

Role = Literal["vibration", "sound", "pressure", "crank", "cam", "speed", "valve_lift", "time", "angle"]
ROLES: tuple[Role, ...] = get_args(Role)
SPEED_OF_SOUND_M_S = 343.0

_ONLY_FOR: dict[str, tuple[Role, ...]] = {
    "teeth": ("crank", "cam"),
    "missing": ("crank",),
    "missing_at": ("crank",),
    "tdc_after_mark_deg": ("crank", "cam"),
    "edges": ("crank", "cam"),
    "firing_tdc_deg": ("angle",),
    "distance_m": ("sound",),
    "valve": ("valve_lift",),
}


class ChannelSpec(Table):
    """One ``[[channel]]`` of a rig file. docs/rig-file.md gives the meaning of each key."""

    model_config = ConfigDict(title="under [[channel]]")

    name: str | None = Field(default=None, min_length=1)
    column: PositiveInt | None = None
    cycle_columns: tuple[PositiveInt, PositiveInt] | None = None
    role: Role
    cylinder: int | None = None
    unit: str | None = None
    scale: float = 1.0
    offset: float = 0.0
    delay_ms: float | None = None
    distance_m: float | None = Field(default=None, ge=0)
    teeth: int | None = Field(default=None, ge=1, le=100_000)
    missing: NonNegativeInt = 0
    missing_at: tuple[NonNegativeInt, ...] | None = None
    tdc_after_mark_deg: float | None = None
    edges: bool = False
    firing_tdc_deg: float | None = None
    valve: Valve | None = None

    @field_validator("role", mode="before")
    @classmethod
    def _known_role(cls, given: Any) -> str:
        role = str(given).strip().lower()
        if role not in ROLES:
            raise CrankscopeError(f"unknown role '{given}'", suggest(role, ROLES))
        return role

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.name is None and self.column is None and self.cycle_columns is None:
            raise CrankscopeError(f"a {self.role} channel has no name or column", "Give one of them")
        for key, roles in _ONLY_FOR.items():
            if self.role not in roles and getattr(self, key) != ChannelSpec.model_fields[key].default:
                self._refuse(
                    f"is a {self.role} channel but has {key}", f"Keep {key} for {' or '.join(roles)}"
                )
        if self.scale == 0:
            self._refuse("has a scale of 0", "Give the units a volt, or leave scale out")
        if self.delay_ms and self.distance_m is not None:
            self._refuse("has both delay_ms and distance_m", "Keep one of them")
        if self.cycle_columns and self.cycle_columns[0] > self.cycle_columns[1]:
            self._refuse(f"has cycle_columns {list(self.cycle_columns)}", "Give [first, last]")
        if self.role == "crank":
            self._check_teeth()
        return self

    def _check_teeth(self) -> None:
        if self.teeth is None:
            self._refuse(
                "has no teeth", "Give its positions a revolution: 1 for a pulse, 60 for a 60-2 wheel"
            )
        elif self.missing and self.missing_at:
            self._refuse("has both missing and missing_at", "Keep one of them")
        elif 2 * (self.missing or len(self.missing_at or ())) >= self.teeth:
            self._refuse(
                f"lacks half or more of its {self.teeth} teeth", "Count the missing ones in teeth too"
            )
        elif self.missing_at and max(self.missing_at) > self.teeth:
            self._refuse(f"has a gap past its {self.teeth} positions", "Correct missing_at")

    def _refuse(self, cause: str, remedy: str) -> None:
        raise CrankscopeError(f"channel '{self.key}' {cause}", remedy)

    @property
    def key(self) -> str:
        """What results call this channel: its name, else ``column_N``."""
        return self.name or f"column_{self.cycle_columns[0] if self.cycle_columns else self.column}"

    @property
    def delay_s(self) -> float | None:
        """Travel time from the engine to the sensor, or None where the rig gives none."""
        if self.distance_m is not None:
            return self.distance_m / SPEED_OF_SOUND_M_S
        return None if self.delay_ms is None else self.delay_ms / 1000
