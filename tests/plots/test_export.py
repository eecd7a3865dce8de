import numpy as np
import plotly.graph_objects as go
import pytest

from diag_core.plots import theme
from diag_core.plots.export import figure_table
from tests.plots import downloads

AXES = {"xaxis": {"title": {"text": "V"}}, "yaxis": {"title": {"text": "p"}}}
LOOP = go.Scatter(x=[1, 2, 3, 2, 1], y=[1, 1, 1, 9, 60], name="loop")


def test_a_loop_keeps_every_point_in_the_order_drawn():
    table = figure_table(theme.figure([LOOP, go.Scatter(x=[5], y=[6], name="loop")], **AXES))
    assert table["loop: V"].tolist() == [1, 2, 3, 2, 1] and table["loop: p"].tolist() == [1, 1, 1, 9, 60]
    assert table["loop: p (2)"].dropna().tolist() == [6]


def test_bars_keep_their_order_their_names_and_their_error_bars():
    errors = {"array": [0.1, 0.2], "arrayminus": [0.3, 0.4]}
    bars = go.Bar(y=["b", theme.plain("<a>")], x=[2.0, 1.0], error_x=errors, orientation="h", name="share")
    table = figure_table(theme.figure([bars], **AXES))
    assert table.index.tolist() == ["b", "<a>"]
    np.testing.assert_array_equal(table, [[2, 0.1, 0.3], [1, 0.2, 0.4]])


def test_the_check_notices_a_download_that_drops_points(monkeypatch):
    figure = go.Figure([LOOP])
    downloads.check_download(figure)
    monkeypatch.setattr(downloads, "figure_table", lambda figure: figure_table(figure)[:3])
    with pytest.raises(AssertionError, match="lacks the values of 'loop'"):
        downloads.check_download(figure)
