"""WAV, FLAC, AIFF, OGG and MP3, through libsndfile. Full scale is 1."""

import math
import re
from pathlib import Path

import numpy as np
import soundfile

from diag_core.errors import CrankscopeError
from diag_core.records.builder import Builder, Track
from diag_core.records.limits import CHUNK_BYTES
from diag_core.records.record import SIMULATED_MARK

_TYPES = {"PCM_S8": "int16", "PCM_U8": "int16", "PCM_16": "int16", "PCM_32": "int32", "DOUBLE": "float64"}
_SHORT = re.compile(r"(?:data|SSND|Riff size|riff) : (\d+) \(should be (\d+)\)")
"""How libsndfile logs a declared size that is past the end of the file."""
_STREAMED_BYTES = (0x7FFFF000, 0x7FFFFFFF, 0xFFFFFFFF)
"""What a recorder declares when it does not know the size."""
_UNKNOWN_FRAMES = 2**62


class _Stream(soundfile.SoundFile):
    def seekable(self) -> bool:
        """Otherwise soundfile seeks after every read, which restarts the decoder of an MP3 or FLAC."""
        return False


def read(path: Path, out: Builder) -> None:
    with _Stream(path) as file:
        dtype = np.dtype(_TYPES.get(file.subtype, "float32"))
        scale = 1 / (np.iinfo(dtype).max + 1) if dtype.kind == "i" else 1.0
        tracks = [out.add(Track(rate_hz=float(file.samplerate), scale=scale)) for _ in range(file.channels)]
        out.simulated = SIMULATED_MARK in file.comment
        block = np.empty(
            (min(CHUNK_BYTES // (4 * file.channels), max(file.frames, 2**12)), file.channels), dtype
        )
        try:
            while len(rows := file.read(out=block)):
                out.append_rows(tracks, rows)
                block = np.empty_like(block)
                out.report(tracks[0].length, file.frames)
        except soundfile.LibsndfileError:
            out.append_rows(tracks, block[: max(file.tell() - tracks[0].length, 0)])
        if not tracks[0].length and (size := path.stat().st_size) > 2**12:
            raise CrankscopeError(
                f"the file was cut short: none of its {size:,} bytes is declared or can be decoded as sound",
                "Repair its header, or import it as raw data in an audio editor",
            )
        if tracks[0].length:
            _note_cut(file, tracks[0].length, out)


def _note_cut(file: soundfile.SoundFile, found: int, out: Builder) -> None:
    short = _SHORT.search(file.extra_info)
    declared_bytes, found_bytes = map(int, short.groups()) if short else (0, 0)
    if declared_bytes > found_bytes and declared_bytes not in _STREAMED_BYTES:
        frame_bytes = found_bytes // found or found_bytes / found
        out.cut_short(found, found + math.ceil((declared_bytes - found_bytes) / frame_bytes))
    elif found < file.frames * (0.98 if file.format == "MP3" else 1) and file.frames < _UNKNOWN_FRAMES:
        out.cut_short(found, file.frames)
    elif "end-of-stream" in file.extra_info.casefold():
        out.cut_short(found)
