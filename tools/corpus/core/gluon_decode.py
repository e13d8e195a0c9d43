"""Gluon attention decode. One program serves the G query heads that share one KV head."""
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.amd import gfx1250 as hw
from triton.experimental.gluon.language.amd.gfx1250 import cluster, tdm

from ..common import padded, tile_offsets, wmma, write_tile


@gluon.jit
def attend(query, k_tile, v_tile, peak, total, out, live, scale, MMA: gl.constexpr, WIDTH: gl.constexpr):
    """Fold one block of keys and values, of which the first `live` count, into the running softmax."""
    G: gl.constexpr = query.shape[0]
    BN: gl.constexpr = k_tile.shape[0]
    keys = k_tile.permute([1, 0]).load(gl.DotOperandLayout(1, MMA, WIDTH))
    logits = hw.wmma(query, keys, gl.zeros([G, BN], gl.float32, MMA)) * scale
    logits = gl.where(gl.arange(0, BN, gl.SliceLayout(0, MMA))[None, :] < live, logits, float("-inf"))
    new_peak = gl.maximum(peak, gl.max(logits, 1))
    fade = gl.exp2(peak - new_peak)
    weights = gl.exp2(logits - new_peak[:, None])
    total = total * fade + gl.sum(weights, 1)
    weights = gl.convert_layout(weights.to(v_tile.dtype), gl.DotOperandLayout(0, MMA, WIDTH))
    values = v_tile.load(gl.DotOperandLayout(1, MMA, WIDTH))
    return new_peak, total, hw.wmma(weights, values, out * fade[:, None])


@gluon.jit
def decode(q, k, v, o, lengths, capacity, scale, G: gl.constexpr, D: gl.constexpr, BN: gl.constexpr,
           DEPTH: gl.constexpr, MMA: gl.constexpr, WIDTH: gl.constexpr, SK: gl.constexpr, SV: gl.constexpr):
    """Contiguous KV cache. In a cluster the CTAs split the query heads and K and V are multicast."""
    head = gl.program_id(0)
    length = gl.load(lengths + head)
    k_src = tdm.make_tensor_descriptor(k + head * capacity * D, [length, D], [D, 1], [BN, D], SK)
    v_src = tdm.make_tensor_descriptor(v + head * capacity * D, [length, D], [D, 1], [BN, D], SV)
    k_ring = gl.allocate_shared_memory(k.dtype.element_ty, [DEPTH, BN, D], SK)
    v_ring = gl.allocate_shared_memory(v.dtype.element_ty, [DEPTH, BN, D], SV)
    for s in gl.static_range(DEPTH - 1):
        tdm.async_load(k_src, [s * BN, 0], k_ring.index(s))
        tdm.async_load(v_src, [s * BN, 0], v_ring.index(s))
    query = gl.load(q + tile_offsets(head * G, 0, D, G, D, gl.DotOperandLayout(0, MMA, WIDTH)))
    peak = gl.full([G], float("-inf"), gl.float32, gl.SliceLayout(1, MMA))
    total = gl.zeros([G], gl.float32, gl.SliceLayout(1, MMA))
    out = gl.zeros([G, D], gl.float32, MMA)
    for step in range(gl.cdiv(length, BN)):
        if gl.num_ctas() > 1:
            cluster.arrive()
            cluster.wait()
        ahead = step + DEPTH - 1
        tdm.async_load(k_src, [ahead * BN, 0], k_ring.index(ahead % DEPTH))
        tdm.async_load(v_src, [ahead * BN, 0], v_ring.index(ahead % DEPTH))
        tdm.async_wait(2 * (DEPTH - 1))
        peak, total, out = attend(query, k_ring.index(step % DEPTH), v_ring.index(step % DEPTH),
                                  peak, total, out, length - step * BN, scale, MMA, WIDTH)
    tdm.async_wait(0)
    write_tile(o, head * G, 0, D, out / total[:, None])


