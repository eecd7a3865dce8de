import io
import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from itertools import count
from pathlib import Path

import numpy as np
import pytest
import soundfile

from diag_core.engine import parse_rig
from diag_core.errors import CrankscopeError
from diag_core.progress import Cancelled
from diag_core.workspace import Workspace, delete_records, edit_records, import_paths, importing, previews
from diag_core.workspace.rig_choices import Choices, open_to_choice
from diag_core.workspace.uploads import open_path, open_uploads
from diag_core.workspace.verdicts import receive
from tests.files import RATE_HZ, RIG, write_tree, write_wav, zip_folder


def contents(workspace):
    with closing(sqlite3.connect(workspace.folder / "catalog.sqlite")) as db:
        rows = list(db.iterdump())
    return rows, sorted(path for path in workspace.folder.glob("*/**/*"))


def test_a_record_outlives_its_file_and_the_process(tmp_path):
    path = write_wav(tmp_path / "a.wav")
    samples, _ = soundfile.read(path)
    (item,) = import_paths(Workspace(), [path], parse_rig(RIG.format(3)), label="healthy").imported
    path.unlink()
    record = Workspace().open_record(item.id)
    assert (record.name, record.engine.cylinders) == ("a.wav", 3)
    np.testing.assert_array_equal(record.with_role("sound")[0].read(), samples)
    row = Workspace().records().loc[item.id]
    assert (row["label"], row["roles"], row["rate_hz"], row["duration_s"]) == (
        "healthy",
        "sound",
        RATE_HZ,
        0.25,
    )


def test_the_same_file_is_stored_once_and_a_clash_of_labels_is_told(tmp_path):
    workspace = Workspace()
    original = write_wav(tmp_path / "set/bad/a.wav")
    write_wav(tmp_path / "set/good/b.wav").write_bytes(original.read_bytes())
    result = import_paths(workspace, [tmp_path / "set"])
    assert "keeps its label 'bad' though this copy is labelled 'good'" in result.skipped[0].reason
    again = import_paths(workspace, [original], parse_rig(RIG.format(2)))
    assert (again.imported, again.skipped[0].id) == ([], result.imported[0].id)
    assert len(list((workspace.folder / "records").iterdir())) == len(workspace.records()) == 1
    assert workspace.open_record(again.skipped[0].id).engine.cylinders == 2


def test_bad_files_are_listed_and_the_rest_imported(tmp_path, crankscope):
    no_rate = "\n".join(map(str, np.random.default_rng(0).random(500)))
    write_tree(tmp_path / "set", {"a.wav": None, "b.wav": "not audio", "c.csv": no_rate, "d.xyz": "?"})
    result = crankscope("import", tmp_path / "set", tmp_path / "gone.wav", "--json").json
    assert [item["file"] for item in result["imported"]] == ["a.wav"]
    reasons = {item["file"].rpartition("/")[2]: item["reason"] for item in result["skipped"]}
    assert sorted(reasons) == ["b.wav", "c.csv", "d.xyz", "gone.wav"]
    assert "rate_hz" in reasons["c.csv"]


def test_only_bad_files_exit_2_and_change_nothing(tmp_path, crankscope):
    write_tree(
        tmp_path,
        {"a.wav": None, "b.wav": "not audio", "r.toml": RIG.format(1).replace("column = 1", "column = 9")},
    )
    before = contents(Workspace())
    outcome = crankscope(
        "import", tmp_path / "a.wav", tmp_path / "b.wav", "--rig", tmp_path / "r.toml", "--json"
    )
    assert (outcome.code, outcome.out, outcome.err.count("\n")) == (2, "", 1)
    assert "a.wav: the rig lists column 9" in outcome.err
    assert "b.wav" in outcome.err
    assert contents(Workspace()) == before


def test_cancelling_at_any_step_changes_nothing(tmp_path):
    workspace = Workspace()
    import_paths(workspace, [write_wav(tmp_path / "old.wav")])
    before = contents(workspace)
    folder = write_tree(tmp_path / "set", {"bad/a.wav": None, "good/a.wav": None, "rig.toml": RIG.format(2)})
    path = zip_folder(folder, tmp_path / "set.zip")
    for stop_at in count():
        steps = count()

        def progress(fraction, message, steps=steps, stop_at=stop_at):
            if next(steps) == stop_at:
                raise Cancelled

        try:
            import_paths(workspace, [path], progress=progress)
            break
        except Cancelled:
            assert contents(workspace) == before
    assert stop_at > 5
    assert len(workspace.records()) == 3


def test_a_failure_while_entering_the_batch_changes_nothing(tmp_path, monkeypatch):
    workspace = Workspace()
    before = contents(workspace)
    answers = iter([[]])
    monkeypatch.setattr(importing, "stored_findings", lambda db, record_id: next(answers))
    with pytest.raises(StopIteration):
        import_paths(workspace, [write_tree(tmp_path / "set", ["a.wav", "b.wav"])])
    assert contents(workspace) == before


def test_several_processes_import_into_a_new_workspace_at_once(tmp_path, own_workspace):
    folders = [write_tree(tmp_path / name, [f"{name}.wav"]) for name in "abc"]
    shared = write_wav(tmp_path / "shared.wav")
    command = [sys.executable, "-m", "diag_core", "import", shared]
    running = [subprocess.Popen([*command, folder], stdout=subprocess.DEVNULL) for folder in folders]
    assert [process.wait() for process in running] == [0, 0, 0]
    workspace = Workspace()
    assert [len(workspace.open_record(i).channels) for i in workspace.records().index] == [1] * 4
    assert len(list((own_workspace / "records").iterdir())) == 4


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow no such names")
def test_what_is_no_ordinary_file_is_listed_and_not_waited_for(tmp_path):
    folder = write_tree(tmp_path / "set", ["a.wav"])
    (folder / os.fsdecode(b"z\xfcndung.wav")).write_bytes(b"")
    (folder / "broken.wav").symlink_to("gone.wav")
    os.mkfifo(folder / "pipe.wav")
    result = import_paths(Workspace(), [folder])
    assert {Path(item.file).name: item.reason.partition(".")[0] for item in result.skipped} == {
        "z?ndung.wav": "its name is not valid UTF-8",
        "broken.wav": "no such file or directory",
        "pipe.wav": "this is not an ordinary file",
    }


