"""Plain Triton attention without a mask. Q, K, V and O are [heads * seq, HEAD_DIM]."""

import triton
import triton.language as tl


@triton.jit
def attention_fwd(
    q,
    k,
    v,
    o,
    log_total,
    seq,
    scale,
    BLOCK_M: tl.constexpr,
    BLOCK_N: tl.constexpr,
    HEAD_DIM: tl.constexpr,
):
    base = tl.program_id(1) * seq * HEAD_DIM
    m0 = tl.program_id(0) * BLOCK_M
    queries = tl.make_tensor_descriptor(
        q + base, [seq, HEAD_DIM], [HEAD_DIM, 1], [BLOCK_M, HEAD_DIM]
    )
    keys = tl.make_tensor_descriptor(k + base, [seq, HEAD_DIM], [HEAD_DIM, 1], [BLOCK_N, HEAD_DIM])
    values = tl.make_tensor_descriptor(
        v + base, [seq, HEAD_DIM], [HEAD_DIM, 1], [BLOCK_N, HEAD_DIM]
    )
    outputs = tl.make_tensor_descriptor(
        o + base, [seq, HEAD_DIM], [HEAD_DIM, 1], [BLOCK_M, HEAD_DIM]
    )
    query = queries.load([m0, 0])
    peak = tl.full([BLOCK_M], float("-inf"), tl.float32)
    total = tl.zeros([BLOCK_M], tl.float32)
    out = tl.zeros([BLOCK_M, HEAD_DIM], tl.float32)
    for n0 in range(0, seq, BLOCK_N):
        logits = tl.dot(query, keys.load([n0, 0]).T) * scale
        new_peak = tl.maximum(peak, tl.max(logits, 1))
        fade = tl.exp2(peak - new_peak)
        weights = tl.exp2(logits - new_peak[:, None])
        total = total * fade + tl.sum(weights, 1)
        out = tl.dot(weights.to(query.dtype), values.load([n0, 0]), out * fade[:, None])
        peak = new_peak
    outputs.store([m0, 0], (out / total[:, None]).to(query.dtype))
    tl.store(log_total + tl.program_id(1) * seq + m0 + tl.arange(0, BLOCK_M), peak + tl.log2(total))


@triton.jit
def attention_bwd(
    q,
    k,
    v,
    grad_o,
    grad_q,
    grad_k,
    grad_v,
    log_total,
    row_dot,
    seq,
    scale,
    BLOCK_M: tl.constexpr,
    BLOCK_N: tl.constexpr,
    HEAD_DIM: tl.constexpr,
):
    """One program owns a block of keys; the gradient of Q is summed with atomics."""
    first = tl.program_id(1) * seq
    d = tl.arange(0, HEAD_DIM)[None, :]
    mine = (first + tl.program_id(0) * BLOCK_N + tl.arange(0, BLOCK_N))[:, None] * HEAD_DIM + d
    key = tl.load(k + mine)
    value = tl.load(v + mine)
    key_sum = tl.zeros([BLOCK_N, HEAD_DIM], tl.float32)
    value_sum = tl.zeros([BLOCK_N, HEAD_DIM], tl.float32)
    for m0 in range(0, seq, BLOCK_M):
        rows = first + m0 + tl.arange(0, BLOCK_M)
        theirs = rows[:, None] * HEAD_DIM + d
        query = tl.load(q + theirs)
        upstream = tl.load(grad_o + theirs)
        weights = tl.exp(tl.dot(query, key.T) * scale - tl.load(log_total + rows)[:, None])
        value_sum = tl.dot(weights.to(key.dtype).T, upstream, value_sum)
        slope = (
            weights * (tl.dot(upstream, value.T) - tl.load(row_dot + rows)[:, None]) * scale
        ).to(key.dtype)
        key_sum = tl.dot(slope.T, query, key_sum)
        tl.atomic_add(grad_q + theirs, tl.dot(slope, key), sem="relaxed")
    tl.store(grad_k + mine, key_sum.to(key.dtype))
    tl.store(grad_v + mine, value_sum.to(key.dtype))


FORWARD = dict(
    q="*fp16<2G", k="*fp16<2G", v="*fp16<2G", o="*fp16<2G", log_total="*fp32<2G", scale="fp32"
)
BACKWARD = dict(
    q="*bf16",
    k="*bf16",
    v="*bf16",
    grad_o="*bf16",
    grad_q="*fp32",
    grad_k="*bf16",
    grad_v="*bf16",
    log_total="*fp32",
    row_dot="*fp32",
    scale="fp32",
    BLOCK_M=32,
    BLOCK_N=64,
    HEAD_DIM=64,
)
CASES = {
    "gfx950/attention_fwd_d128": (
        attention_fwd,
        dict(FORWARD, BLOCK_M=128, BLOCK_N=64, HEAD_DIM=128),
        dict(num_warps=4, num_stages=2),
    ),
    "gfx950/attention_bwd_d64": (
        attention_bwd,
        BACKWARD,
        dict(num_warps=4, num_stages=2, matrix_instr_nonkdim=16),
    ),
    "gfx950/attention_fwd_d64_one_stage": (
        attention_fwd,
        dict(FORWARD, BLOCK_M=128, BLOCK_N=64, HEAD_DIM=64),
        dict(num_warps=4, num_stages=1, matrix_instr_nonkdim=16),
    ),
    "gfx942/attention_fwd_d128": (
        attention_fwd,
        dict(FORWARD, BLOCK_M=128, BLOCK_N=64, HEAD_DIM=128),
        dict(num_warps=4, num_stages=2),
    ),
    "gfx942/attention_bwd_d64": (attention_bwd, BACKWARD, dict(num_warps=4, num_stages=2)),
}
