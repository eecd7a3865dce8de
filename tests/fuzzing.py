"""Spoil small good files at random and give them to the parsers, under a cap on memory and time.

    python -m tests.fuzzing FOLDER [--cases 1000] [--seed 0] [--only csv zip]

A find is anything but a result or one `CrankscopeError`: a traceback, a warning, or reaching a cap. Each is
printed and kept in FOLDER. After a crash of the process itself, the file is the one in FOLDER/work.
"""

import argparse
import io
import re
import resource
import shutil
import signal
import sys
import traceback
import warnings
import zipfile
from pathlib import Path
from random import Random
from unittest.mock import patch

import numpy as np

from diag_core.datasets import open_entries
from diag_core.engine import PRESETS, Rig, event_schedule, load_rig, rig_to_toml
from diag_core.errors import CrankscopeError
from diag_core.quality import suggest_channels
from diag_core.records import read_lift_table, read_record, write_store
from diag_core.records.text import rows
from diag_core.workspace import Workspace, back_up, import_paths, restore_backup
from diag_core.workspace.catalog_table import CatalogTable
from diag_core.workspace.quality_checks import run_checks
from tests.files import RIG, write_tree, zip_folder
from tests.records.writers import signals, written

MAX_BYTES = 2 * 2**30
MAX_CPU_S = 10
TOKENS = [
    *b"\0 \n \r \t , ; | \" ' # - . e : = [ ] ( ) { } / \\ .. \xff\xfe \xef\xbb\xbf \xe2\x88\x92 \xc2\xb2".split(
        b" "
    ),
    *b"0 -1 1e308 -1e308 1e-320 1e999 nan inf 99999999999999999999 4294967295 true null [] {} 23:59:59".split(),
    *(
        b" ",
        b"9" * 5000,
        b"[" * 2000,
        b" " * 20_000,
        b"a " * 5000,
        b"\xff" * 4,
        b"\0" * 8,
        b"\xff\xff\xff\x7f",
    ),
]
SCOPE = "Model,X\nSample Interval,1.0e-4\nRecord Length,60\nVertical Units,V,V\n\nSource,CH1,CH2\n"


class Overdue(BaseException):
    pass


def spoilt(data, random):
    for _ in range(random.choice((1, 1, 2, 4))):
        at = int(len(data) * random.random() ** random.choice((1, 3)))  # headers matter most
        words = list(re.finditer(rb"[\w.+-]+", data[at : at + 200]))
        token, span = random.choice(TOKENS), random.choice((1, 4, 30, 400))
        match random.randrange(7):
            case 0:
                data = data[:at] + bytes([random.randrange(256)]) + data[at + 1 :]
            case 1:
                data = data[:at] + token + data[at + random.choice((0, len(token))) :]
            case 2:
                data = data[:at] + data[at + span :]
            case 3:
                data = data[:at] + data[at : at + span] * random.choice((1, 50)) + data[at:]
            case 4:
                data = data[:at]
            case _ if words:
                word = random.choice(words)
                head, tail = data[: at + word.start()], data[at + word.end() :]
                data = head + token + (tail.replace(word[0], token) if random.random() < 0.2 else tail)
    return data


def spoilt_within(data, random):
    """A sound zip, one of whose members is spoilt."""
    with zipfile.ZipFile(io.BytesIO(data)) as source, zipfile.ZipFile(out := io.BytesIO(), "w") as target:
        chosen = random.choice([name for name in source.namelist() if name.endswith((".json", ".npy"))])
        for name in source.namelist():
            target.writestr(name, spoilt(source.read(name), random) if name == chosen else source.read(name))
    return out.getvalue()


def open_record(path):
    record = write_store(path, path.with_name("store"))
    suggest_channels(record)
    run_checks(record, lambda *_: None)


def open_compiled(path):
    """The compiled parser must give what the ordinary one gives."""

    def outcome():
        try:
            return [channel.read().tolist() for channel in read_record(path).channels]
        except CrankscopeError as error:
            return str(error)

    ordinary = outcome()
    with patch.object(rows, "COMPILED_BYTES", 0):
        np.testing.assert_equal(outcome(), ordinary)


def open_set(path):
    write_tree(path.parent, {"a.wav": "", "sub/b.wav": "", "six.toml": RIG.format(6)})
    with open_entries(path):
        pass


def open_rig(path):
    rig_to_toml(rig := load_rig(path))
    event_schedule(rig.engine)


def open_backup(path):
    restore_backup(workspace := Workspace(path.with_name("workspace")), path)
    for key in CatalogTable.of(workspace).records.index:
        workspace.findings(key)
        [channel.read() for channel in workspace.open_record(key).channels]


