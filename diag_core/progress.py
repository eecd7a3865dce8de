"""How long work says where it is, and how it is stopped."""

from collections.abc import Callable

Progress = Callable[[float, str], None]
"""Called with the fraction done and what is being done. It cancels the work by raising `Cancelled`."""


class Cancelled(Exception):
    """The user stopped the work."""


def silent(fraction: float, message: str) -> None:
    """The `Progress` that tells nobody."""


def part(progress: Progress, start: float, stop: float) -> Progress:
    """The `Progress` of a step that takes the whole from ``start`` to ``stop``."""
    return lambda fraction, message: progress(start + (stop - start) * fraction, message)
