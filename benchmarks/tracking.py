"""Crank angle from vibration or sound alone: accuracy and speed.

python -m benchmarks.tracking [FOLDER]    FOLDER holds the real recordings, if they are at hand
"""

import csv
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from scipy import ndimage, signal

from benchmarks import engine_sounds as sounds
from benchmarks.timing import print_table, side_by_side
from diag_core.engine import PRESETS, Engine, wrap_deg
from diag_core.errors import CrankscopeError
from diag_core.records import Channel, Record, read_record
from diag_core.signals import AngleTrack, Cycles, align
from diag_core.signals.tacholess import follow_engine, track_tacholess
from diag_core.simulation import Faults, Scenario, simulate

CAR = Engine(cylinders=4, rpm_range=(700, 6000))
SEEDS = range(100, 105)
RUN_UPS = {
    "Six-cylinder truck diesel": ((900, 1800), ()),
    "Six-cylinder truck diesel, one cylinder dead": ((900, 1800), (1,)),
    "Four-cylinder petrol car": ((900, 1800), ()),
    "V8 petrol": ((900, 1800), ()),
    "Single-cylinder petrol": ((900, 1800), ()),
    "Single-cylinder petrol, at its working speed": ((2400, 3600), ()),
}
ROOMS = {"damped cell": (0.3, 0), "live cell": (0.5, -5), "hall": (0.8, -8), "screened": (0.3, -10)}
"""The reverberation time in seconds, and the direct sound's level against the echoes in dB."""
SURGES = ((0.03, 1), (0.04, 2), (0.03, 3), (0.06, 2))
"""The depth and the rate in hertz."""
LISTENERS: dict[str, Callable[..., sounds.Run]] = {
    "engine bay": partial(sounds.engine_sound, clatter=1),
    "phone in wind": lambda profile, seed: on_phone(sounds.engine_sound(profile, seed=seed, noise=1, wind=2)),
    "cabin": sounds.cabin_sound,
}


def angle_error_deg(cycles: Cycles, true_angle_at: Callable[[np.ndarray], np.ndarray]) -> float:
    """The RMS error over the kept cycles, less its constant offset."""
    error = true_angle_at(cycles.times()[:, ::16]) - cycles.angle_deg[::16]
    return float(np.std(wrap_deg(error - error[0, 0], cycles.engine.cycle_deg)))


def speed_errors(track: AngleTrack, run: sounds.Run) -> np.ndarray:
    """The relative error of the speed over each tenth of a second; infinite where that touches a gap."""
    step = sounds.RATE_HZ // 10
    time_s = np.arange(len(run.angle_deg))[::step] / sounds.RATE_HZ
    errors = np.abs(np.diff(track.angle_at(time_s)) / np.diff(run.angle_deg[::step]) - 1)
    for gap in track.gaps:
        errors[(time_s[1:] > gap.start_s) & (time_s[:-1] < gap.stop_s)] = np.inf
    return errors


def firing_rpm(record: Record) -> float:
    """The speed of a steady record from its firing lines, found without the tracker.

    In each second it is the one in the rig's range whose first four firing lines are loudest, in the
    waveform's and the envelope's spectra together. Seconds far from the median are left out of the mean.
    """
    channel, engine = record.channels[0], record.engine
    samples, rate = channel.read(), int(channel.require_rate_hz())
    high = signal.sosfilt(signal.butter(4, 1500, "high", fs=rate, output="sos"), samples)
    slow = signal.resample_poly(np.array([samples, np.abs(high)]), 1000, rate, axis=1)
    power = signal.spectrogram(slow, 1000, "hann", 1000, 750, nfft=20_000)[2]
    level = np.log(power).sum(axis=0)
    level -= ndimage.uniform_filter1d(level, 400, axis=0)
    rpm = np.arange(*engine.rpm_range or (500, 3500))
    firing = rpm * 6 * engine.cylinders / engine.cycle_deg * 20
    found = rpm[sum(level[np.rint(n * firing).astype(int)] for n in (1, 2, 3, 4)).argmax(axis=0)]
    middle = np.quantile(found, 0.5, method="nearest")
    return float(found[np.abs(found / middle - 1) < 0.1].mean())


