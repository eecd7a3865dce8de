import numpy as np
import pytest

from diag_core.engine import ChannelSpec
from diag_core.plots.export import figure_table
from diag_core.plots.trace import POINTS, trace_figure
from diag_core.quality import Finding
from diag_core.records import Channel, Record
from diag_core.signals.spans import fit_span

RATE_HZ = 100_000
IMPACT = 654_321


@pytest.fixture(scope="module")
def record():
    """Ten seconds that start three hours in, where float32 cannot tell samples apart."""
    samples = np.random.default_rng(0).normal(size=10 * RATE_HZ).astype(np.float32)
    samples[IMPACT] = 50
    slow = Channel("<b>slow</b>", np.arange(1000.0), 100, "V", start_s=10_800)
    return Record("long", (Channel("fast", samples, RATE_HZ, "g", start_s=10_800), slow))


def test_thinning_keeps_a_single_sample_impact_at_its_time(record):
    fast, slow = trace_figure(record).data
    assert len(fast.x) <= POINTS
    assert (fast.x[fast.y.argmax()], fast.y.max()) == (10_800 + IMPACT / RATE_HZ, 50)
    assert fast.xaxis == slow.xaxis


def test_a_close_zoom_shows_every_true_sample(record):
    middle_s = 10_800 + IMPACT / RATE_HZ
    fast, slow = trace_figure(record, span=(middle_s - 0.000495, middle_s + 0.000495)).data
    np.testing.assert_array_equal(fast.y, record.channel("fast").read(IMPACT - 50, IMPACT + 51))
    assert np.diff(fast.x) == pytest.approx(1 / RATE_HZ, rel=1e-5)
    assert slow.y.tolist() == [654, 655]


@pytest.mark.parametrize(
    ("asked", "given"),
    [((0, 2), (10_800, 10_802)), ((10_805, 10_804), (10_804, 10_805)), ((0, np.nan), (10_800, 10_809.99999))],
)
def test_a_span_is_moved_into_the_record(record, asked, given):
    assert fit_span(record, asked) == pytest.approx(given, abs=1e-9)


def test_findings_in_view_are_marked_on_their_own_row(record):
    findings = [
        Finding("clipping", "<b>slow</b>", "Clipped.", 10_801, 10_803),
        Finding("dropout", "fast", "Out of view.", 10_808, 10_809),
        Finding("mains_hum", "fast", "Everywhere."),
    ]
    (box,) = trace_figure(record, span=(10_802, 10_805), findings=findings).layout.shapes
    assert (box.x0, box.x1, box.yref) == (10_802, 10_803, "y2 domain")


def test_names_stay_text_in_the_figure_and_its_table(record):
    figure = trace_figure(record, span=(10_801, 10_801.01))
    assert "<b>" not in figure.layout.yaxis2.title.text
    table = figure_table(figure)
    assert [table.index.name, *table] == ["Time (s)", "fast (g)", "<b>slow</b> (V)"]
    assert table.loc[10_801.0].tolist() == [record.channel("fast").samples[RATE_HZ], 100]


def test_edges_are_steps_and_a_record_with_no_rate_counts_samples():
    spec = ChannelSpec(name="crank", role="crank", teeth=1, edges=True)
    edges = Channel("crank", np.array([0, 1, 0, 1]), None, time_s=np.array([0, 0.1, 0.5, 0.6]), spec=spec)
    (steps,) = trace_figure(Record("log", (edges,))).data
    assert (steps.line.shape, steps.x.tolist()) == ("hv", [0, 0.1, 0.5, 0.6])
    figure = trace_figure(Record("bare", (Channel("x", np.ones(20), None),)))
    assert figure.data[0].x.tolist() == list(range(20))
    assert figure.layout.xaxis.title.text.startswith("Sample number")
