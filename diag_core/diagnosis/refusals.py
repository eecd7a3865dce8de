"""Which sensors hear the engine, and when a record cannot be judged at all."""

from dataclasses import replace

import numpy as np

from diag_core.engine import Engine
from diag_core.errors import CrankscopeError, NoEngineError
from diag_core.models.network import Model
from diag_core.records import Channel, Record

LISTEN_S = 12.0
USUAL_CYLINDERS = 4


def heard_sensors(model: Model, inputs: np.ndarray, sensors: int) -> np.ndarray:
    """(sensor,): false for one that the default model finds lost in most windows. With none left, a refusal."""
    import torch

    from diag_core.models.default.network import SNRS_DB, Discriminants

    if not isinstance(model, Discriminants):
        return np.ones(sensors, bool)
    levels = model.levels(torch.from_numpy(inputs).to(model.gate.device)).cpu().numpy()
    heard = np.mean(levels < len(SNRS_DB), axis=0) > 0.5
    if not heard.any():
        raise NoEngineError(
            "no running engine is found: its sensors hold only noise or silence",
            "Check the sensors and their cables, and record nearer the engine",
        )
    return heard


def require_engine(record: Record, channels: list[Channel]) -> float | None:
    """Refuse speech, music, hum and noise: a record in none of whose ``channels`` an engine can be followed.

    With a rig, return its speed in rpm, which is surer from this long a stretch than from single windows.
    """
    from diag_core.signals.tacholess import track_tacholess

    engine = record.engine if record.rig else Engine(cylinders=USUAL_CYLINDERS)
    for channel in channels:
        count = int(LISTEN_S * channel.require_rate_hz())
        first = max(len(channel) - count, 0) // 2
        excerpt = replace(channel, samples=channel.samples[first : first + count], time_s=None)
        try:
            track = track_tacholess(excerpt, engine)
        except NoEngineError as error:
            refusal = error
            continue
        except CrankscopeError:
            return None
        return float(np.median(np.diff(track.angle_deg) / np.diff(track.time_s))) / 6 if record.rig else None
    raise refusal
