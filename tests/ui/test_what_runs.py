"""What runs is what the page shows, and a second click does nothing again."""

import pytest

from diag_core.jobs import JobQueue
from diag_core.models.checkpoint import read_card
from diag_core.studies import Study, study_to_toml
from diag_core.workspace import bin_contents, edit_records
from diag_core.workspace.model_store import add_model
from tests.ui.reading import named, words


def finish(queue, **details):
    (job,) = queue.jobs()
    queue.save(job.model_copy(update={"state": "done", "details": details}))
    return job


def counted(workspace, page):
    named(page.button, "Count the runs").click().run()
    return Study.parse(finish(JobQueue(workspace.folder, "plan"), estimate="6 runs.").arguments["study"])


def uploaded(visit, text):
    page = visit("Studies", ready="own")
    return page.file_uploader[0].set_value(("mine.toml", text.encode(), "text/plain")).run()


def test_a_second_click_queues_no_second_training(workspace, visit):
    page, queue = visit("Train"), JobQueue(workspace.folder, "train")
    for _ in range(2):
        named(page.button, "Start training").click().run()
    (job,) = queue.jobs()
    queue.cancel(job.id)
    named(page.button, "Start training").click().run()
    assert [job.state for job in queue.jobs()] == ["queued", "cancelled"]


def test_a_second_click_bins_or_adds_no_second_model(workspace, visit):
    page = named(visit("Evaluate", model="first").button, "Move to the bin").click().run()
    assert [button.label for button in page.button] == ["Restore it", "Go on without it"]
    assert [item.id for item in bin_contents(workspace)] == ["first"]
    assert len({add_model(workspace, workspace.model_path("second"), "copy") for _ in range(2)}) == 1


def test_epochs_of_zero_are_refused(visit):
    page = named(visit("Train").number_input, "Epochs").set_value(0).run()
    assert "0 is not possible for Epochs" in words(page.error) and not page.button


def test_a_study_can_be_started_only_as_it_was_counted(workspace, visit):
    page = visit("Studies")
    assert counted(workspace, page).seeds == 3
    named(page.number_input, "Seeds").set_value(5).run()
    assert "Start the study" not in [button.label for button in page.button]
    named(page.number_input, "Seeds").set_value(3).run()
    named(page.button, "Start the study").click().run()
    (job,) = JobQueue(workspace.folder, "study").jobs()
    assert job.arguments["study"]["seeds"] == 3 and "No study has finished" in words(page.info)


def test_every_key_of_an_uploaded_study_survives_a_look_at_the_results(workspace, visit):
    study = Study(
        title="Mine", about="Why", records=list(workspace.records().index[1:7]), only={"label": ["whine"]},
        models=["svc", "knn"], splits=["hold-out:day", "cdcfn"], each="day", sensors=["pressure"], per_class=[7],
        snr_db=[2.5, {"sound": 3}], test_snr_db=[1], seeds=2, epochs=4, trials=1, augment=False, profile=True,
        compare="all", window_s=0.5, rate_hz=8000, fft_size=512, low_hz=30, high_hz=3000,
    )  # fmt: skip
    assert set(Study.model_fields) - set(study.model_dump(exclude_defaults=True)) == {"manifest"}
    page = uploaded(visit, study_to_toml(study))
    for view in ("results", "new"):
        page.query_params["view"] = view
        page.run()
    assert counted(workspace, page) == study


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ('models = ["svc", "knm"]', "there is no model 'knm'"),
        ('models = "svc"\nsplits = "hold-out:car"', "no condition 'car'"),
        ('models = "svc"\neach = "load"', "no condition 'load'"),
        ('models = "svc"\nrecords = ["0123"]', "lacks 1 of the 1 records"),
        ('models = "svc"\nmanifest = "cars.csv"', "the manifest 'cars.csv' cannot be reached"),
    ],
)
def test_an_uploaded_study_that_cannot_run_as_written_says_why(visit, text, says):
    page = uploaded(visit, text)
    assert says.lower() in words([*page.error, *page.info]).lower() and not page.button


def test_another_engine_holds_out_the_engine_or_asks(workspace, visit):
    page = visit("Studies", ready="another-engine")
    assert "no condition 'engine'" in words(page.info) and not page.button
    study = counted(workspace, named(page.multiselect, "Splits").set_value(["hold-out:day"]).run())
    assert (study.title, study.about) == ("Held out: day", "")

    edit_records(
        workspace, {key: {"engine": "AB"[at % 2]} for at, key in enumerate(workspace.records().index)}
    )
    page = visit("Studies", ready="another-engine")
    assert named(page.multiselect, "Splits").value == ["bigrut", "hold-out:engine"] and not page.info


def test_a_score_on_new_records_stays_with_its_model_and_records(workspace, visit):
    named(visit("Evaluate", model="first", view="new").button, "Score these").click().run()
    scorecard = read_card(workspace.model_path("first")).scorecard
    finish(JobQueue(workspace.folder, "score"), scorecard=scorecard.model_dump(mode="json"))
    page = visit("Evaluate", model="first", view="new")
    assert page.metric and not page.warning
    assert not visit("Evaluate", model="second", view="new").metric
    assert "other records" in words(visit("Evaluate", model="first", view="new", only_day="0").warning)
