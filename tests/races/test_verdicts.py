"""The dumps in this folder, each with its verdict on its first line; and the corpus's mutants."""

import random
from pathlib import Path

import numpy as np
import pytest

import gfxlds
from gfxlds.support.codes import RACES
from tests.support import CORPUS, dump
from tools.generators.mutants import mutants_of
from tools.race_comparison import PIPELINED, UNEXPLAINED, compare

FOLDER = Path(__file__).parent


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.ttgir")), ids=lambda path: path.stem)
def test_a_dump_gets_its_verdict(path):
    right = path.read_text().partition("\n")[0]
    x = np.random.default_rng(0).random((512, 64), np.float32)
    y, verdict = np.zeros_like(x), gfxlds.verify(path)
    warned = {finding.code for finding in gfxlds.analyze(path).diagnostics} & set(RACES)
    assert verdict.ok == (not warned) == ("`verify` fails" not in right)
    if "`run` faults" in right:
        with pytest.raises(gfxlds.KernelFault):
            gfxlds.run(path, 1, [x, y, 8])
        assert not (verdict.ok and verdict.complete)
    else:
        gfxlds.run(path, 1, [x, y, 8])
        np.testing.assert_array_equal(y, x)


@pytest.mark.parametrize(
    ("name", "fix"),
    [
        ("ring_wait_too_lax", "kernels.py:43: change `tdm.async_wait(2)` to `tdm.async_wait(1)`"),
        ("ring_index_past_end", "allocate 3 slots, not 2, for 'slots'"),
        ("ring_refills_current_slot", "from `i % 2` to `(i + 1) % 2`"),
        ("copies_never_committed", "add `async_copy.commit_group()` after this copy"),
        ("copies_wrong_counter", "change `tdm.async_wait(0)` to `async_copy.wait_group(0)`"),
        ("copies_store_overtakes_load", "to `async_copy.wait_group(0)`"),
        ("skewed_bare_barrier", "change `rocdl.s.barrier` to `gl.barrier()`"),
        ("specialized_opens_a_warp_early", "`mbarrier.init(..., 3)` to `mbarrier.init(..., 4)`"),
        ("specialized_phase_never_flips", "from `0` to `(i // 2) % 2`"),
        ("specialized_signals_before_store", "move `mbarrier.arrive` to just after the `store`"),
        ("stores_scratch_reuses_buffer", "add `tdm.async_wait(0)` before this `gl.convert_layout`"),
    ],
)
def test_the_fix_names_the_cause(name, fix):
    (failure,) = gfxlds.verify(FOLDER / f"{name}.ttgir").failures
    assert fix in failure.fix


def test_a_failure_is_a_witness():
    (failure,) = gfxlds.verify(FOLDER / "ring_wait_too_lax.ttgir").failures
    assert (failure.line, failure.other_line) == (47, 23)
    assert "reads slot 0 of 'slots'" in failure.message
    assert failure.notes == (
        "dump line 47 is kernels.py:44, and is in iteration 0 of the loop at kernels.py:40",
        "dump line 23 is kernels.py:39",
        "the wait at kernels.py:43 leaves that copy in flight",
        "with n = 1",
    )


def test_the_fix_for_a_bare_barrier_cures_it():
    text = (FOLDER / "skewed_bare_barrier.ttgir").read_text()
    assert gfxlds.verify(text.replace("rocdl.s.barrier", "ttg.barrier local")).ok


@pytest.mark.parametrize("path", sorted(CORPUS.glob("*/*.ttgir")), ids=lambda path: path.stem)
def test_the_corpus_raises_no_alarm(path):
    assert not {finding.code for finding in gfxlds.analyze(path).diagnostics} & set(RACES)


@pytest.mark.parametrize("name", random.Random(0).sample(PIPELINED, 8))
def test_verify_and_run_agree_on_a_mutant(name):
    mutant = random.Random(name).choice(list(mutants_of(dump(name).read_text())))
    assert not compare(name, mutant.text).startswith(UNEXPLAINED)
