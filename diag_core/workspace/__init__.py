"""The workspace: the catalog of stored records and rigs, and importing into it."""

from diag_core.workspace.catalog import Workspace
from diag_core.workspace.editing import delete_rig, edit_records, replace_rig, set_rig
from diag_core.workspace.examining import shortcuts
from diag_core.workspace.importing import ImportResult, import_paths, load_demo

__all__ = [
    "ImportResult",
    "Workspace",
    "delete_rig",
    "edit_records",
    "import_paths",
    "load_demo",
    "replace_rig",
    "set_rig",
    "shortcuts",
]
