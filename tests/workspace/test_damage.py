"""Damage to stored data is named, never computed on, and can be mended. Nothing is deleted for lack of a row."""

import json
import os
import shutil
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from diag_core import files
from diag_core.engine import PRESETS, Rig
from diag_core.errors import CrankscopeError
from diag_core.records import write_store
from diag_core.records.store import INDEX, is_intact, open_store
from diag_core.workspace import (
    Workspace,
    back_up,
    edit_records,
    import_paths,
    replace_rig,
    restore_backup,
    set_rig,
)
from tests.tasks import tone_manifest


@pytest.fixture
def stored(tmp_path):
    manifest = tone_manifest(tmp_path / "tones", takes=2, seconds=3)
    return Workspace(), manifest, [one.id for one in import_paths(Workspace(), [manifest]).imported]


def zero(store):
    with (store / "0.bin").open("r+b") as file:
        file.seek(20_000)
        file.write(bytes(2**16))


DAMAGES = [zero, lambda store: os.truncate(store / "0.bin", 5000), shutil.rmtree]


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    folder, values = tmp_path_factory.mktemp("store"), np.random.default_rng(0).normal(size=50_001)
    np.savez(folder / "a.npz", a=values, fs=1000.0)
    return folder / "store", write_store(folder / "a.npz", folder / "store").channels[0].samples, values


@given(st.integers(0, 50_001), st.integers(0, 50_001), st.floats(0, 1, exclude_max=True))
def test_any_slice_reads_true_and_any_flipped_bit_is_found(store, start, stop, place):
    folder, samples, values = store
    np.testing.assert_array_equal(samples[start:stop], values[start:stop])
    sound = samples.path.read_bytes()
    spoilt = bytearray(sound)
    spoilt[int(place * len(sound))] ^= 1
    samples.path.write_bytes(spoilt)
    found = not is_intact(folder)
    samples.path.write_bytes(sound)
    assert found and is_intact(folder)


@pytest.mark.parametrize("dtype", ["i2", "f4", "f8"])
def test_a_store_with_no_checksums_reads_true_and_a_zeroed_stretch_is_found(tmp_path, dtype):
    values = np.random.default_rng(0).normal(0, 100, 70_001).astype(dtype)
    if dtype != "i2":
        values[3000:6000] = np.nan
    np.savez(tmp_path / "a.npz", a=values, fs=1000.0)
    samples = write_store(tmp_path / "a.npz", folder := tmp_path / "store").channels[0].samples
    os.truncate(samples.path, samples.checked.data_bytes)
    (folder / INDEX).write_text(json.dumps(json.loads((folder / INDEX).read_text()) | {"format": 1}))
    (channel,) = open_store(folder).channels
    for part in (slice(None), slice(1000, 1030), slice(69_000, 70_001), slice(69_990, 70_000)):
        np.testing.assert_array_equal(channel.samples[part], values[part])
    assert is_intact(folder)
    zero(folder)
    assert not is_intact(folder)
    with pytest.raises(CrankscopeError, match=r"a\.npz: the stored record is damaged"):
        channel.read()


def test_a_backup_is_not_replaced_from_an_empty_workspace_or_a_lost_catalog(stored, crankscope, tmp_path):
    back_up(stored[0], backup := tmp_path / "backup.zip")
    good = backup.read_bytes()
    with pytest.raises(CrankscopeError, match="holds 4 records and the workspace has none"):
        back_up(Workspace(tmp_path / "mistyped"), backup)
    stored[0].catalog_path.unlink()
    assert "Restore it first" in crankscope("backup", "--out", backup).err and backup.read_bytes() == good
    assert crankscope("restore", backup).code == crankscope("backup", "--out", backup).code == 0


@pytest.mark.parametrize("damage", DAMAGES)
@pytest.mark.parametrize("mend", ["import", "restore"])
def test_damage_is_named_keeps_the_good_backup_and_is_mended(stored, crankscope, tmp_path, damage, mend):
    workspace, manifest, ids = stored
    samples = workspace.open_record(ids[1]).channels[0].read()
    back_up(workspace, backup := tmp_path / "backup.zip")
    good = backup.read_bytes()
    edit_records(workspace, {ids[1]: {"label": "corrected"}})
    damage(workspace.store_path(ids[1]))
    with pytest.raises(CrankscopeError, match=r"0-take-b\.wav: the stored record is damaged"):
        workspace.open_record(ids[1]).channels[0].read()

    outcome = crankscope("backup", "--out", backup)
    assert outcome.code == 2 and "0-take-b.wav" in outcome.err and backup.read_bytes() == good
    assert restore_backup(Workspace(tmp_path / "other"), tmp_path / "backup-incomplete.zip").records == 3

    assert "mended" in crankscope(mend, manifest if mend == "import" else backup).out
    np.testing.assert_array_equal(workspace.open_record(ids[1]).channels[0].read(), samples)
    assert workspace.records().at[ids[1], "label"] == "corrected"


