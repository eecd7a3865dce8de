"""Remake the demo checkpoints: ``make checkpoints``, or ``python checkpoints/remake.py [MODEL ...]``.

They learn from simulated acquisitions of the demo's engine, none of which is among the demo's records.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from diag_core.evaluation import train
from diag_core.simulation import write_campaign

OPTIONS: dict[str, dict[str, Any]] = {
    "default": {"refit": True},
    "cdcfn-av": {"epochs": 25},
    "cdcfn-envelope": {},
}

if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        manifest = write_campaign("demo", folder, seed=1, acquisitions=4)
        for model in sys.argv[1:] or OPTIONS:
            training = train(manifest, model=model, **OPTIONS.get(model, {}))
            training.save(Path(__file__).with_name(f"demo-{model}.ckpt"))
            print(f"{model}: {training.scorecard.headline}")
