"""One direction of a GRU over all frames, forward and back. Arrays are (sample, frame, unit).

The width is a multiple of `LANES`. Gates lie side by side in PyTorch's order: reset, update, new.
"""

from typing import Any

import numpy as np

from diag_core.models.fused.cpu.vectors import LANES, add_products, kernel, load, splat, store


@kernel
def _tanh(value: Any) -> Any:
    """From exp(2x) - 1: a series for a 64th of the argument, doubled six times."""
    y = (0 - max(0 - max(value, -9), -9)) * (1 / 32)
    e = y * (1 + y * (1 / 2 + y * (1 / 6 + y * (1 / 24 + y * (1 / 120 + y * (1 / 720))))))
    for _ in range(6):
        e *= e + 2
    return e / (e + 2)


@kernel
def _add_product(rows: np.ndarray, frame: int, panels: np.ndarray, out: np.ndarray) -> None:
    """``out[0] += rows[:, frame] @ matrix``, where ``panels`` holds the matrix `LANES` columns at a time."""
    last = rows.shape[0] - 1
    for panel in range(panels.shape[0]):
        for a in range(0, last + 1, 8):
            b, c, d, e = min(a + 1, last), min(a + 2, last), min(a + 3, last), min(a + 4, last)
            f, g, h, zero = min(a + 5, last), min(a + 6, last), min(a + 7, last), splat(0)
            sums = (zero, zero, zero, zero, zero, zero, zero, zero)
            for k in range(panels.shape[1]):
                four = rows[a, frame, k], rows[b, frame, k], rows[c, frame, k], rows[d, frame, k]
                more = rows[e, frame, k], rows[f, frame, k], rows[g, frame, k], rows[h, frame, k]
                sums = add_products(sums, four + more, load(panels, panel, k, 0))
            for n in range(min(8, last + 1 - a)):
                store(out, 0, a + n, panel * LANES, load(out, 0, a + n, panel * LANES) + sums[n])


@kernel
def forward(
    given: np.ndarray,
    panels: np.ndarray,
    bias: np.ndarray,
    order: np.ndarray,
    state: np.ndarray,
    hidden: np.ndarray,
    states: np.ndarray,
    gates: np.ndarray,
) -> None:
    """Take ``state`` (1, sample, unit) through the frames in ``order``. ``hidden`` (1, sample, 3 units) is scratch.

    ``states`` gets the state before each frame, and ``gates`` the three gates and the state's part of the new one.
    """
    width = state.shape[2]
    for step in range(len(order)):
        frame = order[step]
        for sample in range(len(given)):
            for at in range(0, width, LANES):
                store(states, sample, frame, at, load(state, 0, sample, at))
            for at in range(0, 3 * width, LANES):
                store(hidden, 0, sample, at, load(bias, 0, 0, at))
        _add_product(states, frame, panels, hidden)
        for sample in range(len(given)):
            for at in range(0, 2 * width, LANES):
                logit = load(given, sample, frame, at) + load(hidden, 0, sample, at)
                store(gates, sample, frame, at, 0.5 + 0.5 * _tanh(0.5 * logit))
            for at in range(0, width, LANES):
                recalled = load(hidden, 0, sample, 2 * width + at)
                new = _tanh(
                    load(given, sample, frame, 2 * width + at) + load(gates, sample, frame, at) * recalled
                )
                store(gates, sample, frame, 2 * width + at, new)
                store(gates, sample, frame, 3 * width + at, recalled)
                store(
                    state,
                    0,
                    sample,
                    at,
                    new + load(gates, sample, frame, width + at) * (load(state, 0, sample, at) - new),
                )


@kernel
def backward(
    states: np.ndarray,
    gates: np.ndarray,
    panels: np.ndarray,
    order: np.ndarray,
    slope: np.ndarray,
    of_given: np.ndarray,
    of_hidden: np.ndarray,
) -> None:
    """The gradients of the input's and the state's part of every gate, from ``slope``, that of the last state."""
    width = slope.shape[2]
    for step in range(len(order)):
        frame = order[len(order) - 1 - step]
        for sample in range(len(states)):
            for at in range(0, width, LANES):
                reset, update = load(gates, sample, frame, at), load(gates, sample, frame, width + at)
                new, recalled = (
                    load(gates, sample, frame, 2 * width + at),
                    load(gates, sample, frame, 3 * width + at),
                )
                of_state = load(slope, 0, sample, at)
                of_new = of_state * (1 - update) * (1 - new * new)
                of_reset = of_new * recalled * reset * (1 - reset)
                of_update = of_state * (load(states, sample, frame, at) - new) * update * (1 - update)
                store(of_given, sample, frame, at, of_reset)
                store(of_given, sample, frame, width + at, of_update)
                store(of_given, sample, frame, 2 * width + at, of_new)
                store(of_hidden, sample, frame, at, of_reset)
                store(of_hidden, sample, frame, width + at, of_update)
                store(of_hidden, sample, frame, 2 * width + at, of_new * reset)
                store(slope, 0, sample, at, of_state * update)
        _add_product(of_hidden, frame, panels, slope)
