"""A link to something deleted says so, and shows nothing else in its place."""

import pytest

from diag_core.workspace import bin_contents, delete_model, delete_records, empty_bin
from tests.ui.reading import named, words


@pytest.mark.parametrize(
    ("name", "key"),
    [
        ("Cycle", "record"),
        ("Cycle", "with"),
        ("Combustion", "record"),
        ("Explain", "record"),
        ("Diagnose", "records"),
    ],
)
def test_a_link_to_a_binned_record_says_so(workspace, visit, name, key):
    record_id = workspace.records().index[3]
    delete_records(workspace, [record_id])
    page = visit(name, **{key: record_id})
    assert words(page.warning) == "The record '0-take-d.wav' is in the bin."
    assert not page.selectbox and not page.get("plotly_chart")


@pytest.mark.parametrize("name", ["Evaluate", "Explain", "Diagnose"])
def test_a_link_to_a_binned_model_says_so(workspace, visit, name):
    delete_model(workspace, "first")
    page = visit(name, model="first")
    assert words(page.warning) == "The model 'first' is in the bin." and not page.selectbox


def test_restoring_opens_what_was_linked(workspace, visit):
    record_id = workspace.records().index[3]
    delete_records(workspace, [record_id])
    page = named(visit("Cycle", record=record_id).button, "Restore it").click().run()
    assert named(page.selectbox, "Record").value == record_id and bin_contents(workspace) == []


def test_what_is_gone_for_good_can_be_left_behind(workspace, visit):
    delete_model(workspace, "first")
    empty_bin(workspace, ["first"])
    page = visit("Evaluate", model="first")
    assert "nor in its bin" in words(page.warning)
    (button,) = page.button
    assert named(button.click().run().selectbox, "Model").value == "second"
