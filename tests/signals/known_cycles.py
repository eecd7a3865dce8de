"""Records whose angle is known in closed form."""

import numpy as np

from diag_core.engine import ChannelSpec, Engine, Rig
from diag_core.records import Channel, Record
from diag_core.signals import AngleTrack, cut_cycles

RATE_HZ = 25_600
FOUR = Engine(cylinders=4, firing_order=(1, 3, 4, 2))


def run_up(time_s, first_rpm=900, last_rpm=1800):
    """The angle in degrees under a steady acceleration."""
    return 6 * (first_rpm * time_s + (last_rpm - first_rpm) * time_s**2 / time_s[-1] / 2)


def known_cycles(signals, *, angle=run_up, seconds=4, engine=FOUR, gaps=(), absolute=True, teeth=360, **spec):
    """Cycles of ``signals``, which maps a role to a function of time (s) and angle (degrees)."""
    time_s = np.arange(int(seconds * RATE_HZ)) / RATE_HZ
    angle_deg = angle(time_s)
    channels = [
        Channel(role, signal(time_s, angle_deg), RATE_HZ, "u", spec=ChannelSpec(name=role, role=role, **spec))
        for role, signal in signals.items()
    ]
    pulses = np.sin(np.radians(angle_deg * teeth))
    channels.append(
        Channel("crank", pulses, RATE_HZ, spec=ChannelSpec(name="crank", role="crank", teeth=teeth))
    )
    record = Record("known", tuple(channels), Rig(engine=engine, channel=tuple(c.spec for c in channels)))
    return cut_cycles(record, AngleTrack(time_s, angle_deg, "encoder", absolute, gaps))


def ringing(at_deg, frequency_hz, cycle_deg=720):
    """A burst centred on one angle, on a carrier whose phase differs from cycle to cycle."""

    def signal(time_s, angle_deg):
        return np.exp(-(((angle_deg % cycle_deg - at_deg) / 6) ** 2)) * np.sin(
            2 * np.pi * frequency_hz * time_s
        )

    return signal


def order(number, rms=1.0):
    return lambda time_s, angle_deg: rms * np.sqrt(2) * np.sin(np.radians(number * angle_deg))
