"""Attention decode with split-K across a cluster. Read kernel.py first: this splits its loop.

One program is a cluster of SPLITS workgroups. Each attends to its own part of the context, with all
the queries. The tensors gain a first dimension, the split, which the layouts spread over the
workgroups. The workgroups then exchange their results through global memory, and each merges a
share of the output's columns.
"""

from kernel import BLOCK_ROWS, BLOCK_TOKENS, HEAD_SIZE, ROW_SIZE, query_offsets
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.amd import gfx1250
from triton.experimental.gluon.language.amd.gfx1250 import cluster, tdm

# A split may have no tokens. If its maximum were -inf, the softmax would compute inf - inf.
LOWEST = gl.constexpr(-1e30)


@gluon.jit
def decode(
    q,  # these five are as in kernel.py, for a contiguous cache
    k,
    v,
    out,
    lengths,
    accs,  # [KV heads, SPLITS, QUERIES, HEAD_SIZE] in fp32: workspace, like the next two
    peaks,  # [KV heads, SPLITS, QUERIES]
    totals,  # [KV heads, SPLITS, QUERIES]
    capacity,  # a multiple of SPLITS * BLOCK_TOKENS
    scale,
    SPLITS: gl.constexpr,
    QUERIES: gl.constexpr,
    BUFFERS: gl.constexpr,
    MMA: gl.constexpr,
    SHARED: gl.constexpr,
    MERGE: gl.constexpr,
):
    head = gl.program_id(0)
    length = gl.load(lengths + head)
    gl.assume(length > 0)
    blocks = gl.cdiv(length, SPLITS * BLOCK_TOKENS)  # in each split
    k_rows = split_rows(k + head * capacity * HEAD_SIZE, blocks, SPLITS, SHARED)
    v_rows = split_rows(v + head * capacity * HEAD_SIZE, blocks, SPLITS, SHARED)
    RING: gl.constexpr = [BUFFERS, SPLITS, BLOCK_ROWS, ROW_SIZE]
    k_ring = gl.allocate_shared_memory(gl.float8e4nv, RING, SHARED)
    v_ring = gl.allocate_shared_memory(gl.float8e4nv, RING, SHARED)
    for block in gl.static_range(BUFFERS - 1):
        fetch(k_rows, v_rows, k_ring, v_ring, block, blocks)

    # Every split reads the same queries: `0 * splits` only gives the addresses their shape.
    splits, rows, columns = indices(SPLITS, QUERIES, HEAD_SIZE, gl.DotOperandLayout(0, MMA, 16))
    queries = gl.load(q + 0 * splits + (head * QUERIES + rows) * HEAD_SIZE + columns)
    splits, _, in_block = indices(SPLITS, QUERIES, BLOCK_TOKENS, MMA)
    first_tokens = splits * blocks * BLOCK_TOKENS + in_block
    peak = gl.full([SPLITS, QUERIES], LOWEST, gl.float32, gl.SliceLayout(2, MMA))
    total = gl.zeros([SPLITS, QUERIES], gl.float32, gl.SliceLayout(2, MMA))
    acc = gl.zeros([SPLITS, QUERIES, HEAD_SIZE], gl.float32, MMA)
    zeros = gl.zeros([SPLITS, QUERIES, BLOCK_TOKENS], gl.float32, MMA)
    for block in range(blocks):
        fetch(k_rows, v_rows, k_ring, v_ring, block + BUFFERS - 1, blocks)
        tdm.async_wait(2 * (BUFFERS - 1))

        k_slot = k_ring.index(block % BUFFERS).reshape([SPLITS, BLOCK_TOKENS, HEAD_SIZE])
        keys = k_slot.permute([0, 2, 1]).load(gl.DotOperandLayout(1, MMA, 16))
        logits = gfx1250.wmma(queries, keys, zeros)
        tokens = first_tokens + block * BLOCK_TOKENS
        logits = gl.where(tokens < length, logits * scale, float("-inf"))

        new_peak = gl.maximum(peak, gl.max(logits, 2))
        fade = gl.exp2(peak - new_peak)
        peak = new_peak
        weights = gl.exp2(logits - peak[:, :, None] + 8)
        total = total * fade + gl.sum(weights, 2)

        weights = gl.convert_layout(weights.to(gl.float8e4nv), gl.DotOperandLayout(0, MMA, 8))
        v_slot = v_ring.index(block % BUFFERS).reshape([SPLITS, BLOCK_TOKENS, HEAD_SIZE])
        values = v_slot.load(gl.DotOperandLayout(1, MMA, 8))
        acc = gfx1250.wmma(weights, values, acc * fade[:, :, None])
    tdm.async_wait(0)

    # Each WGP has a cache of its own. ".wt" here and ".cv" in `merge` make the accesses bypass it.
    splits, rows, columns = indices(SPLITS, QUERIES, HEAD_SIZE, MMA)
    entries = (head * SPLITS + splits) * QUERIES + rows
    gl.store(accs + entries * HEAD_SIZE + columns, acc, cache_modifier=".wt")
    gl.store(peaks + entries, peak[:, :, None], cache_modifier=".wt")
    gl.store(totals + entries, total[:, :, None], cache_modifier=".wt")

    # The first barrier waits for this workgroup's stores, and the second for the other workgroups.
    gl.barrier()
    cluster.arrive()
    cluster.wait()

    merged = merge(accs, peaks, totals, SPLITS, QUERIES, MERGE)
    gl.store(out + query_offsets(QUERIES, MERGE), merged.to(gl.bfloat16))


