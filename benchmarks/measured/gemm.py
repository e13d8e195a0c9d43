"""A plain Triton GEMM, which stands in for the kernels that others have timed."""

from __future__ import annotations

from functools import cache
from pathlib import Path
from typing import NamedTuple

import triton
import triton.language as tl

import gfxlds


@triton.jit
def gemm(
    a, b, c, M, N, K,
    BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, B_ALONG_K: tl.constexpr,
):  # fmt: skip
    """Compute c[e] = a[e] @ b[e] for the batch e. K is a multiple of BK."""
    batch = tl.program_id(2)
    rows = tl.program_id(0) * BM + tl.arange(0, BM)
    columns = tl.program_id(1) * BN + tl.arange(0, BN)
    depth = tl.arange(0, BK)
    left = a + batch * M * K + (rows % M)[:, None] * K + depth[None, :]
    if B_ALONG_K:
        right = b + batch * N * K + (columns % N)[None, :] * K + depth[:, None]
    else:
        right = b + batch * N * K + (columns % N)[None, :] + depth[:, None] * N
    total = tl.zeros((BM, BN), tl.float32)
    for _ in range(tl.cdiv(K, BK)):
        total = tl.dot(tl.load(left), tl.load(right), total)
        left += BK
        right += BK if B_ALONG_K else BK * N
    is_inside = (rows[:, None] < M) & (columns[None, :] < N)
    result = c + batch * M * N + rows[:, None] * N + columns[None, :]
    tl.store(result, total.to(c.dtype.element_ty), is_inside)


class Config(NamedTuple):
    chip: str
    b_contiguous: str
    block_m: int
    block_n: int
    block_k: int
    num_warps: int
    num_stages: int
    matrix_instr_nonkdim: int
    kpack: int

    @property
    def name(self) -> str:
        return "-".join(map(str, self))


class Product(NamedTuple):
    """The sizes of one launch of the GEMM."""

    m: int
    n: int
    k: int
    batches: int = 1


def build(config: Config, folder: Path) -> Path:
    """Compile a config, unless `folder` has it, and return the path of its TTGIR."""
    dump = folder / f"{config.name}.ttgir"
    if not dump.with_suffix(".amdgcn").exists():
        arguments = dict.fromkeys("abc", "*fp16<2G") | {"B_ALONG_K": config.b_contiguous == "K"}
        arguments |= {"BM": config.block_m, "BN": config.block_n, "BK": config.block_k}
        names = "num_warps", "num_stages", "matrix_instr_nonkdim", "kpack"
        options = {name: getattr(config, name) for name in names}
        compiled = gfxlds.compile_kernel(gemm, arguments, target=config.chip, **options)
        dump.write_text(compiled.asm["ttgir"])
        dump.with_suffix(".amdgcn").write_text(compiled.asm["amdgcn"])
    return dump


@cache
def report_of(config: Config, folder: Path, has_assembly: bool) -> gfxlds.Report:
    dump = build(config, folder)
    return gfxlds.analyze(dump if has_assembly else dump.read_text())


def launch_of(config: Config, product: Product) -> tuple[tuple[int, int, int], dict[str, object]]:
    """Return the grid and the arguments, with a shape in place of each array."""
    m, n, k, batches = product
    grid = triton.cdiv(m, config.block_m), triton.cdiv(n, config.block_n), batches
    shapes = {"a": (batches, m, k), "b": (batches, k, n), "c": (batches, m, n)}
    return grid, {**shapes, "M": m, "N": n, "K": k}
