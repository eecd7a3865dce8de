"""A campaign, its sweeps and its comparisons in words."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from math import floor, log10

import pandas as pd

from diag_core.campaign.comparison import Comparison, Finding
from diag_core.campaign.differences import Difference
from diag_core.campaign.operating_map import OperatingMap
from diag_core.campaign.sweep import Sweep
from diag_core.campaign.table import NOTE_SEPARATOR, condition_columns, indicator_columns, record_keys
from diag_core.datasets.plan_columns import unused_conditions
from diag_core.indicators import all_indicators
from diag_core.words import count, some_names

TOLD = 3
"""How many differences or records a sentence names before it only counts them."""
CONDITIONS = {
    "spark_deg": ("Spark angle", "° after TDC"),
    "injection_deg": ("Injection angle", "° after TDC"),
    "compression_ratio": ("Compression ratio", ""),
    "intake_bar": ("Intake pressure", "bar"),
    "torque_nm": ("Brake torque", "Nm"),
    "fuel_g_s": ("Fuel flow", "g/s"),
    "lambda": ("Lambda", ""),
    "rpm": ("Set speed", "rpm"),
    **{name: (name.capitalize(), "") for name in ("load", "label", "cylinder", "file")},
}
_WORK = ("imep_net_bar", "imep_gross_bar", "bmep_bar", "torque_nm", "brake_power_kw")


def title_and_unit(column: str) -> tuple[str, str]:
    indicator = all_indicators().get(column)
    return (indicator.title, indicator.unit) if indicator else CONDITIONS.get(column, (column, ""))


def heading(column: str) -> str:
    title, unit = title_and_unit(column)
    return f"{title} ({unit})" if unit else title


def _name(column: str) -> str:
    """A column's title within a sentence."""
    title = title_and_unit(column)[0]
    return title if title[1:2].isupper() else title[:1].lower() + title[1:]


def amount(column: str, value: float, margin: float | None = None, sign: str = "") -> str:
    """A value with its unit, and with a margin to two digits."""
    unit = title_and_unit(column)[1]
    unit = unit if unit[:1] in ("", "°", "%") else f" {unit}"
    if not margin:
        return f"{value:{sign}.4g}{unit}"
    places = max(1 - floor(log10(margin)), 0)
    return f"{value:{sign}.{places}f} ± {margin:.{places}f}{unit}"


def describe_table(table: pd.DataFrame) -> str:
    records = table["reason"].groupby(record_keys(table)).first()
    failed = int(records.notna().sum())
    text = (
        f"{count(len(records) - failed, 'record')} with {count(len(indicator_columns(table)), 'indicator')}"
    )
    return text + (f"; {failed:,} could not be measured." if failed else ".")


def table_notes(table: pd.DataFrame, most: int = 10) -> Iterator[str]:
    """Why records have no result, and what is doubtful in the others. Records with the same words are told together."""
    for column in ("reason", "notes"):
        files = defaultdict(list)
        for name, joined in table[["file", column]].dropna().drop_duplicates().to_numpy():
            for text in joined.split(NOTE_SEPARATOR):
                files[text].append(name)
        yield from (f"{some_names(names)}: {text}" for text, names in list(files.items())[:most])
        if len(files) > most:
            yield f"The column '{column}' has {len(files) - most:,} more."
    if "peak_pressure_bar" in indicator_columns(table):
        for name, key in unused_conditions(condition_columns(table)).items():
            yield f"The condition '{name}' does not enter the results. To use it, give it as {key}."


def optimum_name(sweep: Sweep) -> str:
    if sweep.x == "spark_deg" and sweep.y in _WORK and sweep.goal == "max":
        return "MBT"
    return "Maximum" if sweep.goal == "max" else "Minimum"


def describe_sweep(sweep: Sweep) -> str:
    extreme, found = "highest" if sweep.goal == "max" else "lowest", sweep.optimum
    if found is None:
        at_end = sweep.best_x in (sweep.rows[sweep.x].min(), sweep.rows[sweep.x].max())
        where = f"{_name(sweep.x)} {amount(sweep.x, sweep.best_x)}"
        if at_end:
            return f"The sweep encloses no optimum: {_name(sweep.y)} is {extreme} at its end, at {where}."
        return (
            f"The points scatter too much to show an optimum. The {extreme} {_name(sweep.y)} is at {where}."
        )
    where, value = amount(sweep.x, found.x, found.margin), amount(sweep.y, found.y)
    doubt = " Other settings vary too, so this is no clean sweep." * bool(sweep.also_varied)
    if optimum_name(sweep) == "MBT":
        return f"MBT is at {where}, where {_name(sweep.y)} is {value}.{doubt}"
    return f"{title_and_unit(sweep.y)[0]} is {extreme}, {value}, at {_name(sweep.x)} {where}.{doubt}"


def sweep_notes(sweep: Sweep) -> Iterator[str]:
    low, high = sweep.curve["x"].iloc[[0, -1]]
    yield (
        f"The curve is fitted from {low:.4g} to {amount(sweep.x, high)}: the widest range about the best point "
        "that a parabola or a cubic describes. The band and the optimum's interval are at 95%."
    )
    if sweep.also_varied:
        yield f"These records also differ in {', '.join(map(_name, sweep.also_varied))}, which may cause the change."


