"""Small kernels, and the steps before a proof or a listing, for the tests of both."""

import re

import gfxlds
from gfxlds.api import apply_passes
from gfxlds.execution.proof import prove_module
from gfxlds.passes.lowering import lower_module
from gfxlds.passes.pipeline import deciding_passes
from gfxlds.target import GFX1250
from tests.support import dumps
from tools.generators.accesses import random_access_kernel
from tools.generators.small import COLUMNS, RING, ROWS, TILE, kernel

EVERY_DUMP = [*dumps("core"), *dumps("cases"), *dumps("extra")]

ROUND_TRIP = kernel(f"""
    %ring = ttg.local_alloc : () -> {RING}
    %tile = ttg.memdesc_index %ring[%i] : {RING} -> {TILE}
    ttg.local_store %x, %tile : {ROWS} -> {TILE}
    %y = ttg.local_load %tile : {TILE} -> {ROWS}""")
CONVERSION = kernel(f"%y = ttg.convert_layout %x : {ROWS} -> {COLUMNS}", COLUMNS)

SPECIALIZED = kernel(f"""
    %ring = ttg.local_alloc : () -> {RING}
    %y = ttg.warp_specialize(%ring, %i)
    default {{ ttg.warp_yield %x : {ROWS} }}
    partition0(%r: {RING}, %j: i32) num_warps(4) {{
      %tile = ttg.memdesc_index %r[%j] : {RING} -> {TILE}
      %zero = arith.constant dense<0.0> : {ROWS}
      ttg.local_store %zero, %tile : {ROWS} -> {TILE}
      ttg.warp_return
    }}
    partition1(%r: {RING}, %j: i32) num_warps(8) {{ ttg.warp_return }}
    : ({RING}, i32) -> {ROWS}""")


def verify_in_range(text, optimize=False):
    """Verify a kernel whose arguments `%i`, `%j` or `%slot` index a ring, for indices in range."""
    signature = re.findall(r"tt\.func .*", text)[-1]
    indices = re.findall(r"%(i|j|slot): i32", signature)
    return gfxlds.verify(text, optimize, assume=[f"{name} == 0" for name in indices])


def decided(source, optimize=False, transposed_loads=True):
    """Return the module after allocation and selection."""
    return apply_passes(source, deciding_passes(optimize, transposed_loads))[0].module


def after_mutating(source, kind, mutate, index=0):
    """Return the proof's failures after `mutate` has changed one lowered op of this kind."""

    def lower(module):
        lowered = lower_module(module)
        victim = [op for op in module.walk() if isinstance(op, kind)][index]
        mutate(victim)
        for ops in lowered.ops_of.values():
            ops[:] = [op for op in ops if op.parent]
        return lowered

    return prove_module(decided(source), lower).failures


def random_accesses(count, chip=GFX1250):
    return ((seed, random_access_kernel(seed, chip)) for seed in range(count))
