import json
import tracemalloc
from dataclasses import asdict, replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from diag_core.engine import ChannelSpec
from diag_core.progress import Cancelled
from diag_core.quality import check_record
from diag_core.quality.findings import MAX_PLACES, Finding
from diag_core.quality.scanning import SLICE
from diag_core.records import Channel, Record, read_record
from diag_core.records.notes import Note
from diag_core.signals.hum import detect_hum

RATE = 16_000
TIME = np.arange(3 * RATE) / RATE


def noise(length=3 * RATE, seed=0):
    return np.random.default_rng(seed).standard_normal(length).astype(np.float32)


def kinds(record):
    return [finding.kind for finding in check_record(record)]


def changed(record, key, change):
    channels = (replace(c, samples=change(c.read().copy())) if c.key == key else c for c in record.channels)
    return replace(record, channels=tuple(channels))


def at_rate(record, factor):
    return replace(record, channels=tuple(replace(c, rate_hz=c.rate_hz * factor) for c in record.channels))


@pytest.mark.parametrize(
    ("preset", "rpm"),
    [
        ("Six-cylinder truck diesel", 1200),  # fires at 60 Hz
        ("Six-cylinder truck diesel", (900, 1800)),
        ("Four-cylinder petrol car", 1500),  # fires at 50 Hz
        ("Single-cylinder petrol", 3600),  # turns at 60 Hz
        ("Single-cylinder two-stroke", 3000),
    ],
)
def test_clean_simulated_records_have_no_findings_with_or_without_a_rig(simulated, bare, preset, rpm):
    record = simulated(preset, rpm)
    assert check_record(record) == []
    assert check_record(bare(*(c.read() for c in record.channels), rate_hz=25_600)) == []


@pytest.mark.parametrize(
    "samples",
    [
        5.0 * (TIME * 600 % 1 < 0.5),
        5.0 * (TIME * 20 % 1 < 0.02),
        np.sin(2 * np.pi * 1000 * TIME).astype(np.float32),
        np.round(100 * np.sin(2 * np.pi * 3 * TIME)),
        np.round(20 + TIME + 0.15 * noise()),
        np.round(2 * noise()),
        np.maximum(np.sin(2 * np.pi * 11 * TIME) - 0.5, 0) ** 2,
        np.concatenate([np.zeros(1105), noise()]),
    ],
    ids=["encoder", "index", "tone", "coarse-tone", "slow", "coarse-noise", "lift", "codec-padding"],
)
def test_what_is_flat_by_design_is_no_fault(bare, samples):
    assert check_record(bare(samples)) == []


def test_real_sound_is_clipped_only_where_it_reaches_full_scale(real_data):
    for folder, rig in (("misfire-cars", "four-cylinder.toml"), ("mixture-spark", "rig.toml")):
        for path in sorted((real_data / folder).glob("*/*.flac")):
            three = path.name.startswith("car3")
            record = read_record(path, real_data / folder / ("three-cylinder.toml" if three else rig))
            at_full_scale = np.count_nonzero(np.abs(record.channels[0].read()) > 0.9999)
            assert set(kinds(record)) == ({"clipping"} if at_full_scale > 10 else set()), path


def test_real_crank_and_pressure_records_are_clean(real_data):
    for path in [*real_data.glob("gx200/*.txt"), *real_data.glob("yanmar-diesel/*.txt")]:
        assert check_record(read_record(path, path.parent / "rig.toml")) == [], path
    for name in (
        "crank-logs/4b11-running.csv",
        "crank-logs/trigger_adc_real1.csv",
        "formats/wav/flute_int8.wav",
    ):
        assert check_record(read_record(real_data / name)) == [], name


def test_clipping_is_placed_and_counted(bare):
    samples = noise()
    samples[RATE : 2 * RATE] *= 4
    (finding,) = check_record(bare(samples.clip(-5, 5)))
    assert finding.kind == "clipping"
    assert (finding.start_s, finding.stop_s) == pytest.approx((1, 2), abs=0.01)
    assert f"{np.count_nonzero(np.abs(samples) >= 5):,} samples" in finding.message


