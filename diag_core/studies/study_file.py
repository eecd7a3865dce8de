"""`Study`, and the TOML file that stores one."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import ConfigDict, Field, PositiveInt, field_validator, model_validator

from diag_core.engine.schema import Table, parse_toml
from diag_core.errors import CrankscopeError, about, suggest
from diag_core.evaluation import TrainOptions
from diag_core.evaluation.options import HOLD_OUT, split_options
from diag_core.features.noise import Snr
from diag_core.files import read_text
from diag_core.words import count

FORMAT_VERSION = 1
READY_FOLDER = Path(__file__).parent / "ready"

Decibels = Annotated[float, Field(ge=-100, le=200)]
Noise = Decibels | Literal["clean"] | dict[Literal["vibration", "sound"], Decibels]
_AXES = ("models", "splits", "sensors", "per_class", "snr_db", "test_snr_db")


class Study(Table):
    """A grid of trainings: every combination of model, split, sensor, training size and noise level.

    The parameters are also the keys of a study file. A sequence is one axis of the grid, and may be one value.

    Parameters
    ----------
    models : sequence of str
        Names of registered models.
    title, about : str
        Text for the report.
    manifest : str, optional
        A manifest, folder or zip of labelled records.
    records : sequence of str
        Ids of records in the workspace, used when there is no manifest.
    only : dict
        Keep only the records with these labels or conditions, such as ``{"load": [25, 50]}``.
    splits : sequence of str
        ``"acquisition"`` or ``"hold-out:COLUMN"``; or, within-recording, ``"random-windows"``, ``"cdcfn"`` or
        ``"bigrut"``.
    each : str, optional
        A condition whose every value is split and trained separately.
    sensors : sequence of {"all", "vibration", "sound", "pressure"}
        The channels to learn from.
    per_class : sequence of int or "all"
        The most training windows of each class.
    snr_db : sequence
        Noise added in training: a signal-to-noise ratio, ``"clean"``, or a ratio for each sensor.
    test_snr_db : sequence
        Noise added in the test; each fit is scored at every level. By default, as in training.
    seeds : int
        How many times each fit is repeated.
    epochs : int, optional
        By default, each model's published number.
    trials : int
        Random tuning trials, judged on validation.
    augment : bool, optional
        Add a noisy copy of each training window. By default, only under the ``"bigrut"`` split.
    profile : bool
        Train each run alone and warmed up, so that its time is its own, and measure its size, memory and CPU latency.
    compare : {"best", "all"}
        Show the tests of each model against the best one, or of every pair.
    window_s, rate_hz, fft_size, low_hz, high_hz : optional
        The window length and the log-mel settings. By default, as published.

    Examples
    --------
    >>> import crankscope as cs
    >>> cs.Study(models=["svc", "knn"], splits="hold-out:load", seeds=3)
    <Study 'Study': models svc, knn; splits hold-out:load; 3 seeds>
    """

    model_config = ConfigDict(title="in a study file")

    title: str = "Study"
    about: str = ""
    manifest: str | None = None
    records: tuple[str, ...] = ()
    only: dict[str, tuple[str | int | float, ...]] = Field(default_factory=dict)
    models: tuple[str, ...] = Field(min_length=1)
    splits: tuple[str, ...] = Field(default=("acquisition",), min_length=1)
    each: str | None = None
    sensors: tuple[Literal["all", "vibration", "sound", "pressure"], ...] = Field(
        default=("all",), min_length=1
    )
    per_class: tuple[PositiveInt | Literal["all"], ...] = Field(default=("all",), min_length=1)
    snr_db: tuple[Noise, ...] = Field(default=("clean",), min_length=1)
    test_snr_db: tuple[Noise, ...] = ()
    seeds: int = 1
    epochs: int | None = None
    trials: int = 0
    augment: bool | None = None
    profile: bool = False
    compare: Literal["best", "all"] = "best"
    window_s: float | None = None
    rate_hz: int | None = None
    fft_size: int | None = None
    low_hz: float | None = None
    high_hz: float | None = None

    @field_validator(*_AXES, mode="before")
    @classmethod
    def _normalise_axis(cls, given: Any) -> list[Any]:
        """Accept one value for a list, drop repeats, and lower the case of all but a held-out column's name."""
        values = [
            value.lower() if isinstance(value, str) and not value.startswith(HOLD_OUT) else value
            for value in (given if isinstance(given, list | tuple) else [given])
        ]
        return [value for at, value in enumerate(values) if value not in values[:at]]

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for split in self.splits:
            self.options(self.models[0], split, "all")
        return self

    def __repr__(self) -> str:
        seeds = count(self.seeds, "seed")
        return f"<Study {self.title!r}: models {', '.join(self.models)}; splits {', '.join(self.splits)}; {seeds}>"

    __str__ = __repr__

    def options(self, model: str, split: str, sensor: str) -> TrainOptions:
        """One cell's choices, as `train` would take them."""
        return TrainOptions(
            model=model,
            sensor=None if sensor == "all" else sensor,
            **split_options(split),
            **self.model_dump(
                include={"seeds", "epochs", "trials", "window_s", "rate_hz", "fft_size", "low_hz", "high_hz"}
            ),
        )

    def holding_out(self, column: str) -> Self:
        """The same study with ``column`` in the place of the condition that it holds out."""
        splits = [
            HOLD_OUT + column if split.startswith(HOLD_OUT) or split == "acquisition" else split
            for split in self.splits
        ]
        return self.changed(splits=splits)


def as_snr(noise: Noise) -> Snr:
    return None if noise == "clean" else noise  # type: ignore[return-value]


def noise_name(noise: Noise) -> str:
    if isinstance(noise, dict):
        return ", ".join(f"{role} {level:g}" for role, level in noise.items())
    return noise if noise == "clean" else f"{noise:g}"


def ready_studies() -> dict[str, Study]:
    """The studies that ship with Crankscope, by name. They take any manifest."""
    return {path.stem: load_study(path) for path in sorted(READY_FOLDER.glob("*.toml"))}


def load_study(path: str | Path) -> Study:
    """A study file, or a ready study by its name. Its manifest's path is relative to the file."""
    path = Path(path)
    if not path.exists() and not path.suffix:
        names = [ready.stem for ready in sorted(READY_FOLDER.glob("*.toml"))]
        if str(path) not in names:
            raise CrankscopeError(
                f"there is no study file or ready study '{path}'", suggest(str(path), names)
            )
        path = READY_FOLDER / f"{path}.toml"
    with about(path):
        study = Study.parse(parse_toml(read_text(path), FORMAT_VERSION))
    return study.changed(manifest=str(path.parent / study.manifest)) if study.manifest else study


def study_to_toml(study: Study) -> str:
    import tomlkit

    return tomlkit.dumps({"format": FORMAT_VERSION, **study.model_dump(mode="json", exclude_defaults=True)})
