"""Gluon kernels for each form of the tensor data mover."""

from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.amd.gfx1250 import cluster, mbarrier, tdm

from ..common import padded, plain, tile_offsets, write_tile

ROWS = gl.constexpr(gl.BlockedLayout([1, 8], [4, 8], [4, 1], [1, 0]))


@gluon.jit
def move_block(src, dst, offsets, SHAPE, STRIDES, BLOCK, LAYOUT: gl.constexpr):
    block = gl.allocate_shared_memory(src.dtype.element_ty, BLOCK, LAYOUT)
    tdm.async_load(tdm.make_tensor_descriptor(src, SHAPE, STRIDES, BLOCK, LAYOUT), offsets, block)
    tdm.async_wait(0)
    tdm.async_store(tdm.make_tensor_descriptor(dst, SHAPE, STRIDES, BLOCK, LAYOUT), offsets, block)
    tdm.async_wait(0)


@gluon.jit
def every_rank(
    src, dst, at, L1: gl.constexpr, L3: gl.constexpr, L4: gl.constexpr, L5: gl.constexpr
):
    """Copies a block that overhangs its tensor, for tensors of rank 1, 3, 4 and 5."""
    move_block(src, dst, [at], [200], [1], [256], L1)
    move_block(src, dst + 4096, [at, 0, 0], [5, 6, 24], [144, 24, 1], [4, 8, 32], L3)
    move_block(src, dst + 8192, [0, at, 0, 0], [2, 5, 3, 16], [240, 48, 16, 1], [2, 4, 4, 16], L4)
    move_block(
        src,
        dst + 12288,
        [1, 0, at, 0, 0],
        [3, 2, 3, 4, 8],
        [192, 96, 32, 8, 1],
        [2, 2, 2, 4, 8],
        L5,
    )


@gluon.jit
def move_rows(src, dst, sources, targets, rows, column, N: gl.constexpr, LAYOUT: gl.constexpr):
    """Gathers N rows of 64 columns from a [rows, 128] tensor and scatters them to another."""
    EVERY_LANE: gl.constexpr = gl.SliceLayout(0, gl.BlockedLayout([1, 8], [32, 1], [1, 4], [1, 0]))
    i = gl.arange(0, N, EVERY_LANE)
    block = gl.allocate_shared_memory(src.dtype.element_ty, [N, 64], LAYOUT)
    origin = tdm.make_tensor_descriptor(src, [rows, 128], [128, 1], [N, 64], LAYOUT)
    origin = tdm.update_tensor_descriptor(origin, add_offsets=[0, column], pred=True)
    tdm.async_gather(origin, gl.load(sources + i), block)
    tdm.async_wait(0)
    target = tdm.make_tensor_descriptor(dst, [rows, 128], [128, 1], [N, 64], LAYOUT)
    tdm.async_scatter(target, gl.load(targets + i), block)
    tdm.async_wait(0)


@gluon.jit
def fused_sum(a, b, out, steps, LAYOUT: gl.constexpr):
    """Sums a * b over blocks of rows. The descriptors advance in the loop."""
    a_src = tdm.make_tensor_descriptor(a, [steps * 32, 64], [64, 1], [32, 64], LAYOUT)
    b_src = tdm.make_tensor_descriptor(b, [steps * 32, 64], [64, 1], [32, 64], LAYOUT)
    a_tile = gl.allocate_shared_memory(gl.float16, [32, 64], LAYOUT)
    b_tile = gl.allocate_shared_memory(gl.float16, [32, 64], LAYOUT)
    total = gl.zeros([32, 64], gl.float32, ROWS)
    for step in range(steps):
        tdm.async_load_fused([(a_src, a_tile, 0b0011), (b_src, b_tile, 0b1100)])
        tdm.prefetch(a_src, [32, 0], pred=step + 1 < steps)
        a_src = tdm.update_tensor_descriptor(a_src, add_offsets=[32, 0])
        b_src = tdm.update_tensor_descriptor(b_src, add_offsets=[32, 0])
        tdm.async_wait(0)
        total += a_tile.load(ROWS).to(gl.float32) * b_tile.load(ROWS).to(gl.float32)
    write_tile(out, 0, 0, 64, total)


