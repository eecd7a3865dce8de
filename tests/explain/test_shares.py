"""Event windows, and shares of maps whose truth is known."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from diag_core.engine import PRESETS, ChannelSpec, Rig, Valves
from diag_core.explain.regions import angle_regions, band_regions, evidence_shares, leading_share
from diag_core.records import Channel, Record
from diag_core.signals import AngleTrack, Cycles

TRUCK = PRESETS["Six-cylinder truck diesel"]
SINGLE = PRESETS["Single-cylinder petrol"]


def sensor(role="vibration", **wiring):
    return Channel(role, np.zeros(1), 1, spec=ChannelSpec(name=role, role=role, **wiring))


BOTH = [sensor(cylinder=6), sensor("sound", cylinder=6, distance_m=0.5)]


def regions_of(engine, channels, rpm=1200, absolute=True, reach_deg=0):
    track = AngleTrack(
        np.array([0, engine.cycle_deg / 6 / rpm]), np.array([0, engine.cycle_deg]), "test", absolute
    )
    cycles = Cycles(Record("made", tuple(channels), Rig(engine=engine)), track, np.array([0]), points=720)
    return angle_regions(cycles, channels, reach_deg)


def named(regions, name):
    return next(region for region in regions if region.name == name)


def shares_of(maps, regions):
    sums = [maps[:, region.sensor, region.positions].sum(axis=1) for region in regions]
    return evidence_shares(regions, np.column_stack(sums))


@pytest.mark.parametrize(
    ("angle_deg", "name"), [(212, "IVS 6"), (41, "EVS 6"), (490, "CS 2"), (718, "CS 1"), (190, "182 to 199°")]
)
def test_a_spike_goes_to_its_event(angle_deg, name):
    maps = np.zeros((3, 2, 720))
    maps[:, 1, angle_deg] = 3
    first = leading_share(shares_of(maps, regions_of(TRUCK, BOTH)))
    assert (first.name, first.channel, first.share) == (name, "sound", pytest.approx(1))


@given(st.sampled_from(list(PRESETS.values())), st.floats(100, 9000), st.booleans(), st.floats(0, 8))
def test_regions_count_every_angle_once_and_an_even_map_gives_each_its_chance(
    engine, rpm, absolute, reach_deg
):
    regions = regions_of(engine, [sensor(), sensor("sound")], rpm, absolute, reach_deg)
    for index in range(2):
        positions = np.concatenate([region.positions for region in regions if region.sensor == index])
        assert sorted(positions) == list(range(720))
    rows = shares_of(np.ones((2, 2, 720)), regions)
    assert [row.share for row in rows] == pytest.approx([row.chance for row in rows])
    assert sum(row.share for row in rows) <= 1 and leading_share(rows) is None
    assert any(row.event for row in rows) == absolute


@pytest.mark.parametrize(("near", "name", "other"), [(6, "IVS 6", "EVS 2"), (1, "EVS 2", "IVS 6")])
def test_coinciding_events_are_one_and_take_the_name_nearest_the_sensor(near, name, other):
    engine = TRUCK.changed(valves=Valves(intake_close_deg=160, exhaust_close_deg=40))
    (region,) = [region for region in regions_of(engine, [sensor(cylinder=near)]) if region.angle_deg == 160]
    assert (region.name, region.coincides_with) == (name, (other,))


def test_windows_allow_for_ring_down_travel_time_and_the_receptive_field():
    """Seating is due at 225°. At 2000 rpm, 3 ms are 36° and a metre of air is 35°."""

    def extent(channel, **settings):
        return tuple(named(regions_of(SINGLE, [channel], 2000, **settings), "IVS 1").positions[[0, -1]])

    assert extent(sensor()) == extent(sensor("sound", distance_m=2)) == pytest.approx((213, 261), abs=1)
    assert extent(sensor("sound")) == pytest.approx((213, 296), abs=1)
    assert extent(sensor(), reach_deg=6) == pytest.approx((207, 267), abs=1)


def test_the_interval_holds_the_true_share_19_times_in_20():
    regions, generator = band_regions(np.arange(8.0), BOTH), np.random.default_rng(0)
    rows = [evidence_shares(regions, generator.gamma([12, 4, 2, 2], size=(40, 4)))[0] for _ in range(200)]
    assert 0.89 < np.mean([row.low < 0.6 < row.high for row in rows]) < 0.99


def test_an_all_zero_map_has_no_share():
    rows = shares_of(np.zeros((3, 2, 720)), regions_of(TRUCK, BOTH))
    assert not any(row.share or row.high for row in rows)