@pytest.mark.parametrize("gain", [1.1, 2, 5])
@pytest.mark.parametrize("hz", [30, 437, 997])
def test_a_clipped_tone_is_not_taken_for_pulses(bare, gain, hz):
    assert kinds(bare(np.clip(gain * np.sin(2 * np.pi * hz * TIME) + 0.01 * noise(), -1, 1))) == ["clipping"]


def test_a_flattened_pressure_peak_is_clipping(simulated):
    record = changed(simulated(), "pressure", lambda values: values.clip(max=0.9 * values.max()))
    assert [(f.kind, f.channel) for f in check_record(record)] == [("clipping", "pressure")]


def test_an_amplifier_that_saturates_before_the_converter_is_clipping(bare):
    assert kinds(bare(noise().clip(-2, 2) + 0.003 * noise(seed=1))) == ["clipping"]


@pytest.mark.parametrize("key", ["vibration", "encoder"])
def test_a_dead_channel_is_named(simulated, key):
    assert [(f.kind, f.channel) for f in check_record(changed(simulated(), key, np.zeros_like))] == [
        ("dead", key)
    ]


def test_a_sensor_that_shows_only_the_converters_last_bit_is_dead(simulated):
    record = changed(simulated(), "vibration", lambda values: np.round(0.3 * noise(len(values))) / 32768)
    assert kinds(record) == ["dead"]


def test_a_steady_speed_is_not_dead():
    speed = Channel("speed", np.full(500, 1500.0), 10, spec=ChannelSpec(name="speed", role="speed"))
    assert check_record(Record("steady", (speed,))) == []


@given(
    start=st.integers(SLICE - 40, SLICE + 3) | st.integers(100, SLICE),
    length=st.integers(20, 60) | st.integers(20, SLICE + 9),
    fault=st.sampled_from(
        [("dropout", 0.0), ("stuck", 0.25), ("nan", np.nan), ("nan", np.inf), ("nan", 9.9e37)]
    ),
)
def test_a_bad_stretch_is_found_to_the_sample_wherever_slices_end(bare, start, length, fault):
    samples = noise(3 * SLICE)
    samples[start : start + length] = fault[1]
    (finding,) = check_record(bare(samples))
    assert (finding.kind, finding.start_s, finding.stop_s) == (
        fault[0],
        start / RATE,
        (start + length) / RATE,
    )


def test_a_channel_that_latches_on_its_rail_is_stuck_to_the_end(bare):
    samples = noise()
    samples[RATE:] = 10
    (finding,) = check_record(bare(samples))
    assert (finding.kind, finding.start_s, finding.stop_s) == ("stuck", 1, 3)


@pytest.mark.parametrize("key", ["vibration", "sound", "pressure", "encoder", "wheel"])
def test_a_dropout_is_found_in_each_kind_of_channel(simulated, key):
    def drop(values):
        values[25_600 : 25_600 + 5120] = 0
        return values

    (finding,) = check_record(changed(simulated(), key, drop))
    assert (finding.kind, finding.channel) == ("dropout", key)
    assert (finding.start_s, finding.stop_s) == pytest.approx((1, 1.2), abs=0.001)


def test_many_dropouts_make_few_findings_that_cover_them_all(bare):
    samples = noise()
    starts = np.arange(500, 47_000, 1000)
    samples[starts[:, None] + np.arange(32)] = 0
    findings = check_record(bare(samples))
    assert len(findings) == MAX_PLACES
    assert all(any(f.start_s <= start / RATE < f.stop_s for f in findings) for start in starts)


def test_a_channel_of_nothing_but_nan(bare):
    assert kinds(bare(np.full(1000, np.nan))) == ["nan"]


def test_lost_rows_are_uneven_steps_reported_once(tmp_path):
    table = np.column_stack([TIME, noise(), noise(seed=1)])[:RATE]
    np.savetxt(
        tmp_path / "log.csv",
        np.delete(table, slice(8000, 8160), axis=0),
        "%.7f",
        ",",
        header="time,a,b",
        comments="",
    )
    (finding,) = check_record(read_record(tmp_path / "log.csv"))
    assert finding.kind == "uneven_time"
    assert (finding.start_s, finding.stop_s) == pytest.approx((0.5, 0.51), abs=1e-4)


