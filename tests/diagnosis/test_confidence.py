"""What a verdict may claim: on another engine, against the health check, and from a baseline."""

from dataclasses import replace

import numpy as np
import pytest

from diag_core.diagnosis import UNKNOWN, evidence_sentences, verdict_sentence
from diag_core.diagnosis.wording import summary
from diag_core.evaluation import train
from diag_core.features import OperatingPoint
from diag_core.models.engines import chained, named_engines, nearest_running
from diag_core.models.settings import VerdictSettings
from diag_core.reports.diagnosis import diagnosis_table
from tests.diagnosis.cars import hunting, idling, phone, save
from tests.tasks import origin


@pytest.fixture(scope="module")
def baseline(tmp_path_factory):
    """Of two cars, one of them heard through a thin microphone."""
    folder = tmp_path_factory.mktemp("fleet")
    for take in range(2):
        save(folder / "healthy" / f"full {'ab'[take]}.wav", idling(1, False, take))
        save(folder / "healthy" / f"thin {'ab'[take]}.wav", np.diff(idling(2, False, take)))
    return train(folder)


def test_a_misfire_is_named_on_a_new_car_whose_idle_hunts(car_model):
    found = car_model.predict(phone(hunting(idling(3, True), 0.06, 1.2)))
    assert found.verdict == "misfire" and (found.to_frame()["misfire"] > 0.5).all()


def test_a_healthy_that_the_health_check_contradicts_is_in_doubt_everywhere(car_model):
    deaf = replace(
        car_model, novelty_detector=None, card=car_model.card.model_copy(update={"healthy": "misfire"})
    )
    record = phone(idling(1, True))
    found = deaf.diagnose(record)
    assert (found.verdict, found.passed, found.confidence) == (deaf.card.healthy, False, 0.5)
    assert verdict_sentence(found).startswith("In doubt") and "health check" in verdict_sentence(found)
    assert diagnosis_table([found])["Warning"][0] == summary(found)["warnings"][0] == "health check: misfire"


def test_a_baseline_compares_with_the_same_engine_and_claims_no_probability(baseline):
    found = baseline.diagnose(phone(np.diff(idling(2, False, 2))))
    assert found.passed and all("thin" in name for name in found.compared_with)
    assert "a margin of" in verdict_sentence(found) and "confidence" not in verdict_sentence(found)
    assert summary(found)["probabilities"] == {} and "Confidence" not in diagnosis_table([found])
    assert "would have flagged" in evidence_sentences(found)[-1]
    assert baseline.predict(phone(np.diff(idling(2, True)))).verdict == UNKNOWN


def test_a_baseline_flags_a_change_of_the_size_that_it_states_and_not_half_of_it(baseline):
    samples = idling(1, False, 2)
    size_db = baseline.predict(phone(samples)).smallest_changes["octave_level_db"]
    hz = np.fft.rfftfreq(len(samples), 1 / 16_000)
    for factor, verdict in ((1.3, UNKNOWN), (0.5, "healthy")):
        gain = 10 ** (factor * size_db / 20 * ((hz > 1000) & (hz < 2000)))
        assert baseline.predict(phone(np.fft.irfft(np.fft.rfft(samples) * gain))).verdict == verdict


def test_engines_are_named_by_a_condition_or_else_chained_by_likeness():
    cars = [origin(at, "healthy", conditions={"Car": name}) for at, name in enumerate("bab")]
    assert named_engines(cars).tolist() == [1, 0, 1] and named_engines([*cars, origin(3, "healthy")]) is None
    places = np.array([3, 9, 1, 0, 2, 8])
    assert chained(np.abs(places[:, None] - places) <= 1).tolist() == [0, 1, 0, 0, 0, 1]


@pytest.mark.parametrize(
    ("running", "chosen"),
    [
        (OperatingPoint(rpm=1020, imep_bar=2), [0, 1, 2, 3]),
        (OperatingPoint(rpm=1020, imep_bar=17), [2, 3, 4, 5]),
        (OperatingPoint(rpm=2400, imep_bar=2), [6]),
        (OperatingPoint(), [0, 1, 2, 3, 4, 5, 6]),
    ],
)
def test_a_baseline_takes_the_nearest_speed_and_then_the_four_nearest_loads(running, chosen):
    points = [
        *(OperatingPoint(rpm=1000, imep_bar=3 * at) for at in range(6)),
        OperatingPoint(rpm=2000, imep_bar=2),
    ]
    origins = [origin(at, "healthy", running=point) for at, point in enumerate(points)]
    assert (
        np.flatnonzero(nearest_running(origins, running, np.ones(7, bool), VerdictSettings())).tolist()
        == chosen
    )
