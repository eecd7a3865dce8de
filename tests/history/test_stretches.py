from dataclasses import replace

import numpy as np
import pytest
import soundfile

import crankscope as cs
from diag_core.engine import PRESETS, ChannelSpec, Rig
from diag_core.features import InputSpec, Sensor, cut_windows
from diag_core.indicators import Subject, measure_record
from diag_core.records import Channel, Record, with_conditions, with_rig
from diag_core.records.stretches import Stretch, as_conditions, stretches_in
from diag_core.workspace import (
    Workspace,
    back_up,
    delete_records,
    edit_records,
    restore_backup,
    restore_from_bin,
)
from diag_core.workspace.stretches import stored_stretches
from tests.history.fleet import write_record, write_rig


def spoilt(record, start_s, stop_s):
    """With loud noise on every sensor."""
    channels = []
    for channel in record.channels:
        samples = channel.read().copy()
        if channel.role != "crank":
            inside = (channel.times_s() > start_s) & (channel.times_s() < stop_s)
            samples[inside] += np.random.default_rng(0).normal(0, 30 * samples.std(), inside.sum())
        channels.append(replace(channel, samples=samples))
    return replace(record, channels=tuple(channels))


def readings(record, conditions):
    return {(r.key, r.cylinder): r.value for r in measure_record(Subject(record, conditions)).readings}


CAR = cs.Scenario(PRESETS["Four-cylinder petrol car"], rpm=850, load_pct=5, seconds=6, channels=("sound",))


@pytest.mark.parametrize("scenario", [cs.Scenario(), CAR], ids=["encoder", "phone"])
def test_nothing_in_a_left_out_stretch_reaches_any_indicator(scenario):
    clean = cs.simulate(scenario).record
    clean = clean if len(clean.channels) > 1 else replace(clean, rig=None, is_sound=True)
    noisy, left_out = spoilt(clean, 1.0, 1.4), {"left_out_s": "1 to 1.4"}
    whole, kept = readings(clean, {}), readings(noisy, left_out)
    assert kept == pytest.approx(readings(clean, left_out), nan_ok=True)
    assert {key for key, _ in kept} == {key for key, _ in whole}
    for key in (("sound_level_db", None), ("mean_rpm", None)):
        assert kept[key] == pytest.approx(whole[key], abs=1)
    assert not cs.health(with_conditions(noisy, left_out)).findings


def test_windows_in_time_avoid_it():
    record = with_conditions(spoilt(cs.simulate(CAR).record, 2.5, 3.2), {"left_out_s": "2.5-3.2"})
    windows = cut_windows(
        [record], InputSpec(kind="log-mel", sensors=(Sensor(key="sound", role="sound"),), window_s=1)
    )
    assert list(windows.start_s) == [0, 1, 4, 5] and np.ptp(np.log(windows.signals.std(axis=2))) < 0.3


def test_a_table_in_angle_loses_the_cycles_whose_rows_are_left_out():
    pressure = cs.align(cs.simulate(cs.Scenario(seconds=0.8)).record, points=720).values("pressure")
    count = len(pressure)
    channels = (
        Channel("angle", np.tile(np.arange(720.0), count), None),
        Channel("p", pressure.ravel(), None, column=2),
    )
    specs = ChannelSpec(name="angle", role="angle"), ChannelSpec(name="p", role="pressure", cylinder=2)
    record = with_rig(Record("table", channels), Rig(engine=cs.Scenario().engine, channel=specs))
    cycles = cs.align(with_conditions(record, {"left_out_s": "720 to 1500"}), points=720)
    np.testing.assert_allclose(cycles.values("p"), np.delete(pressure, [1, 2], axis=0), atol=0.05)


def test_a_stretch_that_ends_in_a_compression_stroke_leaves_no_false_mark():
    record = cs.simulate(cs.Scenario(seconds=3, channels=("pressure",))).record
    np.testing.assert_allclose(
        cs.align(with_conditions(record, {"left_out_s": "1.1 to 2.3"})).rpm, 1200, atol=5
    )


def test_a_note_stays_text():
    stretches = [
        Stretch(0.00001, 2, 'said "stop"; 3 to 4'),
        Stretch(5, 6, "", True),
        Stretch(7, 8, "a: b", True),
    ]
    assert stretches_in(as_conditions(stretches)) == stretches


def test_a_stored_stretch_serves_every_command_and_survives_the_bin_and_a_backup(tmp_path, crankscope):
    file, rig, workspace = write_record(tmp_path / "a.wav", 0), write_rig(tmp_path / "rig.toml"), Workspace()
    (one,) = cs.import_paths(workspace, [file], rig).imported
    before = cs.measure(workspace)["cycles"].iloc[0]
    assert crankscope("stretch", "a.wav", "--span", 0.1, 0.3, "--note", "warm").code == 0
    assert cs.measure(workspace)["cycles"].iloc[0] == before
    assert (
        len(crankscope("stretch", "a.wav", "--span", 0.3, 0.45, "--leave-out", "--json").json["stretches"])
        == 2
    )
    after = cs.measure(workspace)["cycles"].iloc[0]
    assert before - 3 <= after <= before - 2
    assert crankscope("align", file, "--rig", rig, "--json").json["cycles"] == after

    delete_records(workspace, [one.id])
    restore_from_bin(workspace, [one.id])
    back_up(workspace, tmp_path / "all.zip")
    restore_backup(other := Workspace(tmp_path / "other"), tmp_path / "all.zip")
    assert stored_stretches(other, one.id) == [Stretch(0.1, 0.3, "warm"), Stretch(0.3, 0.45, "", True)]
    assert crankscope("stretch", one.id, "--remove").code == 0
    np.testing.assert_array_equal(
        workspace.open_record(one.id).channels[0].read(), soundfile.read(file)[0][:, 0]
    )

    for span in ((0, 9), (5, 6), (0.3, 0.2), ("nan", 1)):
        assert crankscope("stretch", one.id, "--span", *span, "--leave-out").code == 2
    with pytest.raises(cs.CrankscopeError, match="Write stretches as"):
        edit_records(workspace, {one.id: {"left_out_s": "the start"}})
