import re

from diag_core.evaluation import train
from diag_core.jobs import Job, JobQueue
from diag_core.workspace import Workspace, import_paths
from tests.tasks import tone_manifest


def with_tones(workspace, folder):
    import_paths(Workspace(workspace), [tone_manifest(folder, labels=("healthy", "*whine*"))])


def test_a_training_goes_on_through_a_refresh_and_is_scored_and_explained(tab, own_workspace, tmp_path):
    with_tones(own_workspace, tmp_path / "tones")
    tab.open("Train").see(re.compile("No GPU was found|Found: "))
    tab.select("Hold out", "Each day in turn")
    tab.select("Model", "BiGRUT: ").page.get_by_text("Expert settings").click()
    tab.page.get_by_label("Epochs").fill("12")
    tab.click("Start training").see("Cancel")
    tab.page.reload()
    tab.see("The model named 100.0% of windows correctly, on recordings that it never saw")

    tab.click("See its scores", role="link").see(re.compile(r"Each day \(0, 1\) was held out in turn"))
    assert tab.page.get_by_test_id("stMetricValue").all_inner_texts() == ["100.0%"] * 4 + ["1.000"] * 2
    tab.page.locator(".nsewdrag").click(position={"x": 5, "y": 5}, delay=100, force=True)  # a cell's corner
    tab.see("Open window 1 of")
    for detail in ("Recordings", "Mistakes", "Conditions", "Training", "Embedding"):
        assert tab.click(detail, role="radio").errors() == []
    assert tab.trace_names() == ["healthy", "*whine*"]

    tab.click("On new records", role="radio").click("Score these records")
    tab.see("8 of these 8 records are of recordings used to train this model")

    tab.open("Explain").see(re.compile(r"evidence for \*whine\*"))
    assert "LayerCAM" in tab.trace_names() and tab.errors() == []


def test_a_training_shows_its_loss_and_time_left_and_cancels(tab, own_workspace, tmp_path):
    with_tones(own_workspace, tmp_path / "tones")
    tab.open("Train?architecture=bigrut").page.get_by_text("Expert settings").click()
    tab.page.get_by_label("Epochs").fill("5000")
    tab.click("Start training").see(re.compile(r"about \d+ (s|min) left"))
    assert tab.trace_names() == ["Training for the test: held out"]
    tab.click("Cancel").see("Cancelled.")
    assert not list(own_workspace.glob("models/*"))


def test_a_study_is_counted_run_and_read(tab, own_workspace, tmp_path):
    with_tones(own_workspace, tmp_path / "tones")
    (path := tmp_path / "mine.toml").write_text(
        'models = ["knn", "svc"]\nsplits = ["hold-out:day", "bigrut"]\nwindow_s = 0.5'
    )
    tab.open("Studies?ready=own").page.locator("input[type=file]").set_input_files(path)
    tab.click("Count the runs and time them").see("6 runs. Expect")
    with tab.page.expect_download() as saved:
        tab.click("Download the study file")
    assert 'splits = ["hold-out:day", "bigrut"]' in saved.value.path().read_text()
    tab.click("Start the study").click("See the results", role="link").see(
        "The best score on held-out recordings is 100.0%"
    )
    assert tab.trace_names() == ["hold-out:day", "bigrut (within-recording)"]
    for view in ("Scores", "By fold", "Paired tests", "Time and size", "Every run", "One cell in full"):
        assert tab.click(view, role="radio").errors() == []


def test_a_within_recording_score_is_added_beside_the_held_out_one(tab, own_workspace, tmp_path):
    with_tones(own_workspace, tmp_path / "tones")
    workspace = Workspace(own_workspace)
    training = train(workspace.entries(workspace.records().index), model="knn", window_s=0.5)
    training.save(workspace.model_path("first"))
    tab.open("Evaluate?model=first").click("Add the within-recording score")
    tab.click("See its scores", role="link").see("Windows drawn at random")
    tab.see("On the same records")
    assert tab.errors() == []

    tab.page.set_viewport_size({"width": 960, "height": 900})
    cut = "all => all.filter(one => one.scrollWidth > one.clientWidth + 1).map(one => one.innerText)"
    assert (
        tab.settle().page.locator("[data-testid=stMetric] :is(div, p):not(:has(svg))").evaluate_all(cut) == []
    )


def test_a_double_click_does_not_reach_the_button_that_comes_next(tab, own_workspace):
    queue = JobQueue(Workspace(own_workspace).folder, "study")
    for number in "12":
        queue.save(Job(id=number, title=f"Study {number}", task="", arguments={}, state="cancelled"))
    tab.open("Studies?view=results").click("Dismiss").see("Study 1")
    tab.page.mouse.down(click_count=2)
    tab.page.mouse.up(click_count=2)
    tab.settle()
    assert [job.id for job in queue.jobs()] == ["1"]
    tab.page.mouse.down()
    tab.page.mouse.up()
    tab.settle()
    assert queue.jobs() == []
