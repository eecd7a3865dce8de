"""The benchmark's GPU rival must really train inside its graphs, or its time means nothing."""

import torch

from benchmarks import compiled_rival
from benchmarks.speed_work import cycles
from tests.training.mock_cuda import mock_cuda


def test_its_graphs_give_the_weights_of_eager_steps(monkeypatch):
    graphs, data = mock_cuda(monkeypatch), [cycles(40, seed, 128, 3) for seed in range(2)]
    replayed, eager = (
        compiled_rival.train(data, 2, torch.device("cpu"), compiler=lambda model: model, in_graph=in_graph)
        for in_graph in (True, False)
    )
    assert [graph.replays for graph in graphs] == [3, 3]
    assert graphs[0].stream is not graphs[1].stream
    for one, other in zip(replayed, eager, strict=True):
        torch.testing.assert_close(one.state_dict(), other.state_dict(), rtol=0, atol=0)
