"""Workgroup barriers against Triton's, line for line."""

import json

import pytest

import gfxlds
from gfxlds.analysis.membar.membar import place_barriers
from gfxlds.api import apply_passes
from gfxlds.dialects.common import position_of
from gfxlds.passes.pipeline import deciding_passes
from tests.differential.recorded import Recording
from tests.kernels import kernel
from tests.support import CORPUS, ROOT, needs_triton, sweep
from tools import oracle
from tools.generators.barriers import random_barrier_kernel
from tools.generators.pipelines import attention_pipeline, random_pipeline_kernel
from tools.generators.rings import ring_kernel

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


def assert_barriers_agree(text):
    barriers = place_barriers(apply_passes(text, deciding_passes())[0]).all
    assert sorted(position_of(each.op).line for each in barriers) == TRITON.ask(text, keep=lines_of)


@pytest.mark.parametrize("seed", range(sweep(120, 1000)))
def test_a_random_kernel(seed):
    assert_barriers_agree(random_barrier_kernel(seed))


@pytest.mark.parametrize(
    "seed",
    [
        pytest.param(1420, id="a function whose only call folds away"),
        pytest.param(1663, id="stages that use a buffer which a call returns"),
        pytest.param(2341, id="dead code between unrolled stages"),
    ],
)
def test_a_rare_random_kernel(seed):
    assert_barriers_agree(random_barrier_kernel(seed))


@pytest.mark.parametrize("seed", range(sweep(150, 1500)))
def test_a_random_warp_pipeline(seed):
    assert_barriers_agree(random_pipeline_kernel(seed))


@pytest.mark.parametrize("chip", ["gfx950", "gfx942"])
@pytest.mark.parametrize("priorities", [(0, 1, 0, 1), (1, 0, 1, 0)])
@pytest.mark.parametrize("stores", [(), (0,), (1,), (0, 3)])
def test_a_four_stage_attention_pipeline(chip, priorities, stores):
    assert_barriers_agree(attention_pipeline(chip, priorities, stores))


@needs_triton
@pytest.mark.parametrize("chip", ["gfx1250", "gfx950", "gfx942"])
@pytest.mark.parametrize("warps", [1, 2])
def test_the_assembly_of_one_warp_has_no_barrier(chip, warps):
    body = "tt.store %p, %n : !tt.ptr<i32>\nttg.barrier all\ntt.store %p, %n : !tt.ptr<i32>"
    text = kernel("%p: !tt.ptr<i32>, %n: i32", body, chip=chip, warps=warps)
    built = oracle.call("tools.oracle.compiling:instructions", text, "s_barrier(?!_wait)")
    assert sum(row.count for row in gfxlds.analyze(text).barriers) == len(built) == warps - 1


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
