"""Names, units, scales and marks of missing values reach the signal that they describe."""

import struct

import h5py
import numpy as np
import pandas as pd
import pytest
import soundfile
from asammdf import MDF, Signal
from nptdms import ChannelObject, TdmsWriter
from scipy.io import savemat

from diag_core.records import limits, read_record, write_store
from tests.records import writers
from tests.records.writers import data_channels, kinds, signals

X = signals(0, 400)
COUNTS = np.arange(400, dtype=np.uint16)


def summary(record):
    return [(c.key, c.unit, c.rate_hz) for c in data_channels(record)]


@pytest.mark.parametrize("version", [5, 7.3])
def test_testlab_stores_si_numbers_under_another_label(version, tmp_path):
    writers.testlab(tmp_path / "a.mat", X * 1e5, ["p1", "p2", "p3"], ("bar", 1e-5), version=version)
    record = read_record(tmp_path / "a.mat")
    assert summary(record) == [(name, "bar", 25_600) for name in ("p1", "p2", "p3")] and not record.notes
    np.testing.assert_allclose([channel.read() for channel in record.channels], X.T)


@pytest.mark.parametrize(("stated", "rate_hz"), [("65536", 65_536), ("65536,000", 65_536), ("65,536", None)])
def test_pulse_describes_each_channel_in_a_header(stated, rate_hz, tmp_path):
    contents = {"File_Header": {"SampleFrequency": stated}}
    for n, (name, unit) in enumerate([("Head", "m/s^2"), ("Mic", "Pa")], 1):
        contents |= {f"Channel_{n}_Header": {"SignalName": name, "Unit": unit}, f"Channel_{n}_Data": X[:, n]}
    savemat(tmp_path / "a.mat", contents)
    assert summary(read_record(tmp_path / "a.mat")) == [("Head", "m/s^2", rate_hz), ("Mic", "Pa", rate_hz)]


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        (
            "time\tF\te\ns\tkN\tµm/m\n1\t2\t3\nT0 =1.2.20\tT0 =1.2.20\tT0 =1.2.20\n\n",
            [("F", "kN"), ("e", "µm/m")],
        ),
        (
            "time\tF\te\ns\tkN\tµm/m\nMX840\tMX840\tMX410\nTimer\tLoad cell\tGauge\n",
            [("F", "kN"), ("e", "µm/m")],
        ),
        ("Time\tLevel\tSync\ns\tFlag\tState\n", [("Level", "Flag"), ("Sync", "State")]),
        (
            "#timebase=2000(ps)\n\t#voltbase=1000(uV)\t#voltbase=500(uV)\n#size=400\n",
            [("column_2", ""), ("column_3", "")],
        ),
    ],
    ids=["catman", "catman with sensors", "unknown units", "Hantek"],
)
def test_settings_are_no_names(header, expected, tmp_path):
    rows = "".join(f"{n / 1000}\t{a}\t{b}\n" for n, (a, b, _) in enumerate(X))
    (tmp_path / "a.asc").write_text(header + rows, "utf-8")
    assert summary(read_record(tmp_path / "a.asc")) == [(*heading, 1000) for heading in expected]


def test_uff_directions_tell_the_axes_of_one_point_apart(tmp_path):
    places = [("head", 1), ("head", 3), ("block", -2), ("sump", 3)]
    writers.uff_sets(
        tmp_path / "a.uff", *({"data": X[:, 0], "rsp_ent_name": n, "rsp_dir": d} for n, d in places)
    )
    assert [c.key for c in read_record(tmp_path / "a.uff").channels] == [
        "head:+X",
        "head:+Z",
        "block:-Y",
        "sump",
    ]


@pytest.mark.parametrize(
    ("data_type", "label", "unit", "scale", "notes"),
    [
        (12, "NONE", "m/s^2", 1e-3, []),
        (15, "NONE", "Pa", 1e3, []),
        (12, "g", "g", 1, []),
        (12, "m/s2", "m/s2", 1, ["unit_conflict"]),
        (1, "NONE", "", 1, ["unscaled"]),
    ],
)
def test_uff_in_millimetres_and_millinewtons(data_type, label, unit, scale, notes, tmp_path):
    system = {
        "type": 164,
        "units_code": 5,
        "length": 1000.0,
        "force": 1000.0,
        "temp": 1.0,
        "temp_offset": 0.0,
    }
    signal = {"data": X[:, 0], "ordinate_spec_data_type": data_type, "ordinate_axis_units_lab": label}
    writers.uff_sets(tmp_path / "a.uff", system, signal)
    record = read_record(tmp_path / "a.uff")
    assert (record.channels[0].unit, kinds(record)) == (unit, notes)
    np.testing.assert_allclose(record.channels[0].read(), X[:, 0] * scale)


@pytest.mark.parametrize(
    ("name", "text", "unit", "scale", "notes"),
    [
        (b"bext", b"0dBFS = 120.0 dBSPL\r\nTime Zone: UTC", "Pa", 20, []),
        (b"bext", b"0dBFS = 2.40 mps2", "m/s^2", 2.4, []),
        (b"bext", b"Take 3", "", 1, []),
        (b"bkdk", b"2.10\0", "", 1, ["unread_calibration"]),
    ],
)
def test_a_calibrated_wav(name, text, unit, scale, notes, tmp_path):
    soundfile.write(path := tmp_path / "a.wav", X[:, 0], 8000, "FLOAT")
    body = path.read_bytes()[8:] + struct.pack("<4sI602s", name, 602, text)
    path.write_bytes(b"RIFF" + struct.pack("<I", len(body)) + body)
    record = read_record(path)
    assert (record.channels[0].unit, kinds(record)) == (unit, notes)
    np.testing.assert_allclose(record.channels[0].read(), X[:, 0] * scale, rtol=1e-6)


