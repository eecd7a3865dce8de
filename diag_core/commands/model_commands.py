"""``crankscope models``, ``train``, ``evaluate``, ``diagnose``, ``export`` and ``explain``."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from diag_core.commands.common import (
    JsonOption,
    RecordArgument,
    ReportOption,
    RigOption,
    WorkspaceOption,
    check_output,
    progress_bar,
    show,
)

if TYPE_CHECKING:
    from diag_core.models.model import ModelCard
    from diag_core.scoring import Scorecard

ManifestArgument = Annotated[
    Path, typer.Argument(metavar="MANIFEST", help="A manifest, or a folder or zip with a subfolder a label.")
]
CheckpointArgument = Annotated[Path, typer.Argument(metavar="CHECKPOINT", help="A file that train wrote.")]
DeviceOption = Annotated[str, typer.Option(help="auto, cpu, cuda, cuda:N or mps.")]
ROWS_SHOWN = 6


def models(as_json: JsonOption = False, workspace: WorkspaceOption = None) -> None:
    """List the models that can be trained."""
    from diag_core.models import all_models

    rows = [{"name": spec.name, "input": spec.input, "summary": spec.summary} for spec in all_models()]
    show({"models": rows}, as_json, tables=[rows])


def train(
    manifest: ManifestArgument,
    model: Annotated[
        str | None, typer.Option(help="One that 'crankscope models' lists. [default: default]")
    ] = None,
    hold_out: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Leave out each value in turn.")
    ] = None,
    protocol: Annotated[
        str | None, typer.Option(help="A within-recording split: random-windows, cdcfn or bigrut.")
    ] = None,
    seeds: Annotated[int, typer.Option(help="Repeat with this many seeds.")] = 1,
    epochs: Annotated[int | None, typer.Option(help="[default: the model's published number]")] = None,
    trials: Annotated[int, typer.Option(help="Tune with this many random trials, judged on validation.")] = 0,
    refit: Annotated[
        bool, typer.Option("--refit", help="After scoring, save a fit on all the records.")
    ] = False,
    device: DeviceOption = "auto",
    out: Annotated[
        Path | None, typer.Option(metavar="CHECKPOINT", help="[default: into the workspace]")
    ] = None,
    rig: RigOption = None,
    healthy: Annotated[str | None, typer.Option(help="[default: healthy, normal or NO]")] = None,
    sensor: Annotated[
        str | None, typer.Option(help="vibration, sound or pressure: learn from that alone.")
    ] = None,
    window_s: Annotated[float | None, typer.Option(help="A window's length. [default: 1 or 2]")] = None,
    rate_hz: Annotated[
        int | None, typer.Option(help="Sample rate that the model works at. [default: 16000]")
    ] = None,
    fft_size: Annotated[int | None, typer.Option(help="Log-mel FFT size. [default: 1024]")] = None,
    low_hz: Annotated[float | None, typer.Option(help="Lowest mel frequency. [default: 20]")] = None,
    high_hz: Annotated[
        float | None, typer.Option(help="Highest mel frequency. [default: half the rate]")
    ] = None,
    resume: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Keep each network's last epoch here, and go on from it."),
    ] = None,
    as_json: JsonOption = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Train a model, and score it on recordings that it never saw."""
    from diag_core import evaluation
    from diag_core.workspace import Workspace
    from diag_core.workspace.model_store import new_model_path

    out = out or new_model_path(Workspace(), model or "model")
    check_output(out, manifest, rig)
    with progress_bar() as progress:
        training = evaluation.train(
            manifest, rig=rig, progress=progress, model=model, hold_out=hold_out, protocol=protocol,
            seeds=seeds, epochs=epochs, trials=trials, refit=refit, device=device, healthy=healthy, sensor=sensor,
            window_s=window_s, rate_hz=rate_hz, fft_size=fft_size, low_hz=low_hz, high_hz=high_hz, resume_dir=resume,
        )  # fmt: skip
    training.save(out)
    show_scores(training.scorecard, training.card, out, as_json)


