"""A short run of the fuzzer, and what its longer runs have found."""

import struct
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

from diag_core.engine import parse_rig
from diag_core.errors import CrankscopeError
from diag_core.records import read_record, write_store
from diag_core.records.limits import MAX_NAME
from tests.records.writers import signals, written

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux's")
def test_spoilt_files_give_a_result_or_one_message(tmp_path):
    command = [sys.executable, "-m", "tests.fuzzing", tmp_path, "--cases", "40"]
    run = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, check=False)
    assert run.returncode == 0, run.stdout + run.stderr


@pytest.mark.parametrize("times", [[0, 1, np.inf, np.inf], [0, 1e-320, 2e-320, 3e-320], [0, 1, 2, 1e300]])
def test_absurd_times_give_no_rate(tmp_path, times):
    np.savez(tmp_path / "a.npz", time=np.array(times), signal=[0.5, 2, 1, 3])
    assert [channel.rate_hz for channel in read_record(tmp_path / "a.npz").channels] == [None, None]


@pytest.mark.parametrize(
    ("kind", "at", "spoilt"), [("tdms", 32, b"\xff" * 4), ("npy", 6, b"\2\0" + b"\xff" * 4)]
)
def test_a_length_of_gigabytes_in_a_header_is_damage(tmp_path, kind, at, spoilt):
    data = (path := written(kind, tmp_path, signals(0, 80), 8000)).read_bytes()
    path.write_bytes(data[:at] + spoilt + data[at + len(spoilt) :])
    with pytest.raises(CrankscopeError, match="damaged"):
        read_record(path)


def test_a_wrong_tag_in_a_mat_file_does_not_crash_scipy(tmp_path):
    data = (path := written("mat5", tmp_path, signals(0, 80), 8000)).read_bytes()
    doubles = struct.pack("<II", 9, 8 * 80)
    assert doubles in data
    path.write_bytes(data.replace(doubles, struct.pack("<II", 9999, 8 * 80)))
    with pytest.raises(CrankscopeError, match="damaged"):
        read_record(path)


def test_a_unit_that_is_no_text_is_damage(tmp_path):
    unit = np.array([0x7FFFFFFF] * 3, "<u4").view("<U3").reshape(())
    np.savez(tmp_path / "a.npz", time=np.arange(9) / 10, time_unit=unit, signal=np.ones(9))
    with pytest.raises(CrankscopeError, match="damaged"):
        read_record(tmp_path / "a.npz")


def test_an_archive_of_arrays_cannot_swell_in_memory(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.npz", "w", zipfile.ZIP_BZIP2) as archive:
        archive.writestr("a.npy", "")
    with pytest.raises(CrankscopeError, match="unusual way"):
        read_record(tmp_path / "a.npz")


@pytest.mark.parametrize("filler", [" ", "[ ", "9"])
def test_an_endless_heading_is_cut(tmp_path, filler):
    (tmp_path / "a.csv").write_text(f"a,b{filler * 20_000}c\n" + "0.5,1\n0.25,3\n" * 3000)
    assert len(read_record(tmp_path / "a.csv").channels[1].key) <= MAX_NAME


def test_a_stray_carriage_return_is_padding(tmp_path):
    (tmp_path / "a.csv").write_bytes(b"a,b\n0.5\r,1\n0.25,3\n0.75,2\n")
    assert read_record(tmp_path / "a.csv").channels[1].read().tolist() == [1, 3, 2]


@pytest.mark.parametrize("value", ["[" * 2000, "9" * 5000], ids=["deep", "long"])
def test_a_rig_that_overwhelms_the_toml_reader(value):
    with pytest.raises(CrankscopeError, match="not valid TOML"):
        parse_rig(f"[engine]\ncylinders = {value}")


@pytest.mark.parametrize(
    ("good", "bad"), [('"channels": [', '"channels": [1.5, '), ("8000.0", '"fast"'), ("<f8", "<U2")]
)
def test_a_stored_record_with_a_wrong_type_is_damaged(tmp_path, good, bad):
    write_store(written("npz", tmp_path, signals(0, 80), 8000), tmp_path / "store")
    index = tmp_path / "store/record.json"
    index.write_text(index.read_text().replace(good, bad))
    with pytest.raises(CrankscopeError, match="stored record is damaged"):
        read_record(tmp_path / "store")
