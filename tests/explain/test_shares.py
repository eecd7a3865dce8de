import numpy as np
import pytest

from diag_core.engine import PRESETS, ChannelSpec, Valves
from diag_core.explain.shares import event_shares
from diag_core.records import Channel

TRUCK = PRESETS["Six-cylinder truck diesel"]
CHANNELS = [
    Channel(role, np.zeros(1), 1, spec=ChannelSpec(name=role, role=role, cylinder=6))
    for role in ("vibration", "sound")
]


@pytest.mark.parametrize(
    ("angle_deg", "event"), [(212, ("IVS", 6)), (41, ("EVS", 6)), (490, ("CS", 2)), (718, ("PRS", 1))]
)
def test_a_spike_goes_to_its_event(angle_deg, event):
    maps = np.zeros((2, 720))
    maps[1, angle_deg] = 3
    first = event_shares(maps, CHANNELS, TRUCK)[0]
    assert ((first.event, first.cylinder), first.channel, first.share) == (event, "sound", 1)


def test_an_even_map_gives_each_event_its_chance_and_counts_no_angle_twice():
    rows = event_shares(np.ones((2, 5120)), CHANNELS, TRUCK)
    assert [row.share for row in rows] == pytest.approx([row.chance for row in rows])
    assert 0.5 < sum(row.share for row in rows) < 1


def test_coinciding_events_take_the_name_nearest_the_sensor():
    engine = TRUCK.changed(valves=Valves(intake_close_deg=160, exhaust_close_deg=40))
    at_160 = [
        (row.event, row.cylinder)
        for row in event_shares(np.ones((1, 720)), CHANNELS[:1], engine)
        if row.angle_deg == 160
    ]
    assert at_160 == [("IVS", 6)]
