"""The channels of a rig, proposed from a record that has none."""

from dataclasses import dataclass

from diag_core.engine import ChannelSpec, Role
from diag_core.quality.roles import guess_role
from diag_core.records import Record


@dataclass(frozen=True)
class Suggestion:
    """What one channel seems to be. ``spec`` is None for one that a rig would leave out."""

    key: str
    role: Role | None
    spec: ChannelSpec | None
    reason: str


def suggest_channels(record: Record) -> list[Suggestion]:
    """A suggestion for every channel, in order."""
    suggestions = []
    for channel in record.channels:
        role, reason, _ = guess_role(channel)
        place = (
            {"column": channel.column} if channel.key == f"column_{channel.column}" else {"name": channel.key}
        )
        teeth = {"teeth": 1} if role == "crank" else {}
        spec = ChannelSpec.parse({**place, "role": role, **teeth}) if role else None
        suggestions.append(Suggestion(channel.key, role, spec, reason))
    return suggestions


def propose_channels(record: Record) -> list[ChannelSpec]:
    """The ``[[channel]]`` tables of a rig for this record, for the user to confirm."""
    return [suggestion.spec for suggestion in suggest_channels(record) if suggestion.spec]
