from dataclasses import replace
from hashlib import sha256

import av
import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import resample_poly

from diag_core.engine import parse_rig
from diag_core.quality.fingerprints import (
    find_known,
    find_overlaps,
    fingerprint,
    overlap_groups,
    same_recording,
)
from diag_core.quality.scanning import SLICE
from diag_core.records import read_record, with_rig
from diag_core.simulation import simulate
from diag_core.simulation.campaigns import plan_campaign


def noise(length, seed=0):
    return np.random.default_rng(seed).standard_normal(length).astype(np.float32)


@given(shift=st.integers(1, 11_000), gain=st.floats(0.01, 100), offset=st.floats(-1, 1))
def test_slices_overlap_at_any_shift_gain_and_offset(bare, shift, gain, offset):
    signal = noise(48_000)
    records = [signal[:16_000], signal[32_000:], gain * signal[shift : shift + 16_000] + offset]
    (overlap,) = find_overlaps([bare(samples) for samples in records])
    assert (overlap.first, overlap.second, overlap.duplicate) == (0, 2, False)
    assert abs(overlap.share - (1 - shift / 16_000)) < 0.15


def test_a_chain_of_slices_is_one_group_and_consecutive_clips_are_not(bare):
    signal = noise(160_000)
    chain = [bare(signal[start : start + 16_000]) for start in range(0, 64_000, 8000)]
    clips = [bare(signal[start : start + 16_000]) for start in range(80_000, 160_000, 16_000)]
    assert overlap_groups(chain + clips) == [0] * 8 + [1, 2, 3, 4, 5]


def test_a_clip_is_found_in_a_long_record_from_stored_fingerprints(bare):
    signal = noise(3 * SLICE)
    prints = [
        fingerprint(bare(part), dense=True)
        for part in (signal, noise(9000, 1), signal[SLICE - 4000 : SLICE + 4000])
    ]
    assert overlap_groups(prints) == [0, 1, 0]
    assert len(prints[0]) < signal.nbytes / 100 * 1.25  # the band has a quarter of the rate


def test_real_sound_saved_again_in_another_format_and_gain(real_data, tmp_path):
    path = real_data / "misfire-cars/healthy/car1_1.flac"
    sound, rate = soundfile.read(path)
    soundfile.write(tmp_path / "quiet.wav", 0.1 * sound[5001:21_001], rate, "PCM_16")
    np.savetxt(tmp_path / "text.csv", 9.81 * sound[100_003:116_003], "%.4f")
    soundfile.write(tmp_path / "copy.wav", 2 * sound, rate, "FLOAT")
    records = [
        read_record(p) for p in (path, tmp_path / "quiet.wav", tmp_path / "text.csv", tmp_path / "copy.wav")
    ]
    assert overlap_groups(records) == [0, 0, 0, 0]
    assert [overlap.duplicate for overlap in find_overlaps([records[0], records[3]])] == [True]


def test_the_two_real_slices_that_are_one_signal(real_data):
    records = [read_record(real_data / f"formats/mat-slices/L({n}).mat") for n in (7, 12, 13)]
    assert [(o.first, o.second, o.duplicate) for o in find_overlaps(records)] == [(0, 1, True)]


def test_separate_real_recordings_stay_apart(real_data):
    paths = [
        *real_data.glob("mi*/*/*.flac"),
        *real_data.glob("gx200/*.txt"),
        *real_data.glob("yanmar-diesel/*.txt"),
    ]
    assert overlap_groups([read_record(path) for path in paths]) == list(range(47))


def test_acquisitions_at_one_speed_stay_apart_even_with_the_same_crank_channels(simulated):
    first, second = simulated(), simulated(seed=1)
    shared = [
        a if a.role in ("crank", "cam") else b for a, b in zip(first.channels, second.channels, strict=True)
    ]
    assert overlap_groups([first, replace(second, channels=tuple(shared)), first]) == [0, 1, 0]


def test_silence_pulses_and_a_tone_join_nothing(bare):
    time = np.arange(32_000) / 16_000
    pulses = 5.0 * ((600 * time + 20 * time**2) % 1 < 0.5)
    tone = np.sin(2 * np.pi * 1234.5 * time)
    records = [bare(np.zeros(32_000)), bare(np.zeros(32_000))]
    records += [bare(np.append(np.zeros(16_000), noise(16_000, seed)), pulses) for seed in range(3)]
    records += [bare(tone + 0.01 * noise(32_000, seed)) for seed in range(3, 9)]
    assert overlap_groups(records) == list(range(len(records)))


