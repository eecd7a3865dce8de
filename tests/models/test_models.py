import pickle
import subprocess
import sys
import zipfile
from dataclasses import replace

import numpy as np
import pytest
import torch

from diag_core.errors import CrankscopeError
from diag_core.evaluation import TrainOptions
from diag_core.evaluation.experiment import run_experiment
from diag_core.models import all_models, get_model
from diag_core.models.checkpoint import load_model
from diag_core.progress import silent
from tests.tasks import dataset, origin

NAMES = """cdcfn-av cdcfn-va dcfn mcnn mcnncd-av mcnncd-va mja-net smja-net emja-net nlnn visiont cmcnn
bigrut transformer gru lstm cnn svc random-forest gradient-boosting decision-tree knn mlp"""
CPU = torch.device("cpu")


def trained(name):
    """On a task of three classes. The learning rate gets to its peak within the few steps that there are."""
    model = get_model(name)
    data = dataset(
        [origin(n, "abc"[n % 3]) for n in range(9)], 8, 256 if model.input == "cycles" else 2048, model.input
    )
    quick = {
        "cdcfn": {"steps_up": 30, "peak_learning_rate": 0.03},
        "bigrut": {"batch": 16, "learning_rate": 0.005},
    }.get(model.recipe, {})
    options = TrainOptions(epochs=20 if model.input == "cycles" else 12, device="cpu")
    return data, run_experiment(replace(model, recipe_changes=quick), data, options, silent, lambda *_: None)


def test_the_registry_holds_both_papers_models():
    assert {model.name for model in all_models()} == {"default", "cdcfn-envelope", *NAMES.split()}


@pytest.mark.parametrize("name", NAMES.split())
def test_each_learns_a_known_task_and_scores_the_same_after_a_load(name, tmp_path):
    data, training = trained(name)
    assert training.scorecard.scores["accuracy"] > 0.65
    training.save(tmp_path / "model")
    before, after = (
        one.estimator.predict_proba(data.features, CPU) for one in (training, load_model(tmp_path / "model"))
    )
    np.testing.assert_allclose(after, before, atol=1e-6)
    np.testing.assert_allclose(after.sum(axis=1), 1, atol=1e-5)


@pytest.mark.parametrize("name", ["cdcfn-av", "cdcfn-va"])
@pytest.mark.parametrize(("classes", "parameters"), [(10, 815_612), (7, 815_010)])
def test_cdcfn_has_the_papers_size(name, classes, parameters):
    model = get_model(name).build((2, 5120), classes)
    assert sum(weights.numel() for weights in model.parameters()) == parameters
    model(torch.randn(2, 2, 5120))[:, 0].sum().backward()
    assert all(weights.grad is not None for weights in model.parameters())


@pytest.mark.parametrize(("name", "order"), [("cdcfn-av", 1), ("cdcfn-va", -1)])
def test_cmcd_is_the_mean_over_queries_of_soft_maxed_scores(name, order):
    head = get_model(name).build((2, 5120), 10).head
    maps = torch.randn(2, 3, 10, 636).unbind()
    asking, asked = maps[::order]
    scores = torch.einsum("bqe,bke->bqk", head.query(asking), head.key(asked)) / 636**0.5
    torch.testing.assert_close(head(*maps).exp(), scores.softmax(dim=2).mean(dim=1))


def test_a_pickle_a_cut_file_and_a_newer_format_are_refused(tmp_path):
    trained("svc")[1].save(good := tmp_path / "good")
    (tmp_path / "pickle").write_bytes(pickle.dumps({"weights": [1.0]}))
    torch.save({"weights": torch.ones(1)}, tmp_path / "torch")
    (tmp_path / "cut").write_bytes(good.read_bytes()[:-200])
    with zipfile.ZipFile(tmp_path / "newer", "w") as archive:
        archive.writestr("crankscope.json", '{"format": 99}')
    for name, told in {
        "pickle": "pickles",
        "torch": "pickles",
        "cut": "damaged",
        "newer": "Upgrade",
        "absent": "no such",
    }.items():
        with pytest.raises(CrankscopeError, match=f"{name}: .*{told}"):
            load_model(tmp_path / name)


@pytest.mark.parametrize(
    ("code", "absent"),
    [
        ("import diag_core.engine, diag_core.records, diag_core.signals", "torch streamlit"),
        (
            "import diag_core.training, diag_core.models as m; m.all_models()",
            "pydantic pandas captum soundfile streamlit",
        ),
        ("import diag_core.cli", "numpy pydantic"),
    ],
)
def test_light_packages_stay_light(code, absent):
    loaded = subprocess.check_output(
        [sys.executable, "-c", f"{code}; import sys; print(*sys.modules)"], text=True
    )
    assert not set(absent.split()) & set(loaded.split())
