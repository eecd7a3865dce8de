import shutil

from diag_core.evaluation import train
from diag_core.resources import CHECKPOINTS_FOLDER
from diag_core.workspace import Workspace
from diag_core.workspace.model_store import add_model, stored_models, within_recording_options
from tests.tasks import tone_manifest


def test_the_within_recording_score_changes_only_the_split(tmp_path):
    manifest = tone_manifest(tmp_path / "tones", takes=4, seconds=1)
    first = train(manifest, model="knn", hold_out="day", window_s=0.25)
    first.save(path := tmp_path / "first.ckpt")
    model_id = add_model(Workspace(), path, "first")
    card = stored_models(Workspace())[0][model_id].card

    second = train(manifest, **within_recording_options(card)).scorecard
    (run,) = second.runs
    assert second.within_recording and not first.scorecard.within_recording
    assert run.seed == first.scorecard.runs[0].seed
    assert run.train_windows == 2 * 9  # 56% of each class's 16 windows, and no noisy copies


def test_a_replaced_model_file_gets_a_new_cache_key():
    first, second, *_ = sorted(CHECKPOINTS_FOLDER.glob("*.ckpt"))
    model_id = add_model(workspace := Workspace(), first, "mine")
    before = stored_models(workspace)[0][model_id]
    assert stored_models(workspace)[0][model_id].key == before.key
    shutil.copyfile(second, before.path)
    after = stored_models(workspace)[0][model_id]
    assert after.key != before.key and after.card.model != before.card.model
