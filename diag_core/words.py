"""Wording that several packages share."""

from collections.abc import Sequence
from itertools import takewhile
from pathlib import PurePath


def count(number: int, noun: str) -> str:
    """``1 sample``, ``1,200 samples``, ``2 classes``."""
    return f"{number:,} {noun}{'' if number == 1 else 'es' if noun.endswith(('s', 'ch')) else 's'}"


def listed(parts: Sequence[str]) -> str:
    """``a``, ``a and b``, ``a, b and c``."""
    return " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))


def some_names(names: Sequence[str], most: int = 3) -> str:
    """The first few of ``names``, for a message: ``a, b, c and 4 more``."""
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def short_names(files: Sequence[str]) -> list[str]:
    """Each file's name with the folders that tell it from the others. Full paths lose the folder that they share."""
    parents = [PurePath(file).parent.parts for file in files if PurePath(file).is_absolute()]
    shared = len(list(takewhile(lambda names: len(set(names)) == 1, zip(*parents, strict=False))))
    return [
        "/".join(path.parts[shared:]) if (path := PurePath(file)).is_absolute() else file for file in files
    ]
