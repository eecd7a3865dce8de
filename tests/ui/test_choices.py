"""Choices are neither lost nor forced."""

import json

import pytest

from diag_core.features import InputSpec
from diag_core.features.windows import locate_window, time_windows
from diag_core.records.stretches import LEFT_OUT
from diag_core.ui.scorecard_view import window_link
from diag_core.workspace import edit_records, import_paths
from diag_core.workspace.model_store import stored_models
from tests.tasks import SENSORS
from tests.ui.reading import named, words


def test_the_training_form_survives_a_refresh(visit):
    page = named(visit("Train").number_input, "Epochs").set_value(12).run()
    page = visit("Train", **named(page.text_input, "Name").set_value("mine").run().query_params)
    assert named(page.number_input, "Epochs").value == 12 and named(page.text_input, "Name").value == "mine"


def test_the_study_form_survives_a_refresh(visit):
    page = named(visit("Studies").multiselect, "Models").set_value(["svc"]).run()
    page = visit("Studies", **named(page.multiselect, "SNR in the test").set_value(["4"]).run().query_params)
    assert named(page.multiselect, "Models").value == ["svc"]
    assert named(page.multiselect, "SNR in the test").value == ["4"]


def test_an_emptied_box_stays_empty_and_nothing_is_diagnosed(visit):
    page = visit("Diagnose", model="first", source="Stored records")
    assert page.get("plotly_chart")
    page = named(page.multiselect, "Records").set_value([]).run()
    for each in (page, visit("Diagnose", **page.query_params)):
        assert named(each.multiselect, "Records").value == [] and not each.get("plotly_chart")


def test_a_tick_stays_with_its_record_when_a_filter_changes(workspace, visit):
    page = visit("Train")
    page.session_state["ticked:train"] = set(workspace.records().index[[1, 4, 5]])
    assert "Ticked: 2 records" in words(named(page.multiselect, "Day").set_value(["1"]).run().caption)
    assert "Ticked: 3 records" in words(named(page.multiselect, "Day").set_value([]).run().caption)


def test_the_record_survives_combustion_and_the_zoom_a_step(workspace, visit, demo_manifest):
    tone = workspace.records().index[2]
    import_paths(workspace, [next(demo_manifest.parent.glob("*.flac"))], demo_manifest.parent / "rig.toml")
    page = visit("Cycle", record=tone)
    page.query_params.clear()
    assert "has no cylinder pressure" in words(page.switch_page("pages/Combustion.py").run().caption)
    assert named(page.switch_page("pages/Cycle.py").run().selectbox, "Record").value == tone

    page = visit(
        "Cycle", record=workspace.records().index[-1], view="cycle", **{"one-cycle-zoom": ["300", "400"]}
    )
    named(page.number_input, "Cycle").set_value(2).run()
    assert json.loads(page.get("plotly_chart")[0].proto.spec)["layout"]["xaxis"]["range"] == [300, 400]


def test_a_confusion_cell_links_to_its_window(workspace):
    record_id, scorecard = workspace.records().index[0], stored_models(workspace)[0]["first"].card.scorecard
    assert window_link(scorecard, [record_id], 3) == {
        "record": record_id,
        "view": "mel",
        "span": ["1.0000", "1.5000"],
    }


def test_a_window_is_found_past_a_left_out_stretch_and_in_the_next_clip(workspace):
    ids = workspace.records().index[:2]
    edit_records(workspace, {ids[0]: {LEFT_OUT: "0.6-0.7"}})
    clips = [workspace.open_record(record_id) for record_id in ids]
    cut = time_windows(clips, InputSpec(kind="log-mel", sensors=SENSORS[1:], window_s=0.5))
    assert list(cut.start_s[[1, 4]]) == [1.0, 2.5]
    assert locate_window(clips, 1, 0.5) == (0, pytest.approx((1.0, 1.5)))
    assert locate_window(clips, 4, 0.5) == (1, pytest.approx((0.5, 1.0)))
