"""No samples and no time vanish unannounced, and an intact file is never called damaged."""

import json
import struct

import av
import h5py
import numpy as np
import pytest
import soundfile
from nptdms import ChannelObject, TdmsWriter
from scipy.io import savemat

from diag_core.errors import CrankscopeError
from diag_core.quality import check_record
from diag_core.records import builder, is_measurement, read_record, write_store
from diag_core.records.formats import audio, tdms
from diag_core.records.text import rows
from tests.records import writers
from tests.records.writers import FORMATS, data_channels, kinds, signals, written

X = signals(0, 5000)


@pytest.mark.parametrize("declared", [0, 1000])
@pytest.mark.parametrize(
    ("container", "subtype"), [("WAV", "PCM_16"), ("WAVEX", "PCM_24"), ("RF64", "FLOAT")]
)
def test_samples_past_a_stale_size_field_are_read(container, subtype, declared, tmp_path):
    for name, count in (("whole.wav", len(X)), ("start.wav", declared)):
        soundfile.write(tmp_path / name, X[:count], 8000, subtype, format=container)
    start = (tmp_path / "start.wav").read_bytes()
    (tmp_path / "a.wav").write_bytes(start + (tmp_path / "whole.wav").read_bytes()[len(start) :])
    record = read_record(tmp_path / "a.wav")
    np.testing.assert_allclose([channel.read() for channel in record.channels], X.T, atol=2**-15)
    assert [(n.kind, n.values) for n in record.reader_notes] == [
        ("stale_size", {"declared": declared, "found": 5000})
    ]


@pytest.mark.parametrize(
    "tail", [b"LIST\4\0\0\0INFO", b"TAG" + b"x" * 125, b"ID3\3\0" + bytes(40), bytes(512)], ids=len
)
def test_a_tag_after_the_samples_is_no_sound(tail, tmp_path):
    path = written("wav16", tmp_path, X, 8000)
    path.write_bytes(path.read_bytes() + tail)
    record = read_record(path)
    assert (len(record.channels[0]), record.notes) == (len(X), ())


def test_samples_past_a_stale_size_in_an_aiff_are_reported(tmp_path):
    soundfile.write(path := tmp_path / "a.aiff", X[:100], 8000)
    path.write_bytes(path.read_bytes() + X.tobytes())
    assert kinds(read_record(path)) == ["unreadable_tail"]


def test_a_lossless_caf_keeps_its_last_packet(tmp_path):
    soundfile.write(tmp_path / "libsndfile.caf", (X[:, 0] * 2**15).astype(np.int16), 8000, "ALAC_16")
    writers.alac(tmp_path / "ffmpeg.caf", X[:, :1], 8000)
    for path in tmp_path.iterdir():
        np.testing.assert_array_equal(read_record(path).channels[0].read(), X[:, 0])


@pytest.mark.parametrize("lost", [0, 1, 8])
@pytest.mark.parametrize(("suffix", "codec"), [(".mp4", "aac"), (".mkv", "aac"), (".mkv", "libopus")])
def test_a_dropout_in_a_video_keeps_its_time(suffix, codec, lost, tmp_path):
    with av.open(tmp_path / f"a{suffix}", "w") as container:
        stream = container.add_stream(codec, 48_000, layout="mono")
        frame = av.AudioFrame.from_ndarray(
            (np.tile(X[:, 0], 8)[None] * 2**14).astype(np.int16), "s16p", "mono"
        )
        frame.sample_rate, frame.pts = 48_000, 0
        packets = stream.encode(frame) + stream.encode(None)
        lost_s = float(lost * packets[5].duration * packets[5].time_base)
        container.mux(packets[:5] + packets[5 + lost :])
    record = read_record(tmp_path / f"a{suffix}")
    channel = record.channels[0]
    assert len(channel) >= 40_000 - 48_000 * lost_s - 1 and not record.notes
    assert channel.times_s()[-1] == pytest.approx((len(channel) - 1) / 48_000 + lost_s, abs=1.5e-3)
    assert ("uneven_time" in {finding.kind for finding in check_record(record)}) == bool(lost)


