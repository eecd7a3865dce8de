import zipfile

import pytest

from diag_core.datasets import files, open_entries
from diag_core.engine import parse_rig
from diag_core.errors import CrankscopeError
from tests.files import RIG, write_tree, write_wav, zip_folder


def listed(path, rig=None):
    with open_entries(path, rig) as entries:
        assert all(entry.path.is_file() for entry in entries)
        return entries


def test_a_manifest_gives_labels_rigs_acquisitions_splits_and_conditions(tmp_path):
    manifest = "File;Label;Rig;Acquisition;Split;Car\nSub\\A.WAV;Healthy;six.toml;run 1;Test;NA\nb.wav;healthy;;;;007\n"
    write_tree(tmp_path, {"list.csv": manifest, "sub/a.wav": None, "b.wav": None, "six.toml": RIG.format(6)})
    a, b = listed(tmp_path / "list.csv", parse_rig(RIG.format(2)))
    assert (a.path, a.acquisition, a.split, a.conditions) == (
        tmp_path / "sub/a.wav",
        "run 1",
        "test",
        {"car": "NA"},
    )
    assert (b.acquisition, b.split, b.conditions) == ("b.wav", None, {"car": "007"})
    assert a.label == b.label == "Healthy"
    assert (a.rig.engine.cylinders, b.rig.engine.cylinders) == (6, 2)


def test_a_manifest_finds_a_name_whose_accent_macos_stored_apart(tmp_path):
    write_tree(tmp_path, {"zu\u0308ndung.wav": None})
    (tmp_path / "manifest.csv").write_text("file,label\nz\u00fcndung.wav,x", encoding="utf-8")
    assert listed(tmp_path)[0].path.name == "zu\u0308ndung.wav"


def test_a_rig_beside_the_records_serves_unless_one_is_given(tmp_path):
    write_tree(tmp_path, {"manifest.csv": "file,label\na.wav,x", "a.wav": None})
    assert listed(tmp_path)[0].rig is None
    write_tree(tmp_path, {"rig.toml": RIG.format(3), "other.toml": RIG.format(5)})
    assert listed(tmp_path)[0].rig.engine.cylinders == 3
    assert listed(tmp_path, tmp_path / "other.toml")[0].rig.engine.cylinders == 5


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a.wav,x,,\ngone.wav,y,,", "gone.wav: manifest.csv names this file"),
        ("a.wav,x,gone.toml,", "gone.toml"),
        ("a.wav,x,,\n./a.wav,y,,", "two rows that differ"),
        ("a.wav,x,,\nb.wav,,,", "'b.wav' has no label"),
        ("a.wav,x,,validation", "validation"),
        ("a.wav,x,,\n,y,,", "line 3 names no file"),
        ("", "no rows"),
    ],
)
def test_a_bad_manifest_is_refused_with_its_cause(tmp_path, rows, message):
    write_tree(tmp_path, {"manifest.csv": f"file,label,rig,split\n{rows}", "a.wav": None, "b.wav": None})
    with pytest.raises(CrankscopeError, match=message):
        listed(tmp_path)


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["bad/a.wav", "good/a.wav"], [("bad", None, {}), ("good", None, {})]),
        (["set/bad/a.wav", "set/good/a.wav"], [("bad", None, {}), ("good", None, {})]),
        (["normal/a.wav"], [("normal", None, {})]),
        (["test/bad/a.wav", "train/good/a.wav"], [("bad", "test", {}), ("good", "train", {})]),
        (
            ["car1/healthy/a.wav", "car2/bad/a.wav"],
            [("healthy", None, {"folder": "car1"}), ("bad", None, {"folder": "car2"})],
        ),
    ],
)
def test_subfolders_are_labels(tmp_path, names, expected):
    write_tree(
        tmp_path, {**dict.fromkeys(names), "README.txt": "Notes", "sizes.csv": "a,b\n1,2", ".DS_Store": ""}
    )
    assert [(entry.label, entry.split, entry.conditions) for entry in listed(tmp_path)] == expected


def test_a_record_beside_the_labels_folders_is_not_passed_over(tmp_path):
    with pytest.raises(CrankscopeError, match=r"'stray\.wav' has no label"):
        listed(write_tree(tmp_path, ["bad/a.wav", "good/a.wav", "stray.wav"]))


