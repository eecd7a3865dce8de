"""WAV, FLAC, AIFF, OGG, MP3 and lossless CAF, through libsndfile. Full scale is 1 unless it is calibrated."""

import math
import re
from pathlib import Path

import numpy as np
import soundfile

from diag_core.errors import CrankscopeError
from diag_core.records.builder import Builder, Track
from diag_core.records.formats.riff import Tail, inspect_wave
from diag_core.records.limits import CHUNK_BYTES
from diag_core.records.record import SIMULATED_MARK

_TYPES = {"PCM_S8": "int16", "PCM_U8": "int16", "PCM_16": "int16", "PCM_32": "int32", "DOUBLE": "float64"}
_SHORT = re.compile(r"(?:data|SSND|Riff size|riff) : (\d+) \(should be (\d+)\)")
"""How libsndfile logs a declared size that is past the end of the file."""
_STREAMED_BYTES = (0x7FFFF000, 0x7FFFFFFF, 0xFFFFFFFF)
"""What a recorder declares when it does not know the size."""
_UNKNOWN_FRAMES = 2**62
_HEADER_BYTES = 2**14
_SAMPLE_BYTES = {
    "PCM_U8": 1,
    "ULAW": 1,
    "ALAW": 1,
    "PCM_16": 2,
    "PCM_24": 3,
    "PCM_32": 4,
    "FLOAT": 4,
    "DOUBLE": 8,
}


class _Stream(soundfile.SoundFile):
    def seekable(self) -> bool:
        """Otherwise soundfile seeks after every read, which restarts the decoder of an MP3 or FLAC."""
        return False


def read(path: Path, out: Builder) -> None:
    wave, size = inspect_wave(path), path.stat().st_size
    try:
        file = _Stream(path)
    except soundfile.LibsndfileError:
        with path.open("rb") as start:
            if start.read(4) not in (b"caff", b"OggS"):
                raise
        from diag_core.records.formats import phone  # FFmpeg knows more of what these two can hold.

        phone.read(path, out)
        return
    with file:
        out.simulated = SIMULATED_MARK in file.comment
        if wave.stale and file.subtype in _SAMPLE_BYTES:
            layout = file.samplerate, file.channels, file.subtype, "LITTLE", "RAW"
            with Tail(path, wave.start) as tail, _Stream(tail, "r", *layout) as samples:
                found = _read_samples(samples, out)
            declared = wave.declared_bytes // (_SAMPLE_BYTES[file.subtype] * file.channels)
            if found > declared:
                out.note("stale_size", declared=declared, found=found)
        elif found := _read_samples(file, out):
            _note_cut(file, found, out)
            if unread := size - wave.start - wave.declared_bytes if wave.stale else _unread_bytes(file, size):
                out.note("unreadable_tail", size_bytes=unread)
    if not found and size > 2**12:
        raise CrankscopeError(
            f"the file was cut short: none of its {size:,} bytes is declared or can be decoded as sound",
            "Repair its header, or import it as raw data in an audio editor",
        )
    for track in out.tracks:
        track.scale, track.unit = track.scale * wave.full_scale, wave.unit
    if wave.unread and not wave.unit:
        out.note("unread_calibration", names=wave.unread)


def _read_samples(file: soundfile.SoundFile, out: Builder) -> int:
    """Read all that can be decoded, and return the number of samples a channel."""
    dtype = np.dtype(_TYPES.get(file.subtype, "float32"))
    scale = 1 / (np.iinfo(dtype).max + 1) if dtype.kind == "i" else 1.0
    tracks = [out.add(Track(rate_hz=float(file.samplerate), scale=scale)) for _ in range(file.channels)]
    block = np.empty((min(CHUNK_BYTES // (4 * file.channels), max(file.frames, 2**12)), file.channels), dtype)
    try:
        while len(rows := file.read(out=block)):
            out.append_rows(tracks, rows)
            block = np.empty_like(block)
            out.report(tracks[0].length, file.frames)
    except soundfile.LibsndfileError:
        out.append_rows(tracks, block[: max(file.tell() - tracks[0].length, 0)])
    return tracks[0].length


def _unread_bytes(file: soundfile.SoundFile, size: int) -> int:
    """What an uncompressed file other than a WAV holds beyond its declared samples, if more than a header."""
    if file.format not in ("AIFF", "CAF", "AU") or file.subtype not in _SAMPLE_BYTES:
        return 0
    rest = size - file.frames * file.channels * _SAMPLE_BYTES[file.subtype]
    return rest if rest > _HEADER_BYTES else 0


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
