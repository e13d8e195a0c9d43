"""Gluon kernels in which each lane names its own LDS or global address."""

from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.amd import gfx1250 as hw
from triton.experimental.gluon.language.amd.gfx1250 import async_copy, mbarrier

from ..common import WARPS_2X2, padded, plain, tile_offsets, wmma, write_tile

ROWS = gl.constexpr(gl.BlockedLayout([1, 4], [4, 8], [4, 1], [1, 0]))


@gluon.jit
def round_trip(src, dst, rows, LAYOUT: gl.constexpr):
    """Rows past `rows` arrive as -1; the last column block is never written back."""
    where = tile_offsets(0, 0, 64, 32, 64, ROWS)
    block = gl.allocate_shared_memory(gl.float32, [32, 64], LAYOUT)
    row = gl.arange(0, 32, gl.SliceLayout(1, ROWS))[:, None]
    async_copy.global_to_shared(block, src + where, mask=row < rows, other=-1.0)
    async_copy.commit_group()
    async_copy.wait_group(0)
    column = gl.arange(0, 64, gl.SliceLayout(0, ROWS))[None, :]
    async_copy.shared_to_global(dst + where, block, mask=column < 48)
    async_copy.commit_group()
    async_copy.wait_group(0)


@gluon.jit
def copy_with_barrier(src, dst, phases, LAYOUT: gl.constexpr):
    where = tile_offsets(0, 0, 64, 32, 64, ROWS)
    block = gl.allocate_shared_memory(gl.float32, [32, 64], LAYOUT)
    arrived = gl.allocate_shared_memory(gl.int64, [1], mbarrier.MBarrierLayout())
    mbarrier.init(arrived, 128)
    async_copy.global_to_shared(block, src + where)
    async_copy.mbarrier_arrive(arrived)
    mbarrier.wait(arrived, 0)
    gl.store(dst + where, block.load(ROWS))
    gl.store(phases, mbarrier.arrive(arrived))
    mbarrier.wait(arrived, 1)


@gluon.jit
def permute(src, index, gathered, scattered, LAYOUT: gl.constexpr):
    """Each column of `index` is a permutation of the rows."""
    where = tile_offsets(0, 0, 64, 32, 64, ROWS)
    data, rows = gl.load(src + where), gl.load(index + where)
    table = gl.allocate_shared_memory(data.dtype, [32, 64], LAYOUT, data)
    gl.store(gathered + where, table.gather(rows, 0))
    table.scatter(data, rows, 0)
    gl.store(scattered + where, table.load(ROWS))


@gluon.jit
def bin_statistics(bins, weights, sums, peaks, count, FLAT: gl.constexpr):
    LINE: gl.constexpr = gl.BlockedLayout([1], [32], [4], [0])
    i, slot = gl.arange(0, 512, LINE), gl.arange(0, 128, LINE)
    mine = gl.load(bins + i)
    total = gl.allocate_shared_memory(gl.float32, [128], FLAT, gl.zeros([128], gl.float32, LINE))
    last = gl.allocate_shared_memory(gl.int32, [128], FLAT, gl.full([128], -1, gl.int32, LINE))
    total.atomic_scatter_add(gl.load(weights + i), mine, 0, mask=i < count)
    last.atomic_scatter_max(i, mine, 0)
    gl.store(sums + slot, total.load(LINE))
    gl.store(peaks + slot, last.load(LINE))


@gluon.jit
def fp4_repacked(
    a, b, c, MMA: gl.constexpr, PACKED: gl.constexpr, SA: gl.constexpr, SB: gl.constexpr
):
    """A (64x128) is packed along M and B (128x64) along N; the loads repack them along K."""
    BYTES: gl.constexpr = gl.BlockedLayout([1, 16], [16, 2], [4, 1], [1, 0])
    a_bytes = gl.load(a + tile_offsets(0, 0, 128, 32, 128, BYTES))
    b_bytes = gl.load(b + tile_offsets(0, 0, 32, 128, 32, BYTES))
    a_tile = gl.allocate_shared_memory(gl.uint8, [32, 128], SA, a_bytes)
    b_tile = gl.allocate_shared_memory(gl.uint8, [128, 32], SB, b_bytes)
    lhs = hw.load_shared_fp4_repacked(a_tile, gl.DotOperandLayout(0, PACKED, 16))
    rhs = hw.load_shared_fp4_repacked(b_tile, gl.DotOperandLayout(1, PACKED, 16))
    acc = gl.zeros([64, 64], gl.float32, MMA)
    write_tile(c, 0, 0, 64, hw.wmma_scaled(lhs, None, "e2m1", rhs, None, "e2m1", acc))


W4 = dict(num_warps=4)
SINGLE = dict(src="*fp32", dst="*fp32")
SHUFFLE = dict(src="*fp16", index="*i32", gathered="*fp16", scattered="*fp16")

CASES = {
    "async_copy_round_trip": (
        round_trip,
        dict(SINGLE, rows="i32?", LAYOUT=padded(64, 4, [32, 64])),
        W4,
    ),
    "async_copy_mbarrier": (
        copy_with_barrier,
        dict(SINGLE, phases="*i32", LAYOUT=gl.SwizzledSharedLayout(4, 1, 8, [1, 0])),
        W4,
    ),
    "lds_gather_scatter": (permute, dict(SHUFFLE, LAYOUT=padded(64, 4, [32, 64])), W4),
    "lds_atomics": (
        bin_statistics,
        dict(
            bins="*i32", weights="*fp32", sums="*fp32", peaks="*i32", count="i32?", FLAT=plain([0])
        ),
        W4,
    ),
    "fp4_repacked_load": (
        fp4_repacked,
        dict(
            a="*u8",
            b="*u8",
            c="*fp32",
            MMA=wmma(WARPS_2X2, k=128),
            PACKED=wmma(WARPS_2X2, k=64),
            SA=plain([0, 1]),
            SB=plain(),
        ),
        W4,
    ),
}