def test_short_numbered_clips_are_one_recording_in_order(tmp_path):
    write_tree(tmp_path, [f"Normal/Normal_{n}.wav" for n in (10, 2, 1)])
    write_tree(tmp_path, ["Sem_P1/Sem_P1 (11).wav", "Sem_P1/Sem_P1 (9).wav", "Sem_P1/Sem_P1_10.wav"])
    entries = listed(tmp_path)
    assert [entry.clip for entry in entries] == [1, 2, 10, 9, 10, 11]
    assert len({e.acquisition for e in entries}) == len({(e.acquisition, e.label) for e in entries}) == 2


def test_long_files_quantities_and_manifest_rows_are_not_clips(tmp_path):
    for name, seconds in {
        "a/take_1": 2.1,
        "a/take_2": 2.1,
        "b/1500rpm": 1,
        "b/2000rpm": 1,
        "c/1": 2,
        "c/2": 2,
    }.items():
        write_wav(tmp_path / f"{name}.wav", seconds)
    assert [entry.clip for entry in listed(tmp_path)] == [None, None, None, None, 1, 2]
    write_tree(tmp_path, {"manifest.csv": "file,label\nc/1.wav,c\nc/2.wav,c"})
    assert [(entry.clip, entry.acquisition) for entry in listed(tmp_path)] == [
        (None, "c/1.wav"),
        (None, "c/2.wav"),
    ]


@pytest.mark.parametrize("prefix", ["", "cars/"])
def test_a_zip_of_real_records_equals_its_folder(tmp_path, real_data, prefix):
    folder = real_data / "misfire-cars"
    path = zip_folder(folder, tmp_path / "cars.zip", prefix, ["__MACOSX/cars/._manifest.csv", "Thumbs.db"])
    zipped, plain = ([(e.name, e.label, e.rig, e.conditions) for e in listed(p)] for p in (path, folder))
    assert zipped == plain
    assert len(plain) == 25


def test_a_manifest_in_a_zip_names_nothing_outside_it(tmp_path):
    outside = write_wav(tmp_path / "outside.wav")
    write_tree(tmp_path / "set", {"manifest.csv": f"file,label\n{outside},x"})
    assert listed(tmp_path / "set")[0].path == outside
    with pytest.raises(CrankscopeError, match="not there"):
        listed(zip_folder(tmp_path / "set", tmp_path / "set.zip"))


@pytest.mark.parametrize(
    "name", ["../a.wav", "x/../../a.wav", "..\\a.wav", "/a.wav", "C:\\a.wav", "x/C:a.wav"]
)
def test_a_zip_unpacks_only_into_its_folder(tmp_path, name):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr(name, "x")
    with pytest.raises(CrankscopeError, match="outside"):
        files.unpack(tmp_path / "a.zip", tmp_path / "out")
    assert [path.name for path in tmp_path.iterdir()] == ["a.zip"]


def test_a_zip_that_swells_is_refused_before_anything_is_written(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "FREE_BYTES", 10**6)
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.csv", bytes(4 * 10**6))
    with pytest.raises(CrankscopeError, match="would unpack to 4 MB"):
        files.unpack(tmp_path / "a.zip", tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("method", [zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
def test_compression_that_cannot_be_bounded_is_refused(tmp_path, method):
    with zipfile.ZipFile(tmp_path / "a.zip", "w", method) as archive:
        archive.writestr("a.csv", "1")
    with pytest.raises(CrankscopeError, match="unusual way"):
        files.unpack(tmp_path / "a.zip", tmp_path / "out")


def test_a_link_in_a_zip_becomes_a_plain_file(tmp_path):
    link = zipfile.ZipInfo("a.wav")
    link.external_attr = 0o120777 << 16
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr(link, "../b.wav")
    files.unpack(tmp_path / "a.zip", tmp_path / "out")
    assert (tmp_path / "out/a.wav").read_text() == "../b.wav"


def test_zips_nest_up_to_the_limit(tmp_path):
    folder = write_tree(tmp_path / "0", ["bad/a.wav", "good/a.wav"])
    for depth in range(1, files.MAX_NESTING + 2):
        (tmp_path / str(depth)).mkdir()
        path = zip_folder(folder, tmp_path / str(depth) / "inner.zip")
        folder = path.parent
        if depth <= files.MAX_NESTING:
            assert [entry.label for entry in listed(path)] == ["bad", "good"]
    with pytest.raises(CrankscopeError, match="nested"):
        listed(path)


def test_a_zip_cut_short_is_named(tmp_path):
    path = zip_folder(write_tree(tmp_path / "set", ["bad/a.wav"]), tmp_path / "set.zip")
    path.write_bytes(path.read_bytes()[:2000])
    with pytest.raises(CrankscopeError, match=r"set\.zip: this zip cannot be unpacked"):
        listed(path)
