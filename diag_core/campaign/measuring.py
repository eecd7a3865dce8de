"""Measuring a campaign: what is kept is reused, and the rest is computed on every core."""

import os
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Protocol

from diag_core.campaign.readings import MeasuredRecord, measure_entry, refused
from diag_core.campaign.store import ReadingStore, versions
from diag_core.campaign.table import cycle_table, record_table
from diag_core.datasets.entry import Entry
from diag_core.datasets.opening import describe_file, list_paths
from diag_core.datasets.plan_columns import Columns
from diag_core.engine import Rig, load_rig
from diag_core.errors import CrankscopeError
from diag_core.processes import process_pool, worker_count
from diag_core.progress import Progress, silent

if TYPE_CHECKING:
    import pandas as pd

PROCESSES_WORTH_S = 4.0
"""Work goes to processes only if this much CPU time is left, since each first has to import the libraries."""
WORKER_BYTES = 1 << 29
MAX_THREADS = 4
"""More would only wait for the interpreter's lock."""
SAVE_EVERY_S = 1.0


class StoredRecords(Protocol):
    """What a campaign needs of a `Workspace`."""

    folder: Path

    def records(self) -> "pd.DataFrame": ...

    def entries(self, ids: Iterable[str]) -> list[Entry]: ...


Source = str | Path | StoredRecords


def measure(
    source: Source,
    rig: Rig | str | Path | None = None,
    *,
    columns: Columns | None = None,
    by_cycle: bool = False,
    progress: Progress = silent,
) -> "pd.DataFrame":
    """Measure every indicator on every record of a campaign.

    Records are measured in parallel. The readings are kept, and a later call measures only the records whose file,
    rig or conditions have changed.

    Parameters
    ----------
    source : str, Path or Workspace
        A manifest, a test plan in Excel, a folder, a zip, one record, or all the records of a workspace.
    rig : Rig, str or Path, optional
        A rig, or a rig file, for the records that come with none.
    columns : mapping of str to str, or "proposed", optional
        For a test plan in Excel: what each column means, by its heading, as in ``{"Pressure file": "file",
        "CR [V/V]": "compression_ratio"}``. Columns that it leaves out are plain conditions. "proposed" accepts the
        meanings that the headings suggest.
    by_cycle : bool
        Give a row for each cycle, with the indicators that single cycles have.
    progress : callable, optional
        Called with the fraction done and a message.

    Returns
    -------
    pandas.DataFrame
        A row for each record and measured cylinder: ``file``, ``cylinder``, ``label``, the conditions, ``cycles``,
        every indicator, the standard errors as ``KEY_se``, ``simulated``, ``reason``, ``tdc`` (its source) and
        ``notes``. An indicator of the whole engine stands in each cylinder's row. A record that cannot be measured
        has one row, with its ``reason``.

    Raises
    ------
    CrankscopeError
        If the source cannot be read, or lists no record.

    Examples
    --------
    >>> import crankscope as cs
    >>> table = cs.measure("healthy.flac", rig="rig.toml").set_index("cylinder")
    >>> round(table.loc[6, "mean_rpm"], -1), round(table.loc[6, "ivs_angle_deg"], -1)
    (np.float64(1200.0), np.float64(210.0))
    """
    measured = measure_source(source, rig, columns=columns, by_cycle=by_cycle, progress=progress)
    return cycle_table(measured) if by_cycle else record_table(measured)


def measure_source(
    source: Source,
    rig: Rig | str | Path | None = None,
    *,
    columns: Columns | None = None,
    by_cycle: bool = False,
    describe: Callable[[Entry], Entry] | None = None,
    progress: Progress = silent,
) -> list[MeasuredRecord]:
    """`measure`, as a result for each record. ``describe`` can add to what is known of each listed file."""
    with measured_files(
        source, rig, columns=columns, by_cycle=by_cycle, describe=describe, progress=progress
    ) as measured:
        return measured


