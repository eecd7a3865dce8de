"""The GPU rival: the plain CDCFN under `torch.compile`, with each whole step in a CUDA graph, on eight streams.

It uses nothing of Crankscope. Every batch is full, so that one graph serves all the steps of a run.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
from torch.nn import functional

from benchmarks.plain import CDCFN

BATCH, STREAMS = 16, 8
WARM_UP_STEPS = 3
"""Steps before the capture, in which the network compiles and the optimiser makes its state."""

Compiler = Callable[[torch.nn.Module], Callable[[torch.Tensor], torch.Tensor]]
COMPILER: Compiler = partial(torch.compile, dynamic=False)


class Run:
    """One training by the paper's recipe. The data stay on the card, and the host sends only a batch's indices."""

    def __init__(
        self, features: np.ndarray, labels: np.ndarray, seed: int, device: torch.device, compiler: Compiler
    ) -> None:
        torch.manual_seed(seed)
        self.model = CDCFN(features.shape[2], int(labels.max()) + 1).to(device)
        self.forward = compiler(self.model)
        self.features, self.labels = (torch.from_numpy(array).to(device) for array in (features, labels))
        self.batch = torch.zeros(BATCH, dtype=torch.long, device=device)
        self.rate = torch.zeros((), device=device)
        self.optimiser = torch.optim.SGD(
            self.model.parameters(), self.rate, momentum=0.9, weight_decay=1e-4, fused=True
        )
        self.graph: torch.cuda.CUDAGraph | None = None
        self.steps = 0

    def eager_step(self) -> None:
        self.optimiser.zero_grad()
        functional.nll_loss(self.forward(self.features[self.batch]), self.labels[self.batch]).backward()
        self.optimiser.step()

    def step(self, batch: torch.Tensor, *, in_graph: bool = True) -> None:
        """Train on the windows ``batch``. Call it on the run's own stream."""
        triangle, into = divmod(self.steps, 5000)
        self.rate.fill_(1e-4 + (0.1 - 1e-4) * (1 - abs(into / 2500 - 1)) / 2**triangle)
        self.batch.copy_(batch)
        if self.steps == WARM_UP_STEPS and in_graph:
            self.optimiser.zero_grad()
            self.graph = torch.cuda.CUDAGraph()
            self.graph.capture_begin(pool=torch.cuda.graph_pool_handle(), capture_error_mode="thread_local")
            self.eager_step()
            self.graph.capture_end()
        (self.graph.replay if self.graph else self.eager_step)()
        self.steps += 1


def train(
    data: Sequence[tuple[np.ndarray, np.ndarray]],
    epochs: int,
    device: torch.device,
    *,
    compiler: Compiler = COMPILER,
    in_graph: bool = True,
    on_epoch: Callable[[int], object] = lambda done: None,
) -> list[torch.nn.Module]:
    """A network for each of ``data``, which are of one size. They train together, a step of each in turn."""
    streams = [torch.cuda.Stream(device) for _ in range(STREAMS)]
    runs = [Run(*one, seed, device, compiler) for seed, one in enumerate(data)]
    windows = len(data[0][1])
    # Each epoch's last batch is filled from its first, so there are as many steps as in the plain loop.
    filled = torch.arange(-(-windows // BATCH) * BATCH) % windows
    orders = [
        torch.stack([torch.randperm(windows)[filled].view(-1, BATCH) for _ in range(epochs)]).to(device)
        for _ in runs
    ]
    torch.cuda.synchronize()
    for epoch in range(epochs):
        for step in range(len(filled) // BATCH):
            for index, (run, order) in enumerate(zip(runs, orders, strict=True)):
                with torch.cuda.stream(streams[index % STREAMS]):
                    run.step(order[epoch, step], in_graph=in_graph)
        on_epoch(epoch + 1)
    torch.cuda.synchronize()
    return [run.model.eval() for run in runs]
