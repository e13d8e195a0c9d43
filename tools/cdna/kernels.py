"""Ordinary kernels, under random options. Only the oracle's worker imports this."""

import random

import triton
import triton.language as tl
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.amd import cdna4, warp_pipeline_stage
from triton.experimental.gluon.language.amd.cdna4 import async_copy

from gfxlds.target import TARGETS
from tools.corpus.cdna import gluon_cdna, triton_attention, triton_matmul
from tools.corpus.cdna.common import mfma, padded, runs, swizzled, tile_offsets, write_tile
from tools.corpus.kernels import cases, compile_case, portable_ttgir
from tools.oracle.compiling import own_cache


@triton.jit
def dense(a, b, c, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr,
          TRANS_B: tl.constexpr, ACC: tl.constexpr, PRECISION: tl.constexpr):  # fmt: skip
    """With no masks, so that Triton may give it a ping-pong schedule."""
    m = tl.program_id(0) * BM + tl.arange(0, BM)[:, None]
    n = tl.program_id(1) * BN + tl.arange(0, BN)[None, :]
    k = tl.arange(0, BK)
    lhs, rhs = a + m * K + k[None, :], b + (n * K + k[:, None] if TRANS_B else k[:, None] * N + n)
    acc = tl.zeros((BM, BN), ACC)
    for _ in range(0, K, BK):
        acc = tl.dot(tl.load(lhs), tl.load(rhs), acc, input_precision=PRECISION, out_dtype=ACC)
        lhs += BK
        rhs += BK if TRANS_B else BK * N
    tl.store(c + m * N + n, acc.to(c.dtype.element_ty))


