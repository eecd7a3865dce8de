"""The default model's learners, on features whose truth is known."""

import subprocess
import sys

import numpy as np
import onnxruntime
import pytest
from safetensors.numpy import load, save
from sklearn.ensemble import ExtraTreesClassifier

from diag_core.features.orders import GROUPS
from diag_core.models.default.discriminant import Acquisitions
from diag_core.models.default.estimator import GatedDiscriminants
from diag_core.models.default.forest import MOST_DEPTH, SMOOTHING, Forest
from diag_core.models.default.learners import Trial, fit_logistic, weigh_learners

TEXTURE = np.flatnonzero(GROUPS == "texture")


def trial_of(change):
    """Forty acquisitions of two windows. ``change(features, labels)`` makes the classes differ."""
    groups = np.arange(40).repeat(2)
    labels, features = (
        groups // 20,
        np.random.default_rng(0).normal(size=(80, len(GROUPS))).astype(np.float32),
    )
    change(features, labels)
    seen = Acquisitions.of(features, labels, groups)
    return Trial(features[:, None], labels, groups, [seen], seen.blocks(4))


def test_a_misfire_is_learnt_from_the_firing_alone_though_the_timbre_gives_it_away_too():
    def change(features, labels):
        features[:, np.isin(GROUPS, ["half orders", "timbre"])] += 10 * labels[:, None]

    trial = trial_of(change)
    blend = weigh_learners(trial, 0)
    weights = blend.discriminant(trial.sensors[0]).weights
    assert blend.any_engine and not blend.trees and not weights[:, GROUPS == "timbre"].any()
    assert np.abs(weights[0]).argmax() == np.flatnonzero(GROUPS == "half orders")


def test_trees_alone_get_the_weight_where_no_line_parts_the_classes():
    def change(features, labels):
        features[:, TEXTURE[:60]] += 6 * (labels * np.resize([1, 1, -1, -1], 80))[:, None]

    blend = weigh_learners(trial_of(change), 0)
    assert blend.trees > 0 and not blend.linear and not blend.any_engine


def test_a_texture_that_the_priors_ignore_is_learnt_by_regression():
    def change(features, labels):
        features[:, TEXTURE[:30]] += 1.5 * labels[:, None]

    assert list(weigh_learners(trial_of(change), 0).linear) == [fit_logistic]


@pytest.fixture(scope="module")
def wooded():
    """An estimator with a forest on each of two sensors, their training labels, and features."""
    generator = np.random.default_rng(0)
    features, labels = generator.normal(size=(90, 2, 5)).astype(np.float32), np.arange(60) % 3
    model = GatedDiscriminants((2, 5), 3)
    model.gate[:, 0, :, 0], model.gate_bias[:, 0], model.bias[:, 0], model.tree_scale = 1, 1, 0, 0.7
    model.forests = [Forest.fit(features[:60, sensor], labels, 10, seed=0) for sensor in range(2)]
    return model, labels, features


def test_stored_trees_answer_as_scikit_learn_and_as_their_exported_graph(wooded):
    model, labels, features = wooded
    theirs = ExtraTreesClassifier(10, max_depth=MOST_DEPTH, random_state=0).fit(features[:60, 1], labels)
    ours = np.exp(model.forests[1].scores(features[60:, 1])) - SMOOTHING
    np.testing.assert_allclose(ours, theirs.predict_proba(features[60:, 1]), atol=1e-5)
    (restored := GatedDiscriminants((2, 5), 3)).restore_state(model.dump_state())
    session = onnxruntime.InferenceSession(restored.onnx_graph(features).SerializeToString())
    (exported,) = session.run(["probabilities"], {"features": features})
    np.testing.assert_allclose(exported, model.predict_proba(features), atol=1e-5)
    assert exported.max() > 0.9 and 0 < np.mean(model.noise_levels(features) == 0) < 1


@pytest.mark.parametrize(
    ("name", "value"),
    [("left", 10**6), ("right", -1), ("feature", 5), ("roots", 10**6), ("threshold", np.nan), ("shares", -1)],
)
def test_damaged_trees_are_refused(wooded, name, value):
    stored = {key: array.copy() for key, array in load(wooded[0].dump_state()).items()}
    stored[f"forest1_{name}"][0] = value
    with pytest.raises(ValueError, match="damaged trees"):
        GatedDiscriminants((2, 5), 3).restore_state(save(stored))


def test_trees_load_and_run_without_scikit_learn(wooded, tmp_path):
    (tmp_path / "state").write_bytes(wooded[0].dump_state())
    code = (
        "import sys, numpy, diag_core.diagnosis; from diag_core.models import get_model;"
        "model = get_model('default').build((2, 5), 3); model.restore_state(open(sys.argv[1], 'rb').read());"
        "model.predict_proba(numpy.ones((1, 2, 5))); print(len(model.forests), {'sklearn', 'torch'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code, tmp_path / "state"], text=True) == "2 set()\n"
