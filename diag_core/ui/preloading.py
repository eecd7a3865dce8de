"""Loading what the pages need while the server is idle, so that no first visit waits for it.

A thread can see another thread's half-imported modules, so pages and the preloader take turns, and pages go first.
"""

import pkgutil
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from streamlit import runtime

from diag_core.resources import CHECKPOINTS_FOLDER

FIRST_PAGE = ("bulk_edits", "label_sheet", "bin_and_backup")
"""The modules of the Records page."""
LIBRARIES = (
    "torch",
    "diag_core.explain.networks",
    "diag_core.models.fused.cpu",
    "captum.attr",
    "scipy.interpolate",
)
"""What pages import only once they need it, the most needed first."""
FIRST_VISIT_S = 1.0
"""How long a browser is given to ask for its first page, before the slow `LIBRARIES` could hold that up."""
PAUSE_S = 0.1
"""The preloader stays out for so long after a page, which may be about to rerun or to switch to another."""
_POLL_S = 0.02


class Turns:
    """Any number of pages may run at once, or else one step of the preloader."""

    def __init__(self) -> None:
        self._step = threading.Lock()
        self._pages: set[object] = set()
        self._free_at = 0.0

    @contextmanager
    def page(self) -> Iterator[None]:
        """Wait for the step in progress, and keep the next one from starting."""
        self._pages.add(visit := object())
        try:
            with self._step:
                pass
            yield
        finally:
            self._free_at = time.monotonic() + PAUSE_S
            self._pages.remove(visit)

    @contextmanager
    def step(self) -> Iterator[None]:
        """Wait until no page is running or waiting to."""
        while True:
            with self._step:
                if not self._pages and time.monotonic() >= self._free_at:
                    yield
                    return
            time.sleep(_POLL_S)


TURNS = Turns()


def preload() -> None:
    """Call this before the server starts. The work begins once it is up, so as not to hold that back."""

    def once_up() -> None:
        while not runtime.exists() or runtime.get_instance().state is runtime.RuntimeState.INITIAL:
            time.sleep(_POLL_S)
        load_everything()

    threading.Thread(target=once_up, daemon=True).start()


def load_everything() -> None:
    """Import every page's modules and libraries, and run what is slow the first time."""
    start = time.monotonic()
    _import(*(f"diag_core.ui.records.{name}" for name in FIRST_PAGE))
    _import_package("diag_core.ui")
    with TURNS.step():
        _draw_figure()
    time.sleep(max(0, start + FIRST_VISIT_S - time.monotonic()))
    _import(*LIBRARIES)
    _run_kernels()


def _import(*names: str) -> None:
    for name in names:
        with TURNS.step():
            import_module(name)


def _import_package(name: str) -> None:
    _import(name)
    for module in pkgutil.iter_modules(import_module(name).__path__, f"{name}."):
        (_import_package if module.ispkg else _import)(module.name)


def _draw_figure() -> None:
    """Plotly loads its template and each kind of trace at first use."""
    import plotly.graph_objects as go

    go.Figure([go.Scatter(), go.Scattergl(), go.Bar(), go.Heatmap()]).to_json()


def _run_kernels() -> None:
    """Load the compiled kernels. After an install they take seconds to compile, so pages do not wait for this."""
    import torch

    from diag_core.signals.mel import load_librosa

    with TURNS.step():
        from diag_core.models.checkpoint import load_model

        network: Any = load_model(CHECKPOINTS_FOLDER / "demo-cdcfn-av.ckpt").estimator
    network(torch.ones(1, 2, network.points, requires_grad=True)).sum().backward()
    load_librosa()
