import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

import crankscope as cs
from diag_core.workspace import Workspace, back_up, bin_contents, restore_backup
from diag_core.workspace.logbooks import read_logbooks
from diag_core.workspace.watching import Watcher
from tests.history.fleet import write_record, write_rig


class Bench:
    """A watched folder, on a clock that the test moves."""

    def __init__(self, folder):
        folder.mkdir(exist_ok=True)
        self.folder, self.now_s, self.watcher = folder, 0.0, Watcher(folder, Workspace())
        self.watcher.scanner.clock = lambda: self.now_s

    def after(self, seconds):
        found = list(self.watcher.poll())
        self.now_s += seconds
        return [arrival.to_dict() for arrival in (*found, *self.watcher.poll())]


def table(rows, seed=0):
    values = np.random.default_rng(seed).normal(size=rows)
    return "time_s,a\n" + "".join(f"{n / 1000},{value:.4f}\n" for n, value in enumerate(values))


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path / "cell 3")


def test_a_file_is_taken_once_it_stops_growing(bench):
    for rows in (100, 200, 300):
        (bench.folder / "a.csv").write_text(table(rows))
        assert not bench.after(1)
    (line,) = bench.after(2)
    assert line["engine"] == "cell 3" and len(Workspace().open_record(line["id"]).channel("a")) == 300
    assert not bench.after(60)


def test_a_file_that_its_writer_holds_open_is_waited_for(bench):
    with (bench.folder / "a.csv").open("w") as file:
        print(table(100), end="", file=file, flush=True)
        assert not bench.after(600)
    assert len(bench.after(0)) == 1


def test_a_file_that_looks_unfinished_is_given_longer(bench, tmp_path):
    whole = write_record(tmp_path / "a.wav", 0).read_bytes()
    (bench.folder / "a.wav").write_bytes(whole[: len(whole) // 2])
    assert not bench.after(5)
    (bench.folder / "a.wav").write_bytes(whole)
    (line,) = bench.after(2)
    assert Workspace().records().at[line["id"], "duration_s"] == pytest.approx(0.7)


def test_a_file_that_grows_later_replaces_its_first_part_but_a_reused_name_does_not(bench):
    lines = []
    for text in (table(100), table(200), table(300, seed=1)):
        (bench.folder / "a.csv").write_text(text)
        lines += bench.after(2)
    assert [line["replaces"] for line in lines] == [None, lines[0]["id"], None]
    assert [item.id for item in bin_contents(Workspace())] == [lines[0]["id"]] and len(
        Workspace().records()
    ) == 2


def test_renames_copies_and_restarts_repeat_no_record(bench):
    (partial := bench.folder / "a.csv.part").write_text(table(100))
    assert not bench.after(60)
    partial.rename(bench.folder / "a.csv")
    assert [line["file"] for line in bench.after(2)] == ["a.csv"]
    shutil.copy((bench.folder / "a.csv").rename(bench.folder / "b.csv"), bench.folder / "c.csv")
    assert not bench.after(2)
    (bench.folder / "d.csv").write_text(table(100, seed=1))
    assert [line["file"] for line in Bench(bench.folder).after(2)] == ["d.csv"]


def test_a_bad_file_is_reported_once_and_stops_nothing(bench):
    for name, text in {
        "bad.wav": "no sound",
        "empty.csv": "",
        "good.csv": table(100),
        "notes.docx": "x",
    }.items():
        (bench.folder / name).write_text(text)
    os.mkfifo(bench.folder / "pipe.csv")
    states = {line["file"]: line["state"] for line in bench.after(60)}
    assert states == {"bad.wav": "refused", "empty.csv": "refused", "good.csv": "not judged"}
    assert not bench.after(60)


def test_the_command_prints_a_line_at_once_and_a_second_watch_is_refused(tmp_path, crankscope):
    (folder := tmp_path / "in").mkdir()
    command = [sys.executable, "-m", "diag_core", "watch", folder, "--settle", "0.1"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            (folder / "a.csv").write_text(table(100))
            assert json.loads(process.stdout.readline())["file"] == "a.csv"
            assert "being watched already" in crankscope("watch", folder, "--once").err
        finally:
            process.kill()
    assert crankscope("watch", tmp_path / "nowhere").code == 2


def test_from_a_watched_folder_to_an_alarm_a_note_and_a_backup(tmp_path, crankscope):
    for n, clearance_mm in enumerate([0, 0, 0, 0, 0.15]):
        write_record(tmp_path / f"in/truck/2026-03-0{n + 1}.wav", n, clearance_mm)
    write_record(tmp_path / "in/bus/2026-03-01.wav", 9)
    out = crankscope(
        "watch", tmp_path / "in", "--rig", write_rig(tmp_path / "rig.toml"), "--settle", 0, "--once"
    ).out
    lines = list(map(json.loads, out.splitlines()))
    assert [bool(line["alarms"]) for line in lines] == [False] * 4 + [True, False]
    assert (lines[4]["alarms"][0]["name"], lines[4]["alarms"][0]["cylinder"]) == ("ivs_angle_deg", 6)
    listed = crankscope("engines", "--json").json["engines"]
    assert [(row["engine"], row["since"]) for row in listed] == [("truck", "2026-03-05"), ("bus", None)]

    assert "valves adjusted" in crankscope("history", "truck", "--note", "2026-03-06", "valves adjusted").out
    told = crankscope("history", "bus", "--indicator", "mean_rpm", "--high", 1000, "--json").json
    assert told["state"] == "alarm" and told["alarms"][0]["kind"] == "typed"
    assert "truck" in crankscope("history", "truk").err
    back_up(Workspace(), tmp_path / "all.zip")
    cs.edit_logbook(
        other := Workspace(tmp_path / "other"), "truck", lambda log: log.with_note("2026-04-01", "sold")
    )
    restore_backup(other, tmp_path / "all.zip")
    logbooks = read_logbooks(other.folder)
    assert [note.text for note in logbooks["truck"].notes] == ["valves adjusted", "sold"]
    assert logbooks["bus"].limits[0].high == 1000


def test_a_models_verdict_of_a_fault_is_an_alarm(in_examples, tmp_path, crankscope):
    (folder := tmp_path / "in").mkdir()
    shutil.copy("faulty.flac", folder)
    out = crankscope(
        "watch", folder, "--rig", "rig.toml", "--model", "demo.ckpt", "--settle", 0, "--once"
    ).out
    assert [(alarm["kind"], alarm["name"]) for alarm in json.loads(out)["alarms"]] == [("model", "I19")]
    assert list(cs.engines()["worst"]) == ["Model: I19"]


def test_a_damaged_logbook_is_named_and_spoils_no_backup(tmp_path, own_workspace):
    cs.edit_logbook(Workspace(), "bus", lambda log: log.with_note("2026-04-01", "sold"))
    (own_workspace / "engines" / f"{'0' * 16}.json").write_text("{")
    with pytest.raises(cs.CrankscopeError, match="the logbook 0000"):
        back_up(Workspace(), tmp_path / "all.zip")
    restore_backup(other := Workspace(tmp_path / "other"), tmp_path / "all.zip")
    assert list(read_logbooks(other.folder)) == ["bus"]


def test_the_engine_and_the_load_come_from_the_folders_and_a_manifest(own_workspace):
    Workspace()
    bench = Bench(own_workspace / "in")
    (folder := bench.folder / "2026-03-14" / "bus").mkdir(parents=True)
    (folder / "manifest.csv").write_text("file,load\na.csv,75\n")
    (folder / "a.csv").write_text(table(100))
    assert [(line["engine"], line["load"]) for line in bench.after(2)] == [("bus", 75)]
