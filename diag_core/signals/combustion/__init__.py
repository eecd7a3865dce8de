"""Combustion analysis from cylinder pressure, and TDC from a motored trace.

A sensor's signal (`pressure`) is pegged (`calibration`) and measured (`analysis`, with `thermodynamics`,
`knock` and `ignition`).
"""

from diag_core.signals.combustion.analysis import analyse_combustion
from diag_core.signals.combustion.calibration import Traces
from diag_core.signals.combustion.findings import Finding
from diag_core.signals.combustion.motored import MotoredPeak
from diag_core.signals.combustion.pressure import pressure_channels
from diag_core.signals.combustion.results import QUANTITIES, Combustion, CylinderCombustion
from diag_core.signals.combustion.settings import PEGGINGS, CombustionSettings
from diag_core.signals.combustion.tdc import Tdc, find_shared_tdc, find_tdc
from diag_core.signals.combustion.tdc_file import undo_tdc, write_tdc
from diag_core.signals.combustion.wording import (
    describe_basis,
    describe_combustion,
    describe_tdc,
    summary_rows,
    tdc_rows,
)

__all__ = [
    "PEGGINGS",
    "QUANTITIES",
    "Combustion",
    "CombustionSettings",
    "CylinderCombustion",
    "Finding",
    "MotoredPeak",
    "Tdc",
    "Traces",
    "analyse_combustion",
    "describe_basis",
    "describe_combustion",
    "describe_tdc",
    "find_shared_tdc",
    "find_tdc",
    "pressure_channels",
    "summary_rows",
    "tdc_rows",
    "undo_tdc",
    "write_tdc",
]
