"""A few of the kills that benchmarks/kills.py makes by the hundred."""

from random import Random

from diag_core.workspace import Workspace, bin_contents, delete_records, empty_bin, import_paths
from tests.killing import kill_commands, kill_import_workers, kill_trainings, write_sets


def test_a_killed_command_leaves_its_change_whole_or_absent(tmp_path):
    kill_commands(tmp_path, 3, Random(0))


def test_a_killed_import_starts_again_by_itself(tmp_path):
    kill_import_workers(tmp_path, 1, Random(0))


def test_a_killed_training_goes_on_from_its_last_epoch_to_the_same_weights(tmp_path):
    kill_trainings(tmp_path, 1, Random(1), epochs=150)


def test_an_emptying_that_is_cut_short_is_finished_by_the_next(tmp_path, monkeypatch):
    write_sets(tmp_path)
    workspace = Workspace(tmp_path / "stored")
    gone, again, *kept = import_paths(workspace, [tmp_path / "first"]).ids
    delete_records(workspace, [gone, again])
    with monkeypatch.context() as killed:
        killed.setattr("diag_core.workspace.bin._remove_unwanted", lambda workspace: None)
        empty_bin(workspace, [gone, again])
    assert bin_contents(workspace) == [] and set(workspace.records().index) == set(kept)

    import_paths(workspace, [tmp_path / "first"])
    delete_records(workspace, [gone])
    empty_bin(workspace, [gone])
    assert workspace.stored_ids() == set(workspace.records().index) == {again, *kept}
