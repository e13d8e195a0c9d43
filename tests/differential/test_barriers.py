"""Workgroup barriers against Triton's, line for line."""

import json

import pytest

import gfxlds
from gfxlds.analysis.membar.membar import place_barriers
from gfxlds.api import through
from gfxlds.dialects.common import position_of
from gfxlds.passes.pipeline import deciding_passes
from tests.differential.recorded import Recording
from tests.generators.barriers import random_barrier_kernel
from tests.generators.rings import ring_kernel
from tests.support import CORPUS, ROOT, sweep

TRITON = Recording("barriers")
DUMPS = [*CORPUS.glob("*/*.ttgir"), *(ROOT / "tests").glob("*[ra]ces/*.ttgir")]
DUMPS += (ROOT / "tests" / "cases").glob("*.ttgir")


def lines_of(answer):
    return [row["line"] for row in answer["barriers"] for _ in range(row["count"])]


@pytest.mark.parametrize("path", sorted(DUMPS), ids=lambda path: path.stem)
def test_a_dump(path):
    expected = json.loads(path.with_suffix(".triton.json").read_text())["barriers"]
    rows = gfxlds.analyze(path).to_dict()["barriers"]
    assert [{key: row[key] for key in ("line", "op", "count")} for row in rows] == expected


@pytest.mark.parametrize("seed", range(sweep(120, 1000)))
def test_a_random_kernel(seed):
    text = random_barrier_kernel(seed)
    barriers = place_barriers(through(text, deciding_passes())[0]).every
    assert sorted(position_of(each.op).line for each in barriers) == TRITON.ask(text, keep=lines_of)


@pytest.mark.parametrize(
    ("program", "advice", "before", "after"),
    [
        (
            "fill 0; for; wait 0; fill (i+1)%2; read (i-2*(i//2)); end; wait 0",
            "one counter",
            "(i-2*(i//2))",
            "i%2",
        ),
        (
            "fill 0; wait 0; for; read (i%2)//2; wait 0; fill 1; end; wait 0",
            "load_shared_relaxed",
            "read (i%2)//2",
            "read (i%2)//2 rows relaxed",
        ),
    ],
)
def test_triton_drops_a_needless_barrier_after_the_rewrite(program, advice, before, after):
    text, rewritten = ring_kernel(program), ring_kernel(program.replace(before, after))
    (remark,) = (each for each in gfxlds.analyze(text).diagnostics if advice in (each.fix or ""))
    assert remark.code == "needless-barrier"
    old, new = (TRITON.ask(each, keep=lines_of) for each in (text, rewritten))
    assert remark.line in old and len(new) == len(old) - 1
    assert gfxlds.verify(rewritten).ok
