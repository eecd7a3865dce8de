"""A crankshaft in closed form and the signals that sensors would give on it, apart from the simulator."""

from dataclasses import dataclass, field

import numpy as np

from diag_core.engine import ChannelSpec, Engine, Rig, wrap_deg
from diag_core.records import Channel, Record

FOUR = Engine(cylinders=4, firing_order=(1, 3, 4, 2))
RATE_HZ = 51_200.0


@dataclass
class Shaft:
    """Speeds spread evenly over the record, with ripple in degrees by order. The angle is the record's."""

    rpm: tuple = (900, 1800)
    seconds: float = 3.0
    engine: Engine = FOUR
    ripple_deg: dict = field(default_factory=lambda: {2: 0.3, 4: 0.05})
    start_deg: float = 250.0
    rate_hz: float = RATE_HZ
    seed: int = 0

    def __post_init__(self):
        self.chance = np.random.default_rng(self.seed)
        self.time_s = np.arange(int(self.seconds * self.rate_hz)) / self.rate_hz
        self.speed = np.interp(self.time_s, np.linspace(0, self.seconds, len(self.rpm)), self.rpm)
        mean = self.start_deg + 6 * (np.cumsum(self.speed) - self.speed / 2) / self.rate_hz
        self.angle_deg = mean + sum(a * np.sin(np.radians(k * mean + 40)) for k, a in self.ripple_deg.items())

    def from_mark_deg(self, tdc_after_mark_deg):
        return self.angle_deg - self.engine.tdc_deg - self.engine.offset_deg(1) + tdc_after_mark_deg

    def noise(self, size):
        return size * self.chance.standard_normal(len(self.time_s))

    def channel(self, key, samples, **spec):
        return Channel(key, np.float32(samples), self.rate_hz, spec=ChannelSpec(name=key, **spec))

    def wheel(self, teeth=60, gaps=(58, 59), shape="square", error_deg=0.0, runt=1.0, noise=0.01, **spec):
        """``square`` is a Hall sensor; ``sine`` grows with speed; ``flux`` also swings wide at each gap."""
        errors = self.chance.normal(0, error_deg, teeth) * teeth / 360
        position = self.from_mark_deg(100) * teeth / 360
        position -= np.interp(position, np.arange(teeth), errors - errors.mean(), period=teeth)
        height = np.ones(teeth)
        height[0], height[list(gaps)] = runt, 0
        if shape == "flux":
            near = np.rint(position) + np.arange(-2, 3)[:, None]
            apart = (position - near) / 0.35
            signal = (height[near.astype(int) % teeth] * apart * np.exp(-(apart**2) / 2)).sum(axis=0) * 3
        else:
            wave = np.sin(2 * np.pi * position)
            signal = height[np.floor(position).astype(int) % teeth] * (wave if shape == "sine" else wave > 0)
        signal = signal * (1 if shape == "square" else self.speed / 1000) + self.noise(noise)
        spec = {"teeth": teeth, "missing_at": tuple(gaps) or None, "tdc_after_mark_deg": 100, **spec}
        return self.channel("wheel", signal, role="crank", **spec)

    def encoder(self, lines=360, **spec):
        high = self.from_mark_deg(100) * lines / 360 % 1 < 0.5
        return self.channel("encoder", 5 * high + self.noise(0.02), role="crank", **{"teeth": lines, **spec})

    def pulse(self, width_deg=5, noise=0.02, **spec):
        high = self.from_mark_deg(40) % 360 < width_deg
        spec = {"teeth": 1, "tdc_after_mark_deg": 40, **spec}
        return self.channel("pulse", 5 * high + self.noise(noise), role="crank", **spec)

    def cam(self, rises_deg=(0,), **spec):
        angle_deg = self.from_mark_deg(200)
        high = sum((angle_deg - rise) % self.engine.cycle_deg < 20 for rise in rises_deg)
        return self.channel("cam", high + self.noise(0.01), role="cam", **{"tdc_after_mark_deg": 200, **spec})

    def pressure(self, sits_in=1, **spec):
        own_deg = self.angle_deg - self.engine.offset_deg(sits_in) - self.engine.tdc_deg
        bar = 1 + 50 / (1 + (wrap_deg(own_deg - 10, self.engine.cycle_deg) / 25) ** 2)
        return self.channel(
            "pressure", bar + self.noise(0.1), role="pressure", **{"cylinder": sits_in, **spec}
        )

    def vibration(self):
        loud = 1 + 8 * (self.angle_deg % self.engine.cycle_deg // 20 == 7)
        return self.channel("vibration", loud * self.noise(1), role="vibration")

    def record(self, *channels):
        return Record("shaft", channels, Rig(engine=self.engine))

    def error_deg(self, cycles):
        """The RMS error of the cycles' angles about their constant offset, and that offset."""
        error = np.interp(cycles.times(), self.time_s, self.angle_deg) - cycles.angle_deg
        first = wrap_deg(error[0, 0], self.engine.cycle_deg)
        error = wrap_deg(error - first, self.engine.cycle_deg) + first
        return error.std(), error.mean()

    def share_kept(self, cycles):
        return len(cycles) / (np.ptp(self.angle_deg) // self.engine.cycle_deg - 1)


def edited(channel, edit):
    """The channel with ``edit`` applied to a copy of its samples, in place or by returning new ones."""
    samples = channel.read().copy()
    result = edit(samples)
    return Channel(channel.key, samples if result is None else result, channel.rate_hz, spec=channel.spec)
