"""Each command refuses bad input with one message that names the file, the cause and the remedy."""

import re

import numpy as np
import pytest
import soundfile

from diag_core.engine import rig_to_toml
from diag_core.simulation import Scenario, simulate

RATE_HZ = 25_600
KEYS = ("vibration", "pressure", "wheel")
COMMANDS = ("align", "events", "combustion", "tdc")
RECORDS = {  # how the samples are spoilt, and the cause with the wheel and without it
    "silence": (np.zeros_like, "'wheel' has no pulses", "it is silent"),
    "noise": (
        lambda x: np.random.default_rng(0).normal(size=x.shape),
        "'wheel' has no pulses",
        "no running engine",
    ),
    "part of a cycle": (lambda x: x[: RATE_HZ // 15], "less than one whole cycle", "too short"),
}
RIGS = {
    "tooth count": (("teeth = 60", "teeth = 36"), r"run\.wav.*shows 60 positions with 2 missing"),
    "firing order": (("[1, 5, 3,", "[1, 5, 5,"), r"rig\.toml.*firing_order.*1 to 6 once"),
    "misspelt key": (("bore_mm", "bor_mm"), r"rig\.toml.*'bor_mm'.*'bore_mm'"),
    "misspelt channel key": (("teeth", "teth"), r"rig\.toml.*'teth'.*'teeth'"),
}


@pytest.fixture(scope="module")
def record():
    return simulate(Scenario(seconds=1.5, rate_hz=RATE_HZ, motored=True, channels=KEYS)).record


@pytest.fixture
def refusal(crankscope, record, tmp_path):
    """The message with which a command refuses the record, spoilt by ``spoil``, and its edited rig."""

    def run(command, keys, spoil=np.asarray, edit=("", "")):
        file, rig, out = tmp_path / "run.wav", tmp_path / "rig.toml", tmp_path / "out"
        samples = np.transpose([record.channel(key).read() for key in keys])
        soundfile.write(file, spoil(samples), RATE_HZ, "FLOAT")
        wired = record.rig.model_copy(update={"channel": record.rig.channel[: len(keys)]})
        rig.write_text(text := rig_to_toml(wired).replace(*edit), "utf-8")
        writing = {"align": ("--out", out), "tdc": ("--write",)}.get(command, ("--report", out))
        outcome = crankscope(command, file, "--rig", rig, *writing, "--json")
        assert (outcome.code, outcome.out) == (2, "")
        assert not out.exists() and rig.read_text("utf-8") == text
        return " ".join(outcome.err.split())

    return run


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("fault", RECORDS)
def test_a_record_with_no_usable_engine(refusal, command, fault):
    spoil, with_wheel, without = RECORDS[fault]
    assert re.search(rf"run\.wav.*{with_wheel}", refusal(command, KEYS, spoil))
    assert ("no mark" if command == "tdc" else without) in refusal(command, KEYS[:2], spoil)


@pytest.mark.parametrize(("command", "column"), [("events", 0), ("combustion", 1), ("tdc", 1)])
@pytest.mark.parametrize("fault", ["silence", "noise"])
def test_a_dead_sensor_beside_a_live_wheel(refusal, command, column, fault):
    def spoil(samples):
        samples[:, column] = RECORDS[fault][0](samples[:, column])
        return samples

    assert f"'{KEYS[column]}'" in refusal(command, KEYS, spoil)


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("fault", RIGS)
def test_a_wrong_rig(refusal, command, fault):
    edit, words = RIGS[fault]
    assert re.search(words, refusal(command, KEYS, edit=edit))