@triton.jit
def scaled(a, a_scale, b, b_scale, c, N, K, TILE: tl.constexpr, BK: tl.constexpr,
           A: tl.constexpr, B: tl.constexpr, K_PACK: tl.constexpr):  # fmt: skip
    KA: tl.constexpr = BK // 2 if A == "e2m1" else BK
    KB: tl.constexpr = BK // 2 if B == "e2m1" and K_PACK else BK
    NB: tl.constexpr = TILE if K_PACK else TILE // 2
    m = tl.program_id(0) * TILE + tl.arange(0, TILE)
    n = tl.program_id(1) * TILE + tl.arange(0, TILE)
    groups, acc = tl.arange(0, BK // 32)[None, :], tl.zeros((TILE, TILE), tl.float32)
    for step in range(K // BK):
        lhs = tl.load(a + m[:, None] * K + step * KA + tl.arange(0, KA)[None, :])
        rhs = tl.load(b + (step * KB + tl.arange(0, KB))[:, None] * N + tl.arange(0, NB)[None, :])
        rhs_scale = tl.load(b_scale + n[:, None] * K + step * (BK // 32) + groups)
        lhs_scale = None
        if A != "bf16":
            lhs_scale = tl.load(a_scale + m[:, None] * K + step * (BK // 32) + groups)
        acc = tl.dot_scaled(lhs, lhs_scale, A, rhs, rhs_scale, B, acc, rhs_k_pack=K_PACK)
    tl.store(c + m[:, None] * N + n[None, :], acc)


@gluon.jit
def two_halves(a, bt, c, N, K, TILE: gl.constexpr, MFMA: gl.constexpr, K_WIDTH: gl.constexpr,
               COPY: gl.constexpr, SHARED: gl.constexpr, RELAXED: gl.constexpr):  # fmt: skip
    """A warp pipeline over a ring of three, filled by global loads that may be masked."""
    LHS: gl.constexpr = gl.DotOperandLayout(0, MFMA, K_WIDTH)
    RHS: gl.constexpr = gl.DotOperandLayout(1, MFMA, K_WIDTH)
    lhs = gl.allocate_shared_memory(a.dtype.element_ty, [3, TILE, 64], SHARED)
    rhs = gl.allocate_shared_memory(bt.dtype.element_ty, [3, TILE, 64], SHARED)
    where = tile_offsets(K, 1, TILE, 64, COPY)
    for slot in gl.static_range(2):
        async_copy.global_load_to_shared(lhs.index(slot), a + slot * 64 + where, where < N, 0.0)
        async_copy.buffer_load_to_shared(rhs.index(slot), bt + slot * 64, where, where < N, 1.0)
        async_copy.commit_group()
    acc = gl.zeros([TILE, TILE], gl.float32, MFMA)
    async_copy.wait_group(1)
    for step in range(K // 64):
        with warp_pipeline_stage("load", priority=1):
            if RELAXED:
                x = async_copy.load_shared_relaxed(lhs.index(step % 3), LHS)
            else:
                x = lhs.index(step % 3).load(LHS)
            y = rhs.index(step % 3).permute([1, 0]).load(RHS)
            async_copy.global_load_to_shared(lhs.index((step + 2) % 3), a + step * 64 + where)
            async_copy.buffer_load_to_shared(rhs.index((step + 2) % 3), bt + step * 64, where)
            async_copy.commit_group()
        async_copy.wait_group(1)
        with warp_pipeline_stage("compute", priority=0):
            acc = cdna4.mfma(x, y, acc)
    async_copy.wait_group(0)
    write_tile(c, 0, 0, N, acc)


def _options(rng, warps=(1, 2, 4, 4, 8, 8), stages=(1, 2, 2, 3, 4)):
    return {
        "num_warps": rng.choice(warps),
        "num_stages": rng.choice(stages),
        "matrix_instr_nonkdim": rng.choice((0, 16, 32)),
        "kpack": rng.choice((1, 1, 2)),
        "use_async_copy": rng.choice((None, None, True, False)),
        "use_block_pingpong": rng.choice((None, True)),
    }


def _pointers(rng, operand, result):
    small = rng.choice(("", "<2G"))
    return triton_matmul.abc(f"*{operand}{small}", f"*{result}{small}")


def _dense(rng, chip):
    fp8 = "fp8e4nv" if chip.mfma_version > 3 else "fp8e4b8"
    operand = rng.choice(("fp16", "bf16", fp8, "i8", "fp32", "fp32", "fp64"))
    acc = {"i8": tl.int32, "fp64": tl.float64}.get(operand, tl.float32)
    tiles = {name: rng.choice((4, 16, 32, 64, 64, 128)) for name in ("BM", "BN")}
    precision = rng.choice(("ieee", "bf16x3", *["tf32"] * 2 * (chip.mfma_version == 3)))
    arguments = {"BK": rng.choice((32, 64)), "TRANS_B": rng.random() < 0.5, "ACC": acc, **tiles}
    arguments["PRECISION"] = precision if operand == "fp32" else None
    return dense, _pointers(rng, operand, "fp32") | arguments, _options(rng)


def _ping_pong(rng, chip):
    m, n, k, warps = rng.choice(
        ((128, 128, 64, 4), (256, 128, 64, 8), (256, 256, 64, 8), (128, 128, 32, 8))
    )
    arguments = {"BM": m, "BN": n, "BK": k, "TRANS_B": rng.random() < 0.5}
    arguments |= {"ACC": tl.float32, "PRECISION": None}
    options = _options(rng, (warps,), (2, 2, 3)) | {"use_block_pingpong": True}
    return dense, _pointers(rng, "fp16", "fp16") | arguments, options


def _masked(rng, chip):
    flips = (rng.random() < 0.5 for _ in "ab")
    tiles = triton_matmul.tiles(*flips, *(rng.choice((32, 64, 128)) for _ in "mnk"))
    arguments = _pointers(rng, rng.choice(("fp16", "bf16", "fp32")), "fp16") | tiles
    return triton_matmul.matmul, arguments | {"K": rng.choice(("i32", "i32?"))}, _options(rng)


def _scaled(rng, chip):
    a, b = rng.choice(("e2m1", "e4m3", "bf16")), rng.choice(("e2m1", "e2m1", "e5m2"))
    types = {"e2m1": "*u8", "e4m3": "*fp8e4nv", "e5m2": "*fp8e5", "bf16": "*bf16"}
    arguments = {"a": types[a], "b": types[b], "a_scale": "*u8", "b_scale": "*u8", "c": "*fp32"}
    arguments |= {"TILE": rng.choice((32, 64, 128)), "BK": rng.choice((128, 256)), "A": a, "B": b}
    arguments["K_PACK"] = b != "e2m1" or rng.random() < 0.6
    return scaled, arguments, _options(rng, (4, 8), (1, 2))


def _scaled_ping_pong(rng, chip):
    """At this size Triton splits the dot itself between the two halves' turns."""
    arguments = dict.fromkeys(("a", "b", "a_scale", "b_scale"), "*u8" + rng.choice(("", "<2G")))
    arguments |= {"c": "*fp32", "TILE": 256, "BK": 256, "A": "e2m1", "B": "e2m1", "K_PACK": True}
    options = {"num_warps": 8, "num_stages": 2, "matrix_instr_nonkdim": rng.choice((16, 32))}
    return (scaled, arguments, options) if chip.mfma_version > 3 else _ping_pong(rng, chip)


def _attention(rng, chip):
    kernel, arguments, _ = triton_attention.CASES["gfx950/attention_fwd_d128"]
    sizes = {name: rng.choice((32, 64, 128)) for name in ("BLOCK_M", "BLOCK_N", "HEAD_DIM")}
    return kernel, arguments | sizes, _options(rng, (2, 4, 8))


def _from_the_corpus(rng, chip):
    """Reductions, scans, sorts, gathers, atomics and the like, written for gfx1250."""
    every = cases("core") | cases("extra")
    plain = [case for _, case in sorted(every.items()) if not case[0].is_gluon()]
    kernel, arguments, _ = rng.choice(plain)
    return kernel, arguments, _options(rng, (2, 4, 8), (1, 2, 3))


def _matrix_layouts(rng, chip, warps):
    depth = 16 << chip.mfma_version - 3
    shape = rng.choice(([16, 16, depth], [32, 32, depth // 2]))
    return {"MFMA": mfma(chip.mfma_version, shape, warps), "K_WIDTH": depth // 4}


def _staged(rng, chip):
    kernel, arguments, options = gluon_cdna.CASES["gfx942/gluon_gemm_padded"]
    order = rng.choice(((1, 0), (0, 1)))
    shared = rng.choice(
        (
            swizzled(*(1 << rng.randrange(bits) for bits in (5, 3, 5)), order),
            padded(1 << rng.randint(4, 8), 1 << rng.randrange(5), [128, 64], order),
        )
    )
    layouts = _matrix_layouts(rng, chip, rng.choice(([2, 2], [4, 1], [1, 4])))
    return kernel, arguments | layouts | {"SHARED_A": shared, "SHARED_B": shared}, options


def _two_halves(rng, chip):
    run = rng.choice(chip.direct_load_bytes) // 2
    shared = rng.choice((swizzled(8, rng.choice((1, 2)), 8), padded(512, 16, [64, 64])))
    arguments = {"a": "*fp16", "bt": "*fp16", "c": "*fp32", "TILE": 64, "SHARED": shared}
    arguments |= {"COPY": runs(run, 64, 8), "RELAXED": rng.random() < 0.5}
    return two_halves, arguments | _matrix_layouts(rng, chip, [4, 2]), {"num_warps": 8}


_KINDS = (_dense, _from_the_corpus, _ping_pong, _scaled, _dense, _from_the_corpus, _masked)
_KINDS += (_attention, _staged, _two_halves, _scaled_ping_pong)


def random_ttgir(seed, chip):
    """The dump of one kernel for the chip of this name."""
    case = _KINDS[seed % len(_KINDS)](random.Random(seed), TARGETS[chip])
    with own_cache():
        return portable_ttgir(compile_case(*case, target=chip))
