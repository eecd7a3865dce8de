"""The answer that explanations lead with, against known causes and against controls."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from diag_core.errors import CrankscopeError
from diag_core.evaluation import train
from diag_core.explain import explain_record, headline, wording
from diag_core.models.checkpoint import load_model
from diag_core.models.network import Network
from diag_core.resources import CHECKPOINTS_FOLDER
from diag_core.signals import align
from tests.explain.one_event import entries_of, record_of, shuffled

EVENTS = ["EVS 5", "IVS 6", "CS 6"]


@pytest.fixture(scope="module")
def entries(tmp_path_factory):
    kinds = ["healthy", *EVENTS, "hum", "dull"]
    return entries_of(tmp_path_factory.mktemp("one-event"), kinds, range(6), seconds=1)


def only(entries, *labels):
    return [entry for entry in entries if entry.label in labels]


@pytest.fixture(scope="module")
def default(entries):
    return train(only(entries, "healthy", *EVENTS))


@pytest.fixture(scope="module")
def cdcfn():
    return load_model(CHECKPOINTS_FOLDER / "demo-cdcfn-av.ckpt")


@pytest.fixture(scope="module")
def loose_valve():
    return align(record_of("IVS 6", 100))


@pytest.mark.parametrize("kind", EVENTS)
def test_the_leading_event_is_the_true_one_on_a_new_acquisition(default, kind):
    found = explain_record(default, record_of(kind, 100))
    assert found.leading is found.events[0] and found.leading.name == kind and found.leading.ratio > 3
    assert f"of cylinder {kind[-1]}, on " in headline(found) and not found.shortcuts


def test_with_no_healthy_class_a_fault_is_set_against_all_others(entries, loose_valve):
    found = explain_record(train(only(entries, *EVENTS)), loose_valve)
    assert found.question.alternatives == ("EVS 5", "CS 6") and found.leading.name == "IVS 6"
    assert not any(row.share for row in found.events if row.name == "EVS 5")


def test_a_healthy_record_gets_no_event_unless_it_is_set_against_one_fault(default):
    cycles = align(record_of("healthy", 100))
    assert explain_record(default, cycles).leading is None
    assert explain_record(default, cycles, against="EVS 5").leading.name == "EVS 5"


def test_each_method_of_the_demo_network_finds_the_valve_and_stands_its_tests(cdcfn, loose_valve):
    found = explain_record(cdcfn, loose_valve)
    assert (found.label, found.leading.name, found.leading.channel) == ("I19", "IVS 6", "vibration")
    assert found.sensors[0].part > 0.5
    for method in ("layercam", "integrated-gradients", "occlusion"):
        assert found.map(method).shares[0].name == "IVS 6" and found.agrees(found.map(method))
    assert found.deletion(found.map()).beats_random and found.randomised(found.map()) < 0.7
    assert [shown.question.label for shown in found.gallery()] == list(cdcfn.card.classes)


def test_a_map_in_the_wrong_place_is_contradicted_and_an_all_zero_one_is_empty(cdcfn, loose_valve):
    found = explain_record(cdcfn, loose_valve)
    moved = replace(found.map(), values=np.roll(found.map().values, 5120 // 6, axis=2))
    assert "disagree" in wording.map_sentence(found, moved) and "IVS 2" in wording.map_sentence(found, moved)
    assert found.deletion(moved).areas[0] > found.deletion(found.map()).areas[0] + 0.05
    assert wording.map_sentence(found, replace(moved, values=0 * moved.values)).endswith("is empty.")


def test_a_class_that_the_record_does_not_show_has_no_event(cdcfn, loose_valve):
    found = explain_record(cdcfn, loose_valve, label="no", against="i19")
    assert found.leading is None and "little or no evidence for NO rather than I19" in headline(found)


def test_the_attention_matrix_averages_to_the_networks_answer(cdcfn, loose_valve):
    found = explain_record(cdcfn, loose_valve)
    answers = cdcfn.estimator.predict_proba(found.question.features())
    attention = found.attention
    np.testing.assert_allclose(attention.matrix.mean(axis=0), answers.mean(axis=0), atol=1e-4)
    assert [weights.shape for weights in attention.channel_weights.values()] == [(2, 4), (2, 8), (2, 4)]


class Listener(Network):
    """The log-odds of the last class are 40 times the vibration's mean square from 186 to 194°."""

    def forward(self, features):
        scores = torch.zeros(len(features), 4)
        scores[:, 3] = 40 * features[:, 0, 1323:1380].square().mean(dim=1)
        return scores.log_softmax(dim=1)


