from dataclasses import replace
from datetime import datetime

import numpy as np
import pytest
from scipy import stats

from diag_core.errors import CrankscopeError
from diag_core.history import Logbook, engine_histories, wording
from diag_core.history.control_limits import EXTRA_FREEDOM, FALSE_ALARM_RATE, Baseline
from diag_core.history.operating_points import taken_at
from tests.history.fleet import alarmed, day, history, record

LOGBOOK = Logbook(engine="truck")


def test_the_limits_are_the_prediction_interval_of_a_least_squares_fit():
    rng, loads = np.random.default_rng(0), np.repeat([0.0, 20, 50, 80, 100], 4)
    values = 3 + 0.1 * loads - 0.001 * loads**2 + rng.normal(0, 0.5, 20)
    baseline = Baseline.learn(values[:, None], np.zeros((20, 1)), loads, np.array([False]))
    (expected,), (margin,) = baseline.predict(35, np.zeros(1), 1)
    coefficients, covariance = np.polyfit(loads, values, 2, cov=True)
    scatter, row = np.sum((values - np.polyval(coefficients, loads)) ** 2) / 17, np.array([35**2, 35, 1])
    assert expected == pytest.approx(np.polyval(coefficients, 35))
    assert margin == pytest.approx(
        stats.t.isf(FALSE_ALARM_RATE / 2, 17 + EXTRA_FREEDOM) * np.sqrt(scatter + row @ covariance @ row)
    )


def test_healthy_records_at_mixed_loads_and_speeds_seldom_alarm():
    rng, count = np.random.default_rng(1), 0
    for _ in range(8):
        records = []
        for n in range(50):
            load, fast = rng.uniform(0, 100), rng.integers(2)
            level = 10 + 0.4 * load - 0.002 * load**2 + 20 * fast + rng.normal(0, 2)
            seating = rng.normal(210 + 3 * fast, 0.3)
            records.append(record(n, load=load, rpm=1200.0 + 600 * fast, level=level, seating=seating))
        count += len(alarmed(found := history(records)))
        assert np.isfinite(found.severity[25:, 1]).all()
    assert count <= 2


def test_a_level_that_is_ordinary_at_full_load_alarms_at_idle():
    healthy = [record(n, load=n % 4 * 30) for n in range(12)]
    found = history([*healthy, record(12, load=90), record(13, load=0, level=29.8)])
    assert alarmed(found) == [13] and found.alarms[13][0].expected == pytest.approx(10)


def test_a_reading_is_not_extrapolated_to_a_load_at_which_it_was_never_heard():
    records = [record(n, load=n % 4 * 30, level=20.0 + n % 3) for n in range(12)]
    records = [one if n % 4 > 1 else replace(one, readings=one.readings[:2]) for n, one in enumerate(records)]
    found = history([*records, record(12, load=0, level=90.0)])
    assert not alarmed(found) and np.isnan(found.trend("vibration_level_db")["high"].iloc[-1])


def test_a_drift_that_starts_with_the_first_record_is_not_learnt_as_healthy():
    noise = np.random.default_rng(2).normal(0, 0.15, 30)
    found = history([record(n, seating=210 - 0.15 * n + noise[n], load=n % 3 * 40) for n in range(30)])
    assert alarmed(found) == list(range(alarmed(found)[0], 30)) and alarmed(found)[0] <= 12
    assert found.alarm_since.date() == day(alarmed(found)[0])


def test_one_stray_record_is_a_warning_and_a_second_is_an_alarm():
    records = [record(n, seating=209.2 if n in (12, 14, 15) else 210.0) for n in range(16)]
    found = history(records)
    assert [found.state_of(at) for at in range(11, 16)] == ["normal", "warning", "normal", "warning", "alarm"]


def test_a_record_that_cannot_be_judged_ends_no_alarm():
    found = history([*map(record, range(10)), record(10, seating=205), record(11, seating=205, rpm=2000)])
    assert not found.learnt_from[-1]
    assert found.state == "alarm" and "since 2026-01-11" in wording.describe_history(found)


def test_a_healthy_period_replaces_the_first_records():
    records = [record(n, seating=205 if n < 10 else 210) for n in range(20)]
    assert alarmed(history(records)) == list(range(10, 20))
    assert alarmed(history(records, LOGBOOK.with_healthy_period(day(10), day(15)))) == list(range(10))
    assert not alarmed(history(records, LOGBOOK.with_note(day(10), "new head", relearn=True)))
    assert alarmed(history(records, LOGBOOK.with_note(day(10), "washed")))


def test_records_that_are_labelled_faulty_are_not_learnt_from():
    records = [
        record(n, seating=205 if n < 3 else 210, label="worn" if n < 3 else "healthy") for n in range(8)
    ]
    assert list(history(records).learnt_from) == [False] * 3 + [True] * 5


def test_typed_limits_replace_learnt_ones_from_the_first_record():
    records = [record(n, seating=seating) for n, seating in enumerate([212, *[210] * 11, 205])]
    found = history(records, logbook := LOGBOOK.with_limit("ivs_angle_deg", 200, 211))
    assert alarmed(found) == [0] and "above the typed limit of 211°" in wording.describe_alarm(
        found.alarms[0][0]
    )
    assert alarmed(history(records, logbook.with_limit("ivs_angle_deg", low=206, cylinder=6))) == [12]


@pytest.mark.parametrize("limit", [("ivs", 1, 2), ("ivs_angle_deg", 2, 1), ("ivs_angle_deg", np.nan, None)])
def test_a_senseless_limit_is_refused(limit):
    with pytest.raises(CrankscopeError):
        LOGBOOK.with_limit(*limit)


def test_engines_are_listed_worst_first_whatever_order_their_records_came_in():
    records = [
        record(n, engine=name, seating=210 - shift * (n == 11))
        for name, shift in {"a": 0, "b": 3, "c": 6, "d": 0.5}.items()
        for n in reversed(range(12))
    ]
    found = engine_histories([*records, record(0, engine="e", date="soon")], {})
    assert [(one.engine, one.state) for one in found] == [
        ("c", "alarm"), ("b", "alarm"), ("d", "normal"), ("a", "normal"), ("e", "not judged"),
    ]  # fmt: skip
    assert "no date" in " ".join(wording.history_notes(found[-1]))
    assert [trace.name for trace in found[0].plot().data][-2:] == ["record", "alarm"]


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        *((cell, datetime(2026, 3, 14)) for cell in ("2026-03-14", "20260314", "14.03.2026", "2026/03/14")),
        *((cell, datetime(2026, 3, 14, 8, 30)) for cell in ("2026-03-14 08:30", "14.3.2026 08:30:00")),
        ("run_14.03.2026.wav", datetime(2026, 3, 14)),
        ("03/04/2026", None),
    ],
)
def test_dates(cell, expected):
    assert taken_at(record(0, date=cell).entry) == expected
    assert not expected or Logbook(engine="a").with_note(cell, "oil changed").notes[0].day == expected.date()