def saved_mdf(path, signal, version="4.10", change=lambda channel: None, **options):
    with MDF(version=version) as file:
        file.append([Signal(**{"samples": COUNTS, "timestamps": COUNTS / 100, "name": "n", **signal})])
        change(file.groups[0].channels[1])
        return write_store(file.save(path, **options), path.with_name("store")).channels[0]


def test_an_mdf_channels_unit_outranks_its_conversions(tmp_path):
    signal = {"unit": "bar", "conversion": {"a": 2, "b": 0, "unit": "V"}}
    assert saved_mdf(tmp_path / "a.mf4", signal).unit == "bar"


@pytest.mark.parametrize("chunk_bytes", [256, 2**23])
@pytest.mark.parametrize("compression", [0, 2])
def test_an_invalid_whole_number_is_nan_even_after_a_valid_chunk(
    chunk_bytes, compression, tmp_path, monkeypatch
):
    monkeypatch.setattr(limits, "CHUNK_BYTES", chunk_bytes)
    channel = saved_mdf(tmp_path / "a.mf4", {"invalidation_bits": COUNTS == 390}, compression=compression)
    np.testing.assert_array_equal(channel.read(), np.where(COUNTS == 390, np.nan, COUNTS))


def test_an_mdf_channel_that_is_all_invalid(tmp_path):
    channel = saved_mdf(tmp_path / "a.mf4", {}, change=lambda channel: setattr(channel, "flags", 1))
    assert np.isnan(channel.read()).all()


@pytest.mark.parametrize(
    ("version", "conversion", "scale", "gap"),
    [
        ("4.10", {"val_0": 390, "text_0": b"Error", "default_addr": {"a": 0.25, "b": 0}}, 0.25, 390),
        (
            "4.10",
            {"lower_0": 390, "upper_0": 390, "text_0": b"SNA", "default_addr": {"a": 2, "b": 0}},
            2,
            390,
        ),
        ("4.10", {"val_0": 390, "text_0": b"not available"}, 1, 390),
        ("3.30", {"val_0": 390, "text_0": b"not available"}, 1, 390),
        ("4.10", {"val_0": 0, "text_0": b"off", "val_1": 1, "text_1": b"on"}, 1, None),
    ],
)
def test_a_code_for_no_value_is_nan_and_a_state_keeps_its_code(version, conversion, scale, gap, tmp_path):
    channel = saved_mdf(tmp_path / "a.mf4", {"conversion": conversion}, version)
    np.testing.assert_array_equal(channel.read(), np.where(gap == COUNTS, np.nan, COUNTS * scale))


@pytest.mark.parametrize(
    ("attributes", "expected", "notes"),
    [
        ({"scale_factor": 0.5, "_FillValue": np.int16(799)}, [399, np.nan], []),
        ({"missing_value": [798, 799]}, [np.nan, np.nan], []),
        ({"valid_range": [0, 798]}, [798, np.nan], []),
        ({"add_offset": 2.0}, [800, 801], []),
        ({"scale_factor": [1.0, 10.0], "add_offset": [0.5, 0.0]}, [798.5, 7990], []),
        ({"scale_factor": [1.0, 2.0, 3.0]}, [798, 799], ["unscaled"] * 2),
        ({"gain": 20.0}, [798, 799], ["unread_calibration"]),
    ],
)
def test_hdf5_fill_values_and_scales(attributes, expected, notes, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "CHUNK_BYTES", 256)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["p"] = np.vstack([np.zeros((399, 2), np.int16), np.array([[798, 799]], np.int16)])
        file["p"].attrs.update(attributes)
    for record in (read_record(tmp_path / "a.h5"), write_store(tmp_path / "a.h5", tmp_path / "store")):
        np.testing.assert_array_equal([channel.read(-1)[0] for channel in record.channels], expected)
        assert (kinds(record), len(record.channels[0])) == (notes, 400)


@pytest.mark.parametrize(("status", "unit", "notes"), [("unscaled", "", ["unscaled"]), ("scaled", "bar", [])])
def test_raw_tdms_values_never_carry_the_scaled_unit(status, unit, notes, tmp_path):
    scale = {"NI_Scale[0]_Scale_Type": "Reciprocal", "NI_Scaling_Status": status, "unit_string": "bar"}
    with TdmsWriter(tmp_path / "a.tdms") as writer:
        writer.write_segment([ChannelObject("g", "p", X[:, 0].copy(), scale)])
    record = read_record(tmp_path / "a.tdms")
    assert (record.channels[0].unit, kinds(record)) == (unit, notes)


def test_a_frame_keeps_its_units_through_parquet_and_its_text_is_named(tmp_path):
    frame = pd.DataFrame({"p": X[:, 0], "remark": "x"})
    frame.attrs = {"units": {"p": "bar"}, "fs": 100}
    frame.to_parquet(tmp_path / "a.parquet")
    record = read_record(tmp_path / "a.parquet")
    assert (summary(record), record.notes) == ([("p", "bar", 100)], ("Left out, as text: remark.",))
