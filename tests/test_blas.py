import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
import scipy.linalg  # noqa: F401
from threadpoolctl import threadpool_info, threadpool_limits

from diag_core.blas import one_blas_thread
from diag_core.features.row_store import map_on_cores


def thread_counts(*_):
    return {found["num_threads"] for found in threadpool_info() if found["user_api"] == "blas"}


def elsewhere(call):
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(call).result()


@pytest.fixture(autouse=True)
def two_threads():
    limit = elsewhere(lambda: threadpool_limits(2, "blas"))
    yield
    elsewhere(limit.restore_original_limits)


def test_the_limit_holds_until_the_last_of_two_overlapping_callers_leaves():
    first, second = ExitStack(), ExitStack()
    first.enter_context(one_blas_thread())
    second.enter_context(one_blas_thread())
    first.close()
    assert thread_counts() == {1}
    elsewhere(second.close)
    assert thread_counts() == {2}


def test_work_on_all_cores_has_one_thread_each_and_an_error_leaves_no_limit():
    assert list(map_on_cores(thread_counts, [0, 1, 2])) == [{1}] * 3
    with pytest.raises(ZeroDivisionError):
        list(map_on_cores(lambda number: 1 / number, [1, 0, 2]))
    assert thread_counts() == {2}


def test_scipys_blas_is_limited_and_restored_even_if_it_loads_under_the_limit():
    script = """
import numpy, threadpoolctl
from diag_core.blas import one_blas_thread
counts = lambda: {found["num_threads"] for found in threadpoolctl.threadpool_info()}
before = counts()
with one_blas_thread():
    import scipy.linalg
    assert one_blas_thread()(counts)() == {1}
assert counts() == before
"""
    subprocess.run([sys.executable, "-c", script], env=os.environ | {"OPENBLAS_NUM_THREADS": "2"}, check=True)
