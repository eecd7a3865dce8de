"""An explanation as plain values, for the command's JSON and for every table."""

from dataclasses import asdict
from typing import Any

from diag_core.explain import wording
from diag_core.explain.explanation import Explanation
from diag_core.explain.faithfulness import DELETED
from diag_core.explain.methods import Map
from diag_core.explain.shares import Share

_KEYS = (
    "event",
    "cylinder",
    "channel",
    "span",
    "angle_deg",
    "coincides_with",
    "share",
    "low",
    "high",
    "chance",
)


def share_row(row: Share) -> dict[str, Any]:
    return {key: getattr(row, key) for key in _KEYS}


def removal_row(found: Explanation, row: Share) -> dict[str, Any]:
    return share_row(row) | {"fall": row.amount, "probability": found.removal.probability_without(row)}


def summary(found: Explanation, shown: Map, *, tests: bool = False) -> dict[str, Any]:
    """``events`` and ``regions`` are by removal; those of the map ``shown`` are under ``map``."""
    case, lead, folded = found.case, found.lead, found.folded(shown)
    of_map: dict[str, Any] = {
        "method": shown.method,
        "layer": shown.layer,
        "answer": wording.map_sentence(found, shown),
        "empty": shown.empty,
        "agrees": wording.agrees(found, shown),
        "events": [share_row(row) for row in shown.shares if row.event],
        "regions": [share_row(row) for row in shown.shares if not row.event],
        "folded_peak_deg": folded and folded.peak_deg,
    }
    if tests:
        curves = found.deletion(shown)
        of_map["deletion"] = curves and {
            "replaced": DELETED,
            **asdict(curves),
            "beats_random": curves.beats_random,
        }
        of_map["randomised_correlation"] = found.randomised(shown)
    return {
        "answer": wording.headline(found),
        "predicted": case.predicted,
        "probabilities": dict(zip(case.classes, case.probabilities.tolist(), strict=True)),
        "label": case.label,
        "against": case.rivals,
        "method": "removal",
        "absolute": bool(found.cycles and found.cycles.absolute),
        "leading_event": removal_row(found, lead) if lead and lead.event else None,
        "events": [removal_row(found, row) for row in found.events],
        "regions": [removal_row(found, row) for row in found.removal.shares if not row.event],
        "sensors": [asdict(sensor) for sensor in found.sensors],
        "shortcuts": [asdict(shortcut) for shortcut in found.shortcuts],
        "map": of_map,
        "simulated": found.simulated,
    }


def table_rows(found: Explanation, shown: Map) -> list[dict[str, Any]]:
    """A row for each region, the largest share first, with the map's share of the same region beside it."""
    mapped = {(row.name, row.channel): row for row in shown.shares}
    rows = []
    for row in found.removal.shares:
        twin = mapped.get((row.name, row.channel))
        # A gap is narrower in the map's own regions, so it takes the map's sum over this one's positions.
        share = twin.share if twin else shown.share_of(row)
        rows.append(
            {
                "Where": " + ".join([row.name, *row.coincides_with])
                if row.event
                else "gap"
                if found.events
                else "",
                "Span": row.span,
                "Channel": row.channel,
                "Share": row.share,
                "Low": row.low,
                "High": row.high,
                "Chance": row.chance,
                "Fall in log-odds": row.amount,
                "Probability left": found.removal.probability_without(row),
                "Map share": share,
                "Map chance": (twin or row).chance,
            }
        )
    return rows if found.events else [{k: v for k, v in row.items() if k != "Where"} for row in rows]


def sensor_rows(found: Explanation) -> list[dict[str, Any]]:
    return [
        {
            "Sensor replaced": sensor.channel,
            "Part of the evidence": sensor.part,
            "Fall in log-odds": sensor.fall,
            "Probability left": sensor.probability,
        }
        for sensor in found.sensors
    ]
