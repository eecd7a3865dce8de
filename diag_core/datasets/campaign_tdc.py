"""TDC from all the motored records that a manifest lists."""

from dataclasses import replace
from pathlib import Path

from diag_core.datasets.listing import read_manifest
from diag_core.engine import load_rig
from diag_core.errors import about
from diag_core.progress import Progress, silent
from diag_core.signals.combustion import Finding, Tdc, find_shared_tdc


def find_manifest_tdc(
    manifest: str | Path, rig: str | Path | None = None, progress: Progress = silent
) -> tuple[Tdc, Path]:
    """Find one rig's TDC from the motored records of a campaign. No file is changed: `write_tdc` does that.

    Parameters
    ----------
    manifest : str or Path
        Its fired records are passed over.
    rig : str or Path, optional
        The rig file to find TDC for, from the rows that use it. If none does, it is tried on all of them.
    progress : callable, optional
        Called with the fraction done and a message.

    Returns
    -------
    tdc : Tdc
    rig_path : Path
        The rig file to write it to, which carries it to the fired records.
    """
    chosen = load_rig(rig) if rig else None
    listing = read_manifest(Path(manifest), chosen)
    entries = [entry for entry in listing.entries if chosen in (None, entry.rig)]
    if not listing.entries:
        raise listing.problems[0]
    with about(manifest):
        tdc = find_shared_tdc(entries or [replace(entry, rig=chosen) for entry in listing.entries], progress)
    missing = [Finding("unusable_record", {"error": error}) for error in listing.problems]
    return replace(tdc, findings=(*missing, *tdc.findings)), Path(rig or listing.rig_paths[tdc.given_rig])
