"""The combustion analysis as tables and as a report."""

import pandas as pd

from diag_core.plots.combustion import burn_figure, by_cycle_figure, pv_figure
from diag_core.reports.html import Block, Sections
from diag_core.signals.combustion import Combustion, describe_basis, describe_combustion, summary_rows


def combustion_title(combustion: Combustion) -> str:
    return f"Combustion: {combustion.cycles.record.name}"


def combustion_sections(combustion: Combustion, rig_name: str = "") -> Sections:
    engine = combustion.cycles.engine
    convention = f"Angles are each cylinder's own, with its firing TDC at {engine.tdc_deg:g}°."
    summary: list[Block] = [
        pd.DataFrame(summary_rows(combustion)),
        convention,
        describe_basis(combustion, rig_name),
    ]
    loops = [pv_figure(combustion), pv_figure(combustion, logarithmic=True)]
    return [
        ("", [describe_combustion(combustion), *combustion.notes]),
        ("Summary", summary),
        ("Mean cycle", [burn_figure(combustion), *(loop for loop in loops if loop.data)]),
        ("Cycle by cycle", [by_cycle_figure(combustion), combustion.to_frame().drop(columns=["rig", "tdc"])]),
    ]
