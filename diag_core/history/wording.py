"""Histories and alarms in sentences and rows, for the commands and the page alike."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from datetime import datetime, time
from typing import Any

import numpy as np

from diag_core.campaign.wording import amount, quantity_title, title_and_unit
from diag_core.history.control_limits import FEWEST_RECORDS
from diag_core.history.logbook import Limit
from diag_core.history.trend import LEARNING_RECORDS, Alarm, History
from diag_core.words import count, some_names


def when(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d}" if moment.time() == time() else f"{moment:%Y-%m-%d %H:%M}"


def alarm_title(alarm: Alarm) -> str:
    if alarm.value is None:
        return f"{'Health check' if alarm.kind == 'health' else 'Model'}: {alarm.name}"
    return quantity_title(alarm.name, alarm.cylinder)


def describe_alarm(alarm: Alarm) -> str:
    if alarm.value is None or alarm.limit is None:
        source = "health check found" if alarm.kind == "health" else "model's verdict was"
        return f"The {source} {alarm.name} when the record arrived."
    side = "above" if alarm.value > alarm.limit else "below"
    usual = "" if alarm.expected is None else f" Healthy records read {amount(alarm.name, alarm.expected)}."
    return (
        f"{alarm_title(alarm)}: {amount(alarm.name, alarm.value)} is {side} the {alarm.kind} limit of "
        f"{amount(alarm.name, alarm.limit)}.{usual}"
    )


def alarm_summary(alarm: Alarm) -> dict[str, Any]:
    """For JSON."""
    return asdict(alarm) | {"message": describe_alarm(alarm)}


def describe_limit(limit: Limit) -> str:
    bounds = {"at least": limit.low, "at most": limit.high}
    words = [
        f"{name} {amount(limit.indicator, value)}" for name, value in bounds.items() if value is not None
    ]
    return f"{quantity_title(limit.indicator, limit.cylinder)}: {' and '.join(words)}"


def describe_history(history: History) -> str:
    if (since := history.alarm_since) is not None:
        first, *others = history.current_alarms
        more = f" {len(others)} more alarm{'s are' if len(others) > 1 else ' is'} on." if others else ""
        return f"{history.engine} has been in alarm since {when(since)}. {describe_alarm(first)}{more}"
    if not history.records:
        return f"No record of {history.engine} has a date."
    last = f"its last record, of {when(history.times[-1])},"
    if warnings := history.warnings_of(len(history.records) - 1):
        return f"{history.engine}: {last} needs another to confirm it. {describe_alarm(warnings[0])}"
    if history.state == "not judged":
        reason = history.records[-1].reason or "No healthy record was taken at its speed and load."
        return f"{history.engine}: {last} cannot be judged. {reason}"
    if history.latest != len(history.records) - 1:
        return f"{history.engine} has no limits here yet: they need {FEWEST_RECORDS} records at one speed."
    learning = " They are still being learnt." if history.state == "learning" else ""
    return f"{history.engine}: {last} is within its limits.{learning}"


def history_notes(history: History) -> Iterator[str]:
    """Where the limits come from, and which records they do not reach."""
    if period := history.logbook.healthy:
        source = f"in the healthy period, {period[0]} to {period[1]}"
        if not any(period[0] <= moment.date() <= period[1] for moment in history.times):
            source = f"that came first, since the healthy period, {period[0]} to {period[1]}, holds none"
    else:
        source = f"that are taken as healthy: the first {LEARNING_RECORDS} at each speed, and the first at a new load"
    yield f"Limits are learnt from {history.learnt_from.sum()} of {len(history.records)} records {source}."
    if name := history.points.load_name:
        yield f"Records are compared at like speed and like load, by their {name}."
    elif history.records:
        yield "No record gives its load, so all are taken to be at one. If they are not, add the condition load."
    unjudged = [one for at, one in enumerate(history.records) if history.state_of(at) == "not judged"]
    groups = {
        "Left out, as they have no date such as 2026-03-14": history.undated,
        "Could not be measured": [one for one in unjudged if one.reason],
        "Not judged, as too few healthy records match them": [one for one in unjudged if not one.reason],
    }
    for words, records in groups.items():
        if names := [one.entry.name for one in records]:
            yield f"{words}: {some_names(names)}."


def describe_engines(histories: Sequence[History]) -> str:
    alarmed = [one.engine for one in histories if one.state == "alarm"]
    engines = count(len(histories), "engine")
    if not alarmed:
        return f"No alarm is on, among {engines}."
    return f"{len(alarmed):,} of {engines} {'is' if len(alarmed) == 1 else 'are'} in alarm. The worst is {alarmed[0]}."


def engine_row(history: History) -> dict[str, Any]:
    """One row of the list of engines."""
    alarms, since = history.current_alarms, history.alarm_since
    worst = alarms or (history.warnings_of(len(history.records) - 1) if history.records else ())
    return {
        "engine": history.engine,
        "state": history.state,
        "severity": round(history.worst, 2),
        "alarms": len(alarms),
        "worst": alarm_title(worst[0]) if worst else None,
        "since": since and when(since),
        "records": len(history.records) + len(history.undated),
        "last": when(history.times[-1]) if history.times else None,
        "simulated": history.simulated,
    }


def alarm_rows(history: History) -> list[dict[str, Any]]:
    """Every alarm that the engine has had, the newest first."""
    return [
        {
            "date": when(history.times[at]),
            "file": history.records[at].entry.name,
            "alarm": alarm_title(alarm),
            "value": alarm.value,
            "limit": alarm.limit,
            "unit": "" if alarm.value is None else title_and_unit(alarm.name)[1],
            "kind": alarm.kind,
            "severity": round(alarm.severity, 2),
        }
        for at in reversed(range(len(history.records)))
        for alarm in history.alarms[at]
    ]


def record_summary(history: History, at: int) -> dict[str, Any]:
    """One record of a history, for JSON."""
    record, load = history.records[at], history.points.load[at]
    return {
        "file": record.entry.name,
        "engine": history.engine,
        "date": history.times[at].isoformat(),
        "rpm": float(history.points.rpm[at]),
        "load": float(load) if np.isfinite(load) else None,
        "state": history.state_of(at),
        "alarms": list(map(alarm_summary, history.alarms[at])),
        "warnings": list(map(alarm_summary, history.warnings_of(at))),
        "refusal": record.reason,
        "simulated": record.simulated,
    }
