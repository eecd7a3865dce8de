"""The choices of one training, and the split that they ask for."""

from dataclasses import dataclass
from typing import Any

from diag_core.datasets.dataset import Dataset
from diag_core.datasets.splits import (
    BIGRUT_SEEDS,
    Split,
    bigrut_split,
    cdcfn_split,
    fixed_split,
    hold_out_acquisitions,
    hold_out_condition,
    random_windows_split,
)
from diag_core.errors import CrankscopeError, check_range, suggest
from diag_core.signals.mel import MelSettings

PROTOCOLS = {"cdcfn": cdcfn_split, "bigrut": bigrut_split, "random-windows": random_windows_split}
HOLD_OUT = "hold-out:"
MAX_SEEDS, MAX_TRIALS, MAX_EPOCHS = 100, 1000, 10_000


@dataclass(frozen=True)
class TrainOptions:
    model: str | None = None
    hold_out: str | None = None
    protocol: str | None = None
    seeds: int = 1
    epochs: int | None = None
    trials: int = 0
    """Of random search, judged on validation; 0 keeps the published settings."""
    refit: bool = False
    """Whether the saved model learns from every record, after the score was taken on some held out."""
    device: str = "auto"
    healthy: str | None = None
    sensor: str | None = None
    """``vibration`` or ``sound``, to learn from that alone."""
    window_s: float | None = None
    rate_hz: int | None = None
    fft_size: int | None = None
    low_hz: float | None = None
    high_hz: float | None = None

    def __post_init__(self) -> None:
        if self.protocol and self.protocol not in PROTOCOLS:
            raise CrankscopeError(
                f"there is no protocol '{self.protocol}'", suggest(self.protocol, PROTOCOLS)
            )
        if self.protocol and self.hold_out:
            raise CrankscopeError("a protocol and a held-out column are two different splits", "Choose one")
        check_range("seeds", self.seeds, 1, MAX_SEEDS)
        check_range("trials", self.trials, 0, MAX_TRIALS)
        if self.epochs is not None:
            check_range("epochs", self.epochs, 1, MAX_EPOCHS)

    @property
    def mel(self) -> MelSettings:
        """The hop stays a quarter of the FFT, and the range reaches half the rate unless it is given."""
        usual = MelSettings()
        rate_hz, fft_size = self.rate_hz or usual.rate_hz, self.fft_size or usual.fft_size
        low_hz = usual.low_hz if self.low_hz is None else self.low_hz
        return MelSettings(rate_hz, fft_size, fft_size // 4, usual.bands, low_hz, self.high_hz or rate_hz / 2)

    @property
    def sets_log_mel(self) -> bool:
        return any((self.window_s, self.rate_hz, self.fft_size, self.low_hz, self.high_hz))


def split_options(name: str) -> dict[str, Any]:
    """The `train` keywords of a split's name: ``acquisition``, ``hold-out:COLUMN`` or a protocol."""
    if name.startswith(HOLD_OUT) and name != HOLD_OUT:
        return {"hold_out": name.removeprefix(HOLD_OUT)}
    if name not in (plain := ("acquisition", *PROTOCOLS)):
        raise CrankscopeError(f"there is no split '{name}'", suggest(name, (*plain, f"{HOLD_OUT}COLUMN")))
    return {"protocol": name} if name in PROTOCOLS else {}


def make_split(
    data: Dataset, seed: int, *, hold_out: str | None = None, protocol: str | None = None
) -> Split:
    """A paper's protocol or a held-out condition if asked; else the manifest's split; else whole acquisitions."""
    if protocol:
        return PROTOCOLS[protocol](data, seed)
    if hold_out:
        return hold_out_condition(data, hold_out)
    if any(origin.split for origin in data.origins):
        return fixed_split(data)
    return hold_out_acquisitions(data, seed)


def seed_values(count: int, protocol: str | None = None) -> list[int]:
    """The first ``count`` seeds: from 0, or the BiGRUT paper's own three first under its protocol."""
    return [*(BIGRUT_SEEDS if protocol == "bigrut" else ()), *range(count)][:count]
