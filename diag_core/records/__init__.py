"""Records, and one reader a format."""

from diag_core.records.lift import read_lift_table
from diag_core.records.reading import read_record, write_store
from diag_core.records.record import SIMULATED_MARK, Channel, Record
from diag_core.records.rig_mapping import with_conditions, with_rig
from diag_core.records.samples import minmax_decimate
from diag_core.records.signatures import SUFFIXES, is_measurement
from diag_core.records.text_table import read_text_table

__all__ = [
    "SIMULATED_MARK",
    "SUFFIXES",
    "Channel",
    "Record",
    "is_measurement",
    "minmax_decimate",
    "read_lift_table",
    "read_record",
    "read_text_table",
    "with_conditions",
    "with_rig",
    "write_store",
]