def record(kind):
    return lambda folder: written(kind, folder, signals(0, 80), 8000)


def text(name, content):
    return lambda folder: write_tree(folder, {name: content}) / name


def table(columns, delimiter):
    return "".join(delimiter.join(f"{value:.5f}" for value in row) + "\n" for row in np.transpose(columns))


def good_zip(folder):
    files = {"manifest.csv": "file,label\nx/a.wav,x", "x/a.wav": "sound", "rig.toml": RIG.format(2)}
    return zip_folder(write_tree(folder / "set", files), folder / "set.zip")


def good_backup(folder):
    import_paths(
        workspace := Workspace(folder / "workspace"), [record("csv")(folder)], Rig(engine={"cylinders": 1})
    )
    back_up(workspace, folder / "backup.zip")
    return folder / "backup.zip"


_LIFT = table([np.arange(0, 720, 20), 9 * np.hanning(36)], "\t")
_WHEEL = {"column": 1, "role": "crank", "teeth": 60, "missing": 2, "tdc_after_mark_deg": 90}
_RIG = rig_to_toml(Rig(rate_hz=8000, engine=next(iter(PRESETS.values())), channel=[_WHEEL]))
_MANIFEST = "file,label,rig,split,load\na.wav,healthy,six.toml,train,50\nsub/b.wav,worn,,test,75\n"
TARGETS = {
    **{
        kind: (record(kind), spoilt, open_record)
        for kind in ("csv", "lvm", "tdms", "npy", "mat5", "uff58", "wav-float")
    },
    "npz": (record("npz"), spoilt_within, open_record),
    "compiled": (record("csv"), spoilt, open_compiled),
    "scope": (text("a.csv", SCOPE + table(signals(0, 60).T, ",")), spoilt, open_record),
    "semicolons": (
        text(
            "a.txt",
            "t;a;b\ns;V;g\n" + table([np.arange(60) / 1e3, *signals(0, 60).T[:2]], ";").replace(".", ","),
        ),
        spoilt,
        open_record,
    ),
    "lift": (text("lift.txt", f"angle [deg]\tlift [mm]\n{_LIFT}"), spoilt, read_lift_table),
    "manifest": (text("manifest.csv", _MANIFEST), spoilt, open_set),
    "rig": (text("rig.toml", _RIG), spoilt, open_rig),
    "zip": (good_zip, spoilt, open_set),
    "backup": (good_backup, spoilt_within, open_backup),
}
"""How to write a good file, to spoil it, and to open it."""


def attempt(parse, path):
    """What went wrong, or None."""
    signal.setitimer(signal.ITIMER_PROF, MAX_CPU_S)
    try:
        parse(path)
    except CrankscopeError as error:
        if isinstance(error.__cause__, MemoryError):
            return f"MemoryError {error.__cause__}"
        if "Crankscope failed" in error.cause:
            return f"{error.cause}: {error.__cause__}"
        str(error).encode()
    except (Exception, Overdue) as error:
        frames = traceback.extract_tb(error.__traceback__)
        place = next((frame for frame in reversed(frames) if "diag_core" in frame.filename), frames[-1])
        return f"{type(error).__name__} at {Path(place.filename).name}:{place.lineno}: {str(error)[:80]}"
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
    return None


def fuzz(folder, names, cases, seed):
    finds = {}
    for name in names:
        write, spoil, parse = TARGETS[name]
        (folder / name).mkdir(parents=True)
        good = write(folder / name)
        parse(good)
        data = good.read_bytes()
        for case in range(cases):
            shutil.rmtree(folder / "work", ignore_errors=True)
            (folder / "work").mkdir()
            (path := folder / "work" / good.name).write_bytes(spoil(data, Random(f"{seed} {name} {case}")))
            with warnings.catch_warnings(record=True) as warned:
                warnings.simplefilter("always", RuntimeWarning)
                found = attempt(parse, path)
            found = found or next((f"{Path(w.filename).name}:{w.lineno}: {w.message}" for w in warned), None)
            if found and (key := found.partition(": ")[0]) not in finds:
                finds[key] = shutil.copy(path, folder / f"{name}-{case}{path.suffix}")
                print(f"{finds[key]}: {found}", flush=True)
    print(f"{cases * len(names):,} files, {len(finds)} finds")
    return finds


def overdue(*_):
    raise Overdue


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--cases", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", nargs="+", default=list(TARGETS), choices=TARGETS)
    options = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_DATA, (MAX_BYTES, MAX_BYTES))
    signal.signal(signal.SIGPROF, overdue)
    sys.exit(bool(fuzz(options.folder, options.only, options.cases, options.seed)))
