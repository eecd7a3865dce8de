"""What libsndfile passes over in a WAV file: samples past a stale size field, and a calibration."""

import io
import re
import struct
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

_REFERENCE_PA = 20e-6
_FULL_SCALE = re.compile(rb"0 ?dBFS ?= ?(\d{1,4}(?:[.,]\d+)?) ?(dB ?SPL|mps2)")
"""As NTi Audio's meters write the peak level of full scale."""
_CALIBRATION_WORDS = re.compile(
    rb"(?i)calib|sensitiv|scal(e|ing)[ _]?factor|full[ _]?scale|\d ?dB\b|\d ?u?Pa\b|/Pa\b"
)
_TEXT_CHUNKS = (b"LIST", b"bext", b"iXML")
_MUSIC_CHUNKS = {
    name.ljust(4)
    for name in b"fmt fact ds64 PEAK JUNK junk PAD FLLR LIST bext iXML axml cue plst smpl inst acid id3 ID3 _PMX "
    b"DISP cart levl chna LGWV ResU minf elm1 regn umid".split()
}
"""Any other chunk is a maker's own, which is where analysers keep their calibration."""
_MAX_CHUNKS, _TEXT_BYTES = 256, 2**16


@dataclass
class Wave:
    start: int = 0
    """Where the samples begin."""
    declared_bytes: int = 0
    stale: bool = False
    """Whether samples go on after the declared size."""
    full_scale: float = 1.0
    unit: str = ""
    unread: list[str] = field(default_factory=list)
    """The chunks that may hold a calibration of an unknown layout."""


def inspect_wave(path: Path) -> Wave:
    """Walk the chunks of a WAV or RF64 file. Any other file gives the defaults."""
    wave, size = Wave(), path.stat().st_size
    with path.open("rb") as file:
        if not re.fullmatch(rb"(RIFF|RF64|BW64)....WAVE", file.read(12), re.DOTALL):
            return wave
        at, long_bytes = 12, None
        for _ in range(_MAX_CHUNKS):
            if (header := _chunk_at(file, at)) is None:
                break
            name, length = header
            if name == b"data":
                length = length if long_bytes is None else long_bytes
                wave.start, wave.declared_bytes = at + 8, length
                wave.stale = _samples_follow(file, at + 8 + length, size)
                if wave.stale:
                    break
            elif name == b"ds64":
                long_bytes = int.from_bytes(file.read(16)[8:], "little")
            elif at + 8 + length <= size:
                _look_for_calibration(name, file.read(min(length, _TEXT_BYTES)), wave)
            at = min(at + 8 + length + length % 2, size)
    return wave


def _chunk_at(file: BinaryIO, at: int) -> tuple[bytes, int] | None:
    file.seek(at)
    header = file.read(8)
    return struct.unpack("<4sI", header) if re.fullmatch(rb"\w[ -~]{3}....", header, re.DOTALL) else None


def _samples_follow(file: BinaryIO, end: int, size: int) -> bool:
    """Whether what follows ``end`` is neither a chunk, nor a tag, nor padding."""
    if size - end < 8:
        return False
    for at in (end, end + 1):  # Some writers leave out the byte that pads a chunk of odd length.
        if (header := _chunk_at(file, at)) and (header[0] in _MUSIC_CHUNKS or at + 8 + header[1] <= size):
            return False
    file.seek(end)
    rest = file.read(_TEXT_BYTES)
    is_tag = re.match(rb"\0?(ID3[\x02-\x04]\0|APETAGEX|TAG.{125}\Z)", rest, re.DOTALL)
    return not is_tag and (len(rest) == _TEXT_BYTES or any(rest))


def _look_for_calibration(name: bytes, content: bytes, wave: Wave) -> None:
    if match := _FULL_SCALE.search(content):
        level = float(match[1].replace(b",", b"."))
        if match[2] == b"mps2":
            wave.full_scale, wave.unit = level, "m/s^2"
        else:
            wave.full_scale, wave.unit = _REFERENCE_PA * 10 ** (level / 20), "Pa"
    elif name not in _MUSIC_CHUNKS or (name in _TEXT_CHUNKS and _CALIBRATION_WORDS.search(content)):
        wave.unread.append(f"its block '{name.decode().strip()}'")


class Tail(io.FileIO):
    """A file from ``start`` on, as if that were all of it."""

    def __init__(self, path: Path, start: int) -> None:
        super().__init__(path)
        self._start = start
        self.seek(0)

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        return super().seek(offset + (self._start if whence == io.SEEK_SET else 0), whence) - self._start

    def tell(self) -> int:
        return super().tell() - self._start
