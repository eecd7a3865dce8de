import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as some

from diag_core.datasets.splits import (
    bigrut_split,
    cdcfn_split,
    fixed_split,
    hold_out_acquisitions,
    hold_out_condition,
)
from diag_core.errors import CrankscopeError
from diag_core.features.noise import with_noise
from tests.tasks import dataset, origin


def sides(data, fold, field):
    values = data.by_window([getattr(one, field) for one in data.origins])
    return set(values[fold.train]), set(values[fold.test])


@given(
    some.lists(some.tuples(some.integers(2, 6), some.integers(1, 3)), min_size=2, max_size=4),
    some.integers(0, 99),
)
def test_by_default_no_acquisition_is_on_both_sides(classes, seed):
    described = [
        (f"class {c}", f"{c}/{take}")
        for c, (takes, files) in enumerate(classes)
        for take in range(takes)
        for _ in range(files)
    ]
    data = dataset([origin(n, label, acquisition=take) for n, (label, take) in enumerate(described)], 2, 8)
    split = hold_out_acquisitions(data, seed)
    trained, tested = sides(data, split.folds[0], "acquisition")
    assert not trained & tested and not split.within_recording
    assert sides(data, split.folds[0], "label") == (set(data.classes),) * 2
    assert len(split.folds[0].train) + len(split.folds[0].test) == len(data)


@pytest.mark.parametrize("seed", range(8))
def test_overlapping_records_stay_on_one_side(seed):
    data = dataset([origin(n, "ab"[n // 6], overlap=n // 2) for n in range(12)])
    for split in (
        hold_out_acquisitions(data, seed),
        fixed_split(
            dataset(
                [
                    origin(n, "ab"[n // 6], overlap=n // 2, split="test" if n % 6 == seed % 6 else "train")
                    for n in range(12)
                ]
            )
        ),
    ):
        trained, tested = sides(data, split.folds[0], "overlap")
        assert tested and not trained & tested


def test_a_lone_recording_is_split_in_time_with_a_gap():
    data = dataset([origin(0, "a"), origin(1, "b"), origin(2, "b")], windows=20)
    split = hold_out_acquisitions(data, 0)
    (fold,) = split.folds
    assert list(fold.train[fold.train < 20]) == list(range(13))
    assert list(fold.test[fold.test < 20]) == list(range(14, 20))
    assert split.within_recording and "hold out for a," in split.description


def test_each_value_of_a_condition_is_held_out_in_turn():
    data = dataset([origin(n, "ab"[n % 2], conditions={"car": "xyz"[n // 2]}) for n in range(6)])
    split = hold_out_condition(data, "CAR")
    assert [sorted(set(data.origin[fold.test])) for fold in split.folds] == [[0, 1], [2, 3], [4, 5]]
    assert all(
        len(fold.train) == 40 and not np.intersect1d(fold.train, fold.test).size for fold in split.folds
    )
    with pytest.raises(CrankscopeError, match="Use 'car'"):
        hold_out_condition(data, "cars")


def test_an_acquisition_that_spans_a_held_out_value_does_not_train():
    origins = [origin(n, "ab"[n % 2], conditions={"load": str(n // 2)}) for n in range(6)]
    data = dataset([*origins, origin(6, "a", acquisition="take 0", conditions={"load": "1"})])
    assert 6 not in data.origin[hold_out_condition(data, "load").folds[0].train]


def test_a_fixed_split_through_one_acquisition_is_within_recording():
    data = dataset(
        [origin(n, "ab"[n % 2], acquisition=str(n % 2), split=["train", "test"][n // 2]) for n in range(4)]
    )
    assert fixed_split(data).within_recording


def test_the_cdcfn_protocol_draws_50_and_100_from_one_recording_at_each_load():
    data = dataset([origin(n, "ab"[n % 2], conditions={"load": str(n // 4)}) for n in range(8)], 160, 8)
    split = cdcfn_split(data, 0)
    assert split.within_recording
    for fold, first in zip(split.folds, (0, 4), strict=True):
        assert list(np.bincount(data.origin[fold.train] - first)) == [50, 50]
        assert list(np.bincount(data.origin[fold.test] - first)) == [100, 100]
        assert not np.intersect1d(fold.train, fold.test).size


def test_the_bigrut_protocol_is_stratified_56_14_30():
    data = dataset([origin(0, "a"), origin(1, "b"), origin(2, "b")], 50, 8)
    (fold,) = bigrut_split(data, 42).folds
    parts = fold.train, fold.validation, fold.test
    assert [list(np.bincount(data.labels[part])) for part in parts] == [[28, 56], [7, 14], [15, 30]]
    assert len(np.unique(np.concatenate(parts))) == len(data)


def test_noise_has_the_asked_ratio_on_the_named_sensor_alone():
    data = dataset([origin(0, "a")], points=20000)
    noise = with_noise(data.signals, {"sound": -8}, data.spec, np.random.default_rng(0)) - data.signals
    assert not noise[:, 0].any()
    np.testing.assert_allclose(
        10 * np.log10(data.signals[:, 1].var(axis=1) / noise[:, 1].var(axis=1)), -8, atol=0.15
    )
