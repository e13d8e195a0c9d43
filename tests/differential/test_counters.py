"""Instruction counts against a published counter, and against the code that Triton builds."""

import pytest

import gfxlds
from tests.differential.recorded import Recording

TRITON = Recording("counters")

GEMM = """
import triton
import triton.language as tl

@triton.jit
def kernel(a: "*{element}", b: "*{element}", c: "*fp32"):
    left = tl.make_tensor_descriptor(a, [{m}, 1024], [1024, 1], [{m}, 64])
    right = tl.make_tensor_descriptor(b, [1024, {n}], [{n}, 1], [64, {n}])
    total = tl.zeros([{m}, {n}], tl.float32)
    for k in range(0, 1024, 64):
        total = tl.dot(left.load([0, k]), right.load([k, 0]), total)
    tl.store(c + tl.arange(0, {m})[:, None] * {n} + tl.arange(0, {n})[None, :], total)
"""
LAUNCHES = [(1, 16, 32), (1, 16, 64), (2, 32, 32), (4, 64, 64), (8, 128, 128)]
SQ_INSTS_LDS = {"fp16": [192, 320, 384, 1024, 3072], "fp8e4nv": [160, 288, 256, 768, 2048]}
"""From Triton's pull request 9741, for one workgroup of each launch."""


def without_locations(answer):
    return gfxlds.print_module(gfxlds.parse(answer["ttgir"]), locations=False)


@pytest.mark.parametrize("element", SQ_INSTS_LDS)
@pytest.mark.parametrize("column", range(len(LAUNCHES)))
def test_the_published_counts_of_a_descriptor_gemm(element, column):
    warps, m, n = LAUNCHES[column]
    source, options = GEMM.format(element=element, m=m, n=n), {"num_warps": warps}
    ask = ("tools.oracle.compiling:from_source", source, options)
    report = gfxlds.analyze(TRITON.call(*ask, keep=without_locations))
    assert report.ds_instructions.likely == SQ_INSTS_LDS[element][column]
    assert not any(row.bank_conflict for row in report.accesses)


def test_the_oracle_reads_a_type_alias():
    text = """
#flat = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>
!line = !ttg.memdesc<96x64xf32, #flat, #ttg.shared_memory, mutable>
!again = !line
module attributes {"ttg.num-ctas" = 1 : i32, "ttg.num-warps" = 4 : i32, ttg.target = "hip:gfx1250", "ttg.threads-per-warp" = 32 : i32} {
  tt.func public @f() {
    %ring = ttg.local_alloc : () -> !line
    %other = ttg.local_alloc : () -> !again
    ttg.local_dealloc %ring : !line
    ttg.local_dealloc %other : !again
    tt.return
  }
}"""  # noqa: E501
    buffers = TRITON.ask(text, allocate_only=True)["buffers"]
    assert [each["bytes"] for each in buffers] == [96 * 64 * 4] * 2