def test_short_duplicates_and_no_records(bare):
    assert overlap_groups([bare(noise(400)), bare(noise(400, 1)), bare(3 * noise(400))]) == [0, 1, 0]
    assert overlap_groups([]) == []


def test_many_copies_make_a_chain_of_pairs_not_every_pair(bare):
    assert len(find_overlaps([fingerprint(bare(noise(16_000)))] * 500)) == 499


def test_records_too_long_to_keep_every_mark_still_overlap(bare, monkeypatch):
    monkeypatch.setattr("diag_core.quality.fingerprints.DENSE_MARKS", 500)
    signal = noise(3 * SLICE)
    parts = signal[: 2 * SLICE], signal[SLICE + 1000 :], signal[50_000:80_000], noise(2 * SLICE, 1)
    prints = [fingerprint(bare(part), dense=True) for part in parts]
    assert overlap_groups(prints) == [0, 0, 0, 1]
    assert len(prints[0]) <= 2 * 16 * 501  # two views


def saved(sound, rate_hz, path):
    """The record of ``sound`` after it is written in the format of ``path``."""
    sound = (0.5 * sound / np.abs(sound).max()).astype(np.float32)
    if path.suffix == ".m4a":
        with av.open(path, "w") as file:
            stream = file.add_stream("aac", rate=rate_hz, layout="mono")
            frame = av.AudioFrame.from_ndarray(sound[None], format="fltp", layout="mono")
            frame.sample_rate = rate_hz
            file.mux([*stream.encode(frame), *stream.encode()])
    else:
        soundfile.write(path, sound, rate_hz)
    return read_record(path)


@pytest.fixture(scope="module")
def real_prints(real_data):
    paths = sorted(real_data.glob("mi*/*/*.flac"))
    return paths, [fingerprint(read_record(path)) for path in paths]


@pytest.mark.parametrize(
    ("suffix", "rate_hz"), [(".wav", 4000), (".mp3", 22_050), (".ogg", 16_000), (".m4a", 48_000)]
)
def test_a_trimmed_resampled_and_coded_copy_is_known_as_its_original(real_prints, tmp_path, suffix, rate_hz):
    paths, known = real_prints
    chosen, copies = [0, 20, 33], []
    for index in chosen:
        sound, rate = soundfile.read(paths[index])
        trimmed = resample_poly(sound[round(0.15 * rate) + 1 : 4 * rate], rate_hz, rate)
        copies.append(fingerprint(saved(trimmed, rate_hz, tmp_path / f"{index}{suffix}")))
    assert find_known(copies, known) == chosen
    assert find_known(copies, [one for index, one in enumerate(known) if index not in chosen]) == [None] * 3


def test_the_demos_acquisitions_of_one_class_and_load_are_told_apart(bare):
    planned = plan_campaign("demo", acquisitions=3, loads=[50])[:3]
    records = [simulate(one.scenario).record for one in planned]
    (vibration,) = records[1].with_role("vibration")
    copy = bare(resample_poly(vibration.read(7001), 8000, int(vibration.rate_hz)), rate_hz=8000)
    assert overlap_groups([fingerprint(record) for record in [*records, copy]]) == [0, 1, 2, 1]


def test_another_rig_does_not_hide_a_recording(bare):
    record = bare(noise(32_000), noise(32_000, 1))
    engine = "[engine]\ncylinders = 1\n"
    first = parse_rig(f'{engine}[[channel]]\ncolumn = 1\nrole = "sound"')
    second = parse_rig(f'rate_hz = 25600\n{engine}[[channel]]\ncolumn = 2\nrole = "vibration"\nscale = 9.81')
    assert same_recording(fingerprint(with_rig(record, first)), fingerprint(with_rig(record, second)))


def test_a_compact_fingerprint_is_bounded_and_knows_a_tenth_of_its_record(bare):
    signal = noise(4 * SLICE)
    compact = fingerprint(bare(signal))
    assert len(compact) < 6500
    assert same_recording(compact, fingerprint(bare(signal[SLICE + 1 :][: len(signal) // 10])))


def test_the_stored_format_is_that_of_earlier_workspaces(bare):
    stored = fingerprint(bare(noise(4000), rate_hz=None), dense=True)
    assert sha256(stored).hexdigest()[:16] == "0d45b4cb374fcae0"