def test_clips_import_in_recording_order_and_the_offset_shortcut_is_reported(tmp_path):
    for k, label in enumerate(["Normal", "Sem_P1", "Sem_P1P4"]):
        for n in range(1, 22):
            write_wav(tmp_path / "set" / label / f"{label} ({n}).wav", offset=0.02 * k)
    result = import_paths(Workspace(), [tmp_path / "set"])
    records = Workspace().records()
    assert list(records["clip"]) == [*range(1, 22)] * 3
    assert list(records.groupby("label")["acquisition"].nunique()) == [1, 1, 1]
    assert any("DC offset" in finding.message for finding in result.shortcuts)


def test_namesakes_from_other_folders_are_other_recordings(tmp_path):
    for name in ("monday", "tuesday", "healthy", "misfire"):
        write_tree(tmp_path / name, ["1.wav", "2.wav"])
    for paths in (["monday"], ["tuesday"], ["healthy", "misfire"]):
        import_paths(Workspace(), [tmp_path / name for name in paths])
    records = Workspace().records()
    assert list(records["acquisition"].value_counts()) == [2] * 4
    assert list(records["label"][::2]) == ["", "", "healthy", "misfire"]


def test_findings_and_overlaps_are_kept_with_their_records(tmp_path):
    noise = 0.1 * np.random.default_rng(0).standard_normal(5 * RATE_HZ)
    first = write_wav(tmp_path / "first.wav", samples=noise[: 3 * RATE_HZ])
    second = write_wav(tmp_path / "second.wav", samples=noise[2 * RATE_HZ - 123 :])
    gap = np.random.default_rng(1).standard_normal(3 * RATE_HZ) / 10
    gap[RATE_HZ : RATE_HZ + 800] = 0
    workspace = Workspace()
    one, gapped = import_paths(workspace, [first, write_wav(tmp_path / "gap.wav", samples=gap)]).imported
    (other,) = import_paths(workspace, [second]).imported
    assert workspace.findings(gapped.id)[0].start_s == pytest.approx(1, abs=0.01)
    assert "'first.wav'" in other.findings[0].message
    assert "'second.wav'" in workspace.findings(one.id)[0].message
    delete_records(workspace, [other.id])
    assert workspace.findings(one.id) == []


def test_uploads_lose_their_folders_and_a_manifest_still_finds_them(tmp_path):
    files = {
        "../../a.wav": write_wav(tmp_path / "a.wav").read_bytes(),
        "labels.csv": b"file,label,rig\nhealthy/a.wav,healthy,rigs/six.toml\nbad/b.wav,bad,rigs/six.toml",
        "six.toml": RIG.format(6).encode(),
    }
    batch = open_uploads(Workspace(), [(name, io.BytesIO(content)) for name, content in files.items()])
    (entry,) = batch.listing.entries
    assert (entry.label, entry.rig.engine.cylinders, open_to_choice(batch.listing)) == ("healthy", 6, [])
    assert entry.path.is_relative_to(batch.scratch)
    assert [error.file for error in batch.listing.problems] == ["bad/b.wav"]


def test_an_upload_for_diagnosis_leaves_a_stored_records_rig_and_engine_alone(workspace, tmp_path):
    a = workspace.records().index[0]
    edit_records(workspace, {a: {"engine": "van"}})
    files = {"a.wav": (tmp_path / "bench/a.wav").read_bytes(), "six.toml": RIG.format(6).encode()}
    ids, left_out = receive(
        workspace, [(name, io.BytesIO(data)) for name, data in files.items()], engine="vna"
    )
    (entry,) = workspace.entries(ids)
    assert (entry.rig.engine.cylinders, entry.conditions["engine"]) == (4, "van")
    assert [reason.partition(",")[0] for reason in left_out] == ["the rig 'six'", "the engine 'vna'"]


def test_a_file_that_was_not_previewed_gets_no_rig_of_another_layout(tmp_path, monkeypatch):
    write_tree(tmp_path / "set", ["a.wav", "b.wav"])
    write_wav(tmp_path / "set/c.wav", samples=np.random.default_rng(0).uniform(-0.5, 0.5, (2000, 2)))
    monkeypatch.setattr(previews, "MAX_BYTES", 0)
    batch = open_path(Workspace(), str(tmp_path / "set"))
    (group,) = previews.preview_batch(Workspace(), batch).groups()
    result = import_paths(Workspace(), batch.paths, choices=Choices({group.layout: (RIG.format(4), "van")}))
    assert dict(Workspace().records().set_index("name")["rig"]) == {"a.wav": "van", "b.wav": "van"}
    assert [(one.file, one.reason[:19]) for one in result.skipped] == [("c.wav", "its channels differ")]


def test_a_bad_upload_is_called_by_its_own_name_and_leaves_nothing(tmp_path):
    before = contents(Workspace())
    for name in ("a.zip", "rig.toml"):
        with pytest.raises(CrankscopeError) as raised:
            open_uploads(Workspace(), [(name, io.BytesIO(b"what?"))])
        assert raised.value.file == name
    with pytest.raises(CrankscopeError, match="no such file"):
        open_path(Workspace(), f'"{tmp_path / "gone"}"')
    assert contents(Workspace()) == before
