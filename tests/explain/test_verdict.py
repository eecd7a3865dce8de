"""Explaining starts from the model's one prediction, and leaves the process as it found it."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import soundfile
import torch
from captum.attr import Occlusion

from diag_core.diagnosis import diagnose
from diag_core.engine import ChannelSpec, rig_to_toml
from diag_core.errors import NoEngineError
from diag_core.evaluation import train
from diag_core.explain import explain_record, headline, wording
from diag_core.explain.networks import NetworkProbe
from diag_core.explain.settings import SETTINGS
from diag_core.models import get_model
from diag_core.models.checkpoint import load_model
from diag_core.resources import CHECKPOINTS_FOLDER
from diag_core.signals import align
from diag_core.simulation import Faults, Scenario, simulate
from tests.diagnosis.cars import RATE_HZ, garage
from tests.explain.one_event import entries_of, record_of
from tests.training.test_threads import process_state

DEFAULT, NETWORK = (CHECKPOINTS_FOLDER / f"demo-{name}.ckpt" for name in ("default", "cdcfn-av"))


@pytest.fixture(scope="module")
def loose_valve():
    return align(record_of("IVS 6", 100))


@pytest.mark.parametrize("path", [DEFAULT, NETWORK], ids=["default", "network"])
def test_a_misfire_that_diagnosing_calls_unknown_is_explained_as_unknown(path):
    record = simulate(Scenario(seconds=1.4, faults=Faults(misfiring=(3,)), seed=5)).record
    (diagnosis,), found = diagnose(path, [record]), explain_record(path, record)
    assert (found.verdict, found.confidence) == (
        "unknown",
        diagnosis.confidence,
    ) and diagnosis.verdict == "unknown"
    assert headline(found).startswith(
        "Verdict: unknown ("
    ) and f"the closest class, {found.closest}." in headline(found)
    assert "probability" not in wording.details(found)
    assert wording.summary(found, found.map())["verdict"] == "unknown"


def test_a_long_record_gets_the_verdict_of_all_its_cycles_and_the_map_of_a_few(loose_valve, monkeypatch):
    monkeypatch.setitem(vars(SETTINGS), "max_windows", 3)
    model = load_model(NETWORK)
    prediction, found = model.predict(loose_valve), model.explain(loose_valve)
    assert (found.verdict, found.probabilities) == (prediction.verdict, prediction.probabilities)
    assert len(found.map().values) == 3 and found.window_numbers[[0, -1]].tolist() == [1, len(loose_valve)]
    assert np.array_equal(found.cycles.numbers, loose_valve.numbers[found.window_numbers - 1])
    assert [note.kind for note in found.notes] == ["subsampled"] and found.leading.name == "IVS 6"


@pytest.fixture(scope="module")
def sound_model(tmp_path_factory):
    return train(garage(tmp_path_factory.mktemp("garage"), cars=(1, 2)))


def brown_noise():
    return np.cumsum(np.random.default_rng(0).standard_normal(4 * RATE_HZ))


def voice():
    """Three syllables a second, on a pitch that glides between 100 and 180 Hz."""
    time_s = np.arange(4 * RATE_HZ) / RATE_HZ
    phase = 2 * np.pi * np.cumsum(140 + 40 * np.sin(5 * time_s)) / RATE_HZ
    return sum(np.sin(k * phase) / k for k in range(1, 20)) * np.maximum(np.sin(19 * time_s), 0.01)


@pytest.mark.parametrize("sound", [brown_noise, voice])
def test_what_is_no_engine_gets_the_refusal_of_diagnosing(sound_model, sound, tmp_path):
    samples = sound()
    soundfile.write(path := tmp_path / "sound.wav", samples / np.abs(samples).max() / 2, RATE_HZ)
    with pytest.raises(NoEngineError) as diagnosed:
        diagnose(sound_model, [path])
    with pytest.raises(NoEngineError) as explained:
        explain_record(sound_model, path)
    assert str(explained.value) == str(diagnosed.value)


def test_the_default_model_is_explained_and_tested_without_pytorch(tmp_path):
    (entry,) = entries_of(tmp_path, ["IVS 6"], [100], seconds=0.6)
    (rig := tmp_path / "rig.toml").write_text(rig_to_toml(entry.rig), encoding="utf-8")
    program = """
