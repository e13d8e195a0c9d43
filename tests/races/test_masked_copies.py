"""The proof about masked copies with no `other`. `run` must agree with each verdict."""

import re
import subprocess
import sys

import numpy as np
import pytest

import gfxlds
from tests.kernels import kernel, line_of
from tests.support import ROOT, dump

CODE = "masked-copy-keeps-old-data"
SUMS_ROWS = (ROOT / "tests/races/proofs/masked_copy_keeps_stale.ttgir").read_text()


def test_the_failure_has_a_witness_and_names_the_call():
    (failure,) = gfxlds.verify(SUMS_ROWS).failures
    assert (failure.code, failure.line) == (CODE, line_of(SUMS_ROWS, "ttg.local_load"))
    assert failure.other_line == line_of(SUMS_ROWS, "async_copy_global")
    assert failure.fix.startswith(
        "masked_copy_keeps_stale.py:19: pass `other=0` to `async_copy.global_load_to_shared`, or"
    )
    x, y = np.ones((64, 64), np.float16), np.zeros((64, 64), np.float32)
    with pytest.raises(gfxlds.KernelFault, match=CODE):
        gfxlds.run(SUMS_ROWS, 1, [x, y, failure.witness.arguments["height"]])
    assert gfxlds.analyze(SUMS_ROWS).synchronisation == "failed"


def test_the_fix_is_proved():
    zeros = "%zeros = arith.constant dense<0.0> : tensor<64x64xf16, #blocked>\n%tile = "
    fixed = SUMS_ROWS.replace("%tile = ", zeros).replace("mask %16", "mask %16 other %zeros")
    assert gfxlds.verify(fixed).status == "proved"


def test_assumptions_are_respected():
    assert gfxlds.verify(SUMS_ROWS, assume=["height % 64 == 0"]).status == "proved"
    (failure,) = gfxlds.verify(SUMS_ROWS, assume=["height >= 640"]).failures
    assert failure.witness.arguments == {"height": 641}


T, INDICES, MASK, POINTERS = "[512xf32]", "[512xi32]", "[512xi1]", "[512x!tt.ptr<f32>]"
SLOT = "!ttg.memdesc<512xf32, #flat, #smem, mutable>"
RING = SLOT.replace("512", "2x512")
HEAD = f"""%i = tt.make_range {{start = 0 : i32, end = 512 : i32}} : {INDICES}
    %c0 = arith.constant 0 : i32
    %c1 = arith.constant 1 : i32
    %c2 = arith.constant 2 : i32
    %c512 = arith.constant 512 : i32
    %zeros = arith.constant dense<0.0> : {T}
    %ns = tt.splat %n : i32 -> {INDICES}
    %low = arith.cmpi slt, %i, %ns : {INDICES}
    %high = arith.cmpi sge, %i, %ns : {INDICES}
    %higher = arith.cmpi sgt, %i, %ns : {INDICES}
    %base = tt.splat %in : !tt.ptr<f32> -> {POINTERS}
    %from = tt.addptr %base, %i : {POINTERS}, {INDICES}
    %ring = ttg.local_alloc : () -> {RING}
    %lds = ttg.memdesc_index %ring[%c0] : {RING} -> {SLOT}"""


def copy(mask=None, slot="%lds"):
    masked = f"mask {mask}" if mask else ""
    return f"""ttg.async_copy_global_to_local %from, {slot} {masked} : {POINTERS} -> {SLOT}
        ttg.async_commit_group
        ttg.async_wait {{num = 0 : i32}}"""


def load(name="%x", slot="%lds"):
    return f"{name} = ttg.local_load {slot} : {SLOT} -> {T}"


def store(value="%x", mask=None):
    masked = f", {mask}" if mask else ""
    return f"amdg.buffer_store {value}, %out[%i]{masked} : !tt.ptr<f32> -> {T}"


def where(mask):
    return f"%y = arith.select {mask}, %x, %zeros : {MASK}, {T}"


