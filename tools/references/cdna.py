"""References for the gfx950 and gfx942 dumps. Most share their purpose with a gfx1250 one."""

import ml_dtypes

from tools.references import attention, matmul, rows
from tools.references.launch import BF16, E4M3, F16, Launch, blank, normal, reference

RAGGED = (144, 160, 208)

for chip in ("gfx950", "gfx942"):
    reference(f"{chip}/matmul_nn_fp16", size=RAGGED)(matmul.gemm)
    reference(f"{chip}/attention_bwd_d64")(attention.backward)
    reference(f"{chip}/attention_fwd_d128", head=128)(attention.forward)

reference("gfx950/attention_fwd_d64_one_stage", head=64)(attention.forward)
reference("gfx950/matmul_batched_3d_no_async")(matmul.batched)
reference("gfx950/cumsum_blocks")(rows.cumsum)
reference("gfx942/layernorm_rows")(rows.layernorm)
reference("gfx942/histogram_32_bins", bins=32)(rows.histogram)

_NT = {"dtype": BF16, "out": BF16, "turned": "b", "size": (272, 272, 272)}
_TN = {"turned": "a", "size": (144, 160, 400)}
reference("gfx950/matmul_nt_bf16_pointers", block=(256, 128), **_NT)(matmul.gemm)
reference("gfx942/matmul_nt_bf16_kpack2", block=(256, 256), **_NT)(matmul.gemm)
reference("gfx950/matmul_tn_fp8", dtype=E4M3, **_TN)(matmul.gemm)
reference("gfx942/matmul_tn_fp8_one_stage", dtype=ml_dtypes.float8_e4m3fnuz, block=(64, 64), **_TN)(
    matmul.gemm
)
reference("gfx942/matmul_split_k_async", depth=2304)(matmul.split_k)


@reference("gfx942/gluon_gemm_no_padding", turned="b", b_name="bt")
@reference("gfx942/gluon_gemm_padded", turned="b", b_name="bt")
@reference("gfx942/gluon_gemm_swizzled", turned="b", b_name="bt")
@reference("gfx950/gluon_direct_no_padding", dtype=BF16, out=BF16)
@reference("gfx950/gluon_direct_padded", dtype=BF16, out=BF16)
@reference("gfx950/gluon_direct_swizzled", dtype=BF16, out=BF16)
def whole_tiles(rng, **kind):
    case = matmul.gemm(rng, size=(256, 256, 320), **kind)
    del case.args["M"]
    return case


@reference("gfx950/gluon_mxfp4")
def microscaled(rng):
    """Scales lie tile by tile: 128 rows of the 8 that one step needs."""
    m, n, k = 128, 256, 768
    (a, a_bytes), (b, b_bytes) = matmul.fp4(rng, (m, k), 1), matmul.fp4(rng, (n, k), 1)
    (a_factor, a_scale), (b_factor, b_scale) = matmul.scales(rng, m, k), matmul.scales(rng, n, k)

    def tiled(scale):
        return scale.reshape(-1, 128, k // 256, 8).swapaxes(1, 2).copy()

    args = {"a": a_bytes, "a_scale": tiled(a_scale), "bt": b_bytes, "b_scale": tiled(b_scale)}
    args |= {"c": blank((m, n), BF16), "N": n, "K": k // 2}
    return Launch((1, 2), args, {"c": (a * a_factor) @ (b * b_factor).T})


@reference("gfx950/gluon_attention_padded")
def one_head(rng):
    q, k, v = normal(rng, (3, 256, 128), F16)
    args = {"q": q, "k": k, "v": v, "o": blank(q.shape, F16), "seq": 256, "scale": 0.125}
    return Launch((2,), args, {"o": attention.attend(q, k, v)}, 2e-3)


@reference("gfx950/transpose_fp32", block=(64, 128))
@reference("gfx942/gluon_transpose_padded", block=(64, 64))
def transpose(rng, block):
    x = normal(rng, (2 * block[0], 3 * block[1]))
    args = {"x": x, "y": blank(x.T.shape), "M": x.shape[0], "N": x.shape[1]}
    return Launch((2, 3), args, {"y": x.T})
