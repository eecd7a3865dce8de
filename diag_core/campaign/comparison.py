"""Comparing two sets of records: before and after a repair, or one engine and another."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from diag_core.campaign import differences as statistics
from diag_core.campaign.differences import Difference, Quantity, Sample
from diag_core.campaign.matching import (
    Points,
    differing_settings,
    matched_conditions,
    operating_points,
    settings_of,
    speed_rpm,
)
from diag_core.campaign.measuring import Source, measured_files
from diag_core.campaign.readings import MeasuredRecord
from diag_core.campaign.table import cylinder_order, ordered_keys
from diag_core.datasets.entry import Entry, screen_baselines
from diag_core.engine import Rig
from diag_core.errors import CrankscopeError
from diag_core.indicators import all_indicators
from diag_core.progress import Progress, part, silent
from diag_core.signals import Cycles, align, sample_cycles, synchronous, with_envelopes
from diag_core.signals.combustion import analyse_combustion

if TYPE_CHECKING:
    import pandas as pd
    import plotly.graph_objects as go

Side = Literal["before", "after"]
OVERLAID_CYCLES = 60


@dataclass(frozen=True)
class Finding:
    """Something about the records of a comparison that its reader has to know."""

    kind: Literal[
        "refused",
        "labelled_faulty",
        "disagrees",
        "unmatched",
        "other_speed",
        "other_setting",
        "no_rig",
        "relative_cylinders",
    ]
    record: str = ""
    values: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """The differences between two sets of records, from `compare`.

    Attributes
    ----------
    before, after : tuple of MeasuredRecord
        The records that were compared.
    differences : tuple of Difference
        For each indicator and cylinder that both sides have: ``indicator``, ``cylinder``, ``before``, ``after``,
        ``difference``, its ``interval``, and whether it is ``significant``.
    matched_by : tuple of str
        The conditions by which records were paired.
    findings : tuple of Finding
        Records that were left out, are labelled faulty or disagree with their own side.
    traces : diag_core.signals.synchronous.Comparison or None
        The mean cycle of one record from each side, at the same operating point.
    """

    before: tuple[MeasuredRecord, ...]
    after: tuple[MeasuredRecord, ...]
    differences: tuple[Difference, ...]
    matched_by: tuple[str, ...]
    findings: tuple[Finding, ...]
    traces: synchronous.Comparison | None = None

    def __repr__(self) -> str:
        counts = f"{len(self.significant)} of {len(self.differences)} differences are significant"
        sides = f"{len(self.before)} and {len(self.after)}{' simulated' * self.simulated} records"
        return f"<Comparison of {sides}: {counts}>"

    @property
    def significant(self) -> list[Difference]:
        """The differences that exceed their interval, the clearest first."""
        return sorted((one for one in self.differences if one.significant), key=lambda one: -one.severity)

    @property
    def simulated(self) -> bool:
        return any(one.simulated for one in (*self.before, *self.after))

    def to_frame(self) -> "pd.DataFrame":
        """A row for each difference, with its interval as ``low`` and ``high``."""
        import pandas as pd

        table = pd.DataFrame([one.to_dict() for one in self.differences]).astype({"cylinder": "Int64"})
        table["low"], table["high"] = zip(*table.pop("interval"), strict=True)
        return table.assign(simulated=True) if self.simulated else table

    def plot(self) -> "go.Figure":
        """The clearest differences, each as a multiple of its interval."""
        from diag_core.plots.comparison import differences_figure

        return differences_figure(self)


def compare(
    before: Source,
    after: Source,
    rig: Rig | str | Path | None = None,
    *,
    describe: Callable[[Entry], Entry] | None = None,
    progress: Progress = silent,
) -> Comparison:
    """Compare every indicator before and after a repair, or between two engines.

    Records are paired by speed and by their conditions. Each interval allows for the scatter of cycles and of
    records, and for remounted sensors. All of them hold together at 95%.

    Parameters
    ----------
    before, after : str, Path or Workspace
        Each a record, or anything else that `measure` takes. A record takes its rig, label and conditions from a
        manifest beside it that lists it, or else its rig from a ``rig.toml`` beside it.
    rig : Rig, str or Path, optional
        A rig, or a rig file, for single records and for rows that name none.
    describe : callable, optional
        Adds to what is known of each listed file. The command adds its saved anchor so.
    progress : callable, optional
        Called with the fraction done and a message.

    Returns
    -------
    Comparison

    Raises
    ------
    CrankscopeError
        If no record of a side can be measured, or the sides share no indicator.

    Examples
    --------
    >>> import crankscope as cs
    >>> clearest = cs.compare("healthy.flac", "faulty.flac", rig="rig.toml").significant[0]
    >>> clearest.indicator, clearest.cylinder, round(clearest.difference)
    ('ivs_angle_deg', 6, -5)
    """
    with (
        measured_files(before, rig, describe=describe, progress=part(progress, 0, 0.45)) as old,
        measured_files(after, rig, describe=describe, progress=part(progress, 0.45, 0.9)) as new,
    ):
        return with_traces(compare_measured(old, new))


def compare_measured(before: Sequence[MeasuredRecord], after: Sequence[MeasuredRecord]) -> Comparison:
    """`compare` for records that are already measured, without the traces. It reads no file."""
    findings = [
        Finding("refused", one.entry.name, {"reason": one.reason}) for one in (*before, *after) if one.reason
    ]
    before, after = _usable(before), _usable(after)
    kept, faulty = screen_baselines([one.entry for one in before])
    left_out, paths = len(kept) < len(before), {entry.path for entry in kept}
    findings += [
        Finding("labelled_faulty", name, {"label": label, "left_out": left_out})
        for name, label in faulty.items()
    ]
    before = [one for one in before if one.entry.path in paths]

    old = statistics.samples(before)
    new = statistics.samples(after, beside=old)
    if not (shared := old.keys() & new.keys()):
        raise CrankscopeError(
            "the two sides have no indicator in common", "Compare records with the same sensors"
        )
    limit, names = statistics.critical_value(len(shared)), matched_conditions(before, after)
    disagreements = list(_disagreements("before", before, old, names))
    findings += [*disagreements, *_disagreements("after", after, new, names)]
    outvoted = {(one.record, one.values["quantity"]) for one in disagreements if one.values["left_out"]}

    points = operating_points([*before, *after], names)
    if not _shared_points(before, after, points):
        speeds = {"before": speed_rpm(before[0]), "after": speed_rpm(after[0])}
        findings.append(Finding("other_speed", values=speeds))
        points = operating_points([*before, *after], names, speed=False)
    common = _shared_points(before, after, points)
    findings += [Finding("unmatched", one.entry.name) for one, point in points.items() if point not in common]
    findings += _doubts(before, after)

    order, found = ordered_keys(), []
    for quantity in sorted(shared, key=lambda pair: (order.index(pair[0]), cylinder_order(pair[1]))):
        agreeing = [s for s in old[quantity] if (s.record.entry.name, quantity) not in outvoted]
        found.append(statistics.difference(quantity, agreeing, new[quantity], points, limit))
    if not any(found):
        raise CrankscopeError("the two sides share no indicator at one speed", "Compare records of one speed")
    # The first of each side is overlaid: at one operating point, and in agreement with its side.
    odd = {finding.record for finding in disagreements}
    before = sorted((one for one in before if points[one] in common), key=lambda one: one.entry.name in odd)
    after = sorted(
        (one for one in after if points[one] in common), key=lambda one: points[one] != points[before[0]]
    )
    return Comparison(tuple(before), tuple(after), tuple(filter(None, found)), tuple(names), tuple(findings))


def with_traces(comparison: Comparison) -> Comparison:
    """``comparison`` with the mean cycles of each side's first record, where both can be aligned."""
    with suppress(CrankscopeError):
        old, new = (align(side[0].entry.read()) for side in (comparison.before, comparison.after))
        records = {
            f"before: {old.record.name}": old,
            f"after: {new.record.name}": synchronous.lined_up(new, old),
        }
        timed = old.track.clocked and new.track.clocked
        shown = {name: sample_cycles(cycles, OVERLAID_CYCLES) for name, cycles in records.items()}
        shown = {name: _pegged(cycles) for name, cycles in shown.items()}
        shown = {name: with_envelopes(cycles) if timed else cycles for name, cycles in shown.items()}
        firsts = (old.record.with_role(role)[:1] for role in ("vibration", "sound", "pressure"))
        if keys := [channel.key for channels in firsts for channel in channels]:
            return replace(comparison, traces=synchronous.compare(shown, keys))
    return comparison


