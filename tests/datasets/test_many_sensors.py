"""A baseline of five real accelerometers listens to all of them."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from diag_core.engine import parse_rig
from diag_core.evaluation import train
from diag_core.records import read_record

RATE_HZ, TAUGHT = 10_000, 32_000
KEYS = "abcde"
RIG = parse_rig(
    f"rate_hz = {RATE_HZ}\n[engine]\ncylinders = 4\n"
    + "".join(f'[[channel]]\nname = "{key}"\nrole = "vibration"\n' for key in KEYS)
)


@pytest.mark.parametrize("rpm", [1500, 2100])
def test_an_impact_on_any_sensor_is_unknown_and_names_it_whatever_the_order(real_data, tmp_path, rpm):
    table = pd.read_csv(real_data / f"five-sensors/{rpm}.csv", usecols=range(5)).set_axis(list(KEYS), axis=1)
    (tmp_path / "healthy").mkdir()
    table[:TAUGHT].to_csv(tmp_path / "healthy/start.csv", index=False)
    model = train(tmp_path / "healthy", rig=RIG)
    table[TAUGHT:][list(reversed(KEYS))].to_csv(tmp_path / "end.csv", index=False)
    end = read_record(tmp_path / "end.csv", RIG)
    assert model.diagnose(end).verdict == "healthy"
    assert model.diagnose(replace(end, channels=end.channels[:-1])).verdict == "healthy"

    since_s = np.arange(len(table) - TAUGHT) / RATE_HZ % (120 / rpm)
    ring = 30 * np.exp(-since_s / 2e-3) * np.sin(2 * np.pi * 2500 * since_s + 1)
    for key in KEYS:
        struck = [
            replace(c, samples=c.read() + c.read().std() * ring) if c.key == key else c for c in end.channels
        ]
        found = model.diagnose(replace(end, channels=tuple(struck)))
        assert (found.verdict, found.from_closest.channel) == ("unknown", key) and found.margin < -0.5