@pytest.mark.parametrize(
    ("preset", "rpm", "mains_hz"),
    [
        ("Six-cylinder truck diesel", 1200, 50),  # the engine's own, weak, order 2.5 lies there too
        ("Four-cylinder petrol car", 1500, 60),
        ("Six-cylinder truck diesel", (900, 1800), 60),
    ],
)
def test_hum_is_found_beside_an_engine(simulated, preset, rpm, mains_hz):
    def hum(values):
        return values + values.std() * np.sin(2 * np.pi * (mains_hz + 0.03) * np.arange(len(values)) / 25_600)

    (finding,) = check_record(changed(simulated(preset, rpm), "vibration", hum))
    assert (finding.kind, finding.channel) == ("mains_hum", "vibration")
    assert finding.values["share"] == pytest.approx(1 / 3, abs=0.02)
    assert f"{mains_hz} Hz line holds" in finding.message


@pytest.mark.parametrize("kind", ["rich", "spark-retard"])
def test_no_second_of_a_real_four_at_1500_rpm_is_hum(real_data, kind):
    (sound,) = read_record(real_data / "mixture-spark" / kind / "1500rpm.flac").channels
    rate = int(sound.rate_hz)
    seconds = [sound.read()[start : start + rate] for start in range(0, len(sound) - rate, rate)]
    assert len(seconds) > 5
    assert not any(detect_hum(replace(sound, samples=one, scale=1.0)) for one in seconds)


def test_even_firing_at_a_mains_frequency_is_not_hum(bare):
    def lines(*amplitudes):
        return 0.3 * noise() + sum(a * np.sin(2 * np.pi * 60 * n * TIME) for n, a in enumerate(amplitudes, 1))

    assert kinds(bare(lines(1, 0.5, 0.3))) == []
    assert kinds(bare(lines(1, 0, 0.3))) == ["mains_hum"]


@pytest.mark.parametrize("keys", [("wheel",), ("encoder", "index"), ("pressure",), ("vibration", "sound")])
@pytest.mark.parametrize("factor", [0.4, 2.5])
def test_a_wrong_rate_puts_the_engine_out_of_its_range(simulated, keys, factor):
    record = replace(simulated(), channels=tuple(map(simulated().channel, keys)))
    rate = [finding for finding in check_record(at_rate(record, factor)) if finding.kind == "rate"]
    assert len(rate) == 1
    assert float(rate[0].message.split("about ")[1].split()[0].replace(",", "")) == pytest.approx(
        1200 * factor, 0.01
    )


def test_a_real_car_whose_header_halves_the_rate_is_caught(real_data):
    record = read_record(
        real_data / "misfire-cars/misfire/car1_1.flac", real_data / "misfire-cars/four-cylinder.toml"
    )
    assert kinds(at_rate(record, 0.5)) == ["rate"]


def test_the_readers_notes_are_findings(bare):
    (finding,) = check_record(
        replace(bare(noise()), reader_notes=(Note("cut_short", {"found": 9, "declared": None}),))
    )
    assert (finding.kind, finding.message) == ("cut_short", "The file is cut short: it holds 9 samples.")
    assert Finding("file", None, finding.message).kind == "cut_short"  # as version 0.1.0 stored it


def test_memory_does_not_grow_with_the_record_and_the_check_can_be_cancelled():
    block = noise(2 * SLICE + 1)

    class Long:
        def __len__(self):
            return 100 * SLICE

        def __getitem__(self, index):
            start, stop, _ = index.indices(len(self))
            return block[start % SLICE :][: stop - start].copy()

    def cancel(fraction, message):
        if fraction > 0.5:
            raise Cancelled

    record = Record("long", (Channel("vibration", Long(), RATE),))
    tracemalloc.start()
    assert check_record(record) == []
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10 * SLICE * block.itemsize
    with pytest.raises(Cancelled):
        check_record(record, cancel)


def test_a_finding_is_stored_as_json_and_one_stored_without_values_keeps_its_sentence(bare):
    (finding,) = check_record(bare(np.full(1000, 2.5)))
    assert (finding.kind, finding.severity, finding.values["level"]) == ("dead", "error", 2.5)
    assert Finding(**json.loads(json.dumps(asdict(finding)))) == finding
    earlier = {"kind": "dead", "channel": "a", "message": "It is dead.", "start_s": 0.0, "stop_s": 1.0}
    assert Finding(**earlier).message == "It is dead."
