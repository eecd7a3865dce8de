"""Several networks trained at once, a step of each in turn. One alone is a stack of one."""

import time
from collections.abc import Sequence
from pathlib import Path

import torch

from diag_core.errors import CrankscopeError
from diag_core.training.job import Fit, FitJob, OnJobStep
from diag_core.training.learner import Learner
from diag_core.training.resuming import load_state, save_state, state_path
from diag_core.training.steppers import stepper_for

SAVE_EVERY_S = 1.0
"""Of a fit's own share of the time. Its first and last epoch are always saved."""


class Stack:
    """The jobs may differ in everything: network, data, recipe and seed."""

    def __init__(self, jobs: Sequence[FitJob], device: torch.device, on_step: OnJobStep) -> None:
        self.jobs, self.device, self.on_step = jobs, device, on_step
        self._start, self._stepper = time.perf_counter(), stepper_for(device)
        self._learners: list[Learner] = []
        self._paths: dict[int, Path] = {}
        self._earlier_s = [0.0] * len(jobs)
        self._saved_s = [-SAVE_EVERY_S] * len(jobs)

    def train(self) -> list[Fit | CrankscopeError]:
        """Each job's fit, or why it failed."""
        with self._stepper.running():
            for place, job in enumerate(self.jobs):
                with self._stepper.turn(place):
                    self._admit(place, job)
            active = [place for place in range(len(self.jobs)) if self._goes_on(place)]
            while active:
                for place in active:
                    self._step(place)
                # Reading a loss waits for the device, so every learner gets its work first.
                active = [place for place in active if not self._epoch_is_over(place) or self._goes_on(place)]
        return [
            learner.failure or Fit(learner.model.eval(), learner.losses, self._seconds(place))
            for place, learner in enumerate(self._learners)
        ]

    def _admit(self, place: int, job: FitJob) -> None:
        assert job.recipe
        self._learners.append(learner := Learner(job, job.recipe, self.device))
        self._stepper.admit(place, learner)
        if job.resume_dir:
            self._paths[place] = state_path(learner, job.resume_dir)
            self._earlier_s[place] = load_state(learner, self._paths[place])

    def _goes_on(self, place: int) -> bool:
        """Begin the learner's next epoch, if it has one."""
        learner = self._learners[place]
        self.on_step(place, learner.fraction, learner.losses)
        if learner.failure or learner.fraction == 1:
            return False
        with self._stepper.turn(place):
            learner.begin_epoch()
        return True

    def _step(self, place: int) -> None:
        learner = self._learners[place]
        if learner.into_epoch and learner.into_epoch % self._stepper.steps_a_report == 0:
            self.on_step(place, learner.fraction, learner.losses)
        with self._stepper.turn(place):
            self._stepper.step(place, learner)
        learner.into_epoch += 1

    def _epoch_is_over(self, place: int) -> bool:
        learner = self._learners[place]
        if learner.into_epoch < learner.steps_an_epoch:
            return False
        with self._stepper.turn(place):
            learner.end_epoch()
            due = learner.fraction == 1 or self._seconds(place) - self._saved_s[place] >= SAVE_EVERY_S
            if due and place in self._paths:
                self._saved_s[place] = self._seconds(place)
                save_state(learner, self._paths[place], self._saved_s[place])
        return True

    def _seconds(self, place: int) -> float:
        return self._earlier_s[place] + (time.perf_counter() - self._start) / len(self.jobs)
