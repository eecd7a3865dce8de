"""Checks on a record, across records and on labels; and the rig that a record suggests."""

from diag_core.quality.checks import check_record, check_wheel
from diag_core.quality.findings import Finding
from diag_core.quality.fingerprints import (
    Overlap,
    find_known,
    find_overlaps,
    fingerprint,
    overlap_groups,
    same_recording,
)
from diag_core.quality.propose import Suggestion, propose_channels, propose_rig, suggest_channels
from diag_core.quality.shortcuts import find_shortcuts, summarise

__all__ = [
    "Finding",
    "Overlap",
    "Suggestion",
    "check_record",
    "check_wheel",
    "find_known",
    "find_overlaps",
    "find_shortcuts",
    "fingerprint",
    "overlap_groups",
    "propose_channels",
    "propose_rig",
    "same_recording",
    "suggest_channels",
    "summarise",
]
