"""Cam phase: where the camshaft's mark comes against the crank's, cycle by cycle."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from diag_core.engine import wrap_deg
from diag_core.errors import CrankscopeError, MissingSettingError, about
from diag_core.progress import silent
from diag_core.records.record import Channel
from diag_core.signals.arrays import robust_sd
from diag_core.signals.crank import decode_crank
from diag_core.signals.crank.cam import marks_by_angles, marks_by_gap
from diag_core.signals.crank.decoding import spec_of
from diag_core.signals.crank.pulses import DENSE_PITCH_DEG, Edges, find_edges, sliding_median
from diag_core.signals.crank.runs import Run
from diag_core.signals.cycles import Cycles

if TYPE_CHECKING:
    import pandas as pd

FEWEST_MARKS = 2
ALIKE_DEG = 8.0
"""Teeth of a cam whose pitches and widths agree to this cannot be told apart."""
STRAY_DEG = 20.0
"""A mark this far from its neighbours is a false or a lost edge. A phaser takes several cycles to move so far."""
SHORTEST_REPEAT_DEG = 60.0
REPEATABILITY_DEG = 0.2
COARSE_ERROR = 0.01
"""Of the crank's pitch. Between teeth that are far apart, the speed's ripple moves the angle by about this."""


@dataclass(frozen=True, eq=False)
class CamPhase:
    """One cam's timing against the crank, from `cam_phase`. Angles are crank degrees, and larger is later."""

    channel: str
    time_s: np.ndarray
    angle_deg: np.ndarray
    """(mark,): from the crank's mark to the cam's."""
    rpm: np.ndarray
    repeat_deg: float
    """The angle is known only to a whole number of these, because the wheels' patterns repeat."""
    due_deg: float | None
    """The angle that the rig expects, if it gives TDC from both marks."""
    repeatability_deg: float
    """The standard deviation between records of an unchanged engine."""

    def __repr__(self) -> str:
        return f"<CamPhase of '{self.channel}': {self.phase_deg:.2f}° from {len(self.time_s)} marks>"

    @property
    def phase_deg(self) -> float:
        """The median of `angle_deg`."""
        return float(np.median(self.angle_deg))

    @property
    def error_deg(self) -> float:
        """The standard error of `phase_deg`."""
        scatter_deg = robust_sd(self.angle_deg - self.phase_deg)
        return float(scatter_deg * np.sqrt(np.pi / 2 / len(self.angle_deg)))

    @property
    def range_deg(self) -> float:
        """The range of nine marks in ten. A working phaser widens it, and so does a slack chain."""
        return float(np.ptp(np.percentile(self.angle_deg, [5, 95])))

    @property
    def late_deg(self) -> float | None:
        """How much later the cam runs than the rig says."""
        return (
            None if self.due_deg is None else float(wrap_deg(self.phase_deg - self.due_deg, self.repeat_deg))
        )

    def shift_deg(self, baseline: "CamPhase") -> float:
        """How much later the cam runs than in ``baseline``, a record of the same sensors."""
        if baseline.repeat_deg != self.repeat_deg:
            raise CrankscopeError(
                "the baseline has other crank or cam wheels", "Choose a record of this engine"
            )
        return float(wrap_deg(self.phase_deg - baseline.phase_deg, self.repeat_deg))

    def shift_error_deg(self, baseline: "CamPhase") -> float:
        """The standard deviation of `shift_deg` on an unchanged engine."""
        return math.hypot(
            self.error_deg, self.repeatability_deg, baseline.error_deg, baseline.repeatability_deg
        )

    def has_shifted(self, baseline: "CamPhase") -> bool:
        """Whether `shift_deg` exceeds three of its standard deviations."""
        return abs(self.shift_deg(baseline)) > 3 * self.shift_error_deg(baseline)

    def to_frame(self) -> "pd.DataFrame":
        """A row for each mark: ``time_s``, ``rpm`` and ``angle_deg``."""
        import pandas as pd

        return pd.DataFrame({"time_s": self.time_s, "rpm": self.rpm, "angle_deg": self.angle_deg})


