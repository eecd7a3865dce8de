"""What the columns of a test plan mean, and the rows of a manifest that follow from that."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Literal

from diag_core.datasets.listing import ANALYSED_CONDITIONS, RESERVED_COLUMNS
from diag_core.datasets.plan_sheet import Plan, is_number
from diag_core.errors import CrankscopeError, about, suggest

Columns = Mapping[str, str] | Literal["proposed"]
"""Each column's meaning, by its heading: a key of `MEANINGS`, another name for a condition, or "" to ignore it."""


@dataclass(frozen=True)
class Meaning:
    title: str
    pattern: str
    """Matches the headings that suggest it, in lower case, without their units and with spaces between words."""
    units: Mapping[str, float] = field(default_factory=dict)
    """The factor to the key's own unit, by each unit in lower case and without spaces or dots."""


_SPARK = r"(spark|ignition|ign)( (timing|angle|advance|time))?( [ab]tdc)?|sa|zzp|zw|zünd(winkel|zeitpunkt)"
_INJECTION = r"(start of injection|injection (timing|angle|advance)|soi)( [ab]tdc)?|(ein)?spritzbeginn"
MEANINGS = {
    "file": Meaning("The record's file", ""),
    "label": Meaning("Label", "label|class|fault"),
    "rig": Meaning("Rig file", "rig"),
    "acquisition": Meaning("Acquisition", "acquisition"),
    "split": Meaning("Train or test", "split"),
    "compression_ratio": Meaning(
        "Compression ratio", "cr|rc|comp(ression)? ratio|epsilon|ε|verdichtung(sverhältnis)?"
    ),
    "rpm": Meaning(
        "Speed (rpm)",
        "(engine )?(speed|rpm)|n|(motor)?drehzahl",
        {"rpm": 1, "1/min": 1, "min-1": 1, "u/min": 1, "rev/min": 1, "hz": 60},
    ),
    "spark_deg": Meaning("Spark angle, ° after TDC", _SPARK),
    "spark_btdc_deg": Meaning("Spark angle, ° before TDC", _SPARK),
    "injection_deg": Meaning("Injection angle, ° after TDC", _INJECTION),
    "injection_btdc_deg": Meaning("Injection angle, ° before TDC", _INJECTION),
    "intake_bar": Meaning(
        "Intake pressure, absolute",
        "p ?(man|manifold|in|int|intake|inlet)|map|(intake|manifold|inlet)( manifold)? pressure|intake"
        "|saugrohrdruck|p ?saug",
        {
            "bar": 1,
            "bara": 1,
            "barabs": 1,
            "mbar": 1e-3,
            "hpa": 1e-3,
            "kpa": 0.01,
            "pa": 1e-5,
            "mpa": 10,
            "psia": 0.0689476,
        },
    ),
    "torque_nm": Meaning(
        "Brake torque",
        "(brake |engine |dyno )?torque|(dreh)?moment|md",
        {"nm": 1, "knm": 1000, "lbft": 1.35582, "ftlb": 1.35582, "lbfft": 1.35582},
    ),
    "fuel_g_s": Meaning(
        "Fuel mass flow",
        "fuel( mass)? (flow|rate|consumption)( rate)?|m ?(dot )?fuel|fuel|kraftstoff(verbrauch|massenstrom)?",
        {
            "g/s": 1,
            "mg/s": 1e-3,
            "kg/s": 1000,
            "g/min": 1 / 60,
            "g/h": 1 / 3600,
            "kg/h": 1 / 3.6,
            "kg/hr": 1 / 3.6,
        },
    ),
    "lambda": Meaning("Lambda", "lambda|λ"),
    "load": Meaning("Load", "load"),
}
_MEANINGFUL = {*RESERVED_COLUMNS, *ANALYSED_CONDITIONS}
_NEED_UNITS = ("fuel", "kraftstoff", "moment", "md")
"""With no unit, these headings may as well mean something else, such as the kind of fuel."""
_BEFORE_TDC = re.compile(r"btdc|before|advance|v\.? ?ot", re.IGNORECASE)
_UNIT = re.compile(r"\s*[\[(]([^\])]*)[\])]")
_NO_UNIT = re.compile(r"-*|1/0|0/1|y/n|v/v|[ymd/.-]{6,}")


