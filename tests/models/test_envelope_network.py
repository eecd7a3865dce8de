"""``cdcfn-envelope`` against the simulator's truth."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from diag_core.errors import CrankscopeError
from diag_core.evaluation import train
from diag_core.explain.networks import NetworkProbe
from diag_core.features import InputSpec, Sensor
from diag_core.features.envelopes import CELLS, PATTERN, SPECTRUM
from diag_core.models import get_model
from diag_core.models.checkpoint import load_model
from diag_core.training import FitJob, fit, recipe_for
from tests.explain.one_event import entries_of, record_of

MODEL = get_model("cdcfn-envelope")
CELL = 100


@pytest.fixture(scope="module")
def entries(tmp_path_factory):
    return entries_of(tmp_path_factory.mktemp("valves"), ["healthy", "IVS 6", "EVS 6"], range(2), seconds=1.1)


@pytest.fixture(scope="module")
def model(entries, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "envelope.ckpt"
    train(entries, model=MODEL.name, epochs=500, device="cpu").save(path)
    return load_model(path)


@pytest.mark.parametrize("fault", ["IVS 6", "EVS 6"])
def test_it_names_and_places_a_fault_after_a_remount_at_another_load(model, fault):
    found = model.explain(record_of(fault, take=2, seconds=1.1), device="cpu")
    assert found.closest == fault
    assert found.map("layercam").shares[0].name == found.events[0].name == fault


def test_it_does_without_a_dead_microphone(model):
    record = record_of("IVS 6", take=2, seconds=1.1)
    channels = [replace(c, samples=0 * c.read()) if c.role == "sound" else c for c in record.channels]
    found = model.predict(replace(record, channels=tuple(channels)), device="cpu")
    assert found.closest == "IVS 6" and found.heard.tolist() == [True, False]


def test_records_without_tdc_are_refused_before_training(entries):
    rig = entries[0].rig
    relative = rig.model_copy(
        update={
            "channel": tuple(c for c in rig.channel if c.role in ("sound", "vibration") or c.teeth == 360)
        }
    )
    with pytest.raises(CrankscopeError, match=r"from TDC.*default model"):
        train([replace(entry, rig=relative) for entry in entries], model=MODEL.name)


@pytest.mark.parametrize(("roles", "telling"), [("s", 0), ("vvs", 1), ("vvv", 2)])
def test_layercam_finds_the_sensor_and_the_angle_among_any_number(roles, telling):
    sensors = [Sensor(role={"v": "vibration", "s": "sound"}[r], key=str(n)) for n, r in enumerate(roles)]
    settings = MODEL.input_settings(InputSpec(kind="envelopes", sensors=tuple(sensors)))
    features = 0.3 * np.random.default_rng(0).standard_normal(
        (96, len(roles), PATTERN + SPECTRUM), np.float32
    )
    labels = np.arange(96) % 2
    features[labels == 1, telling, CELL - 1 : CELL + 2] += 3
    job = FitJob(MODEL, features[:64], labels[:64], 2, recipe_for(MODEL, 40), 0, settings)
    network = fit(job, torch.device("cpu")).model
    assert np.mean(network.predict_proba(features[64:]).argmax(axis=1) == labels[64:]) > 0.9
    shown, _ = NetworkProbe(network, "cpu").layer_map("layercam", "block-1", features[65::2], 5120, 1, None)
    sensor, point = np.unravel_index(shown.mean(axis=0).argmax(), shown.shape[1:])
    assert sensor == telling and point / 5120 * CELLS == pytest.approx(CELL + 0.5, abs=4)


@pytest.mark.parametrize("windows", [40, 500, 9000])
def test_the_recipe_takes_about_as_many_steps_on_any_data_and_ends_at_rest(windows):
    recipe = recipe_for(MODEL, windows=windows)
    steps = recipe.epochs * -(-windows // recipe.batch)
    assert steps == pytest.approx(recipe.steps, rel=0.1)
    assert recipe.rate_at(steps // 2, steps) == pytest.approx(recipe.learning_rate / 2, rel=0.01)
    assert recipe.rate_at(steps - 1, steps) < 1e-4 * recipe.learning_rate
    assert recipe_for(MODEL, 7, windows).epochs == 7