def track_error_deg(track: AngleTrack, time_s: np.ndarray, true_deg: np.ndarray) -> tuple[float, float]:
    """The RMS error outside the gaps, less its constant offset, and the share of ``time_s`` outside them."""
    kept = (time_s > track.time_s[0] + 0.2) & (time_s < track.time_s[-1] - 0.2)
    inside = kept.sum()
    for gap in track.gaps:
        kept &= (time_s < gap.start_s) | (time_s > gap.stop_s)
    error = (track.angle_at(time_s) - true_deg)[kept]
    return float(np.std(wrap_deg(error - error[len(error) // 2], 720))), float(kept.sum() / inside)


def room_error_deg(seed: int, reverberation_s: float, direct_db: float) -> float:
    """Of a six-cylinder engine that runs up from 900 to 1800 rpm in 8 s."""
    run = sounds.room_sound(((0, 900), (8, 1800)), seed, 6, reverberation_s, direct_db)
    track = track_tacholess(Channel("sound", run.samples, sounds.RATE_HZ), Engine(cylinders=6))
    return track_error_deg(track, np.arange(len(run.samples))[::80] / sounds.RATE_HZ, run.angle_deg[::80])[0]


def rooms() -> Iterator[list[object]]:
    for name, room in ROOMS.items():
        errors = [room_error_deg(seed, *room) for seed in SEEDS]
        yield [name, *room, f"{np.median(errors):.1f}°", f"{max(errors):.1f}°"]


def surge_error_deg(channel: Channel, engine: Engine, depth: float, surge_hz: float) -> tuple[float, float]:
    """`track_error_deg` with no rig for a recording that is made to surge, against the original's track."""
    rate_hz = channel.require_rate_hz()
    samples, original_s = sounds.surging(channel.read(), rate_hz, depth, surge_hz)
    true_deg = track_tacholess(channel, engine).angle_at(original_s[::80])
    try:
        track = track_tacholess(Channel("sound", samples, rate_hz))
    except CrankscopeError:
        return np.inf, 0.0
    return track_error_deg(track, np.arange(len(samples))[::80] / rate_hz, true_deg)


def surges(data: Path) -> Iterator[list[object]]:
    """Eight seconds of the first healthy and the first misfiring recording of each car."""
    records = [record for record in _records(data / "misfire-cars") if record.name.endswith("_1.flac")]
    sounds_8s = [replace(r.channels[0], samples=r.channels[0].read(0, 8 * sounds.RATE_HZ)) for r in records]
    for depth, surge_hz in SURGES:
        pairs = zip(sounds_8s, records, strict=True)
        errors, kept = np.transpose([surge_error_deg(s, r.engine, depth, surge_hz) for s, r in pairs])
        yield [
            f"±{depth:.0%} at {surge_hz} Hz",
            f"{np.median(errors):.1f}°",
            f"{errors.max():.1f}°",
            f"{kept.min():.0%}",
        ]


def _tally(cases: list[tuple[list[Channel], Engine | None, float]], tolerance: float) -> list[int]:
    """How many speeds are right, a question, refused and wrong."""
    counts = [0, 0, 0, 0]
    for channels, engine, rpm in cases:
        try:
            found = follow_engine(channels, engine)
            counts[1 if found.rival_rpm else 0 if abs(found.rpm / rpm - 1) < tolerance else 3] += 1
        except CrankscopeError:
            counts[2] += 1
    return counts


def without_a_range(data: Path) -> Iterator[list[object]]:
    """The idling cars' speeds are model-labelled, from their middle 16 s, so they are allowed a fifth."""
    for folder in ("misfire-cars", "mixture-spark"):
        cases = [([replace(r.channels[0], spec=None)], None, firing_rpm(r)) for r in _records(data / folder)]
        yield [folder, "no rig", *_tally(list(cases), 0.02)]
    with (data / "idling-cars/estimates.csv").open() as estimates:
        rows = [row for row in list(csv.reader(estimates))[1:] if row[1]]
    idling = [
        (list(read_record(data / "idling-cars" / row[0]).channels), None, float(row[1])) for row in rows
    ]
    yield ["idling-cars", "no rig", *_tally(list(idling), 0.2)]
    for path in sorted((data / "five-sensors").glob("*.csv")):
        columns = np.loadtxt(path, delimiter=",", skiprows=1, encoding="utf-8").T[:5]
        sensors = [Channel(f"sensor {n}", column, 10_000) for n, column in enumerate(columns)]
        hints = (None, Engine(cylinders=4), Engine(cylinders=6))
        for name, groups in {"together": [sensors], "one by one": [[sensor] for sensor in sensors]}.items():
            five = [(group, hint, float(path.stem)) for group in groups for hint in hints]
            yield [f"five-sensors {path.stem}, {name}", "none, a four, a six", *_tally(five, 0.02)]


def on_phone(run: sounds.Run) -> sounds.Run:
    return replace(run, samples=sounds.compressed(run.samples))


def run_ups() -> Iterator[list[object]]:
    for name, (rpm, misfiring) in RUN_UPS.items():
        engine = PRESETS[name.split(",")[0]].model_copy(update={"rpm_range": None})
        scenario = Scenario(
            engine=engine, rpm=rpm, seconds=8, faults=Faults(misfiring=misfiring), channels=()
        )
        cells, kept = [], []
        for role in ("vibration", "sound"):
            runs = [simulate(replace(scenario, channels=(role,), seed=seed)) for seed in SEEDS[:3]]
            aligned = [align(run.record) for run in runs]
            errors = [angle_error_deg(c, run.truth.angle_at) for c, run in zip(aligned, runs, strict=True)]
            cells.append(f"{max(errors):.2f}°")
            kept += [len(cycles) / (np.mean(rpm) * 8 / 120) for cycles in aligned]
        yield [name, f"{rpm[0]} to {rpm[1]}", *cells, f"{min(kept):.0%}"]


def cars() -> Iterator[list[object]]:
    for driving, profile in {"one pull": sounds.SWEEP, "gears": sounds.GEARS, "blips": sounds.BLIPS}.items():
        for listener, make in LISTENERS.items():
            runs = [make(profile, seed=seed) for seed in SEEDS]
            errors = np.array([_car_errors(run) for run in runs])
            kept = np.isfinite(errors)
            yield [
                driving,
                listener,
                f"{np.median(errors[kept]):.2%}",
                f"{kept.mean():.0%} ({kept.mean(axis=1).min():.0%})",
                f"{np.mean(errors < 0.01):.0%}",
                f"{np.mean(kept & (errors > 0.05)):.1%}",
            ]


def _car_errors(run: sounds.Run) -> np.ndarray:
    try:
        return speed_errors(track_tacholess(Channel("sound", run.samples, sounds.RATE_HZ), CAR), run)
    except CrankscopeError:
        return np.full((len(run.samples) - 1) // (sounds.RATE_HZ // 10), np.inf)


def real_records(data: Path) -> Iterator[list[object]]:
    for folder in (data / "misfire-cars", data / "mixture-spark"):
        aligned = [align(record) for record in _records(folder)]
        off = max(abs(cycles.mean_rpm / firing_rpm(cycles.record) - 1) for cycles in aligned)
        kept = min(np.sum(120 / cycles.rpm) / cycles.record.duration_s for cycles in aligned)
        yield [folder.name, len(aligned), f"{off:.2%}", f"{kept:.0%}"]


def short_windows(data: Path) -> Iterator[list[object]]:
    """Three windows of each real record: how many align within 7% of the whole record's speed."""
    for folder in (data / "misfire-cars", data / "mixture-spark"):
        records = [(record, firing_rpm(record)) for record in _records(folder)]
        for seconds in (1, 2):
            off = [
                abs(_window_rpm(record, start_s, seconds) / rpm - 1)
                for record, rpm in records
                for start_s in (1, 4, 7)
            ]
            yield [folder.name, seconds, np.sum(np.less(off, 0.07)), np.isnan(off).sum(), len(off)]


def _window_rpm(record: Record, start_s: float, seconds: float) -> float:
    sound = record.channels[0]
    start, stop = (int(at_s * sound.require_rate_hz()) for at_s in (start_s, start_s + seconds))
    try:
        return align(replace(record, channels=(replace(sound, samples=sound.read(start, stop)),))).mean_rpm
    except CrankscopeError:
        return np.nan


def _records(folder: Path) -> list[Record]:
    with (folder / "manifest.csv").open() as manifest:
        return [read_record(folder / row["file"], folder / row["rig"]) for row in csv.DictReader(manifest)]


def speeds() -> Iterator[list[object]]:
    for rpm_range in ((600, 2200), (700, 6000), None):
        engine = PRESETS["Six-cylinder truck diesel"].model_copy(update={"rpm_range": rpm_range})
        record = simulate(Scenario(engine=engine, rpm=(900, 1800), seconds=30, channels=("sound",))).record
        [seconds] = side_by_side(partial(align, record))
        yield [rpm_range or "none", f"{seconds:.2f}", f"{30 / seconds:.0f}"]


if __name__ == "__main__":
    print("Simulated 8 s run-ups with no rpm_range, the worst of three\n")
    print_table(["Engine", "rpm", "Vibration, RMS", "Sound, RMS", "Cycles kept"], run_ups())
    print("\nSynthetic cars with rpm_range = [700, 6000], five of each\n")
    print_table(
        ["Driving", "Heard in", "Median error", "Kept (least)", "Within 1%", "Kept, over 5% off"], cars()
    )
    print("\nSynthetic run-ups in a reverberant room, five of each\n")
    print_table(["Room", "Reverberation (s)", "Direct sound (dB)", "Median RMS", "Worst"], rooms())
    if len(sys.argv) > 1:
        print("\nReal records with no rpm_range\n")
        print_table(["Set", "Rig", "Right", "Asked", "Refused", "Wrong"], without_a_range(Path(sys.argv[1])))
        print("\nReal idles made to surge, with no rig\n")
        print_table(["Surge", "Median RMS", "Worst", "Least kept"], surges(Path(sys.argv[1])))
        print("\nReal sound\n")
        header = ["Set", "Aligned", "Furthest from the firing line", "Least kept"]
        print_table(header, real_records(Path(sys.argv[1])))
        print()
        print_table(["Set", "Window (s)", "Aligned", "Refused", "Of"], short_windows(Path(sys.argv[1])))
    print("\n30 s of simulated sound\n")
    print_table(["rpm_range", "Seconds", "Times real time"], speeds())
