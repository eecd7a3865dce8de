"""A test campaign as one table: every indicator of every record, against its conditions.

`measuring` computes the `readings` that the `store` lacks, and `table` lays them out. `sweep`, `operating_map` and
`comparison` work on the result.
"""

from diag_core.campaign.measuring import kept_readings, measure, measure_entries, measure_source
from diag_core.campaign.readings import MeasuredRecord
from diag_core.campaign.store import ReadingStore
from diag_core.campaign.table import cycle_table, record_table

__all__ = [
    "MeasuredRecord",
    "ReadingStore",
    "cycle_table",
    "kept_readings",
    "measure",
    "measure_entries",
    "measure_source",
    "record_table",
]
