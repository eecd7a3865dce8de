"""Which recordings are of the same engine, and which were taken at a like speed and load."""

from collections.abc import Sequence

import numpy as np

from diag_core.datasets.dataset import Origin
from diag_core.features import OperatingPoint
from diag_core.models.settings import VerdictSettings

ENGINE_COLUMNS = ("engine", "car", "vehicle")
"""The conditions that name a record's engine, in any letter case."""


def named_engines(origins: Sequence[Origin]) -> np.ndarray | None:
    """(origin,): a number for each record's engine, or None unless one of `ENGINE_COLUMNS` names them all."""
    rows = [{name.casefold(): value for name, value in origin.conditions.items()} for origin in origins]
    for column in ENGINE_COLUMNS:
        if all(names := [row.get(column, "") for row in rows]):
            return np.unique(names, return_inverse=True)[1]
    return None


def timbre_distances_db(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(first, second): the root mean square difference between two sets of spectra (recording, value)."""
    squares = (first**2).sum(axis=1)[:, None] + (second**2).sum(axis=1) - 2 * first @ second.T
    return np.sqrt(np.maximum(squares, 0) / first.shape[1])


def chained(alike: np.ndarray) -> np.ndarray:
    """(recording,): a number shared by those that a chain of ``alike`` (recording, recording) joins."""
    numbers = np.arange(len(alike))
    while not np.array_equal(joined := np.where(alike, numbers, numbers[:, None]).min(axis=1), numbers):
        numbers = joined[joined]
    return numbers


def operating_distances(
    origins: Sequence[Origin], running: OperatingPoint, settings: VerdictSettings
) -> np.ndarray:
    """(origin,): how far each record's speed or load is from ``running``. Up to 1 is alike, as is an unknown one."""
    rpm, imep_bar = np.array(
        [[one.rpm, one.imep_bar] for one in (running, *(o.running for o in origins))], float
    ).T
    speed = np.abs(np.log(rpm[1:] / rpm[0])) / settings.like_speed
    load = np.abs(imep_bar[1:] - imep_bar[0]) / settings.like_load_bar
    return np.nan_to_num(np.fmax(speed, load))
