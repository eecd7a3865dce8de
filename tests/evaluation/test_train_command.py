import pytest

from diag_core.models.checkpoint import read_card
from diag_core.workspace import Workspace
from diag_core.workspace.model_store import stored_models
from tests.tasks import tone_manifest

SCORES = ("accuracy", "precision", "recall", "f1", "kappa", "mcc")


@pytest.fixture
def manifest(tmp_path):
    return tone_manifest(tmp_path / "tones", seconds=1)


def test_train_then_evaluate_on_new_and_on_seen_records(crankscope, manifest, tmp_path):
    out = tmp_path / "no suffix"
    trained = crankscope("train", manifest, "--window-s", 0.25, "--out", out, "--json").json
    assert [trained[key] for key in SCORES] == [1] * 6
    assert (trained["model"], trained["split"], trained["window_s"]) == ("default", "acquisition", 0.25)
    assert trained["train_seconds"] > 0 and not trained["within_recording"] and not trained["simulated"]

    new = tone_manifest(tmp_path / "new", seed=1, labels=("Normal", "WHINE", "rattle"), takes=1)
    scored = crankscope("evaluate", out, new, "--json").json
    assert scored["accuracy"] == pytest.approx(2 / 3) and scored["split"] == "new-records"
    assert "'rattle' was never taught" in " ".join(scored["notes"])
    assert (
        crankscope("evaluate", out, manifest, "--json")
        .json["held_out"]
        .startswith("6 of these 8 records are of recordings used")
    )


def test_a_held_out_column_saves_a_refit_into_the_workspace(crankscope, manifest):
    trained = crankscope(
        "train", manifest, "--model", "svc", "--hold-out", "day", "--seeds", 2, "--epochs", 3, "--json"
    ).json
    assert [(run["fold"], run["seed"]) for run in trained["runs"]] == [
        (f"day = {d}", s) for s in (0, 1) for d in (0, 1)
    ]
    assert "has no epochs" in " ".join(trained["notes"])
    assert len(read_card(trained["checkpoint"]).trained_on) == 8
    assert str(next(iter(stored_models(Workspace())[0].values())).path) == trained["checkpoint"]


@pytest.mark.parametrize("protocol", ["cdcfn", "bigrut"])
def test_a_papers_protocol_is_marked_within_recording(crankscope, manifest, protocol):
    arguments = "train", manifest, "--model", "knn", "--protocol", protocol, "--window-s", 0.25
    assert crankscope(*arguments, "--json").json["within_recording"]
    assert "within-recording" in crankscope(*arguments).out


def test_log_mel_settings_are_stored(crankscope, manifest):
    trained = crankscope(
        "train", manifest, "--model", "knn", "--rate-hz", 4000, "--fft-size", 512, "--high-hz", 1900, "--json"
    ).json
    mel = read_card(trained["checkpoint"]).input.mel
    assert (mel.rate_hz, mel.fft_size, mel.hop, mel.high_hz) == (4000, 512, 128, 1900)
    assert crankscope("evaluate", trained["checkpoint"], manifest, "--json").json["accuracy"] == 1


def test_a_two_sensor_model_runs_on_one(crankscope, demo_manifest):
    trained = crankscope(
        "train", demo_manifest, "--model", "cdcfn-va", "--sensor", "sound", "--epochs", 1, "--json"
    ).json
    assert trained["simulated"] and "both branches took sound" in " ".join(trained["notes"])


@pytest.mark.parametrize(
    ("arguments", "told"),
    [
        (["--model", "bigru"], "Use 'bigrut'"),
        (["--hold-out", "days"], "Use 'day'"),
        (["--hold-out", "day", "--protocol", "cdcfn"], "Choose one"),
        (["--epochs", 0], "not possible for epochs"),
        (["--device", "tpu"], "no device 'tpu'"),
        (["--healthy", "fine"], "healthy label 'fine'"),
        (["--sensor", "vibration"], "no vibration channel"),
        (["--model", "cdcfn-av"], "no running engine"),
        (["--window-s", 5], "shorter than a window"),
    ],
)
def test_bad_input_is_one_message_and_no_checkpoint(crankscope, manifest, tmp_path, arguments, told):
    outcome = crankscope("train", manifest, "--json", "--out", tmp_path / "model", *arguments)
    assert (outcome.code, outcome.out, outcome.err.count("\n")) == (2, "", 1)
    assert told in outcome.err and not (tmp_path / "model").exists()


def test_one_class_a_missing_file_and_an_input_as_output_are_refused(crankscope, manifest, tmp_path):
    assert (
        "every usable record is 'whine'"
        in crankscope("train", tone_manifest(tmp_path / "one", labels=["whine"])).err
    )
    assert "this is an input" in crankscope("train", manifest, "--out", manifest).err
    (manifest.parent / "1-take-b.wav").unlink()
    assert "1-take-b.wav" in crankscope("train", manifest).err
