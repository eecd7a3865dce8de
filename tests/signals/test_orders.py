import numpy as np
import pytest

from diag_core.engine import Engine
from diag_core.signals import Gap
from diag_core.signals.spectra import MAX_BLOCKS, firing_rate_order, order_map
from diag_core.signals.synchronous import take_cycles
from tests.signals.known_cycles import known_cycles, order, run_up


def two_orders(time_s, angle_deg):
    return order(2, 3)(time_s, angle_deg) + order(23.5, 0.5)(time_s, angle_deg) + 40


def test_orders_stay_sharp_and_keep_their_level_in_a_run_up():
    found = order_map(known_cycles({"vibration": two_orders}), "vibration")
    assert found.follow(2) == pytest.approx(3, rel=0.002)
    assert found.follow(23.5) == pytest.approx(0.5, rel=0.005)
    elsewhere = np.abs(found.order[:, None] - [2, 23.5]).min(axis=1) > 0.2
    assert found.spectrum[elsewhere].max() < 0.002
    assert found.rpm == pytest.approx(900 + 225 * found.time_s, rel=1e-4)


def test_an_order_that_grows_with_speed_is_followed():
    growing = {"sound": lambda time_s, angle_deg: (1 + time_s) * order(4)(time_s, angle_deg)}
    found = order_map(known_cycles(growing), "sound")
    assert found.follow(4) == pytest.approx(1 + found.time_s, rel=0.01)


def test_a_resonance_above_the_highest_order_does_not_fold_back():
    tone = {"vibration": lambda time_s, angle_deg: np.sin(2 * np.pi * 3500 * time_s)}
    assert order_map(known_cycles(tone), "vibration").rms.max() < 1e-3


def test_no_block_spans_a_dropped_cycle():
    cycles = known_cycles({"vibration": order(2.25)}, gaps=(Gap(2, 2.01, "a glitch"),))
    assert order_map(cycles, "vibration").follow(2.25) == pytest.approx(1, rel=0.002)


@pytest.mark.parametrize("count", [1, 2, 3])
def test_a_few_cycles_give_the_same_harmonics(count):
    found = order_map(take_cycles(known_cycles({"vibration": two_orders}), slice(count)), "vibration")
    assert found.order[found.harmonics].tolist() == [n / 2 for n in range(1, 49)]
    assert found.spectrum[found.harmonics][[2, 3, 4, 46]] == pytest.approx([0, 3, 0, 0.5], abs=0.005)


def test_a_two_stroke_has_whole_orders_and_a_long_record_is_sampled():
    engine = Engine(cylinders=3, strokes=2)
    cycles = known_cycles({"sound": order(3)}, engine=engine, angle=lambda time_s: run_up(time_s, 3000, 6000))
    found = order_map(cycles, "sound", 12)
    assert found.order[found.harmonics].tolist() == list(range(1, 13))
    assert found.follow(firing_rate_order(engine)) == pytest.approx(1, rel=0.002)
    assert found.sampled and len(found.rms) == MAX_BLOCKS
