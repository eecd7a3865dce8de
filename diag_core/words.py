"""Wording that several packages share."""

from collections.abc import Sequence
from itertools import takewhile
from pathlib import PurePath


def count(number: int, noun: str) -> str:
    """``1 sample``, ``1,200 samples``, ``2 classes``."""
    return f"{number:,} {noun}{'' if number == 1 else 'es' if noun.endswith('s') else 's'}"


def short_names(files: Sequence[str]) -> list[str]:
    """Each file's name with the folders that tell it from the others. Full paths lose the folder that they share."""
    parents = [PurePath(file).parent.parts for file in files if PurePath(file).is_absolute()]
    shared = len(list(takewhile(lambda names: len(set(names)) == 1, zip(*parents, strict=False))))
    return [
        "/".join(path.parts[shared:]) if (path := PurePath(file)).is_absolute() else file for file in files
    ]
