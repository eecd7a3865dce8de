"""Measuring every indicator on one listed record. Whatever goes wrong is part of the result."""

import logging
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from diag_core.blas import one_blas_thread
from diag_core.datasets.entry import Entry
from diag_core.errors import CrankscopeError, MissingSettingError, NoMemoryError, about
from diag_core.indicators import Reading, Subject, all_indicators, measure_record
from diag_core.indicators.combustion import combustion_of
from diag_core.signals.combustion.wording import describe_tdc_source
from diag_core.signals.cycles import MEASURED_ROLES


@dataclass(frozen=True, eq=False)
class MeasuredRecord:
    """One record's readings, or the reason that it has none."""

    entry: Entry
    readings: tuple[Reading, ...] = ()
    reason: str | None = None
    """Why nothing could be measured."""
    notes: tuple[str, ...] = ()
    """What is assumed or doubtful, and why indicators that the record's channels should give are missing."""
    simulated: bool = False
    cycles: int | None = None
    tdc: str | None = None
    """Where the TDC behind its combustion figures comes from."""
    retry: bool = False
    """Whether it failed through no fault of the record's, so that another attempt may succeed."""

    def error(self) -> CrankscopeError:
        """`reason` as an error about this record."""
        cause, _, remedy = str(self.reason).rpartition(". ")
        return CrankscopeError(cause, remedy, self.entry.name)


@one_blas_thread()
def measure_entry(entry: Entry) -> MeasuredRecord:
    """Read a record and measure it. This never raises, so that one record cannot stop a campaign."""
    try:
        with about(entry.name):
            return _measure(entry, Subject(entry.read(), entry.conditions))
    except CrankscopeError as error:
        return refused(entry, error)
    except Exception as error:
        logging.getLogger(__name__).exception("Measuring %s failed", entry.name)
        return MeasuredRecord(
            entry, reason=f"Crankscope itself failed here ({error}). Please report it.", retry=True
        )


def refused(entry: Entry, error: CrankscopeError) -> MeasuredRecord:
    return MeasuredRecord(entry, reason=error.reason, retry=isinstance(error, NoMemoryError))


def _measure(entry: Entry, subject: Subject) -> MeasuredRecord:
    record = subject.record
    found = measure_record(subject)
    readings = tuple(reading for reading in found.readings if np.isfinite(reading.value))
    faults = [error for error in found.unmeasured.values() if not isinstance(error, MissingSettingError)]
    try:
        cycles = len(subject.cycles)
    except CrankscopeError as error:
        cycles, faults = None, [error, *faults]
    # A stated speed, or the level of a noise that is no engine, is not a result.
    indicators, trivial = all_indicators(), {"operating"} if cycles else {"operating", "orders"}
    groups = {indicators[reading.key].group for reading in readings}
    if not readings or (faults and record.with_role(*MEASURED_ROLES) and groups <= trivial):
        first, *_ = *faults, *found.unmeasured.values()
        return replace(refused(entry, first), simulated=record.simulated)
    notes, tdc = [*record.notes, *map(_sentence, faults)], None
    with suppress(CrankscopeError):
        combustion = subject.analysis(combustion_of)
        notes, tdc = notes + combustion.notes, describe_tdc_source(combustion)
    return MeasuredRecord(entry, readings, None, tuple(dict.fromkeys(notes)), record.simulated, cycles, tdc)


def _sentence(error: CrankscopeError) -> str:
    """The error without its file, which the row names."""
    return str(CrankscopeError(error.cause, error.remedy))
