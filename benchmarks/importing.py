"""Import speed against each library alone, scaling with size, and memory and zoom on a 2 GB record.

python -m benchmarks.importing [--megabytes 200] [--large-megabytes 2000] [--only speed scaling large parser]
"""

import argparse
import multiprocessing
import shutil
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

from benchmarks.timing import print_table, side_by_side
from diag_core.engine import Rig
from diag_core.records import Record, minmax_decimate, read_record, write_store

RATE_HZ = 51_200
NAMES = ("vibration", "sound", "encoder", "index")
ROWS = 2**20
RIG = {
    "engine": {"cylinders": 4},
    "rate_hz": RATE_HZ,
    "channel": [
        {"column": 1, "role": "vibration"},
        {"column": 2, "role": "sound"},
        {"column": 3, "role": "crank", "teeth": 360},
        {"column": 4, "role": "crank", "teeth": 1},
    ],
}
SMALLER = {"a.uff": 10, "a.xlsx": 100}
"""These libraries are too slow for the full size."""
Blocks = Iterable[np.ndarray]


def blocks(rows: int) -> Iterator[np.ndarray]:
    """Noise with one impact in the middle, an encoder and its index, at 1200 rpm: (sample, channel)."""
    noise = np.random.default_rng(0).normal(0, 0.05, (ROWS, 2))
    for start in range(0, rows, ROWS):
        at = np.arange(start, min(start + ROWS, rows))
        turns = at * 20 / RATE_HZ
        block = np.column_stack(
            [noise[: len(at)], 0.8 * np.sin(720 * np.pi * turns), 0.8 * (turns % 1 < 0.02)]
        )
        block[at == rows // 2, 0] = 0.9
        yield block.astype(np.float32)


def write_sound(subtype: str) -> Callable[[Path, Blocks], None]:
    def write(path: Path, parts: Blocks) -> None:
        import soundfile

        with soundfile.SoundFile(path, "w", RATE_HZ, len(NAMES), subtype) as file:
            for block in parts:
                file.write(block)

    return write


def write_tdms(path: Path, parts: Blocks) -> None:
    from nptdms import ChannelObject, TdmsWriter

    with TdmsWriter(path) as writer:
        for block in parts:
            columns = zip(NAMES, block.T.copy(), strict=True)
            writer.write_segment([ChannelObject("run", *c, {"wf_increment": 1 / RATE_HZ}) for c in columns])


def write_csv(path: Path, parts: Blocks, fixed: bool = True) -> None:
    """With a fixed number of decimals, as instruments write, or with as few as each value needs."""
    import pyarrow
    import pyarrow.csv

    with path.open("wb") as file:
        done = 0
        for block in parts:
            columns = dict(zip(NAMES, block.T.astype(np.float64).round(6), strict=True))
            table = pyarrow.table({**columns, "time": ((done + np.arange(len(block))) / RATE_HZ).round(8)})
            if fixed:
                places = {name: pyarrow.decimal128(15, 6) for name in NAMES} | {
                    "time": pyarrow.decimal128(15, 8)
                }
                table = table.cast(pyarrow.schema(places))
            pyarrow.csv.write_csv(table, file, pyarrow.csv.WriteOptions(include_header=not done))
            done += len(block)


def whole(parts: Blocks) -> dict[str, np.ndarray]:
    return dict(zip(NAMES, np.concatenate(list(parts)).T.copy(), strict=True))


def binary_formats() -> dict[str, tuple[Callable[[Path, Blocks], object], Callable[[Path], Blocks]]]:
    """For each file name, how to write it and how its library alone reads it."""
    import asammdf
    import h5py
    import nptdms
    import pandas as pd
    import pyarrow.parquet
    import python_calamine
    import pyuff
    import scipy.io
    import soundfile

    def write_hdf5(path: Path, parts: Blocks) -> None:
        with h5py.File(path, "w") as file:
            file.update(whole(parts))

    def read_hdf5(path: Path) -> Blocks:
        with h5py.File(path) as file:
            return [dataset[()] for dataset in file.values()]

    def write_mdf(path: Path, parts: Blocks) -> None:
        columns = whole(parts)
        times = np.arange(len(columns["sound"])) / RATE_HZ
        with asammdf.MDF() as file:
            file.append([asammdf.Signal(values, times, name=name) for name, values in columns.items()])
            file.save(path)

    def read_mdf(path: Path) -> Blocks:
        with asammdf.MDF(path) as file:
            signals = file.select(list(NAMES), copy_master=False)
            return [signals[0].timestamps, *(signal.samples for signal in signals)]

    def read_sound(path: Path) -> Blocks:
        return [soundfile.read(path, dtype="float32")[0]]

    def write_uff(path: Path, parts: Blocks) -> None:
        fields = {
            "type": 58,
            "binary": 1,
            "func_type": 1,
            "abscissa_spacing": 1,
            "orddenom_spec_data_type": 0,
        }
        fields |= dict.fromkeys(["rsp_node", "rsp_dir", "ref_node", "ref_dir"], 1)
        sets = [{**fields, "data": values, "x": [0, 1 / RATE_HZ]} for values in whole(parts).values()]
        pyuff.UFF(str(path)).write_sets(sets)

    def read_workbook(path: Path) -> Blocks:
        sheet = python_calamine.load_workbook(path).get_sheet_by_index(0, load_merged_cells=False)
        return [np.array(sheet.to_python()[1:])]

    return {
        "a.uff": (write_uff, lambda path: [found["data"] for found in pyuff.UFF(str(path)).read_sets()]),
        "a.xlsx": (lambda path, parts: pd.DataFrame(whole(parts)).to_excel(path, index=False), read_workbook),
        "16-bit.wav": (write_sound("PCM_16"), read_sound),
        "24-bit.wav": (write_sound("PCM_24"), read_sound),
        "float.wav": (write_sound("FLOAT"), read_sound),
        "16-bit.flac": (write_sound("PCM_16"), read_sound),
        "a.tdms": (write_tdms, lambda path: [c[:] for c in nptdms.TdmsFile.read(path)["run"].channels()]),
        "a.mf4": (write_mdf, read_mdf),
        "a.h5": (write_hdf5, read_hdf5),
        "a.mat": (
            lambda path, parts: scipy.io.savemat(path, whole(parts)),
            lambda path: [values for name, values in scipy.io.loadmat(path).items() if name in NAMES],
        ),
        "a.npy": (
            lambda path, parts: np.save(path, np.concatenate(list(parts))),
            lambda path: [np.load(path)],
        ),
        "a.npz": (
            lambda path, parts: np.savez(path, **whole(parts)),
            lambda path: list(np.load(path).values()),
        ),
        "a.parquet": (
            lambda path, parts: pyarrow.parquet.write_table(pyarrow.table(whole(parts)), path),
            lambda path: [column.to_numpy() for column in pyarrow.parquet.read_table(path).columns],
        ),
    }


def converting(path: Path) -> Callable[[], object]:
    return lambda: write_store(path, tempfile.mkdtemp(dir=path.parent))


def read_and_write(path: Path, read: Callable[[Path], Blocks]) -> Callable[[], None]:
    def work() -> None:
        with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
            file.writelines(np.ascontiguousarray(values).data for values in read(path))

    return work


def speed(megabytes: int) -> Iterator[list[str]]:
    import pandas as pd

    for name, (write, read) in binary_formats().items():
        with tempfile.TemporaryDirectory() as folder:
            write(path := Path(folder) / name, blocks(megabytes * 10**6 // 16 // SMALLER.get(name, 1)))
            ours, bare = side_by_side(converting(path), read_and_write(path, read))
        yield [name, f"{ours:.2f}", f"{bare:.2f}", f"{ours / bare:.2f}", "1.5"]
    for name, fixed in (("fixed-digits.csv", True), ("fewest-digits.csv", False)):
        with tempfile.TemporaryDirectory() as folder:
            write_csv(path := Path(folder) / name, blocks(megabytes * 10**6 // 50), fixed)
            ours, bare = side_by_side(converting(path), partial(pd.read_csv, path))
        yield [f"{name}, against pandas.read_csv", f"{ours:.2f}", f"{bare:.2f}", f"{ours / bare:.2f}", "0.5"]


LARGE = {"a.wav": (write_sound("PCM_16"), 8), "a.tdms": (write_tdms, 16), "a.csv": (write_csv, 50)}
"""The writer and the bytes a row."""


def scaling(megabytes: int) -> Iterator[list[str]]:
    for name, (write, row_bytes) in LARGE.items():
        with tempfile.TemporaryDirectory() as folder:
            paths = [Path(folder) / f"{times}{name}" for times in (1, 10)]
            for path, tenths in zip(paths, (1, 10), strict=True):
                write(path, blocks(megabytes * tenths * 10**5 // row_bytes))
            small, large = side_by_side(*map(converting, paths))
        yield [name, f"{small:.3f}", f"{large:.3f}", f"{large / small:.1f}"]


def peak_megabytes() -> float:
    """This process's greatest resident memory, as Linux counts it."""
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1000


def import_align_and_zoom(path: Path) -> list[str]:
    from diag_core.signals import align
    from diag_core.workspace import Workspace, import_paths

    workspace, start = Workspace(path.parent / "workspace"), time.perf_counter()
    import_paths(workspace, [path], Rig.parse(RIG))
    imported = time.perf_counter()
    record = workspace.open_record(workspace.records().index[0])
    cycles = align(record)
    cycles.mean("column_1")
    aligned = time.perf_counter()
    channel, zooms, kept = record.channels[0], [], True
    middle = len(channel) // 2
    for half in np.geomspace(500, middle, 25).astype(int).tolist():
        zoom = time.perf_counter()
        kept &= middle in minmax_decimate(channel, middle - half, middle + half, 4000)[0]
        zooms.append(time.perf_counter() - zoom)
    times = [f"{imported - start:.1f}", f"{aligned - imported:.1f}", f"{len(cycles):,}"]
    return [*times, f"{peak_megabytes():.0f}", f"{max(zooms):.3f}", "yes" if kept else "NO"]


def read_directly(path: Path) -> list[str]:
    read_record(path)
    return [f"{peak_megabytes():.0f}"]


def large(megabytes: int) -> Iterator[list[str]]:
    for name, (write, row_bytes) in LARGE.items():
        with tempfile.TemporaryDirectory() as folder:
            write(path := Path(folder) / name, blocks(megabytes * 10**6 // row_bytes))
            row = [f"{name}, {path.stat().st_size / 1e6:,.0f} MB"]
            for work in (import_align_and_zoom, read_directly):
                with multiprocessing.get_context("spawn").Pool(1) as fresh:
                    row += fresh.apply(work, [path])
                shutil.rmtree(path.parent / "workspace", ignore_errors=True)
        yield row


def cold_cpu_s(path: Path, compiled: bool) -> list[float]:
    """The CPU time of converting a text file, and of all its import, in a process that has loaded no parser."""
    from diag_core.records.text import rows
    from diag_core.workspace import Workspace, import_paths, importing

    rows.COMPILED_BYTES = 0 if compiled else 2**62
    spent_s = []

    def timed(*arguments: Any) -> Record:
        start = time.process_time()
        record = write_store(*arguments)
        spent_s.append(time.process_time() - start)
        return record

    with (
        tempfile.TemporaryDirectory(dir=path.parent) as folder,
        patch.object(importing, "write_store", timed),
    ):
        start = time.process_time()
        import_paths(Workspace(Path(folder) / "workspace"), [path], Rig.parse(RIG))
        return [*spent_s, time.process_time() - start]


def parsers(*megabytes: int) -> Iterator[list[str]]:
    for size in megabytes:
        with tempfile.TemporaryDirectory() as folder:
            write_csv(path := Path(folder) / "a.csv", blocks(size * 10**6 // 50))
            with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as fresh:
                ours, arrow = (fresh.apply(cold_cpu_s, [path, compiled]) for compiled in (True, False))
            for work, fast, plain in zip(("convert", "import and check"), ours, arrow, strict=True):
                yield [
                    f"{path.stat().st_size / 1e6:,.0f} MB, {work}",
                    f"{fast:.2f}",
                    f"{plain:.2f}",
                    f"{plain / fast:.2f}",
                ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=200)
    parser.add_argument("--large-megabytes", type=int, default=2000)
    parser.add_argument("--only", nargs="+", default=["speed", "scaling", "large", "parser"])
    options = parser.parse_args()
    if "speed" in options.only:
        header = ["File", "To a store (s)", "Library and a plain write (s)", "Ratio", "Target"]
        print_table(header, speed(options.megabytes))
    if "scaling" in options.only:
        print()
        print_table(["File", "A tenth (s)", "The whole (s)", "Ratio"], scaling(2 * options.megabytes))
    if "large" in options.only:
        print()
        header = ["File", "Import (s)", "Align and mean (s)", "Cycles", "Peak (MB)", "Slowest zoom (s)"]
        print_table([*header, "Impact kept", "Peak of read_record (MB)"], large(options.large_megabytes))
    if "parser" in options.only:
        print()
        header = ["CSV, in a new process", "Compiled parser (CPU s)", "Arrow (CPU s)", "Ratio"]
        print_table(header, parsers(options.megabytes, options.large_megabytes))


if __name__ == "__main__":
    main()
