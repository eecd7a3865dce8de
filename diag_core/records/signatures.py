"""Which reader a file needs. Its first bytes decide; the ending counts only where they say nothing."""

import re
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from diag_core.errors import CrankscopeError
from diag_core.files import ZIP_DAMAGE

_ENDINGS = {
    "audio": (".wav", ".wave", ".w64", ".rf64", ".bwf", ".flac", ".aif", ".aiff", ".ogg", ".opus", ".mp3"),
    "phone": (".m4a", ".aac", ".amr", ".caf", ".3gp", ".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi"),
    "delimited": (".csv", ".tsv", ".txt", ".dat", ".asc", ".prn"),
    "lvm": (".lvm",),
    "excel": (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"),
    "tdms": (".tdms",),
    "uff": (".uff", ".unv", ".uff58", ".uf", ".ufb"),
    "mdf": (".mf4", ".mdf"),
    "mat": (".mat",),
    "hdf5": (".h5", ".hdf5", ".hdf"),
    "npy": (".npy", ".npz"),
    "parquet": (".parquet", ".pq"),
    "dewesoft": (".d7d", ".d7z", ".dxd", ".dxz"),
}
_READERS = {suffix: module for module, suffixes in _ENDINGS.items() for suffix in suffixes}
SUFFIXES = tuple(_READERS)
"""The usual endings of the files that can be read, in lower case and with their dot."""
AUDIO_SUFFIXES = (*_ENDINGS["audio"], *_ENDINGS["phone"])

_SIGNATURES = {
    "audio": rb"(RIF[FX]|RF64|BW64)....WAVE|riff\x2e\x91|FORM....AIF[FC]|fLaC[\0\x80]|OggS\0|\.snd\0"
    rb"|\xff[\xe2\xe3\xf2\xf3\xfa\xfb]|caff\0",
    "phone": rb"\0...(ftyp|moov|mdat|wide|free)|\x1a\x45\xdf\xa3|#!AMR|RIFF....AVI |\xff[\xf0\xf1\xf8\xf9]",
    "lvm": rb"(\xef\xbb\xbf)?LabVIEW Measurement",
    "tdms": rb"TDSm",
    "uff": rb"\s* {4}-1 *\r?\n +(15|18|55|58b?|82|151|164|1858|24\d\d)\b.*[a-df-zA-DF-Z]",
    "mdf": rb"MDF {5}|UnFinMF ",
    "mat": rb"MATLAB \d\.\d MAT-file",
    "hdf5": rb"(.{512})?\x89HDF\r\n",
    "npy": rb"\x93NUMPY",
    "parquet": rb"PAR1\x15",
    "dewesoft": rb"MULTI_STREAM_FILE",
    "excel": rb"\xd0\xcf\x11\xe0",
}
"""Matched at the start of the file, in this order."""
_OTHER_INSTRUMENTS = {
    rb"[;\s]*HEAD acoustics": ("a HEAD acoustics data file", "WAV, UFF or MAT from ArtemiS"),
    rb"\|CF,|\|imc3,": ("an imc FAMOS data file", "MAT, MDF or CSV from FAMOS"),
    rb"..:WFM#\d|:WFM(PRE|P|OUTPRE)?:": ("a Tektronix waveform file", "CSV"),
    rb"(#\d{1,10})?WAVEDESC": ("a LeCroy trace file", "CSV or MAT"),
    rb"AG\d\d.{0,7}\0": ("a Keysight binary waveform file", "CSV or HDF5"),
    rb"<SALEAE>": ("a Saleae binary export", "CSV"),
    rb"LOGG\x90": ("a Vector BLF bus log", "MDF with decoded signals"),
    rb"MLVLG\0": ("a MegaLogViewer binary log", "CSV"),
    rb"CDF[\x01\x02\x05]": ("a classic netCDF file", "netCDF-4, which is HDF5"),
    rb"\x0e\x03\x13\x01": ("an HDF4 file", "HDF5"),
}
"""Measurements that no well-kept library reads: what each is, and what to export in its place."""
_NO_MEASUREMENTS = {
    rb"%PDF-": "a PDF document",
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a": "a picture",
    rb"TDSh": "only the index of a TDMS file",
    rb"\x1f\x8b\x08|7z\xbc\xaf|Rar!\x1a|\xfd7zXZ|PK\x03\x04": "an archive or a document",
    rb"(\xef\xbb\xbf)?\s*<(\?xml|!DOCTYPE|html)": "an XML document or a web page",
}
_Found = TypeVar("_Found")
_HEAD_BYTES = 4096
_EXPORT = "Export it as WAV, CSV, MAT, TDMS, UFF or MDF"


def choose_reader(path: Path) -> str:
    """The module of `diag_core.records.formats` that reads ``path``, or an error that names its format."""
    head, by_ending = _head(path), _READERS.get(path.suffix.lower())
    if reader := _by_signature(path, head):
        return reader
    if instrument := _first_match(_OTHER_INSTRUMENTS, head):
        raise CrankscopeError(
            f"this is {instrument[0]}, which cannot be read", f"Export it as {instrument[1]}"
        )
    if head.startswith(b"PK") and by_ending in ("excel", "npy", "dewesoft"):
        return by_ending
    if other := _first_match(_NO_MEASUREMENTS, head):
        raise CrankscopeError(f"this is {other}, which cannot be read", "Give the measurement file itself")
    if _is_text(head):
        may_be_table = by_ending not in ("uff", "lvm") and re.search(rb"\d", head)
        return by_ending if by_ending and not may_be_table else "delimited"
    if by_ending in (None, "delimited"):
        raise CrankscopeError("this is a binary file of an unknown format, which cannot be read", _EXPORT)
    return by_ending


def is_measurement(path: Path) -> bool:
    """Whether a file that was found in a folder is worth opening, by its ending or else by its first bytes."""
    if path.suffix.lower() in _READERS:
        return True
    with suppress(OSError):
        head = _head(path) if path.is_file() else b""
        lines = [line for line in head.splitlines()[:-1] if line.strip()]
        rows = sum(bool(re.fullmatch(rb"[-+.,;|\deE\s]+", line)) for line in lines)
        is_table = rows > max(len(lines) / 2, 8)
        return bool(is_table or _by_signature(path, head) or _first_match(_OTHER_INSTRUMENTS, head))
    return False


def _head(path: Path) -> bytes:
    """The first bytes, or those after an ID3 tag, which may stand before sound of any format."""
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
        if re.match(rb"ID3[\x02-\x04]\0", head):
            file.seek(10 + sum(byte << 7 * at for at, byte in enumerate(reversed(head[6:10]))))
            return file.read(_HEAD_BYTES).lstrip(b"\0") or head
    return head


def _by_signature(path: Path, head: bytes) -> str | None:
    if head.startswith(b"PK"):
        with suppress(*ZIP_DAMAGE), zipfile.ZipFile(path) as archive:
            names = archive.namelist()
            if any(name.startswith("xl/workbook") for name in names) or b"opendocument.spreadsheet" in head:
                return "excel"
            if names and all(name.endswith(".npy") for name in names):
                return "npy"
    return next((name for name, pattern in _SIGNATURES.items() if re.match(pattern, head, re.DOTALL)), None)


def _first_match(table: dict[bytes, _Found], head: bytes) -> _Found | None:
    return next((found for pattern, found in table.items() if re.match(pattern, head, re.DOTALL)), None)


def _is_text(head: bytes) -> bool:
    """Whether control characters are rare. A run of zeros may pad a text, and UTF-16 has one in two bytes."""
    if head.startswith((b"\xff\xfe", b"\xfe\xff")) or re.match(rb"\0?([\t\n\r -~]\0){8}", head):
        return True
    text = head.rstrip(b"\0")
    return bool(text) and len(re.findall(rb"[\0-\x08\x0e-\x19]", text)) <= 0.02 * len(text) + 1
