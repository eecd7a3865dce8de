"""A campaign's speed and accuracy: ``python -m benchmarks.campaign speed|page|compare|cars|sweep``."""

import itertools
import os
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import crankscope as cs
from benchmarks.campaign_script import plain_script
from diag_core.campaign import ReadingStore, measure_source
from diag_core.campaign.comparison import compare_measured
from diag_core.campaign.store import versions
from diag_core.simulation import campaigns
from tests.campaign import bench


def timed(work: Callable[[], object]) -> str:
    wall_s, cpu_s = time.perf_counter(), sum(os.times()[:4])
    work()
    return f"{time.perf_counter() - wall_s:.2f} s ({sum(os.times()[:4]) - cpu_s:.2f} s of CPU)"


def speed(folder: Path) -> None:
    """55 text files of 50 cycles at 0.5°: in Python with the libraries imported, then as commands."""
    bench.write_sweep(folder, np.linspace(-45, -5, 55).round(1), cycles=50)
    bench.write_sweep(folder / "warm", [-20])
    cs.measure(folder / "warm/manifest.csv"), plain_script(folder / "warm")
    print("plain script:", timed(lambda: plain_script(folder)))
    for call in ("first call:", "second call:"):
        print("measure,", call, timed(lambda: cs.measure(folder / "manifest.csv")))

    def run(*arguments: object) -> str:
        command = [sys.executable, "-m", *map(str, arguments)]
        return timed(lambda: subprocess.run(command, check=True, stdout=subprocess.DEVNULL))

    os.environ["CRANKSCOPE_CACHE"] = str(folder / "another-cache")
    print("plain script as a command:", run("benchmarks.campaign_script", folder))
    for call in ("first run:", "second run:"):
        print("crankscope measure,", call, run("diag_core", "measure", folder / "manifest.csv", "--json"))


def page(folder: Path, count: int = 5000) -> None:
    """Each view of the page, run again on ``count`` six-cylinder records. The browser's drawing is not included."""
    from streamlit.testing.v1 import AppTest

    from diag_core.resources import APP_FOLDER

    workspace = many_records(folder, count)
    os.environ["CRANKSCOPE_WORKSPACE"] = str(workspace.folder)
    import streamlit

    streamlit.config.set_option("server.address", "127.0.0.1")
    for view in ("table", "plot", "sweep", "map", "compare"):
        app = AppTest.from_file(str(APP_FOLDER / "pages/Campaign.py"), default_timeout=300)
        app.query_params["view"] = view
        print(
            f"{view}: opened in {timed(app.run)}, redrawn in {timed(app.run)}", *(e.value for e in app.error)
        )


def many_records(folder: Path, count: int) -> cs.Workspace:
    """A workspace that lists ``count`` records, whose kept readings are one simulated record's with scatter."""
    workspace, rng = cs.Workspace(folder / "workspace"), np.random.default_rng(0)
    manifest = cs.write_campaign("demo", folder / "demo", loads=[50], seconds=1)
    cs.import_paths(workspace, [next(manifest.parent.glob("*.flac"))], manifest.with_name("rig.toml"))
    (one,) = measure_source(workspace)
    with workspace.transaction(write=True) as db:
        db.executemany(
            "INSERT INTO records (id, name, label, acquisition, split, conditions, rig, simulated, roles, checks)"
            " SELECT ?1, ?1, ?2, ?1, '', ?3, rig, 1, roles, '' FROM records WHERE position = 1",
            [
                (f"{n:016x}", ("healthy", "worn")[n % 2], f'{{"load": "{n // 2 % 21 * 5}"}}')
                for n in range(1, count)
            ],
        )
    entries = workspace.entries(workspace.records().index)
    copies = []
    for entry in entries:
        factors = {"mean_rpm": rng.integers(4, 12) / 6}
        readings = [
            replace(r, value=r.value * factors.get(r.key, rng.normal(1, 0.001))) for r in one.readings
        ]
        copies.append(replace(one, entry=entry, readings=tuple(readings)))
    ReadingStore.in_workspace(workspace.folder).save(list(zip(copies, versions(entries), strict=True)))
    return workspace


