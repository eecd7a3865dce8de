"""Which channel of a record goes to which input of a model.

Channels are matched by key. Their order counts only where a record shares no key with the training records, as
when another rig gives the same sensors other names. So a missing or moved channel never shifts the others.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import PurePath

import numpy as np

from diag_core.engine import Role
from diag_core.errors import CrankscopeError, suggest
from diag_core.features.spec import InputSpec, Sensor
from diag_core.records import Channel, Record
from diag_core.records.samples import slices
from diag_core.records.signatures import AUDIO_SUFFIXES

SENSOR_ROLES: tuple[Role, ...] = ("vibration", "sound")
INPUT_ROLES: tuple[Role, ...] = (*SENSOR_ROLES, "pressure")
"""Pressure is an input only where it is asked for: most records have it only to place TDC."""


def sensors_of(record: Record, roles: Sequence[Role] = SENSOR_ROLES) -> list[Sensor]:
    """A record's channels of ``roles``.

    Mono or stereo audio with no rig is one sound sensor, since a phone's two microphones hear the same.
    """
    is_audio = record.is_sound or PurePath(record.name).suffix.lower() in AUDIO_SUFFIXES
    if record.rig is None and len(record.channels) <= (2 if is_audio else 1):
        return [Sensor(role="sound", key=record.channels[0].key)]
    return [Sensor(role=role, key=c.key) for role in roles for c in record.with_role(role)]


def common_sensors(records: Sequence[Record], only: str | None = None) -> list[Sensor]:
    """Every sensor of the roles that all ``records`` have, vibration first; or of the role ``only``.

    Pressure is among them only if ``only`` names it.
    """
    if only and only not in INPUT_ROLES:
        raise CrankscopeError(f"there is no sensor '{only}'", suggest(only, INPUT_ROLES))
    roles: set[str] = {only} if only else set(SENSOR_ROLES)
    each = [sensors_of(record, INPUT_ROLES) for record in records]
    for record, sensors in zip(records, each, strict=True):
        own = {sensor.role for sensor in sensors}
        if not roles & own:
            raise CrankscopeError(
                f"it has no {' or '.join(sorted(roles))} channel to learn from",
                "Choose pressure as the sensor (--sensor pressure), or leave the record out"
                if own == {"pressure"}
                else "Give a channel that role in its rig, or leave the record out",
                record.name,
            )
        roles &= own
    found: list[Sensor] = []
    for role in filter(roles.__contains__, INPUT_ROLES):
        known: dict[str, Sensor] = {}
        for keyed in sorted((_by_key(sensors, role) for sensors in each), key=len, reverse=True):
            if not known or known.keys() & keyed.keys():  # otherwise the same sensors, under other names
                known |= {key: sensor for key, sensor in keyed.items() if key not in known}
        found += known.values()
    return found


def match_sensors(record: Record, spec: InputSpec) -> list[Channel | None]:
    """The record's channel for each of ``spec.sensors``, or None where it has none."""
    available, matched = sensors_of(record, INPUT_ROLES), dict[Sensor, Sensor]()
    for role in INPUT_ROLES:
        wanted, own = _by_key(spec.sensors, role), _by_key(available, role)
        if own.keys() & (wanted.keys() | _by_key(spec.unused, role).keys()):
            matched |= {sensor: own[key] for key, sensor in wanted.items() if key in own}
        elif len(own) in (0, len(wanted)) or len(wanted) <= 1 or (role == "sound" and len(own) == 1):
            matched |= dict(zip(wanted.values(), own.values(), strict=False))
        else:
            raise CrankscopeError(
                f"its {role} channels ({keys_of(own.values())}) differ in name and in number from the model's "
                f"({keys_of(wanted.values())})",
                "In its rig, give each channel the name that its sensor has in the model",
                record.name,
            )
    return [record.channel(matched[sensor].key) if sensor in matched else None for sensor in spec.sensors]


def sensor_channels(record: Record, spec: InputSpec) -> list[Channel]:
    """The channel for each of the model's sensors. A tolerant model gets silence for one that is missing."""
    found = match_sensors(record, spec)
    present = next(filter(None, found), None)
    if present is None or (None in found and not spec.tolerant):
        missing = [sensor for sensor, channel in zip(spec.sensors, found, strict=True) if channel is None]
        roles = dict.fromkeys(sensor.role for sensor in missing)
        if any(sensor.role in roles for sensor in sensors_of(record, INPUT_ROLES)):
            raise CrankscopeError(
                f"the model needs the channel {keys_of(missing)}, which this record lacks",
                "Add it to the record's rig, or train a model on the channels that the record has",
                record.name,
            )
        raise CrankscopeError(
            f"the model needs a {' or '.join(roles)} channel, and this record has none",
            "Give a channel that role in its rig, or use a model for its own sensors",
            record.name,
        )
    return [
        channel or replace(present, key=sensor.key, scale=0.0, offset=0.0)
        for sensor, channel in zip(spec.sensors, found, strict=True)
    ]


def without_blank_sensors(record: Record) -> Record:
    """``record`` without the sensors that are all NaN. A logger writes that for an unplugged input."""
    sensors = record.with_role(*SENSOR_ROLES)
    blank = [c for c in sensors if not any(np.isfinite(c.samples[part]).any() for part in slices(len(c)))]
    if len(blank) in (0, len(sensors)):
        return record
    return replace(record, channels=tuple(c for c in record.channels if c not in blank))


def keys_of(sensors: Iterable[Sensor]) -> str:
    """The sensors' keys, for a message."""
    return ", ".join(f"'{sensor.key}'" for sensor in sensors)


def _by_key(sensors: Iterable[Sensor], role: Role) -> dict[str, Sensor]:
    return {sensor.key.casefold(): sensor for sensor in sensors if sensor.role == role}
