"""Small records and zips for the tests of importing."""

import zipfile
import zlib

import numpy as np
import soundfile

RATE_HZ = 8000
RIG = '[engine]\ncylinders = {}\n[[channel]]\ncolumn = 1\nrole = "sound"\n'


def write_wav(path, seconds=0.25, offset=0.0, samples=None):
    """Noise that differs with the file's name and its last two folders."""
    if samples is None:
        rng = np.random.default_rng(zlib.crc32("/".join(path.parts[-3:]).encode()))
        samples = offset + 0.1 * rng.standard_normal(round(seconds * RATE_HZ))
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, RATE_HZ, format="WAV")
    return path


def write_tree(folder, files):
    """A text for each name; None makes a WAV."""
    for name, text in (files if isinstance(files, dict) else dict.fromkeys(files)).items():
        if text is None:
            write_wav(folder / name)
        else:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)
    return folder


def zip_folder(folder, path, prefix="", extra=()):
    with zipfile.ZipFile(path, "w") as archive:
        for file in sorted(folder.rglob("*")):
            archive.write(file, prefix + file.relative_to(folder).as_posix())
        for name in extra:
            archive.writestr(name, "clutter")
    return path


def holdings(workspace):
    """All that a workspace says of its records and rigs, with a checksum of every sample."""
    table = workspace.records().join(workspace.conditions().add_suffix(" (condition)"))
    records = [
        (
            key,
            row.dropna().to_dict(),
            workspace.findings(key),
            [zlib.crc32(channel.read()) for channel in workspace.open_record(key).channels],
        )
        for key, row in table.iterrows()
    ]
    return records, workspace.rigs()
