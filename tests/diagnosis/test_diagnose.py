import io
import json
from dataclasses import replace
from datetime import date

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import soundfile
import torch

from diag_core.datasets import open_entries
from diag_core.diagnosis import UNKNOWN, diagnose, evidence_sentences
from diag_core.errors import CrankscopeError
from diag_core.evaluation import evaluate, train
from diag_core.features import features
from diag_core.models.checkpoint import load_model
from diag_core.models.families.classifiers import band_statistics
from diag_core.plots.diagnosis import profile_figure, trend_figure
from diag_core.workspace import Workspace, import_paths
from diag_core.workspace.verdicts import diagnose_stored, plan_retraining, receive, settle_verdict
from tests.diagnosis.cars import RATE_HZ, idling, save
from tests.plots.downloads import check_download
from tests.tasks import tone_manifest


@pytest.mark.parametrize(("change_mm", "label"), [(-0.21, "D21"), (0.19, "I19")])
def test_a_taught_fault_is_named_with_its_event_shift_and_level(demo_model, remounted, change_mm, label):
    faulty, healthy = remounted(intake_clearance_change_mm=change_mm), remounted()
    now, usual = (one.truth.events_of("IVS", 6) for one in (faulty, healthy))
    found = demo_model.diagnose(faulty.record)
    assert (found.verdict, found.change.event, found.change.cylinder) == (label, "IVS", 6)
    assert found.change.shift_deg == pytest.approx(
        np.mean(now["angle_deg"] % 720) - np.mean(usual["angle_deg"] % 720), abs=1
    )
    assert found.change.level_change_db == pytest.approx(
        20 * np.log10(now["strength"].mean() / usual["strength"].mean()), abs=2
    )
    assert found.confidence > 0.9 and found.calibrated and found.nearest[0].label == label and not found.notes


def test_the_download_of_a_departure_along_the_cycle_holds_what_is_drawn(demo_model, remounted):
    check_download(profile_figure(demo_model.diagnose(remounted().record)))


def test_an_untaught_fault_is_unknown_and_placed(demo_model, remounted):
    found = demo_model.diagnose(remounted(exhaust_clearance_change_mm=0.15).record)
    assert found.verdict == UNKNOWN
    assert evidence_sentences(found)[0].startswith("Exhaust-valve seating of cylinder 6")


def test_a_load_outside_the_training_range_is_stated_and_is_no_fault(demo_model, remounted):
    found = demo_model.diagnose(remounted(load_pct=100).record)
    assert found.verdict == "NO" and found.change is None
    assert "bar IMEP is outside the training range" in found.notes[0]


def test_healthy_records_alone_train_a_baseline(demo_manifest, remounted, tmp_path):
    with open_entries(demo_manifest) as entries:
        training = train([entry for entry in entries if entry.label == "NO"])
        training.save(tmp_path / "baseline")
        faults = evaluate(tmp_path / "baseline", [entry for entry in entries if entry.label != "NO"][::3])
    assert training.scorecard.classes == ("NO", UNKNOWN) and len(training.card.trained_on) == 3
    assert training.scorecard.scores["accuracy"] == faults.scores["accuracy"] == 1
    made = remounted(), remounted(filter_blockage=0.6), remounted(intake_clearance_change_mm=0.19)
    healthy, blocked, early = diagnose(tmp_path / "baseline", [one.record for one in made])
    assert (healthy.verdict, blocked.verdict, early.verdict) == ("NO", UNKNOWN, UNKNOWN)
    assert blocked.from_healthy.meaning == "the noise between events"
    assert healthy.margin > 0 > early.margin and healthy.confidence == 0.5
    assert (
        1 < healthy.smallest_changes["event_level_db"] < 12
        and healthy.smallest_changes["event_shift_deg"] < 8
    )
    assert early.from_healthy.angle_deg == pytest.approx(207, abs=8)


