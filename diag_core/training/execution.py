"""Training a group of networks at once: eagerly on a CPU, or as CUDA graphs on parallel streams."""

import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from itertools import accumulate
from pathlib import Path
from typing import Any

import torch

from diag_core.errors import CrankscopeError
from diag_core.models.fused import is_built_in
from diag_core.models.threads import seeded, task_parallelism
from diag_core.training.job import Fit, FitJob, OnJobStep
from diag_core.training.trainer import Trainer, load_state, save_state, state_path

SAVE_EVERY_S = 1.0
"""The least training time between two saves of a fit's state. Its first and last epochs are always saved."""
FIT_BYTES = 512 << 20
"""GPU memory allowed for each fit beside its data: the network, its optimiser and a step's activations."""
MAX_GROUP_SIZE = 64
"""A GPU is saturated long before this many fits."""
STREAMS = 8
"""As many as CUDA has hardware queues by default."""


def group_size(jobs: Sequence[FitJob], device: torch.device) -> int:
    """How many of the first ``jobs`` to train at once. Only a CUDA card gains from more than one."""
    if device.type != "cuda":
        return 1
    unused = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    free = torch.cuda.mem_get_info(device)[0] + unused
    return max(
        1,
        sum(
            needed <= free
            for needed in accumulate(job.features.nbytes + FIT_BYTES for job in jobs[:MAX_GROUP_SIZE])
        ),
    )


class TrainingGroup:
    """Networks trained together, a step of each in turn. They may differ in network, data, recipe and seed."""

    def __init__(self, jobs: Sequence[FitJob], device: torch.device, on_step: OnJobStep) -> None:
        self.jobs, self.device, self.on_step = jobs, device, on_step
        self._start, self._executor = time.perf_counter(), executor_for(device)
        self._trainers: list[Trainer] = []
        self._paths: dict[int, Path] = {}
        self._earlier_s = [0.0] * len(jobs)
        self._saved_s = [-SAVE_EVERY_S] * len(jobs)

    def train(self) -> list[Fit | CrankscopeError]:
        """Each job's fit, or why it failed."""
        with self._executor.running():
            for index, job in enumerate(self.jobs):
                with self._executor.turn(index):
                    self._admit(index, job)
            active = [index for index in range(len(self.jobs)) if self._begin_next_epoch(index)]
            while active:
                for index in active:
                    self._step(index)
                # Reading a loss waits for the device, so every trainer's step is queued first.
                active = [
                    index
                    for index in active
                    if not self._epoch_is_over(index) or self._begin_next_epoch(index)
                ]
        return [
            trainer.failure or Fit(trainer.model.eval(), trainer.losses, self._seconds(index))
            for index, trainer in enumerate(self._trainers)
        ]

    def _admit(self, index: int, job: FitJob) -> None:
        assert job.recipe
        self._trainers.append(trainer := Trainer(job, job.recipe, self.device))
        self._executor.admit(index, trainer)
        if job.resume_dir:
            self._paths[index] = state_path(trainer, job.resume_dir)
            self._earlier_s[index] = load_state(trainer, self._paths[index])

    def _begin_next_epoch(self, index: int) -> bool:
        """Report progress, and return False if the fit has finished or failed."""
        trainer = self._trainers[index]
        self.on_step(index, trainer.fraction, trainer.losses)
        if trainer.failure or trainer.fraction == 1:
            return False
        with self._executor.turn(index):
            trainer.begin_epoch()
        return True

    def _step(self, index: int) -> None:
        trainer = self._trainers[index]
        if trainer.step_in_epoch and trainer.step_in_epoch % self._executor.steps_per_report == 0:
            self.on_step(index, trainer.fraction, trainer.losses)
        with self._executor.turn(index):
            self._executor.step(index, trainer)
        trainer.step_in_epoch += 1

    def _epoch_is_over(self, index: int) -> bool:
        trainer = self._trainers[index]
        if trainer.step_in_epoch < trainer.steps_per_epoch:
            return False
        with self._executor.turn(index):
            trainer.end_epoch()
            due = trainer.fraction == 1 or self._seconds(index) - self._saved_s[index] >= SAVE_EVERY_S
            if due and index in self._paths:
                self._saved_s[index] = self._seconds(index)
                save_state(trainer, self._paths[index], self._saved_s[index])
        return True

    def _seconds(self, index: int) -> float:
        return self._earlier_s[index] + (time.perf_counter() - self._start) / len(self.jobs)


