"""Where the pages, the theme and the demo checkpoints are: in a checkout, or installed from a wheel."""

from pathlib import Path

_BESIDE_PACKAGE = Path(__file__).resolve().parent.parent
_INSTALLED = _BESIDE_PACKAGE / "crankscope_app"

APP_FOLDER = _INSTALLED if _INSTALLED.is_dir() else _BESIDE_PACKAGE
CHECKPOINTS_FOLDER = APP_FOLDER / "checkpoints"
