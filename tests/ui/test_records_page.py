import ast
import re

import numpy as np
import pytest
from nptdms import ChannelObject, TdmsWriter

from diag_core.engine import parse_rig
from diag_core.errors import CrankscopeError
from diag_core.jobs import worker
from diag_core.jobs.tasks import import_queue
from diag_core.resources import APP_FOLDER
from diag_core.ui.page import for_pages
from diag_core.ui.records import rig_list
from diag_core.workspace import back_up, edit_records, import_paths, replace_rig, set_rig
from tests.files import RIG, write_wav


def find(widgets, label):
    return [widget for widget in widgets if said([widget.label]).startswith(label)]


def click(page, label):
    return find(page.button, label)[0].click().run()


def said(elements):
    return " ".join(getattr(one, "value", one) for one in elements).replace("\\", "").replace("\u2060", "")


def upload(page, *paths):
    return page.file_uploader[0].set_value([(path.name, path.read_bytes(), "") for path in paths]).run()


def work(workspace, page):
    worker.work(import_queue(workspace))
    return page.run()


def column(workspace, name):
    return dict(workspace.records().set_index("name")[name])


@pytest.fixture
def mixed(tmp_path):
    """A table with no sample rate, a TDMS at 50 kHz and a broken file."""
    noise = np.random.default_rng(0).standard_normal((2, 4000))
    np.savetxt(tmp_path / "bare.csv", noise[0], header="vibration", comments="")
    with TdmsWriter(tmp_path / "fast.tdms") as writer:
        clock = {"wf_increment": 2e-5, "wf_start_offset": 0.0}
        writer.write_segment([ChannelObject("run", "vibration", noise[1], clock)])
    (tmp_path / "broken.wav").write_text("no sound")
    return [tmp_path / name for name in ("bare.csv", "fast.tdms", "broken.wav")]


def test_each_layout_gets_its_own_rig_and_what_is_not_ready_stays(visit, workspace, mixed):
    page = upload(visit("Records"), mixed[0])
    find(page.number_input, "Cylinders")[0].set_value(3).run()
    upload(page, *mixed)
    assert [box.value for box in find(page.number_input, "Cylinders")] == [3, None]
    assert "broken.wav" in said(page.warning)

    find(page.number_input, "Sample rate")[0].set_value(8000).run()
    work(workspace, click(page, "Import the 1 that is ready"))
    assert "1 file to import" in said(page.markdown) and "fast.tdms" not in column(workspace, "rig")
    find(page.number_input, "Cylinders")[0].set_value(6).run()
    work(workspace, click(page, "Import"))
    rates_hz, rigs = column(workspace, "rate_hz"), column(workspace, "rig")
    assert (rates_hz["bare.csv"], rates_hz["fast.tdms"]) == (8000, pytest.approx(50_000))
    assert [workspace.rigs()[rigs[path.name]].engine.cylinders for path in mixed[:2]] == [3, 6]
    assert "to import" not in said(page.markdown) and not page.error


def test_a_stored_file_keeps_its_rig_unless_asked_and_a_typed_name_is_used(visit, workspace, tmp_path):
    path = write_wav(tmp_path / "a.wav")
    import_paths(workspace, [path], parse_rig(RIG.format(5)), rig_name="calibrated")
    page = work(workspace, click(upload(visit("Records"), path), "Import"))
    assert column(workspace, "rig")["a.wav"] == "calibrated"

    find(upload(page, path).checkbox, "Give it the rig")[0].check().run()
    find(page.selectbox, "Rig for")[0].select("calibrated, stored").run()
    find(page.text_input, "Store the rig as")[0].set_value("van").run()
    work(workspace, click(page, "Import"))
    assert column(workspace, "rig")["a.wav"] == "van"
    assert workspace.rigs()["van"] == workspace.rigs()["calibrated"]


def test_a_broken_file_and_a_backup_are_refused_with_their_reasons(visit, workspace, mixed, tmp_path):
    page = upload(visit("Records"), mixed[2])
    assert said(page.error).startswith("broken.wav: ") and not find(page.button, "Import")
    back_up(workspace, tmp_path / "all.zip")
    assert said(upload(page, tmp_path / "all.zip").error).startswith("all.zip: this is a backup")


def test_a_wrong_wheel_is_told_in_the_form_and_on_the_record(visit, workspace, real_data):
    page = upload(visit("Records"), real_data / "gx200/coast-fast.txt", real_data / "gx200/rig.toml")
    assert not page.warning
    find(page.number_input, "Teeth")[0].set_value(36).run()
    assert "36" in said(page.warning)
    work(workspace, click(page, "Import"))
    page = visit("Records", record=workspace.records().index[-1])
    assert "nothing wrong" not in said(page.markdown) and "36" in said(page.markdown)


