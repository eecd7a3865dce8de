import pytest

from diag_core.campaign import measuring
from tests.campaign.bench import write_sweep


@pytest.fixture
def bench(tmp_path):
    """The folder of a spark sweep."""
    write_sweep(tmp_path / "bench")
    return tmp_path / "bench"


@pytest.fixture
def read_names(tmp_path, monkeypatch):
    """Turns the cache on, and lists the records that are then measured afresh."""
    monkeypatch.setenv("CRANKSCOPE_CACHE", str(tmp_path / "cache"))
    names, measure_entry = [], measuring.measure_entry
    monkeypatch.setattr(
        measuring, "measure_entry", lambda entry: names.append(entry.name) or measure_entry(entry)
    )
    return names