def evaluate(
    checkpoint: CheckpointArgument,
    manifest: ManifestArgument,
    rig: RigOption = None,
    device: DeviceOption = "auto",
    as_json: JsonOption = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Score a checkpoint on new labelled records."""
    from diag_core import evaluation
    from diag_core.models.checkpoint import load_model

    loaded = load_model(checkpoint)
    with progress_bar() as progress:
        scorecard = evaluation.evaluate(loaded, manifest, rig=rig, device=device, progress=progress)
    show_scores(scorecard, loaded.card, checkpoint, as_json)


def show_scores(scorecard: "Scorecard", card: "ModelCard", path: Path, as_json: bool) -> None:
    from diag_core.scoring.statistics import accuracy_interval, interval_sentence, tally

    result: dict[str, Any] = {
        **scorecard.scores,
        **scorecard.model_dump(exclude={"origins", "runs", "notes"}),
        "train_seconds": scorecard.train_seconds,
        "accuracy_interval": accuracy_interval(tally([scorecard]), scorecard.scores["accuracy"]),
        "model": card.model,
        "parameters": card.parameters,
        "checkpoint": path,
        "confusion": scorecard.confusion(),
        "runs": scorecard.run_rows,
    }
    runs = scorecard.run_rows if len(scorecard.runs) > 1 else []
    answer = "\n".join(
        [
            scorecard.headline,
            scorecard.held_out,
            interval_sentence(scorecard),
            f"Checkpoint ({card.model}): {path}",
        ]
    )
    show(result, as_json, answer=answer, tables=[[scorecard.scores], runs], notes=scorecard.cautions)


def diagnose(
    checkpoint: CheckpointArgument,
    files: Annotated[
        list[Path], typer.Argument(metavar="FILE...", help="Records. Phone audio needs no rig.")
    ],
    rig: RigOption = None,
    report: ReportOption = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a CSV with a row a record.")] = None,
    device: DeviceOption = "auto",
    as_json: JsonOption = False,
    workspace: WorkspaceOption = None,
) -> None:
    """A verdict on each record, with its confidence and its evidence."""
    from diag_core import diagnosis
    from diag_core.diagnosis.wording import summary
    from diag_core.models.checkpoint import load_model
    from diag_core.workspace.anchors import anchored_or_path

    check_output(out, checkpoint, *files, rig)
    check_output(report, checkpoint, *files, rig, out)
    loaded = load_model(checkpoint)
    with progress_bar() as progress:
        found = diagnosis.diagnose(
            loaded, files, rig=rig, device=device, progress=progress, prepare=anchored_or_path
        )
    simulated = any(one.simulated for one in found)
    if out:
        from diag_core.files import replacing
        from diag_core.reports import table_to_csv
        from diag_core.reports.diagnosis import diagnosis_table

        with replacing(out) as partial:
            partial.write_bytes(table_to_csv(diagnosis_table(found)))
    if report:
        from diag_core.reports import write_report
        from diag_core.reports.diagnosis import diagnosis_sections, diagnosis_title

        write_report(
            report,
            diagnosis_title(found),
            diagnosis_sections(found, loaded.card, checkpoint.name),
            simulated=simulated,
        )
    answers = [
        "\n  ".join(
            [f"{one.file}: {diagnosis.verdict_sentence(one)}", *diagnosis.evidence_sentences(one), *one.notes]
        )
        for one in found
    ]
    show(
        {"records": [summary(one) for one in found], "model": loaded.card.model, "simulated": simulated},
        as_json,
        answer="\n".join(answers),
        notes=["The model or a record is simulated, so this says nothing about a real engine."] * simulated,
    )


def export(
    checkpoint: CheckpointArgument,
    out: Annotated[Path, typer.Option(metavar="FILE.onnx", help="Where to write it.")],
    as_json: JsonOption = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Write a model as ONNX, with its preprocessing stated, and check it against onnxruntime."""
    from diag_core.models.onnx_export import export_onnx

    check_output(out, checkpoint)
    stated = export_onnx(checkpoint, out)
    answer = (
        f"Wrote {out}. On the checkpoint's own examples, onnxruntime's probabilities are within "
        f"{stated['largest_difference']:.1e} of Crankscope's.\n{stated['preprocessing']}\n{stated['pooling']}"
    )
    show({"file": out, **stated}, as_json, answer=answer)


def explain(
    checkpoint: CheckpointArgument,
    file: RecordArgument,
    rig: RigOption = None,
    label: Annotated[
        str | None, typer.Option(help="The class to explain. By default, the one named.")
    ] = None,
    against: Annotated[str | None, typer.Option(help="Why that class and not this one.")] = None,
    method: Annotated[
        str | None,
        typer.Option(help="The map: layercam, gradcam, integrated-gradients, attention or occlusion."),
    ] = None,
    layer: Annotated[
        str | None, typer.Option(help="block-3, block-2 or block-1 of a two-branch network.")
    ] = None,
    tests: Annotated[
        bool, typer.Option("--tests", help="Also test the map: deletion, random weights.")
    ] = False,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the table as CSV.")] = None,
    report: ReportOption = None,
    device: DeviceOption = "auto",
    as_json: JsonOption = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Say which engine event carries a model's evidence in a record, and test that."""
    from diag_core.explain import explain_record, wording
    from diag_core.workspace.anchors import anchored_or_path

    check_output(out, checkpoint, file, rig)
    check_output(report, checkpoint, file, rig, out)
    with progress_bar() as progress:
        progress(0, "Scoring the record")
        record = anchored_or_path(file, rig)
        found = explain_record(checkpoint, record, rig=rig, label=label, against=against, device=device)
        progress(0.3, "Mapping")
        shown = found.map(method, layer)
        progress(0.6, "Replacing each event")
        result = wording.summary(found, shown, tests=tests)
    if out or report:
        from diag_core.files import replacing
        from diag_core.reports import table_to_csv, write_report
        from diag_core.reports.explanation import explanation_sections, explanation_title

        if report:
            sections = explanation_sections(found, shown, checkpoint.name)
            write_report(report, explanation_title(found), sections, simulated=found.simulated)
        if out:
            with replacing(out) as partial:
                partial.write_bytes(table_to_csv(found.to_frame(shown)))
    lines = [
        "Simulated. " * found.simulated + result["answer"],
        wording.details(found),
        result["map"]["answer"],
    ]
    if tests:
        lines += [wording.deletion_sentence(found, shown), wording.randomised_sentence(found, shown)]
    show(
        result,
        as_json,
        answer="\n".join(lines),
        tables=[found.rows(shown)[:ROWS_SHOWN], wording.sensor_rows(found)],
        notes=[*wording.cautions(found), *wording.notes(found)],
    )