def parse_columns(options: Sequence[str] | None) -> Columns | None:
    """The columns that a command's ``--column HEADING=MEANING`` options give."""
    if not options:
        return None
    if list(options) == ["proposed"]:
        return "proposed"
    for option in options:
        if "=" not in option:
            raise CrankscopeError(
                f"--column is '{option}'",
                'Give a heading and its meaning, as in --column "Pressure file=file"',
            )
    return {heading: meaning for heading, _, meaning in (option.rpartition("=") for option in options)}


def proposed_columns(plan: Plan) -> dict[str, str]:
    """The meanings that the headings suggest, for the user to confirm. Each goes to the first column that fits."""
    proposed = {plan.file_heading: "file"}
    for heading in plan.headings:
        fitting = [key for key in MEANINGS if _suggests(heading, key)]
        if len(fitting) == 2:  # an angle, after or before TDC
            fitting = [fitting[_is_before_tdc(heading, plan.cells(heading))]]
        taken = {_column_name(key) for key in proposed.values()}
        if fitting and heading not in proposed and _column_name(fitting[0]) not in taken:
            proposed[heading] = fitting[0]
    return proposed


def unused_conditions(names: Sequence[str]) -> dict[str, str]:
    """The conditions that look like one that enters the analysis but are not named so, each with that one's key."""
    keys = [key for key in MEANINGS if key in ANALYSED_CONDITIONS - {"rpm", *names}]
    return {name: key for name in names for key in keys if _suggests(name, key)}


def needs_columns(plan: Plan) -> bool:
    """False for a workbook that is headed as a manifest is, so that there is nothing to confirm."""
    return any(heading.casefold() != key for heading, key in proposed_columns(plan).items())


def columns_wanted(plan: Plan) -> CrankscopeError:
    options = " ".join(f'--column "{heading}={key}"' for heading, key in proposed_columns(plan).items())
    return CrankscopeError(
        "this is a test plan, and its columns have yet to be given their meanings",
        f"Accept what its headings suggest (--column proposed) or correct that ({options}), as on the Records page",
        plan.path,
    )


def manifest_rows(plan: Plan, columns: Columns) -> dict[int, dict[str, str]]:
    """The plan's rows as a manifest would give them. Rows that name no file are tests that were not run."""
    with about(plan.path):
        given = proposed_columns(plan) if isinstance(columns, str) else _by_heading(plan, columns)
        names = _names(plan, given)
        factors = {heading: _factor(heading, given[heading]) for heading in names if heading in given}
        rows = {}
        for line, row in plan.rows.items():
            cells = {name: _converted(row[heading], factors.get(heading)) for heading, name in names.items()}
            if cells["file"]:
                rows[line] = cells | {"file": _file(plan, cells["file"], row)}
        return rows


def _split(heading: str) -> tuple[str, str]:
    """A heading's words and its unit, in lower case."""
    unit = _UNIT.search(heading)
    words = " ".join(re.findall(r"[^\W_]+", _UNIT.sub(" ", heading).casefold()))
    return words, re.sub(r"[\s.·*⋅]", "", unit[1].casefold()) if unit else ""


def _suggests(heading: str, key: str) -> bool:
    (words, unit), meaning = _split(heading), MEANINGS[key]
    fits_unit = unit in meaning.units if meaning.units and (unit or words in _NEED_UNITS) else True
    return (
        key != "file"
        and fits_unit
        and (heading.casefold() == key or bool(re.fullmatch(meaning.pattern, words)))
    )


