"""No axis is taken for seconds unless it is in seconds, whichever format states it."""

import numpy as np
import pandas as pd
import pytest
from asammdf import MDF, Signal
from nptdms import ChannelObject, TdmsWriter

from diag_core.engine import Rig
from diag_core.errors import CrankscopeError
from diag_core.quality import check_record
from diag_core.records import read_record, with_rig, write_store
from diag_core.records.units import factor
from tests.records import writers
from tests.records.writers import data_channels, kinds, signals

X = signals(0, 400)[:, 0].copy()
ROWS = np.arange(len(X))


def tdms(path, unit, step):
    with TdmsWriter(path) as writer:
        writer.write_segment([ChannelObject("g", "p", X, {"wf_increment": step, "wf_xunit_string": unit})])


def uff(even):
    return lambda path, unit, step: writers.uff_sets(
        path, {"data": X, "x": ROWS * step, "abscissa_spacing": even, "abscissa_axis_units_lab": unit}
    )


def mdf(version, sync=1):
    def write(path, unit, step):
        with MDF(version=version) as file:
            file.append([Signal(X, ROWS * step, "bar", "p", master_metadata=("axis", sync))])
            master = file.groups[0].channels[0]
            (master if version >= "4" else master.conversion).unit = unit
            file.save(path).rename(path)

    return write


def lvm(times):
    def write(path, unit, step):
        writers.lvm(path, np.column_stack([X] * 3), 1 / step, segments=1, times=times)
        path.write_text(path.read_text().replace("X0", "X_Unit_Label" + f"\t{unit}" * 3 + "\nX0"))

    return write


def pulse_text(path, unit, step):
    header = f"X-Axis unit:\t{unit}\t \nX-Axis delta:\t{step:.10e}\t \nSignal:\tp\t \nSignalUnit:\tbar\t \n"
    path.write_text(header + "".join(f"{n + 1}\t{n * step:.10e}\t{x}\n" for n, x in enumerate(X)))


def one_column(path, unit, step):
    path.write_text(f"X-Axis unit: {unit}\nX-Axis delta: {step}\n" + "".join(f"{x}\n" for x in X))


def table(save):
    return lambda path, unit, step: save(pd.DataFrame({f"x [{unit}]": ROWS * step, "p": X}), path)


def arrays(path, unit, step):
    with path.open("wb") as file:
        np.savez(file, p=X, increment=step, x_unit=unit)


WRITERS = {
    "tdms": tdms,
    "uff": uff(1),
    "uff-listed": uff(0),
    "mdf3": mdf("3.30"),
    "mdf4": mdf("4.10"),
    "lvm": lvm(False),
    "lvm-listed": lvm(True),
    "pulse": pulse_text,
    "one-column": one_column,
    "csv": table(lambda frame, path: frame.to_csv(path, index=False)),
    "parquet": table(pd.DataFrame.to_parquet),
    "npz": arrays,
    "testlab": lambda path, unit, step: writers.testlab(path, X[:, None], ["p"], axis=(unit, step, 1000.0)),
}
every_writer = pytest.mark.parametrize("kind", WRITERS)


def along(kind, unit, step, folder):
    WRITERS[kind](folder / "record", unit, step)
    return write_store(folder / "record", folder / "store")


@every_writer
def test_milliseconds_give_the_true_rate(kind, tmp_path):
    record = along(kind, "ms", 0.125, tmp_path)
    assert {channel.rate_hz for channel in record.channels} == {8000} and not record.notes
    np.testing.assert_allclose(data_channels(record)[0].read(), X, atol=1e-9)


@every_writer
def test_degrees_give_an_angle_and_no_rate(kind, tmp_path):
    record = along(kind, "deg", 0.5, tmp_path)
    assert {channel.rate_hz for channel in record.channels} == {None} and not record.notes
    (angle,) = record.with_role("angle")
    np.testing.assert_allclose(angle.read(), ROWS * 0.5)


@every_writer
def test_a_spectrum_is_refused(kind, tmp_path):
    with pytest.raises(CrankscopeError, match="a spectrum, not a time record"):
        along(kind, "Hz", 8.0, tmp_path)


@every_writer
def test_an_unknown_unit_is_a_question_that_a_rig_answers(kind, tmp_path):
    record = along(kind, "mm", 0.125, tmp_path)
    assert {channel.rate_hz for channel in record.channels} == {None}
    assert "no_rate" in {finding.kind for finding in check_record(record)}
    assert not with_rig(record, Rig.parse({"engine": {"cylinders": 1}, "rate_hz": 8000})).notes


