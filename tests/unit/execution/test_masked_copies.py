"""`run` on masked copies with no `other`, which leave old data in LDS."""

import numpy as np
import pytest

import gfxlds
from tests.kernels import kernel, line_of
from tests.support import ROOT, dump

CODE = "masked-copy-keeps-old-data"
SUMS_ROWS = (ROOT / "tests/races/proofs/masked_copy_keeps_stale.ttgir").read_text()


def sum_rows(text, height):
    x, y = np.ones((height, 64), np.float16), np.zeros((64, 64), np.float32)
    gfxlds.run(text, 1, [x, y, height])
    return y.sum() / 64


# By the last height, the full tiles' copies and loads are replayed.
@pytest.mark.parametrize("height", [40, 104, 680])
def test_summing_the_masked_rows_faults(height):
    with pytest.raises(gfxlds.KernelFault) as raised:
        sum_rows(SUMS_ROWS, height)
    fault = raised.value.diagnostic
    assert (fault.code, fault.line) == (CODE, line_of(SUMS_ROWS, "ttg.local_load"))
    assert f"line {line_of(SUMS_ROWS, 'async_copy_global')} an `other`" in fault.fix

    zeros = "%zeros = arith.constant dense<0.0> : tensor<64x64xf16, #blocked>\n%tile = "
    fixed = SUMS_ROWS.replace("%tile = ", zeros).replace("mask %16", "mask %16 other %zeros")
    assert sum_rows(fixed, height) == height


def test_whole_tiles_leave_nothing():
    assert sum_rows(SUMS_ROWS, 640) == 640


T, INDICES, MASK, POINTERS = "[512xf32]", "[512xi32]", "[512xi1]", "[512x!tt.ptr<f32>]"
BUFFER = "!ttg.memdesc<512xf32, #flat, #smem, mutable>"


def copy(mask=None):
    masked = f"mask {mask}" if mask else ""
    return f"""ttg.async_copy_global_to_local %from, %lds {masked} : {POINTERS} -> {BUFFER}
        ttg.async_commit_group
        ttg.async_wait {{num = 0 : i32}}"""


def load(name="%x"):
    return f"{name} = ttg.local_load %lds : {BUFFER} -> {T}"


def store(value="%x", mask=None):
    masked = f", {mask}" if mask else ""
    return f"amdg.buffer_store {value}, %out[%i]{masked} : !tt.ptr<f32> -> {T}"


EARLIER_TILE = "\n".join([copy(), load("%earlier"), store("%earlier")])
FILL = f"ttg.local_store %zeros, %lds : {T} -> {BUFFER}"


def code_of(*lines, chip="gfx1250"):
    """Run a kernel in which %low is true for the first 100 elements, and %high for the others."""
    head = f"""%i = tt.make_range {{start = 0 : i32, end = 512 : i32}} : {INDICES}
        %limit = arith.constant dense<100> : {INDICES}
        %zeros = arith.constant dense<0.0> : {T}
        %low = arith.cmpi slt, %i, %limit : {INDICES}
        %high = arith.cmpi sge, %i, %limit : {INDICES}
        %base = tt.splat %in : !tt.ptr<f32> -> {POINTERS}
        %from = tt.addptr %base, %i : {POINTERS}, {INDICES}
        %lds = ttg.local_alloc : () -> {BUFFER}"""
    parameters = "%in: !tt.ptr<f32>, %out: !tt.ptr<f32>, %no: i1"
    text = kernel(parameters, "\n".join([head, *lines]), chip=chip)
    try:
        gfxlds.run(text, 1, [np.ones(512, np.float32), np.zeros(512, np.float32), False])
    except gfxlds.KernelFault as fault:
        return fault.diagnostic.code
    return None


def reduced(value):
    return f"""%sum = "tt.reduce"({value}) <{{axis = 0 : i32}}> ({{ ^bb0(%a: f32, %b: f32):
          %c = arith.addf %a, %b : f32
          tt.reduce.return %c : f32 }}) : ({T}) -> f32
        tt.store %out, %sum : !tt.ptr<f32>"""


def scanned(is_reversed):
    options = f"axis = 0 : i32, reverse = {str(is_reversed).lower()}"
    return f"""%y = "tt.scan"(%x) <{{{options}}}> ({{ ^bb0(%a: f32, %b: f32):
          %c = arith.addf %a, %b : f32
          tt.scan.return %c : f32 }}) : ({T}) -> {T}"""