def _pegged(cycles: Cycles) -> Cycles:
    """``cycles`` with each pressure at its absolute level, since a sensor's own zero differs between records."""
    offsets = {}
    with suppress(CrankscopeError):
        for result in analyse_combustion(cycles).cylinders:
            key = result.calibration.sensor.channel.key
            offsets[key] = float(np.nanmean(result.mean.pressure) - np.nanmean(cycles.mean(key)[0]))
    channels = tuple(replace(c, offset=c.offset + offsets.get(c.key, 0)) for c in cycles.record.channels)
    return replace(cycles, record=replace(cycles.record, channels=channels))


def _shared_points(
    before: Sequence[MeasuredRecord], after: Sequence[MeasuredRecord], points: Points
) -> set[Hashable]:
    return {points[one] for one in before} & {points[one] for one in after}


def _doubts(before: Sequence[MeasuredRecord], after: Sequence[MeasuredRecord]) -> Iterator[Finding]:
    """What makes the sides less than alike."""
    records = [*before, *after]
    yield from (Finding("other_setting", values={"name": name}) for name in differing_settings(before, after))
    if any(one.entry.rig for one in records):
        yield from (Finding("no_rig", one.entry.name) for one in records if not one.entry.rig)
    if any(isinstance(reading.cylinder, str) for one in records for reading in one.readings):
        yield Finding("relative_cylinders")


def _usable(side: Sequence[MeasuredRecord]) -> list[MeasuredRecord]:
    if not (usable := [one for one in side if not one.reason]):
        raise side[0].error() if side else CrankscopeError("a side has no record", "Choose at least one")
    return usable


def _disagreements(
    side: Side,
    records: Sequence[MeasuredRecord],
    samples: Mapping[Quantity, list[Sample]],
    names: Sequence[str],
) -> Iterator[Finding]:
    """The records that differ from others of their side at the same operating point, by more than a remount.

    Only a baseline that is outvoted is left out. On the other side, the odd record may be the one with the fault.
    """
    indicators, limit = all_indicators(), statistics.critical_value(len(samples) * len(records))
    by_speed = operating_points(records, ())
    by_settings = operating_points(records, {*names, *settings_of(records)})
    for quantity, all_samples in samples.items():
        points = by_speed if indicators[quantity[0]].same_at_any_load else by_settings
        for group in statistics.by_point(all_samples, points).values():
            for sample, departure, outvoted in statistics.outliers(group, limit):
                values = {
                    "side": side,
                    "quantity": quantity,
                    "departure": departure,
                    "severity": abs(departure) / sample.variance**0.5 if sample.variance else 0.0,
                    "others": [one.record.entry.name for one in group if one is not sample],
                    "outvoted": outvoted,
                    "left_out": outvoted and side == "before",
                }
                yield Finding("disagrees", sample.record.entry.name, values)
