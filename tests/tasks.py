"""Small labelled sets whose truth is known."""

import numpy as np
import soundfile

from diag_core.datasets.dataset import Dataset, Origin
from diag_core.features import InputSpec, Sensor

SENSORS = Sensor(role="vibration", key="vibration"), Sensor(role="sound", key="sound")


def tone_manifest(
    folder, takes=4, seconds=2.0, labels=("healthy", "whine"), seed=0, extra=lambda label, take: {}
):
    """Noise with a tone whose pitch is the class. Each take has its own gain, and a ``day`` of 0 or 1."""
    generator = np.random.default_rng(seed)
    folder.mkdir(parents=True, exist_ok=True)
    rows = []
    for index, label in enumerate(labels):
        for take in range(takes):
            time_s = np.arange(round(16000 * seconds)) / 16000
            samples = np.sin(2 * np.pi * 900 * (1 + index) * time_s) + generator.standard_normal(len(time_s))
            name = f"{index}-take-{'abcdefghijklmnop'[take]}.wav"
            soundfile.write(folder / name, samples * generator.uniform(0.02, 0.1), 16000)
            rows.append({"file": name, "label": label, "day": take % 2, **extra(label, take)})
    lines = [",".join(rows[0]), *(",".join(map(str, row.values())) for row in rows)]
    (folder / "manifest.csv").write_text("\n".join(lines), encoding="utf-8")
    return folder / "manifest.csv"


def origin(number, label, **given):
    known = {"acquisition": f"take {number}", "conditions": {}, "split": None, "overlap": number}
    return Origin(
        name=f"record {number}",
        stored_as=(str(number),),
        label=label,
        simulated=True,
        digest=str(number),
        **known | given,
    )


def dataset(origins, windows=10, points=256, kind="cycles", seed=0):
    """Noise, with a ringing burst whose place and pitch are the class. ``windows`` is for each origin."""
    owner = np.repeat(np.arange(len(origins)), windows)
    classes = list(dict.fromkeys(one.label for one in origins))
    labels = np.array([classes.index(one.label) for one in origins])[owner]
    sensors = SENSORS if kind == "cycles" else SENSORS[1:]
    signals = 0.1 * np.random.default_rng(seed).standard_normal((len(owner), len(sensors), points))
    at = np.arange(points) - (labels[:, None, None] + 1) * points / (len(classes) + 1)
    signals += np.exp(-((8 * at / points) ** 2)) * np.sin(at * (0.4 + 0.7 * labels[:, None, None]))
    spec = InputSpec(kind=kind, sensors=sensors, points=points, window_s=points / 16000)
    return Dataset(spec, tuple(origins), signals.astype(np.float32), owner, spec.window_s)
