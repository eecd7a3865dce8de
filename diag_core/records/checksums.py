"""A checksum for each block of a stored file, kept at the file's end and checked whenever the block is read."""

from dataclasses import dataclass
from functools import cached_property
from io import FileIO
from pathlib import Path
from typing import BinaryIO

import numpy as np
import xxhash

from diag_core.errors import DamagedRecordError

BLOCK_BYTES = 2**14
_CHECKSUM = np.dtype("<u8")
_VERIFY_BYTES = 2**22


class ChecksumWriter:
    def __init__(self) -> None:
        self._checksums: list[int] = []
        self._block = xxhash.xxh3_64()
        self._size = 0

    def write(self, file: BinaryIO, values: np.ndarray) -> None:
        data = values.data.cast("B")
        file.write(data)
        while len(data):
            piece = data[: BLOCK_BYTES - self._size % BLOCK_BYTES]
            self._block.update(piece)
            data, self._size = data[len(piece) :], self._size + len(piece)
            if self._size % BLOCK_BYTES == 0:
                self._checksums.append(self._block.intdigest())
                self._block.reset()

    def finish(self, file: BinaryIO) -> None:
        """Append the checksums."""
        last = [self._block.intdigest()] if self._size % BLOCK_BYTES else []
        file.write(np.array(self._checksums + last, _CHECKSUM).data)


@dataclass(frozen=True, eq=False)
class CheckedFile:
    path: Path
    data_bytes: int
    """What comes before the checksums."""
    record_name: str

    @property
    def size_bytes(self) -> int:
        return self.data_bytes + _CHECKSUM.itemsize * -(-self.data_bytes // BLOCK_BYTES)

    @cached_property
    def _checksums(self) -> np.ndarray:
        return np.fromfile(self.path, _CHECKSUM, offset=self.data_bytes)

    def read(self, file: FileIO, offset: int, size: int) -> np.ndarray:
        """``size`` bytes of the open ``file``. Every block that they touch is checked."""
        first, last = offset // BLOCK_BYTES, -(-(offset + size) // BLOCK_BYTES)
        start = file.seek(first * BLOCK_BYTES)
        blocks = np.fromfile(file, np.uint8, min(last * BLOCK_BYTES, self.data_bytes) - start)
        data = blocks.data
        found = [
            xxhash.xxh3_64_intdigest(data[at : at + BLOCK_BYTES]) for at in range(0, len(data), BLOCK_BYTES)
        ]
        if len(found) != last - first or found != self._checksums[first:last].tolist():
            raise DamagedRecordError(self.record_name)
        return blocks[offset - start : offset - start + size]

    def verify(self) -> None:
        """Check every block."""
        with self.path.open("rb", buffering=0) as file:
            for offset in range(0, self.data_bytes, _VERIFY_BYTES):
                self.read(file, offset, min(_VERIFY_BYTES, self.data_bytes - offset))
