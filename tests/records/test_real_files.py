"""Files that instruments wrote, against their known answers."""

import json
import locale

import numpy as np
import pytest

from diag_core.errors import CrankscopeError, MissingSettingError
from diag_core.records import read_lift_table, read_record
from tests.records.writers import data_channels


@pytest.mark.parametrize(
    ("file", "expected"),
    [
        ("tdms/raw1.tdms", [(2000, 50_000, "Volts")] * 7),
        ("tdms/Digital_Input.tdms", [(20_000, 2000, ""), (400, 40, ""), (8, 0.8, "")]),
        ("lvm/long_single_header_multi_ch.lvm", [(16_384, 1024, unit) for unit in ("g", "m/s^2", "m/s^2")]),
        ("lvm/short.lvm", [(10, 25_600, "Newtons"), (10, 25_600, "m/s^2")]),
        ("lvm/with_empty_fields.lvm", [(7, 1000, "")] * 3),
        ("uff/Sample_UFF58b_bin.uff", [(79_292, 65_536, "Pa")]),
        ("uff/dataset_milestone_in_header.uff", [(42, 51_200, "Pa")]),
        ("uff/time-history-not-all-columns-filled.uff", [(13, 20_000, "m/s²")]),
        ("wav/flute_int8.wav", [(156_048, 44_100, "")]),
        ("mat5-mfpt/InnerRaceFault_vload_1.mat", [(146_484, 48_828, "")]),
        ("mat-slices/L(7).mat", [(44_000, None, "")]),
        ("scope-csv/DS1052E.csv", [(8192, 500e6, "V")] * 2),
        ("scope-csv/DS1054Z-A.csv", [(1200, 2e9, "Volt")] * 4),
        ("scope-csv/DS1102E-D.csv", [(600, 500e3, "Volt")] * 2),
        ("scope-csv/rs_rtp_02.Wfm.csv", [(4000, None, "")] * 2),
        ("mdf4/test_batch.mf4", [(1051, 100, "HBUNLOS")] * 3),
    ],
)
def test_channels_rates_and_units(real_data, file, expected):
    channels = data_channels(read_record(real_data / "formats" / file))
    assert [(len(c), c.rate_hz, c.unit) for c in channels] == expected
    assert len({channel.key for channel in channels}) == len(expected)


def test_cut_short_spectrum_and_missing_rate(real_data):
    formats = real_data / "formats"
    assert "42 of the 2,508,876" in read_record(formats / "uff/dataset_milestone_in_header.uff").notes[0]
    with pytest.raises(CrankscopeError, match="not a time record"):
        read_record(formats / "uff/sample_dataset58_psd.uff")
    with pytest.raises(MissingSettingError, match="rate_hz"):
        read_record(formats / "mat-slices/L(7).mat").channels[0].require_rate_hz()


def test_8_and_24_bits_have_one_level(real_data):
    coarse, fine = (read_record(real_data / f"formats/wav/flute_int{bits}.wav") for bits in (8, 24))
    np.testing.assert_allclose(coarse.channels[0].read(), fine.channels[0].read(), atol=2**-6)


def test_mat73_arrays_lie_as_in_matlab(real_data):
    record = read_record(real_data / "formats/mat73/testfile1.mat")
    assert record.channel("secondvar").read().tolist() == [1, 2, 3, 4]
    assert record.channel("data.arr_two_three_1").read().tolist() == [1, 3, 5]


def test_mdf_equals_its_library(real_data):
    from asammdf import MDF

    path = real_data / "formats/mdf4/test_metadata.mf4"
    record = read_record(path)
    with MDF(path) as file:
        numeric = [signal for signal in file.iter_channels() if signal.samples.dtype.kind != "S"]
    assert len(numeric) == 20
    for signal in numeric:
        np.testing.assert_array_equal(record.channel(signal.name).read(), signal.samples)


