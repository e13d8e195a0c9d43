"""Threads that all start in a fresh process get the answers of one, and leave no trace."""

import gc
import os
import random
import signal
import subprocess
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest

import gfxlds
from tests.support import ROOT, dump, sweep


def run():
    import numpy as np

    source, result = np.ones((32, 64), np.float16), np.empty((64, 64), np.float16)
    return str(gfxlds.run(dump("tdm_lower_half"), 1, [source, result])), result.sum()


def page():
    from gfxlds.report import html

    return html.render(gfxlds.analyze(dump("tr_misaligned")))


def refusal():
    with pytest.raises(gfxlds.InputError) as error:
        gfxlds.analyze("tt.func @f() { tt.return %0 }")
    return str(error.value)


JOBS = (
    run,
    page,
    refusal,
    lambda: str(gfxlds.analyze(dump("noinline_call"), optimize=True)),
    lambda: str(gfxlds.compile(dump("tdm_mbarrier"))),
    lambda: str(gfxlds.verify(dump("lds_atomics"))),
    lambda: str(gfxlds.diff(dump("tr_misaligned"), dump("tr_gap_inside_read"))),
    lambda: gfxlds.tune(dump("tr_misaligned"), build=False).ttgir,
    lambda: gfxlds.print_module(gfxlds.parse(dump("spin_lock_sum"))),
    lambda: [getattr(gfxlds, name).__name__ for name in gfxlds.__all__],
)


def global_state():
    return (
        (gc.isenabled(), gc.get_threshold(), gc.get_freeze_count()),
        (sys.getrecursionlimit(), sys.get_int_max_str_digits(), list(sys.path), sys.stdout),
        (dict(os.environ), os.getcwd(), random.getstate(), threading.active_count()),
        [signal.getsignal(number) for number in sorted(signal.valid_signals())],
        # numpy adds filters of its own as it is imported.
        [each for each in warnings.filters if "numpy" not in str(each)],
    )


def race(seed):
    """The test below runs this in a process that has imported next to nothing of gfxlds."""
    jobs = random.Random(seed).sample(JOBS, len(JOBS))
    before, start = global_state(), threading.Barrier(len(jobs))
    sys.setswitchinterval(1e-4)
    with ThreadPoolExecutor(len(jobs)) as pool:
        together = list(pool.map(lambda job: (start.wait(), job())[1], jobs))
    assert together == [job() for job in jobs]
    assert global_state() == before


@pytest.mark.parametrize("seed", range(sweep(quick=2, full=20)))
def test_first_use_from_many_threads(seed):
    script = f"from tests.integration.test_threads import race; race({seed})"
    finished = subprocess.run(
        [sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True, timeout=300
    )
    assert finished.returncode == 0, finished.stderr