@gluon.jit
def ping_pong(src, out, steps):
    """Sums blocks of rows through two buffers that swap roles as loop-carried values."""
    front = gl.allocate_shared_memory(src.dtype, [32, 64], src.layout)
    back = gl.allocate_shared_memory(src.dtype, [32, 64], src.layout)
    tdm.async_load(src, [0, 0], front, warp_used_hint=0b0101)
    total = gl.zeros([32, 64], gl.float32, ROWS)
    for step in range(steps):
        tdm.async_load(src, [(step + 1) * 32, 0], back)
        tdm.async_wait(1)
        total += front.load(ROWS)
        front, back = back, front
    tdm.async_wait(0)
    write_tile(out, 0, 0, 64, total)


@gluon.jit
def signalled(src, dst, steps, LAYOUT: gl.constexpr):
    """Doubles blocks of rows. An mbarrier, not a wait count, says when each has arrived."""
    origin = tdm.make_tensor_descriptor(src, [steps * 32, 64], [64, 1], [32, 64], LAYOUT)
    block = gl.allocate_shared_memory(gl.float16, [32, 64], LAYOUT)
    arrived = gl.allocate_shared_memory(gl.int64, [1], mbarrier.MBarrierLayout())
    mbarrier.init(arrived, 4)
    for step in range(steps):
        tdm.async_load(origin, [step * 32, 0], block, mbarrier=arrived)
        mbarrier.wait(arrived, step % 2)
        write_tile(dst, step * 32, 0, 64, block.load(ROWS) * 2)


@gluon.jit
def cluster_bias(x, bias, y, SPLIT: gl.constexpr, SHARED: gl.constexpr):
    """Four workgroups: each holds a quarter of x, and pairs of them share half of the bias."""
    QUARTERS: gl.constexpr = gl.BlockedLayout([1, 8], [4, 8], [4, 1], [1, 0], [[1, 0], [0, 1]])
    HALVES: gl.constexpr = gl.BlockedLayout([1, 8], [4, 8], [4, 1], [1, 0], [[0, 0], [0, 1]])
    x_tile = gl.allocate_shared_memory(gl.float16, [64, 128], SPLIT)
    bias_tile = gl.allocate_shared_memory(gl.float16, [16, 128], SHARED)
    cluster.arrive()
    cluster.wait()
    x_src = tdm.make_tensor_descriptor(x, [64, 128], [128, 1], [64, 128], SPLIT)
    bias_src = tdm.make_tensor_descriptor(bias, [16, 128], [128, 1], [16, 128], SHARED)
    tdm.async_load(x_src, [0, 0], x_tile)
    tdm.async_load(bias_src, [0, 0], bias_tile)
    tdm.async_wait(0)
    gl.store(y + tile_offsets(0, 0, 128, 64, 128, QUARTERS), x_tile.load(QUARTERS) + 1)
    gl.store(y + tile_offsets(64, 0, 128, 16, 128, HALVES), bias_tile.load(HALVES) + 2)


def row_major(rank):
    return plain(range(rank - 1, -1, -1))


W4 = dict(num_warps=4)
HALF = dict(src="*fp16", dst="*fp16")
ROW_MOVE = dict(HALF, rows="i32?", LAYOUT=plain())
TILE = padded(64, 8, [32, 64])

CASES = {
    "tdm_every_rank": (
        every_rank,
        dict(src="*fp32", dst="*fp32", at="i32?", **{f"L{n}": row_major(n) for n in (1, 3, 4, 5)}),
        W4,
    ),
    "tdm_gather_scatter_i32": (move_rows, dict(ROW_MOVE, sources="*i32", targets="*i32", N=64), W4),
    "tdm_gather_scatter_i16": (move_rows, dict(ROW_MOVE, sources="*i16", targets="*i16", N=16), W4),
    "tdm_fused_prefetch": (
        fused_sum,
        dict(a="*fp16", b="*fp16", out="*fp32", steps="i32?", LAYOUT=TILE),
        W4,
    ),
    "tdm_ping_pong_host_descriptor": (
        ping_pong,
        dict(src=f"tensordesc<fp32[32,64],{TILE!r}>", out="*fp32", steps="i32?"),
        W4,
    ),
    "tdm_mbarrier": (signalled, dict(HALF, steps="i32?", LAYOUT=TILE), W4),
    "tdm_cluster_of_four": (
        cluster_bias,
        dict(
            x="*fp16",
            bias="*fp16",
            y="*fp16",
            SPLIT=padded(64, 8, [64, 128], cga=[[1, 0], [0, 1]]),
            SHARED=padded(64, 8, [16, 128], cga=[[0, 0], [0, 1]]),
        ),
        dict(W4, num_ctas=4),
    ),
}
