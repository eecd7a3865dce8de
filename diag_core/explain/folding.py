"""A map over a log-mel's frames, folded into crank angle."""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from diag_core.explain.methods import Map
from diag_core.signals.cycles import Cycles
from diag_core.signals.mel import log_mel

BINS = 24
FEWEST_WINDOWS = 3


@dataclass(frozen=True, eq=False)
class Folded:
    cycles: Cycles
    angle_deg: np.ndarray
    """(bin,): each one's middle."""
    level_db: np.ndarray
    values: np.ndarray
    """Both (band, bin): the mean of the frames whose centres lie in each bin."""
    blur_deg: float
    """The width at half height of a frame's taper."""

    @property
    def peak_deg(self) -> float:
        return float(self.angle_deg[self.values.sum(axis=0).argmax()])

    @property
    def contrast(self) -> float:
        """The highest bin over the mean one."""
        by_angle = self.values.sum(axis=0)
        return float(by_angle.max() / by_angle.mean())


def fold(found: Map, cycles: Cycles) -> Folded | None:
    """The sensor that holds most of the map; None if it is empty, or has too few frames within whole cycles.

    Occlusion has no frames, so each band's share goes to its frames in proportion to their power. A
    recurrent network favours a window's ends at whatever angle they lie, so a map is divided by its mean by frame.
    """
    case, mel, cycle_deg = found.case, found.case.spec.mel, cycles.engine.cycle_deg
    sensor = found.profile.sum(axis=(0, 2)).argmax()
    channel, values = case.channels[sensor], found.values[:, sensor]
    level_db = log_mel(case.windows.signals[found.index, sensor], mel)
    if values.shape[2] == 1:
        values = values * softmax(level_db * np.log(10) / 10, axis=2)
    elif len(values) >= FEWEST_WINDOWS:
        values = values / (values.mean(axis=(0, 1)) + 1e-30)
    frames_s = np.arange(values.shape[2]) * mel.hop / mel.rate_hz
    time_s = case.windows.start_s[found.index, None] + frames_s + channel.start_s - channel.delay_s
    number, angle_deg = np.divmod(cycles.track.angle_at(time_s), cycle_deg)
    inside = (angle_deg * BINS // cycle_deg)[..., None] == np.arange(BINS)
    inside &= np.isin(number, cycles.numbers)[..., None]
    counts = inside.sum(axis=(0, 1))
    if (filled := counts > 0).sum() < 3 or found.empty:
        return None
    middles_deg = (np.arange(BINS) + 0.5) * cycle_deg / BINS

    def folded(image: np.ndarray) -> np.ndarray:
        """A speed in step with the frames leaves bins empty, which their neighbours fill."""
        means = (image @ inside[..., filled].astype(np.float32)).sum(axis=0) / counts[filled]
        return np.array([np.interp(middles_deg, middles_deg[filled], row, period=cycle_deg) for row in means])

    blur_deg = 6 * cycles.mean_rpm * mel.fft_size / 2 / mel.rate_hz
    return Folded(cycles, middles_deg, folded(level_db), folded(values), blur_deg)
