"""What holds for every reader."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from diag_core.errors import CrankscopeError
from diag_core.progress import Cancelled
from diag_core.records import SUFFIXES, builder, limits, read_record, write_store
from tests.records.writers import FORMATS, NAMES, UNITS, data_channels, signals, written

every_format = pytest.mark.parametrize("kind", FORMATS)


def assert_holds(record, kind, values, rate):
    channels = data_channels(record)
    if FORMATS[kind].named:
        assert {c.key: c.unit for c in channels} == dict(zip(NAMES, UNITS, strict=True))
        channels = [record.channel(name) for name in NAMES]
    assert [(c.rate_hz, c.time_s, c.start_s) for c in channels] == [(rate, None, 0)] * 3
    found = np.column_stack([channel.read() for channel in channels])
    np.testing.assert_allclose(found, values, rtol=0, atol=FORMATS[kind].tolerance)
    assert record.notes == ()


@every_format
@settings(max_examples=5)
@given(st.integers(0, 99), st.integers(70, 400), st.sampled_from([8000, 25_600, 44_100, 51_200, 65_536]))
def test_round_trip_keeps_samples_rate_and_units(tmp_path_factory, kind, seed, count, rate):
    folder, values = tmp_path_factory.mktemp("trip"), signals(seed, count)
    path = written(kind, folder, values, rate)
    assert_holds(read_record(path), kind, values, rate)
    write_store(path, folder / "store")
    path.unlink()
    assert_holds(read_record(folder / "store"), kind, values, rate)


@every_format
def test_small_chunks_and_a_temporary_store_change_nothing(kind, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "CHUNK_BYTES", 4096)
    monkeypatch.setattr(builder, "MEMORY_BYTES", 4096)
    values, fractions = signals(1, 1500), []
    record = read_record(written(kind, tmp_path, values, 48_000), progress=lambda f, _: fractions.append(f))
    assert_holds(record, kind, values, 48_000)
    assert fractions == sorted(fractions) and len(fractions) > 1 and fractions[-1] == 1
    folder = record.channels[0].samples.path.parent
    assert folder.is_dir()
    del record
    assert not folder.exists()


@every_format
def test_cancel_leaves_nothing(kind, tmp_path):
    def cancel(fraction, message):
        raise Cancelled

    path = written(kind, tmp_path, signals(1, 100), 8000)
    with pytest.raises(Cancelled):
        write_store(path, tmp_path / "store", cancel)
    assert list(tmp_path.iterdir()) == [path]


@every_format
def test_a_file_cut_short_says_so_and_keeps_only_true_samples(kind, tmp_path, capfd):
    values = signals(2, 1001 if kind == "xlsx" else 12_001)
    path = written(kind, tmp_path, values, 8000)
    data = path.read_bytes()
    end = int(len(data) * 0.8)
    path.write_bytes(data[: data.rfind(b"\n", 0, end) + 8] if kind in ("csv", "lvm") else data[:end])
    if kind in ("xlsx", "mdf3", "mdf4", "mat5", "mat73", "hdf5", "npz", "parquet"):  # Their index is lost.
        with pytest.raises(CrankscopeError, match=f"{end:,} bytes are cut short"):
            read_record(path)
    else:
        record = read_record(path)
        channels = data_channels(record)
        shortest = min(map(len, channels))
        assert len(values) * 0.3 < shortest < len(values)
        assert f"cut short: it holds {shortest:,} " in record.notes[0]
        for channel, column in zip(channels, values.T, strict=True):
            np.testing.assert_allclose(channel.read(), column[: len(channel)], rtol=0, atol=1e-11)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("suffix", sorted(set(SUFFIXES) - {".d7z", ".dxd", ".dxz"}))
@pytest.mark.parametrize("content", [b"", b"Some words.\n", np.random.default_rng(0).bytes(5000)], ids=len)
def test_what_is_no_record_gets_one_message_that_names_the_file(suffix, content, tmp_path):
    path = tmp_path / f"wrong{suffix}"
    path.write_bytes(content)
    with pytest.raises(CrankscopeError, match=f"wrong{suffix}: "):
        write_store(path, tmp_path / "store")
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("name", "message"), [("absent.wav", "no such file"), ("notes.pdf", "a PDF document"), ("", "a folder")]
)
def test_wrong_paths(name, message, tmp_path):
    (tmp_path / "notes.pdf").write_text("%PDF-1.4")
    with pytest.raises(CrankscopeError, match=message):
        read_record(tmp_path / name)


@every_format
@pytest.mark.parametrize(("limit", "value"), [("MAX_FILE_BYTES", 100), ("MAX_CHANNELS", 2)])
def test_limits(kind, limit, value, tmp_path, monkeypatch):
    path = written(kind, tmp_path, signals(1, 100), 8000)
    monkeypatch.setattr(limits, limit, value)
    with pytest.raises(CrankscopeError, match=r"past the limit|more than 2 channels"):
        read_record(path)
