"""Writing a TDC into a rig file, and taking it back."""

from pathlib import Path
from typing import Any

from diag_core.engine import load_rig, parse_rig
from diag_core.errors import CrankscopeError, about
from diag_core.files import read_text, replacing
from diag_core.signals.combustion.tdc import Tdc
from diag_core.signals.combustion.tdc_setting import TdcSetting, changed_setting, tdc_settings


def write_tdc(tdc: Tdc, rig_path: str | Path) -> None:
    """Change that one value in the rig file, and keep the rest with its comments.

    Parameters
    ----------
    tdc : Tdc
        From `find_tdc` or `find_shared_tdc`.
    rig_path : str or Path
        The rig file that it was found with. If the value changes, the file as it was is kept beside it, as
        ``NAME.before-tdc.toml``, for `undo_tdc`.
    """
    path = Path(rig_path).resolve()
    with about(rig_path):
        if tdc.setting not in tdc_settings(load_rig(path)):
            raise CrankscopeError("this is not the rig that the TDC was found with", "Find the TDC again")
        if tdc.changes_rig:
            with replacing(_backup(path)) as partial:
                partial.write_bytes(path.read_bytes())
        _write(path, tdc.setting, tdc.new_deg)


def undo_tdc(rig_path: str | Path) -> TdcSetting:
    """Put back the TDC that a rig file had before the last `write_tdc`. Other changes since then are kept.

    Parameters
    ----------
    rig_path : str or Path

    Returns
    -------
    TdcSetting
        The key, with the value that it has again.
    """
    path = Path(rig_path).resolve()
    with about(rig_path):
        rig = load_rig(path)
        if not _backup(path).exists() or not (change := changed_setting(rig, load_rig(_backup(path)))):
            raise CrankscopeError("there is no change of TDC to undo", "Edit the rig file to set another TDC")
        now, before = change
        _write(path, now, before.angle_deg)
        _backup(path).unlink()
    return before


def _backup(path: Path) -> Path:
    return path.with_suffix(".before-tdc.toml")


def _write(path: Path, setting: TdcSetting, angle_deg: float | None) -> None:
    import tomlkit

    def entry(table: dict, name: str) -> str:
        """The key as this file spells it."""
        return next((key for key in table if key.strip().lower() == name), name)

    text = read_text(path)
    document = tomlkit.parse(text)
    table: Any = document
    if setting.mark:
        table = table[entry(table, "channel")][parse_rig(text).channel.index(setting.mark)]
    if angle_deg is None:
        del table[entry(table, setting.key)]
    else:
        table[entry(table, setting.key)] = int(angle_deg) if angle_deg % 1 == 0 else angle_deg
    with replacing(path) as partial:
        partial.write_bytes(tomlkit.dumps(document).encode())
