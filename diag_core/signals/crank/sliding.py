"""Short sliding windows in plain NumPy, so that aligning a small file does not wait for SciPy to load."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


def _shifted(values: np.ndarray, width: int) -> np.ndarray:
    """(width, n): each value's neighbours, mirrored at the ends. ``width`` is odd."""
    return sliding_window_view(np.pad(values, width // 2, mode="reflect"), len(values))


def sliding_max(values: np.ndarray, width: int) -> np.ndarray:
    return _shifted(values, width).max(axis=0)


def sliding_mean(values: np.ndarray, width: int) -> np.ndarray:
    return _shifted(values, width).mean(axis=0)


def sliding_median(values: np.ndarray, width: int) -> np.ndarray:
    """By a sorting network, which for a few neighbours is many times faster than `np.median`."""
    rows = list(_shifted(values, width))
    for last in range(width - 1, width // 2 - 1, -1):
        for row in range(last):
            rows[row : row + 2] = np.minimum(rows[row], rows[row + 1]), np.maximum(rows[row], rows[row + 1])
    return rows[width // 2]
