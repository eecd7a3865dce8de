"""The rig file: an engine and how it was wired, in TOML."""

from pathlib import Path
from typing import Any, Self

from pydantic import ConfigDict, PositiveFloat, model_validator

from diag_core.engine.channels import ChannelSpec
from diag_core.engine.schema import Table, parse_toml
from diag_core.engine.spec import Engine
from diag_core.errors import CrankscopeError, about
from diag_core.files import read_text, replacing

FORMAT_VERSION = 1
MAX_BYTES = 5_000_000


class Rig(Table):
    """An engine and its channels, once for all the records taken that way."""

    model_config = ConfigDict(title="at the top of the file, above [engine]")

    rate_hz: PositiveFloat | None = None
    engine: Engine
    channel: tuple[ChannelSpec, ...] = ()

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        keys = [spec.key.casefold() for spec in self.channel]
        for spec in self.channel:
            if keys.count(spec.key.casefold()) > 1:
                raise CrankscopeError(f"channel '{spec.key}' is listed twice", "List each channel once")
            if spec.cylinder is not None:
                self.engine.check_cylinder(spec.cylinder, f"the cylinder of channel '{spec.key}'")
        for role in ("time", "angle"):
            if sum(spec.role == role for spec in self.channel) > 1:
                raise CrankscopeError(f"several channels have the role '{role}'", "Keep it on one of them")
        return self


def parse_rig(text: str) -> Rig:
    """The rig that TOML ``text`` describes."""
    return Rig.parse(parse_toml(text, FORMAT_VERSION))


def load_rig(path: str | Path) -> Rig:
    """Read and validate a rig file."""
    path = Path(path)
    with about(path):
        if path.stat().st_size > MAX_BYTES:
            raise CrankscopeError("this is too large to be a rig file", "Give the TOML file of the rig")
        return parse_rig(read_text(path))


def rig_to_toml(rig: Rig) -> str:
    """The text of a rig file, with what is at its default left out."""
    import tomlkit

    values: dict[str, Any] = rig.model_dump(mode="json", exclude_defaults=True)
    return tomlkit.dumps({"format": FORMAT_VERSION, **values})


def save_rig(rig: Rig, path: str | Path) -> None:
    """Write a rig file."""
    with replacing(Path(path)) as partial:
        partial.write_text(rig_to_toml(rig), encoding="utf-8")
