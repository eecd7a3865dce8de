"""A workspace at size: importing a folder of short clips, and the Records page with 5,000 records.

Run with ``python -m benchmarks.workspace``. The clips are noise with a DC offset for each label, laid out like
the second paper's data set. The page is run by Streamlit's AppTest, so the browser's drawing is not counted.
"""

import os
import tempfile
from itertools import count
from pathlib import Path

import numpy as np
import soundfile
from streamlit.testing.v1 import AppTest

from benchmarks.timing import print_table, side_by_side
from diag_core.workspace import Workspace, edit_records, import_paths

APP = Path(__file__).parents[1] / "app.py"
LABELS = ["Normal", *(f"Fault_{letter}" for letter in "ABCDEFGHIJK")]
RECORDS = 5000


def write_clips(folder: Path, clips: int, samples: int, seed: int) -> Path:
    rng = np.random.default_rng(seed)
    for n in range(clips):
        place, number = n % len(LABELS), n // len(LABELS) + 1
        path = folder / LABELS[place] / f"{LABELS[place]} ({number}).wav"
        path.parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(path, 0.002 * place + 0.1 * rng.standard_normal(samples), 44_100)
    return folder


def importing(scratch: Path) -> list[tuple[str, str]]:
    tenth = write_clips(scratch / "tenth", 12 * 18, 44_100, seed=0)
    whole = write_clips(scratch / "whole", 12 * 179, 44_100, seed=1)
    names, results = count(), []

    def fresh_import(folder: Path) -> None:
        results.append(import_paths(Workspace(scratch / f"workspace-{next(names)}"), [folder]))

    tenth_s, whole_s = side_by_side(lambda: fresh_import(tenth), lambda: fresh_import(whole))
    reported = any("offset" in finding.values["clue"] for finding in results[-1].shortcuts)
    return [
        ("Import and check 12 folders of 18 one-second clips", f"{tenth_s:.2f}"),
        (f"The same with 179 clips (DC shortcut {'reported' if reported else 'MISSED'})", f"{whole_s:.2f}"),
    ]


def listing(scratch: Path) -> list[tuple[str, str]]:
    os.environ["CRANKSCOPE_WORKSPACE"] = str(scratch / "large")
    workspace = Workspace()
    import_paths(workspace, [write_clips(scratch / "many", RECORDS, 1000, seed=2)])
    ids = workspace.records().index
    edit_records(workspace, {i: {"load": str(25 * (n % 4)), "day": str(n // 100)} for n, i in enumerate(ids)})
    rows_shown = []

    def show(**query: str) -> None:
        page = AppTest.from_file(APP, default_timeout=120)
        page.query_params.update(query)
        rows_shown.append(len(page.run().dataframe[0].value))

    show()  # loads the libraries, as the server does once
    times_s = side_by_side(
        show, lambda: show(search="fault_b"), lambda: show(where_label="Normal", where_load="0")
    )
    tasks = ["List all", "Search", "Filter by label and load"]
    return [
        (f"{task}: {rows:,} of {len(ids):,} records", f"{time_s:.2f}")
        for task, rows, time_s in zip(tasks, rows_shown[-3:], times_s, strict=True)
    ]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        print_table(
            ["Task", "Time (s)"], (row for part in (listing, importing) for row in part(Path(folder)))
        )
