"""Both papers' model comparisons, as the tables of docs/validation.md.

python -m benchmarks.papers sound DATA     DATA holds misfire-cars/ and mixture-spark/
python -m benchmarks.papers simulated
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import typer

from benchmarks.timing import print_table
from diag_core.evaluation import evaluate, train
from diag_core.models import get_model
from diag_core.simulation import write_campaign
from diag_core.studies import load_study, run_study

SOUND_SETS = {"misfire-cars": ("car", 2.0), "mixture-spark": ("speed_step", 1.0)}
"""The condition to hold out, and the window in seconds."""

app = typer.Typer()


@app.command()
def sound(data: Path, seeds: int = 1, trials: int = 0) -> None:
    """The second paper's eleven models: its own protocol beside a held-out car or speed."""
    study = load_study("bigrut-comparison").changed(seeds=seeds, trials=trials)
    header, columns = ["Model"], []
    for name, (condition, window_s) in SOUND_SETS.items():
        for split in ("bigrut", f"hold-out:{condition}"):
            chosen = study.changed(splits=[split], window_s=window_s)
            result = run_study(chosen, manifest=data / name / "manifest.csv")
            header.append(f"{name}, {split}")
            columns.append({cell.axes["model"]: cell.scorecard.scores["accuracy"] for cell in result.cells})
    rows = (
        [get_model(model).title, *(f"{column[model]:.1%}" for column in columns)] for model in study.models
    )
    print_table(header, rows)


@app.command()
def simulated(epochs: int = 100, load: float = 50, model: list[str] | None = None) -> None:
    """The first paper's twelve, trained by its protocol at one load, and scored on new acquisitions too."""
    models = model or dict.fromkeys(
        load_study("cdcfn-ablation").models + load_study("cdcfn-comparison").models
    )
    with TemporaryDirectory() as folder:
        campaigns = {
            name: (
                write_campaign(name, Path(folder, name), seconds=15.5, acquisitions=1, loads=[load]),
                write_campaign(name, Path(folder, f"new-{name}"), seed=1, seconds=2, loads=[load]),
            )
            for name in ("thermal", "mechanical")
        }

        def row(name: str) -> list[str]:
            cells = [get_model(name).title]
            for taught, new in campaigns.values():
                training = train(taught, model=name, protocol="cdcfn", epochs=epochs)
                scorecards = training.scorecard, evaluate(training, new)
                cells += [f"{scorecard.scores['accuracy']:.1%}" for scorecard in scorecards]
            return cells

        splits = [f"{name} (simulated), {split}" for name in campaigns for split in ("protocol", "new")]
        print_table(["Model", *splits], map(row, models))


if __name__ == "__main__":
    app()
