"""WAV, FLAC, AIFF, OGG and MP3, through libsndfile. Full scale is 1."""

import re
from pathlib import Path

import numpy as np
import soundfile

from diag_core.records.builder import Builder, Track
from diag_core.records.record import SIMULATED_MARK

_BLOCK_VALUES = 2**19
_TYPES = {"PCM_S8": "int16", "PCM_U8": "int16", "PCM_16": "int16", "PCM_32": "int32", "DOUBLE": "float64"}
_SHORT_DATA = re.compile(r"(?:data|SSND) : (\d+) \(should be (\d+)\)")
_UNKNOWN_BYTES = 0x7FFFF000
"""A recorder that streams its file declares at least this much."""


def read(path: Path, out: Builder) -> None:
    with soundfile.SoundFile(path) as file:
        dtype = np.dtype(_TYPES.get(file.subtype, "float32"))
        scale = 1 / (np.iinfo(dtype).max + 1) if dtype.kind == "i" else 1.0
        tracks = [out.add(Track(rate_hz=float(file.samplerate), scale=scale)) for _ in range(file.channels)]
        out.simulated = SIMULATED_MARK in file.comment
        block = np.empty((_BLOCK_VALUES // file.channels, file.channels), dtype)
        while len(rows := file.read(out=block)):
            out.append_rows(tracks, rows)
            out.report(tracks[0].length, file.frames)
        found = tracks[0].length
        if (short := _SHORT_DATA.search(file.extra_info)) and found and int(short[1]) > int(short[2]):
            declared = round(int(short[1]) / round(int(short[2]) / found))
            out.cut_short(found, declared if int(short[1]) < _UNKNOWN_BYTES else None)
