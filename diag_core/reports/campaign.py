"""A campaign and a comparison as reports."""

from collections.abc import Mapping
from contextlib import suppress

import pandas as pd

from diag_core.campaign import wording
from diag_core.campaign.comparison import Comparison
from diag_core.campaign.operating_map import operating_map
from diag_core.campaign.settings import LOADS, RESULTS, first_of, marked_sweeps, numeric_columns, swept_column
from diag_core.campaign.sweep import Sweep, fit_sweep
from diag_core.campaign.table import condition_columns, indicator_columns
from diag_core.errors import CrankscopeError
from diag_core.indicators import all_indicators
from diag_core.plots.campaign import map_figure, scatter_figure, sweep_figure
from diag_core.plots.comparison import differences_figure, traces_figure
from diag_core.reports.html import Block, Sections

MAX_ROWS = 2000
"""Of each table in a report. A browser cannot lay out many more."""


def sweep_blocks(sweeps: Mapping[str, Sweep]) -> list[Block]:
    told = [f"{name}: " * bool(name) + wording.describe_sweep(sweep) for name, sweep in sweeps.items()]
    notes = dict.fromkeys(note for sweep in sweeps.values() for note in wording.sweep_notes(sweep))
    return [*told, sweep_figure(sweeps), *notes]


def campaign_sections(table: pd.DataFrame, chosen: Sections = ()) -> Sections:
    """The answer, the figures that the user has ``chosen``, every marked sweep, a map, and the tables."""
    sections = [("", [wording.describe_table(table), *wording.table_notes(table)]), *chosen]
    if columns := numeric_columns(table):
        sections += _figures(table, columns)
    indicators, rows = all_indicators(), table.head(MAX_ROWS).reset_index(drop=True)
    cut = [f"The first {MAX_ROWS:,} of {len(table):,} rows."] * (len(table) > MAX_ROWS)
    by_group: dict[str, list[str]] = {"conditions": ["label", *condition_columns(table), "cycles", "tdc"]}
    for key in indicator_columns(table):
        by_group.setdefault(indicators[key].group, []).append(key)
    for group, names in by_group.items():
        part = (
            rows[["file", "cylinder", *names]]
            .dropna(subset=names, how="all")
            .dropna(axis="columns", how="all")
        )
        if "file" in part:
            if (
                part.drop_duplicates(part.columns.difference(["cylinder"]))["file"].is_unique
                and group != "combustion"
            ):
                part = part.drop(columns="cylinder", errors="ignore").drop_duplicates()
            sections.append((group.capitalize(), [*cut, part.rename(columns=wording.heading)]))
    return sections


def _figures(table: pd.DataFrame, columns: list[str]) -> Sections:
    result, sections = first_of(RESULTS, columns), []
    for name, rows in marked_sweeps(table).items():
        with suppress(CrankscopeError):  # too few of its records were measured
            sweep = fit_sweep(table[rows], swept_column(table[rows], table), result)
            sections.append((name.replace("_", " ").capitalize(), sweep_blocks({"": sweep})))
    if not sections:
        group = "label" if table["label"].nunique() > 1 else None
        sections.append(("Overview", [scatter_figure(table, swept_column(table, table), result, group)]))
    with suppress(CrankscopeError):
        if (found := operating_map(table, "mean_rpm", first_of(LOADS, columns), result)).grid is not None:
            sections.append(
                ("Map", [wording.describe_map(found), map_figure(found), wording.map_note(found)])
            )
    return sections


def comparison_table(comparison: Comparison) -> pd.DataFrame:
    """Every difference with headings for a reader, the significant ones first."""
    rest = [one for one in comparison.differences if not one.significant]
    table = pd.DataFrame(wording.comparison_rows([*comparison.significant, *rest])).astype(
        {"Cylinder": "Int64"}
    )
    return table.assign(Simulated=True) if comparison.simulated else table


def comparison_sections(comparison: Comparison) -> Sections:
    traces = traces_figure(comparison)
    sides = {"Before": comparison.before, "After": comparison.after}
    records = [
        {"Side": side, "File": one.entry.name, "Label": one.entry.label, "Cycles": one.cycles, "TDC": one.tdc}
        for side, own in sides.items()
        for one in own
    ]
    return [
        ("", [wording.describe_comparison(comparison), *wording.comparison_notes(comparison)]),
        ("The clearest differences", [differences_figure(comparison)]),
        *([("Mean cycles", [traces])] if traces else []),
        ("Every indicator", [comparison_table(comparison)]),
        ("Records", [pd.DataFrame(records).dropna(axis="columns", how="all").head(MAX_ROWS)]),
    ]
