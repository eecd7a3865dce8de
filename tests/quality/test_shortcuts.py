import numpy as np
import pytest
from sklearn.metrics import balanced_accuracy_score, f1_score
from sklearn.model_selection import LeaveOneOut, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier

from diag_core.quality import find_shortcuts, summarise, vote
from diag_core.records import read_record


def summaries(offset, rms, rate_hz=16_000):
    columns = np.broadcast_arrays(offset, rms, rate_hz)
    return [{"sound/offset": o, "sound/rms": r, "rate_hz": f} for o, r, f in zip(*columns, strict=True)]


def named(findings):
    return [finding.values["clue"] for finding in findings]


def test_a_summary_holds_offset_level_and_rate(bare):
    summary = summarise(bare(0.25 + 2 * np.sin(np.arange(16_000))))
    whole = [summary[key] for key in ("signal/offset", "signal/rms", "rate_hz")]
    assert whole == pytest.approx([0.25, 2**0.5, 16_000], rel=1e-3)


def test_twelve_folders_of_clips_that_each_have_their_own_offset(bare):
    rng = np.random.default_rng(0)
    labels = np.repeat(np.arange(12), 30)
    records = [bare(0.1 * rng.standard_normal(4000) + 0.004 * label) for label in labels]
    findings = find_shortcuts(records, list(map(str, labels)), groups=list(labels))
    assert named(findings) == ["offset"]
    # Neighbouring offsets are 2.53 standard errors apart, so the best rule is right 81% of the time.
    assert 0.72 <= findings[0].values["accuracy"] <= 0.86
    assert "chance is 8%" in findings[0].message


def test_offset_and_level_together_are_named_where_they_tell_more():
    rng = np.random.default_rng(0)
    row, column = np.repeat(np.indices((4, 4)).reshape(2, -1), 20, axis=1)
    data = summaries(row + 0.1 * rng.standard_normal(320), 5 + column + 0.1 * rng.standard_normal(320))
    assert named(find_shortcuts(data, [f"{r}{c}" for r, c in zip(row, column, strict=True)])) == [
        "offset_and_level"
    ]


def test_level_speed_and_rate_are_each_found():
    rng = np.random.default_rng(0)
    labels, faulty = ["healthy"] * 40 + ["misfire"] * 10, np.arange(50) >= 40
    offset, rms, rpm = rng.normal(0, 0.01, 50), rng.uniform(1, 1.2, 50), rng.uniform(750, 800, 50)
    assert named(find_shortcuts(summaries(offset, rms), labels, rpm=rpm)) == []
    assert named(find_shortcuts(summaries(offset, rms + faulty), labels)) == ["level"]
    assert named(find_shortcuts(summaries(offset, rms), labels, rpm=[None, *(rpm - 80 * faulty)[1:]])) == [
        "speed"
    ]
    assert named(find_shortcuts(summaries(offset, rms, 16_000 * (1 + faulty)), labels)) == ["sample_rate"]


def test_one_label_of_many_is_named():
    rng = np.random.default_rng(0)
    labels = np.repeat(list("abcdefghij"), 12)
    (finding,) = find_shortcuts(
        summaries(rng.normal(0, 0.01, 120) + (labels == "c"), np.ones(120)), list(labels)
    )
    assert "DC offset" in finding.message
    assert "'c' (F1 1.00)" in finding.message


def test_a_rate_of_its_own_gives_a_label_away_among_four_records():
    assert named(find_shortcuts(summaries(0, 1, [8000, 8000, 44_100, 44_100]), list("aabb"))) == [
        "sample_rate"
    ]
    assert named(find_shortcuts(summaries(0, 1, [8000, 44_100, 8000, 44_100]), list("aabb"))) == []


@pytest.mark.parametrize("sizes", [(3, 3), (12, 13), (95, 5), (4,) * 10, (2, 2), (7,)])
def test_unrelated_labels_seldom_raise_an_alarm(sizes):
    labels = [str(label) for label in np.repeat(np.arange(len(sizes)), sizes)]
    alarms = 0
    for seed in range(30):
        rng = np.random.default_rng(seed)
        alarms += bool(
            find_shortcuts(summaries(rng.normal(size=len(labels)), rng.uniform(1, 2, len(labels))), labels)
        )
    assert alarms <= 2


def test_clips_of_one_acquisition_do_not_vouch_for_each_other():
    rng = np.random.default_rng(1)
    acquisition = np.repeat(np.arange(12), 20)
    data = summaries(acquisition + rng.normal(0, 0.01, 240), 1)
    labels = [str(number % 2) for number in acquisition]
    assert named(find_shortcuts(data, labels)) == ["offset"]
    assert find_shortcuts(data, labels, list(acquisition)) == []


def test_level_and_offset_do_not_give_away_the_real_misfires(real_data):
    paths = sorted(real_data.glob("misfire-cars/*/*.flac"))
    records = [read_record(path) for path in paths]
    assert find_shortcuts(records, [path.parent.name for path in paths]) == []
    assert "level" in named(find_shortcuts(records, [path.name[:4] for path in paths]))


@pytest.mark.parametrize("records_a_label", [1, 2, 3])
def test_a_plain_offset_is_found_among_a_handful_of_records(bare, records_a_label):
    rng = np.random.default_rng(0)
    labels = ["healthy", "worn"] * records_a_label
    noises = rng.standard_normal((len(labels), 16_000))
    assert find_shortcuts([bare(noise) for noise in noises], labels) == []
    shifted = [bare(noise + (label == "worn")) for noise, label in zip(noises, labels, strict=True)]
    assert named(find_shortcuts(shifted, labels)) == ["offset"]


def test_the_vote_is_scored_as_scikit_learn_scores_it():
    rng = np.random.default_rng(0)
    labels = np.repeat([0, 1, 2], 3)
    values = labels[:, None] + 0.9 * rng.standard_normal((9, 1))
    guess = cross_val_predict(KNeighborsClassifier(1), values, labels, cv=LeaveOneOut())
    accuracy, f1 = vote._scores(labels, vote._neighbours(values, np.arange(9), labels), 3)
    assert accuracy == pytest.approx(balanced_accuracy_score(labels, guess))
    assert f1 == pytest.approx(f1_score(labels, guess, average=None))
