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


def speed_distances(origins: Sequence[Origin], running: OperatingPoint) -> np.ndarray:
    """(origin,): the logarithm of each record's speed over that of ``running``, unsigned. 0 where one is unknown."""
    rpm = np.array([running.rpm, *(one.running.rpm for one in origins)], float)
    return np.nan_to_num(np.abs(np.log(rpm[1:] / rpm[0])))


def nearest_running(
    origins: Sequence[Origin], running: OperatingPoint, among: np.ndarray, settings: VerdictSettings
) -> np.ndarray:
    """The mask ``among``, narrowed to the records at the nearest speed, and of those to the nearest loads."""
    speed = np.where(among, speed_distances(origins, running), np.inf)
    imep_bar = np.array([running.imep_bar, *(one.running.imep_bar for one in origins)], float)
    load = np.where(
        speed <= speed.min() + settings.like_speed, np.nan_to_num(np.abs(imep_bar[1:] - imep_bar[0])), np.inf
    )
    enough = np.sort(load[np.isfinite(load)])[: settings.fewest_like][-1]
    return load <= max(load.min() + settings.like_load_bar, enough)
