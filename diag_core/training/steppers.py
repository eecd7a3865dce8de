"""How a stack's steps reach a device: one after another, or as CUDA graphs on streams side by side."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import Any

import torch

from diag_core.models.fused import is_built_in
from diag_core.models.threads import own_threads
from diag_core.training.learner import Learner

STREAMS = 8
"""As many as CUDA has hardware queues by default."""


class Stepper:
    """Runs each step as it comes. Learners are known by their place in the stack."""

    steps_a_report = 1

    def __init__(self, device: torch.device) -> None:
        self.device = device

    @contextmanager
    def running(self) -> Iterator[None]:
        """Round the whole stack. The caller's random numbers go on afterwards as if it had not run."""
        with torch.random.fork_rng(devices=[]), torch.enable_grad(), ExitStack() as self._settings:
            yield

    def turn(self, place: int) -> AbstractContextManager[Any]:
        """Round all work with one learner's tensors."""
        return nullcontext()

    def admit(self, place: int, learner: Learner) -> None:
        if self.device.type == "cpu" and is_built_in(learner.model):
            self._settings.enter_context(own_threads())

    def step(self, place: int, learner: Learner) -> None:
        if self.device.type == "mps":
            torch.mps.manual_seed(learner.next_seed)
        torch.default_generator.manual_seed(learner.next_seed)
        learner.step()


class GraphStepper(Stepper):
    """Runs a learner's first batch of each size as it comes, records the second, and replays that from then on.

    A learner has its own graphs and random generator, and keeps to one stream. So it computes what it would alone.
    Learners on one stream never overlap, which lets their graphs share memory and cuBLAS's workspace.
    """

    steps_a_report = 64

    def __init__(self, device: torch.device) -> None:
        super().__init__(device)
        self._lanes = [(torch.cuda.Stream(device), torch.cuda.graph_pool_handle()) for _ in range(STREAMS)]
        self._generators: dict[int, torch.Generator] = {}
        self._recordable: dict[int, bool] = {}
        self._graphs: dict[tuple[int, int], torch.cuda.CUDAGraph | None] = {}

    @contextmanager
    def running(self) -> Iterator[None]:
        with (
            super().running(),
            torch.cuda.device(self.device),
            torch.autograd.set_multithreading_enabled(False),
        ):
            cudnn = torch.backends.cudnn
            deterministic, cudnn.deterministic = cudnn.deterministic, True
            try:
                yield
            finally:
                cudnn.deterministic = deterministic
                # Deleting a graph frees its stream's cuBLAS workspace, so none may go while another still runs.
                torch.cuda.synchronize()
                self._graphs.clear()
                torch.cuda.empty_cache()  # which the allocator cannot do while the next stack records

    def turn(self, place: int) -> AbstractContextManager[Any]:
        return torch.cuda.stream(self._lanes[place % STREAMS][0])

    def admit(self, place: int, learner: Learner) -> None:
        self._generators[place] = torch.Generator(self.device)
        # A graph would silently freeze whatever else a user's own layer does in Python.
        self._recordable[place] = is_built_in(learner.model)

    def step(self, place: int, learner: Learner) -> None:
        self._generators[place].manual_seed(learner.next_seed)
        key = place, learner.next_size
        if key not in self._graphs or not self._recordable[place]:
            self._graphs[key] = None
            with self._drawing_from(self._generators[place]):
                super().step(place, learner)
        else:
            (self._graphs[key] or self._record(key, learner)).replay()

    def _record(self, key: tuple[int, int], learner: Learner) -> torch.cuda.CUDAGraph:
        """`torch.cuda.graph` would also stop every stream and empty the cache, for each learner."""
        graph = self._graphs[key] = torch.cuda.CUDAGraph()
        with self._drawing_from(self._generators[key[0]]):
            graph.capture_begin(pool=self._lanes[key[0] % STREAMS][1], capture_error_mode="thread_local")
            try:
                learner.step()
            finally:
                graph.capture_end()
        return graph

    @contextmanager
    def _drawing_from(self, generator: torch.Generator) -> Iterator[None]:
        """A graph keeps to the state that the default generator had when it was recorded."""
        default = torch.cuda.default_generators[torch.cuda.current_device()]
        usual = default.graphsafe_get_state()
        default.graphsafe_set_state(generator)
        try:
            yield
        finally:
            default.graphsafe_set_state(usual)


def stepper_for(device: torch.device) -> Stepper:
    return (GraphStepper if device.type == "cuda" else Stepper)(device)
