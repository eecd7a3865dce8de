"""How large a record may be. Each limit is far above real use, and is refused at once."""

import io
from pathlib import Path

from diag_core.errors import CrankscopeError

MAX_FILE_BYTES = 256 * 2**30
MAX_SAMPLE_BYTES = 1024 * 2**30
"""Of all a record's samples, once unpacked."""
MAX_WHOLE_BYTES = 4 * 2**30
"""Of what a format's library can only unpack in one piece: a workbook, or a MAT 5 variable."""
MAX_CHANNELS = 20_000
"""A table in crank angle has a column a cycle, so thousands are real."""
MAX_DEPTH = 32
"""Of groups, structs and cells inside one another."""

MAX_NAME = 200
"""Characters of a name, unit or setting. The rest is dropped, which bounds the time spent on patterns."""

CHUNK_BYTES = 2**23
"""How much is read at a time: enough to repay handing it to another thread."""


class BoundedFile(io.BufferedReader):
    """A file that sets no more memory aside than it can fill, whatever length a damaged header gives."""

    def __init__(self, path: Path) -> None:
        super().__init__(io.FileIO(path))
        self._size = path.stat().st_size

    def read(self, size: int | None = -1, /) -> bytes:
        return super().read(size and min(size, self._size))


def check_size(size: int, limit: int, what: str) -> None:
    """Refuse ``what``, of ``size`` bytes, if it is past ``limit``."""
    if size > limit:
        raise CrankscopeError(
            f"{what} takes {size / 2**30:,.1f} GiB, past the limit of {limit / 2**30:,.0f} GiB",
            "Export a shorter record or fewer channels",
        )


def check_channels(count: int) -> None:
    if count > MAX_CHANNELS:
        raise CrankscopeError(
            f"the file has more than {MAX_CHANNELS:,} channels",
            "Export fewer, with a column a channel and a row a sample",
        )


def check_depth(depth: int) -> None:
    if depth > MAX_DEPTH:
        raise CrankscopeError(
            f"the file nests more than {MAX_DEPTH} levels deep", "Save the signals nearer its top level"
        )
