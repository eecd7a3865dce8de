import pytest

from diag_core.engine import parse_rig
from diag_core.errors import CrankscopeError
from diag_core.workspace import (
    delete_records,
    delete_rig,
    edit_records,
    replace_rig,
    set_rig,
)
from diag_core.workspace.catalog_table import CatalogTable, changed_cells
from tests.files import RIG

AWKWARD = "../'); DROP TABLE records; --"


def test_labels_and_conditions_are_only_text(workspace):
    a, b, _ = workspace.records().index
    edit_records(workspace, {a: {"label": AWKWARD, AWKWARD: AWKWARD}, b: {"Split": "Test", "name": ""}})
    first, second = workspace.entries([a, b])
    assert (first.label, first.conditions) == (AWKWARD, {"name": "x", AWKWARD.casefold(): AWKWARD})
    assert (second.split, second.conditions) == ("test", {})


def test_edits_take_effect_together_or_not_at_all(workspace):
    a, b, _ = workspace.records().index
    with pytest.raises(CrankscopeError, match="half"):
        edit_records(workspace, {a: {"label": "new"}, b: {"split": "half"}})
    assert workspace.records().at[a, "label"] == "healthy"


def test_an_edited_table_changes_just_its_edited_cells(workspace):
    before = CatalogTable.of(workspace).rows(["split"])
    after = before.copy()
    a, _, c = before.index
    after.loc[a, "label"], after.loc[c, "name (condition)"] = None, "z"
    assert changed_cells(before, after) == {a: {"label": ""}, c: {"name": "z"}}


def test_filters_combine(workspace):
    catalog = CatalogTable.of(workspace)
    assert catalog.choices() == {"label": ["healthy", "misfire"], "name": ["", "x", "y"], "rig": ["bench"]}
    assert list(catalog.where("", {"label": ["misfire"], "name": ["x", "y"]}).records["name"]) == ["b.wav"]
    assert list(catalog.where("MIS c.w", {}).records["name"]) == ["c.wav"]
    assert catalog.where(".*", {}).describe(of=3) == "0 of 3 records."


def test_a_rig_is_stored_once_and_a_taken_name_is_numbered(workspace):
    a = workspace.records().index[0]
    assert set_rig(workspace, [a], parse_rig(RIG.format(4)), "other") == "bench"
    assert set_rig(workspace, [a], parse_rig(RIG.format(6)), "bench") == "bench (2)"
    assert list(workspace.records()["rig"]) == ["bench (2)", "bench", "bench"]


def test_changing_a_rig_changes_all_its_records_unless_it_does_not_fit(workspace):
    replace_rig(workspace, "bench", parse_rig(RIG.format(3).replace("sound", "vibration")))
    with pytest.raises(CrankscopeError, match=r"a\.wav: the rig lists column 2"):
        replace_rig(workspace, "bench", parse_rig(RIG.format(5).replace("column = 1", "column = 2")))
    assert set(workspace.records()["roles"]) == {"vibration"}
    assert [workspace.open_record(i).engine.cylinders for i in workspace.records().index] == [3, 3, 3]


def test_a_rig_can_be_deleted_once_no_record_uses_it(workspace):
    with pytest.raises(CrankscopeError, match="records use"):
        delete_rig(workspace, "bench")
    delete_records(workspace, workspace.records().index)
    delete_rig(workspace, "bench")
    assert workspace.rigs() == {}
    assert CatalogTable.of(workspace).records.empty
