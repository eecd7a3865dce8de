"""A record's angle track in the cache. Its cycles follow from the track faster than they could be read."""

import json
from collections.abc import Callable, Iterator
from dataclasses import asdict, replace

import numpy as np

from diag_core.cache import Arrays, cached
from diag_core.records.record import Record
from diag_core.records.samples import slices
from diag_core.signals.track import AngleTrack, Gap


def kept_track(record: Record, settings: object, compute: Callable[[], AngleTrack]) -> AngleTrack:
    """What ``compute`` gives, once for the same samples, rig and ``settings``."""
    arrays = cached(_content(record, settings), lambda: _packed(compute()))
    described = json.loads(arrays.pop("described").item())
    described.update(gaps=tuple(Gap(**gap) for gap in described["gaps"]), notes=tuple(described["notes"]))
    return AngleTrack(**arrays, **described)  # type: ignore[arg-type]


def _content(record: Record, settings: object) -> Iterator[object]:
    yield "track", settings, record.rig and record.rig.model_dump_json()
    for channel in record.channels:
        if channel.spec:
            yield replace(channel, samples=np.empty(0), time_s=None), channel.time_s is None
            for values in (channel.samples, channel.time_s):
                if values is not None:
                    yield from (values[part] for part in slices(len(values)))


def _packed(track: AngleTrack) -> Arrays:
    arrays = {name: value for name, value in vars(track).items() if isinstance(value, np.ndarray)}
    described = {name: value for name, value in vars(track).items() if name not in arrays}
    described["gaps"] = [asdict(gap) for gap in track.gaps]
    return arrays | {"described": np.array(json.dumps(described, default=np.generic.item))}
