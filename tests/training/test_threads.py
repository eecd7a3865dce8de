"""Work on the CPU's threads."""

import re
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import torch

from diag_core.models import get_model
from diag_core.models.fused import plain_layers
from diag_core.models.threads import parallel_map, task_parallelism
from diag_core.training import fit
from diag_core.training.trainer import backward_in_micro_batches
from tests.training.test_groups import CPU, assert_same, job


@pytest.fixture
def set_threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


@pytest.mark.parametrize("name", ["cdcfn-av", "bigrut"])
def test_the_number_of_threads_changes_no_bit(name, set_threads):
    given, fits, answers = job(name, windows=40), [], []
    given = replace(given, recipe=replace(given.recipe, batch=40))
    for threads in (1, 3):
        set_threads(threads)
        fits.append(fit(given, CPU))
        answers.append(fits[-1].model.predict_proba(np.repeat(given.features, 20, axis=0), CPU))
        assert torch.get_num_threads() == threads
    assert_same(*fits)
    np.testing.assert_array_equal(*answers)


@pytest.mark.parametrize("name", ["bigrut", "lstm", "cnn"])
def test_micro_batches_sum_to_the_whole_batchs_gradient_with_the_same_dropout(name):
    torch.manual_seed(0)
    model, features, labels = get_model(name).build((16, 9), 3), torch.randn(37, 16, 9), torch.arange(37) % 3
    torch.manual_seed(1)
    with plain_layers():
        whole = torch.nn.functional.nll_loss(model(features), labels)
    torch.manual_seed(1)
    torch.testing.assert_close(backward_in_micro_batches(model, features, labels), whole)
    found = [weights.grad for weights in model.parameters()]
    torch.testing.assert_close(found, list(torch.autograd.grad(whole, model.parameters())))


def test_micro_batches_run_side_by_side_with_pytorch_on_one_thread_and_an_error_comes_back(set_threads):
    set_threads(2)
    both, caller = threading.Barrier(2, timeout=30), threading.current_thread()

    def meet(fails):
        both.wait()
        if fails and threading.current_thread() is not caller:
            raise KeyError
        return torch.get_num_threads()

    with task_parallelism():
        assert parallel_map(meet, [False, False]) == [1, 1]
        with pytest.raises(KeyError):
            parallel_map(meet, [True, True])


def process_state():
    """What a thread that starts now would find."""
    with ThreadPoolExecutor(1) as fresh:
        threads = fresh.submit(torch.__config__.parallel_info).result()
    cudnn = torch.backends.cudnn
    return threads, cudnn.enabled, cudnn.deterministic, torch.get_rng_state().tolist()


def test_only_the_calling_thread_is_limited_and_it_gets_its_settings_back(set_threads):
    set_threads(3)
    before, own = process_state(), torch.__config__.parallel_info()
    with task_parallelism():
        assert set(re.findall(r"get_max_threads\(\) : (\d+)", torch.__config__.parallel_info())) == {"1"}
        assert parallel_map(lambda _: torch.get_num_threads(), range(8)) == [1] * 8
        assert process_state() == before
    assert torch.__config__.parallel_info() == own
    assert sys.float_info.min / 2 > 0


def test_fits_and_predictions_at_once_equal_lone_ones_and_change_no_process_state(set_threads):
    set_threads(3)
    jobs, in_step = [job("bigrut", seed) for seed in range(3)], threading.Barrier(3, timeout=60)
    alone, before = [fit(one, CPU) for one in jobs], process_state()
    shared, features = alone[0].model, jobs[0].features

    def work(given):
        fitted = fit(given, CPU, lambda fraction, losses: in_step.wait())
        return fitted, shared.predict_proba(features, CPU), shared.last_stage_input(features, CPU)

    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(work, jobs))
    assert process_state() == before
    for expected, (fitted, probabilities, embedding) in zip(alone, results, strict=True):
        assert_same(fitted, expected)
        np.testing.assert_array_equal(probabilities, shared.predict_proba(features, CPU))
        np.testing.assert_array_equal(embedding, shared.last_stage_input(features, CPU))
