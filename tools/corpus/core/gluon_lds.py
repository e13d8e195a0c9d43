"""Gluon kernels that only move data through LDS."""
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.amd.gfx1250 import PartitionedSharedLayout

from ..common import plain, tile_offsets, write_tile


@gluon.jit
def shader_clock():
    return gl.inline_asm_elementwise("s_get_shader_cycles_u64 $0\ns_wait_kmcnt 0", "=s", [], gl.int64, False, 1)


@gluon.jit
def lds_bandwidth(src, dst, cycles, N: gl.constexpr, SHARED: gl.constexpr):
    """Warp w reads row w with back-to-back 128-bit loads between two clock reads."""
    ROW_PER_WARP: gl.constexpr = gl.BlockedLayout([1, 8], [1, 32], [4, 1], [1, 0])
    where = tile_offsets(0, 0, N, 4, N, ROW_PER_WARP)
    rows = gl.allocate_shared_memory(gl.float16, [4, N], SHARED, gl.load(src + where))
    gl.barrier()
    start = shader_clock()
    data = rows.load(ROW_PER_WARP)
    gl.barrier()
    gl.store(cycles, shader_clock() - start)
    gl.store(dst + where, data)


@gluon.jit
def transpose(src, dst, M, N, B: gl.constexpr, SHARED: gl.constexpr):
    ROWS: gl.constexpr = gl.BlockedLayout([1, 8], [4, 8], [4, 1], [1, 0])
    m0 = gl.program_id(0) * B
    n0 = gl.program_id(1) * B
    tile = gl.allocate_shared_memory(src.dtype.element_ty, [B, B], SHARED)
    tile.store(gl.load(src + tile_offsets(m0, n0, N, B, B, ROWS)))
    write_tile(dst, n0, m0, M, tile.permute([1, 0]).load(ROWS))


@gluon.jit
def memdesc_views(src, shuffled, words, lower, SHARED: gl.constexpr):
    """One 64x128 tile seen three ways: as swapped blocks, as 32-bit words, and its lower half."""
    ROWS: gl.constexpr = gl.BlockedLayout([1, 8], [2, 16], [4, 1], [1, 0])
    WORDS: gl.constexpr = gl.BlockedLayout([1, 4], [2, 16], [4, 1], [1, 0])
    tile = gl.allocate_shared_memory(gl.float16, [64, 128], SHARED, gl.load(src + tile_offsets(0, 0, 128, 64, 128, ROWS)))
    swapped = tile.reshape([4, 16, 8, 16]).permute([0, 2, 1, 3]).reshape([64, 128])
    write_tile(shuffled, 0, 0, 128, swapped.load(ROWS))
    write_tile(words, 0, 0, 64, tile.reinterpret(gl.int32, [64, 64], SHARED).load(WORDS))
    write_tile(lower, 0, 0, 128, tile.slice(32, 32, 0).load(ROWS))


BANDWIDTH = dict(src="*fp16", dst="*fp16", cycles="*i64", N=8192)
W4 = dict(num_warps=4)

CASES = {
    "blog_lds_bandwidth_plain": (lds_bandwidth, dict(BANDWIDTH, SHARED=plain()), W4),
    "blog_lds_bandwidth_partitioned": (lds_bandwidth, dict(
        BANDWIDTH, SHARED=PartitionedSharedLayout(2, 2, 0, plain())), W4),
    "naive_transpose_no_padding": (transpose, dict(src="*fp16", dst="*fp16", B=64, SHARED=plain()), W4),
    "memdesc_views": (memdesc_views, dict(src="*fp16", shuffled="*fp16", words="*i32", lower="*fp16", SHARED=plain()), W4),
}
