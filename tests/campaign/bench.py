"""A small test bench with known answers: encoder-clocked pressure of one cylinder, as a lab stores it."""

import numpy as np

from diag_core.engine import parse_rig

RIG = """
step_deg = 0.5
tdc_after_start_deg = 360

[engine]
cylinders = 1
bore_mm = 80
stroke_mm = 100
rod_mm = 200
compression_ratio = 10
rpm = 1500

[[channel]]
column = 1
role = "pressure"
cylinder = 1
unit = "bar"
"""
ANGLE_DEG = np.arange(0, 720, 0.5)


def volume(ratio):
    """In swept volumes."""
    engine, theta = parse_rig(RIG).engine, np.radians(ANGLE_DEG)
    crank, rod = engine.stroke_mm / 2, engine.rod_mm
    travel = crank * (1 - np.cos(theta)) + rod - np.sqrt(rod**2 - (crank * np.sin(theta)) ** 2)
    return 1 / (ratio - 1) + travel / engine.stroke_mm


def cycle_bar(spark_deg, heat=20.0, ratio=10, gamma=1.33):
    """A Wiebe burn of 50° from the spark, in a closed cylinder that loses no heat."""
    v = volume(ratio)
    burnt = 1 - np.exp(-5 * np.clip((ANGLE_DEG - 360 - spark_deg) / 50, 0, None) ** 3)
    invariant = v.max() ** gamma + (gamma - 1) * heat * np.cumsum(v ** (gamma - 1) * np.gradient(burnt))
    shut = (ANGLE_DEG > 180) * np.clip((560 - ANGLE_DEG) / 40, 0, 1)
    return 1 + (invariant / v**gamma - 1) * shut


def imep_bar(pressure, ratio=10):
    return float(np.sum(pressure * np.gradient(volume(ratio))))


def write_record(path, spark_deg=-25, *, cycles=6, seed=0, heat=20.0, ratio=10):
    """Write a record, and return each cycle's IMEP."""
    rng = np.random.default_rng(seed)
    each = [cycle_bar(spark_deg, heat * rng.normal(1, 0.005), ratio) for _ in range(cycles)]
    samples = np.r_[np.concatenate(each), 1, 1]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join(f"{p:.4f}" for p in samples + rng.normal(0, 0.005, len(samples))))
    return np.array([imep_bar(pressure, ratio) for pressure in each])


def write_sweep(folder, sparks_deg=(-45, -35, -25, -15, -5), cycles=6):
    """Write a spark sweep with its manifest and rig, and return each record's IMEP by cycle."""
    truth = [
        write_record(folder / f"data/Test{n:03}.txt", spark, seed=n, cycles=cycles)
        for n, spark in enumerate(sparks_deg, 1)
    ]
    rows = [f"data/Test{n:03}.txt,{spark}" for n, spark in enumerate(sparks_deg, 1)]
    (folder / "manifest.csv").write_text("\n".join(["file,spark_deg", *rows]) + "\n")
    (folder / "rig.toml").write_text(RIG)
    return np.array(truth)
