"""Indicators: named physical numbers with a unit, for a record or a cylinder.

Each is defined once, in a module of this package, by a function under `measures`. The health check, the campaign
table, comparisons and trends all read the registry, so a new indicator shows in all of them.
"""

from diag_core.indicators.registry import (
    Indicator,
    Measurement,
    Reading,
    Subject,
    all_indicators,
    measure_record,
    measures,
)

__all__ = ["Indicator", "Measurement", "Reading", "Subject", "all_indicators", "measure_record", "measures"]
