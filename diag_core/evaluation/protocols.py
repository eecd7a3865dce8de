"""Choosing the split."""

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
from diag_core.errors import CrankscopeError, suggest

PROTOCOLS = {"cdcfn": cdcfn_split, "bigrut": bigrut_split, "random-windows": random_windows_split}
HOLD_OUT = "hold-out:"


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
