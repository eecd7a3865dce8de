"""Reports name what they are about, and a correction reaches the next model."""

from dataclasses import replace
from datetime import date

import pandas as pd

from diag_core.engine import Engine
from diag_core.evaluation import train
from diag_core.reports import html_report, table_to_csv
from diag_core.reports.diagnosis import diagnosis_sections, diagnosis_table
from diag_core.reports.html import about_engine
from diag_core.scoring.scorecard import METRICS
from diag_core.studies import Study, run_study, tables
from diag_core.words import count, short_names
from diag_core.workspace import Workspace, import_paths
from diag_core.workspace.verdicts import diagnose_stored, settled_ids
from tests.tasks import tone_manifest


def test_namesakes_keep_their_folders(tmp_path):
    files = [str(tmp_path / "healthy/car1_1.flac"), str(tmp_path / "misfire/car1_1.flac"), "van/1.wav"]
    assert short_names(files) == ["healthy/car1_1.flac", "misfire/car1_1.flac", "van/1.wav"]
    assert [count(1, "class"), count(2, "class")] == ["1 class", "2 classes"]


def test_a_report_gives_the_type_of_an_engine_that_has_a_rig():
    assert about_engine({"engine": "van 7"}, Engine(cylinders=4)) == ["Engine: van 7. Type: 4 cylinders."]


def test_a_learnt_record_is_corrected_reported_and_learnt_again_by_command(crankscope, tmp_path):
    manifest = tone_manifest(tmp_path, 3, 1, extra=lambda *_: {"engine": "van 7", "date": "2026-05-06"})
    workspace = Workspace()
    ids = [one.id for one in import_paths(workspace, [manifest]).imported]
    (model := train(workspace.entries(ids), refit=True)).save(path := tmp_path / "first.ckpt")
    assert crankscope("confirm", path, ids[0], "--json").json["label"] == "healthy"
    assert (
        "whine, which corrects this verdict"
        in crankscope("confirm", path, "0-take-b.wav", "--label", "Whine").out
    )
    assert settled_ids(workspace, model.card) == [ids[1]]

    found = [diagnose_stored(workspace, model, record_id) for record_id in ids[:3]]
    assert list(diagnosis_table(found)["Engineer's label"]) == ["healthy", "whine", ""]
    report = html_report("", diagnosis_sections(found, model.card, "first.ckpt")).split("<body>")[-1]
    for words in ("which corrects", "Engine: van 7", "Recorded: 2026-05-06", "first.ckpt", str(date.today())):
        assert words in report
    only_copied = replace(found[0], conditions={}, day=date.today())
    assert "Recorded:" not in str(diagnosis_sections([only_copied], model.card, "first.ckpt"))

    again = crankscope("retrain", path, "--out", tmp_path / "second.ckpt", "--json").json
    assert (tmp_path / "second.ckpt").exists() and again["model"] == "default"


def test_a_model_trained_from_a_manifest_trains_again_once_that_is_imported(crankscope, tmp_path):
    manifest = tone_manifest(tmp_path, 2, 1)
    train(manifest, model="knn").save(path := tmp_path / "first.ckpt")
    crankscope("import", manifest.with_name("0-take-b.wav"), "--label", "healthy")
    assert "Most of the records" in crankscope("retrain", path).err
    crankscope("import", manifest)
    assert crankscope("retrain", path).code == 0


def test_a_study_names_a_class_that_a_fold_never_taught(tmp_path):
    manifest = tone_manifest(
        tmp_path, 2, 1, ("a", "b", "c"), extra=lambda label, take: {"day": take * (label != "c")}
    )
    result = run_study(Study(models="knn", splits="hold-out:day"), manifest=manifest)
    assert any("nothing taught 'c'" in caution for caution in result.cautions)


def test_kappa_is_never_in_percent_and_a_negative_one_exports_as_a_number():
    summary = pd.DataFrame(
        [{name: value for metric in METRICS for name, value in ((metric, -0.107), (f"{metric}_sd", 0.02))}]
    )
    assert list(tables.as_printed(summary).loc[0, ["accuracy", "kappa"]]) == ["-10.7 ± 2.0", "-0.107 ± 0.020"]
    assert tables.as_printed(summary.assign(accuracy_low=0.02)).at[0, "accuracy_low"] == "2.0"
    assert "'" not in table_to_csv(summary).decode()
