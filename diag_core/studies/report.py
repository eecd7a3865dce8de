"""A study's figures, and its self-contained report."""

import pandas as pd
import plotly.graph_objects as go

from diag_core.plots.scores import accuracy_figure, confusion_figure, pareto_figure
from diag_core.reports import html_report
from diag_core.reports.html import Preformatted, Sections
from diag_core.scoring import breakdown
from diag_core.studies import tables
from diag_core.studies.results import StudyResult
from diag_core.studies.study_file import study_to_toml

AXIS_TITLES = {
    "snr_db": "SNR in training (dB)",
    "test_snr_db": "SNR in the test (dB)",
    "per_class": "Training windows a class, at most",
    "sensor": "Sensor",
    "model": "Model",
    "fold": "Fold",
}


def study_figures(result: StudyResult) -> dict[str, go.Figure]:
    """Accuracy against each axis that varies, and against the folds, such as loads, where there are several."""
    summary, folds = tables.summary_table(result), tables.fold_table(result)
    along = [axis for axis in result.axes if axis not in ("model", "split")] or ["model"]
    drawn = dict.fromkeys(along, summary) | ({"fold": folds} if len(folds) > len(summary) else {})
    figures = {}
    for axis, rows in drawn.items():
        names = rows[[other for other in result.axes if other != axis]].agg(", ".join, axis=1)
        names += rows["within_recording"].map({True: " (within-recording)", False: ""})
        points = pd.DataFrame(
            {"series": names, "x": rows[axis], "accuracy": rows["accuracy"], "spread": rows["accuracy_sd"]}
        )
        joined = axis in ("snr_db", "test_snr_db", "per_class")
        figures[axis] = accuracy_figure(points, AXIS_TITLES[axis], joined=joined, simulated=result.simulated)
    return figures


def study_report(result: StudyResult) -> str:
    """HTML with the results, and the data hashes, settings and versions behind them."""
    best, summary = result.best, tables.summary_table(result)
    folds, pairs = tables.fold_table(result), tables.comparison_table(result)
    held_out = dict.fromkeys(f"{cell.axes['split']}: {cell.scorecard.held_out}" for cell in result.cells)
    sections: Sections = [
        ("", [tables.headline(result), result.study.about, *result.cautions]),
        ("Accuracy (%)", [tables.side_by_side(result), *held_out, *study_figures(result).values()]),
        (
            "Scores (%, but for kappa and MCC): mean ± standard deviation over seeds",
            [tables.as_printed(summary)],
        ),
        ("By fold", [tables.as_printed(folds)] if len(folds) > len(summary) else []),
        ("Paired tests, Holm-corrected", [] if pairs.empty else [pairs]),
        (
            f"Errors of {result.name(best)}",
            [
                confusion_figure(best.scorecard),
                breakdown.by_group(best.scorecard),
                pareto_figure(best.scorecard),
            ],
        ),
        ("Cost", [tables.cost_table(result)]),
        ("Settings", [Preformatted(study_to_toml(result.study))]),
        ("Versions", [", ".join(f"{name} {number}" for name, number in result.versions.items())]),
        ("Data", [tables.data_table(result)]),
    ]
    return html_report(
        result.study.title, [section for section in sections if section[1]], simulated=result.simulated
    )
