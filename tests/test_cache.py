import os
from dataclasses import replace

import numpy as np
import pytest

from diag_core import cache
from diag_core.engine import parse_rig
from diag_core.features import extractors, features
from diag_core.records import read_record
from diag_core.signals import align, alignment
from tests.tasks import dataset, origin


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("CRANKSCOPE_CACHE", str(tmp_path))
    monkeypatch.setattr(cache, "WORTH_S", 0)
    return tmp_path / "results"


def counted(monkeypatch, module, name):
    calls, function = [], getattr(module, name)
    monkeypatch.setattr(module, name, lambda *given: calls.append(given) or function(*given))
    return calls


def test_a_record_is_aligned_again_only_when_its_samples_its_rig_or_the_code_change(
    demo_manifest, monkeypatch
):
    path, text = min(demo_manifest.parent.rglob("*.flac")), (demo_manifest.parent / "rig.toml").read_text()
    record, calls = read_record(path, parse_rig(text)), counted(monkeypatch, alignment, "_track")
    first, again = align(record), align(replace(read_record(path, parse_rig(text)), name="a copy"))
    assert len(calls) == 1
    np.testing.assert_equal(vars(again.track), vars(first.track))

    last = record.channels[-1]
    samples = np.array(last.samples[:])
    samples[-1] += 1
    changed = replace(record, channels=(*record.channels[:-1], replace(last, samples=samples)))
    rewired = read_record(path, parse_rig(text.replace("bore_mm = 126", "bore_mm = 120")))
    for count, other in enumerate((changed, rewired), 2):
        align(other)
        assert len(calls) == count
    monkeypatch.setattr(cache, "_CODE", b"another version")
    align(record)
    assert len(calls) == 4


def test_features_are_computed_once_for_the_same_signals_and_settings(monkeypatch):
    data, calls = dataset([origin(0, "a")], 2, 2048, "log-mel"), counted(monkeypatch, extractors, "log_mel")
    np.testing.assert_array_equal(features(data.signals.copy(), data.spec), data.features)
    assert len(calls) == 1
    features(data.signals[::-1], data.spec)
    features(data.signals, data.spec.model_copy(update={"mel": replace(data.spec.mel, low_hz=50)}))
    assert len(calls) == 3


def kept(number, computed):
    return cache.cached([number], lambda: computed.append(number) or {"values": np.full(1000, number)})[
        "values"
    ][0]


def test_past_its_limit_the_entries_used_longest_ago_go(folder, monkeypatch):
    monkeypatch.setattr(cache, "LIMIT_BYTES", 45_000)
    computed = []
    for number in (0, 1, 2, 3, 4, 0, 5, 0, 1):
        assert kept(number, computed) == number
        for path in folder.iterdir():  # a file's clock is coarser than this loop
            os.utime(path, (path.stat().st_mtime - 10,) * 2)
    assert computed == [0, 1, 2, 3, 4, 5, 1]
    assert sum(path.stat().st_size for path in folder.iterdir()) <= 45_000


def test_a_damaged_entry_and_an_unusable_folder_only_cost_time(folder, monkeypatch):
    kept(7, computed := [])
    (path,) = folder.iterdir()
    path.write_bytes(path.read_bytes().replace(b"\7\0\0\0", b"\6\0\0\0", 5))
    assert kept(7, computed) == kept(7, computed) == 7
    assert len(computed) == 2
    monkeypatch.setenv("CRANKSCOPE_CACHE", str(path))
    assert kept(7, computed) == 7


def test_a_key_sees_every_value_of_a_nested_array_and_ignores_the_order_of_a_dict():
    values, changed = np.zeros(5000), np.zeros(5000)
    changed[2500] = 1  # where the array's repr has "..."
    assert cache.cache_key([{"a": (values,)}]) != cache.cache_key([{"a": (changed,)}])
    assert cache.cache_key([{"a": 1, "b": 2}]) == cache.cache_key([{"b": 2, "a": 1}])
    assert cache.cache_key([[1, 2], [3]]) != cache.cache_key([[1], [2, 3]])
