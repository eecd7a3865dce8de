import json
import tracemalloc

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

from diag_core.errors import CrankscopeError
from diag_core.records import Channel, minmax_decimate, read_record, write_store
from tests.records import writers

COUNT = 3_000_017


@pytest.fixture(scope="module")
def noise(tmp_path_factory):
    """Samples with a gap, and the same in a store, scaled and upside down."""
    folder = tmp_path_factory.mktemp("noise")
    values = np.random.default_rng(0).normal(size=COUNT).astype(np.float32)
    values[70_000:90_000] = np.nan
    soundfile.write(folder / "a.wav", values, 50_000, "FLOAT")
    stored = write_store(folder / "a.wav", folder / "store").channels[0]
    return values * -2 + 1, Channel("x", stored.samples, 50_000, scale=-2, offset=1)


@settings(max_examples=40)
@given(
    st.integers(0, 200_000), st.integers(200_001, COUNT), st.sampled_from([12, 40, 400, 4000]), st.booleans()
)
def test_thinning_gives_true_samples_and_loses_no_impact(noise, start, stop, points, stored):
    values, channel = noise
    index, thinned = minmax_decimate(channel if stored else Channel("x", values, 50_000), start, stop, points)
    assert len(index) <= points and (np.diff(index) > 0).all() and (index[0], index[-1]) == (start, stop - 1)
    np.testing.assert_array_equal(thinned, values[index])
    # Whatever is the greatest for a stretch either side of it must be kept.
    reach = 3 * (stop - start) // (points // 2 - 3) + 2
    for low in range(start, stop, max(reach, (stop - start) // 20)):
        for sign in (1, -1):
            peak = low + np.nan_to_num(sign * values[low : min(low + reach, stop)], nan=-99).argmax()
            if sign * values[peak] >= np.fmax.reduce(
                sign * values[max(peak - reach, start) : min(peak + reach, stop)]
            ):
                assert peak in index


def test_zooming_in_ends_at_every_sample(noise):
    values, channel = noise
    index, thinned = minmax_decimate(channel, COUNT - 900, COUNT + 50, 1000)
    np.testing.assert_array_equal(index, np.arange(COUNT - 900, COUNT))
    np.testing.assert_array_equal(thinned, values[-900:])


@pytest.mark.parametrize("kind", ["wav-float", "tdms"])
def test_converting_holds_a_small_part_of_the_file(kind, tmp_path, monkeypatch):
    for reader in ("audio", "tdms"):
        monkeypatch.setattr(f"diag_core.records.formats.{reader}.CHUNK_BYTES", 2**20)
    path = writers.written(kind, tmp_path, np.zeros((COUNT, 3), np.float32), 50_000)
    tracemalloc.start()
    write_store(path, tmp_path / "store")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < path.stat().st_size / 2


def test_a_store_may_move_and_is_checked_when_opened(tmp_path):
    path = writers.written("wav16", tmp_path, writers.signals(0, 5000), 8000)
    write_store(path, tmp_path / "first")
    with pytest.raises(CrankscopeError, match="not empty"):
        write_store(path, tmp_path / "first")
    store = (tmp_path / "first").rename(tmp_path / "second")
    assert read_record(store).name == "record.wav"
    (store / "1.bin").write_bytes(b"short")
    with pytest.raises(CrankscopeError, match="damaged"):
        read_record(store)
    (store / "record.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(CrankscopeError, match="has format 99"):
        read_record(store)
