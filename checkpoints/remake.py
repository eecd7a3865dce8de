"""Remake the demo checkpoints: ``make checkpoints``, or ``python checkpoints/remake.py [MODEL ...]``.

They learn from simulated acquisitions of the demo's engine, none of which is among the demo's records.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from diag_core.evaluation import train
from diag_core.simulation import write_campaign

EPOCHS = {"cdcfn-av": 30, "cdcfn-va": 30, "bigrut": 30}

if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        manifest = write_campaign("demo", folder, seed=1, acquisitions=4)
        for model in sys.argv[1:] or EPOCHS:
            training = train(
                manifest, model=model, epochs=EPOCHS[model], window_s=0.5 if model == "bigrut" else None
            )
            training.save(Path(__file__).with_name(f"demo-{model}.ckpt"))
            print(f"{model}: {training.scorecard.headline}")
