"""Each kind of bad input gets one line with its file, cause and remedy, exit 2, and no result."""

import pickle
import shutil

import numpy as np
import pytest

from diag_core.records.limits import MAX_FILE_BYTES
from tests.files import RATE_HZ, RIG, write_tree, write_wav

WHEEL = '[engine]\ncylinders = 4\n[[channel]]\ncolumn = 1\nrole = "crank"\nteeth = {}\nmissing = 2\n'


class Trap:
    def __reduce__(self):
        return open, ("sprung", "w")


@pytest.fixture(scope="module")
def bad_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bad")
    tooth = np.arange(3 * RATE_HZ) / RATE_HZ * 15 * 60  # a 60-2 wheel at 900 rpm
    wheel = 0.5 * np.sin(2 * np.pi * tooth) * (tooth % 60 < 58)
    write_wav(folder / "wheel.wav", samples=wheel)
    write_wav(folder / "short.wav", samples=wheel[: RATE_HZ // 10])
    write_wav(folder / "silence.wav", samples=0 * wheel)
    for name in ("noise.wav", "worn/a.wav", "worn/b.wav", "worn/c.wav"):
        write_wav(folder / name, seconds=3)
    texts = {
        "empty.csv": "",
        "words.tdms": "not what its name says",
        "wheel.toml": WHEEL.format(60),
        "36-teeth.toml": WHEEL.format(36),
        "sound.toml": RIG.format(4),
        "order.toml": "[engine]\ncylinders = 4\nfiring_order = [1, 3, 3, 2]",
        "misspelt.toml": "[engine]\ncylinders = 4\nbore = 80",
        "one-class.csv": "file,label\n" + "".join(f"worn/{name}.wav,worn\n" for name in "abc"),
        "missing.csv": "file,label\nnoise.wav,healthy\ngone.wav,worn",
    }
    (folder / "pickle.ckpt").write_bytes(pickle.dumps(Trap()))
    shutil.make_archive(folder / "damaged", "zip", folder / "worn")
    return write_tree(folder, texts)


@pytest.mark.parametrize(
    ("command", "named", "cause"),
    [
        ("inspect empty.csv", "empty.csv", "is empty"),
        ("import words.tdms", "words.tdms", "damaged"),
        ("align silence.wav --rig wheel.toml", "silence.wav", "no pulses"),
        ("align noise.wav --rig wheel.toml", "noise.wav", "no pulses"),
        ("align silence.wav --rig sound.toml", "silence.wav", "silent"),
        ("align noise.wav --rig sound.toml", "noise.wav", "no running engine"),
        ("align short.wav --rig wheel.toml", "short.wav", "less than one"),
        ("align wheel.wav --rig 36-teeth.toml", "wheel.wav", "60"),
        ("align wheel.wav --rig order.toml", "order.toml", "firing"),
        ("align wheel.wav --rig misspelt.toml", "misspelt.toml", "bore_mm"),
        ("train one-class.csv --out made", "one-class.csv", "worn"),
        ("train missing.csv --out made", "gone.wav", "not there"),
        ("diagnose damaged.zip noise.wav", "damaged.zip", "damaged"),
        ("diagnose pickle.ckpt noise.wav", "pickle.ckpt", "pickles are never opened"),
    ],
)
def test_one_message_and_no_result(bad_files, crankscope, monkeypatch, command, named, cause):
    monkeypatch.chdir(bad_files)
    before = set(bad_files.iterdir())
    outcome = crankscope(*command.split(), "--json")
    assert (outcome.code, outcome.out, outcome.err.count("\n")) == (2, "", 1)
    assert f"{named}: " in outcome.err and cause in outcome.err.partition(f"{named}: ")[2]
    assert set(bad_files.iterdir()) == before


def test_the_wheel_of_these_cases_is_sound(bad_files, crankscope):
    aligned = crankscope("align", bad_files / "wheel.wav", "--rig", bad_files / "wheel.toml", "--json").json
    assert aligned["mean_rpm"] == pytest.approx(900, rel=0.01)


def test_an_oversized_file_is_refused_before_it_is_read(tmp_path, crankscope):
    with (path := tmp_path / "huge.wav").open("wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)  # sparse, so it takes no room
    outcome = crankscope("import", path)
    path.unlink()
    assert outcome.code == 2 and "past the limit" in outcome.err
