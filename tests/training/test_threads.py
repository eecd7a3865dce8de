"""Work on the CPU's threads."""

import threading
from dataclasses import replace

import numpy as np
import pytest
import torch

from diag_core.models import get_model
from diag_core.models.fused import plain_layers
from diag_core.models.threads import in_threads, own_threads
from diag_core.training import fit, predict
from diag_core.training.pieces import backward_in_pieces
from tests.training.test_stack import CPU, assert_same, job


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
        answers.append(predict(fits[-1].model, np.repeat(given.features, 20, axis=0), CPU))
        assert torch.get_num_threads() == threads
    assert_same(*fits)
    np.testing.assert_array_equal(*answers)


@pytest.mark.parametrize("name", ["bigrut", "lstm", "cnn"])
def test_pieces_sum_to_the_whole_batchs_gradient_with_the_same_dropout(name):
    torch.manual_seed(0)
    model, features, labels = get_model(name).build((16, 9), 3), torch.randn(37, 16, 9), torch.arange(37) % 3
    torch.manual_seed(1)
    with plain_layers():
        whole = torch.nn.functional.nll_loss(model(features), labels)
    torch.manual_seed(1)
    torch.testing.assert_close(backward_in_pieces(model, features, labels), whole)
    found = [weights.grad for weights in model.parameters()]
    torch.testing.assert_close(found, list(torch.autograd.grad(whole, model.parameters())))


def test_pieces_run_side_by_side_with_pytorch_on_one_thread_and_an_error_comes_back(set_threads):
    set_threads(2)
    both, caller = threading.Barrier(2, timeout=30), threading.current_thread()

    def meet(fails):
        both.wait()
        if fails and threading.current_thread() is not caller:
            raise KeyError
        return torch.get_num_threads()

    with own_threads():
        assert in_threads(meet, [False, False]) == [1, 1]
        with pytest.raises(KeyError):
            in_threads(meet, [True, True])