WHERE = f"%y = arith.select {{}}, %x, %zeros : {MASK}, {T}"
THROUGH_LDS = f"""%other = ttg.local_alloc %x : ({T}) -> {BUFFER}
    %y = ttg.local_load %other : {BUFFER} -> {T}"""
AS_ADDRESSES = f"""%j = arith.fptosi %x : {T} to {INDICES}
    %picked = tt.addptr %base, %j : {POINTERS}, {INDICES}"""
USES = {
    "stored": ([store()], CODE),
    "stored under the mask": ([store(mask="%low")], None),
    "stored under the other mask": ([store(mask="%high")], CODE),
    "replaced": ([WHERE.format("%low"), store("%y")], None),
    "selected": ([WHERE.format("%high"), store("%y")], CODE),
    "summed": ([reduced("%x")], CODE),
    "replaced and summed": ([WHERE.format("%low"), reduced("%y")], None),
    "scanned from the front": ([scanned(False), store("%y", "%low")], None),
    "scanned from the back": ([scanned(True), store("%y", "%low")], CODE),
    "through LDS": ([THROUGH_LDS, store("%y")], CODE),
    "through LDS, then masked": ([THROUGH_LDS, store("%y", "%low")], None),
    "a copy's addresses": ([AS_ADDRESSES, copy("%high").replace("%from", "%picked")], CODE),
    "a copy's masked addresses": ([AS_ADDRESSES, copy("%low").replace("%from", "%picked")], None),
}


@pytest.mark.parametrize("chip", ["gfx1250", "gfx950"])
@pytest.mark.parametrize("before", ["", EARLIER_TILE], ids=["never written", "an earlier tile"])
@pytest.mark.parametrize("use", USES)
def test_only_old_data_that_matters_is_a_fault(use, before, chip):
    lines, code = USES[use]
    assert code_of(before, copy("%low"), load(), *lines, chip=chip) == code


def test_a_factor_of_zero_cancels_an_earlier_tile_but_not_what_may_be_nan():
    weights = f"%w = arith.uitofp %low : {MASK} to {T}\n%y = arith.mulf %x, %w : {T}"
    assert code_of(EARLIER_TILE, copy("%low"), load(), weights, store("%y")) is None
    assert code_of(copy("%low"), load(), weights, store("%y")) == CODE


def repeated(*lines):
    bounds = (f"%n{number} = arith.constant {number} : i32" for number in (0, 1, 6))
    return "\n".join([*bounds, "scf.for %turn = %n0 to %n6 step %n1 : i32 {", *lines, "}"])


@pytest.mark.parametrize("chip", ["gfx1250", "gfx950"])
def test_data_that_the_kernel_means_to_keep(chip):
    use = load(), store()
    assert code_of(FILL, repeated(copy("%low"), *use), chip=chip) is None
    assert code_of(repeated(EARLIER_TILE, FILL, copy("%low"), *use), chip=chip) is None
    assert code_of(repeated(copy("%low"), copy("%high"), *use), chip=chip) is None
    assert code_of(repeated(copy(), copy("%low"), *use), chip=chip) is None
    assert code_of(FILL, EARLIER_TILE, copy("%low"), *use, chip=chip) == CODE


def test_a_scalar_mask_skips_the_copy_as_a_branch_would():
    never = f"%never = tt.splat %no : i1 -> {MASK}"
    assert code_of(EARLIER_TILE, never, copy("%never"), load(), store()) is None


@pytest.mark.parametrize(
    ("depth", "without_other", "is_fault"),
    [(320, "AB", False), (336, "A", False), (336, "B", False), (336, "AB", True), (16, "B", True)],
)
def test_a_gemm_may_keep_old_rows_and_columns_but_not_old_terms(depth, without_other, is_fault):
    text = dump("matmul_nn_fp16").read_text()
    for operand in without_other:
        text = text.replace({"A": " other %cst_1 ", "B": " other %cst "}[operand], " ")
    a, b = np.ones((208, depth), np.float16), np.ones((depth, 80), np.float16)
    c = np.zeros((208, 80), np.float16)
    if is_fault:
        with pytest.raises(gfxlds.KernelFault, match=CODE):
            gfxlds.run(text, (2, 1), [a, b, c, 208, 80, depth])
    else:
        gfxlds.run(text, (2, 1), [a, b, c, 208, 80, depth])
        assert (c == depth).all()