def combined(op, attributes, result):
    return f"""%y = "tt.{op}"(%x) <{{axis = 0 : i32{attributes}}}> ({{ ^bb0(%a: f32, %b: f32):
          %c = arith.addf %a, %b : f32
          tt.{op}.return %c : f32 }}) : ({T}) -> {result}"""


def repeated(*lines):
    return "\n".join(["scf.for %turn = %c0 to %m step %c1 : i32 {", *lines, "}"])


def pipelined(mask):
    """Sum n numbers through the ring. %now is the mask of this tile, and %next of the next."""
    return f"""{copy("%low")}
        %sum:3 = scf.for %top = %c0 to %n step %c512
            iter_args(%acc = %zeros, %now = %low, %at = %c0)
            -> ({T}, {MASK}, i32) : i32 {{
          %on = arith.addi %top, %c512 : i32
          %left = arith.subi %n, %on : i32
          %lefts = tt.splat %left : i32 -> {INDICES}
          %next = arith.cmpi slt, %i, %lefts : {INDICES}
          %to = arith.subi %c1, %at : i32
          %empty = ttg.memdesc_index %ring[%to] : {RING} -> {SLOT}
          %full = ttg.memdesc_index %ring[%at] : {RING} -> {SLOT}
          {copy("%next", "%empty")}
          {load("%x", "%full")}
          {where(mask)}
          %more = arith.addf %acc, %y : {T}
          scf.yield %more, %next, %to : {T}, {MASK}, i32
        }}
        {store("%sum#0")}"""


RAGGED = [copy("%low"), load()]
FILL = f"ttg.local_store %zeros, %lds : {T} -> {SLOT}"
EARLIER_TILE = "\n".join([copy(), load("%earlier"), store("%earlier")])
THROUGH_LDS = f"""%other = ttg.local_alloc %x : ({T}) -> {SLOT}
    %y = ttg.local_load %other : {SLOT} -> {T}"""
WEIGHTED = f"%w = arith.uitofp %low : {MASK} to {T}\n%y = arith.mulf %x, %w : {T}"
IF_LARGE = f"%large = arith.cmpi sge, %n, %c512 : i32\n%all = tt.splat %large : i1 -> {MASK}"
CASES = {
    "stored": ("failed", [*RAGGED, store()]),
    "stored under the mask": ("proved", [*RAGGED, store(mask="%low")]),
    "stored under another mask": ("failed", [*RAGGED, store(mask="%higher")]),
    "replaced": ("proved", [*RAGGED, where("%low"), store("%y")]),
    "selected": ("failed", [*RAGGED, where("%high"), store("%y")]),
    "summed": (
        "failed",
        [*RAGGED, combined("reduce", "", "f32"), "tt.store %out, %y : !tt.ptr<f32>"],
    ),
    "scanned": ("proved", [*RAGGED, combined("scan", ", reverse = false", T), store("%y", "%low")]),
    "scanned from the back": (
        "failed",
        [*RAGGED, combined("scan", ", reverse = true", T), store("%y", "%low")],
    ),
    "through LDS": ("failed", [*RAGGED, THROUGH_LDS, store("%y")]),
    "through LDS, then masked": ("proved", [*RAGGED, THROUGH_LDS, store("%y", "%low")]),
    "filled before": ("proved", [FILL, repeated(*RAGGED, store())]),
    "filled, but then used": ("failed", [FILL, EARLIER_TILE, *RAGGED, store()]),
    "two halves": ("proved", [repeated(copy("%high"), *RAGGED, store())]),
    "two halves with a gap": ("failed", [repeated(copy("%higher"), *RAGGED, store())]),
    "on top of a tile": ("proved", [repeated(copy(), *RAGGED, store())]),
    "zero times what may be NaN": ("failed", [*RAGGED, WEIGHTED, store("%y")]),
    "zero times an earlier tile": ("unknown", [EARLIER_TILE, *RAGGED, WEIGHTED, store("%y")]),
    "a tile kept on purpose": ("proved", [IF_LARGE, EARLIER_TILE, copy("%all"), load(), store()]),
    "under a guard": ("proved", [IF_LARGE, *RAGGED, "scf.if %large {", store(), "}"]),
    "under an assume": ("proved", [IF_LARGE, "llvm.intr.assume %large : i1", *RAGGED, store()]),
    "a ring, with its own mask": ("proved", [pipelined("%now")]),
    "a ring, with the first tile's mask": ("failed", [pipelined("%low")]),
}


