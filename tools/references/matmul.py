"""References for the kernels that are built round a dot."""

import numpy as np

from tools.references.launch import (
    BF16,
    E4M3,
    E5M2,
    F16,
    F32,
    F64,
    Launch,
    blank,
    normal,
    reference,
    small,
    wide,
)

FP4 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])


@reference("blog_gemm_standard_padded")
@reference("blog_gemm_swizzled_unpartitioned")
@reference("blog_gemm_swizzled_partitioned")
@reference("blog_gemm_coarse_partitioned")
@reference("naive_gemm_no_padding")
@reference("naive_gemm_small_pad_interval", size=(128, 256, 128))
@reference("naive_gemm_wrong_order", size=(128, 256, 128))
@reference("gemm_int8_triple_buffered", dtype=np.int8, out=np.int32, size=(256, 128, 640), top=127)
@reference("gemm_async_copy_swizzled", dtype=BF16, out=BF16)
@reference("gemm_subslice_nt", dtype=BF16, out=BF16, turned="b", b_name="bt")
@reference("gemm_warp_pipelined", block=(256, 256), size=(256, 512, 320))
@reference("gemm_warp_specialized_mbarrier", dtype=BF16, out=BF16, size=(256, 128, 640))
@reference("matmul_nn_fp16", size=(144, 160, 208))
@reference(
    "matmul_nt_bf16", dtype=BF16, out=BF16, block=(256, 128), size=(272, 112, 272), turned="b"
)
@reference("matmul_tn_fp8", dtype=E4M3, block=(64, 64), size=(80, 96, 272), turned="a")
@reference("matmul_descriptor", block=(128, 256), size=(144, 272, 272))
def gemm(
    rng, dtype=F16, out=F16, block=(128, 128), size=(256, 128, 384), turned="", top=4, b_name="b"
):
    m, n, k = size
    a, b = small(rng, (m, k), dtype, top), small(rng, (k, n), dtype, top)
    args = {
        "a": a.T.copy() if turned == "a" else a,
        b_name: b.T.copy() if turned == "b" else b,
        "c": blank((m, n), out),
    }
    grid = (-(-m // block[0]), -(-n // block[1]))
    return Launch(grid, args | {"M": m, "N": n, "K": k}, {"c": wide(a) @ wide(b)})


@reference("matmul_persistent")
def persistent(rng):
    case = gemm(rng, out=F32, size=(192, 128, 192))
    return Launch((4,), case.args, case.expected)


@reference("matmul_batched_3d")
def batched(rng):
    a, b = small(rng, (8, 32, 96), F16), small(rng, (8, 96, 32), F16)
    return Launch(
        (2,), {"a": a, "b": b, "c": blank((8, 32, 32)), "K": 96}, {"c": wide(a) @ wide(b)}
    )


@reference("matmul_split_k_atomic")
def split_k(rng, depth=1280):
    a, b = small(rng, (64, depth), BF16), small(rng, (depth, 64), BF16)
    args = {"a": a, "b": b, "c": blank((64, 64)), "N": 64, "K": depth}
    return Launch((2, 1, 8), args, {"c": 77 + wide(a) @ wide(b)})


@reference("matmul_fp64")
def double(rng):
    a, b = normal(rng, (16, 48), F64), normal(rng, (48, 16), F64)
    return Launch((1,), {"a": a, "b": b, "c": blank((16, 16), F64), "K": 48}, {"c": a @ b}, 1e-14)


@reference("matmul_host_descriptors")
def host_descriptors(rng):
    a, b = small(rng, (100, 80), F16), small(rng, (40, 80), F16)
    args = {"a": a, "b": b, "c": blank((100, 40)), "K": 80}
    return Launch((2, 2), args, {"c": wide(a) @ wide(b).T})


def fp4(rng, shape, axis):
    """Random values, and the bytes that hold them in pairs along `axis`."""
    codes = rng.integers(0, 16, shape).astype(np.uint8)
    even = np.arange(0, shape[axis], 2)
    return FP4[codes], codes.take(even, axis) | codes.take(even + 1, axis) << 4


def fp8(rng, shape, dtype):
    values = small(rng, shape, dtype)
    return wide(values), values


def scales(rng, rows, k):
    """The factor of each of [rows, k] values, and the E8M0 byte of each run of 32."""
    exponents = rng.integers(-1, 2, (rows, k // 32))
    return np.repeat(2.0**exponents, 32, 1), (exponents + 127).astype(np.uint8)


@reference("gemm_mxfp8", packed=False)
@reference("gemm_mxfp4", packed=True)
def microscaled(rng, packed):
    m, n, k = 128, 256, 768
    a, a_bytes = fp4(rng, (m, k), 1) if packed else fp8(rng, (m, k), E4M3)
    b, b_bytes = fp4(rng, (k, n), 0) if packed else fp8(rng, (k, n), E4M3)
    (a_factor, a_scale), (b_factor, b_scale) = scales(rng, m, k), scales(rng, n, k)
    args = {"a": a_bytes, "b": b_bytes, "a_scale": a_scale, "b_scale": b_scale}
    args |= {"c": blank((m, n), BF16), "M": m, "N": n, "K": k}
    return Launch((1, 2), args, {"c": (a * a_factor) @ (b * b_factor.T)})


@reference("dot_scaled_fp8_fp4", dtype=E5M2)
@reference("dot_scaled_bf16_fp4", dtype=BF16)
def fp4_weights(rng, dtype):
    (a, a_stored), (b, b_bytes) = fp8(rng, (64, 128), dtype), fp4(rng, (128, 64), 0)
    b_factor, b_scale = scales(rng, 64, 128)
    args = {"a": a_stored, "b": b_bytes, "b_scale": b_scale, "c": blank((64, 64))}
    if dtype == E5M2:
        a_factor, args["a_scale"] = scales(rng, 64, 128)
        a *= a_factor
    return Launch((1,), args, {"c": a @ (b * b_factor.T)})


@reference("fp4_repacked_load")
def repacked(rng):
    (a, a_bytes), (b, b_bytes) = fp4(rng, (64, 128), 0), fp4(rng, (128, 64), 1)
    return Launch((1,), {"a": a_bytes, "b": b_bytes, "c": blank((64, 64))}, {"c": a @ b})


@reference("conv3x3_relu")
def convolution(rng):
    image, weights = small(rng, (9, 11, 32), F16), small(rng, (3, 3, 32, 64), F16)
    padded = np.pad(wide(image), ((1, 1), (1, 1), (0, 0)))
    total = sum(padded[y : y + 9, x : x + 11] @ wide(weights[y, x]) for y, x in np.ndindex(3, 3))
    args = {"image": image, "weights": weights, "out": blank((9, 11, 64), F16), "H": 9, "W": 11}
    return Launch((2,), args, {"out": np.maximum(total, 0)})


@reference("moe_gather_early_return")
def experts(rng):
    x, weights = normal(rng, (80, 96), BF16), normal(rng, (3, 96, 64), BF16, 0.1)
    tokens, owners = rng.permutation(128).astype(np.int32), np.int32([2, -1, 0, 1])
    expected = np.zeros((80, 64))
    for token, owner in zip(tokens, np.repeat(owners, 32)):
        if token < 80 and owner >= 0:
            product = wide(x[token]) @ wide(weights[owner])
            expected[token] = product / (1 + np.exp(-product))
    args = {"x": x, "experts": weights, "out": np.zeros((80, 64), BF16), "tokens": tokens}
    return Launch((4,), args | {"owners": owners, "count": 80, "K": 96}, {"out": expected}, 4e-3)