def cam_phase(cycles: Cycles, channel: str | None = None) -> CamPhase:
    """The cam's phase against the crank over time, which shows a stretched chain or a stuck phaser.

    It is measured between the two wheels' own marks, so it needs no TDC, and no anchor changes it.

    Parameters
    ----------
    cycles : Cycles
        Of a record with a cam signal, and a crank signal that has a mark.
    channel : str, optional
        The cam. By default the first.

    Returns
    -------
    CamPhase
        ``shift_deg(baseline)`` gives its change from another record's.

    Examples
    --------
    >>> import crankscope as cs
    >>> def phase(**faults):
    ...     scenario = cs.Scenario(channels=("wheel", "cam"), faults=cs.Faults(**faults))
    ...     return cs.cam_phase(cs.align(cs.simulate(scenario).record))
    >>> round(phase(cam_shift_deg=4).shift_deg(phase()))
    4
    """
    record, cycle_deg = cycles.record, cycles.engine.cycle_deg
    with about(record.name):
        cams = [cam for cam in record.with_role("cam") if channel in (None, cam.key)]
        if not (cams and record.with_role("crank")):
            which = "a cam signal" if channel is None else f"a cam signal '{channel}'"
            raise MissingSettingError(
                f"cam phase needs {which} and a crank signal", "Record both, with the roles 'cam' and 'crank'"
            )
        cam, crank = cams[0], decode_crank(record.with_role("crank"), cycles.engine, silent)
        edges = find_edges(cam, cycle_deg)
        found = [(run, *_marks_deg(cam, edges, run, cycle_deg)) for run in crank.runs]
        cam_repeat_deg = max(found, key=lambda one: len(one[1]))[2]
        repeat_deg = float(math.gcd(round(crank.repeat_deg), round(cam_repeat_deg)))
        if repeat_deg < SHORTEST_REPEAT_DEG:
            raise MissingSettingError(
                "the crank's or the cam's teeth are all alike, so there is no mark to measure the phase from",
                "Record an index pulse, or a wheel with a gap",
            )
        angle_deg = np.concatenate([marks for _, marks, _ in found])
        time_s = np.concatenate([np.interp(marks, run.angle_deg, run.time_s) for run, marks, _ in found])
        steady = np.zeros(len(angle_deg), bool)
        if len(angle_deg) >= FEWEST_MARKS:
            turn = np.angle(np.exp(2j * np.pi * angle_deg / repeat_deg).sum()) / (2 * np.pi) % 1
            angle_deg = turn * repeat_deg + wrap_deg(angle_deg - turn * repeat_deg, repeat_deg)
            steady = np.abs(angle_deg - sliding_median(angle_deg, 5)) < STRAY_DEG
        if steady.sum() < max(FEWEST_MARKS, 0.7 * len(steady)):
            raise CrankscopeError(
                f"the cam channel '{cam.key}' shows no mark that comes once a cycle",
                "Record more cycles, and check the cam's signal",
            )
    tdc_deg = crank.tdc_after_mark_deg, spec_of(cam).tdc_after_mark_deg
    return CamPhase(
        cam.key,
        time_s[steady],
        angle_deg[steady],
        np.interp(time_s[steady], cycles.start_s + cycle_deg / 12 / cycles.rpm, cycles.rpm),
        repeat_deg,
        None if tdc_deg[0] is None or tdc_deg[1] is None else (tdc_deg[0] - tdc_deg[1]) % repeat_deg,
        max(REPEATABILITY_DEG, COARSE_ERROR * crank.pitch_deg * (crank.pitch_deg > DENSE_PITCH_DEG)),
    )


def _marks_deg(cam: Channel, edges: Edges, run: Run, cycle_deg: float) -> tuple[np.ndarray, float]:
    """The crank's angle at each of the cam's marks within a run, and the angle after which its teeth repeat."""
    inside = (edges.fall_s > run.time_s[0]) & (edges.rise_s < run.time_s[-1])
    rise_deg, fall_deg = run.angle_at(edges.rise_s[inside]), run.angle_at(edges.fall_s[inside])
    early = np.flatnonzero(rise_deg + cycle_deg < rise_deg[-1:].sum() + ALIKE_DEG)
    if not len(early):
        return np.empty(0), cycle_deg
    teeth = int(np.median(np.searchsorted(rise_deg, rise_deg[early] + cycle_deg - ALIKE_DEG) - early))
    shape = np.c_[np.diff(rise_deg), (rise_deg - fall_deg)[1:]]
    alike = (
        count
        for count in range(1, teeth)
        if teeth % count == 0
        and np.percentile(np.abs(shape[count:] - shape[:-count]).max(axis=1), 80) < ALIKE_DEG
    )
    count = next(alike, teeth)
    if angles_deg := spec_of(cam).tooth_angles_deg:
        return marks_by_angles(rise_deg, angles_deg, cycle_deg), cycle_deg * count / teeth
    return marks_by_gap(rise_deg, fall_deg, count), cycle_deg * count / teeth
