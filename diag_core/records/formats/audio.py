"""WAV, FLAC, AIFF, OGG and MP3, through libsndfile. Full scale is 1."""

import re
from pathlib import Path

import numpy as np
import soundfile

from diag_core.records.builder import Builder, Track
from diag_core.records.record import SIMULATED_MARK

_BLOCK_VALUES = 2**18
_TYPES = {"PCM_S8": "int16", "PCM_U8": "int16", "PCM_16": "int16", "PCM_32": "int32", "DOUBLE": "float64"}
_SHORT_DATA = re.compile(r"(?:data|SSND) : (\d+) \(should be (\d+)\)")
_UNKNOWN_FRAMES = 2**62
_UNKNOWN_BYTES = 0x7FFFF000
"""A recorder that streams its file declares at least this much."""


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
        block = np.empty((_BLOCK_VALUES // file.channels, file.channels), dtype)
        try:
            while len(rows := file.read(out=block)):
                out.append_rows(tracks, rows)
                block = np.empty_like(block)
                out.report(tracks[0].length, file.frames)
        except soundfile.LibsndfileError:
            out.append_rows(tracks, block[: max(file.tell() - tracks[0].length, 0)])
        _note_cut(file, tracks[0].length, out)


def _note_cut(file: soundfile.SoundFile, found: int, out: Builder) -> None:
    short = _SHORT_DATA.search(file.extra_info)
    if short and found and int(short[1]) > int(short[2]):
        declared = round(int(short[1]) / (round(int(short[2]) / found) or int(short[2]) / found))
        out.cut_short(found, declared if int(short[1]) < _UNKNOWN_BYTES else None)
    elif found < file.frames * (0.98 if file.format == "MP3" else 1) and file.frames < _UNKNOWN_FRAMES:
        out.cut_short(found, file.frames)
    elif "lacks an end-of-stream" in file.extra_info or "without an End-Of-Stream" in file.extra_info:
        out.cut_short(found)
