"""``cdcfn-envelope`` on simulated acquisitions that are new and remounted, and what its explanations point to.

The thermal records are those of `default_model`. No seed here was used to choose the network's settings.
Run: python -m benchmarks.envelope_network [demo] [thermal]
"""

import sys
from collections.abc import Iterator
from tempfile import TemporaryDirectory

from benchmarks.default_model import LOADS, accuracy, campaign, fitted, where, windows_for
from benchmarks.timing import print_table
from diag_core.evaluation import train
from diag_core.models.registry import RECOMMENDED_NETWORK
from diag_core.simulation import write_campaign

Row = tuple[str, str]


def demo_rows(seed: int = 21) -> Iterator[Row]:
    """Trained on the demo with every default, and tried on new acquisitions."""
    with TemporaryDirectory() as folder:
        model = train(write_campaign("demo", folder), model=RECOMMENDED_NETWORK)
    new = campaign("demo", seed, 2.2, 2)
    yield "Its own held-out acquisitions", f"{model.scorecard.scores['accuracy']:.0%}"
    yield f"{len(new)} new acquisitions", f"{model.evaluate(new).scores['accuracy']:.0%}"
    for label in ("D21", "I19"):
        found = [model.explain(entry.path, rig=entry.rig) for entry in new if entry.label == label]
        counts = {
            "the verdict is right": [one.verdict == label for one in found],
            "LayerCAM leads with IVS 6": [one.map("layercam").shares[0].name == "IVS 6" for one in found],
            "removal names IVS 6": [bool(one.leading and one.leading.name == "IVS 6") for one in found],
        }
        for name, hits in counts.items():
            yield f"{label}: {name}", f"{sum(hits)} of {len(hits)}"


def thermal_rows() -> Iterator[Row]:
    """Ten classes, tested only at loads that were not trained on."""
    entries = [
        *campaign("thermal", 11, 5, 1, part="one"),
        *campaign("thermal", 12, 2, 1, part="three"),
        *campaign("thermal", 13, 2, 3, part="test"),
    ]
    data = windows_for(RECOMMENDED_NETWORK, entries, 2, True)
    counts = dict.fromkeys((entry.name for entry in entries), 1)
    for load in LOADS:
        others = [other for other in LOADS if other != load]
        for part, taught, tested in (("one", [load], others), ("three", others, [load])):
            scorer, seconds = fitted(RECOMMENDED_NETWORK, data, where(data, part=[part], load=taught))
            score = accuracy(scorer, data.of_windows(where(data, part=["test"], load=tested)), 2, counts)
            yield f"Trained at {', '.join(taught)}% load", f"{score:.1%}, fitted in {seconds:.0f} CPU s"


if __name__ == "__main__":
    parts = {"demo": demo_rows, "thermal": thermal_rows}
    for rows in [rows for name, rows in parts.items() if name in sys.argv] or parts.values():
        print_table(("Check", "Result"), rows())
