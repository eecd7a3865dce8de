"""Where the mark is, and which revolutions it vouches for: those with the right count since the last."""

from dataclasses import dataclass

import numpy as np

from diag_core.signals.crank.counting import Stretch
from diag_core.signals.crank.pattern import Pattern
from diag_core.signals.crank.sliding import sliding_max

FULL = 0.8
"""The least part of its teeth that a wheel must show."""
INDEX_SLACK_DEG = 0.3


@dataclass(frozen=True)
class Span:
    """Positions of a stretch that were counted correctly, and the position of one mark."""

    first: int
    last: int
    mark: float


def wheel_spans(stretch: Stretch, pattern: Pattern) -> list[Span]:
    """The spans in which the wheel's gaps come where they are due.

    A gap that is a tooth too long has lost the tooth after it, unless the one before it comes and goes.
    """
    period, links = pattern.period, stretch.links
    padded = np.r_[np.ones(period, bool), links]
    fits = ~np.any([padded[hole : hole + len(links) + 1] for hole in np.flatnonzero(~pattern.links)], axis=0)
    marks = np.flatnonzero(fits)
    marks = marks[np.argsort(marks % period, kind="stable")]
    apart = np.diff(marks)
    chains = np.split(marks, np.flatnonzero((apart != period) & (apart != 2 * period)) + 1)
    chains = (
        [
            chain
            for chain in chains
            if len(chain) > max(1, 0.6 * (np.ptp(chain) / period + 1) + 0.1)
            and links[chain[0] : chain[-1]].mean() >= FULL * pattern.links.mean()
        ]
        if len(marks)
        else []
    )
    last_links = np.flatnonzero(pattern.links & ~np.roll(pattern.links, -1))
    scores = [len(chain) * (1 + 0.15 * padded[chain[:, None] + last_links].mean()) for chain in chains]
    kept: dict[int, np.ndarray] = {}
    for n in np.argsort(scores)[::-1]:
        chain = chains[n]
        rival = next((k for k, other in kept.items() if chain[0] < other[-1] and other[0] < chain[-1]), None)
        if rival is None:
            kept[n] = chain
        elif (
            scores[n] / len(chain) >= scores[rival] / len(kept[rival]) - 0.01
            and len(chain) >= len(kept[rival]) - 1
        ):
            return []  # The pattern fits as well in two places, so this is another wheel.

    def agrees(first: int, last: int, mark: int) -> bool:
        due = pattern.links[(np.arange(first, last) - mark) % period]
        return last - first <= 2 * period and not (links[first:last] & ~due).any()

    return [
        Span(
            0 if agrees(0, first, first) else first,
            len(links) if agrees(last, len(links), last) else last,
            first,
        )
        for first, last in sorted((int(chain[0]), int(chain[-1])) for chain in kept.values())
    ]


def index_positions(stretch: Stretch, index_s: np.ndarray) -> np.ndarray:
    """Where along an encoder's stretch its index pulses rise."""
    inside = slice(*np.searchsorted(index_s, stretch.time_s[[0, -1]]))
    return np.interp(index_s[inside], stretch.time_s, stretch.position)


def index_spans(stretch: Stretch, index_s: np.ndarray, teeth: int, resolution_s: float) -> list[Span]:
    """The spans in which an encoder gives ``teeth`` pulses from one index pulse to the next."""
    marks = index_positions(stretch, index_s)
    fastest_hz = 8 / np.min(stretch.time_s[8:] - stretch.time_s[:-8], initial=np.inf)
    slack = max(0.5, 1.5 * resolution_s * fastest_hz, INDEX_SLACK_DEG * teeth / 360)
    if len(marks) < 2 or np.mean(np.abs(np.diff(marks) - teeth) <= slack) < 0.25:
        return []
    due = marks + teeth * np.array([[-2], [-1], [1], [2]])
    marks = marks[(np.searchsorted(marks, due + slack) > np.searchsorted(marks, due - slack)).any(axis=0)]
    turns = np.rint(np.diff(marks) / teeth)
    spans = []
    for chain in np.split(marks, np.flatnonzero(np.abs(np.diff(marks) - turns * teeth) > slack) + 1):
        if len(chain) > 1:
            offsets = chain - np.rint((chain - chain[0]) / teeth) * teeth
            first = 0 if chain[0] <= teeth + slack else int(chain[0])
            last = stretch.length if stretch.length - chain[-1] <= teeth + slack else int(chain[-1])
            spans.append(Span(first, last, float(np.mean(offsets))))
    return spans


def cam_marks(rise: np.ndarray, fall: np.ndarray, teeth: int) -> np.ndarray:
    """Of a cam's rising edges, in time or angle, those that end its longest gap.

    Of like gaps in a row it is the last, so the mark of a 4+1 wheel is the tooth before the extra one.
    """
    if teeth == 1 or len(rise) < 2:
        return rise
    gap = rise - fall
    gap -= 0.05 * np.r_[gap[1:], gap.max()]
    return rise[gap == sliding_max(gap, 2 * teeth - 1)]
