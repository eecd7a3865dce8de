from dataclasses import replace

import numpy as np
import pytest
import torch

from diag_core.datasets import open_entries
from diag_core.diagnosis import diagnose
from diag_core.evaluation import evaluate, train
from diag_core.features import cut_windows, features
from diag_core.features.noise import with_noise
from diag_core.models.checkpoint import load_model
from tests.diagnosis.cars import RATE_HZ, idling, phone, save
from tests.tasks import tone_manifest

FAULTS = {
    "NO": {},
    "B60": {"filter_blockage": 0.6},
    "D21": {"intake_clearance_change_mm": -0.21},
    "I19": {"intake_clearance_change_mm": 0.19},
}


def test_one_acquisition_a_class_holds_at_other_loads(demo_manifest, tmp_path):
    with open_entries(demo_manifest) as entries:
        training = train([entry for entry in entries if entry.conditions["load"] == "50"])
        training.save(tmp_path / "model")
        scorecard = evaluate(
            tmp_path / "model", [entry for entry in entries if entry.conditions["load"] != "50"]
        )
    assert scorecard.scores["accuracy"] == 1 and scorecard.window_s <= 2 and not scorecard.within_recording
    card = load_model(tmp_path / "model").card
    assert card.calibration is None and "not calibrated" in " ".join(card.scorecard.notes)


@pytest.mark.parametrize("label", ["D21", "I19"])
def test_trained_clean_it_names_a_valve_fault_in_heavy_noise(demo_model, remounted, label):
    spec = demo_model.card.input
    windows = cut_windows([remounted(**FAULTS[label]).record], spec)
    noisy = features(with_noise(windows.signals, -8, spec, np.random.default_rng(0)), spec, windows.timing)
    scores = demo_model.estimator.predict_log_proba(noisy, torch.device("cpu")).mean(axis=0)
    assert demo_model.card.classes[scores.argmax()] == label


@pytest.mark.parametrize("loss", ["absent", "flat", "blank", "noise"])
@pytest.mark.parametrize(("key", "label"), [("vibration", "B60"), ("sound", "D21")])
def test_it_does_without_a_lost_sensor_and_says_so(demo_model, remounted, key, label, loss):
    record = remounted(**FAULTS[label]).record
    count = len(record.channel(key))
    dead = {
        "flat": np.full(count, 2.5),
        "blank": np.full(count, np.nan),
        "noise": np.random.default_rng(0).normal(size=count),
    }
    channels = [
        c if c.key != key else replace(c, samples=dead[loss])
        for c in record.channels
        if c.key != key or loss in dead
    ]
    found = demo_model.diagnose(replace(record, channels=tuple(channels)))
    assert found.verdict == label and f"'{key}' is missing or hears no engine" in found.notes[0]


def test_a_tone_in_noise_tells_classes_apart(tmp_path):
    assert train(tone_manifest(tmp_path, takes=3, seconds=1), seeds=3).scorecard.scores["accuracy"] == 1


def test_bursts_of_white_noise_are_an_engine_whose_missing_burst_is_found(tmp_path):
    generator, time_s = np.random.default_rng(0), np.arange(2 * RATE_HZ) / RATE_HZ
    for take in range(4):
        for label, first in (("healthy", 0), ("misfire", 1)):
            fired = time_s * generator.uniform(24, 28)
            level = np.exp(-6 * (fired % 1)) * (fired % 4 >= first) + 0.02
            save(tmp_path / label / f"{'abcd'[take]}.wav", level * generator.normal(size=len(level)))
    assert train(tmp_path, seeds=2).scorecard.scores["accuracy"] == 1


def test_another_timbre_is_not_taken_for_noise_or_for_a_fault(car_model):
    for misfire in (False, True):
        samples = np.diff(idling(4, misfire), prepend=0) + 0.1 * idling(4, misfire)
        found = car_model.diagnose(phone(samples))
        assert found.verdict == ("misfire" if misfire else "healthy")
        assert "another engine or microphone" in found.notes[-1]
    assert 0.5 < found.confidence <= (2 + 1) / (2 + 2)  # it learnt from two cars at most


@pytest.mark.parametrize(
    ("name", "column", "window_s", "least"),
    [("misfire-cars", "car", 2, 0.9), ("mixture-spark", "speed_step", 1, 0.6)],
)
def test_real_sound_with_a_condition_held_out(real_data, name, column, window_s, least):
    training = train(real_data / name / "manifest.csv", hold_out=column)
    assert training.scorecard.window_s == window_s and training.scorecard.scores["accuracy"] > least
    assert training.estimator.any_engine == (column == "car")
    if column == "car":  # a healthy engine of another kind, from a fast idle to far beyond one
        other = real_data / "mixture-spark"
        found = diagnose(training, sorted(other.glob("normal/*")), rig=other / "rig.toml")
        assert [one.verdict for one in found] == ["healthy"] + ["unknown"] * 3