@gluon.jit
def token_rows(pages, first, length, BN: gl.constexpr, PAGE: gl.constexpr):
    EVERY_LANE: gl.constexpr = gl.SliceLayout(0, gl.BlockedLayout([1, 16], [32, 1], [1, gl.num_warps()], [1, 0]))
    token = first + gl.arange(0, BN, EVERY_LANE)
    return gl.load(pages + token // PAGE, mask=token < length, other=0) * PAGE + token % PAGE


@gluon.jit
def decode_paged(q, k, v, o, lengths, page_table, max_pages, pool_rows, scale, G: gl.constexpr, D: gl.constexpr,
                 BN: gl.constexpr, PAGE: gl.constexpr, MMA: gl.constexpr, SK: gl.constexpr, SV: gl.constexpr):
    """Paged KV cache: TDM gathers the rows that the page table names."""
    head = gl.program_id(0)
    length = gl.load(lengths + head)
    pages = page_table + head * max_pages
    k_pool = tdm.make_tensor_descriptor(k, [pool_rows, D], [D, 1], [BN, D], SK)
    v_pool = tdm.make_tensor_descriptor(v, [pool_rows, D], [D, 1], [BN, D], SV)
    k_ring = gl.allocate_shared_memory(k.dtype.element_ty, [2, BN, D], SK)
    v_ring = gl.allocate_shared_memory(v.dtype.element_ty, [2, BN, D], SV)
    rows = token_rows(pages, 0, length, BN, PAGE)
    tdm.async_gather(k_pool, rows, k_ring.index(0))
    tdm.async_gather(v_pool, rows, v_ring.index(0))
    query = gl.load(q + tile_offsets(head * G, 0, D, G, D, gl.DotOperandLayout(0, MMA, 8)))
    peak = gl.full([G], float("-inf"), gl.float32, gl.SliceLayout(1, MMA))
    total = gl.zeros([G], gl.float32, gl.SliceLayout(1, MMA))
    out = gl.zeros([G, D], gl.float32, MMA)
    for step in range(gl.cdiv(length, BN)):
        next_rows = token_rows(pages, (step + 1) * BN, length, BN, PAGE)
        tdm.async_gather(k_pool, next_rows, k_ring.index((step + 1) % 2))
        tdm.async_gather(v_pool, next_rows, v_ring.index((step + 1) % 2))
        tdm.async_wait(2)
        peak, total, out = attend(query, k_ring.index(step % 2), v_ring.index(step % 2),
                                  peak, total, out, length - step * BN, scale, MMA, 8)
    tdm.async_wait(0)
    write_tile(o, head * G, 0, D, out / total[:, None])


def tensors(dtype):
    return dict(q=dtype, k=dtype, v=dtype, o="*bf16", lengths="*i32", scale="fp32")


CASES = {
    "decode_gqa_triple_buffered": (decode, dict(
        tensors("*bf16"), G=16, D=128, BN=128, DEPTH=3, MMA=wmma([[0, 1], [0, 2]]), WIDTH=8,
        SK=padded(128, 8, [128, 128]), SV=padded(128, 16, [128, 128])), dict(num_warps=4)),
    "decode_fp8_kv": (decode, dict(
        tensors("*fp8e4nv"), G=32, D=128, BN=128, DEPTH=4, MMA=wmma([[1, 0]], k=64), WIDTH=8,
        SK=padded(128, 16, [128, 128]), SV=padded(128, 16, [128, 128])), dict(num_warps=2)),
    "decode_cluster_multicast": (decode, dict(
        tensors("*fp16"), G=128, D=128, BN=64, DEPTH=2, MMA=wmma([[1, 0], [2, 0]], cga=[[1, 0]]), WIDTH=8,
        SK=padded(128, 8, [64, 128], cga=[[0, 0]]), SV=padded(128, 16, [64, 128], cga=[[0, 0]])),
        dict(num_warps=4, num_ctas=2)),
    "decode_paged_gather": (decode_paged, dict(
        tensors("*bf16"), page_table="*i32", G=32, D=128, BN=64, PAGE=16, MMA=wmma([[0, 1], [1, 0]]),
        SK=padded(128, 8, [64, 128]), SV=padded(128, 16, [64, 128])), dict(num_warps=4)),
}
