import csv

import numpy as np
import pytest

from diag_core.progress import Cancelled
from diag_core.records import read_record
from diag_core.simulation import load_truth, plan_campaign, simulate, write_campaign

SMALL = {"seconds": 0.1, "loads": [50]}


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize(
    ("name", "classes", "records"),
    [("thermal", 10, 120), ("mechanical", 7, 84), ("belt-misfire", 12, 60), ("demo", 4, 12)],
)
def test_every_acquisition_is_its_own(name, classes, records):
    planned = plan_campaign(name)
    assert (len({one.label for one in planned}), len(planned)) == (classes, records)
    both = planned + plan_campaign(name, seed=1)
    assert len({one.name for one in both}) == len({one.scenario.seed for one in both}) == 2 * records


def test_a_written_record_reads_back_as_simulated_with_its_truth(demo_manifest):
    row = next(csv.DictReader(demo_manifest.read_text().splitlines()))
    assert list(row) == ["file", "label", "rig", "acquisition", "load"]
    path = demo_manifest.parent / row["file"]
    record, made = (
        read_record(path, demo_manifest.parent / row["rig"]),
        simulate(plan_campaign("demo")[0].scenario),
    )
    assert record.simulated
    for channel in made.record.channels:
        np.testing.assert_allclose(record.channel(channel.key).read(), channel.read(), atol=5e-4)
    np.testing.assert_array_equal(load_truth(path).events, made.truth.events)


def test_the_same_seed_gives_the_same_bytes(tmp_path):
    first, second = (contents(write_campaign("demo", tmp_path / name, **SMALL).parent) for name in "ab")
    assert first == second
    assert contents(write_campaign("demo", tmp_path / "a", **SMALL).parent) == first


@pytest.mark.parametrize("name", ["manifest.csv", "rig.toml", "demo_NO_load25_seed0_take1.flac"])
def test_a_users_file_is_never_replaced(tmp_path, crankscope, name):
    (tmp_path / name).write_text("mine")
    outcome = crankscope("simulate", "demo", "--out", tmp_path)
    assert outcome.code == 2 and name in outcome.err
    assert contents(tmp_path) == {name: b"mine"}


def test_a_cancelled_campaign_leaves_no_files(tmp_path):
    def cancel(fraction, message):
        if fraction > 0:
            raise Cancelled

    with pytest.raises(Cancelled):
        write_campaign("demo", tmp_path, progress=cancel, **SMALL)
    assert not contents(tmp_path)


def test_the_command_takes_its_options(tmp_path, crankscope):
    options = ["--seconds", 0.1, "--acquisitions", 1, "--loads", "10,20", "--seed", 3, "--json"]
    result = crankscope("simulate", "mechanical", "--out", tmp_path, *options).json
    assert result["records"] == len(list(tmp_path.glob("*seed3*.flac"))) == 14


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["termal"], "'thermal'"),
        (["demo", "--loads", "half"], "--loads"),
        (["demo", "--loads", "150"], "0 to 100"),
        (["demo", "--acquisitions", "0"], "acquisitions"),
        (["demo", "--seed", "-1"], "seed"),
    ],
)
def test_bad_options_get_one_message_and_no_folder(tmp_path, crankscope, arguments, named):
    outcome = crankscope("simulate", *arguments, "--out", tmp_path / "out")
    assert outcome.code == 2 and named in outcome.err
    assert not (tmp_path / "out").exists()
