"""What is reported of one event."""

from dataclasses import dataclass


@dataclass(frozen=True)
class MeasuredEvent:
    """One event of one cylinder. Angles are the record's, and None stands for what was not measured."""

    event: str
    cylinder: int
    due_deg: float
    channel: str | None = None
    angle_deg: float | None = None
    """Where it starts to reach the sensor, or None if it is not found."""
    scatter_deg: float | None = None
    """The standard deviation of its angle between cycles."""
    level_db: float | None = None
    """Its RMS in dB re 1 of the channel's unit."""
    baseline_deg: float | None = None
    shift_deg: float | None = None
    """Against the baseline, later being positive, less the small delay that the other seatings share."""
    shift_interval_deg: float | None = None
    """Half the width of the shift's interval. All intervals of a record hold together at 95%."""
    level_change_db: float | None = None
    """Against the baseline, less the gain that the other seatings share."""
    level_interval_db: float | None = None
    shift_significant: bool = False
    level_significant: bool = False
    coincides_with: tuple[str, ...] = ()
    """Other cylinders' events that cannot be told from this one."""
    remark: str = ""

    @property
    def found(self) -> bool:
        return self.angle_deg is not None

    @property
    def significant(self) -> bool:
        return self.shift_significant or self.level_significant

    @property
    def label(self) -> str:
        return f"{self.event} {self.cylinder}"

    @property
    def place_deg(self) -> float:
        """Where it is, else where the baseline has it, else where it is due."""
        return next(a for a in (self.angle_deg, self.baseline_deg, self.due_deg) if a is not None)