def _is_before_tdc(heading: str, cells: Sequence[str]) -> bool:
    """As the heading says. Where it does not, mostly positive angles are an advance."""
    if re.search("atdc|after", heading, re.IGNORECASE):
        return False
    negative = sum(cell.startswith("-") for cell in cells)
    return bool(_BEFORE_TDC.search(heading)) or 2 * negative < len(cells)


def _column_name(meaning: str) -> str:
    return meaning.replace("_btdc_deg", "_deg") if meaning in MEANINGS else meaning


def _by_heading(plan: Plan, columns: Mapping[str, str]) -> dict[str, str]:
    """``columns`` by the plan's own headings. The user may leave out a heading's unit, and ignore its case."""
    spellings = {_split(heading)[0]: heading for heading in reversed(plan.headings)}
    spellings |= {heading.casefold(): heading for heading in plan.headings}
    given = {}
    for typed, meaning in columns.items():
        heading = spellings.get(" ".join(typed.casefold().split())) or spellings.get(_split(typed)[0])
        if heading is None:
            raise CrankscopeError(f"the plan has no column '{typed}'", suggest(typed, plan.headings))
        given[heading] = meaning.strip().casefold()
    return given


def _names(plan: Plan, given: Mapping[str, str]) -> dict[str, str]:
    """Each column's name in the manifest. A plain condition never gets a name that means something."""
    names: dict[str, str] = {}
    chosen = [_column_name(meaning) for meaning in given.values() if meaning]
    if "file" not in chosen:
        raise CrankscopeError(
            "no column is said to name the files", f"Give '{plan.file_heading}' the meaning file"
        )
    for name in chosen:
        if chosen.count(name) > 1:
            raise CrankscopeError(f"several columns have the meaning {name}", "Keep it for one of them")
    for heading in plan.headings:
        if heading in given:
            name = _column_name(given[heading])
        else:
            name = _condition_name(heading)
            while name in (*chosen, *names.values()) or (name in _MEANINGFUL and name != heading.casefold()):
                name += "_plan"
        names |= {heading: name} if name else {}
    return names


def _condition_name(heading: str) -> str:
    """``T_oil [°C]`` becomes ``t_oil_c``."""
    words, unit = _split(heading)
    unit = "" if _NO_UNIT.fullmatch(unit) else unit.replace("%", "pct")
    return "_".join(re.findall(r"[^\W_]+", f"{words} {unit}")) or "column"


def _factor(heading: str, meaning: str) -> float | None:
    """What turns the column's numbers into the unit of its meaning. None for a column of text."""
    if meaning in ("spark_deg", "spark_btdc_deg", "injection_deg", "injection_btdc_deg"):
        return -1 if "btdc" in meaning or "btdc" in heading.casefold() else 1
    units, unit = MEANINGS[meaning].units if meaning in MEANINGS else {}, _split(heading)[1]
    if units and unit and unit not in units:
        raise CrankscopeError(
            f"the unit of '{heading}' cannot be converted to {meaning}",
            f"Give that column in one of {', '.join(units)}, or leave it a plain condition",
        )
    return units.get(unit)


def _converted(cell: str, factor: float | None) -> str:
    return f"{float(cell.replace(',', '.')) * factor + 0.0:.10g}" if factor and is_number(cell) else cell


def _file(plan: Plan, cell: str, row: Mapping[str, str]) -> str:
    """The path that a cell stands for. Among files of one name, it is the one in a folder that the row mentions."""
    found = plan.files.find(cell)
    mentioned = {text.casefold() for text in row.values()}
    found = [
        name for name in found if PurePosixPath(name).parent.name.casefold() in mentioned - {""}
    ] or found
    if len(found) > 1:
        raise CrankscopeError(
            f"'{cell}' could be {' or '.join(found[:3])}", "Give the file's folder and ending in the plan"
        )
    return found[0] if found else cell
