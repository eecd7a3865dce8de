"""Labelled records: listing them, cutting them into a data set of windows, and splitting it for a test."""

from diag_core.datasets.entry import Entry, is_healthy
from diag_core.datasets.opening import open_entries

__all__ = ["Entry", "is_healthy", "open_entries"]
