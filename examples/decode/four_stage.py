"""Attention decode with a four-stage schedule. Read kernel.py first: this reorders its loop.

There, each step waits for the one before it, so the matrix and vector units take turns. Here an
iteration works on several blocks at once, and each WMMA has half of another block's softmax beside
it. With three buffers, iteration i does this:

                  WMMA        softmax        LDS load   TDM copy
    first half    QK[i + 1]   finish[i]      V[i]       K[i + 4]
    second half   PV[i]       start[i + 1]   K[i + 2]   V[i + 3]

QK multiplies the queries by a block's keys, and PV multiplies its weights by its values.
"""

from kernel import BLOCK_ROWS, BLOCK_TOKENS, HEAD_SIZE, ROW_SIZE, cache_rows, form, query_offsets
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.amd import gfx1250
from triton.experimental.gluon.language.amd.gfx1250 import tdm


@gluon.jit
def decode(
    q,  # the arguments are those of kernel.py, for a contiguous cache
    k,
    v,
    out,
    lengths,
    capacity,
    scale,
    QUERIES: gl.constexpr,
    BUFFERS: gl.constexpr,
    MMA: gl.constexpr,
    SHARED: gl.constexpr,
):
    length = gl.load(lengths + gl.program_id(0))
    gl.assume(length > 0)
    last_block = (length - 1) // BLOCK_TOKENS
    first_row = gl.program_id(0) * (capacity // BLOCK_TOKENS) * BLOCK_ROWS
    k_rows = cache_rows(k, capacity, SHARED)
    v_rows = cache_rows(v, capacity, SHARED)
    k_ring = gl.allocate_shared_memory(gl.float8e4nv, [BUFFERS, BLOCK_ROWS, ROW_SIZE], SHARED)
    v_ring = gl.allocate_shared_memory(gl.float8e4nv, [BUFFERS, BLOCK_ROWS, ROW_SIZE], SHARED)

    # Copies start, and so finish, in the order K[0], K[1], V[0], K[2], V[1], and so on.
    # A wait's count is the number of copies that were started after the one that it needs.
    LATER_COPIES: gl.constexpr = 2 * (BUFFERS - 1)
    fetch(k_rows, k_ring, 0, first_row, last_block)
    for block in gl.static_range(BUFFERS - 1):
        fetch(k_rows, k_ring, block + 1, first_row, last_block)
        fetch(v_rows, v_ring, block, first_row, last_block)

    queries = gl.load(q + query_offsets(QUERIES, gl.DotOperandLayout(0, MMA, 16)))
    peak = gl.full([QUERIES], float("-inf"), gl.float32, gl.SliceLayout(1, MMA))
    total = gl.zeros([QUERIES], gl.float32, gl.SliceLayout(1, MMA))
    acc = gl.zeros([QUERIES, HEAD_SIZE], gl.float32, MMA)
    zeros = gl.zeros([QUERIES, BLOCK_TOKENS], gl.float32, MMA)

    # Fill the pipeline. This is iteration -1, without the steps that belong to block -1.
    tdm.async_wait(LATER_COPIES)
    logits = gfx1250.wmma(queries, load_keys(k_ring, 0, MMA), zeros)
    fetch(k_rows, k_ring, BUFFERS, first_row, last_block)
    weights, fade, peak = start_softmax(logits, peak, 0, length, scale, MMA)
    tdm.async_wait(LATER_COPIES)
    keys = load_keys(k_ring, 1, MMA)
    fetch(v_rows, v_ring, BUFFERS - 1, first_row, last_block)

    for block in range(last_block):
        logits = gfx1250.wmma(queries, keys, zeros)
        rounded, total, acc = finish_softmax(weights, fade, total, acc, MMA)
        tdm.async_wait(LATER_COPIES)
        values = load_values(v_ring, block, MMA)
        # Each copy refills the slot that the previous half loaded into registers.
        fetch(k_rows, k_ring, block + 1 + BUFFERS, first_row, last_block)

        acc = gfx1250.wmma(rounded, values, acc)
        weights, fade, peak = start_softmax(logits, peak, block + 1, length, scale, MMA)
        tdm.async_wait(LATER_COPIES)
        # In the last iteration this block is past the end. It was not copied, and is not used.
        keys = load_keys(k_ring, block + 2, MMA)
        fetch(v_rows, v_ring, block + BUFFERS, first_row, last_block)

    # Drain the pipeline: the last block still lacks half of its softmax, and PV.
    rounded, total, acc = finish_softmax(weights, fade, total, acc, MMA)
    tdm.async_wait(0)
    acc = gfx1250.wmma(rounded, load_values(v_ring, last_block, MMA), acc)
    gl.store(out + query_offsets(QUERIES, MMA), (acc / total[:, None]).to(gl.bfloat16))


@gluon.jit
def fetch(rows, ring, block, first_row, last_block):
    """Start to copy a block of K or V. One past the end moves nothing, but the waits count it."""
    slot = ring.index(block % ring.shape[0])
    tdm.async_load(rows, [first_row + block * BLOCK_ROWS, 0], slot, pred=block <= last_block)


@gluon.jit
def load_keys(ring, block, MMA: gl.constexpr):
    slot = ring.index(block % ring.shape[0]).reshape([BLOCK_TOKENS, HEAD_SIZE])
    return slot.permute([1, 0]).load(gl.DotOperandLayout(1, MMA, 16))


@gluon.jit
def load_values(ring, block, MMA: gl.constexpr):
    slot = ring.index(block % ring.shape[0]).reshape([BLOCK_TOKENS, HEAD_SIZE])
    return slot.load(gl.DotOperandLayout(1, MMA, 8))


@gluon.jit
def start_softmax(logits, peak, block, length, scale, MMA: gl.constexpr):
    """Return a block's weights, the factor by which earlier sums fade, and the new maximum."""
    tokens = block * BLOCK_TOKENS + gl.arange(0, BLOCK_TOKENS, gl.SliceLayout(0, MMA))
    logits = gl.where(tokens[None, :] < length, logits * scale, float("-inf"))
    new_peak = gl.maximum(peak, gl.max(logits, 1))
    return gl.exp2(logits - new_peak[:, None] + 8), gl.exp2(peak - new_peak), new_peak


@gluon.jit
def finish_softmax(weights, fade, total, acc, MMA: gl.constexpr):
    """Return the weights in fp8, their running total, and the faded accumulator."""
    rounded = gl.convert_layout(weights.to(gl.float8e4nv), gl.DotOperandLayout(0, MMA, 8))
    return rounded, total * fade + gl.sum(weights, 1), acc * fade[:, None]


def four_stage_form(buffers):
    arguments, options = form(buffers)
    del arguments["page_table"]
    return arguments, options


FORMS = {"four_stage": four_stage_form(buffers=3)}
