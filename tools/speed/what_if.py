"""How many accesses the what-if API prices in a second. No two share a pair of layouts."""

from __future__ import annotations

import time
from itertools import product

import gfxlds


def questions() -> list[tuple[tuple[int, int], str, str, str]]:
    """What a tuner would ask about a GEMM's operands."""
    found: list[tuple[tuple[int, int], str, str, str]] = []
    shapes = product((64, 128, 256), (32, 64, 128))
    warps = ("[[0, 1], [1, 0]]", "[[1, 0], [2, 0]]", "[[0, 1], [1, 0], [2, 0]]")
    orders = ("[1, 0]", "[0, 1]")
    for shape, warp, operand, order, step in product(shapes, warps, (0, 1), orders, range(5)):
        mma = (
            "#ttg.amd_wmma<{version = 3, isTranspose = true, "
            f"ctaLayout = {{warp = {warp}}}, instrShape = [16, 16, 32]}}>"
        )
        registers = f"#ttg.dot_op<{{opIdx = {operand}, parent = {mma}, kWidth = 8}}>"
        padded = f"#ttg.padded_shared<[{32 << step}:+8] {{order = {order}, shape = {list(shape)}}}>"
        swizzled = (
            f"#ttg.swizzled_shared<{{vec = 8, perPhase = 1, maxPhase = {1 << step}, "
            f"order = {order}}}>"
        )
        found += [(shape, "f16", registers, shared) for shared in (padded, swizzled)]
    return found


def prices_per_second() -> float:
    first, *rest = questions()
    gfxlds.price_access(*first)
    start = time.perf_counter()
    for question in rest:
        gfxlds.price_access(*question)
    return len(rest) / (time.perf_counter() - start)
