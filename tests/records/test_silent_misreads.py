"""Exports that would give a wrong number with no finding, unless one more thing in the file is heeded."""

import h5py
import numpy as np
import pytest
import pyuff
from asammdf import MDF, Signal
from nptdms import ChannelObject, TdmsWriter

from diag_core.engine import ChannelSpec, Engine, Rig
from diag_core.records import read_record, read_text_table, with_rig
from tests.records.writers import kinds

TIME_S = np.arange(200) / 10_000
WAVE = np.sin(np.arange(200) / 7)


def table(path, heading, axis, values, encoding="utf_8"):
    rows = "".join(f"{x:.10g};{y:.10g}\n" for x, y in zip(axis, values, strict=True))
    path.write_text(f"{heading}\n{rows}", encoding)
    return read_record(path)


@pytest.mark.parametrize(
    ("time", "name", "encoding"),
    [
        ("Время (мс)", "Давление", "cp1251"),
        ("时间(毫秒)", "压力", "gbk"),
        ("時間(ms)", "圧力", "cp932"),
        ("Zeit in Millisekunden", "Öldruck", "cp1252"),
    ],
)
def test_a_table_in_its_countrys_code_page_keeps_its_names_and_rate(time, name, encoding, tmp_path):
    channel = table(tmp_path / "a.csv", f"{time};{name}", 1000 * TIME_S, WAVE, encoding).channels[1]
    assert (channel.key, channel.rate_hz) == (name, 10_000)


@pytest.mark.parametrize("unit", ["°CA aTDC", "CAD ATDC", "°KW n. OT"])
def test_degrees_after_tdc_are_an_angle(unit, tmp_path):
    assert table(tmp_path / "a.csv", f"x [{unit}];p", np.arange(200) / 2, WAVE).channels[0].role == "angle"


@pytest.mark.parametrize(
    ("unit", "role", "rig_unit", "scale", "result", "notes"),
    [
        ("mg", "vibration", "g", 10, "mg", ["already_scaled"]),
        ("inHg", "pressure", "bar", 1, "bar", ["unit_not_converted"]),
        ("pC", "pressure", "bar", 0.05, "bar", []),
    ],
)
def test_a_rig_never_relabels_a_unit_in_silence(unit, role, rig_unit, scale, result, notes, tmp_path):
    record = table(tmp_path / "a.csv", f"t [s];a [{unit}]", TIME_S, WAVE)
    spec = ChannelSpec(name="a", role=role, unit=rig_unit, scale=scale)
    record = with_rig(record, Rig(engine=Engine(cylinders=1), channel=(spec,)))
    assert (record.channels[1].unit, kinds(record)) == (result, notes)


@pytest.mark.parametrize(
    ("later", "samples_follow", "is_reported"),
    [
        ({"wf_increment": 2e-4}, True, True),
        ({"unit_string": "mV"}, True, True),
        ({"wf_increment": 1.0000001e-4, "unit_string": "V"}, True, False),
        ({"unit_string": "bar"}, False, False),
    ],
)
def test_a_tdms_setting_that_changes_between_samples_is_reported(
    later, samples_follow, is_reported, tmp_path
):
    with TdmsWriter(tmp_path / "a.tdms") as file:
        file.write_segment([ChannelObject("g", "p", WAVE, {"wf_increment": 1e-4, "unit_string": "V"})])
        file.write_segment([ChannelObject("g", "p", WAVE if samples_follow else WAVE[:0], later)])
    notes = read_record(tmp_path / "a.tdms").reader_notes
    assert [(n.kind, n.values["sample"]) for n in notes] == [("changed_setting", 200)] * is_reported
    assert all("after sample 200" in note.message for note in notes)


@pytest.mark.parametrize(("unit", "missing"), [("rpm", 2), ("", 0)])
def test_mdf_codes_at_the_top_of_a_measurement_are_no_value_in_any_words(unit, missing, tmp_path):
    raw = np.r_[np.full(198, 800), 65534, 65535].astype(np.uint16)
    texts = {"val_0": 65534, "text_0": b"Fehler", "val_1": 65535, "text_1": b"Init"}
    with MDF() as file:
        file.append([Signal(raw, TIME_S, name="n", unit=unit, conversion=texts)])
        file.save(tmp_path / "a.mf4")
    assert np.isnan(read_record(tmp_path / "a.mf4").channels[0].read()).sum() == missing


def test_hdf5_samples_that_were_never_written_or_are_marked_in_text_are_missing(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.attrs.update(dt=0.1, time_unit="ms")
        file.create_dataset("crashed", (200,), "f4", fillvalue=-9999)[:150] = WAVE[:150]
        file.create_dataset("marked", data=np.r_[WAVE[:190], [-99] * 10]).attrs["missing_value"] = "-99"
        file.create_dataset("raw", data=np.zeros(200, np.int16)).attrs["YInc"] = 0.01
    record = read_record(tmp_path / "a.h5")
    assert [np.isnan(channel.read()).sum() for channel in record.channels] == [50, 10, 0]
    assert {channel.rate_hz for channel in record.channels} == {10_000}
    assert kinds(record) == ["unread_calibration"]


def test_a_uff_axis_that_is_labelled_an_angle_is_no_time_whatever_its_type(tmp_path):
    found = {"type": 58, "func_type": 1, "rsp_node": 1, "rsp_dir": 3, "ref_node": 0, "ref_dir": 0}
    found |= {"data": WAVE, "x": np.arange(200) / 2, "abscissa_spacing": 1, "abscissa_axis_lab": "Angle"}
    found |= {"abscissa_spec_data_type": 17, "orddenom_spec_data_type": 0}
    pyuff.UFF(str(tmp_path / "a.uff")).write_sets(found, "add")
    record = read_record(tmp_path / "a.uff")
    assert (record.channels[0].rate_hz, kinds(record)) == (None, ["unknown_axis"])


@pytest.mark.parametrize(("spark", "torque"), [("-12,5", "27.308"), ("-12", "27,308")])
def test_one_decimal_comma_in_a_manifest_settles_those_that_could_mark_thousands(spark, torque, tmp_path):
    (tmp_path / "m.csv").write_text(f"file;torque_nm;spark_deg\na;27,308;{spark}\nb;n/a;-9\n")
    assert list(read_text_table(tmp_path / "m.csv", ["file"])["torque_nm"]) == [torque, "n/a"]
