import subprocess
import sys

import numpy as np
import pytest
import soundfile


@pytest.fixture
def clipped_wav(tmp_path):
    noise = np.random.default_rng(0).normal(0, 0.4, 16_000)
    soundfile.write(tmp_path / "loud.wav", noise.clip(-1, 1), 16_000)
    return tmp_path / "loud.wav"


def test_channels_and_findings_as_json_and_as_a_table(crankscope, clipped_wav):
    result = crankscope("inspect", clipped_wav, "--json").json
    (channel,) = result["channels"]
    assert [channel[key] for key in ("role", "suggested_role", "rate_hz", "samples")] == [
        None,
        "sound",
        16_000,
        16_000,
    ]
    assert [(finding["kind"], finding["channel"]) for finding in result["findings"]] == [
        ("clipping", channel["name"])
    ]
    assert result["findings"][0]["message"] in crankscope("inspect", clipped_wav).out


def test_a_rig_gives_roles_and_units(crankscope, real_data):
    result = crankscope(
        "inspect", real_data / "gx200/no-load.txt", "--rig", real_data / "gx200/rig.toml", "--json"
    ).json
    assert [channel["role"] for channel in result["channels"]] == ["time", "crank", "pressure"]
    assert (result["channels"][2]["unit"], result["findings"]) == ("bar", [])


def test_with_no_rig_an_evenly_rising_first_column_is_time(crankscope, real_data):
    channels = crankscope("inspect", real_data / "gx200/no-load.txt", "--json").json["channels"]
    assert [(c["role"], c["suggested_role"], c["rate_hz"]) for c in channels] == [
        ("time", "time", 100_000),
        (None, "crank", 100_000),
        (None, "pressure", 100_000),
    ]


def test_a_sample_counter_gives_no_rate_so_it_is_asked_for(crankscope, tmp_path):
    table = np.column_stack([np.arange(500), np.random.default_rng(0).normal(size=500)])
    np.savetxt(tmp_path / "counted.csv", table, ["%d", "%.4f"], ",")
    result = crankscope("inspect", tmp_path / "counted.csv", "--json").json
    assert [(channel["rate_hz"], channel["samples"]) for channel in result["channels"]] == [(None, 500)]
    (finding,) = result["findings"]
    assert finding["kind"] == "no_rate"
    assert "rate_hz" in finding["message"]


def test_a_file_cut_short_says_so(crankscope, real_data):
    result = crankscope("inspect", real_data / "formats/uff/dataset_milestone_in_header.uff", "--json").json
    assert any("cut short" in finding["message"] for finding in result["findings"])


def test_a_missing_file_exits_2(crankscope, tmp_path):
    outcome = crankscope("inspect", tmp_path / "absent.wav", "--json")
    assert (outcome.code, outcome.out) == (2, "")
    assert "absent.wav" in outcome.err


def test_inspecting_a_wav_loads_no_heavy_library(clipped_wav):
    script = (
        "import sys; from diag_core.cli import app; app(['inspect', sys.argv[1]], standalone_mode=False);"
        "print(sorted({'scipy', 'pandas', 'numba', 'torch', 'librosa', 'plotly', 'pint'} & set(sys.modules)))"
    )
    run = subprocess.run(
        [sys.executable, "-c", script, clipped_wav], capture_output=True, text=True, check=True
    )
    assert run.stdout.splitlines()[-1] == "[]"
