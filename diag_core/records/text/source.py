"""A text file of any size as chunks of whole lines."""

import codecs
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from diag_core.errors import CrankscopeError
from diag_core.files import decode
from diag_core.records.limits import CHUNK_BYTES

HEAD_BYTES = 2**18
MAX_LINE_BYTES = 2**21


class TextSource:
    """Chunks hold lines that end in LF or CRLF, in `encoding`, which is one that extends ASCII."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.size = path.stat().st_size
        self.position = 0
        with path.open("rb") as file:
            head = file.read(HEAD_BYTES // 4)
        whole = head if len(head) == self.size or b"\0" in head[:64] else head[: head.rfind(b"\n") + 1]
        self._stored = "utf_8" if head.isascii() and b"\0" not in head else decode(whole or head)[1]
        self.encoding = "utf_8" if self._stored == "utf_16" else self._stored
        self._bare_returns = b"\n" not in head and b"\r" in head

    def head(self) -> list[str]:
        """The lines at the start."""
        chunks = self.chunks(size=HEAD_BYTES)
        lines: list[str] = []
        for chunk in chunks:
            lines += self.lines(chunk)
            if len(lines) > 8:
                break
        return lines

    def lines(self, chunk: bytes) -> list[str]:
        text = str(chunk, self.encoding, "replace")
        return [line.rstrip("\r") for line in text.removesuffix("\n").split("\n")]

    def find(self, line: str, after: int = 0) -> int:
        """The number of the first such line past line ``after``. Only an error is worth this second pass."""
        number = after
        for chunk in self.chunks(skip_lines=after):
            lines = self.lines(chunk)
            if line in lines:
                return number + lines.index(line) + 1
            number += len(lines)
        return number

    def chunks(self, skip_lines: int = 0, size: int = CHUNK_BYTES // 2) -> Iterator[bytes]:
        """What follows the first ``skip_lines`` lines. Only the last chunk may end inside a line."""
        rest = b""
        for block in self._blocks(size):
            end = block.rfind(b"\n") + 1
            if not end:
                rest += block
                if len(rest) > MAX_LINE_BYTES:
                    raise CrankscopeError(
                        f"a line is longer than {MAX_LINE_BYTES // 2**20} MiB",
                        "Save a column a channel and a row a sample",
                    )
                continue
            chunk, rest = rest + block[:end], block[end:]
            if skip_lines:
                *skipped, chunk = chunk.split(b"\n", skip_lines)
                skip_lines -= len(skipped)
            if chunk:
                yield chunk
        if rest and not skip_lines:
            yield rest

    def _blocks(self, size: int) -> Iterator[bytes]:
        wide = codecs.getincrementaldecoder("utf_16")("replace") if self._stored == "utf_16" else None
        with self.path.open("rb") as file:
            if file.read(3) != codecs.BOM_UTF8:
                file.seek(0)
            while block := file.read(_to_line_end(file, size)):
                self.position = file.tell()
                block = wide.decode(block).encode() if wide else block
                yield block.replace(b"\r", b"\n") if self._bare_returns else block


def _to_line_end(file: BinaryIO, size: int) -> int:
    """``size`` and the rest of that line, so that most blocks are whole lines without being copied."""
    start = file.tell()
    file.seek(size, 1)
    rest = file.readline(2**16)
    file.seek(start)
    return size + len(rest)
