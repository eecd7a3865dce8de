"""An engine's cylinders, firing order, geometry and valve timing, and some typical engines."""

from typing import Annotated, Literal, Self

from pydantic import ConfigDict, Field, PositiveFloat, model_validator

from diag_core.engine.schema import Table
from diag_core.errors import CrankscopeError, MissingSettingError

Valve = Literal["intake", "exhaust"]
VALVES: tuple[Valve, ...] = ("intake", "exhaust")
LiftTable = Annotated[tuple[tuple[float, float], ...], Field(min_length=3)]


class Valves(Table):
    """Valve timing or lift tables, in each cylinder's own angle."""

    model_config = ConfigDict(title="under [engine.valves]")

    intake_open_deg: float | None = None
    intake_close_deg: float | None = None
    exhaust_open_deg: float | None = None
    exhaust_close_deg: float | None = None
    intake_lift_mm: LiftTable | None = None
    exhaust_lift_mm: LiftTable | None = None

    @model_validator(mode="after")
    def _valves_move(self) -> Self:
        for valve in VALVES:
            table = getattr(self, f"{valve}_lift_mm")
            if table and max(lift for _, lift in table) <= 0:
                raise CrankscopeError(f"'{valve}_lift_mm' never rises above 0", "Give [angle, lift] pairs")
            opens = getattr(self, f"{valve}_open_deg")
            if opens is not None and opens == getattr(self, f"{valve}_close_deg"):
                raise CrankscopeError(
                    f"the {valve} valve opens and closes at {opens:g}°", "Correct one angle"
                )
        return self


class Engine(Table):
    """A piston engine: the ``[engine]`` table of a rig file.

    Only ``cylinders`` is required. An analysis that needs more raises an error that names the missing keys.
    """

    model_config = ConfigDict(title="under [engine]")

    cylinders: int = Field(ge=1, le=32)
    firing_order: tuple[int, ...] | None = None
    firing_angles_deg: tuple[float, ...] | None = None
    reference_cylinder: int = 1
    strokes: Literal[2, 4] = 4
    bore_mm: PositiveFloat | None = None
    stroke_mm: PositiveFloat | None = None
    rod_mm: PositiveFloat | None = None
    pin_offset_mm: float = 0.0
    compression_ratio: float | None = Field(default=None, gt=1)
    rpm_range: tuple[PositiveFloat, PositiveFloat] | None = None
    rpm: PositiveFloat | None = None
    fuel_mj_kg: float | None = Field(default=None, ge=1, le=150)
    valves: Valves = Valves()

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.firing_order is not None and sorted(self.firing_order) != list(self.cylinder_numbers):
            raise CrankscopeError(
                f"firing_order is {list(self.firing_order)}",
                f"List each of the cylinders 1 to {self.cylinders} once",
            )
        self.check_cylinder(self.reference_cylinder, "reference_cylinder")
        if self.rod_mm and self.stroke_mm and self.rod_mm <= self.stroke_mm / 2:
            raise CrankscopeError(
                f"a rod of {self.rod_mm:g} mm cannot turn a stroke of {self.stroke_mm:g} mm",
                "Give rod_mm from centre to centre; it is more than half of stroke_mm",
            )
        if self.rod_mm and self.stroke_mm and abs(self.pin_offset_mm) >= self.rod_mm - self.stroke_mm / 2:
            raise CrankscopeError(
                f"a pin offset of {self.pin_offset_mm:g} mm would lock the crank",
                "Give pin_offset_mm in millimetres; it is far smaller than the stroke",
            )
        if self.rpm_range and self.rpm_range[0] >= self.rpm_range[1]:
            raise CrankscopeError(f"rpm_range is {list(self.rpm_range)}", "Give [lowest, highest]")
        if self.firing_angles_deg is not None:
            self._check_firing_angles(self.firing_angles_deg)
        return self

    def _check_firing_angles(self, angles: tuple[float, ...]) -> None:
        are_intervals = 0 not in angles and sum(angles) == self.cycle_deg
        if (
            len(angles) != self.cylinders
            or list(angles) != sorted(angles)
            or angles[-1] - angles[0] >= self.cycle_deg
            or are_intervals
        ):
            raise CrankscopeError(
                f"firing_angles_deg is {list(angles)}",
                f"Give {self.cylinders} rising angles within one cycle, in firing order and counted from "
                "the first cylinder's firing, such as [0, 315] for a 45° twin",
            )

    def check_cylinder(self, cylinder: int, key: str = "cylinder") -> None:
        """Refuse a cylinder that this engine does not have."""
        if cylinder not in self.cylinder_numbers:
            raise CrankscopeError(f"{key} is {cylinder}", f"Use a cylinder from 1 to {self.cylinders}")

    @property
    def cylinder_numbers(self) -> range:
        return range(1, self.cylinders + 1)

    @property
    def cycle_deg(self) -> float:
        """Crank degrees in one working cycle."""
        return 180.0 * self.strokes

    @property
    def tdc_deg(self) -> float:
        """Where the reference cylinder's firing TDC lies: the middle of the cycle."""
        return self.cycle_deg / 2

    @property
    def firing_known(self) -> bool:
        """Whether every cylinder's place in the cycle is known."""
        return self.cylinders <= 2 or self.firing_order is not None or self.firing_angles_deg is not None

    def offset_deg(self, cylinder: int) -> float:
        """How much later than the reference cylinder this one fires, from 0 up to a cycle.

        A cylinder's own angle is the record's angle less its offset.
        """
        self.check_cylinder(cylinder)
        if cylinder == self.reference_cylinder:
            return 0.0
        if not self.firing_known:
            raise MissingSettingError(
                f"cylinder {cylinder} cannot be placed in the cycle without the firing order",
                "Add firing_order under [engine] in the rig file",
            )
        order = self.firing_order or tuple(self.cylinder_numbers)
        angles = self.firing_angles_deg or [
            n * self.cycle_deg / self.cylinders for n in range(self.cylinders)
        ]
        return (angles[order.index(cylinder)] - angles[order.index(self.reference_cylinder)]) % self.cycle_deg

    def require(self, *keys: str, to: str) -> list[float]:
        """The values of ``keys``. If any is missing, the error asks for it and says what for: "... to ``to``"."""
        missing = [key for key in keys if getattr(self, key) is None]
        if missing:
            raise MissingSettingError(
                f"the rig file lacks {', '.join(missing)}", f"Add that under [engine] to {to}"
            )
        return [getattr(self, key) for key in keys]


