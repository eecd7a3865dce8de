"""Campaigns: labelled sets of simulated acquisitions, written as a lab would leave them."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

import numpy as np

from diag_core.engine import PRESETS, rig_to_toml
from diag_core.errors import CrankscopeError, about, check_range, suggest
from diag_core.files import temporary_folder
from diag_core.progress import Progress, silent
from diag_core.records.record import SIMULATED_MARK, Record
from diag_core.simulation.recording import scenario_rig, simulate
from diag_core.simulation.scenario import Faults, Scenario
from diag_core.simulation.truth import TRUTH_SUFFIX, save_truth

MAX_ACQUISITIONS = 1000
FULL_SCALE = {"vibration": 2000.0, "sound": 100.0, "pressure": 250.0, "crank": 20.0, "cam": 20.0}
"""What a sample of 1 stands for in each role's unit."""


@dataclass(frozen=True)
class Campaign:
    scenario: Scenario
    classes: dict[str, Faults]
    loads_pct: tuple[float, ...] = (0, 25, 50, 75)
    acquisitions: int = 3
    """For each class and load."""


@dataclass(frozen=True)
class Acquisition:
    name: str
    label: str
    scenario: Scenario

    @property
    def file(self) -> str:
        return f"{self.name}.flac"


_THERMAL = {
    "NO": Faults(),
    **{f"B{percent}": Faults(filter_blockage=percent / 100) for percent in (20, 40, 60)},
    **{f"D{less:02}": Faults(intake_clearance_change_mm=-less / 100) for less in (21, 13, 5)},
    **{f"I{more:02}": Faults(intake_clearance_change_mm=more / 100) for more in (5, 12, 19)},
}
_MECHANICAL = {
    "NO": Faults(),
    **{f"GB{mm}": Faults(tooth_break_mm=mm) for mm in (2, 4, 6)},
    **{f"GC{mm}": Faults(tooth_crack_mm=mm) for mm in (1, 2, 3)},
}
_BELTS = {
    "": Faults(),
    "slip": Faults(belt_slip=0.08),
    "wear": Faults(belt_wear=0.5),
    "notch": Faults(belt_notch=0.6),
}
_MISFIRES = {"": (), "misfire-1": (1,), "misfire-1-4": (1, 4)}
_BELT_MISFIRE = {
    "+".join(filter(None, (belt, misfire))) or "healthy": replace(faults, misfiring=cylinders)
    for (belt, faults), (misfire, cylinders) in product(_BELTS.items(), _MISFIRES.items())
}
_CAR = Scenario(
    PRESETS["Four-cylinder petrol car"],
    rpm=850,
    seconds=5,
    rate_hz=44_100,
    channels=("sound",),
    hunting_pct=0.7,
    low_cut_hz=120,
)
"""As on phone recordings of idling cars: the speed wanders by 0.3 to 1%, and little is left below 100 Hz."""

CAMPAIGNS = {
    "demo": Campaign(
        Scenario(seconds=2.2),
        {label: _THERMAL[label] for label in ("NO", "B60", "D21", "I19")},
        loads_pct=(25, 50, 75),
        acquisitions=1,
    ),
    "thermal": Campaign(Scenario(seconds=5), _THERMAL),
    "mechanical": Campaign(Scenario(seconds=5), _MECHANICAL),
    "belt-misfire": Campaign(_CAR, _BELT_MISFIRE, loads_pct=(0,), acquisitions=5),
}


def plan_campaign(
    name: str,
    *,
    seed: int = 0,
    seconds: float | None = None,
    acquisitions: int | None = None,
    loads: Sequence[float] | None = None,
) -> list[Acquisition]:
    """A campaign's acquisitions, not yet simulated. What is left out takes the campaign's own value.

    ``acquisitions`` counts those of one class at one load, and ``loads`` are in percent.
    """
    if name not in CAMPAIGNS:
        raise CrankscopeError(f"there is no campaign '{name}'", suggest(name, CAMPAIGNS))
    campaign = CAMPAIGNS[name]
    count = campaign.acquisitions if acquisitions is None else acquisitions
    check_range("acquisitions", count, 1, MAX_ACQUISITIONS)
    base = replace(
        campaign.scenario, seed=seed, seconds=campaign.scenario.seconds if seconds is None else seconds
    )
    loads_pct = dict.fromkeys(f"{load:g}" for load in loads or campaign.loads_pct)
    planned = []
    for label, load, number in product(campaign.classes, loads_pct, range(1, count + 1)):
        title = f"{name}_{label}_load{load}_seed{seed}_take{number}"
        own_seed = seed << 32 | zlib.crc32(title.encode())
        scenario = replace(base, faults=campaign.classes[label], load_pct=float(load), seed=own_seed)
        planned.append(Acquisition(title, label, scenario))
    return planned