def listening(cdcfn, cycles, knocks_deg):
    """A healthy record at a tenth of its level, with a ringing of its full height added at each angle."""
    found = explain_record(
        replace(cdcfn, estimator=Listener(), card=cdcfn.card.model_copy(update={"calibration": None})), cycles
    )
    signals = found.question.windows.signals / 10
    for angle_deg in knocks_deg:
        signals[:, 0, np.abs(cycles.angle_deg - angle_deg) < 5] = 100 * (-1) ** np.arange(71)
    return replace(
        found,
        question=found.question.rescored(
            label="I19", windows=replace(found.question.windows, signals=signals)
        ),
    )


def test_evidence_in_a_gap_is_found_in_full_and_reported(cdcfn, loose_valve):
    found = listening(cdcfn, loose_valve, [190])
    assert (found.leading.event, found.leading.span) == (None, "182 to 198°")
    assert found.leading.share == pytest.approx(1, abs=0.01) and found.leading.amount == pytest.approx(
        40, rel=0.03
    )
    assert [shortcut.kind for shortcut in found.shortcuts] == ["gap"] and "No event is due" in headline(found)


def test_relative_angles_give_a_stretch_and_name_no_event(cdcfn, loose_valve):
    track = replace(loose_valve.track, absolute=False)
    spec = cdcfn.card.input.model_copy(update={"absolute": False})
    relative = replace(cdcfn, novelty_detector=None, card=cdcfn.card.model_copy(update={"input": spec}))
    turned = replace(
        relative, examples={name: np.roll(x, 1000, axis=2) for name, x in cdcfn.examples.items()}
    )
    found = explain_record(turned, replace(loose_valve, track=track))
    assert found.events == [] and found.leading.span == "200 to 240°" and "relative" in headline(found)


@pytest.mark.parametrize("seed", range(2))
def test_a_model_of_shuffled_labels_claims_no_event(entries, loose_valve, seed):
    found = explain_record(train(shuffled(only(entries, "healthy", *EVENTS), seed)), loose_valve)
    assert found.leading is None and found.events and not any(row.share for row in found.events)
    assert "no event is claimed" in headline(found).lower()


@pytest.mark.parametrize(
    ("kind", "shortcut", "words"), [("hum", "hum", "mains hum, at 50 Hz"), ("dull", "acquisition", "mount")]
)
def test_a_planted_shortcut_is_reported_and_no_event_is_claimed(entries, kind, shortcut, words):
    found = explain_record(train(only(entries, "healthy", kind)), record_of(kind, 100))
    assert (found.label, found.leading, found.decisive_shortcut.kind) == (
        kind,
        None,
        shortcut,
    ) and words in headline(found)


def test_the_gain_and_offset_of_a_recorder_change_nothing(default, loose_valve):
    record = loose_valve.record
    channels = [replace(c, scale=30.0, offset=5.0) if c.role == "vibration" else c for c in record.channels]
    louder = replace(loose_valve, record=replace(record, channels=tuple(channels)))
    leads = [explain_record(default, cycles).leading for cycles in (loose_valve, louder)]
    assert leads[1].share == pytest.approx(leads[0].share, rel=1e-3)


def test_the_default_model_is_explained_without_its_microphone(default, loose_valve):
    record = replace(
        loose_valve.record, channels=tuple(c for c in loose_valve.record.channels if c.role != "sound")
    )
    found = explain_record(default, replace(loose_valve, record=record))
    assert found.leading.name == "IVS 6" and found.sensors[1].fall == pytest.approx(0, abs=1e-3)


def test_a_healthy_baseline_points_to_diagnose(entries, loose_valve):
    with pytest.raises(CrankscopeError, match="Diagnose the record"):
        explain_record(train(only(entries, "healthy")), loose_valve)


def test_reusing_an_untouched_sensor_gives_the_scores_of_the_whole_mixed_signals(loose_valve):
    pairs = explain_record(CHECKPOINTS_FOLDER / "demo-default.ckpt", loose_valve).perturbation
    for sensor in range(2):
        masks = np.zeros((2, *pairs.mask_shape), np.float32)
        masks[0, sensor, :2000] = masks[1, sensor, 1000:] = 1
        expected = [pairs.question.score(mixed, pairs.index) for mixed in pairs._mixed(masks[:, None])]
        np.testing.assert_allclose(pairs.score(masks), expected, atol=1e-3)
