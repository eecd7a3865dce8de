"""A stored model keeps its own thresholds, and a damaged one is refused."""

import io
import json
import subprocess
import sys
import zipfile
from functools import cache

import numpy as np
import pytest
from safetensors.numpy import load, save

from diag_core.datasets import open_entries
from diag_core.errors import CrankscopeError
from diag_core.evaluation import train
from diag_core.models import checkpoint
from diag_core.models.checkpoint import load_model
from diag_core.models.settings import VerdictSettings
from diag_core.resources import CHECKPOINTS_FOLDER
from tests.tasks import tone_manifest

DEMO = CHECKPOINTS_FOLDER / "demo-default.ckpt"


@pytest.fixture(scope="module")
def tone_model(tmp_path_factory):
    manifest = tone_manifest(tmp_path_factory.mktemp("tones"), 3, 1, labels=("healthy", "whine", "squeal"))
    return cache(lambda name: train(manifest, model=name, window_s=0.25))


def rewritten(path, member, change):
    """The checkpoint at ``path`` with one member changed, or left out if ``change`` gives None."""
    with zipfile.ZipFile(io.BytesIO(path.read_bytes())) as old, zipfile.ZipFile(path, "w") as new:
        for name in old.namelist():
            if (content := change(old.read(name)) if name == member else old.read(name)) is not None:
                new.writestr(name, content)
    return path


@pytest.mark.parametrize("name", ["decision-tree", "random-forest", "gradient-boosting"])
@pytest.mark.parametrize(("field", "value"), [("left_child", 10**9), ("right_child", 0), ("feature", 10**6)])
def test_a_tree_whose_indices_are_out_of_range_is_refused(tone_model, tmp_path, name, field, value):
    tone_model(name).save(tmp_path / "model")
    model = load_model(tmp_path / "model")
    fitted = model.estimator.pipeline[-1]
    tree = np.ravel(getattr(fitted, "estimators_", [fitted]))[0].tree_
    tree.__getstate__()["nodes"][field][0] = value
    model.save(tmp_path / "model")
    with pytest.raises(CrankscopeError, match="damaged"):
        load_model(tmp_path / "model")


@pytest.mark.parametrize(
    "change",
    [
        lambda arrays: None,
        lambda arrays: arrays | {"means": arrays["means"] * np.nan},
        lambda arrays: arrays | {"means": arrays["means"][..., 1:].copy()},
        lambda arrays: arrays | {"reach": arrays["reach"] + np.inf},
        lambda arrays: arrays | {"labels": arrays["labels"] + 7},
        lambda arrays: arrays | {"labels": arrays["labels"] * 0},
        lambda arrays: arrays | {"origins": arrays["origins"] + 99},
    ],
)
def test_a_damaged_novelty_detector_is_refused(tone_model, tmp_path, change):
    tone_model("default").save(path := tmp_path / "model")
    rewritten(path, "reference.safetensors", lambda stored: (new := change(load(stored))) and save(new))
    with pytest.raises(CrankscopeError, match="damaged"):
        load_model(path)


def test_a_models_verdict_follows_its_own_stored_thresholds(demo_manifest, tmp_path):
    with open_entries(demo_manifest) as entries:
        entry = next(entry for entry in entries if entry.label == "NO")
    load_model(DEMO).save(path := tmp_path / "model")
    assert load_model(path).predict(entry.path, rig=entry.rig).verdict == "NO"

    def strict(stored):
        card = json.loads(stored)
        card["verdict_settings"]["prior_acquisitions"] = 1e6
        card["verdict_settings"]["envelopes"]["spread"]["spectrum"] = 1e-3
        return json.dumps(card)

    found = load_model(rewritten(path, "crankscope.json", strict)).predict(entry.path, rig=entry.rig)
    assert (found.verdict, found.closest) == ("unknown", "NO")


def test_format_1_fixes_every_setting_that_a_later_edit_could_change():
    migrated = checkpoint._from_format_1({"scores": {"notes": []}})["verdict_settings"]
    settings = VerdictSettings.model_validate(migrated)
    for part in (settings, settings.envelopes):
        assert part.model_fields_set == set(type(part).model_fields)


def test_the_default_model_trains_loads_and_diagnoses_without_pytorch(tmp_path):
    manifest = tone_manifest(tmp_path, 2, 1)
    code = (
        "import sys, crankscope as cs; cs.train(sys.argv[1]).save(sys.argv[2]); model = cs.load_model(sys.argv[2]);"
        "model.evaluate(sys.argv[1]); print(model.diagnose(sys.argv[3]).verdict, 'torch' in sys.modules)"
    )
    arguments = manifest, tmp_path / "model", tmp_path / "1-take-a.wav"
    assert subprocess.check_output([sys.executable, "-c", code, *arguments], text=True).split() == [
        "whine",
        "False",
    ]
