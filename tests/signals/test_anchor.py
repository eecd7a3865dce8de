from dataclasses import replace

import numpy as np
import pytest
import soundfile

from benchmarks.engine_sounds import RATE_HZ, engine_sound
from diag_core.engine import PRESETS, ChannelSpec, Engine, Rig, save_rig, wrap_deg
from diag_core.errors import CrankscopeError
from diag_core.records import Channel, Record, with_rig
from diag_core.signals import AngleTrack, Mark, align, anchor_cycles, cut_cycles
from diag_core.simulation import Scenario, simulate

ENGINE = PRESETS["Six-cylinder truck diesel"]


@pytest.fixture(scope="module")
def run():
    return simulate(
        Scenario(engine=ENGINE, rpm=1400, load_pct=80, seconds=2, channels=("vibration",), seed=7)
    )


@pytest.fixture(scope="module")
def relative(run):
    return align(run.record)


@pytest.fixture(scope="module")
def known():
    return align(simulate(Scenario(engine=ENGINE, seconds=2, channels=("vibration", "wheel", "cam"))).record)


def offset_deg(cycles, run):
    return np.abs(wrap_deg(run.truth.angle_at(cycles.start_s), 720)).max()


@pytest.mark.parametrize(
    ("event", "cylinder", "own_deg"), [("IVS", 6, 210), ("tdc", 2, 360), ("TDC", None, 360)]
)
def test_a_marked_event_makes_the_angle_true(run, relative, event, cylinder, own_deg):
    true_deg = 7200 + own_deg + ENGINE.offset_deg(cylinder or ENGINE.reference_cylinder)
    seen_deg = float(relative.track.angle_at(run.truth.time_at(true_deg)) % 720)
    cycles = anchor_cycles(relative, Mark(seen_deg, event, cylinder))
    assert cycles.absolute and offset_deg(cycles, run) < 1.5
    assert "Anchored by a mark" in cycles.notes[-1] and "relative" not in " ".join(cycles.notes)


def test_a_record_at_another_speed_and_load_gives_tdc(run, known):
    cycles = align(run.record, anchor=known)
    assert cycles.absolute and offset_deg(cycles, run) < 2
    assert any(f"against {known.record.name}" in note for note in cycles.notes)


def test_the_other_records_reference_cylinder_may_differ(run, relative, known):
    rig = known.record.rig
    engine = rig.engine.model_copy(update={"reference_cylinder": 3})
    other = align(replace(known.record, rig=rig.model_copy(update={"engine": engine})))
    assert offset_deg(anchor_cycles(relative, other), run) < 2


def made_cycles(absolute, **settings):
    made = engine_sound(((0, 1000), (3, 1000)), clatter=1, **settings)
    rig = Rig(engine=Engine(cylinders=4), channel=(ChannelSpec(name="mic", role="sound"),))
    record = with_rig(Record("made", (Channel("mic", made.samples, RATE_HZ),)), rig)
    time_s = np.arange(len(made.samples)) / RATE_HZ
    return cut_cycles(record, AngleTrack(time_s, made.angle_deg + (0 if absolute else 50), "test", absolute))


def test_cylinders_that_sound_alike_are_not_guessed():
    with pytest.raises(CrankscopeError, match="cannot be told apart"):
        anchor_cycles(made_cycles(False, imbalance=0), made_cycles(True, imbalance=0))


def test_another_engines_cycle_is_refused():
    with pytest.raises(CrankscopeError, match="unlike"):
        anchor_cycles(made_cycles(False, seed=1, firing_deg=(0, 100, 350, 500)), made_cycles(True, seed=2))


@pytest.mark.parametrize(
    ("mark", "cause"),
    [
        (Mark(10, "IVC"), "no event 'IVC'"),
        (Mark(float("nan")), "mark is at nan"),
        (Mark(721), "0 to 720"),
        (Mark(10, "TDC", 7), "from 1 to 6"),
    ],
)
def test_a_bad_mark_is_refused(relative, mark, cause):
    with pytest.raises(CrankscopeError, match=cause):
        anchor_cycles(relative, mark)


def test_what_an_anchor_needs_is_asked_for(relative, known):
    for cycles, anchor, cause in [
        (known, Mark(10), "already fix TDC"),
        (relative, relative, "nothing fixes TDC"),
        (made_cycles(False), known, "another kind of engine"),
        (made_cycles(False), Mark(10, "IVS"), "valve timing"),
    ]:
        with pytest.raises(CrankscopeError, match=cause):
            anchor_cycles(cycles, anchor)


def test_the_command_anchors_both_ways(crankscope, tmp_path, run, relative, known):
    for name, record in {"new": run.record, "known": known.record}.items():
        samples = np.transpose([channel.read() for channel in record.channels])
        soundfile.write(tmp_path / f"{name}.wav", samples, int(record.channels[0].rate_hz), "FLOAT")
        specs = [
            c.spec.model_copy(update={"name": None, "column": n}) for n, c in enumerate(record.channels, 1)
        ]
        save_rig(Rig(engine=ENGINE, channel=tuple(specs)), tmp_path / f"{name}.toml")
    command = [
        "align",
        tmp_path / "new.wav",
        "--rig",
        tmp_path / "new.toml",
        "--json",
        "--out",
        tmp_path / "o.npz",
    ]
    seen_deg = relative.track.angle_at(run.truth.time_at(7200 + 210)) % 720
    for options in (
        ["--mark-deg", seen_deg, "--mark-event", "IVS", "--mark-cylinder", ENGINE.reference_cylinder],
        ["--anchor-to", tmp_path / "known.wav", "--anchor-rig", tmp_path / "known.toml"],
    ):
        assert crankscope(*command, *options).json["absolute"]
        with np.load(tmp_path / "o.npz") as saved:
            assert np.abs(wrap_deg(run.truth.angle_at(saved["time_s"][:, 0]), 720)).max() < 2
    refused = crankscope(*command, "--mark-event", "IVS")
    assert refused.code == 2 and "--mark-deg" in refused.err
