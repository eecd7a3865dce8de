import numpy as np
import pytest

from diag_core.signals import order_map, spectrum
from tests.signals.known_cycles import known_cycles, order


@pytest.fixture(scope="module")
def cycles():
    return known_cycles({"vibration": order(2, rms=3)}, angle=lambda time_s: 7200 * time_s, seconds=1)


def test_a_row_of_the_cycles_table_holds_its_angles_time_and_value(cycles):
    table = cycles.to_frame("vibration", index=[2, 5]).reset_index()
    assert table.cycle.unique().tolist() == [2, 5]
    assert table.time_s.to_numpy() == pytest.approx((720 * table.cycle + table.angle_deg) / 7200)
    expected = 3 * np.sqrt(2) * np.sin(np.radians(2 * table.angle_deg))
    assert table.vibration.to_numpy() == pytest.approx(expected, abs=0.01)
    assert list(cycles.to_frame()) == ["time_s", "vibration", "crank"]


def test_the_spectra_as_tables_and_in_short(cycles):
    orders, lines = order_map(cycles, "vibration"), spectrum(cycles.record.channel("vibration"))
    assert orders.to_frame()[2.0].to_numpy() == pytest.approx(3, rel=0.01)
    assert lines.to_frame().rms.idxmax() == pytest.approx(40)
    assert (
        repr(cycles) == "<Cycles of known: 9 kept at 1200 rpm, 0 dropped, absolute angles from the encoder>"
    )
    assert max(len(repr(result)) for result in (orders, lines, cycles.track)) < 100