class EagerExecutor:
    """Runs each step as ordinary PyTorch calls. A trainer is known by its index in the group."""

    steps_per_report = 1

    def __init__(self, device: torch.device) -> None:
        self.device = device

    @contextmanager
    def running(self) -> Iterator[None]:
        """The context of the whole group's training."""
        with torch.enable_grad(), ExitStack() as self._settings:
            yield

    def turn(self, index: int) -> AbstractContextManager[Any]:
        """The context of all work on one trainer's tensors."""
        return nullcontext()

    def admit(self, index: int, trainer: Trainer) -> None:
        if self.device.type == "cpu" and is_built_in(trainer.model):
            self._settings.enter_context(task_parallelism())

    def step(self, index: int, trainer: Trainer) -> None:
        with seeded(trainer.next_seed, self.device):
            trainer.step()


class CudaGraphExecutor(EagerExecutor):
    """Runs the first batch of each size eagerly, captures the second as a CUDA graph, and replays that after.

    A trainer has its own graphs and random generator, and keeps to one stream. So it computes what it would alone.
    Trainers on one stream never overlap, which lets their graphs share memory and cuBLAS's workspace.
    """

    steps_per_report = 64

    def __init__(self, device: torch.device) -> None:
        super().__init__(device)
        self._streams = [(torch.cuda.Stream(device), torch.cuda.graph_pool_handle()) for _ in range(STREAMS)]
        self._generators: dict[int, torch.Generator] = {}
        self._capturable: dict[int, bool] = {}
        self._graphs: dict[tuple[int, int], torch.cuda.CUDAGraph | None] = {}

    @contextmanager
    def running(self) -> Iterator[None]:
        with (
            seeded(0),  # its lock also guards cuDNN's flag and CUDA's default generator, borrowed below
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
                torch.cuda.empty_cache()  # which the allocator cannot do while the next group is captured

    def turn(self, index: int) -> AbstractContextManager[Any]:
        return torch.cuda.stream(self._streams[index % STREAMS][0])

    def admit(self, index: int, trainer: Trainer) -> None:
        self._generators[index] = torch.Generator(self.device)
        # A graph would silently freeze whatever else a user's own layer does in Python.
        # Nor can it hold the reading of a batch from a file.
        self._capturable[index] = is_built_in(trainer.model) and trainer.inputs is not None

    def step(self, index: int, trainer: Trainer) -> None:
        self._generators[index].manual_seed(trainer.next_seed)
        key = index, trainer.next_batch_size
        if key not in self._graphs or not self._capturable[index]:
            self._graphs[key] = None
            with self._drawing_from(self._generators[index]):
                super().step(index, trainer)
        else:
            (self._graphs[key] or self._capture(key, trainer)).replay()

    def _capture(self, key: tuple[int, int], trainer: Trainer) -> torch.cuda.CUDAGraph:
        """`torch.cuda.graph` would also stop every stream and empty the cache, for each trainer."""
        graph = self._graphs[key] = torch.cuda.CUDAGraph()
        with self._drawing_from(self._generators[key[0]]):
            graph.capture_begin(pool=self._streams[key[0] % STREAMS][1], capture_error_mode="thread_local")
            try:
                trainer.step()
            finally:
                graph.capture_end()
        return graph

    @contextmanager
    def _drawing_from(self, generator: torch.Generator) -> Iterator[None]:
        """A graph keeps using the state that the default generator had during its capture."""
        default = torch.cuda.default_generators[torch.cuda.current_device()]
        usual = default.graphsafe_get_state()
        default.graphsafe_set_state(generator)
        try:
            yield
        finally:
            default.graphsafe_set_state(usual)


def executor_for(device: torch.device) -> EagerExecutor:
    return (CudaGraphExecutor if device.type == "cuda" else EagerExecutor)(device)
