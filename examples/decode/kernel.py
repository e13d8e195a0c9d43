"""Attention decode in Gluon, with an fp8 KV cache.

One program serves the query heads that share a KV head: a row of Q each. The cache is read two
tokens to a row, so that TDM moves 256 contiguous bytes at a time. Its unused tokens must be finite.
"""

from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.amd import gfx1250
from triton.experimental.gluon.language.amd.gfx1250 import cluster, tdm

HEAD_SIZE = gl.constexpr(128)
BLOCK_TOKENS = gl.constexpr(128)
PAGE_TOKENS = gl.constexpr(16)
ROW_TOKENS = gl.constexpr(2)
ROW_SIZE = gl.constexpr(ROW_TOKENS * HEAD_SIZE)
BLOCK_ROWS = gl.constexpr(BLOCK_TOKENS // ROW_TOKENS)


@gluon.jit
def decode(
    q,  # [KV heads, QUERIES, HEAD_SIZE]
    k,  # [KV heads, capacity, HEAD_SIZE]; if paged, the same bytes are one pool of pages
    v,
    out,  # as q, in bf16
    lengths,  # [KV heads]: the tokens in use, at least 1
    page_table,  # [KV heads, capacity / PAGE_TOKENS], or None for a contiguous cache
    capacity,
    scale,  # of the logits, times log2(e)
    QUERIES: gl.constexpr,
    BUFFERS: gl.constexpr,
    MMA: gl.constexpr,
    SHARED: gl.constexpr,
):
    head = gl.program_id(0)
    length = gl.load(lengths + head)
    k_rows = cache_rows(k, capacity, SHARED)
    v_rows = cache_rows(v, capacity, SHARED)
    k_ring = gl.allocate_shared_memory(gl.float8e4nv, [BUFFERS, BLOCK_ROWS, ROW_SIZE], SHARED)
    v_ring = gl.allocate_shared_memory(gl.float8e4nv, [BUFFERS, BLOCK_ROWS, ROW_SIZE], SHARED)
    for block in gl.static_range(BUFFERS - 1):
        fetch(k_rows, v_rows, k_ring, v_ring, block, length, page_table, capacity)

    queries = gl.load(q + query_offsets(QUERIES, gl.DotOperandLayout(0, MMA, 16)))
    peak = gl.full([QUERIES], float("-inf"), gl.float32, gl.SliceLayout(1, MMA))
    total = gl.zeros([QUERIES], gl.float32, gl.SliceLayout(1, MMA))
    acc = gl.zeros([QUERIES, HEAD_SIZE], gl.float32, MMA)
    for block in range(gl.cdiv(length, BLOCK_TOKENS)):
        if gl.num_ctas() > 1:
            # Only for speed: workgroups share a multicast if they ask at about the same time.
            cluster.arrive()
            cluster.wait()
        fetch(k_rows, v_rows, k_ring, v_ring, block + BUFFERS - 1, length, page_table, capacity)
        tdm.async_wait(2 * (BUFFERS - 1))

        k_slot = k_ring.index(block % BUFFERS).reshape([BLOCK_TOKENS, HEAD_SIZE])
        keys = k_slot.permute([1, 0]).load(gl.DotOperandLayout(1, MMA, 16))
        logits = gfx1250.wmma(queries, keys, gl.zeros([QUERIES, BLOCK_TOKENS], gl.float32, MMA))
        tokens = block * BLOCK_TOKENS + gl.arange(0, BLOCK_TOKENS, gl.SliceLayout(0, MMA))
        logits = gl.where(tokens[None, :] < length, logits * scale, float("-inf"))

        new_peak = gl.maximum(peak, gl.max(logits, 1))
        fade = gl.exp2(peak - new_peak)
        peak = new_peak
        # Weights reach 2**8 rather than 1, so that small ones survive in fp8.
        weights = gl.exp2(logits - peak[:, None] + 8)
        total = total * fade + gl.sum(weights, 1)

        # At K width 8 the weights are already in the lanes that the next WMMA reads.
        weights = gl.convert_layout(weights.to(gl.float8e4nv), gl.DotOperandLayout(0, MMA, 8))
        v_slot = v_ring.index(block % BUFFERS).reshape([BLOCK_TOKENS, HEAD_SIZE])
        values = v_slot.load(gl.DotOperandLayout(1, MMA, 8))
        acc = gfx1250.wmma(weights, values, acc * fade[:, None])

    tdm.async_wait(0)
    gl.store(out + query_offsets(QUERIES, MMA), (acc / total[:, None]).to(gl.bfloat16))


@gluon.jit
def cache_rows(cache, capacity, SHARED: gl.constexpr):
    shape = [gl.num_programs(0) * capacity // ROW_TOKENS, ROW_SIZE]
    return tdm.make_tensor_descriptor(cache, shape, [ROW_SIZE, 1], [BLOCK_ROWS, ROW_SIZE], SHARED)


@gluon.jit
def fetch(k_rows, v_rows, k_ring, v_ring, block, length, page_table, capacity):
    """Start to copy a block of K and V. One past the end moves nothing, but the wait counts it."""
    head_start = gl.program_id(0) * capacity
    first = block * BLOCK_TOKENS
    slot = block % k_ring.shape[0]
    if page_table is None:
        row = (head_start + first) // ROW_TOKENS
        tdm.async_load(k_rows, [row, 0], k_ring.index(slot), pred=first < length)
        tdm.async_load(v_rows, [row, 0], v_ring.index(slot), pred=first < length)
    else:
        tokens = first + ROW_TOKENS * gl.arange(0, BLOCK_ROWS, row_numbers(gl.num_ctas()))
        entries = page_table + (head_start + tokens) // PAGE_TOKENS
        pages = gl.load(entries, mask=tokens < length, other=0)
        rows = (pages * PAGE_TOKENS + tokens % PAGE_TOKENS) // ROW_TOKENS
        k_rows = tdm.update_tensor_descriptor(k_rows, pred=first < length)
        v_rows = tdm.update_tensor_descriptor(v_rows, pred=first < length)
        tdm.async_gather(k_rows, rows, k_ring.index(slot))
        tdm.async_gather(v_rows, rows, v_ring.index(slot))


@gluon.jit
def query_offsets(QUERIES: gl.constexpr, LAYOUT: gl.constexpr):
    rows = gl.program_id(0) * QUERIES + gl.arange(0, QUERIES, gl.SliceLayout(1, LAYOUT))
    return rows[:, None] * HEAD_SIZE + gl.arange(0, HEAD_SIZE, gl.SliceLayout(0, LAYOUT))[None, :]


@gluon.constexpr_function
def row_numbers(workgroups):
    """Each of the two warps gathers half of a block, and all its lanes hold those row numbers."""
    everywhere = [[0, 0]] * (workgroups.bit_length() - 1)
    return gl.SliceLayout(0, gl.BlockedLayout([1, 32], [32, 1], [1, 2], [1, 0], everywhere))


def form(buffers, paged=False, workgroups=1):
    """The kernel's arguments and Triton's options, as `gfxlds.compile_kernel` takes them.

    Warps and workgroups split the queries, 16 to a warp. All of them need all of K and V.
    """
    bits = range(workgroups.bit_length() - 1)
    split_queries, everywhere = [[1 << bit, 0] for bit in bits], [[0, 0] for _ in bits]
    arguments = dict.fromkeys(["q", "k", "v"], "*fp8e4nv") | {
        "out": "*bf16",
        "lengths": "*i32",
        "page_table": "*i32" if paged else None,
        "scale": "fp32",
        "QUERIES": 32 * workgroups,
        "BUFFERS": buffers,
        "MMA": gl.amd.AMDWMMALayout(3, True, [[1, 0]], [], [16, 16, 128], split_queries),
        "SHARED": gl.PaddedSharedLayout.with_identity_for(
            [[ROW_SIZE.value, 16]], [BLOCK_ROWS.value, ROW_SIZE.value], [1, 0], everywhere
        ),
    }
    return arguments, {"num_warps": 2, "num_ctas": workgroups}


FORMS = {
    "double": form(buffers=2),
    "triple": form(buffers=3),
    "paged": form(buffers=3, paged=True),
    "cluster": form(buffers=3, paged=True, workgroups=4),
}
