"""Small operations on arrays that several analyses share."""

import numpy as np

MAD_TO_SD = 1.4826


def robust_sd(deviations: np.ndarray) -> float:
    """The standard deviation of the Gaussian noise that has the same median absolute deviation."""
    return MAD_TO_SD * float(np.median(np.abs(deviations)))


def block_means(samples: np.ndarray, size: int, dtype: type | None = None) -> np.ndarray:
    """The mean of each whole block of ``size`` samples."""
    return samples[: len(samples) // size * size].reshape(-1, size).mean(axis=1, dtype=dtype)


def true_runs(mask: np.ndarray) -> np.ndarray:
    """(run, 2): where each run of True starts, and the place after its end."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)