def test_dewesoft_equals_its_library(real_data, request):
    before = locale.setlocale(locale.LC_ALL)
    request.addfinalizer(lambda: locale.setlocale(locale.LC_ALL, before))  # the library changes it
    import dwdatareader

    path = real_data / "formats/dewesoft/Example_Drive01.d7d"
    record = read_record(path)
    assert record.channel("GPSvel").rate_hz == 100
    with dwdatareader.DWFile(str(path)) as file:
        for channel in record.channels:
            times, values = file[channel.key].scaled()
            np.testing.assert_array_equal(channel.read(), values)
            even = channel.start_s + np.arange(len(channel)) / channel.rate_hz
            np.testing.assert_allclose(
                even if channel.time_s is None else channel.time_s[:], times, atol=0.1 / channel.rate_hz
            )


def test_a_dewesoft_file_that_crashes_its_library_gets_a_message(real_data, tmp_path):
    (tmp_path / "a.d7d").write_bytes(
        (real_data / "formats/dewesoft/Example_Drive01.d7d").read_bytes()[:700_000]
    )
    with pytest.raises(CrankscopeError, match="cut short"):
        read_record(tmp_path / "a.d7d")


def test_engine_records_with_their_rigs(real_data):
    record = read_record(real_data / "gx200/full-load.txt", real_data / "gx200/rig.toml")
    (pressure,) = record.with_role("pressure")
    assert (pressure.rate_hz, pressure.unit) == (100_000, "bar")
    np.testing.assert_allclose(pressure.read(), 13 * np.loadtxt(real_data / "gx200/full-load.txt")[:, 2])

    record = read_record(real_data / "yanmar-diesel/fired.txt", real_data / "yanmar-diesel/rig.toml")
    angle, pressure = record.with_role("angle", "pressure")
    mean = pressure.read().reshape(60, len(angle)).mean(axis=0)
    assert pressure.rate_hz is None
    assert (mean.max(), angle.read()[mean.argmax()]) == pytest.approx((65.6, 9.6), abs=0.05)


def test_a_log_of_edges_gets_times_and_no_rate(real_data):
    wheel = read_record(real_data / "crank-logs/nick_1.csv").channel("Channel 0")
    assert wheel.rate_hz is None
    assert wheel.time_s[:2].tolist() == [0, 1.553178]


@pytest.mark.parametrize(("file", "peak_deg"), [("intakeLift.txt", 474.7), ("exhaustLift.txt", 246)])
def test_lift_tables_in_metres_and_millimetres(real_data, file, peak_deg):
    angle, lift = np.array(read_lift_table(real_data / "valve-lift" / file, 0)).T
    assert lift.max() == pytest.approx(8.89, abs=0.005)
    assert angle[lift.argmax()] == pytest.approx((peak_deg + 360) % 720, abs=1)


def test_instruments_exports_give_their_answers(real_data):
    formats = real_data / "formats"
    answers = json.loads((formats / "exports/answers.json").read_text())
    for name, answer in answers.items():
        if "refusal" in answer or "a refusal" in answer.get("also_right", ""):
            with pytest.raises(CrankscopeError, match=r"a spectrum|HEAD acoustics|imc FAMOS"):
                read_record(formats / "exports" / name)
        elif "first_three" in answer:
            record = read_record(formats / "exports" / name)
            channels = [channel for channel in record.channels if channel.role not in ("time", "angle")]
            found = [(c.unit, c.rate_hz, len(c)) for c in channels]
            each = (np.broadcast_to(answer[key], len(channels)) for key in ("units", "rate_hz", "samples"))
            assert found == list(zip(*each, strict=True)), name
            keys = [channel.key for channel in channels]
            assert keys == answer.get("names", keys), name
            np.testing.assert_allclose([c.read(0, 3) for c in channels], answer["first_three"], rtol=1e-5)
            assert answer.get("note_must_name", "") in " ".join(record.notes)
