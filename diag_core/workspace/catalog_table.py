"""The catalog as tables to filter and edit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import pandas as pd

from diag_core.datasets.files import natural_key
from diag_core.words import count
from diag_core.workspace.catalog import Workspace

_CONDITION_SUFFIX = " (condition)"


@dataclass(frozen=True, eq=False)
class CatalogTable:
    """`Workspace.records` and `Workspace.conditions`, with the same rows."""

    records: pd.DataFrame
    conditions: pd.DataFrame

    @classmethod
    def of(cls, workspace: Workspace) -> Self:
        records = workspace.records()
        return cls(records, workspace.conditions().reindex(records.index, fill_value=""))

    def choices(self) -> dict[str, list[str]]:
        """The values in use of the label, each condition and the rig."""
        return {name: sorted(column.unique(), key=natural_key) for name, column in self._facets().items()}

    def where(
        self, text: str, wanted: Mapping[str, Sequence[str]], *, flagged: bool = False
    ) -> "CatalogTable":
        """The records with every word of ``text`` somewhere, and one of the values ``wanted`` of each name.

        A rig's name is not searched, since a rig is often named after one of its many records.
        """
        facets = self._facets()
        keep = (self.records["checks"] != "") | (not flagged)
        for name, values in wanted.items():
            if values:
                keep &= facets[name].isin(values)
        searched = [
            *(column for name, column in facets.items() if name != "rig"),
            *(self.records[name] for name in ("name", "acquisition", "roles", "checks")),
        ]
        for word in text.split():
            found = [column.str.contains(word, case=False, regex=False) for column in searched]
            keep &= pd.concat(found, axis=1).any(axis=1)
        return CatalogTable(self.records[keep], self.conditions[keep])

    def describe(self, of: int) -> str:
        """A sentence that counts these records, out of a total ``of``."""
        records = self.records
        counts = {
            "simulated": records["simulated"].sum(),
            "with findings": (records["checks"] != "").sum(),
            "without a label": (records["label"] == "").sum(),
            "without a rig": (records["rig"] == "").sum(),
        }
        rest = ", ".join(f"{n:,} {what}" for what, n in counts.items() if n)
        some = f"{len(records):,} of " if len(records) != of else ""
        return f"{some}{count(of, 'record')}{f': {rest}' if rest else ''}."

    def rows(self, columns: Sequence[str]) -> pd.DataFrame:
        """Name, label, the conditions, and then ``columns``.

        A condition named like a built-in column gets another heading, which ``attrs["conditions"]`` maps back.
        """
        names = {
            name: name + _CONDITION_SUFFIX for name in self.conditions if name in self.records or name == "id"
        }
        parts = [
            self.records[["name", "label"]],
            self.conditions.rename(columns=names),
            self.records[list(columns)],
        ]
        table = pd.concat(parts, axis=1)
        table.attrs["conditions"] = {heading: name for name, heading in names.items()}
        return table

    def _facets(self) -> dict[str, pd.Series]:
        return {"label": self.records["label"], **dict(self.conditions.items()), "rig": self.records["rig"]}


def changed_cells(before: pd.DataFrame, after: pd.DataFrame) -> dict[str, dict[str, str]]:
    """What `edit_records` needs to turn some `CatalogTable.rows` into their edited copy."""
    conditions, before, after = before.attrs["conditions"], before.fillna(""), after.fillna("")
    differs = (after != before).stack()
    changes: dict[str, dict[str, str]] = {}
    for record_id, heading in differs.index[differs]:
        name = conditions.get(heading, heading)
        changes.setdefault(record_id, {})[name] = str(after.at[record_id, heading])
    return changes


@dataclass
class LabelDraft:
    """Cells that are typed and not yet saved. They are kept by id, so they outlast a change of rows."""

    typed: dict[str, dict[str, str]] = field(default_factory=dict)
    seen: dict[str, dict[str, str]] = field(default_factory=dict)
    """The same cells as they stood when the user first changed them."""

    def __len__(self) -> int:
        return sum(map(len, self.typed.values()))

    def applied(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Some `CatalogTable.rows` with the typed cells in place."""
        shown = rows.copy()
        headings = {name: heading for heading, name in rows.attrs["conditions"].items()}
        for record_id in self.typed.keys() & set(rows.index):
            for name, cell in self.typed[record_id].items():
                shown.loc[record_id, headings.get(name, name)] = cell
        return shown

    def take(self, stored: pd.DataFrame, edited: pd.DataFrame) -> None:
        """Note how the ``edited`` rows differ from the ``stored`` ones. Other rows keep what was typed."""
        typed = changed_cells(stored, edited)
        seen = changed_cells(edited, stored)
        self.typed = {key: cells for key, cells in self.typed.items() if key not in stored.index} | typed
        self.seen = {
            key: {name: (seen.get(key, {}) | self.seen.get(key, {}))[name] for name in cells}
            for key, cells in self.typed.items()
        }
