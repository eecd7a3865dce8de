"""Loading the first page's libraries while the browser loads its own."""

import threading
import time
from importlib import import_module

from streamlit import runtime

_loading = threading.Lock()


def preload() -> None:
    """Call this before the server starts. The work begins once it is up, so as not to hold that back."""
    _loading.acquire()
    threading.Thread(target=_load, daemon=True).start()


def wait_for_preload() -> None:
    """Two threads that import the same packages can see each other's half-made modules."""
    with _loading:
        pass


def _load() -> None:
    try:
        while not runtime.exists() or runtime.get_instance().state is runtime.RuntimeState.INITIAL:
            time.sleep(0.02)
        for name in ("bulk_edits", "label_sheet", "bin_and_backup"):
            import_module(f"diag_core.ui.records.{name}")
    finally:
        _loading.release()
