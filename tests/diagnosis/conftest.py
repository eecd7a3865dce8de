from functools import cache

import pytest

from diag_core.evaluation import train
from diag_core.simulation import Faults, Scenario, simulate
from tests.diagnosis.cars import garage


@pytest.fixture(scope="package")
def demo_model(demo_manifest):
    return train(demo_manifest, refit=True)


@pytest.fixture(scope="package")
def car_model(tmp_path_factory):
    return train(garage(tmp_path_factory.mktemp("garage"), cars=(1, 2)), refit=True)


@pytest.fixture(scope="package")
def remounted():
    """New acquisitions of the demo's engine, by their faults."""

    @cache
    def made(load_pct=40, seconds=1.5, **faults):
        seed = 900 + load_pct + sum(map(len, faults))
        return simulate(Scenario(load_pct=load_pct, seconds=seconds, faults=Faults(**faults), seed=seed))

    return made
