"""The workspace: the catalog of stored records and rigs, importing into it, its bin and its backups."""

from diag_core.workspace.backup import back_up, restore_backup
from diag_core.workspace.bin import (
    bin_contents,
    delete_model,
    delete_records,
    delete_rig,
    empty_bin,
    restore_from_bin,
)
from diag_core.workspace.catalog import Workspace
from diag_core.workspace.editing import edit_records, rename_rig, replace_rig, set_rig
from diag_core.workspace.importing import ImportResult, import_paths, load_demo
from diag_core.workspace.quality_checks import shortcuts

__all__ = [
    "ImportResult",
    "Workspace",
    "back_up",
    "bin_contents",
    "delete_model",
    "delete_records",
    "delete_rig",
    "edit_records",
    "empty_bin",
    "import_paths",
    "load_demo",
    "rename_rig",
    "replace_rig",
    "restore_backup",
    "restore_from_bin",
    "set_rig",
    "shortcuts",
]
