"""What `measure` is timed against: IMEP, CA50 and knock with NumPy and SciPy alone, for the test bench's records."""

import sys
from pathlib import Path

import numpy as np
from scipy import signal


def plain_script(folder: Path) -> list[tuple[float, float, float]]:
    """IMEP, CA50 and knock of each record, as an engineer would write it with NumPy and SciPy."""
    angle_deg, results = np.arange(0, 720, 0.5), []
    theta = np.radians(angle_deg)
    volume = 1 / 9 + (1 - np.cos(theta)) / 2 + 2 - np.sqrt(4 - np.sin(theta) ** 2 / 4)
    slope, fit, burn = np.gradient(volume), slice(520, 640), slice(620, 940)
    high_pass = signal.butter(4, 4000, "high", fs=18_000, output="sos")
    for path in sorted(folder.glob("data/*.txt")):
        samples = np.loadtxt(path)
        samples = samples[: len(samples) // len(volume) * len(volume)]
        ringing = signal.sosfiltfilt(high_pass, samples)
        pressure, ringing = (each.reshape(-1, len(volume)) for each in (samples - ringing, ringing))
        pressure -= np.polyfit(volume[fit] ** -1.33, pressure[:, fit].T, 1)[1][:, None]
        heat = (1.33 * pressure * slope + volume * np.gradient(pressure, axis=1))[:, burn].cumsum(axis=1)
        ca50_deg = angle_deg[burn][np.argmax(heat > heat.max(axis=1, keepdims=True) / 2, axis=1)]
        knock_bar = np.abs(ringing[:, 690:840]).max(axis=1)
        results.append(((pressure @ slope).mean(), ca50_deg.mean(), knock_bar.mean()))
    return results


if __name__ == "__main__":
    print(plain_script(Path(sys.argv[1])))
