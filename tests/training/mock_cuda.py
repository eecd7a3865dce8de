"""CUDA's streams and graphs, mocked on the CPU.

As a real graph does, the mock changes nothing while it records, refuses to read a value back, and replays the
recorded operations on the recorded tensors without running any of the Python that made them.
"""

from contextlib import contextmanager, nullcontext
from types import SimpleNamespace

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from diag_core.training import execution
from diag_core.training.execution import CudaGraphExecutor


def tensors(*values):
    return [value for value in tree_leaves(values) if isinstance(value, torch.Tensor)]


class Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls, self.before = [], []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        assert operation is not torch.ops.aten._local_scalar_dense.default, "a graph cannot read a value"
        self.before += [
            (tensor.data, tensor.clone()) for tensor in tensors(args, kwargs) if tensor.is_contiguous()
        ]
        result = operation(*args, **kwargs or {})
        self.calls.append((operation, args, kwargs or {}, [tensor.data for tensor in tensors(result)]))
        return result


def mock_cuda(monkeypatch):
    """Make `fit_many` stack every job and replay graphs. Returns the graphs, as they are made."""
    graphs, now = [], SimpleNamespace(stream=None, generator=None)

    class Graph:
        def capture_begin(self, pool, capture_error_mode):
            assert now.stream, "not on the default stream"
            self.stream, self.generator, self.replays = now.stream, now.generator, 0
            self.recorder = Recorder().__enter__()
            graphs.append(self)

        def capture_end(self):
            self.recorder.__exit__(None, None, None)
            for tensor, values in reversed(self.recorder.before):
                tensor.copy_(values)

        @torch.no_grad()
        def replay(self):
            assert now.stream is self.stream
            if self.generator:
                torch.default_generator.manual_seed(self.generator.initial_seed())
            for operation, args, kwargs, outputs in self.recorder.calls:
                for output, fresh in zip(outputs, tensors(operation(*args, **kwargs)), strict=True):
                    if output.data_ptr() != fresh.data_ptr():
                        output.copy_(fresh)
            self.replays += 1

    @contextmanager
    def on(stream):
        now.stream = stream
        yield
        now.stream = None

    default = SimpleNamespace(
        graphsafe_get_state=lambda: now.generator,
        graphsafe_set_state=lambda state: setattr(now, "generator", state),
    )
    mocks = {
        "CUDAGraph": Graph,
        "Stream": lambda device: object(),
        "stream": on,
        "graph_pool_handle": object,
        "device": nullcontext,
        "synchronize": lambda: None,
        "current_device": lambda: 0,
        "default_generators": [default],
    }
    for name, mock in mocks.items():
        monkeypatch.setattr(torch.cuda, name, mock)
    monkeypatch.setattr(execution, "executor_for", CudaGraphExecutor)
    monkeypatch.setattr(execution, "group_size", lambda jobs, device: len(jobs))
    return graphs
