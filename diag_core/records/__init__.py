"""Records, and one reader a format."""

from diag_core.records.lift import read_lift_table
from diag_core.records.pyramid import thin
from diag_core.records.reading import SUFFIXES, read_record, write_store
from diag_core.records.record import SIMULATED_MARK, Channel, Record
from diag_core.records.text_table import read_text_table
from diag_core.records.wiring import wire

__all__ = [
    "SIMULATED_MARK",
    "SUFFIXES",
    "Channel",
    "Record",
    "read_lift_table",
    "read_record",
    "read_text_table",
    "thin",
    "wire",
    "write_store",
]
