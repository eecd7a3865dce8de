"""What is particular to each binary format."""

import struct

import h5py
import numpy as np
import pandas as pd
import pytest
import soundfile
from asammdf import MDF, Signal
from nptdms import ChannelObject, TdmsWriter
from scipy.io import savemat

from diag_core.errors import CrankscopeError
from diag_core.records import SIMULATED_MARK, read_record, write_store
from diag_core.records.formats import audio, npy, tdms
from tests.records import writers
from tests.records.writers import data_channels, signals

X = signals(0, 500)
TONE = 0.5 * np.sin(2 * np.pi * 440 * np.arange(44_100) / 44_100)


def summary(path):
    return [(c.key, c.unit, c.rate_hz) for c in data_channels(read_record(path))]


def test_the_simulators_mark_survives_the_store(tmp_path):
    with soundfile.SoundFile(tmp_path / "a.flac", "w", 8000, 3) as file:
        file.comment = SIMULATED_MARK
        file.write(X)
    assert write_store(tmp_path / "a.flac", tmp_path / "store").simulated
    assert not read_record(writers.written("flac", tmp_path, X, 8000)).simulated


@pytest.mark.parametrize("container", ["WAV", "WAVEX", "RF64", "W64", "AIFF", "FLAC"])
def test_sound_cut_short_gives_both_counts(container, tmp_path):
    soundfile.write(tmp_path / "a.wav", TONE, 44_100, format=container)
    data = (tmp_path / "a.wav").read_bytes()
    (tmp_path / "a.wav").write_bytes(data[: len(data) // 2])
    record = read_record(tmp_path / "a.wav")
    assert f"{len(record.channels[0]):,} of the 44,100 samples" in record.notes[0]


@pytest.mark.parametrize("suffix", [".mp3", ".ogg"])
def test_lossy_sound_read_in_blocks_equals_one_read(suffix, tmp_path, monkeypatch):
    monkeypatch.setattr(audio, "CHUNK_BYTES", 20_000)
    path = tmp_path / f"a{suffix}"
    soundfile.write(path, np.tile(TONE, 3), 44_100)
    record = read_record(path)
    np.testing.assert_allclose(record.channels[0].read(), soundfile.read(path)[0], atol=1e-6)
    assert record.notes == ()


@pytest.mark.parametrize("suffix", [".m4a", ".mp4", ".mov"])
def test_a_phones_aac_keeps_its_rate_level_and_timing(suffix, tmp_path):
    writers.alac(tmp_path / f"a{suffix}", np.column_stack([TONE, -TONE / 2]), 44_100, "aac")
    left, right = read_record(tmp_path / f"a{suffix}").channels
    assert left.rate_hz == 44_100
    assert np.std(left.read(0, len(TONE)) - TONE) < 0.05
    assert np.std(right.read(0, len(TONE)) + TONE / 2) < 0.05


def test_tdms_scaling_rates_and_starts(tmp_path):
    start = np.datetime64("2024-01-01T10:00:00", "us")
    linear = {
        "NI_Number_Of_Scales": 1,
        "NI_Scale[0]_Scale_Type": "Linear",
        "NI_Scale[0]_Linear_Slope": 0.5,
        "NI_Scale[0]_Linear_Y_Intercept": 1.0,
    }
    with TdmsWriter(tmp_path / "a.tdms") as writer:
        fast = {"wf_increment": 1e-4, "wf_start_time": start, **linear}
        slow = {"wf_increment": 0.1, "wf_start_time": start + np.timedelta64(250, "ms")}
        writer.write_segment(
            [
                ChannelObject("fast", "p", np.array([2, 4, 8], np.int16), fast),
                ChannelObject("log", "remark", ["start"]),
                ChannelObject("slow", "p", X[:9, 0].copy(), slow),
            ]
        )
    record = read_record(tmp_path / "a.tdms")
    assert [(c.key, c.rate_hz, c.start_s) for c in record.channels] == [
        ("fast/p", 1e4, 0),
        ("slow/p", 10, 0.25),
    ]
    assert record.channels[0].read().tolist() == [2, 3, 5]


def test_tdms_without_waveform_properties_takes_its_time_channel(tmp_path):
    with TdmsWriter(tmp_path / "a.tdms") as writer:
        times = ChannelObject("g", "Time", np.arange(500) / 2000)
        writer.write_segment([ChannelObject("g", "p", X[:, 0].copy()), times])
    assert summary(tmp_path / "a.tdms") == [("p", "", 2000)]


@pytest.mark.parametrize("interleaved", [False, True])
def test_one_large_tdms_segment_is_read_in_pieces(interleaved, tmp_path, monkeypatch):
    monkeypatch.setattr(tdms, "CHUNK_BYTES", 1000)
    monkeypatch.setattr(tdms, "_PIECE", 128)
    path = tmp_path / "a.tdms"
    writers.tdms(path, X, 8000, segments=1)
    if interleaved:
        data = path.read_bytes()
        flags = struct.pack("<I", struct.unpack("<I", data[4:8])[0] | 1 << 5)
        path.write_bytes(data[:4] + flags + data[8 : -X.nbytes] + X.tobytes())
    reports = []
    record = read_record(path, progress=lambda *report: reports.append(report))
    np.testing.assert_array_equal([channel.read() for channel in record.channels], X.T)
    assert len(reports) > 10


@pytest.mark.parametrize("times", [False, True])
@pytest.mark.parametrize("pause_s", [0, 2])
def test_lvm_segments_join_and_a_pause_between_them_shows(times, pause_s, tmp_path):
    writers.lvm(tmp_path / "a.txt", X, 1000, segments=5, pause_s=pause_s, times=times)
    channel = read_record(tmp_path / "a.txt").channel("mic")
    np.testing.assert_array_equal(channel.read(), X[:, 2])
    assert (channel.rate_hz, channel.time_s is None) == (1000, not pause_s)
    if pause_s:
        np.testing.assert_allclose(channel.time_s[:], np.arange(500) / 1000 + np.arange(500) // 100 * pause_s)


def test_mdf_groups_keep_their_rates_conversions_and_invalid_samples(tmp_path):
    counts, uneven = np.arange(500, dtype=np.int16), np.array([1.5, 1.6, 1.7, 2.4, 2.5])
    with MDF() as file:
        scaled = {"conversion": {"a": 0.5, "b": 1}, "invalidation_bits": counts == 3}
        file.append([Signal(counts, 1 + np.arange(500) / 5000, "bar", "p", **scaled)])
        file.append([Signal(X[:5, 0], uneven, "rpm", "n")])
        file.save(tmp_path / "a.mf4", compression=2)
    pressure, speed = write_store(tmp_path / "a.mf4", tmp_path / "store").channels
    assert (pressure.rate_hz, pressure.time_s, speed.rate_hz, speed.start_s) == (5000, None, 10, 0.5)
    np.testing.assert_array_equal(pressure.read(0, 5), [1, 1.5, 2, np.nan, 3])
    np.testing.assert_allclose(speed.time_s[:], uneven - 1)


@pytest.mark.parametrize(
    ("contents", "expected"),
    [
        (
            {"a": {"x": X[:, 0], "Fs": 100, "unit": "g"}, "b": {"x": X[:99, 1], "dt": 0.5}},
            [("a.x", "g", 100), ("b.x", "", 2)],
        ),
        (
            {
                "data": X[:, :2].T,
                "names": np.array(["p", "n"], object),
                "info": {"sr": 50},
                "order": [1, 3, 4, 2],
            },
            [("p", "", 50), ("n", "", 50)],
        ),
        ({"p": X[:, 0], "t": np.arange(500) / 250}, [("p", "", 250)]),
        ({"vib": X[:, 0], "mic": X[:, 1], "fs_vib": 10, "fs_mic": 20}, [("vib", "", 10), ("mic", "", 20)]),
        ({"x": X[:, 0], "x_unit": "deg", "fs": 25}, [("x", "deg", 25)]),
        ({"p": X[:, 0], "dt": 2, "dt_unit": "ms"}, [("p", "", 500)]),
        ({"p": X[:, 0], "rate": 25}, [("p", "", None)]),
        (
            {"run": np.array([(X[:, 0], 5), (X[:, 1], 6)], "O,O")},
            [("run.1.f0", "", None), ("run.2.f0", "", None)],
        ),
    ],
)
def test_mat_variables_and_structs(contents, expected, tmp_path):
    savemat(tmp_path / "a.mat", contents)
    assert summary(tmp_path / "a.mat") == expected


def test_a_matrix_with_more_cycles_than_angles_keeps_its_columns(tmp_path):
    table = np.column_stack([np.arange(0, 720, 7.2), np.random.default_rng(0).normal(size=(100, 150))])
    np.save(tmp_path / "a.npy", table)
    assert [len(channel) for channel in read_record(tmp_path / "a.npy").channels] == [100] * 151


@pytest.mark.parametrize("other", [np.fft.rfft(X[:, 0]), np.abs(np.fft.rfft(X[:, 0]))])
def test_a_spectrum_in_arrays_is_refused(other, tmp_path):
    np.savez(tmp_path / "a.npz", f=np.fft.rfftfreq(500, 1e-3), level=other, fs=1000)
    with pytest.raises(CrankscopeError, match="not a time record"):
        read_record(tmp_path / "a.npz")


def test_pickles_are_not_loaded(tmp_path):
    np.save(tmp_path / "a.npy", np.array([{}, {}]))
    with pytest.raises(CrankscopeError, match="pickled"):
        read_record(tmp_path / "a.npy")
    np.savez(tmp_path / "a.npz", x=X[:, 0], extra=np.array([{}, {}]))
    assert "pickled objects can run code: extra" in read_record(tmp_path / "a.npz").notes[0]


def test_large_npz_members_and_record_arrays(tmp_path, monkeypatch):
    monkeypatch.setattr(npy, "_HELD_BYTES", 0)
    values = signals(0, 5000)
    np.savez(tmp_path / "a.npz", run=np.rec.fromarrays(values.T.astype(">f8"), names="a,b,c"))
    np.testing.assert_array_equal(read_record(tmp_path / "a.npz").channel("run/b").read(), values[:, 1])


def test_hdf5_reads_only_its_own_samples(tmp_path):
    writers.hdf5(tmp_path / "other.h5", X, 100)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["run/p"] = np.arange(500, dtype=np.int16)
        file["run/p"].attrs.update(scale_factor=0.5, add_offset=1, units="bar")
        file["run"].attrs["dt"] = 0.01
        file["linked"] = h5py.ExternalLink(tmp_path / "other.h5", "vib")
        file["run/loop"] = file["run"]
    assert summary(tmp_path / "a.h5") == [("run/p", "bar", 100)]
    assert read_record(tmp_path / "a.h5").channels[0].read(0, 3).tolist() == [1, 1.5, 2]


@pytest.mark.parametrize(
    ("name", "length", "message"), [("x", 2**45, "past the limit"), ("g/" * 40 + "x", 9, "nests")]
)
def test_hdf5_past_a_limit_is_refused_at_once(name, length, message, tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset(name, (length,), "f8", chunks=(8,))
    with pytest.raises(CrankscopeError, match=message):
        read_record(tmp_path / "a.h5")


def test_parquet_takes_its_rate_from_a_time_index_or_its_attributes(tmp_path):
    table = pd.DataFrame({"p (bar)": pd.array([1] * 499 + [None]), "remark": "x"})
    table.set_index(pd.date_range("2024", periods=500, freq="20us")).to_parquet(tmp_path / "a.parquet")
    assert summary(tmp_path / "a.parquet") == [("p", "bar", 50_000)]
    table.attrs["sample_rate"] = 100
    table.to_parquet(tmp_path / "a.parquet")
    assert summary(tmp_path / "a.parquet") == [("p", "bar", 100)]
    np.testing.assert_array_equal(read_record(tmp_path / "a.parquet").channels[0].read(-2), [1, np.nan])


def test_a_workbook_with_a_title_settings_and_two_sheets(tmp_path):
    with pd.ExcelWriter(tmp_path / "a.xlsx", engine="openpyxl") as book:
        pd.DataFrame([["Sample rate [Hz]", 250], ["Load", 50]]).to_excel(book, sheet_name="Info", index=False)
        pd.DataFrame({"Remarks": ["Nothing of note"] * 40}).to_excel(book, sheet_name="Notes", index=False)
        for name in ("cold", "hot"):
            pd.DataFrame({"p [bar]": X[:, 0]}).to_excel(book, sheet_name=name, index=False, startrow=2)
            book.sheets[name]["A1"] = "Run 3"
    assert summary(tmp_path / "a.xlsx") == [("cold/p", "bar", 250), ("hot/p", "bar", 250)]
