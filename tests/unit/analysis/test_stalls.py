"""Where a warp waits for global memory, and how far ahead the loads were issued."""

import pytest

from gfxlds.analysis.performance.stalls import stalls
from gfxlds.api import apply_passes
from gfxlds.passes.pipeline import deciding_passes
from tests.support import ROOT, dump

TILE = "tensor<128xi32, #b>"
POINTERS = "tensor<128x!tt.ptr<i32>, #b>"
KERNEL = """
#b = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
module attributes {"ttg.num-warps" = 4 : i32, ttg.target = "hip:gfx1250",
                   "ttg.threads-per-warp" = 32 : i32} {
  tt.func public @kernel(%p: !tt.ptr<i32>, %n: i32, %flag: i1) {
    %zero = arith.constant 0 : i32
    %one = arith.constant 1 : i32
    %ps = tt.splat %p : !tt.ptr<i32> -> POINTERS
    %ns = tt.splat %n : i32 -> TILE
    %last = scf.for %i = %zero to %n step %one iter_args(%old = %ns) -> (TILE) : i32 {
      BODY
      scf.yield %new : TILE
    }
    tt.store %ps, %last : POINTERS
    tt.return
  }
}
"""


def load(name, pointers="ps"):
    return f"%{name} = tt.load %{pointers} : POINTERS"


def work(name, operand="ns"):
    return f"%{name} = arith.muli %{operand}, %ns : TILE"


def leads(source, in_loops=True, working=("arith.muli", "tt.dot")):
    kernel, _ = apply_passes(source, deciding_passes())
    found = stalls(kernel, {op: 1 for op in kernel.ops if op.name in working})
    return [stall.lead for stall in found if bool(kernel.loop_of(stall.op)) == in_loops]


def loop_of(*lines):
    text = KERNEL.replace("BODY", "\n".join(lines))
    return text.replace("POINTERS", POINTERS).replace("TILE", TILE)


STORE = "tt.store %ps, %x : POINTERS"
ADDRESS = "%qs = tt.addptr %ps, %a : POINTERS, TILE"
SCALAR = ["%s = tt.load %p : !tt.ptr<i32>", "%a = tt.splat %s : i32 -> TILE"]
LOOPS = {
    "used at once": ([load("a"), work("new", "a")], [0]),
    "used after half the work": ([load("a"), work("x"), work("new", "a")], [0.5]),
    "used in the next iteration": ([work("x"), load("new"), work("y"), work("z", "old")], [4 / 3]),
    "hoisted together": ([load("a"), work("x", "a"), load("b"), work("new", "b")], [0]),
    "kept apart by a store": (
        [load("a"), work("x", "a"), STORE, load("b"), work("new", "b")],
        [0, 0],
    ),
    "an address that was loaded": ([load("a"), ADDRESS, load("b", "qs"), work("new", "b")], [0, 0]),
    "a scalar": ([*SCALAR, work("new", "a")], []),
    "a block table": ([*SCALAR, ADDRESS, load("b", "qs"), work("new", "b")], [0, 0]),
    "a store": ([work("x"), STORE, work("new")], []),
    "both arms of a branch": (
        [
            *(load("a"), "%new = scf.if %flag -> (TILE) {", work("x", "a")),
            *("scf.yield %x : TILE", "} else {", work("y", "a"), "scf.yield %y : TILE", "}"),
        ],
        [0, 0],
    ),
}


@pytest.mark.parametrize("name", LOOPS)
def test_loads_into_registers(name):
    lines, expected = LOOPS[name]
    assert leads(loop_of(*lines)) == pytest.approx(expected)


def test_a_value_carried_for_a_whole_iteration():
    assert leads(loop_of(load("new"), work("x", "old"))) == [1]


def test_a_loop_with_no_work():
    assert leads(loop_of(load("a"), work("new", "a")), working=()) == [0]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("naive_gemm_no_padding", [1]),
        ("gemm_int8_triple_buffered", [2]),
        ("gemm_async_copy_swizzled", [1]),
        ("gemm_warp_specialized_mbarrier", [3]),
        ("blog_attention_fwd_d256", [0, 0]),
    ],
)
def test_copies(name, expected):
    assert leads(dump(name), working=["tt.dot"]) == expected


def test_a_ring_that_a_wait_drains():
    text = (ROOT / "tests/launches/wait_drains_ring.ttgir").read_text()
    assert leads(text, working=["tt.dot"]) == [0]
    assert leads(text.replace("{num = 0", "{num = 4", 1), working=["tt.dot"]) == [2]


@pytest.mark.parametrize(
    ("name", "expected"), [("three_stages_overflow", [1]), ("async_copy_extra_slot", [1])]
)
def test_tritons_own_pipelines(name, expected):
    path = ROOT / "tests" / "launches" / f"{name}.ttgir"
    assert leads(path, working=["tt.dot"]) == expected


def test_two_tiles_that_are_loaded_and_stored_in_turn_stall_once():
    assert leads(ROOT / "tests/corpus/cdna/gfx942/matmul_nn_fp16.ttgir", working=["tt.dot"]) == [1]


def test_a_length_and_then_the_first_tile_stall_ahead_of_the_loop():
    assert len(leads(ROOT / "examples/decode/double.ttgir", in_loops=False)) == 2
