"""What the event analysis returns."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any

from diag_core.errors import CrankscopeError, suggest
from diag_core.signals.events import wording
from diag_core.signals.events.baselines import OddBaseline
from diag_core.signals.events.detection import RecordImpacts
from diag_core.signals.events.matching import SEATINGS

if TYPE_CHECKING:
    import pandas as pd
    import plotly.graph_objects as go


@dataclass(frozen=True, repr=False)
class MeasuredEvent:
    """One event of one cylinder. Angles are the record's, and what was not measured is None.

    Attributes
    ----------
    event : {"EVS", "IVS", "PRS", "CS"}
        Exhaust-valve seating, intake-valve seating, piston reversal or combustion shock.
    cylinder : int
    due_deg : float
        Where the rig file puts it.
    channel : str or None
        The sensor that times it best.
    angle_deg, scatter_deg : float or None
        Where it starts to reach the sensor, and the standard deviation of that between cycles.
    level_db : float or None
        Its RMS, in dB re 1 of the channel's unit.
    baseline_deg : float or None
        Where the baseline has it.
    shift_deg, level_change_db : float or None
        Against the baseline, less the delay and gain that the other seatings share. Later is positive.
    shift_interval_deg, level_interval_db : float or None
        Half the width of each change's interval. All intervals of a record hold together at 95%.
    shift_significant, level_significant : bool
        Whether each change exceeds its interval.
    coincides_with : tuple of str
        The labels of other cylinders' events that cannot be told from this one.
    masked_by : tuple of str
        If it is not found, the events whose ringing may hide it.
    disturbed_by : tuple of str
        The events that have moved onto it or off it, so that its own change is not judged.
    odd_baselines : tuple of OddBaseline
        The baselines that disagree with the others about this seating, and whether each is left out for it.
    """

    event: str
    cylinder: int
    due_deg: float
    channel: str | None = None
    angle_deg: float | None = None
    scatter_deg: float | None = None
    level_db: float | None = None
    baseline_deg: float | None = None
    shift_deg: float | None = None
    shift_interval_deg: float | None = None
    level_change_db: float | None = None
    level_interval_db: float | None = None
    shift_significant: bool = False
    level_significant: bool = False
    coincides_with: tuple[str, ...] = ()
    masked_by: tuple[str, ...] = ()
    disturbed_by: tuple[str, ...] = ()
    odd_baselines: tuple[OddBaseline, ...] = ()

    def __repr__(self) -> str:
        where = f"at {self.angle_deg:.1f}°" if self.found else "not found"
        shift = "" if self.shift_deg is None else f", shifted {self.shift_deg:+.1f}°"
        return f"<MeasuredEvent {self.label} {where}{shift}>"

    @property
    def found(self) -> bool:
        return self.angle_deg is not None

    @property
    def significant(self) -> bool:
        return self.shift_significant or self.level_significant

    @property
    def severity(self) -> float:
        """The larger of its two changes, as a multiple of that change's interval."""
        changes = (self.shift_deg, self.shift_interval_deg), (self.level_change_db, self.level_interval_db)
        return max(abs(change) / interval if change and interval else 0.0 for change, interval in changes)

    @property
    def label(self) -> str:
        """The event and its cylinder, such as "IVS 6"."""
        return f"{self.event} {self.cylinder}"

    @property
    def place_deg(self) -> float:
        """Where it is, else where the baseline has it, else where it is due."""
        return next(a for a in (self.angle_deg, self.baseline_deg, self.due_deg) if a is not None)

    @property
    def remark(self) -> str:
        """Why it is not found or not judged, in words."""
        return wording.remark(self)

    def to_dict(self) -> dict[str, Any]:
        """The attributes with ``remark``, ``found`` and ``significant``, as ``crankscope events`` prints them."""
        return asdict(self) | {"remark": self.remark, "found": self.found, "significant": self.significant}


@dataclass(frozen=True, eq=False, repr=False)
class EventAnalysis:
    """The events of one record, from `analyse_events`.

    Attributes
    ----------
    impacts : RecordImpacts
        Every impact that was detected in the record, named or not.
    baselines : tuple of RecordImpacts
        The same for each healthy record that it was compared with.
    events : tuple of MeasuredEvent
        A row for each event and cylinder, in the order in which they are due.
    labelled_faulty : tuple of (str, str)
        The name and label of each baseline that is labelled faulty, where labels are known.
    """

    impacts: RecordImpacts
    baselines: tuple[RecordImpacts, ...]
    events: tuple[MeasuredEvent, ...]
    labelled_faulty: tuple[tuple[str, str], ...] = ()

    def __repr__(self) -> str:
        found = f"{sum(row.found for row in self.events)} of {len(self.events)} events found"
        changed = f", changed: {', '.join(row.label for row in self.findings) or 'none'}" * bool(
            self.baselines
        )
        return f"<EventAnalysis {self.impacts.cycles.record.name}: {found}{changed}{', simulated' * self.simulated}>"

    @property
    def simulated(self) -> bool:
        return any(each.cycles.record.simulated for each in (self.impacts, *self.baselines))

    @property
    def findings(self) -> list[MeasuredEvent]:
        """The events that have changed significantly, the most severe first."""
        return sorted((row for row in self.events if row.significant), key=lambda row: -row.severity)

    @property
    def valves_moved_together(self) -> bool:
        """Whether intake and exhaust seatings shifted the same way, as with a wrong cam timing or TDC."""
        late = [(r.shift_deg or 0) > 0 for r in self.events if r.event in SEATINGS and r.shift_significant]
        return len(late) > self.impacts.cycles.engine.cylinders and len(set(late)) == 1

    def with_faulty(self, labels: Mapping[str, str]) -> "EventAnalysis":
        """The analysis, told which of the baselines offered are labelled faulty: each one's label by its name."""
        return replace(self, labelled_faulty=tuple(labels.items()))

    def to_frame(self) -> "pd.DataFrame":
        """A row for each event and cylinder, with the keys of `MeasuredEvent.to_dict` as columns."""
        import pandas as pd

        table = pd.DataFrame([row.to_dict() for row in self.events])
        table = table.astype({name: float for name in table if name.endswith(("_deg", "_db"))})
        return table.assign(simulated=True) if self.simulated else table

    def plot(self, channel: str | None = None) -> "go.Figure":
        """A sensor's mean envelope over the baselines', with the events marked.

        Parameters
        ----------
        channel : str, optional
            By default the sensor with the most severe change, or else the first.
        """
        from diag_core.plots.events import envelope_figure

        keys = [sensor.channel.key for sensor in self.impacts.sensors]
        channel = channel or next((str(row.channel) for row in self.findings), keys[0])
        if channel not in keys:
            raise CrankscopeError(f"no events were measured in '{channel}'", suggest(channel, keys))
        return envelope_figure(self, channel)
