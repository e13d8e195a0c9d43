"""What the pass promises beyond offsets, which the differential and FileCheck tests cover."""

import re

import pytest

from gfxlds.analysis.ir.decisions import lds_bytes_of, offsets_of
from gfxlds.dialects import context
from gfxlds.dialects.syntax import parse_module, print_module
from gfxlds.passes.allocate_lds import AllocateLds
from gfxlds.support.diagnostics import collecting
from tests.support import sweep
from tools.generators.allocation import random_allocation_kernel

TYPES = """
#shared = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>
!M = !ttg.memdesc<1024xi8, #shared, #ttg.shared_memory, mutable>
"""


def allocate(module, optimize=False):
    with collecting() as found:
        AllocateLds(optimize).apply(context(), module)
    return [diagnostic.code for diagnostic in found]


def offsets(module):
    return [offsets_of(op) for op in module.walk() if op.name == "ttg.local_alloc"]


@pytest.mark.parametrize("seed", range(sweep(10, 100)))
def test_only_result_attributes_change_and_stale_ones_are_replaced(seed):
    fresh, stale = (parse_module(random_allocation_kernel(seed)) for _ in range(2))
    before = print_module(fresh)
    allocate(fresh)
    allocate(stale, optimize=True)
    allocate(stale)
    assert [op.attributes for op in stale.walk()] == [op.attributes for op in fresh.walk()]
    for op in fresh.walk():
        for name in [name for name in op.attributes if re.match(r"allocation\.|ttg\.shared", name)]:
            del op.attributes[name]
    assert print_module(fresh) == before


def test_an_overflow_still_gets_its_offsets_even_past_32_bits():
    allocs = [
        f"%b{i} = ttg.local_alloc {{alignment = {1 << 30} : i32}} : () -> !M" for i in range(3)
    ]
    uses = [f"ttg.local_dealloc %b{i} : !M" for i in range(3)]
    module = parse_module("\n".join([TYPES, "tt.func @kernel() {", *allocs, *uses, "tt.return }"]))
    assert allocate(module) == ["lds-overflow"]
    assert offsets(module) == [(0,), (1 << 30,), (2 << 30,)]
    assert lds_bytes_of(module) == (2 << 30) + 1024


def test_a_buffer_returned_by_a_public_function_stays_alive():
    """Triton loses track of it, and overlaps the two."""
    module = parse_module(f"""{TYPES}
    tt.func public @same(%given: !M) -> !M attributes {{noinline = true}} {{
        tt.return %given : !M
    }}
    tt.func @kernel() {{
        %a = ttg.local_alloc : () -> !M
        %returned = tt.call @same(%a) : (!M) -> !M
        %b = ttg.local_alloc : () -> !M
        ttg.local_dealloc %b : !M
        ttg.local_dealloc %returned : !M
        tt.return
    }}""")
    allocate(module)
    assert offsets(module) == [(0,), (1024,)]


@pytest.mark.parametrize(("calls", "nesting"), [(2, 0), (1, 15)], ids=["doubling", "deep"])
def test_inlining_is_bounded(calls, nesting):
    functions = ["tt.func private @f0(%m: !M, %c: i1) { ttg.local_dealloc %m : !M\ntt.return }"]
    for n in range(1, 40):
        body = f"tt.call @f{n - 1}(%m, %c) : (!M, i1) -> ()\n" * calls
        body = "scf.if %c {\n" * nesting + body + "}\n" * nesting
        functions.append(f"tt.func private @f{n}(%m: !M, %c: i1) {{\n{body}tt.return }}")
    kernel = """tt.func @kernel(%c: i1) {
        %m = ttg.local_alloc : () -> !M
        tt.call @f39(%m, %c) : (!M, i1) -> ()
        tt.return
    }"""
    module = parse_module("\n".join([TYPES, *functions, kernel]))
    assert (allocate(module), lds_bytes_of(module)) == ([], 1024)
