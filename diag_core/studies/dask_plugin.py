"""The Dask plugin that keeps a study's data sets on every worker. It needs the ``dask`` extra."""

import uuid
from collections import Counter
from collections.abc import Mapping

from distributed import Worker, WorkerPlugin

from diag_core.datasets.dataset import Dataset
from diag_core.studies.executors import HELD

_USERS: Counter[str] = Counter()
"""How many running studies need each held data set."""


class HoldData(WorkerPlugin):
    """The scheduler sends this once to each worker, also to one that joins or restarts later."""

    def __init__(self, datasets: Mapping[str, Dataset]) -> None:
        self.name = f"crankscope-{uuid.uuid4().hex}"
        self.datasets = datasets

    def setup(self, worker: Worker) -> None:
        HELD.update(self.datasets)
        _USERS.update(self.datasets.keys())

    def teardown(self, worker: Worker) -> None:
        _USERS.subtract(self.datasets.keys())
        for key in self.datasets:
            if _USERS[key] <= 0:
                HELD.pop(key, None)


def device_type(device: str) -> str:
    from diag_core.models.devices import pick_device

    return pick_device(device).type
