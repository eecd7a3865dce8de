"""Where the workbench is: its pages, theme and demo checkpoints, in a checkout or a wheel, and its address."""

from pathlib import Path

_BESIDE_PACKAGE = Path(__file__).resolve().parent.parent
_INSTALLED = _BESIDE_PACKAGE / "crankscope_app"

APP_FOLDER = _INSTALLED if _INSTALLED.is_dir() else _BESIDE_PACKAGE
CHECKPOINTS_FOLDER = APP_FOLDER / "checkpoints"

LOOPBACK = ("127.0.0.1", "localhost", "::1")
"""The addresses on which the workbench runs without sign-in."""
