import numpy as np
import pytest

from diag_core.engine import ChannelSpec, Engine, Rig
from diag_core.errors import CrankscopeError
from diag_core.records.record import Channel, Record
from diag_core.signals import AngleTrack, Gap, cut_cycles

RIG = Rig(engine=Engine(cylinders=1))


def tone(frequency_hz, rate_hz, seconds=1.0, start_s=0.0, delay_ms=None):
    time_s = start_s + np.arange(int(seconds * rate_hz)) / rate_hz - (delay_ms or 0) / 1000
    spec = ChannelSpec(name="tone", role="sound", delay_ms=delay_ms)
    return Channel("tone", np.sin(2 * np.pi * frequency_hz * time_s), rate_hz, start_s=start_s, spec=spec)


def cycles_of(channel, rpm=(1500, 1500), gaps=(), points=5120):
    time_s = np.linspace(0.01, 0.99, 2000)
    angle_deg = 6 * (rpm[0] * time_s + (rpm[1] - rpm[0]) * time_s**2 / 2)
    track = AngleTrack(time_s, angle_deg, "encoder", True, gaps)
    return cut_cycles(Record("test", (channel,), RIG), track, points)


@pytest.mark.parametrize("rate_hz", [8000, 51_200, 100_000, 1_000_000])
@pytest.mark.parametrize("part", [0.01, 0.2, 0.37])
def test_a_tone_in_band_is_kept(rate_hz, part):
    frequency_hz = part * min(rate_hz, 5120 * 1200 / 120)
    cycles = cycles_of(tone(frequency_hz, rate_hz, start_s=0.003, delay_ms=2.9), rpm=(1200, 2400))
    expected = np.sin(2 * np.pi * frequency_hz * cycles.times())
    assert np.abs(cycles.values("tone") - expected).max() < 2e-3


def test_the_anti_alias_filter_follows_the_speed():
    cycles = cycles_of(tone(30_000, 200_000), rpm=(600, 3000))
    nyquist_hz = cycles.rpm / 120 * 5120 / 2
    amplitude = np.abs(cycles.values("tone")).max(axis=1)
    assert amplitude[nyquist_hz < 27_000].max() < 2e-3
    assert amplitude[nyquist_hz > 42_000].min() > 0.99


def test_any_choice_of_cycles_gives_the_same_values():
    cycles = cycles_of(tone(3000, 100_000), rpm=(900, 3000))
    values = cycles.values("tone")
    for index in ([7, 2, 3, 11], slice(3, 5), cycles.rpm > 2000, []):
        np.testing.assert_allclose(cycles.values("tone", index), values[index], atol=1e-5)
    np.testing.assert_allclose(cycles.mean("tone"), [values.mean(axis=0), values.std(axis=0)], atol=1e-5)


def test_uneven_samples_are_placed_by_their_own_times():
    time_s = np.linspace(0, 1, 40_000) ** 1.2
    spec = ChannelSpec(name="tone", role="sound")
    cycles = cycles_of(Channel("tone", np.sin(900 * time_s), None, time_s=time_s, spec=spec))
    assert np.abs(cycles.values("tone") - np.sin(900 * cycles.times())).max() < 1e-3


def test_dropped_cycles_keep_their_reasons():
    cycles = cycles_of(tone(100, 8000, seconds=0.9), gaps=(Gap(0.30, 0.33, "a knock on the sensor"),))
    assert [(round(d.time_s, 2), d.reason) for d in cycles.dropped] == [
        (0.24, "a knock on the sensor"),
        (0.32, "a knock on the sensor"),
        (0.88, "channel 'tone' had ended"),
    ]
    assert len(cycles) == 8
    assert cycles.mean_rpm == pytest.approx(1500)


def test_less_than_a_cycle_is_refused():
    with pytest.raises(CrankscopeError, match="less than one whole cycle"):
        cycles_of(tone(100, 8000), rpm=(100, 100))
