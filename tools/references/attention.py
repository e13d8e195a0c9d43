"""References for the attention kernels."""

import numpy as np

from tools.references.launch import BF16, E4M3, F16, F32, Launch, blank, normal, reference, wide


def softmax(logits):
    grown = np.exp(logits - logits.max(-1, keepdims=True))
    return grown / grown.sum(-1, keepdims=True)


def scores(q, k):
    return wide(q) @ wide(k).swapaxes(-1, -2)


@reference("blog_attention_fwd_d256")
def forward(rng, head=256):
    q, k, v = normal(rng, (3, 1, 256, head), F16)
    logits = scores(q, k) * 0.125 * np.log(2)
    args = {"q": q, "k": k, "v": v, "o": blank(q.shape, F16), "log_total": blank((1, 256))}
    expected = {"o": softmax(logits) @ wide(v), "log_total": np.log2(np.exp(logits).sum(-1))}
    return Launch((2, 1), args | {"seq": 256, "scale": 0.125}, expected, 2e-3)


@reference("attention_bwd_d64")
def backward(rng):
    q, k, v, grad_o = normal(rng, (4, 2, 128, 64), BF16)
    logits = scores(q, k) * 0.125
    weights = softmax(logits)
    row_dot = (weights @ wide(v) * wide(grad_o)).sum(-1)
    slope = weights * (scores(grad_o, v) - row_dot[..., None]) * 0.125
    args = {"q": q, "k": k, "v": v, "grad_o": grad_o, "grad_q": np.zeros(q.shape, F32)}
    args |= {"grad_k": blank(q.shape, BF16), "grad_v": blank(q.shape, BF16)}
    args |= {"log_total": np.log(np.exp(logits).sum(-1)).astype(F32)}
    args |= {"row_dot": row_dot.astype(F32), "seq": 128, "scale": 0.125}
    expected = {
        "grad_q": slope @ wide(k),
        "grad_k": slope.swapaxes(1, 2) @ wide(q),
        "grad_v": weights.swapaxes(1, 2) @ wide(grad_o),
    }
    return Launch((2, 2), args, expected, 1e-2)


def attend(q, k, v):
    """The decode kernels take their logits in base 2."""
    return softmax(scores(q, k) * 0.125 * np.log(2)) @ wide(v)


@reference("decode_gqa_triple_buffered", dtype=BF16, group=16)
@reference("decode_cluster_multicast", dtype=F16, group=128)
@reference("decode_fp8_kv", dtype=E4M3, group=32, tolerance=5e-2)  # its weights are rounded to fp8
def decode(rng, dtype, group, tolerance=1e-2):
    q, (k, v) = normal(rng, (2, group, 128), dtype), normal(rng, (2, 2, 640, 128), dtype)
    lengths = np.int32([600, 70])
    expected = [attend(q[h], k[h, :n], v[h, :n]) for h, n in enumerate(lengths)]
    args = {"q": q, "k": k, "v": v, "o": blank(q.shape, BF16), "lengths": lengths}
    return Launch((2,), args | {"capacity": 640, "scale": 0.125}, {"o": expected}, tolerance)


@reference("decode_paged_gather")
def paged(rng):
    q, (k, v) = normal(rng, (2, 32, 128), BF16), normal(rng, (2, 32, 16, 128), BF16)
    lengths, table = np.int32([200, 70]), rng.permutation(32).astype(np.int32).reshape(2, 16)
    keys, values = k[table].reshape(2, 256, 128), v[table].reshape(2, 256, 128)
    expected = [attend(q[h], keys[h, :n], values[h, :n]) for h, n in enumerate(lengths)]
    args = {"q": q, "k": k, "v": v, "o": blank(q.shape, BF16), "lengths": lengths}
    args |= {"page_table": table, "max_pages": 16, "pool_rows": 512, "scale": 0.125}
    return Launch((2,), args, {"o": expected}, 1e-2)
