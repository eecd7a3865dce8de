"""The workshop tests on simulated engines: ``python -m benchmarks.workshop [compression] [misfire] [cam]``."""

import sys
from collections import Counter

import numpy as np

import crankscope as cs
from benchmarks.cranking_logs import cranking
from diag_core.records.rig_mapping import with_rig
from diag_core.signals import cam_phase, relative_compression

ENGINES = [
    cs.PRESETS[name] for name in ("Four-cylinder petrol car", "Six-cylinder truck diesel", "V8 petrol")
]
SEEDS = range(400, 440)


def _low(record: cs.Record) -> tuple[object, ...] | None:
    """The low cylinders, or None for a refusal."""
    try:
        return tuple(relative_compression(record).to_frame().query("low").index)
    except cs.CrankscopeError:
        return None


def _simulated(seed: int, **settings: object) -> cs.Record:
    return cs.simulate(cs.Scenario(engine=ENGINES[seed % 3], seed=seed, build_seed=seed, **settings)).record


def compression() -> None:
    for source in ("wheel", "current"):
        for loss in (0.25, 0.0):
            counts: dict[str, Counter[str]] = {
                "simulator": Counter(),
                "with a rig": Counter(),
                "no rig": Counter(),
            }
            for seed in SEEDS:
                log, rig = cranking(seed, loss, source)
                for name, record in (("with a rig", with_rig(log, rig)), ("no rig", log)):
                    low = _low(record)
                    counts[name]["refused" if low is None else f"{len(low)} low"] += 1
            for seed in SEEDS[:20]:
                leak = cs.Faults(compression_loss=loss, compression_cylinder=1 + seed % 4)
                settings = {"starter": True, "rpm": 150 + seed % 7 * 20, "seconds": 4, "rate_hz": 16_000}
                low = _low(_simulated(seed, channels=(source, "cam"), faults=leak, **settings))
                right = (leak.compression_cylinder,) * bool(loss)
                counts["simulator"]["refused" if low is None else "right" if low == right else "wrong"] += 1
            print(f"{source}, {loss:.0%} low:", {name: dict(count) for name, count in counts.items()})


def misfire() -> None:
    for rate in (0.0, 0.2, 1.0):
        right = 0
        for seed in SEEDS[:12]:
            rpm, load_pct = ((750, 5), (1300, 40), (1800, 90), (2200, 15))[seed % 4]
            faults = cs.Faults(misfiring=(1 + seed % 4,) * bool(rate), misfire_rate=rate)
            settings = {"rpm": rpm, "load_pct": load_pct, "seconds": 5000 / rpm, "faults": faults}
            found = cs.cylinder_contributions(
                cs.align(_simulated(seed, channels=("wheel", "cam"), **settings))
            )
            named = found.misfires.misfiring | found.weak
            right += tuple(np.array(found.cylinders)[named]) == faults.misfiring
        print(f"misfires in {rate:.0%} of cycles: {right} of 12 right")


def cam() -> None:
    errors_deg = []
    for seed in SEEDS[:20]:
        shift_deg, phases = (2, -2, 3, 5, -8)[seed % 5], []
        for late_deg in (0, shift_deg):
            scenario = cs.Scenario(
                engine=ENGINES[seed % 3], rpm=800 + seed % 4 * 400, channels=("wheel", "cam"),
                faults=cs.Faults(cam_shift_deg=late_deg), seed=seed + 1000 * bool(late_deg), build_seed=seed,
            )  # fmt: skip
            phases.append(cam_phase(cs.align(cs.simulate(scenario).record)))
        errors_deg.append(abs(phases[1].shift_deg(phases[0]) - shift_deg))
    print(
        f"cam shift: median error {np.median(errors_deg):.2f}°, largest {max(errors_deg):.2f}°, in 20 pairs"
    )


if __name__ == "__main__":
    for part in (compression, misfire, cam):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