@pytest.mark.parametrize(
    ("labels", "arguments", "told"),
    [
        (["whine"], [], "name their label as the healthy one"),
        (["healthy"], ["--model", "knn"], "use the default model"),
        (["healthy", "Unknown"], [], "Give them their true label"),
    ],
)
def test_classes_that_cannot_be_taught_are_refused(crankscope, tmp_path, labels, arguments, told):
    outcome = crankscope("train", tone_manifest(tmp_path, takes=2, seconds=1, labels=labels), *arguments)
    assert outcome.code == 2 and told in outcome.err


def test_a_batch_of_phone_recordings_gets_a_row_each_and_a_report(crankscope, car_model, tmp_path):
    car_model.save(model := tmp_path / "model")
    files = [
        save(tmp_path / "<b>van 20260401.wav", np.r_[idling(4), idling(4), idling(4, misfire=True)]),
        save(tmp_path / "silence.wav", np.zeros(3 * RATE_HZ)),
        save(tmp_path / "short.wav", idling(5, misfire=True, seconds=1.2)),
    ]
    outputs = "--report", tmp_path / "report.html", "--out", tmp_path / "verdicts.csv"
    rows = crankscope("diagnose", model, *files, *outputs, "--json").json["records"]
    assert [row["file"] for row in rows] == list(map(str, files))
    assert [step["closest"] for step in rows[0]["timeline"]] == ["healthy"] * 4 + ["misfire"] * 2
    assert "misfire shows in 33% of the record, first at 8.0 s" in rows[0]["answer"]
    assert rows[0]["answer"].startswith("In doubt") and rows[0]["confidence"] <= 0.5
    first = pd.read_csv(tmp_path / "verdicts.csv").iloc[0]
    assert first["Verdict"] == "healthy with a warning" and "misfire in 33% of the record" in first["Warning"]
    assert (rows[1]["verdict"], rows[1]["confidence"]) == (UNKNOWN, 0) and "is flat" in rows[1]["refusal"]
    assert rows[2]["verdict"] == "misfire" and rows[2]["rpm"] == pytest.approx(1020, rel=0.02)
    report = (tmp_path / "report.html").read_text("utf-8")
    assert rows[2]["answer"] in report and "&lt;b&gt;van" in report and "<b>van" not in report


@pytest.mark.parametrize("sound", ["hiss", "rumble", "hum"])
def test_a_sound_with_no_engine_is_refused(crankscope, car_model, tmp_path, sound):
    car_model.save(model := tmp_path / "model")
    time_s, hiss = np.arange(4 * RATE_HZ) / RATE_HZ, np.random.default_rng(0).normal(size=4 * RATE_HZ)
    hum = sum(np.sin(2 * np.pi * 50 * k * time_s) / k for k in range(1, 10)) + 0.01 * hiss
    samples = {"hiss": hiss, "rumble": np.convolve(hiss, 0.95 ** np.arange(200), "same"), "hum": hum}[sound]
    outcome = crankscope("diagnose", model, save(tmp_path / "room.wav", samples), "--json")
    assert (
        (outcome.code, outcome.out) == (2, "")
        and "room.wav: " in outcome.err
        and "no running engine" in outcome.err
    )