def text_of(lines, chip="gfx1250"):
    parameters = "%in: !tt.ptr<f32>, %out: !tt.ptr<f32>, %n: i32, %m: i32"
    return kernel(parameters, "\n".join([HEAD, *lines]), chip=chip)


def run(text, n=1, m=1):
    gfxlds.run(text, 1, [np.ones(512, np.float32), np.zeros(512, np.float32), n, m])


@pytest.mark.parametrize("chip", ["gfx1250", "gfx950"])
@pytest.mark.parametrize("name", CASES)
def test_only_old_data_that_matters_fails(name, chip):
    status, lines = CASES[name]
    text = text_of(lines, chip)
    verdict = gfxlds.verify(text)
    assert verdict.status == status
    for failure in verdict.failures:
        assert failure.code == CODE
        with pytest.raises(gfxlds.KernelFault, match=CODE):
            run(text, **failure.witness.arguments)
    if status != "failed":
        for n in (600, 1100) if "assume" in name else (1, 100, 600, 1100):
            run(text, n, 3)


def test_a_tile_that_a_scalar_mask_leaves_unwritten():
    text = text_of([IF_LARGE, copy("%all"), load(), store()])
    (failure,) = gfxlds.verify(text).failures
    assert failure.code == CODE
    with pytest.raises(gfxlds.KernelFault):
        run(text, **failure.witness.arguments)


@pytest.mark.parametrize(
    ("name", "needed"),
    [("two halves with a gap", [0]), ("a ring, with the first tile's mask", [1])],
)
def test_the_fix_names_the_copies_that_need_other(name, needed):
    text = text_of(CASES[name][1])
    (failure,) = gfxlds.verify(text).failures
    lines = [line_of(text, "async_copy_global", number) for number in needed]
    assert list(map(int, re.findall(r"line (\d+)", failure.fix))) == lines


def test_many_branches_between_the_load_and_the_store():
    lines = [copy("%low"), load("%x0")]
    for step in range(24):
        lines.append(f"""%bit{step} = arith.constant {step} : i32
            %is{step} = arith.cmpi ne, %m, %bit{step} : i32
            %x{step + 1} = scf.if %is{step} -> {T} {{
              %square = arith.mulf %x{step}, %x{step} : {T}
              scf.yield %square : {T}
            }} else {{ scf.yield %x{step} : {T} }}""")
    assert gfxlds.verify(text_of([*lines, store("%x24", "%low")])).status == "proved"


def test_a_gemm_may_keep_old_rows_and_columns_but_not_old_terms():
    text = dump("matmul_nn_fp16").read_text()
    text = re.sub(r" other %\w+ ", " ", text)
    assert gfxlds.verify(text, assume=["K % 64 == 0"]).status == "proved"
    failure = gfxlds.verify(text).failures[0]
    assert "pass `other=0` to `tl.load`" in failure.fix
    sizes = [failure.witness.arguments[name] for name in "MNK"]
    arrays = [np.ones(1 << 16, np.float16) for _ in "abc"]
    with pytest.raises(gfxlds.KernelFault, match=CODE):
        gfxlds.run(text, failure.witness.grid, [*arrays, *sizes])


def test_the_pipeliners_own_masks_need_no_solver():
    script = (
        "import gfxlds, pathlib, sys; report = gfxlds.analyze(pathlib.Path(sys.argv[1]));"
        "print(report.synchronisation, 'z3' in sys.modules)"
    )
    command = [sys.executable, "-c", script, str(dump("matmul_split_k_atomic"))]
    assert subprocess.check_output(command, text=True, cwd=ROOT).split() == ["proved", "False"]
