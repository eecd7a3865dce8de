"""Giving a stored rig another TDC, and taking that back. The earlier rig is kept among the stored ones."""

from diag_core.engine import rig_to_toml
from diag_core.errors import CrankscopeError
from diag_core.progress import Progress, silent
from diag_core.signals.combustion import Tdc
from diag_core.signals.combustion.tdc_setting import TdcSetting, changed_setting
from diag_core.workspace.catalog import Workspace
from diag_core.workspace.editing import name_before_tdc, replace_rig

_UNUSED = "name NOT IN (SELECT rig FROM records WHERE rig IS NOT NULL)"


def apply_tdc(workspace: Workspace, rig_name: str, tdc: Tdc, progress: Progress = silent) -> str:
    """Set the TDC of the stored rig ``rig_name``, for all the records that use it. Returns its stored name."""
    earlier = workspace.rigs().get(rig_name)
    if earlier is None or earlier != tdc.given_rig:
        raise CrankscopeError("the rig has changed since TDC was found", "Find the TDC again")
    name = replace_rig(workspace, rig_name, tdc.rig, progress, seen=earlier)
    _forget_earlier(workspace, name)
    with workspace.transaction(write=True) as db:
        db.execute("INSERT OR IGNORE INTO rigs VALUES (?, ?)", (name_before_tdc(name), rig_to_toml(earlier)))
    return name


def earlier_tdc(workspace: Workspace, rig_name: str) -> TdcSetting | None:
    """The TDC that `revert_tdc` would put back, or None if there is nothing to undo."""
    change = _change(workspace, rig_name)
    return change[1] if change else None


def revert_tdc(workspace: Workspace, rig_name: str, progress: Progress = silent) -> None:
    """Undo the last `apply_tdc` on a stored rig, if there is one. Other changes since then are kept."""
    if change := _change(workspace, rig_name):
        rig = change[0].applied(workspace.rigs()[rig_name], change[1].angle_deg)
        replace_rig(workspace, rig_name, rig, progress)
        _forget_earlier(workspace, rig_name)


def _change(workspace: Workspace, rig_name: str) -> tuple[TdcSetting, TdcSetting] | None:
    rigs = workspace.rigs()
    rig, earlier = rigs.get(rig_name), rigs.get(name_before_tdc(rig_name))
    return changed_setting(rig, earlier) if rig and earlier else None


def _forget_earlier(workspace: Workspace, rig_name: str) -> None:
    with workspace.transaction(write=True) as db:
        db.execute(f"DELETE FROM rigs WHERE name = ? AND {_UNUSED}", (name_before_tdc(rig_name),))