@contextmanager
def measured_files(
    source: Source,
    rig: Rig | str | Path | None = None,
    *,
    columns: Columns | None = None,
    by_cycle: bool = False,
    describe: Callable[[Entry], Entry] | None = None,
    progress: Progress = silent,
) -> Iterator[list[MeasuredRecord]]:
    """`measure_source`, with files that last as long as the block even if they came out of a zip."""
    if not isinstance(source, str | Path):
        if not (entries := source.entries(source.records().index)):
            raise CrankscopeError("the workspace has no records", "Import some", source.folder)
        yield measure_entries(entries, ReadingStore.in_workspace(source.folder), progress, by_cycle=by_cycle)
        return
    rig = load_rig(rig) if isinstance(rig, str | Path) else rig
    with TemporaryDirectory(prefix="crankscope-") as scratch:
        listing = list_paths([path := Path(source)], rig, Path(scratch), columns=columns)
        if listing.plans or not listing.entries:
            nothing = CrankscopeError(
                "there are no records here", "Give a manifest, or a folder of records", path
            )
            raise listing.problems[-1 if listing.plans else 0] if listing.problems else nothing
        entries = [describe_file(path, rig)] if path in listing.loose else listing.entries
        entries = [describe(entry) for entry in entries] if describe else entries
        measured = measure_entries(entries, ReadingStore.in_cache(), progress, by_cycle=by_cycle)
        for at, entry, error in reversed(listing.missing):
            measured.insert(at, refused(entry, error))
        for error in set(listing.problems) - {error for _, _, error in listing.missing}:
            measured.append(refused(Entry(Path(), str(error.file), "", str(error.file)), error))
        yield measured


def kept_readings(
    entries: Sequence[Entry], store: ReadingStore, *, by_cycle: bool = False
) -> list[MeasuredRecord | None]:
    """Each entry's kept result, or None where it has yet to be measured. It reads no record."""
    return store.load(entries, versions(entries), by_cycle=by_cycle)


def measure_entries(
    entries: Sequence[Entry], store: ReadingStore, progress: Progress = silent, *, by_cycle: bool = False
) -> list[MeasuredRecord]:
    """Each entry's result: the one in ``store``, or else a new one, which is stored even if the rest is cancelled."""
    current = versions(entries)
    kept = store.load(entries, current, by_cycle=by_cycle)
    results = {at: one for at, one in enumerate(kept) if one and not one.retry}
    waiting = {at: entry for at, entry in enumerate(entries) if at not in results}
    unsaved: list[tuple[MeasuredRecord, str]] = []
    saved_s = time.monotonic()
    try:
        with closing(_in_parallel(waiting)) as finished:
            for done, (at, measured) in enumerate(finished, 1):
                results[at] = measured
                unsaved.append((measured, current[at]))
                if time.monotonic() > saved_s + SAVE_EVERY_S:
                    store.save(unsaved)
                    unsaved, saved_s = [], time.monotonic()
                progress(done / len(waiting), f"Measured {measured.entry.name}")
    finally:
        if unsaved:
            store.save(unsaved)
    return [results[at] for at in range(len(entries))]


def _in_parallel(entries: Mapping[int, Entry]) -> Generator[tuple[int, MeasuredRecord], None, None]:
    """The results as they finish. Threads begin at once, and hand over to processes if much is left."""
    waiting = iter(entries.items())
    for at, entry in islice(waiting, 1):  # alone, since it imports and compiles what the others use
        yield at, measure_entry(entry)
    threads, left, start_s = min(os.cpu_count() or 1, MAX_THREADS), len(entries) - 1, time.process_time()

    def while_quick() -> Iterator[tuple[int, Entry]]:
        for started in range(left):
            finished = started - threads + 1
            if (
                finished > 0
                and (time.process_time() - start_s) / finished * (left - started) > PROCESSES_WORTH_S
            ):
                return
            yield next(waiting)

    with ThreadPoolExecutor(threads) as executor:
        yield from _completed(executor, while_quick(), threads)
    if rest := list(waiting):
        workers = min(worker_count(WORKER_BYTES), len(rest))
        with process_pool(workers, "Measure again: the finished records are kept") as pool:
            yield from _completed(pool, iter(rest), 2 * workers)


def _completed(
    executor: Executor, waiting: Iterator[tuple[int, Entry]], at_once: int
) -> Iterator[tuple[int, MeasuredRecord]]:
    """Only ``at_once`` records are handed out at a time, so a cancellation need not wait for the rest."""
    running: dict[Future[MeasuredRecord], int] = {}
    while True:
        for at, entry in islice(waiting, at_once - len(running)):
            running[executor.submit(measure_entry, entry)] = at
        if not running:
            return
        for future in wait(running, return_when=FIRST_COMPLETED).done:
            yield running.pop(future), future.result()
