"""Gluon kernels for gfx950 and gfx942 that the corpus lacks, right and wrong, built by Triton."""

import numpy as np
import pytest

import gfxlds
from tests.differential.recorded import Recording
from tools.references.matmul import fp4

TRITON = Recording("cdna_kernels")

HEAD = """
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.amd import cdna3, cdna4
from triton.experimental.gluon.language.amd.cdna4 import async_copy

@gluon.jit
def grid(ROWS: gl.constexpr, COLS: gl.constexpr, LAYOUT: gl.constexpr):
    rows = gl.arange(0, ROWS, gl.SliceLayout(1, LAYOUT))
    return rows[:, None] * COLS + gl.arange(0, COLS, gl.SliceLayout(0, LAYOUT))[None, :]
"""


def built(chip, source, **options):
    def plain(answer):
        return gfxlds.print_module(gfxlds.parse(answer["ttgir"]), locations=False)

    options |= {"target": chip}
    return TRITON.call("tools.oracle.compiling:from_source", HEAD + source, options, keep=plain)


MASKED = """
@gluon.jit
def kernel(x: "*fp32", y: "*fp32", n):
    COPY: gl.constexpr = gl.BlockedLayout([1, {run}], [2 * {run}, 32 // {run}], [4, 1], [1, 0])
    BACK: gl.constexpr = gl.BlockedLayout([1, 1], [64, 1], [1, 4], [0, 1])
    tile = gl.allocate_shared_memory(gl.float32, [64, 32], gl.SwizzledSharedLayout(4, 1, 8, [1, 0]))
    tile.store(gl.full([64, 32], 5.0, gl.float32, BACK))
    at = grid(64, 32, COPY)
    async_copy.{load}
    async_copy.commit_group()
    async_copy.wait_group(0)
    gl.store(y + grid(64, 32, BACK), tile.load(BACK))
"""


@pytest.mark.parametrize(("chip", "run"), [("gfx950", 4), ("gfx942", 1)])
@pytest.mark.parametrize(
    ("load", "rest"),
    [
        ("buffer_load_to_shared(tile, x, at, at < n)", 0),
        ("buffer_load_to_shared(tile, x, at, at < n, 3.0)", 3),
        ("global_load_to_shared(tile, x + at, at < n)", 5),
        ("global_load_to_shared(tile, x + at, at < n, 3.0)", 3),
    ],
)
def test_a_masked_load_into_a_swizzled_buffer(chip, run, load, rest):
    """The mask ends within a row, so it must be traded along with the pointers."""
    text = built(chip, MASKED.format(run=run, load=load))
    x, y = np.arange(100, 1204, dtype=np.float32), np.zeros(2048, np.float32)
    gfxlds.run(text, 1, [x, y, len(x)])
    assert y.tolist() == [*x, *[rest] * (2048 - len(x))]
    verdict = gfxlds.verify(text)
    assert verdict.ok and verdict.complete


RING = """
@gluon.jit(do_not_specialize=["steps"])
def kernel(x: "*fp32", y: "*fp32", steps: "i32"):
    COPY: gl.constexpr = gl.BlockedLayout([1, 1], [1, 64], [4, 1], [1, 0])
    BACK: gl.constexpr = gl.BlockedLayout([1, 1], [16, 4], [1, 4], [0, 1])
    ring = gl.allocate_shared_memory(gl.float32, [3, 16, 64], gl.SwizzledSharedLayout(1, 1, 1, [1, 0]))
    at = grid(16, 64, COPY)
    for first in gl.static_range(2):
        async_copy.buffer_load_to_shared(ring.index(first), x + first * 1024, at)
        async_copy.commit_group()
    total = gl.zeros([16, 64], gl.float32, BACK)
    for step in range(steps):
        async_copy.buffer_load_to_shared(ring.index((step + 2) % 3), x + (step + 2) * 1024, at)
        async_copy.commit_group()
        async_copy.wait_group(2)
        total += ring.index(step % 3).load(BACK)
    async_copy.wait_group(0)
    gl.store(y + grid(16, 64, BACK), total)
"""  # noqa: E501
_COMMIT = "        async_copy.commit_group()\n"


def summed(text):
    x, y = np.arange(9 * 1024, dtype=np.float32).reshape(9, -1), np.zeros(1024, np.float32)
    gfxlds.run(text, 1, [x, y, 7])
    return (y == x[:7].sum(0)).all()


@pytest.mark.parametrize("chip", ["gfx950", "gfx942"])
def test_a_ring_of_direct_loads(chip):
    text = built(chip, RING)
    assert gfxlds.verify(text).ok and summed(text)


