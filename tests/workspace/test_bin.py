import os

import numpy as np
import pytest

from diag_core.engine import parse_rig
from diag_core.errors import CrankscopeError
from diag_core.evaluation import train
from diag_core.workspace import (
    Workspace,
    bin_contents,
    delete_model,
    delete_records,
    delete_rig,
    edit_records,
    empty_bin,
    import_paths,
    replace_rig,
    restore_from_bin,
)
from diag_core.workspace.model_store import new_model_path, stored_models
from tests.files import RIG, holdings, write_tree, write_wav
from tests.tasks import tone_manifest


def test_a_restored_record_is_as_it_was_and_where_it_was(workspace, tmp_path):
    a, b, c = workspace.records().index
    edit_records(workspace, {b: {"split": "test", "load": "50"}})
    before = holdings(workspace)
    delete_records(workspace, [b, c])
    assert list(workspace.records().index) == [a]
    (new,) = import_paths(workspace, [write_wav(tmp_path / "new.wav")]).imported
    restore_from_bin(workspace, [c, b])
    assert list(workspace.records().index) == [a, b, c, new.id]
    delete_records(workspace, [new.id])
    assert holdings(workspace) == before


def test_a_record_comes_back_with_the_rig_that_it_was_checked_with(workspace):
    a = workspace.records().index[0]
    delete_records(workspace, [a])
    replace_rig(workspace, "bench", parse_rig(RIG.format(6)))
    restore_from_bin(workspace, [a])
    assert [workspace.open_record(key).engine.cylinders for key in workspace.records().index] == [4, 6, 6]


def test_only_emptying_frees_the_samples_and_only_of_what_was_named(workspace):
    a, b, c = workspace.records().index
    delete_records(workspace, [a, b])
    with pytest.raises(CrankscopeError, match="holds nothing"):
        empty_bin(workspace, [a, c])
    empty_bin(workspace, [a])
    assert [workspace.store_path(key).exists() for key in (a, b, c)] == [False, True, True]
    assert [(item.name, item.label) for item in bin_contents(workspace)] == [("b.wav", "misfire")]


def test_importing_a_deleted_file_mends_it_and_takes_it_out_of_the_bin(workspace, tmp_path):
    a = workspace.records().index[0]
    (workspace.store_path(a) / "0.bin").write_bytes(b"")
    with pytest.raises(CrankscopeError, match="Import its file again"):
        workspace.open_record(a)
    delete_records(workspace, [a])
    import_paths(workspace, [tmp_path / "bench/a.wav"], label="new")
    assert (bin_contents(workspace), workspace.records().at[a, "label"]) == ([], "new")
    assert workspace.open_record(a).duration_s == 0.25


def test_restored_clips_do_not_join_later_namesakes(tmp_path):
    workspace = Workspace()
    monday, tuesday = (write_tree(tmp_path / day, ["1.wav", "2.wav"]) for day in ("monday", "tuesday"))
    ids = [item.id for item in import_paths(workspace, [monday]).imported]
    delete_records(workspace, ids)
    import_paths(workspace, [tuesday])
    restore_from_bin(workspace, ids)
    assert list(workspace.records()["acquisition"].value_counts()) == [2, 2]


def test_copies_stay_linked_when_the_one_between_them_is_deleted(tmp_path):
    noise = 0.1 * np.random.default_rng(0).standard_normal(16_000)
    files = [write_wav(tmp_path / f"{name}.wav", samples=noise[500 * n :]) for n, name in enumerate("abc")]
    a, b, _ = (item.id for item in import_paths(Workspace(), files).imported)
    delete_records(Workspace(), [b])
    assert "'c.wav'" in Workspace().findings(a)[0].message


def test_a_deleted_rig_comes_back(workspace):
    rigs = workspace.rigs()
    delete_records(workspace, workspace.records().index)
    delete_rig(workspace, "bench")
    restore_from_bin(workspace, [item.id for item in bin_contents(workspace) if item.kind == "rig"])
    assert workspace.rigs() == rigs


def test_the_bin_names_the_models_that_used_a_record_and_keeps_deleted_models(tmp_path, crankscope):
    workspace = Workspace()
    import_paths(workspace, [tone_manifest(tmp_path / "tones")])
    unused, *used = workspace.records().index
    train(workspace.entries(used), model="knn").save(path := new_model_path(workspace, "tones"))
    deleted = crankscope("delete", unused, "0-take-b.wav", "--json").json["deleted"]
    assert {item["id"]: item["used_by"] for item in deleted} == {unused: [], used[0]: [path.stem]}

    delete_model(workspace, path.stem)
    assert path.stem not in stored_models(workspace)[0]
    assert crankscope("bin", "--restore", path.stem).code == 0
    assert path.stem in stored_models(workspace)[0]
    assert crankscope("delete", path.stem).code == crankscope("bin", "--empty").code == 0
    assert not path.exists() and len(crankscope("records", "--json").json["records"]) == 6
    assert crankscope("delete", "gone.wav").code == 2


def test_sweeping_takes_what_a_kill_left_and_nothing_of_the_users(workspace):
    left, own = workspace.new_scratch(), write_tree(workspace.folder / "scratch/mine", {"notes.txt": "keep"})
    for folder in (left, own):
        os.utime(folder, (0, 0))
    workspace.new_scratch()
    assert (left.exists(), own.exists()) == (False, True)
