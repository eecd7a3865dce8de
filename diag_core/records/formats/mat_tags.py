"""A check of a MAT 5 file's tags. SciPy trusts them, and one that is damaged crashes the whole process."""

import struct
from typing import BinaryIO

from diag_core.records import limits

_HEADER_BYTES = 128
_MATRIX, _COMPRESSED = 14, 15
_PLAIN = (1, 2, 3, 4, 5, 6, 7, 9, 12, 13, 16, 17, 18)
_CHARACTERS, _SPARSE, _LAST_NUMERIC, _COMPLEX = 4, 5, 15, 0x800


def check_tags(file: BinaryIO, size_bytes: int) -> None:
    """Raise `ValueError` for a wrong tag in a variable that is not compressed. The others have a checksum."""
    file.seek(_HEADER_BYTES - 2)
    _elements(file, "<" if file.read(2) == b"IM" else ">", size_bytes, 0)
    file.seek(0)


def _elements(file: BinaryIO, order: str, end: int, depth: int) -> list[int]:
    """The types of the elements from here to ``end``."""
    limits.check_depth(depth)
    kinds = []
    while file.tell() + 8 <= end:
        kind, size = struct.unpack(f"{order}II", file.read(8))
        kind, size = (kind & 0xFFFF, 0) if kind >> 16 else (kind, size)  # a few bytes may share their tag
        start = file.tell()
        if kind not in ((_MATRIX, *_PLAIN) if depth else (_MATRIX, _COMPRESSED)) or start + size > end:
            raise ValueError(f"a wrong tag at byte {start - 8:,}")
        if kind == _MATRIX and size:
            (flags,) = struct.unpack(f"{order}8xI", file.read(12))
            file.seek(start)
            _check_parts(flags, _elements(file, order, start + size, depth + 1), start)
        file.seek(start + size + (-size % 8 if depth else 0))
        kinds.append(kind)
    return kinds


def _check_parts(flags: int, kinds: list[int], start: int) -> None:
    """An array of numbers is its flags, shape and name, any sparse indices, and its real and imaginary parts."""
    if _CHARACTERS <= (kind := flags & 0xFF) <= _LAST_NUMERIC:
        parts = 4 + 2 * (kind == _SPARSE) + bool(flags & _COMPLEX)
        if len(kinds) != parts or _MATRIX in kinds:
            raise ValueError(f"a wrong array at byte {start - 8:,}")