def write_campaign(
    name: str,
    out: str | Path,
    *,
    seed: int = 0,
    seconds: float | None = None,
    acquisitions: int | None = None,
    loads: Sequence[float] | None = None,
    progress: Progress = silent,
) -> Path:
    """Simulate a labelled set of records, and write them with their truth, a rig file and a manifest.

    Nothing appears in ``out`` until all is simulated.

    Parameters
    ----------
    name : {"demo", "thermal", "mechanical", "belt-misfire"}
        The campaign, which sets the engine, the classes and the defaults below.
    out : str or Path
        The folder. It is made if need be.
    seed : int
        The same seed gives the same bytes. Another gives new acquisitions of the same engine.
    seconds : float, optional
        The length of each record.
    acquisitions : int, optional
        How many records of each class at each load.
    loads : sequence of float, optional
        In percent.
    progress : callable, optional
        Called with the fraction done and a message.

    Returns
    -------
    Path
        The manifest, ready to train on.

    Raises
    ------
    CrankscopeError
        If a file in ``out`` would be replaced, unless it comes from the same call.

    Examples
    --------
    >>> import crankscope as cs
    >>> from tempfile import TemporaryDirectory
    >>> with TemporaryDirectory() as folder:
    ...     manifest = cs.write_campaign("demo", folder, seconds=0.2, loads=[50])
    ...     print(manifest.read_text().splitlines()[1])
    demo_NO_load50_seed0_take1.flac,NO,rig.toml,demo_NO_load50_seed0_take1,50
    """
    out = Path(out)
    planned = plan_campaign(name, seed=seed, seconds=seconds, acquisitions=acquisitions, loads=loads)
    texts = {"rig.toml": _rig_text(planned[0].scenario), "manifest.csv": _manifest_text(planned)}
    files = [*(f"{one.name}{suffix}" for one in planned for suffix in (".flac", TRUTH_SUFFIX)), *texts]
    with about(out):
        _refuse_to_overwrite(out, files, texts)
        out.mkdir(parents=True, exist_ok=True)
        with temporary_folder(out) as folder:
            for done, one in enumerate(planned):
                progress(done / len(planned), f"Simulating {one.label} at {one.scenario.load_pct:g}% load")
                simulation = simulate(one.scenario)
                _write_flac(simulation.record, Path(folder, one.file))
                save_truth(simulation.truth, Path(folder, one.file))
            for file, text in texts.items():
                Path(folder, file).write_bytes(text.encode())
            for file in files:
                Path(folder, file).replace(out / file)
    return out / "manifest.csv"


def _refuse_to_overwrite(out: Path, files: list[str], texts: dict[str, str]) -> None:
    taken = [file for file in reversed(files) if (out / file).exists()]
    same_run = all(file in taken and (out / file).read_bytes() == texts[file].encode() for file in texts)
    if taken and not same_run:
        raise CrankscopeError(
            f"the folder already holds a {taken[0]} that this campaign would replace",
            "Choose a new or empty folder",
        )


def _rig_text(scenario: Scenario) -> str:
    rig = scenario_rig(scenario)
    scaled = tuple(spec.changed(scale=FULL_SCALE[spec.role]) for spec in rig.channel)
    heading = f"# {SIMULATED_MARK}: records of {scenario.seconds:g} s\n"
    return heading + rig_to_toml(rig.model_copy(update={"channel": scaled}))


def _manifest_text(planned: list[Acquisition]) -> str:
    rows = [f"{one.file},{one.label},rig.toml,{one.name},{one.scenario.load_pct:g}\n" for one in planned]
    return "file,label,rig,acquisition,load\n" + "".join(rows)


def _write_flac(record: Record, path: Path) -> None:
    import soundfile

    columns = [channel.read() / FULL_SCALE[str(channel.role)] for channel in record.channels]
    rate_hz = round(record.channels[0].require_rate_hz())
    with soundfile.SoundFile(path, "w", rate_hz, len(columns), "PCM_24", compression_level=0.1) as file:
        file.comment = SIMULATED_MARK
        file.write(np.column_stack(columns))