import sys
from diag_core.explain import explain_record
found = explain_record(sys.argv[1], sys.argv[2], rig=sys.argv[3])
assert found.leading.name == "IVS 6" and found.randomised(found.map()) < 0.7
assert not {"torch", "captum"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program, DEFAULT, entry.path, rig], check=True)


def test_occlusion_equals_captums(loose_valve, monkeypatch):
    for name, few in {"pairs": 2, "angle_cells": 16}.items():
        monkeypatch.setitem(vars(SETTINGS), name, few)
    found = explain_record(DEFAULT, loose_valve)
    pairs = found.perturbation

    def score(kept):
        return torch.from_numpy(-pairs.falls(pairs.score(1 - kept.numpy()[None][..., pairs.cell]))[0])

    expected = Occlusion(score).attribute(torch.ones(2, 2, 16), (1, 2)).numpy()[..., pairs.cell].clip(0)
    np.testing.assert_allclose(
        found.map().values, expected / expected.sum(axis=(1, 2), keepdims=True), atol=1e-6
    )


def test_maps_made_at_once_change_nothing_for_the_process_or_the_model():
    """cuDNN needs the recurrent layer in training mode, where its dropout must not act."""
    network = get_model("lstm").build((64, 20), 3, layers=2).eval()
    network.recurrent.dropout = 0.5
    features, seen = np.random.default_rng(0).random((4, 64, 20), np.float32), set()
    network.recurrent.register_forward_hook(
        lambda part, *_: seen.add((part.training, torch.backends.cudnn.enabled))
    )
    probe, before = NetworkProbe(network, "cpu"), process_state()
    with ThreadPoolExecutor(4) as pool:
        maps = list(pool.map(lambda _: probe.layer_cam("log-mel", features, 1), range(12)))
    assert process_state() == before and seen == {(True, True)}
    assert maps[0].any() and all(np.array_equal(each, maps[0]) for each in maps)
    assert not network.recurrent.training and network.recurrent.dropout == 0.5


def test_two_explanations_at_once_equal_one_alone(loose_valve):
    model = load_model(NETWORK)
    alone, before = model.explain(loose_valve).map().values, process_state()
    with ThreadPoolExecutor(2) as pool:
        together = list(pool.map(lambda _: model.explain(loose_valve).map().values, range(2)))
    assert process_state() == before and all(np.array_equal(each, alone) for each in together)


def test_a_diffuse_map_whose_largest_share_is_the_removals_event_does_not_disagree(loose_valve):
    found = explain_record(NETWORK, loose_valve)
    values = found.map().values
    diffuse = replace(found.map(), values=0.15 * values + 0.85 / values[0].size)
    assert diffuse.shares[0].name == found.leading.name and not diffuse.shares[0].stands_out
    assert wording.map_sentence(found, diffuse).endswith("The removal singles out the same place.")


def test_an_explanation_shows_itself_briefly_as_a_table_and_as_a_figure(loose_valve):
    found = explain_record(NETWORK, loose_valve)
    assert "verdict 'I19'" in repr(found) and max(len(repr(found)), len(repr(found.map()))) < 160
    assert found.to_frame().loc[0, ["Where", "Share"]].tolist() == ["IVS 6", found.leading.share]
    assert "LayerCAM, vibration" in [trace.name for trace in found.plot().data]


def test_among_four_sensors_the_one_that_hears_the_valve_carries_the_evidence(tmp_path):
    """Of three accelerometers, the first and the last always hear a healthy engine."""
    added = [ChannelSpec(name=name, role="vibration", column=n) for name, n in [("head", 6), ("sump", 7)]]
    entries = []
    for number, entry in enumerate(entries_of(tmp_path, ["healthy", "IVS 6"], range(5), seconds=0.8)):
        samples, rate_hz = soundfile.read(entry.path)
        first, last = [record_of("healthy", number + 30 * n, 0.8).channels[0].read() for n in (1, 2)]
        soundfile.write(
            entry.path, np.column_stack([first, samples[:, 1:], samples[:, 0], last]), rate_hz, "FLOAT"
        )
        entries.append(replace(entry, rig=entry.rig.changed(channel=(*entry.rig.channel, *added))))
    found = explain_record(train(entries[:-1]), entries[-1].path, rig=entries[-1].rig)
    assert [sensor.channel for sensor in found.sensors] == ["vibration", "head", "sump", "sound"]
    for largest in found.leading, found.map().shares[0]:
        assert (largest.name, largest.channel) == ("IVS 6", "head")
    assert "Occlusion, sump" in [trace.name for trace in found.plot().data]