def test_an_angle_master_with_no_unit_is_in_radians(tmp_path):
    mdf("4.10", sync=2)(tmp_path / "a.mf4", "", 0.01)
    assert [(c.unit, c.role, c.rate_hz) for c in read_record(tmp_path / "a.mf4").channels] == [
        ("rad", "angle", None),
        ("bar", None, None),
    ]


def timed(path, heading, times):
    path.write_text(f"{heading},p\n" + "".join(f"{t},{x}\n" for t, x in zip(times, X, strict=True)), "utf-8")
    return read_record(path)


@pytest.mark.parametrize(
    "heading", ["Time（ms）", "Время (мс)", '"Время, мс"', "时间(毫秒)", "Zeit/ms", "t [ｍｓ]"]
)
def test_milliseconds_in_any_script(heading, tmp_path):
    record = timed(tmp_path / "a.csv", heading, ROWS / 8)
    assert (record.channel("p").rate_hz, record.notes) == (8000, ())


@pytest.mark.parametrize(
    ("heading", "times", "rate_hz", "kind"),
    [
        ("Time (ticks)", ROWS / 8, None, "unknown_axis"),
        ("Âðåìÿ (ìñ)", ROWS / 8, None, "unknown_axis"),
        ("time", ROWS / 8, 8, "assumed_time_unit"),
        ("distance", ROWS / 8000, 8000, "assumed_time_unit"),
        ("t", 739_252.4 + ROWS / 1000 / 86_400, 1000, "assumed_time_unit"),
        ("time", 45_292.4 + ROWS / 100 / 86_400, 100, "assumed_time_unit"),
        ("time", 739_252.4 + ROWS / 8000, 8000, None),
    ],
    ids=["unknown", "wrong encoding", "slow", "no time", "datenum", "spreadsheet days", "uptime"],
)
def test_a_doubtful_time_unit_is_reported(heading, times, rate_hz, kind, tmp_path):
    record = timed(tmp_path / "a.csv", heading, times)
    assert (record.channel("p").rate_hz, kinds(record)) == (rate_hz, [kind] * bool(kind))


@pytest.mark.parametrize("row", [0, 200, -1])
@pytest.mark.parametrize("form", ["{:.3f}", "10:00:{:06.3f}"])
def test_an_empty_time_cell_keeps_the_rate(row, form, tmp_path):
    times = [form.format(1 + n / 1000) for n in ROWS]
    times[row] = ""
    record = timed(tmp_path / "a.csv", "time", times)
    assert (record.channel("p").rate_hz, record.channel("p").time_s, kinds(record)) == (
        1000,
        None,
        ["missing_times"],
    )
    np.testing.assert_array_equal(record.channel("p").read(), X)


def test_an_empty_time_cell_hides_no_gap_in_a_store(tmp_path):
    times = pd.Series(pd.to_datetime((ROWS + 50 * (ROWS > 300)) * 10**6))
    pd.DataFrame({"time": times.mask(ROWS == 100), "p": X}).to_parquet(tmp_path / "a.parquet")
    channel = write_store(tmp_path / "a.parquet", tmp_path / "store").channel("p")
    np.testing.assert_allclose(channel.time_s[:], (ROWS + 50 * (ROWS > 300)) / 1000)


def test_a_tdms_offset_is_in_the_unit_of_its_axis(tmp_path):
    axis = {"wf_increment": 0.1, "wf_xunit_string": "ms"}
    with TdmsWriter(tmp_path / "a.tdms") as writer:
        writer.write_segment(
            [ChannelObject("g", "a", X, axis), ChannelObject("g", "b", X, {**axis, "wf_start_offset": 250.0})]
        )
    assert [(c.rate_hz, c.start_s) for c in read_record(tmp_path / "a.tdms").channels] == [
        (1e4, 0),
        (1e4, 0.25),
    ]


@pytest.mark.parametrize(("other", "rate_hz", "notes"), [("Time", 2000, []), ("q", 1, ["assumed_rate"])])
def test_labviews_default_step_yields_to_a_time_channel(other, rate_hz, notes, tmp_path):
    with TdmsWriter(tmp_path / "a.tdms") as writer:
        columns = {"p": X, other: ROWS / 2000}
        writer.write_segment(
            [ChannelObject("g", *column, {"wf_increment": 1.0}) for column in columns.items()]
        )
    record = read_record(tmp_path / "a.tdms")
    assert (record.channel("p").rate_hz, kinds(record)) == (rate_hz, notes)


def test_milli_and_mega_differ():
    assert [factor(unit, "bar") for unit in ("mPa", "MPa", "MPA", "mpa")] == [1e-8, 10, 10, 10]