@pytest.mark.parametrize("labels_from", ["import", "restore"])
@pytest.mark.parametrize("older", [True, False], ids=["older catalog", "no catalog"])
def test_samples_with_no_row_are_recovered_and_get_their_labels_back(
    crankscope, tmp_path, older, labels_from
):
    workspace = Workspace()
    empty = workspace.catalog_path.read_bytes()
    import_paths(workspace, [manifest := tone_manifest(tmp_path / "tones", takes=2, seconds=1)])
    before = workspace.records()
    back_up(workspace, backup := tmp_path / "backup.zip")
    workspace.catalog_path.write_bytes(empty) if older else workspace.catalog_path.unlink()

    assert crankscope("restore", tmp_path / "nonesuch.zip").code == 2
    assert crankscope("bin", "--empty").code == 0
    listed = crankscope("records", "--json").json["records"]
    assert {(row["name"], row["recovered"]) for row in listed} == {(name, "yes") for name in before["name"]}
    assert crankscope(labels_from, manifest if labels_from == "import" else backup).code == 0
    assert workspace.records().equals(before) and "recovered" not in workspace.conditions()


def test_samples_are_on_the_disk_before_the_catalog_lists_them(tmp_path, monkeypatch):
    workspace, flushed, fsync = Workspace(), set(), os.fsync

    def note(descriptor):
        with workspace.transaction() as db:
            assert not db.execute("SELECT * FROM records").fetchall()
        flushed.add(os.fstat(descriptor).st_ino)
        fsync(descriptor)

    manifest = tone_manifest(tmp_path / "tones", takes=1, seconds=1)
    monkeypatch.setattr(os, "fsync", note)
    import_paths(workspace, [manifest])
    written = [workspace.folder / "records", *(workspace.folder / "records").rglob("*")]
    assert (
        len(written) == 7
        and {path.stat().st_ino for path in written if path.is_file() or os.name != "nt"} <= flushed
    )


def test_the_later_of_two_edits_is_told_and_an_edit_can_be_undone(stored):
    workspace, _, ids = stored
    seen = {ids[0]: {"label": "healthy"}, ids[1]: {"label": "healthy"}}
    earlier = edit_records(workspace, {ids[1]: {"label": "first"}}, seen)
    with pytest.raises(CrankscopeError, match="changed its label to 'first'"):
        edit_records(workspace, {key: {"label": "second"} for key in ids[:2]}, seen)
    assert list(workspace.records()["label"][:2]) == ["healthy", "first"]
    edit_records(workspace, earlier)
    assert list(workspace.records()["label"][:2]) == ["healthy", "healthy"]

    rigs = [Rig(engine=engine) for engine in list(PRESETS.values())[:3]]
    replace_rig(workspace, set_rig(workspace, [], rigs[0], "bench"), rigs[1], seen=rigs[0])
    with pytest.raises(CrankscopeError, match="Someone else"):
        replace_rig(workspace, "bench", rigs[2], seen=rigs[0])
    assert workspace.rigs() == {"bench": rigs[1]}


def test_the_next_run_clears_what_a_killed_one_left_but_not_a_running_ones(tmp_path):
    killed = (
        "import os, sys, pathlib; from diag_core import files; folder = pathlib.Path(sys.argv[1]);"
        "files.partial_beside(folder / 'backup.zip').touch(); kept = files.temporary_folder(folder); os._exit(9)"
    )
    (folder := tmp_path / "disk").mkdir()
    with files.temporary_folder(folder):
        subprocess.run([sys.executable, "-c", killed, folder], check=False)
        assert len(list(folder.iterdir())) == 3
        back_up_there = [sys.executable, "-m", "diag_core", "backup", "--out", folder / "backup.zip"]
        subprocess.run(back_up_there, check=True)
        assert len(list(folder.iterdir())) == 2 and zipfile.is_zipfile(folder / "backup.zip")


def test_a_damaged_catalog_page_is_called_damaged_with_the_way_back(stored, crankscope):
    path = stored[0].catalog_path
    back_up(stored[0], backup := path.with_name("backup.zip"))
    with stored[0].transaction() as db:
        (page,) = db.execute("SELECT rootpage FROM sqlite_master WHERE name = 'overlaps'").fetchone()
    sound = path.read_bytes()
    for number in range(2, page + 2):
        path.write_bytes(sound[: 4096 * (number - 1)] + b"\xff" * 4096 + sound[4096 * number :])
        outcome = crankscope("records")
        assert outcome.code == 0 or (
            "damaged. Move catalog.sqlite" in outcome.err and "SELECT" not in outcome.err
        )
        assert "the catalog is damaged" in crankscope("restore", backup).err
    path.write_bytes(sound[:4096].ljust(len(sound), b"\xff"))
    assert "the catalog is damaged" in crankscope("records").err


def test_a_kernel_runs_whatever_has_become_of_its_cache(tmp_path):
    (tmp_path / "kernel.py").write_text(
        "from diag_core.numba_cache import tolerate_cache_faults\nimport numba, pathlib\ntolerate_cache_faults()\n"
        "def twice(x): return 2 * x\n"
        "run = lambda: print(numba.njit(cache=True)(twice)(2))\n"
        "for ending in ('none', 'nbc', 'nbi'):\n"
        "    [path.write_bytes(b'') for path in pathlib.Path(__file__).parent.rglob('*.' + ending)]; run()\n"
        "numba.core.caching.CacheImpl._locator_classes.clear(); run()  # as with no folder to write to\n"
    )
    assert subprocess.check_output([sys.executable, tmp_path / "kernel.py"], text=True).split() == ["4"] * 4