def test_a_record_that_lacks_what_the_model_needs_is_refused(demo_model, car_model, remounted, tmp_path):
    record = remounted().record
    with pytest.raises(CrankscopeError, match="needs a vibration or sound channel"):
        demo_model.diagnose(replace(record, channels=record.channels[2:]))
    with pytest.raises(CrankscopeError, match="angles are relative"):
        demo_model.diagnose(replace(record, channels=record.channels[:2]))
    soundfile.write(tmp_path / "call.wav", idling(4)[::2] / 50, RATE_HZ // 2)
    with pytest.raises(CrankscopeError, match="8000 Hz, too slowly"):
        diagnose(car_model, [tmp_path / "call.wav"])


def test_a_corrected_upload_joins_the_training_set_and_is_dated(tmp_path):
    workspace = Workspace()
    manifest = tone_manifest(
        tmp_path / "tones", 3, 1, extra=lambda _, take: {"split": "test" if take else "train"}
    )
    ids = [one.id for one in import_paths(workspace, [manifest]).imported]
    first = train(workspace.entries(ids))
    new = tone_manifest(tmp_path / "new", 2, 1, labels=("a", "b", "rattle"), seed=1).parent
    uploads = [
        (f"{name}.wav", io.BytesIO((new / f"2-take-{take}.wav").read_bytes()))
        for name, take in (("2026-05-06", "a"), ("b", "b"))
    ]
    received, left_out = receive(
        workspace, [*uploads, ("bad.wav", io.BytesIO(b"text"))], engine="van", day=date(2026, 1, 2)
    )
    assert len(left_out) == 1 and left_out[0].startswith("bad.wav")
    with pytest.raises(CrankscopeError, match="cannot be taught as 'unknown'"):
        settle_verdict(workspace, received[0], UNKNOWN, UNKNOWN)
    for record_id in received:
        settle_verdict(workspace, record_id, diagnose_stored(workspace, first, record_id).verdict, "rattle")
    more, options = plan_retraining(workspace, first.card)
    second = train(workspace.entries(more), **options)
    found = [diagnose_stored(workspace, second, record_id) for record_id in received]
    assert [one.verdict for one in found] == ["rattle"] * 2 and len(second.card.trained_on) == 8
    assert set(trend_figure(found).data[0].x) == {date(2026, 5, 6), date(2026, 1, 2)}


@pytest.mark.parametrize("name", ["default", "cnn", "random-forest"])
def test_onnxruntime_gives_the_models_probabilities_on_new_windows(crankscope, tmp_path, name):
    train(tone_manifest(tmp_path, 3, 1), model=name, epochs=2, window_s=0.25).save(tmp_path / "model")
    assert crankscope("export", tmp_path / "model", "--out", tmp_path / "model.onnx").code == 0
    checkpoint, session = (
        load_model(tmp_path / "model"),
        onnxruntime.InferenceSession(tmp_path / "model.onnx"),
    )
    signals = (
        checkpoint.examples["healthy"][:1]
        + checkpoint.examples["whine"][:1] * np.linspace(0, 2, 5, dtype=np.float32)[:, None, None]
    )
    inputs = features(signals, checkpoint.card.input)
    given = band_statistics(inputs).astype(np.float32) if name == "random-forest" else inputs
    (found,) = session.run(["probabilities"], {"features": given})
    np.testing.assert_allclose(
        found, checkpoint.estimator.predict_proba(inputs, torch.device("cpu")), atol=1e-4
    )
    stated = session.get_modelmeta().custom_metadata_map
    assert (
        json.loads(stated["classes"]) == ["healthy", "whine"]
        and "0.25 s of sound ('column_1') at 16000 Hz" in stated["preprocessing"]
    )


def test_a_speed_outside_the_training_range_is_confirmed_before_it_is_stated(car_model, real_data):
    folder = real_data / "mixture-spark"
    (found,) = diagnose(car_model, [folder / "normal" / "1500rpm.flac"], rig=folder / "rig.toml")
    assert found.running.rpm == pytest.approx(1500, rel=0.02)


def test_confidence_is_bounded_and_a_model_with_no_skill_says_so(car_model, tmp_path):
    file = save(tmp_path / "car.wav", idling(1, misfire=True, take=3))
    (found,) = diagnose(car_model, [file])
    assert found.confidence <= (8 + 1) / (8 + 2) and not found.doubts
    runs = [
        run.model_copy(update={"predicted": [0] * len(run.predicted)}) for run in car_model.scorecard.runs
    ]
    card = car_model.card.model_copy(
        update={"scorecard": car_model.scorecard.model_copy(update={"runs": runs})}
    )
    (found,) = diagnose(replace(car_model, card=card), [file])
    assert "no better than luck" in found.doubts[-1]