@gluon.jit
def merge(accs, peaks, totals, SPLITS: gl.constexpr, QUERIES: gl.constexpr, LAYOUT: gl.constexpr):
    """Combine the splits, as the online softmax combines blocks."""
    rows = gl.arange(0, QUERIES, gl.SliceLayout(1, LAYOUT))[:, None]
    columns = gl.arange(0, HEAD_SIZE, gl.SliceLayout(0, LAYOUT))[None, :]
    peak = gl.full([QUERIES, 1], LOWEST, gl.float32, LAYOUT)
    total = gl.zeros([QUERIES, 1], gl.float32, LAYOUT)
    acc = gl.zeros([QUERIES, HEAD_SIZE], gl.float32, LAYOUT)
    for split in gl.static_range(SPLITS):
        entries = (gl.program_id(0) * SPLITS + split) * QUERIES + rows
        split_acc = gl.load(accs + entries * HEAD_SIZE + columns, cache_modifier=".cv")
        split_peak = gl.load(peaks + entries, cache_modifier=".cv")
        split_total = gl.load(totals + entries, cache_modifier=".cv")

        new_peak = gl.maximum(peak, split_peak)
        fade, split_fade = gl.exp2(peak - new_peak), gl.exp2(split_peak - new_peak)
        peak = new_peak
        total = total * fade + split_total * split_fade
        acc = acc * fade + split_acc * split_fade
    return acc / total


@gluon.jit
def split_rows(cache, blocks, SPLITS: gl.constexpr, SHARED: gl.constexpr):
    """Describe one head's cache as SPLITS equal parts, one after another."""
    rows = blocks * BLOCK_ROWS
    shape, strides = [SPLITS, rows, ROW_SIZE], [rows * ROW_SIZE, ROW_SIZE, 1]
    return tdm.make_tensor_descriptor(cache, shape, strides, [SPLITS, BLOCK_ROWS, ROW_SIZE], SHARED)


@gluon.jit
def fetch(k_rows, v_rows, k_ring, v_ring, block, blocks):
    """Start to copy a block of K and V from each split, into the LDS of that split's workgroup."""
    slot = block % k_ring.shape[0]
    tdm.async_load(k_rows, [0, block * BLOCK_ROWS, 0], k_ring.index(slot), pred=block < blocks)
    tdm.async_load(v_rows, [0, block * BLOCK_ROWS, 0], v_ring.index(slot), pred=block < blocks)


@gluon.jit
def indices(X: gl.constexpr, Y: gl.constexpr, Z: gl.constexpr, LAYOUT: gl.constexpr):
    """Return the indices along each dimension of an [X, Y, Z] tensor, ready to broadcast."""
    x = gl.arange(0, X, gl.SliceLayout(1, gl.SliceLayout(2, LAYOUT)))
    y = gl.arange(0, Y, gl.SliceLayout(0, gl.SliceLayout(2, LAYOUT)))
    z = gl.arange(0, Z, gl.SliceLayout(0, gl.SliceLayout(1, LAYOUT)))
    return x[:, None, None], y[None, :, None], z[None, None, :]


def form(splits):
    """The kernel's arguments and Triton's options, as `gfxlds.compile_kernel` takes them."""
    bits = range(splits.bit_length() - 1)
    by_split, by_column = [[1 << bit, 0, 0] for bit in bits], [[0, 1 << bit] for bit in bits]
    arguments = {
        **dict.fromkeys(["q", "k", "v"], "*fp8e4nv"),
        **dict.fromkeys(["accs", "peaks", "totals"], "*fp32"),
        "out": "*bf16",
        "lengths": "*i32",
        "scale": "fp32",
        "SPLITS": splits,
        "QUERIES": 32,
        "BUFFERS": 3,
        "MMA": gl.amd.AMDWMMALayout(3, True, [[0, 1, 0]], [], [16, 16, 128], by_split, rank=3),
        "SHARED": gl.PaddedSharedLayout.with_identity_for(
            [[ROW_SIZE.value, 16]], [splits, BLOCK_ROWS.value, ROW_SIZE.value], [2, 1, 0], by_split
        ),
        "MERGE": gl.BlockedLayout([1, 4], [4, 8], [2, 1], [1, 0], by_column),
    }
    return arguments, {"num_warps": 2, "num_ctas": splits}


FORMS = {"split_k": form(splits=4)}
