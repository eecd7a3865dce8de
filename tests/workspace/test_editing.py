import pytest

from diag_core.engine import parse_rig
from diag_core.errors import CrankscopeError
from diag_core.workspace import (
    Workspace,
    back_up,
    delete_records,
    delete_rig,
    edit_records,
    rename_rig,
    replace_rig,
    restore_backup,
    restore_from_bin,
    set_rig,
)
from diag_core.workspace.catalog_table import CatalogTable, LabelDraft, changed_cells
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


def test_a_search_does_not_match_through_the_rigs_name(workspace):
    rename_rig(workspace, "bench", "a.wav rig")
    assert list(CatalogTable.of(workspace).where("a.wav", {}).records["name"]) == ["a.wav"]


def test_typed_cells_outlast_a_change_of_rows(workspace):
    rows, draft = CatalogTable.of(workspace).rows([]), LabelDraft()
    a, b, _ = rows.index
    draft.take(rows[:1], rows[:1].assign(**{"name (condition)": "z"}))
    draft.take(rows[1:], rows[1:].assign(label=["worn", "misfire"]))
    assert draft.typed == {a: {"name": "z"}, b: {"label": "worn"}}
    assert draft.seen == {a: {"name": "x"}, b: {"label": "misfire"}}
    assert changed_cells(rows, draft.applied(rows)) == draft.typed
    draft.take(rows[:1], rows[:1])
    assert draft.typed == {b: {"label": "worn"}}


def test_a_rig_gets_the_name_that_it_is_given_and_a_taken_name_is_numbered(workspace):
    a = workspace.records().index[0]
    assert set_rig(workspace, [a], parse_rig(RIG.format(4)), "") == "bench"
    assert set_rig(workspace, [a], parse_rig(RIG.format(4)), "other") == "other"
    for _ in range(2):
        assert set_rig(workspace, [a], parse_rig(RIG.format(6)), "bench") == "bench (2)"
    replace_rig(workspace, "bench (2)", parse_rig(RIG.format(4)))
    assert list(workspace.records()["rig"]) == ["bench (2)", "bench", "bench"]


def test_equal_rigs_stay_apart_through_a_rename_the_bin_and_a_backup(workspace, tmp_path):
    a, b, _ = workspace.records().index
    set_rig(workspace, [a], workspace.rigs()["bench"], "van")
    delete_records(workspace, [a, b])
    with pytest.raises(CrankscopeError, match="cannot be called 'van'"):
        rename_rig(workspace, "bench", "van")
    rename_rig(workspace, "bench", "truck")
    restore_from_bin(workspace, [a, b])
    back_up(workspace, tmp_path / "all.zip")
    restore_backup(copy := Workspace(tmp_path / "copy"), tmp_path / "all.zip")
    assert list(copy.records()["rig"]) == ["van", "truck", "truck"] and list(copy.rigs()) == ["truck", "van"]


def test_changing_a_rig_changes_all_its_records_unless_it_does_not_fit(workspace):
    replace_rig(workspace, "bench", parse_rig(RIG.format(3).replace("sound", "vibration")))
    with pytest.raises(CrankscopeError, match=r"a\.wav: the rig lists column 2"):
        replace_rig(workspace, "bench", parse_rig(RIG.format(5).replace("column = 1", "column = 2")))
    assert set(workspace.records()["roles"]) == {"vibration"}
    assert [workspace.open_record(i).engine.cylinders for i in workspace.records().index] == [3, 3, 3]


def test_a_rig_can_be_deleted_once_no_record_uses_it(workspace):
    with pytest.raises(CrankscopeError, match="Records use"):
        delete_rig(workspace, "bench")
    delete_records(workspace, workspace.records().index)
    delete_rig(workspace, "bench")
    assert workspace.rigs() == {}
    assert CatalogTable.of(workspace).records.empty
