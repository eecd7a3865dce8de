"""Which of this machine's paths may be imported."""

import os
from pathlib import Path

from diag_core.errors import CrankscopeError
from diag_core.sharing import current_sharing


def check_shared(path: Path) -> None:
    """On a shared server, refuse what lies or links outside the folders that its owner has named.

    The answer is the same whether or not the path exists.
    """
    if (sharing := current_sharing()) is None:
        return
    real = Path(os.path.realpath(path))
    if not any(real.is_relative_to(os.path.realpath(folder)) for folder in sharing.import_folders):
        folders = " or ".join(map(str, sharing.import_folders))
        raise CrankscopeError(
            "this is outside the folders that this server imports from",
            f"Put it in {folders}, or upload it" if folders else "Upload it",
            path,
        )


def check_name(path: Path) -> None:
    """Refuse a name whose bytes are no text, which neither the catalog nor a page could hold."""
    if (shown := str(path).encode(errors="replace").decode().replace("\0", "?")) != str(path):
        raise CrankscopeError("its name is not valid UTF-8", "Rename it", shown)
