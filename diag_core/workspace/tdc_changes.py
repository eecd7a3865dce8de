"""Giving a stored rig another TDC, and taking that back. The earlier rig is kept among the stored ones."""

from diag_core.engine import rig_to_toml
from diag_core.errors import CrankscopeError
from diag_core.progress import Progress, silent
from diag_core.signals.combustion import Tdc
from diag_core.signals.combustion.tdc_setting import TdcSetting, changed_setting
from diag_core.workspace.catalog import Workspace
from diag_core.workspace.editing import replace_rig

_UNUSED = "name NOT IN (SELECT rig FROM records WHERE rig IS NOT NULL)"


def apply_tdc(workspace: Workspace, rig_name: str, tdc: Tdc, progress: Progress = silent) -> str:
    """Set the TDC of the stored rig ``rig_name``, for all the records that use it. Returns its stored name."""
    earlier = workspace.rigs().get(rig_name)
    if earlier is None or earlier != tdc.given_rig:
        raise CrankscopeError("the rig has changed since TDC was found", "Find the TDC again")
    _forget_earlier(workspace, rig_name)
    name = replace_rig(workspace, rig_name, tdc.rig, progress)
    with workspace.transaction(write=True) as db:
        kept = _earlier_name(name), rig_to_toml(earlier)
        db.execute(f"DELETE FROM rigs WHERE (name = ? OR toml = ?) AND {_UNUSED}", kept)
        db.execute("INSERT OR IGNORE INTO rigs VALUES (?, ?)", kept)
    return name


def earlier_tdc(workspace: Workspace, rig_name: str) -> TdcSetting | None:
    """The TDC that `revert_tdc` would put back, or None if there is nothing to undo."""
    change = _change(workspace, rig_name)
    return change[1] if change else None


def revert_tdc(workspace: Workspace, rig_name: str, progress: Progress = silent) -> None:
    """Undo the last `apply_tdc` on a stored rig, if there is one. Other changes since then are kept."""
    if change := _change(workspace, rig_name):
        rig = change[0].applied(workspace.rigs()[rig_name], change[1].angle_deg)
        name = replace_rig(workspace, rig_name, rig, progress)
        if name != _earlier_name(rig_name):
            _forget_earlier(workspace, rig_name)
            return
        with workspace.transaction(write=True) as db:  # the records moved to the kept rig, which is the same
            db.execute(f"DELETE FROM rigs WHERE name = ? AND {_UNUSED}", (rig_name,))
            db.execute("UPDATE OR IGNORE rigs SET name = ? WHERE name = ?", (rig_name, name))


def _change(workspace: Workspace, rig_name: str) -> tuple[TdcSetting, TdcSetting] | None:
    rigs = workspace.rigs()
    rig, earlier = rigs.get(rig_name), rigs.get(_earlier_name(rig_name))
    return changed_setting(rig, earlier) if rig and earlier else None


def _forget_earlier(workspace: Workspace, rig_name: str) -> None:
    with workspace.transaction(write=True) as db:
        db.execute(f"DELETE FROM rigs WHERE name = ? AND {_UNUSED}", (_earlier_name(rig_name),))


def _earlier_name(rig_name: str) -> str:
    return f"{rig_name} (before TDC)"
