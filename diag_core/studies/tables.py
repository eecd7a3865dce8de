"""A study's results as tables."""

import numpy as np
import pandas as pd

from diag_core.scoring.paired_tests import HOLDS_FOR, Comparison, compare_models
from diag_core.scoring.scorecard import COEFFICIENTS, METRICS
from diag_core.scoring.statistics import accuracy_interval, tally
from diag_core.studies.results import Cell, StudyResult


def run_table(result: StudyResult) -> pd.DataFrame:
    """A row a run."""
    return pd.DataFrame(
        [
            {
                **cell.axes,
                **row,
                **run.model_dump(include={"train_windows", "train_seconds", "stacked"}),
                **_marks(cell),
            }
            for cell in result.cells
            for row, run in zip(cell.scorecard.run_rows, cell.scorecard.runs, strict=True)
        ]
    )


def summary_table(result: StudyResult) -> pd.DataFrame:
    """A row a cell: each metric's mean and standard deviation over seeds, and accuracy's 95% interval."""
    rows = []
    for cell in result.cells:
        by_seed = pd.DataFrame(cell.scorecard.run_rows).groupby("seed")[list(METRICS)].mean()
        counts = tally([cell.scorecard])
        low, high = accuracy_interval(counts, by_seed["accuracy"].mean()) or (np.nan, np.nan)
        interval = {"accuracy_low": low, "accuracy_high": high, "acquisitions": len(counts)}
        rows.append({**_axes(result, cell), **_mean_and_spread(by_seed), **interval, **_marks(cell)})
    return pd.DataFrame(rows)


def fold_table(result: StudyResult) -> pd.DataFrame:
    """A row for each cell and fold, such as each load: means and standard deviations over seeds."""
    return pd.DataFrame(
        [
            {**_axes(result, cell), "fold": fold, **_mean_and_spread(runs), **_marks(cell)}
            for cell in result.cells
            for fold, runs in pd.DataFrame(cell.scorecard.run_rows).groupby("fold", sort=False)
        ]
    )


def side_by_side(result: StudyResult) -> pd.DataFrame:
    """Accuracy in percent with a column a split, so that within-recording stands beside held-out."""
    summary = summary_table(result)
    cells = as_printed(summary).assign(
        split=summary["split"] + np.where(summary["within_recording"], " (within-recording)", "")
    )
    rows = [axis for axis in result.axes if axis != "split"]
    table = cells.pivot_table("accuracy", rows, "split", aggfunc="first", sort=False)
    table = table.rename_axis(columns=None).reset_index()
    return table.assign(simulated=True) if result.simulated else table


def as_printed(table: pd.DataFrame) -> pd.DataFrame:
    """A summary or fold table with each metric as ``mean ± deviation``: in percent, but for kappa and MCC."""
    printed = table.drop(columns=[f"{metric}_sd" for metric in METRICS])
    for metric in METRICS:
        scale, style = (1, "{:.3f}") if metric in COEFFICIENTS else (100, "{:.1f}")
        spread = ["" if pd.isna(sd) else f" ± {style.format(scale * sd)}" for sd in table[f"{metric}_sd"]]
        printed[metric] = (scale * table[metric]).map(style.format) + spread
    for bound in printed.columns.intersection(["accuracy_low", "accuracy_high"]):
        printed[bound] = (100 * table[bound]).map("{:.1f}".format, na_action="ignore")
    return printed


def cost_table(result: StudyResult) -> pd.DataFrame:
    """A row a cell: its size and times, as means over its runs. Runs that shared a GPU have no time of their own."""
    rows = []
    for cell in result.cells:
        runs = pd.DataFrame(
            [
                run.model_dump(include={"parameters", "train_windows", "train_seconds", "stacked"})
                for run in cell.scorecard.runs
            ]
        )
        test_ms = [1000 * run.test_seconds / len(run.origin) for run in cell.scorecard.runs]
        sizes = runs[["parameters", "train_windows"]].mean().round().astype(int).to_dict()
        times = {
            "train_s": runs["train_seconds"].where(~runs["stacked"]).mean(),
            "train_s_sd": runs["train_seconds"].where(~runs["stacked"]).std(),
            "test_ms_a_window": np.mean(test_ms),
        }
        rows.append(
            {**_axes(result, cell), **sizes, **times, **cell.footprint, "device": cell.scorecard.device}
        )
    return pd.DataFrame(rows)


def comparison_table(result: StudyResult) -> pd.DataFrame:
    """Paired tests against the best model under the same settings, or between all if the study asks for that."""
    return pd.DataFrame(
        {"under": name, **vars(pair), "verdict": pair.verdict, **_marks(cell)}
        for name, cell, pair in _paired_tests(result)
    )


def _paired_tests(result: StudyResult) -> list[tuple[str, Cell, Comparison]]:
    """Each test, with the name of the settings that its two models share, and the first model's cell."""
    families: dict[str, dict[str, Cell]] = {}
    for cell in result.cells:
        families.setdefault(result.name(cell, without="model"), {})[cell.axes["model"]] = cell
    tested = compare_models(
        [{model: cell.scorecard for model, cell in family.items()} for family in families.values()]
    )
    return [
        (name, family[pair.first], pair)
        for (name, family), pairs in zip(families.items(), tested, strict=True)
        for pair in pairs
        if result.study.compare == "all" or pair.first == pairs[0].first
    ]


def data_table(result: StudyResult) -> pd.DataFrame:
    """The records, each with the hash of its windows."""
    origins = {origin.digest: origin for cell in result.cells for origin in cell.scorecard.origins}
    rows = [
        origin.model_dump(include={"name", "label", "acquisition", "simulated", "digest"})
        for origin in origins.values()
    ]
    return pd.DataFrame(rows).rename(columns={"digest": "sha256_of_windows"})


def headline(result: StudyResult) -> str:
    best = result.best
    where = "within-recording" if best.scorecard.within_recording else "on held-out recordings"
    sentence = f"The best score {where} is {best.scorecard.scores['accuracy']:.1%}, by {result.name(best)}."
    pairs = [pair for _, _, pair in _paired_tests(result)]
    if not (tested := [pair for pair in pairs if pair.detectable is not None]):
        return f"{sentence} Models cannot be compared, with {pairs[0].verdict}." if pairs else sentence
    what = "from the best model" if result.study.compare == "best" else "between models"
    sentences = [
        sentence,
        f"{sum(bool(pair.winner) for pair in tested)} of {len(tested)} differences {what} are beyond chance.",
    ]
    sentences += [
        f"The tests hold for {HOLDS_FOR[scope]}."
        for scope in dict.fromkeys(p.generalises_over for p in tested)
    ]
    if unseen := [pair.detectable for pair in tested if pair.detectable and not pair.winner]:
        points = 100 * min(np.median(unseen), 1)
        sentences.append(
            f"Where none shows, this design is too small to tell under about {points:.0f} points."
        )
    return " ".join(sentences)


def _axes(result: StudyResult, cell: Cell) -> dict[str, str]:
    return {axis: cell.axes[axis] for axis in result.axes}


def _marks(cell: Cell) -> dict[str, bool]:
    return {"within_recording": cell.scorecard.within_recording, "simulated": cell.scorecard.simulated}


def _mean_and_spread(scores: pd.DataFrame) -> dict[str, float]:
    return {
        name: value
        for metric in METRICS
        for name, value in ((metric, scores[metric].mean()), (f"{metric}_sd", scores[metric].std()))
    }
