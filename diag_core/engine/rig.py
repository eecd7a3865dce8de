"""The rig file: an engine and how each of its channels was wired, in TOML."""

from pathlib import Path
from typing import Any, Literal, Self, get_args

from pydantic import (
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from diag_core.engine.schema import Table, parse_toml
from diag_core.engine.spec import Engine, Valve
from diag_core.errors import CrankscopeError, about, suggest
from diag_core.files import read_text, replacing

Role = Literal[
    "vibration", "sound", "pressure", "crank", "cam", "speed", "valve_lift", "time", "angle",
    "ignition", "injection", "current",
]  # fmt: skip
ROLES: tuple[Role, ...] = get_args(Role)
SPEED_OF_SOUND_M_S = 343.0

_ONLY_FOR: dict[str, tuple[Role, ...]] = {
    "teeth": ("crank", "cam"),
    "missing": ("crank",),
    "missing_at": ("crank",),
    "tooth_angles_deg": ("crank", "cam"),
    "tdc_after_mark_deg": ("crank", "cam"),
    "edges": ("crank", "cam"),
    "firing_tdc_deg": ("angle",),
    "distance_m": ("sound",),
    "valve": ("valve_lift",),
}

FORMAT_VERSION = 1
MAX_BYTES = 5_000_000


class ChannelSpec(Table):
    """One ``[[channel]]`` of a rig file. docs/reference/rig-file.md gives the meaning of each key."""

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
    tooth_angles_deg: tuple[float, ...] | None = Field(default=None, min_length=1, max_length=1000)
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
        if self.tooth_angles_deg is not None:
            self._check_tooth_angles(self.tooth_angles_deg)
        elif self.role == "crank":
            self._check_teeth()
        return self

    def _check_tooth_angles(self, angles: tuple[float, ...]) -> None:
        turn_deg = 360 if self.role == "crank" else 720
        if self.missing or self.missing_at or self.teeth not in (None, len(angles)):
            self._refuse("has tooth_angles_deg as well as teeth or missing teeth", "Keep one of them")
        if 0 not in angles or len({angle % turn_deg for angle in angles}) < len(angles):
            self._refuse(
                "has no tooth at 0, or two at one place, in tooth_angles_deg",
                "List each tooth once, in crank degrees after the mark, which is the tooth at 0",
            )
        if max(angles) - min(angles) >= turn_deg:
            self._refuse(
                f"has tooth_angles_deg that span {turn_deg}° or more",
                "List the teeth of one turn of the wheel",
            )

    def _check_teeth(self) -> None:
        if self.teeth is None:
            self._refuse(
                "has no teeth",
                "Give its positions a revolution (1 for a pulse, 60 for a 60-2 wheel), or tooth_angles_deg",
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
    def positions(self) -> int:
        """A crank or cam wheel's teeth in one turn, with any missing ones. 1 where the rig gives none."""
        return self.teeth or len(self.tooth_angles_deg or (0,))

    @property
    def has_mark(self) -> bool:
        """Whether a crank signal has a tooth that stands out, from which TDC can be measured."""
        return bool(self.teeth == 1 or self.missing or self.missing_at or self.tooth_angles_deg)

    @property
    def delay_s(self) -> float | None:
        """Travel time from the engine to the sensor, or None where the rig gives none."""
        if self.distance_m is not None:
            return self.distance_m / SPEED_OF_SOUND_M_S
        return None if self.delay_ms is None else self.delay_ms / 1000


class Rig(Table):
    """An engine and its channels, described once for all the records taken that way.

    Read one with `load_rig`. It is immutable: ``rig.changed(rate_hz=48_000)`` gives a validated copy.

    Attributes
    ----------
    rate_hz : float or None
        The sample rate, for files that do not state their own.
    step_deg : float or None
        The crank angle between samples, for files that were clocked by an encoder.
    tdc_after_start_deg : float or None
        In such a file, the angle from the first sample to a TDC of cylinder 1.
    engine : Engine
        Cylinders, firing order, geometry and valve timing.
    channel : tuple of ChannelSpec
        Each channel's role, unit and wiring.

    Examples
    --------
    >>> import crankscope as cs
    >>> cs.Rig.parse({"engine": {"cylinders": 4}, "channel": [{"name": "mic", "role": "sound"}]})
    <Rig: 4-cylinder 4-stroke; mic (sound)>
    """

    model_config = ConfigDict(title="at the top of the file, above [engine]")

    rate_hz: PositiveFloat | None = None
    step_deg: float | None = Field(default=None, ge=0.01, le=10)
    tdc_after_start_deg: float | None = None
    engine: Engine
    channel: tuple[ChannelSpec, ...] = ()

    def __repr__(self) -> str:
        channels = ", ".join(f"{spec.key} ({spec.role})" for spec in self.channel) or "no channels"
        return f"<Rig: {self.engine.cylinders}-cylinder {self.engine.strokes}-stroke; {channels}>"

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        keys = [spec.key.casefold() for spec in self.channel]
        for spec in self.channel:
            if keys.count(spec.key.casefold()) > 1:
                raise CrankscopeError(f"channel '{spec.key}' is listed twice", "List each channel once")
            if spec.cylinder is not None:
                self.engine.check_cylinder(spec.cylinder, f"the cylinder of channel '{spec.key}'")
        for role in ("time", "angle"):
            if sum(spec.role == role for spec in self.channel) > 1:
                raise CrankscopeError(f"several channels have the role '{role}'", "Keep it on one of them")
        if self.step_deg and (self.rate_hz or any(spec.role == "angle" for spec in self.channel)):
            raise CrankscopeError(
                f"the rig has both step_deg and {'rate_hz' if self.rate_hz else 'an angle channel'}",
                "Keep step_deg only for samples that an encoder clocked, with no column of angles",
            )
        if self.tdc_after_start_deg is not None and not self.step_deg:
            raise CrankscopeError(
                "the rig has tdc_after_start_deg but no step_deg", "Add the crank angle between samples"
            )
        return self

    @property
    def in_angle(self) -> bool:
        """Whether its records are sampled in crank angle: they have an angle column, or an encoder clocked them."""
        return self.step_deg is not None or any(spec.role == "angle" for spec in self.channel)


def parse_rig(text: str) -> Rig:
    """The rig that TOML ``text`` describes."""
    return Rig.parse(parse_toml(text, FORMAT_VERSION))


def load_rig(path: str | Path) -> Rig:
    """Read and validate a rig file.

    Parameters
    ----------
    path : str or Path
        A TOML file with an ``[engine]`` table and a ``[[channel]]`` table for each channel.

    Returns
    -------
    Rig

    Raises
    ------
    CrankscopeError
        If the file cannot be read, or a key is unknown or impossible. The message names the key.

    Examples
    --------
    >>> import crankscope as cs
    >>> from pathlib import Path
    >>> from tempfile import TemporaryDirectory
    >>> with TemporaryDirectory() as folder:
    ...     path = Path(folder, "rig.toml")
    ...     _ = path.write_text("[engine]\\ncylinders = 4\\nfiring_order = [1, 3, 4, 2]")
    ...     rig = cs.load_rig(path)
    >>> rig.engine.offset_deg(3)
    180.0
    """
    path = Path(path)
    with about(path):
        if path.stat().st_size > MAX_BYTES:
            raise CrankscopeError("this is too large to be a rig file", "Give the TOML file of the rig")
        return parse_rig(read_text(path))


def rig_to_toml(rig: Rig) -> str:
    """The text of a rig file, with what is at its default left out."""
    import tomlkit

    values: dict[str, Any] = rig.model_dump(mode="json", exclude_defaults=True)
    return tomlkit.dumps({"format": FORMAT_VERSION, **values})


def save_rig(rig: Rig, path: str | Path) -> None:
    """Write a rig file."""
    with replacing(Path(path)) as partial:
        partial.write_text(rig_to_toml(rig), encoding="utf-8")