def test_a_bulk_edit_needs_a_value_says_what_it_replaces_and_is_undone(visit, workspace):
    before = column(workspace, "label")
    page = click(visit("Records"), "Set label")
    assert find(page.button, "Set for")[0].disabled

    def in_dialog():  # AppTest reruns the whole page, which would close it
        return click(page, "Set label")

    find(page.text_input, "Value")[0].set_value("Healthy")
    assert "Their label is now: healthy (4), whine (4)" in said(in_dialog().warning)
    find(page.button, "Set for")[0].click()
    in_dialog()
    assert set(column(workspace, "label").values()) == {"Healthy"}
    click(page, "Undo")
    assert column(workspace, "label") == before and not find(page.button, "Undo")


def test_giving_a_rig_is_undone(visit, workspace):
    set_rig(workspace, [], parse_rig(RIG.format(4)), "van")
    before = column(workspace, "rig")
    page = click(visit("Records", where_label="whine"), "Give a rig")
    find(page.selectbox, "Stored rig")[0].select("van")
    find(click(page, "Give a rig").button, "Use for 4")[0].click()
    click(page, "Give a rig")
    assert list(column(workspace, "rig").values()).count("van") == 4
    click(page, "Undo")
    assert column(workspace, "rig") == before


def test_ticks_and_unsaved_labels_outlast_filters_and_views(visit, workspace):
    first = workspace.records().query("label == 'healthy'").index[0]
    page = visit("Records")
    state = page.session_state["records"]
    state.ticked, state.draft.typed, state.draft.seen = (
        [first],
        {first: {"label": "x"}},
        {first: {"label": "healthy"}},
    )
    find(page.multiselect, "Label")[0].select("whine").run()
    assert "1 record ticked (1 hidden by the filters)" in said(page.caption)
    page.query_params.update(show="Edit labels")
    assert set(page.run().data_editor[0].value["label"]) == {"whine"}
    find(page.multiselect, "Label")[0].set_value(["healthy"]).run()
    assert list(page.data_editor[0].value["label"]) == ["x", "healthy", "healthy", "healthy"]
    edit_records(workspace, {first: {"label": "worn"}})
    assert "nothing was saved" in said(click(page, "Save changes").error)
    find(page.checkbox, "Save mine over theirs")[0].check()
    click(page, "Save changes")
    assert workspace.records().at[first, "label"] == "x"
    edit_records(workspace, {first: {"label": "theirs"}})
    assert "someone else" in said(click(page, "Undo").error)


@pytest.mark.parametrize("by_job", [False, True])
def test_the_later_of_two_users_who_edit_a_rig_is_told(by_job, visit, workspace, monkeypatch):
    monkeypatch.setattr(rig_list, "MAX_AT_ONCE_RECORDS", 0 if by_job else 30)
    set_rig(workspace, workspace.records().index[:1], parse_rig(RIG.format(4)), "van")
    page = visit("Records", show="Rigs", rig="van")
    find(page.number_input, "Cylinders")[0].set_value(6).run()
    replace_rig(workspace, "van", parse_rig(RIG.format(5)))
    click(page, "Save 'van'")
    assert "Someone else has just changed" in said((work(workspace, page) if by_job else page).error)
    assert find(page.number_input, "Cylinders")[0].value == 6
    assert find(click(page, "Load their").number_input, "Cylinders")[0].value == 5
    click(page, "Save a copy")
    assert workspace.rigs()["van (2)"] == workspace.rigs()["van"] == parse_rig(RIG.format(5))


def test_an_incomplete_backup_is_a_warning(visit, workspace):
    workspace.model_path("first").write_text("damaged")
    page = click(visit("Records", show="Backup"), "Back up now")
    assert find(page.button, "Back up now")[0].disabled
    assert said(work(workspace, page).warning).startswith("Incomplete")


def test_a_page_shows_no_option_and_no_scratch_folder(workspace):
    path = workspace.new_scratch() / "uploaded" / "run 1.csv"
    error = CrankscopeError("it is odd", 'Give a speed (--rpm) or a column (--column "N (rpm)=x")', path)
    assert for_pages(str(error)) == "run 1.csv: it is odd. Give a speed or a column."


def test_messages_outside_the_commands_name_an_option_only_in_brackets():
    for path in (APP_FOLDER / "diag_core").rglob("*.py"):
        if (
            "commands" in path.parts
            or path.name == "plan_columns.py"
            or "--" not in (text := path.read_text())
        ):
            continue
        for call in (node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Call)):
            if "Error" in ast.unparse(call.func):
                assert not re.search(r"--[a-z]", for_pages(ast.unparse(call))), path
