"""A data set that is streamed from a file gives what it gives in memory."""

import pickle

import numpy as np
import pytest
import soundfile
import soxr
from hypothesis import given
from hypothesis import strategies as st

from diag_core.datasets import open_entries, sources
from diag_core.evaluation import TrainOptions, train
from diag_core.evaluation.experiment import prepare
from diag_core.features import InputSpec, Sensor, cut_windows, row_store
from diag_core.features.row_store import StoredRows, collect, subset
from diag_core.models.checkpoint import load_model
from diag_core.records import read_record
from diag_core.resources import CHECKPOINTS_FOLDER
from tests.tasks import tone_manifest


def streaming(monkeypatch):
    monkeypatch.setattr(row_store, "MEMORY_BYTES", 10_000)
    monkeypatch.setattr(row_store, "CHUNK_BYTES", 400_000)
    monkeypatch.setattr(sources, "MEMORY_BYTES", 10_000)


@given(st.lists(st.integers(0, 499), max_size=30), st.slices(500))
def test_stored_rows_index_as_an_array_does(index, part):
    values, index = np.random.default_rng(0).random((500, 2, 3), np.float32), np.array(index, int)
    with pytest.MonkeyPatch.context() as monkeypatch:
        streaming(monkeypatch)
        rows = collect(np.array_split(values, 7))
    assert isinstance(rows, StoredRows)
    for taken in (index, part, 7, np.c_[index, index[::-1]], np.isin(range(500), index)):
        np.testing.assert_array_equal(rows[taken], values[taken])
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(subset(rows, index))), values[index])


def test_windows_in_time_equal_one_resampling_of_the_whole(tmp_path, monkeypatch):
    samples = 0.3 + 0.1 * np.random.default_rng(0).standard_normal(600_123, np.float32)
    soundfile.write(tmp_path / "long.wav", samples, 44_100, "FLOAT")
    streaming(monkeypatch)
    spec = InputSpec(kind="log-mel", sensors=[Sensor(role="sound", key="sound")], window_s=0.5)
    signals = cut_windows([read_record(tmp_path / "long.wav")], spec).signals
    whole = soxr.resample(samples - samples.mean(), 44_100, 16_000)
    assert signals.shape == (27, 1, 8000)
    np.testing.assert_allclose(signals[:].ravel(), whole[: 27 * 8000], atol=1e-5)


def test_cycles_and_a_verdict_are_the_same(demo_manifest, monkeypatch):
    model = load_model(CHECKPOINTS_FOLDER / "demo-default.ckpt")
    with open_entries(demo_manifest) as entries:
        some, last = entries[::3], entries[-1]
        held, first = prepare(some, TrainOptions())[1], model.predict(last.path, rig=last.rig)
        in_memory = held.features
        streaming(monkeypatch)
        streamed, second = prepare(some, TrainOptions())[1], model.predict(last.path, rig=last.rig)
        assert model.explain(last.path, rig=last.rig).verdict == first.verdict
    assert isinstance(streamed.features, StoredRows) and isinstance(second.features, StoredRows)
    assert [one.running for one in streamed.origins] == [one.running for one in held.origins]
    np.testing.assert_allclose(streamed.features[:], in_memory, atol=0.02)
    assert (second.verdict, second.novelty) == (first.verdict, pytest.approx(first.novelty, rel=0.01))


@pytest.mark.parametrize(
    "options", [{}, {"model": "cnn", "epochs": 15}, {"model": "knn", "trials": 2, "protocol": "bigrut"}]
)
def test_each_kind_of_estimator_learns_from_a_file(tmp_path, monkeypatch, options):
    streaming(monkeypatch)
    model = train(tone_manifest(tmp_path / "old", 3, 1.5), window_s=0.25, **options)
    assert model.scorecard.scores["accuracy"] > 0.9
    assert model.evaluate(tone_manifest(tmp_path / "new", 1, 1.5, seed=1)).scores["accuracy"] > 0.9
