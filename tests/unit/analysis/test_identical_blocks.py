"""Triton merges the identical arms of an `if`, which then share one scratch buffer and barrier."""

import gfxlds
from gfxlds.analysis.triton.cfg import simplify
from tests.kernels import kernel
from tests.support import needs_triton
from tools import oracle

COLUMNS = (
    "#columns = #ttg.blocked<{sizePerThread = [1, 1], threadsPerWarp = [8, 4], "
    "warpsPerCTA = [1, 4], order = [0, 1]}>\n"
)
TRANSPOSING_STORES = COLUMNS + kernel(
    "%flag: i1, %a: [32x32xf32], %b: [32x32xf32], %out: tensor<32x32x!tt.ptr<f32>, #columns>",
    """\
scf.if %flag {
%x = ttg.convert_layout %a : [32x32xf32] -> tensor<32x32xf32, #columns>
tt.store %out, %x : tensor<32x32x!tt.ptr<f32>, #columns>
} else {
%y = ttg.convert_layout %b : [32x32xf32] -> tensor<32x32xf32, #columns>
tt.store %out, %y : tensor<32x32x!tt.ptr<f32>, #columns>
}""",
)
TRITONS_BARRIERS = 1


def barrier_count():
    return sum(row.count for row in gfxlds.analyze(TRANSPOSING_STORES).barriers)


def test_the_arms_share_their_barriers():
    assert barrier_count() == TRITONS_BARRIERS


def test_unmerged_arms_would_have_twice_as_many(monkeypatch):
    monkeypatch.setattr(simplify, "merge_identical_blocks", lambda region, uses: False)
    assert barrier_count() == 2 * TRITONS_BARRIERS


@needs_triton
def test_the_expected_count_is_tritons():
    rows = oracle.ask(TRANSPOSING_STORES)["barriers"]
    assert sum(row["count"] for row in rows) == TRITONS_BARRIERS
