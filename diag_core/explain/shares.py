"""Each region's part of the evidence, with an interval over cycles."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from diag_core.explain.regions import Region

RESAMPLES = 400
NOTABLE_RATIO, NOTABLE_SHARE = 3.0, 0.15
"""A region stands out from this many times its chance share. Among fifty small regions one may reach that by
luck, so it needs this share too."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Share(Region):
    share: float
    """The part of the evidence, over all sensors, that lies in this region."""
    low: float
    high: float
    """The 95% interval of `share`, by resampling the cycles."""
    amount: float
    """The mean evidence here. Of a removal, it is how far the log-odds fall."""
    evidence_for: str

    @property
    def ratio(self) -> float:
        return self.share / self.chance

    @property
    def stands_out(self) -> bool:
        return self.ratio >= NOTABLE_RATIO and self.share >= NOTABLE_SHARE and self.low > self.chance

    @property
    def sentence(self) -> str:
        return (
            f"{self.words}, on {self.channel}, carries {self.share:.0%} of the evidence for "
            f"{self.evidence_for}, {self.ratio:.{int(self.ratio < 9.95)}f} times chance."
        )


def share_out(
    regions: Sequence[Region], evidence: np.ndarray, evidence_for: str, counted: np.ndarray | bool = True
) -> list[Share]:
    """The shares of ``evidence`` (window, region), the largest first. A region whose mean speaks against the
    class has none, and what lies outside the mask ``counted`` is given to no region."""
    count = len(evidence)
    draws = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), RESAMPLES)
    means = np.maximum(np.vstack([np.ones(count), draws]) @ evidence.astype(float), 0)
    totals = means.sum(axis=1, keepdims=True)
    parts = counted * means / np.where(totals > 0, totals * (1 + 1e-12), 1)  # rounding must not pass 1
    lows, highs = np.quantile(parts[1:], [0.025, 0.975], axis=0)
    rows = [
        Share(**vars(region), share=share, low=low, high=high, amount=amount, evidence_for=evidence_for)
        for region, (share, low, high, amount) in zip(
            regions, np.column_stack([parts[0], lows, highs, evidence.mean(axis=0)]).tolist(), strict=True
        )
    ]
    return sorted(rows, key=lambda row: (-row.share, -row.amount))


def leader(shares: Sequence[Share]) -> Share | None:
    """The largest share that stands out, unless a share twice its size does not."""
    return next((row for row in shares if row.stands_out and 2 * row.share > shares[0].share), None)