def compare(folder: Path, seed: int = 11) -> None:
    """Simulated pairs at one load: how often healthy ones differ, and how often a changed clearance is found."""
    classes = {
        "NO": cs.Faults(),
        **{name: campaigns.CAMPAIGNS["thermal"].classes[name] for name in ("D05", "I05")},
    }
    campaigns.CAMPAIGNS["pairs"] = campaigns.Campaign(cs.Scenario(seconds=2.2), classes, (25, 50, 75), 8)
    measured = measure_source(cs.write_campaign("pairs", folder, seed=seed))
    outcomes = {label: [] for label in classes}
    for before, after in itertools.combinations(measured, 2):
        if before.entry.label == "NO" and before.entry.conditions == after.entry.conditions:
            found = [(one.indicator, one.cylinder) for one in compare_measured([before], [after]).significant]
            outcomes[after.entry.label].append(
                bool(found) if after.entry.label == "NO" else ("ivs_angle_deg", 6) in found
            )
    for label, flags in outcomes.items():
        print(f"{label} against NO: significant in {sum(flags)} of {len(flags)} pairs")


def cars(folder: Path) -> None:
    """Pairs of real recordings of one car, from the ``misfire-cars`` in ``CRANKSCOPE_TEST_DATA``."""
    measured = measure_source(Path(os.environ["CRANKSCOPE_TEST_DATA"], "misfire-cars/manifest.csv"))
    outcomes = defaultdict(list)
    for before, after in itertools.permutations([one for one in measured if not one.reason], 2):
        car, labels = before.entry.conditions["car"], (before.entry.label, after.entry.label)
        repeat = labels[0] == labels[1] and before.entry.name > after.entry.name
        if car == after.entry.conditions["car"] and labels[0] == "healthy" and not repeat:
            found = {one.indicator for one in compare_measured([before], [after]).significant}
            outcomes[car, labels[1]].append((bool(found), bool(found - {"mean_rpm", "idle_rpm"})))
    for (car, label), flags in sorted(outcomes.items()):
        differ, beyond = np.sum(flags, axis=0)
        print(
            f"{car}, {label} against healthy: {differ} of {len(flags)} pairs differ, {beyond} in more than speed"
        )


def sweep(folder: Path, trials: int = 300) -> None:
    """Noisy sweeps of a skewed response whose optimum is known: the error, and how often the interval holds it."""
    import pandas as pd

    rng = np.random.default_rng(0)
    for step_deg in (10, 5, 2):
        misses, margins = [], []
        for best_deg in rng.uniform(-25, -10, trials):
            spark_deg = np.arange(-40, 5, step_deg)
            late = (spark_deg - best_deg) / 25
            imep_bar = 8 - 2 * late**2 * (1 + 0.3 * np.tanh(late)) + rng.normal(0, 0.04, len(late))
            table = pd.DataFrame({"spark_deg": spark_deg, "imep_net_bar": imep_bar, "imep_net_bar_se": 0.04})
            if found := cs.fit_sweep(table, "spark_deg").optimum:
                misses.append(abs(found.x - best_deg))
                margins.append(found.margin)
        rms, held = np.sqrt(np.mean(np.square(misses))), np.mean(np.less(misses, margins))
        print(
            f"every {step_deg}°: {len(misses)} of {trials} found, RMS error {rms:.2f}°, {held:.0%} in the interval"
        )


if __name__ == "__main__":
    for name in sys.argv[1:] or ["speed"]:
        with TemporaryDirectory() as scratch:
            os.environ["CRANKSCOPE_CACHE"] = str(Path(scratch, "cache"))
            {"speed": speed, "page": page, "compare": compare, "cars": cars, "sweep": sweep}[name](
                Path(scratch)
            )
