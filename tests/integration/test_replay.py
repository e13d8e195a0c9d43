"""A replayed op does just what its instructions do: to the arrays, the totals and the trace."""

import math
import random
import re

import numpy as np
import pytest

import gfxlds
from gfxlds.api import executable
from gfxlds.execution.runtime import fusion
from gfxlds.execution.runtime.races import RaceDetector
from gfxlds.execution.simulator.replay import Replay
from tests.support import ROOT, dump, sweep
from tools.corpus import CORPUS
from tools.generators.rings import ring_arguments, ring_kernel
from tools.references import LAUNCHES, launch

NAMES = sorted(LAUNCHES)
RACES = sorted((ROOT / "tests" / "races").glob("*.ttgir"))


def arrays_in(args):
    values = args.values() if isinstance(args, dict) else args
    flat = (leaf for arg in values for leaf in (arg if isinstance(arg, list) else [arg]))
    return [array for array in flat if isinstance(array, np.ndarray)]


@pytest.fixture
def compare(monkeypatch):
    """A function that runs a kernel without and with replay, and checks that both agree.

    It returns the totals or the fault, and the number of replays.
    """
    traces, replays = [], []
    first_fault, apply = RaceDetector.first_fault, Replay.apply

    def recording_traces(self, trace, uses):
        traces.append((trace.key, len(uses)))
        return first_fault(self, trace, uses)

    def counting_replays(*args):
        results = apply(*args)
        replays.append(results is not None)
        return results

    monkeypatch.setattr(RaceDetector, "first_fault", recording_traces)
    monkeypatch.setattr(Replay, "apply", counting_replays)

    def both(source, grid, make_args):
        kernel, outcomes = executable(source), []
        for record_after in (math.inf, 1):
            monkeypatch.setattr(fusion, "RECORD_AFTER", record_after)
            assert not replays
            args = make_args()
            traces.clear()
            try:
                ending = kernel.launch(grid, args)
            except gfxlds.KernelFault as fault:
                ending = fault.diagnostic
            outcomes.append((ending, [array.tobytes() for array in arrays_in(args)], traces[:]))
        assert outcomes[0] == outcomes[1]
        return ending, sum(replays)

    return both


@pytest.mark.parametrize("name", random.Random(0).sample(NAMES, sweep(12, len(NAMES))))
def test_a_corpus_kernel(name, compare):
    compare(dump(name), launch(name).grid, lambda: launch(name).args)


@pytest.mark.parametrize("path", RACES, ids=lambda path: path.stem)
def test_a_race_is_found_in_the_same_place(path, compare):
    x = np.random.default_rng(0).random((512, 64), np.float32)
    ending, replays = compare(path, 1, lambda: [x.copy(), np.zeros_like(x), 8])
    is_racy = "`run` faults" in path.read_text()
    assert isinstance(ending, gfxlds.Diagnostic) == is_racy and (replays or not is_racy)


def test_a_race_that_begins_after_many_safe_iterations(compare):
    kernel = ring_kernel("for; fill 0; if i<20; wait 0; end; read 0; end; wait 0")
    ending, replays = compare(kernel, 1, lambda: ring_arguments(22, 0, 0))
    assert ending.code == "lds-copy-not-awaited" and "iteration 20" in str(ending)
    assert replays >= 40


def test_a_load_past_its_array_faults_though_its_addresses_in_lds_repeat(compare):
    a, b = np.ones((120, 384), np.float16), np.ones((384, 128), np.float16)
    args = [a, b, np.zeros((128, 128), np.float16), 128, 128, 384]
    ending, _ = compare(dump("naive_gemm_no_padding"), 1, lambda: args)
    assert ending.code == "global-out-of-bounds"


@pytest.mark.parametrize("depth", [320, 328, 383])
def test_a_ragged_last_tile_is_not_taken_for_a_whole_one(depth, compare):
    rng = np.random.default_rng(depth)
    a, b = (rng.integers(-2, 3, s).astype(np.float16) for s in ((200, depth), (depth, 128)))
    any_size = (
        dump("naive_gemm_no_padding")
        .read_text()
        .replace("i32 {tt.divisibility = 16", "i32 {tt.divisibility = 1")
    )
    _, replays = compare(
        any_size, 2, lambda: [a, b, np.zeros((256, 128), np.float16), 200, 128, depth]
    )
    assert replays


def gemm_arguments(rows, columns, depth):
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-2, 3, s).astype(np.float16) for s in ((rows, depth), (depth, columns)))
    return [a, b, np.zeros((rows, columns), np.float16), rows, columns, depth]


@pytest.mark.parametrize("chip", ["core", "cdna/gfx950", "cdna/gfx942"])
def test_a_ragged_gemm_replays_every_copy_and_load(chip, compare):
    source = CORPUS / chip / "matmul_nn_fp16.ttgir"
    _, replays = compare(source, (2, 2), lambda: gemm_arguments(144, 208, 208))
    programs, iterations = 4, 4
    assert replays >= programs * iterations * 4


@pytest.mark.parametrize(("rows", "code"), [(144, None), (256, "masked-copy-keeps-old-data")])
def test_rows_that_a_copy_skips_are_poisoned_alike(rows, code, compare):
    """The copies have no `other`, and mask the rows from 144 on. The store masks from `rows` on."""
    text = re.sub(r" other %\w+", "", dump("matmul_nn_fp16").read_text())
    text = text.replace(
        "%lhs = tt.splat %M", "%m144 = arith.constant 144 : i32\n%lhs = tt.splat %m144"
    )
    ending, replays = compare(text, (2, 1), lambda: gemm_arguments(rows, 128, 384))
    assert getattr(ending, "code", None) == code
    programs, iterations = 2, 6
    assert replays >= programs * iterations * 4


def test_a_direct_load_past_its_array_faults_after_many_replays(compare):
    a, b, c, *sizes = gemm_arguments(128, 128, 384)
    source = CORPUS / "cdna" / "gfx950" / "matmul_nn_fp16.ttgir"
    ending, replays = compare(source, 1, lambda: [a, b[:-1], c, *sizes])
    assert replays and f"element {383 * 128} of 'b'" in ending.message
