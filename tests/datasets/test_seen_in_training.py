"""A score on what a model learnt from is called within-recording, however the files were changed since."""

from dataclasses import replace

import numpy as np
import pytest
import soundfile
import soxr

from diag_core.datasets import open_entries
from diag_core.datasets.dataset import seen_in_training
from diag_core.evaluation import train
from diag_core.models.checkpoint import load_model
from tests.tasks import dataset, origin, tone_manifest


@pytest.fixture(scope="module")
def demo(demo_manifest, tmp_path_factory):
    """A saved and reopened model of two classes at two loads, with its entries, and those at the third load."""
    with open_entries(demo_manifest) as entries:
        taught = [entry for entry in entries[:6] if entry.conditions["load"] != "75"]
    path = tmp_path_factory.mktemp("seen") / "model.ckpt"
    train(taught, refit=True).save(path)
    return load_model(path), taught, [entry for entry in entries[:6] if entry not in taught]


def renamed(entry, **changes):
    """With nothing left in its names to know it by."""
    name = f"copy of {entry.name}"
    return replace(entry, name=name, acquisition=name, **changes)


def test_training_records_are_known_after_the_rigs_tdc_is_moved(demo):
    model, taught, _ = demo
    *others, index = (rig := taught[0].rig).channel
    index = index.model_copy(update={"tdc_after_mark_deg": index.tdc_after_mark_deg + 0.5})
    scores = model.evaluate(
        [renamed(e, rig=rig.model_copy(update={"channel": (*others, index)})) for e in taught]
    )
    assert not {one.digest for one in scores.origins} & set(model.card.trained_on)
    assert scores.within_recording and scores.held_out.startswith("4 of these 4")


def test_training_records_are_known_after_they_are_trimmed(demo, tmp_path):
    model, taught, _ = demo
    for entry in taught:
        samples, rate_hz = soundfile.read(entry.path)
        soundfile.write(tmp_path / entry.name, samples[round(0.15 * rate_hz) :], rate_hz, "PCM_24")
    scores = model.evaluate([renamed(entry, path=tmp_path / entry.name) for entry in taught])
    assert scores.within_recording and scores.held_out.startswith("4 of these 4")


def test_another_file_is_new_unless_it_is_of_a_training_acquisition(demo):
    model, taught, untaught = demo
    assert not model.evaluate(untaught).within_recording
    scores = model.evaluate([replace(untaught[0], acquisition=taught[0].acquisition), untaught[1]])
    assert scores.within_recording and scores.held_out.startswith("1 of these 2")


def test_sound_is_known_after_resampling_and_lossy_coding_and_not_by_its_file_name(tmp_path):
    manifest = tone_manifest(tmp_path / "first", takes=2, seconds=6)
    model = train(manifest, model="knn", refit=True)
    assert not model.evaluate(tone_manifest(tmp_path / "second", takes=2, seed=1)).within_recording
    for path in manifest.parent.glob("*.wav"):
        samples = soxr.resample(soundfile.read(path)[0][2400:], 16000, 44100)
        soundfile.write(path.with_suffix(".mp3"), samples, 44100)
    manifest.write_text(manifest.read_text().replace(".wav", ".mp3"))
    assert model.evaluate(manifest).held_out.startswith("4 of these 4")


def test_without_stored_fingerprints_a_digest_or_a_name_counts_and_takes_its_acquisition_along():
    taught = [origin(0, "a"), origin(1, "a", acquisition="record 2")]
    new = [origin(0, "a", acquisition="x"), origin(2, "a", acquisition="record 2")]
    new += [origin(3, "a", acquisition="x"), origin(4, "a")]
    np.testing.assert_array_equal(seen_in_training(dataset(new), taught), [True, True, True, False])