@pytest.mark.parametrize("key", ["wf_start_time", "wf_start_offset"])
@pytest.mark.parametrize(
    ("starts_s", "pause_s"),
    [([0, 1, 2, 3, 4], 0), ([0, 0, 0, 0, 0], 0), ([0, 1.01, 1.995, 3.02, 4], 0), ([0, 1.5, 3, 4.5, 6], 0.5)],
    ids=["continuous", "repeated", "jitter", "bursts"],
)
def test_pauses_between_tdms_bursts_are_kept(key, starts_s, pause_s, tmp_path):
    with TdmsWriter(tmp_path / "a.tdms") as writer:
        for start_s, part in zip(starts_s, np.split(X[:, 0].copy(), 5), strict=True):
            stamp = np.datetime64("2024-01-01", "us") + round(start_s * 1e6)
            start = {key: stamp if key == "wf_start_time" else float(start_s)}
            writer.write_segment([ChannelObject("g", "p", part, {"wf_increment": 1e-3, **start})])
    channel = write_store(tmp_path / "a.tdms", tmp_path / "store").channels[0]
    assert (channel.rate_hz, channel.time_s is None) == (1000, not pause_s)
    np.testing.assert_allclose(channel.times_s(), np.arange(5000) / 1000 + np.arange(5000) // 1000 * pause_s)


@pytest.mark.parametrize("pause_s", [0, 0.01, 2])
def test_lvm_segments_that_count_on_from_zero(pause_s, tmp_path):
    writers.lvm(tmp_path / "a.lvm", X[:300], 1000, segments=3, pause_s=pause_s, relative=True)
    times_s = read_record(tmp_path / "a.lvm").channel("mic").times_s()
    np.testing.assert_allclose(times_s, np.arange(300) / 1000 + np.arange(300) // 100 * pause_s)


@pytest.mark.parametrize(
    ("tail", "kind"),
    [(bytes(4096), "unreadable_tail"), (b"x" * 9, "unreadable_tail"), (b"TDSm\0", "cut_short")],
    ids=["zeros", "few", "cut"],
)
def test_a_tdms_tail_after_whole_segments_is_left_out(tail, kind, tmp_path):
    path = written("tdms", tmp_path, X, 8000)
    path.write_bytes(path.read_bytes() + tail)
    record = read_record(path)
    np.testing.assert_array_equal([channel.read() for channel in record.channels], X.T)
    assert kinds(record) == [kind]


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("defined", [10, 390])
def test_an_instruments_marks_are_no_damage(defined, compiled, tmp_path, monkeypatch):
    monkeypatch.setattr(rows, "COMPILED_BYTES", 0 if compiled else 2**60)
    lines = [f"{n + 1},{n / 1000},{x if n < defined else 'Undefined'}" for n, x in enumerate(X[:400, 0])]
    lines[200:200] = ["MARK 000", "MARK 001,,"]
    (tmp_path / "a.csv").write_text("\n".join(lines) + "\n")
    record = read_record(tmp_path / "a.csv")
    (channel,) = data_channels(record)
    np.testing.assert_array_equal(channel.read(), np.where(np.arange(400) < defined, X[:400, 0], np.nan))
    assert (channel.rate_hz, kinds(record), record.reader_notes[0].values["count"]) == (1000, ["marks"], 2)


def opaque(name):
    """A table as MATLAB 5 files hold it: a handle, whose contents only MATLAB can find."""

    def element(kind, data):
        return struct.pack("<II", kind, len(data)) + data + bytes(-len(data) % 8)

    def flags(matlab_class):
        return element(6, struct.pack("<II", matlab_class, 0))

    handle = element(
        14, flags(13) + element(5, struct.pack("<ii", 2, 1)) + element(1, b"") + element(6, bytes(8))
    )
    return element(14, flags(17) + b"".join(element(1, text) for text in (name, b"MCOS", b"table")) + handle)


def test_matlab_tables_beside_an_array_are_named(tmp_path):
    savemat(path := tmp_path / "a.mat", {"rpm": X[:, 0], "order": [1, 3, 4, 2]})
    path.write_bytes(path.read_bytes() + opaque(b"cold") + opaque(b"hot"))
    writers.mat73(tmp_path / "b.mat", X, 100)
    with h5py.File(tmp_path / "b.mat", "r+") as file:
        file.create_dataset("cold", data=np.ones((1, 6), "u4")).attrs["MATLAB_class"] = np.bytes_("table")
    assert [note.values["names"] for note in read_record(path).reader_notes] == [["cold", "hot"], ["order"]]
    assert [note.values["names"] for note in read_record(tmp_path / "b.mat").reader_notes] == [["cold"]]


@pytest.mark.parametrize("kind", FORMATS)
def test_the_content_picks_the_reader(kind, tmp_path):
    path = written(kind, tmp_path, X[:100], 8000)
    expected = [channel.read().tolist() for channel in read_record(path).channels]
    for suffix in (".unknown", ".mp3", ".dat", ".xls"):
        path = path.rename(path.with_suffix(suffix))
        record = read_record(path)
        assert [channel.read().tolist() for channel in record.channels] == expected
        assert is_measurement(path) and record.is_sound == (kind.startswith(("wav", "flac", "m4a")))


@pytest.mark.parametrize(
    ("name", "start", "message"),
    [
        ("a.hdf", b";\r\n; HEAD acoustics datafile format\r\n", "HEAD acoustics data file.*WAV, UFF or MAT"),
        ("a.dat", b"|CF,2,1,1;|CK,1,3,1,1;", "imc FAMOS data file.*Export it as"),
        ("a.dat", b"", "binary file of an unknown format"),
    ],
)
def test_a_format_with_no_reader_is_named(name, start, message, tmp_path):
    (tmp_path / name).write_bytes(start + X.tobytes())
    with pytest.raises(CrankscopeError, match=message):
        read_record(tmp_path / name)


@pytest.mark.parametrize(
    ("kind", "owner", "name", "error"),
    [
        ("csv", rows.RowReader, "read", EOFError("Ran out of input")),
        ("csv", rows.RowReader, "read", PermissionError(13, "Permission denied", "/usr/lib/cache")),
        ("wav16", audio, "_Stream", ImportError("libsndfile")),
        ("tdms", builder, "_storable", ValueError("a bug")),
    ],
)
def test_an_internal_error_does_not_blame_the_file(kind, owner, name, error, tmp_path, monkeypatch):
    def fail(*_):
        raise error

    monkeypatch.setattr(owner, name, fail)
    with pytest.raises(CrankscopeError, match=r"Crankscope failed while reading it .* may well be intact"):
        read_record(written(kind, tmp_path, X[:100], 8000))


def test_a_bug_in_a_binary_reader_does_not_blame_the_file(tmp_path, monkeypatch):
    monkeypatch.setattr(tdms, "_pieces", None)
    with pytest.raises(CrankscopeError, match=r"TypeError in .*tdms.* may well be intact"):
        read_record(written("tdms", tmp_path, X[:100], 8000))


def test_a_note_that_version_0_1_stored_as_a_sentence_gets_its_kind(tmp_path):
    write_store(written("wav16", tmp_path, X, 8000), tmp_path / "store")
    index = json.loads((tmp_path / "store/record.json").read_text())
    index["notes"] = ["The file is cut short: it holds 42 samples."]
    (tmp_path / "store/record.json").write_text(json.dumps(index))
    finding = check_record(read_record(tmp_path / "store"))[0]
    assert (finding.kind, finding.message) == ("cut_short", index["notes"][0])
