"""A few of the kills that benchmarks/kills.py makes by the hundred."""

from random import Random

from tests.killing import kill_commands, kill_import_workers, kill_trainings


def test_a_killed_command_leaves_its_change_whole_or_absent(tmp_path):
    kill_commands(tmp_path, 3, Random(0))


def test_a_killed_import_starts_again_by_itself(tmp_path):
    kill_import_workers(tmp_path, 1, Random(0))


def test_a_killed_training_goes_on_from_its_last_epoch_to_the_same_weights(tmp_path):
    kill_trainings(tmp_path, 1, Random(1), epochs=150)