PRESETS: dict[str, Engine] = {
    "Six-cylinder truck diesel": Engine(
        cylinders=6,
        firing_order=(1, 5, 3, 6, 2, 4),
        reference_cylinder=6,
        bore_mm=126,
        stroke_mm=155,
        rod_mm=253,
        compression_ratio=17,
        rpm_range=(600, 2200),
        valves=Valves(intake_open_deg=700, intake_close_deg=210, exhaust_open_deg=490, exhaust_close_deg=40),
    ),
    "Four-cylinder petrol car": Engine(
        cylinders=4,
        firing_order=(1, 3, 4, 2),
        bore_mm=82,
        stroke_mm=75.5,
        rod_mm=130,
        compression_ratio=11,
        rpm_range=(650, 6000),
        valves=Valves(intake_open_deg=708, intake_close_deg=228, exhaust_open_deg=492, exhaust_close_deg=14),
    ),
    "Single-cylinder petrol": Engine(
        cylinders=1,
        bore_mm=68,
        stroke_mm=54,
        rod_mm=84,
        compression_ratio=8.5,
        rpm_range=(1000, 4000),
        valves=Valves(intake_open_deg=705, intake_close_deg=225, exhaust_open_deg=495, exhaust_close_deg=15),
    ),
    "Single-cylinder two-stroke": Engine(
        cylinders=1,
        strokes=2,
        bore_mm=54,
        stroke_mm=54.5,
        rod_mm=105,
        compression_ratio=12,
        rpm_range=(1500, 9000),
    ),
    "V8 petrol": Engine(
        cylinders=8,
        firing_order=(1, 8, 4, 3, 6, 5, 7, 2),
        bore_mm=101.6,
        stroke_mm=88.4,
        rod_mm=144.8,
        compression_ratio=9.5,
        rpm_range=(550, 5500),
        valves=Valves(intake_open_deg=700, intake_close_deg=240, exhaust_open_deg=480, exhaust_close_deg=20),
    ),
}
"""Typical engines to start a rig file from. Their figures are plausible for the kind, not a maker's."""
