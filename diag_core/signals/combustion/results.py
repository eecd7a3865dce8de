"""The results of a combustion analysis, for a cylinder and for a record."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from diag_core.errors import CrankscopeError
from diag_core.signals.combustion import wording
from diag_core.signals.combustion.calibration import Calibration, Traces
from diag_core.signals.combustion.findings import Finding
from diag_core.signals.combustion.knock import knock_figures
from diag_core.signals.combustion.performance import engine_performance
from diag_core.signals.combustion.tdc_setting import TdcSetting, tdc_settings
from diag_core.signals.combustion.thermodynamics import BURNT_PCT, imep_bar
from diag_core.signals.cycles import Cycles

if TYPE_CHECKING:
    import pandas as pd
    import plotly.graph_objects as go

BURN_ANGLES = tuple(f"ca{percent}_deg" for percent in BURNT_PCT)
OF_THE_BURN = (*BURN_ANGLES, "burn_duration_deg", "ignition_delay_deg", "ignition_delay_ms")
"""What a misfired cycle does not have."""
QUANTITIES = (
    "imep_net_bar", "imep_gross_bar", "imep_pumping_bar", "peak_pressure_bar", "peak_angle_deg",
    "max_rise_bar_per_deg", "max_rise_angle_deg", "heat_j", *OF_THE_BURN, "spark_angle_deg",
    "injection_angle_deg", "injection_duration_deg", "knock_bar", "knock_noise_bar",
)  # fmt: skip


@dataclass(frozen=True, eq=False, repr=False)
class CylinderCombustion:
    """One pressure sensor's results. Angles are its cylinder's own, and what cannot be known is NaN.

    Attributes
    ----------
    calibration : Calibration
        The sensor, with its pegging and its model of heat release.
    places : numpy.ndarray
        (cycle,): the index of each analysed cycle among the sensor's own. Incomplete cycles are skipped.
    by_cycle : dict of str to numpy.ndarray
        (cycle,) each: ``cycle``, ``time_s`` of TDC, ``rpm``, `QUANTITIES` and, with a known TDC, ``misfired``.
    mean : Traces
        Pressure, volume and heat release of the mean cycle.
    mean_peak : tuple of float
        The pressure and the angle at which the mean of the unfiltered cycles peaks.
    knock_threshold_bar : float
        The amplitude above which a cycle counts as knocking.
    findings : tuple of Finding
        Misfires and knock, and whatever is left out, assumed or doubtful.
    """

    calibration: Calibration
    places: np.ndarray
    by_cycle: dict[str, np.ndarray]
    mean: Traces
    mean_peak: tuple[float, float]
    knock_threshold_bar: float
    findings: tuple[Finding, ...]

    def __repr__(self) -> str:
        net_bar = _mean(self.by_cycle["imep_net_bar"])
        work = "" if np.isnan(net_bar) else f", net IMEP {net_bar:.2f} bar"
        return f"<CylinderCombustion: cylinder {self.cylinder}, {len(self)} cycles{work}>"

    def __len__(self) -> int:
        return len(self.places)

    @property
    def cylinder(self) -> int:
        return self.calibration.sensor.cylinder

    @property
    def placed(self) -> bool:
        """Whether this cylinder's TDC is known."""
        return self.calibration.sensor.unplaced is None

    def traces(self, cycle: int | None = None) -> Traces:
        """One cycle, by its row in `by_cycle`, or the mean cycle."""
        if cycle is None:
            return self.mean
        return self.calibration.traces(
            self.calibration.peg(self.calibration.sensor.pressure(self.places[[cycle]])[0])
        )

    def summary(self) -> dict[str, Any]:
        """The mean of each quantity over the cycles that have it, with the statistics of work and of knock."""
        rows, calibration = self.by_cycle, self.calibration
        band_hz = calibration.ringing.band_hz if calibration.ringing else (np.nan, np.nan)
        means = {name: _mean(rows[name]) for name in QUANTITIES}
        return {
            "cylinder": self.cylinder,
            "channel": calibration.sensor.channel.key,
            "cycles": len(self),
            "misfired_cycles": int(rows["misfired"].sum()) if self.placed else None,
            "imep_cov_pct": _cov_pct(rows["imep_net_bar"]),
            "imep_gross_cov_pct": _cov_pct(rows["imep_gross_bar"]),
            "imep_uncertainty_bar": self._imep_uncertainty_bar()
            if np.isfinite(means["imep_gross_bar"])
            else np.nan,
            "tdc_uncertainty_deg": calibration.sensor.tdc_uncertainty_deg or np.nan,
            "imep_lnv_pct": _lowest_normalised_pct(rows["imep_net_bar"]),
            **means,
            "mean_cycle_peak_bar": self.mean_peak[0] if calibration.sensor.in_bar else np.nan,
            "mean_cycle_peak_deg": self.mean_peak[1] if self.placed else np.nan,
            **knock_figures(rows["knock_bar"], self.knock_threshold_bar),
            "knock_from_hz": band_hz[0],
            "knock_to_hz": band_hz[1],
            "pegging": calibration.pegging,
            "compression_exponent": calibration.compression.fitted_exponent
            if calibration.compression
            else None,
            "gamma": calibration.heat.gamma if calibration.heat else None,
        }

    def cycle_summary(self, cycle: int) -> dict[str, float]:
        """The `QUANTITIES` of one cycle, by its row in `by_cycle`."""
        return {name: float(self.by_cycle[name][cycle]) for name in QUANTITIES}

    def _imep_uncertainty_bar(self) -> float:
        """What the uncertainty of a TDC from the pressure alone does to IMEP. NaN where the rig gives TDC."""
        if not (uncertainty_deg := self.calibration.sensor.tdc_uncertainty_deg):
            return np.nan
        slope = np.nan_to_num(self.calibration.slope(self.mean.pressure))
        return abs(float(sum(imep_bar(self.calibration.engine, slope)))) * uncertainty_deg


