import numpy as np

from diag_core.records import Channel, Record


def test_a_frame_joins_channels_of_different_rates_without_resampling():
    fast = Channel("fast", np.arange(6, dtype=np.int16), 3000, "g", scale=0.5)
    slow = Channel("slow", np.array([7.0, 8.0]), 1000, "bar")
    frame = Record("run", (slow, fast)).to_frame()
    assert frame.index.name == "time_s"
    np.testing.assert_allclose(frame.index, np.arange(6) / 3000, atol=1e-12)
    np.testing.assert_array_equal(frame["fast"], 0.5 * np.arange(6))
    np.testing.assert_array_equal(frame["slow"], [7, np.nan, np.nan, 8, np.nan, np.nan])
    assert frame.attrs["units"] == {"slow": "bar", "fast": "g"}


def test_a_frame_keeps_repeated_times_and_counts_samples_where_there_is_no_clock():
    edges = Channel("edges", np.array([0.0, 1, 0]), None, time_s=np.array([0.0, 0.5, 0.5]))
    record = Record("run", (edges, Channel("even", np.ones(2), 2), Channel("bare", np.zeros(3), None)))
    assert record.to_frame("edges", "even")["edges"].tolist() == [0, 1, 0]
    assert record.to_frame().index.name == "sample"


def test_a_repr_stays_short_for_many_channels():
    record = Record("table", tuple(Channel(f"cycle_{n}", np.zeros(720), None) for n in range(500)))
    assert repr(record) == "<Record 'table': cycle_0, cycle_1, cycle_2, cycle_3, cycle_4 and 495 more>"
