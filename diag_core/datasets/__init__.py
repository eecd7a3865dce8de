"""Manifests, windows and splits."""

from diag_core.datasets.entry import Entry, is_healthy
from diag_core.datasets.opening import open_entries

__all__ = ["Entry", "is_healthy", "open_entries"]
