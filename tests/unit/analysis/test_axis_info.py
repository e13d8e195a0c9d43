"""AxisInfo folds constants at their own width and signedness, which decides a copy's width."""

import pytest

import gfxlds
from tests.kernels import kernel
from tests.support import needs_triton
from tools import oracle

RUNS = "#ttg.blocked<{sizePerThread = [16], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>"
OFFSETS, POINTERS = f"tensor<2048xi32, {RUNS}>", f"tensor<2048x!tt.ptr<i8>, {RUNS}>"
BUFFER = "!ttg.memdesc<2048xi8, #flat, #smem, mutable>"

CASES = pytest.mark.parametrize(
    ("op", "left", "right", "instructions"),
    [
        ("minsi", -16, 3, 1),
        ("minui", -16, 3, 16),
        ("maxui", -16, 3, 1),
        ("divui", -16, 3, 1),
        ("divui", -12, 61, 16),
        ("divsi", 5, 0, 16),
    ],
)


def copy_at_offset(op, left, right):
    """Return a kernel in which each lane stores 16 bytes, at an offset of `left op right`."""
    body = f"""\
%buffer = ttg.local_alloc : () -> {BUFFER}
%left = arith.constant dense<{left}> : {OFFSETS}
%right = arith.constant dense<{right}> : {OFFSETS}
%start = arith.{op} %left, %right : {OFFSETS}
%range = tt.make_range {{start = 0 : i32, end = 2048 : i32}} : {OFFSETS}
%offsets = arith.addi %range, %start : {OFFSETS}
%base = tt.splat %p : !tt.ptr<i8> -> {POINTERS}
%to = tt.addptr %base, %offsets : {POINTERS}, {OFFSETS}
%token = amdg.async_copy_local_to_global %buffer, %to : {BUFFER} -> {POINTERS}"""
    return kernel("%p: !tt.ptr<i8> {tt.divisibility = 16 : i32}", body)


@CASES
def test_the_folded_offset_decides_the_width(op, left, right, instructions):
    (copy,) = gfxlds.analyze(copy_at_offset(op, left, right)).accesses
    assert sum(copy.instructions.values()) == instructions


@needs_triton
@CASES
def test_the_expected_counts_are_tritons(op, left, right, instructions):
    (issued,) = oracle.call(
        "tools.oracle.copies:copies_in", copy_at_offset(op, left, right)
    ).values()
    assert len(issued) == instructions
