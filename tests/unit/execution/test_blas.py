"""A launch keeps BLAS on one thread, and then gives the process its threads back."""

import pytest
from threadpoolctl import ThreadpoolController

import gfxlds
from benchmarks.run import gemm
from gfxlds.execution.runtime import blas
from tools.corpus import dump


@pytest.fixture
def threads():
    """Give BLAS two threads, and return a function that tells how many it has."""
    libraries = ThreadpoolController().select(user_api="blas")
    if not libraries.lib_controllers:
        pytest.skip("this numpy's BLAS has no limit to set")
    with libraries.limit(limits=2):
        yield lambda: min(library.num_threads for library in libraries.lib_controllers)


def test_a_launch_with_a_dot_limits_blas_only_while_it_runs(threads):
    problem, seen = gemm(128, 128), []
    kernel = dump("matmul_nn_fp16")
    gfxlds.run(kernel, problem.grid, problem.args, progress=lambda *_: seen.append(threads()))
    assert (seen, threads()) == ([1], 2)


def test_launches_that_overlap_leave_no_limit_behind(threads):
    first = blas.one_thread()
    first.__enter__()
    with blas.one_thread():
        first.__exit__(None, None, None)
    assert threads() == 2