def describe_map(found: OperatingMap) -> str:
    def place(row: pd.Series) -> str:
        return f"{amount(found.z, row[found.z])} at " + " and ".join(
            f"{_name(axis)} {amount(axis, row[axis])}" for axis in (found.x, found.y)
        )

    values = found.rows[found.z]
    lowest, highest = (place(found.rows.iloc[at]) for at in (values.argmin(), values.argmax()))
    return f"{title_and_unit(found.z)[0]} runs from {lowest} to {highest}."


def map_note(found: OperatingMap) -> str:
    if found.grid is None:
        return (
            f"A map needs records that vary both {_name(found.x)} and {_name(found.y)}. These are the points."
        )
    return "The map is interpolated linearly between the records, and not drawn beyond them."


def quantity_title(indicator: str, cylinder: int | None) -> str:
    return title_and_unit(indicator)[0] + (f", cylinder {cylinder}" if cylinder else "")


def _quantity_name(indicator: str, cylinder: int | None) -> str:
    return f"cylinder {cylinder}'s {_name(indicator)}" if cylinder else f"the {_name(indicator)}"


def describe_comparison(comparison: Comparison) -> str:
    """The answer, and anything that is wrong with the baseline."""
    told = comparison.significant
    sentences = [_describe_difference(one) for one in told[:TOLD]]
    if len(told) > TOLD:
        sentences.append(f"{len(told) - TOLD} more differ.")
    if not told:
        sentences.append(
            f"None of the {len(comparison.differences)} indicators differs by more than a remount would."
        )
    return " ".join(
        [*sentences, *_labels(comparison.findings), *_disagreements(comparison.findings, "before")]
    )


def _describe_difference(one: Difference) -> str:
    words = (
        ("earlier", "later")
        if one.indicator.endswith("angle_deg") or one.indicator[:2] == "ca"
        else ("lower", "higher")
    )
    name = _quantity_name(one.indicator, one.cylinder)
    size = amount(one.indicator, abs(one.difference), one.margin)
    return f"{name[0].upper()}{name[1:]} is {size} {words[one.difference > 0]}."


def _labels(findings: Sequence[Finding]) -> Iterator[str]:
    if faulty := [finding for finding in findings if finding.kind == "labelled_faulty"]:
        names = some_names([f"{finding.record} ('{finding.values['label']}')" for finding in faulty])
        outcome = ", and left out" if faulty[0].values["left_out"] else ""
        yield f"Labelled faulty in the baseline{outcome}: {names}."


def _disagreements(findings: Sequence[Finding], side: str) -> Iterator[str]:
    """A sentence for each record, about its clearest departure."""
    by_record = defaultdict(list)
    own = [finding for finding in findings if finding.kind == "disagrees" and finding.values["side"] == side]
    for finding in sorted(own, key=lambda finding: -finding.values["severity"]):
        by_record[finding.record].append(finding.values)
    who = "The baselines" if side == "before" else "The records of the second side"
    for record, (first, *more) in list(by_record.items())[:TOLD]:
        size = amount(first["quantity"][0], float(f"{abs(first['departure']):.2g}"))
        others = "the others" if first["outvoted"] else some_names(first["others"])
        rest = f" and in {count(len(more), 'more indicator')}" * bool(more)
        outcome = "so it is left out there" if first["left_out"] else "which widens the interval"
        what = _quantity_name(*first["quantity"])
        yield f"{who} disagree: {record} is {size} from {others} in {what}{rest}, {outcome}."
    if len(by_record) > TOLD:
        yield f"{count(len(by_record) - TOLD, 'more record')} of that side disagree."


def comparison_notes(comparison: Comparison) -> Iterator[str]:
    findings = comparison.findings
    paired = f", paired by {', '.join(comparison.matched_by)}" * bool(comparison.matched_by)
    yield (
        f"{count(len(comparison.before), 'record')} before and {len(comparison.after):,} after{paired}. A difference "
        "is after less before. The intervals allow for remounted sensors, and hold all together at 95%."
    )
    yield from _disagreements(findings, "after")
    if unmatched := [finding.record for finding in findings if finding.kind == "unmatched"]:
        yield f"Left out, since the other side has no record at that operating point: {some_names(unmatched)}."
    if bare := [finding.record for finding in findings if finding.kind == "no_rig"]:
        yield f"Unlike the others, {some_names(bare)} came with no rig, so one was guessed. Give it the right one."
    if other := [_name(finding.values["name"]) for finding in findings if finding.kind == "other_setting"]:
        yield f"The sides were set differently in {', '.join(other)}, which may cause the differences."
    for finding in findings:
        if finding.kind == "refused":
            yield f"{finding.record} is left out: {finding.values['reason']}"
        elif finding.kind == "other_speed":
            yield (
                "The sides ran at different speeds ({before:.0f} and {after:.0f} rpm), "
                "which alone changes most indicators."
            ).format(**finding.values)
        elif finding.kind == "relative_cylinders":
            yield "Without a known TDC a cylinder cannot be found again in another record, so none is compared."


def comparison_rows(differences: Sequence[Difference]) -> list[dict[str, object]]:
    """A row for each difference, with headings for a reader."""
    return [
        {
            "Indicator": heading(one.indicator),
            "Cylinder": one.cylinder,
            "Before": one.before,
            "After": one.after,
            "Difference": one.difference,
            "±": one.margin,
            "Significant": one.significant,
        }
        for one in differences
    ]