@dataclass(frozen=True, eq=False, repr=False)
class Combustion:
    """The combustion of one record, from `analyse_combustion`.

    Attributes
    ----------
    cycles : Cycles
        The aligned record.
    cylinders : tuple of CylinderCombustion
        One for each usable pressure channel, in order of cylinder.
    left_out : tuple of Finding
        Why each other pressure channel could not be used.
    """

    cycles: Cycles
    cylinders: tuple[CylinderCombustion, ...]
    left_out: tuple[Finding, ...] = ()

    def __repr__(self) -> str:
        record, numbers = self.cycles.record, ", ".join(str(result.cylinder) for result in self.cylinders)
        simulated = ", simulated" if record.simulated else ""
        return f"<Combustion {record.name}: cylinder {numbers}, {len(self.cycles)} cycles{simulated}>"

    def name(self, result: CylinderCombustion) -> str:
        """What to call one of `cylinders`. Sensors that share a cylinder are told apart by their channel."""
        shared = sum(other.cylinder == result.cylinder for other in self.cylinders) > 1
        return f"Cylinder {result.cylinder}" + (
            f" ({result.calibration.sensor.channel.key})" if shared else ""
        )

    @property
    def findings(self) -> list[Finding]:
        """Misfires and knock, and whatever is left out, assumed or doubtful."""
        findings = [*self.left_out, *(finding for result in self.cylinders for finding in result.findings)]
        if not self.cycles.engine.fuel_mj_kg and np.isfinite(self.performance()["isfc_g_kwh"]):
            findings.append(Finding("no_heating_value"))
        return findings

    @property
    def tdc_setting(self) -> TdcSetting | None:
        """The value of the rig file that TDC rests on. None if TDC is not known, or comes from elsewhere."""
        rig, cycles = self.cycles.record.rig, self.cycles
        settings = tdc_settings(rig) if rig and cycles.absolute and not cycles.track.anchored else []
        return next((setting for setting in settings if setting.angle_deg is not None), None)

    def check_comparable(self, other: "Combustion") -> None:
        """Refuse another record that cannot share this one's axes of angle and pressure."""
        ours, theirs = (
            (each.cycles.engine.strokes, each.cylinders[0].calibration.sensor.channel.unit)
            for each in (self, other)
        )
        if ours != theirs:
            raise CrankscopeError(
                "its strokes or its unit of pressure differ, so it is not overlaid",
                "Give both rigs the sensor's unit and scale",
                other.cycles.record.name,
            )

    def performance(self) -> dict[str, float]:
        """BMEP, FMEP, fuel consumption and efficiency of the whole engine. NaN without torque or fuel flow."""
        by_cylinder = {result.cylinder: _mean(result.by_cycle["imep_net_bar"]) for result in self.cylinders}
        imep_net_bar = _mean(np.array(list(by_cylinder.values())))
        return engine_performance(self.cycles.record, self.cycles.mean_rpm, imep_net_bar)

    @property
    def notes(self) -> list[str]:
        """What is left out, assumed or doubtful, in sentences."""
        return wording.combustion_notes(self)

    def to_frame(self) -> "pd.DataFrame":
        """A row for each cylinder and cycle, without what the rig cannot give, and with the rig and TDC used."""
        import pandas as pd

        tables = [pd.DataFrame({"cylinder": result.cylinder, **result.by_cycle}) for result in self.cylinders]
        table = pd.concat(tables, ignore_index=True).dropna(axis="columns", how="all")
        table = table.assign(rig=wording.describe_geometry(self), tdc=wording.describe_tdc_source(self))
        return table.assign(simulated=True) if self.cycles.record.simulated else table

    def plot(self) -> "go.Figure":
        """Each cylinder's mean pressure over its heat release, with the burn angles marked."""
        from diag_core.plots.combustion import burn_figure

        return burn_figure(self)


def _mean(values: np.ndarray) -> float:
    known = values[np.isfinite(values)]
    return float(known.mean()) if len(known) else np.nan


def _cov_pct(values: np.ndarray) -> float:
    return float(100 * values.std(ddof=1) / abs(values.mean())) if len(values) > 1 else np.nan


def _lowest_normalised_pct(values: np.ndarray) -> float:
    """The weakest cycle against the mean, which shows a rare partial burn that the COV hides."""
    return float(100 * values.min() / values.mean()) if len(values) > 1 and values.mean() > 0 else np.nan
