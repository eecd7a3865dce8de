"""Angle error against the simulator's truth, and the speed of alignment beside SciPy and NumPy.

python -m benchmarks.alignment

All records are simulated.
"""

from dataclasses import replace

import numpy as np
from scipy.signal import resample_poly

from benchmarks.timing import print_table, side_by_side
from diag_core.engine import PRESETS, ChannelSpec, wrap_deg
from diag_core.records import Channel, Record
from diag_core.signals import POINTS, align
from diag_core.simulation import Scenario, Simulation, simulate

REFERENCES = {
    "Encoder": (("encoder", "index", "pressure"), "0.05°, 0.2°"),
    "60-2 wheel": (("wheel", "pressure"), "0.1°, 1°"),
    "Once a revolution": (("index", "pressure"), "0.4°, 0.5°"),
    "Cam": (("cam",), "-"),
    "Pressure alone": (("pressure",), "-"),
}
ENGINES = ("Six-cylinder truck diesel", "Four-cylinder petrol car", "Single-cylinder petrol")
SECONDS = 30
TONES_HZ = (900.0, 3100.0, 7700.0, 12_300.0)


def only(record: Record, *keys: str) -> Record:
    return replace(record, channels=tuple(record.channel(key) for key in keys))


def accuracy_rows(name: str) -> list[list[str]]:
    """A row for each reference, on an 8 s run-up from 900 to 1800 rpm."""
    keys = tuple({key: None for keys, _ in REFERENCES.values() for key in keys})
    run = simulate(Scenario(engine=PRESETS[name], rpm=(900, 1800), seconds=8, channels=keys))
    whole = np.diff(np.ceil(run.truth.angle_at(np.array([0.0, 8.0])) / 720))[0] - 1
    rows = []
    for reference, (keys, target) in REFERENCES.items():
        cycles = align(only(run.record, *keys))
        error = run.truth.angle_at(cycles.times()) - cycles.angle_deg
        error = wrap_deg(error - error[0, 0], 720) + wrap_deg(error[0, 0], 720)
        offset = f"{error.mean():+.2f}°" if cycles.absolute else "relative"
        rows.append([name, reference, f"{error.std():.3f}°", offset, target, f"{len(cycles)} of {whole:.0f}"])
    return rows


def tones(time_s: np.ndarray, n: int) -> np.ndarray:
    """Channel ``n`` of a signal that is known at every instant, so that both methods' errors are."""
    return np.sum([np.sin(2 * np.pi * hz * time_s + n) for hz in TONES_HZ], axis=0)


def by_scipy(record: Record, keys: list[str]) -> tuple[np.ndarray, list[np.ndarray]]:
    """The times of the cycles' angles, and each channel there, as a script would find them."""

    def rises_s(key: str) -> np.ndarray:
        centred = record.channel(key).read() - 2.5
        before = np.flatnonzero((centred[:-1] < 0) & (centred[1:] >= 0))
        return (before + centred[before] / (centred[before] - centred[before + 1])) / rate_hz

    rate_hz = record.channel("encoder").require_rate_hz()
    lines_s = rises_s("encoder")
    lines_s = lines_s[np.abs(lines_s - rises_s("index")[0]).argmin() :]
    angle_deg = np.arange((len(lines_s) - 1) // 720 * POINTS) * 720 / POINTS
    time_s = np.interp(angle_deg, np.arange(len(lines_s)), lines_s)
    fine_s = np.arange(4 * len(record.channel("encoder"))) / (4 * rate_hz)
    return time_s, [np.interp(time_s, fine_s, resample_poly(record.channel(k).read(), 4, 1)) for k in keys]


def speed_rows(run: Simulation) -> list[list[str]]:
    encoder, index = run.record.channel("encoder"), run.record.channel("index")
    time_s = np.arange(len(encoder)) / encoder.require_rate_hz()
    keys = [f"sensor_{n}" for n in range(4)]
    sensors = [
        Channel(
            key,
            tones(time_s, n).astype(np.float32),
            encoder.rate_hz,
            spec=ChannelSpec(name=key, role="vibration"),
        )
        for n, key in enumerate(keys)
    ]
    record = replace(run.record, channels=(encoder, index, *sensors))

    def ours() -> list[np.ndarray]:
        cycles = align(record)
        return [cycles.values(key) for key in keys]

    def error(time_s: np.ndarray, values: list[np.ndarray]) -> str:
        """Against the signal at the true time of each angle, apart from the constant offset."""
        turned_deg = np.arange(time_s.size) * 720 / POINTS
        offset_deg = np.mean(run.truth.angle_at(time_s.ravel()) - turned_deg)
        true = tones(run.truth.time_at(turned_deg + offset_deg), 0)
        return f"{np.std(values[0].ravel() - true) / np.std(true):.2%}"

    ours_s, scipy_s = side_by_side(ours, lambda: by_scipy(record, keys))
    return [
        ["Encoder, four channels", "Crankscope", f"{ours_s:.3f}", error(align(record).times(), ours())],
        ["", "resample_poly by 4, np.interp", f"{scipy_s:.3f}", error(*by_scipy(record, keys))],
        ["", "ratio (target: at least 2)", f"{scipy_s / ours_s:.1f}", ""],
    ]


def main() -> None:
    header = ("Simulated engine", "Reference", "RMS error", "Offset", "Target", "Cycles kept")
    print_table(header, (row for name in ENGINES for row in accuracy_rows(name)))
    print()
    run = simulate(Scenario(rpm=1500, seconds=SECONDS, channels=("encoder", "index")))
    print_table((f"{SECONDS} s at 51.2 kHz", "Method", "Seconds", "RMS error of the signal"), speed_rows(run))


if __name__ == "__main__":
    main()
