"""An indicator over speed and load, interpolated between the measured points."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from diag_core.campaign.settings import require_numbers
from diag_core.errors import CrankscopeError

GRID = 61
CELLS = 40
"""Records are averaged in this many cells each way, so that repeats of one operating point make no cliffs."""
LEAST_RANGE = 0.03
"""An axis that varies by less than this fraction shows only the scatter of a setting that was held."""


@dataclass(frozen=True, eq=False)
class OperatingMap:
    x: str
    y: str
    z: str
    rows: pd.DataFrame
    """The table's rows that have all three."""
    grid: pd.DataFrame | None
    """``z``, indexed by ``y`` with a column for each ``x``, and NaN outside the measured points. None if these lie
    along one line."""


def operating_map(table: pd.DataFrame, x: str, y: str, z: str) -> OperatingMap:
    """Interpolate column ``z`` linearly over columns ``x`` and ``y``. Nothing is extrapolated."""
    from scipy.interpolate import griddata
    from scipy.spatial import QhullError

    require_numbers(table, x, y, z)
    rows = table.dropna(subset=[x, y, z])
    if rows.empty:
        raise CrankscopeError(f"no record has {x}, {y} and {z}", "Choose other columns, or other records")
    places = rows[[x, y]].to_numpy(float)
    low, span = places.min(axis=0), np.ptp(places, axis=0)
    if (span <= LEAST_RANGE * np.abs(places).max(axis=0)).any():
        return OperatingMap(x, y, z, rows, None)
    scaled = (places - low) / span
    points = pd.DataFrame(np.c_[scaled, rows[z].to_numpy(float)])
    means = points.groupby(list(np.rint(scaled.T * CELLS))).mean().to_numpy()
    steps = np.linspace(0, 1, GRID)
    try:
        values = griddata(means[:, :2], means[:, 2], tuple(np.meshgrid(steps, steps)))
    except QhullError:
        return OperatingMap(x, y, z, rows, None)
    return OperatingMap(
        x, y, z, rows, pd.DataFrame(values, low[1] + steps * span[1], low[0] + steps * span[0])
    )