@pytest.mark.parametrize("chip", ["gfx950", "gfx942"])
@pytest.mark.parametrize(
    ("right", "wrong", "fix"),
    [
        ("wait_group(2)", "wait_group(3)", "to `async_copy.wait_group(2)`"),
        (
            f"{_COMMIT}        async_copy.wait_group(2)",
            "        async_copy.wait_group(0)",
            "commit",
        ),
        ("ring.index((step + 2) % 3)", "ring.index((step + 1) % 3)", "change the slot"),
    ],
    ids=["lax wait", "no commit", "wrong slot"],
)
def test_a_ring_with_a_race(chip, right, wrong, fix):
    text = built(chip, RING.replace(right, wrong))
    failures = gfxlds.verify(text).failures
    assert {each.code for each in failures} == {"lds-copy-not-awaited"}
    assert any(fix in each.fix for each in failures)
    with pytest.raises(gfxlds.KernelFault, match="lds-copy-not-awaited"):
        summed(text)


REPACKED = """
@gluon.jit
def kernel(a: "*u8", b: "*u8", c: "*fp32"):
    COPY: gl.constexpr = gl.BlockedLayout([1, 8], [16, 4], [4, 1], [1, 0])
    MFMA: gl.constexpr = gl.amd.AMDMFMALayout(4, {shape}, True, [2, 2])
    LHS: gl.constexpr = gl.DotOperandLayout(0, MFMA, 16)
    RHS: gl.constexpr = gl.DotOperandLayout(1, MFMA, 16)
    ROWS: gl.constexpr = gl.SwizzledSharedLayout(1, 1, 1, [1, 0])
    right = gl.allocate_shared_memory(gl.uint8, [128, 32], ROWS, gl.load(b + grid(128, 32, COPY)))
    product = cdna4.mfma_scaled(
        gl.load(a + grid(64, 64, LHS)), None, "e2m1",
        cdna4.load_shared_fp4_repacked(right, RHS), None, "e2m1", gl.zeros([64, 64], gl.float32, MFMA))
    gl.store(c + grid(64, 64, MFMA), product)
"""  # noqa: E501


@pytest.mark.parametrize("shape", [[16, 16, 128], [32, 32, 64]])
def test_four_bit_numbers_are_transposed(shape):
    text, rng = built("gfx950", REPACKED.format(shape=shape)), np.random.default_rng(0)
    (a, a_bytes), (b, b_bytes) = fp4(rng, (64, 128), 1), fp4(rng, (128, 64), 1)
    totals = gfxlds.run(text, 1, [a_bytes, b_bytes, c := np.zeros((64, 64), np.float32)])
    assert "ds_read_b64_tr_b4" in totals.instructions
    assert (c == a @ b).all() and gfxlds.verify(text).complete


STAGES = """
@gluon.jit
def kernel(x: "*fp32", y: "*fp32", steps):
    OWN: gl.constexpr = gl.BlockedLayout([1, 1], [1, 64], [8, 1], [1, 0])
    ACROSS: gl.constexpr = gl.BlockedLayout([1, 1], [8, 8], [1, 8], [0, 1])
    tile = gl.allocate_shared_memory(gl.float32, [8, 64], gl.SwizzledSharedLayout(1, 1, 1, [1, 0]))
    total = gl.zeros([8, 64], gl.float32, {layout})
    for step in range(steps):
        with gl.amd.warp_pipeline_stage("store"):
            tile.store(gl.load(x + step * 512 + grid(8, 64, OWN)))
        with gl.amd.warp_pipeline_stage("load"):
            total += tile.load({layout})
    gl.store(y + grid(8, 64, {layout}), total)
"""


@pytest.mark.parametrize("chip", ["gfx950", "gfx942"])
def test_the_halves_of_a_warp_pipeline_must_not_share_bytes(chip):
    own, shared = (built(chip, STAGES.format(layout=n), num_warps=8) for n in ("OWN", "ACROSS"))
    x, y = np.arange(16 * 512, dtype=np.float32).reshape(16, -1), np.zeros(512, np.float32)
    gfxlds.run(own, 1, [x, y, 16])
    assert (y == x.sum(0)).all() and gfxlds.verify(own).ok
    assert {each.code for each in gfxlds.verify(shared).failures} == {"lds-race"}
    with pytest.raises(gfxlds.KernelFault, match="lds-race"):
        gfxlds.run(shared, 1, [x, y, 16])
