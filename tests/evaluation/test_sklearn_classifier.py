"""scikit-learn's own tools, run on the classifier."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score

import crankscope as cs
from diag_core.errors import CrankscopeError


@pytest.fixture(scope="module")
def demo(demo_manifest):
    """Files, labels and loads of two classes, and their rig."""
    table = pd.read_csv(demo_manifest)[:6]
    files = [demo_manifest.parent / name for name in table["file"]]
    return files, table["label"], table["load"], demo_manifest.parent / "rig.toml"


def test_cross_validation_by_group_on_files(demo):
    files, labels, loads, rig = demo
    scores = cross_val_score(cs.CrankscopeClassifier(rig=rig), files, labels, groups=loads, cv=GroupKFold(3))
    assert scores.tolist() == [1, 1, 1]


def test_a_grid_search_over_models_on_records_with_numbers_for_labels(demo):
    files, labels, loads, rig = demo
    records, numbers = [cs.read(file, rig) for file in files], np.where(labels == "NO", 10, 2)
    grid = {"model": ["knn", None]}
    search = GridSearchCV(cs.CrankscopeClassifier(window_s=0.5), grid, cv=GroupKFold(2), error_score="raise")
    best = search.fit(records, numbers, groups=loads).best_estimator_
    assert search.best_score_ == 1 and best.classes_.tolist() == [2, 10]
    assert best.predict(records).tolist() == numbers.tolist()
    assert best.predict_proba(records[:1])[0, 1] == best.model_.predict(records[0]).probabilities["10"]
    with pytest.raises(NotFittedError):
        clone(best).predict(records)


def test_a_network_fits_from_its_seed_and_its_model_can_be_saved(demo, tmp_path):
    files, labels, _, rig = demo
    network = cs.CrankscopeClassifier("bigrut", rig=rig, window_s=0.5, epochs=1)
    first, again = (clone(network).fit(files[2:4], labels[2:4]) for _ in range(2))
    np.testing.assert_array_equal(first.predict_proba(files[:1]), again.predict_proba(files[:1]))
    first.model_.save(tmp_path / "model.ckpt")
    found = cs.load_model(tmp_path / "model.ckpt").diagnose(files[0], rig=rig)
    assert found.probabilities["NO"] == pytest.approx(first.predict_proba(files[:1])[0, 1])


def test_a_mistake_is_named(demo):
    files, labels, _, rig = demo
    with pytest.raises(ValueError, match="inconsistent numbers of samples"):
        cs.CrankscopeClassifier(rig=rig).fit(files, labels[1:])
    with pytest.raises(CrankscopeError, match="no model 'nonesuch'"):
        cs.CrankscopeClassifier("nonesuch", rig=rig).fit(files, labels)
