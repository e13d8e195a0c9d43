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
        ("ring_wait_too_lax", "on line 31, lower this count to 1"),
        ("ring_index_past_end", "keep the index from 0 to 1"),
        ("copies_never_committed", "commit that copy before the wait of line 50"),
        ("copies_wrong_counter", "the wait of line 51 is on the other counter"),
        ("copies_store_overtakes_load", "loads and stores finish out of order"),
        ("skewed_bare_barrier", "make the bare barrier of line 40 a `ttg.barrier local`"),
        ("specialized_opens_a_warp_early", "raise the count on line 24"),
    ],
)
def test_the_fix_names_the_cause(name, fix):
    assert any(fix in failure.fix for failure in gfxlds.verify(FOLDER / f"{name}.ttgir").failures)


def test_a_failure_is_a_witness():
    failures = gfxlds.verify(FOLDER / "ring_wait_too_lax.ttgir").failures
    failure = next(race for race in failures if (race.line, race.other_line) == (47, 30))
    assert "reads slot 1 of 'slots'" in failure.message
    assert failure.notes == (
        "line 47 is kernels.py:44, and is in iteration 1 of the loop on line 24",
        "line 30 is kernels.py:42, and is in iteration 0 of the loop on line 24",
        "with n = 2",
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
