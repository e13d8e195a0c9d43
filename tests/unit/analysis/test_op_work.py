"""Each op's vector work, spills, and LDS traffic that the cost model leaves out."""

import random
import statistics
from collections import Counter

import pytest

import gfxlds
from gfxlds.analysis.performance.op_work import OpWork, op_work
from gfxlds.analysis.performance.other_lds import expected_largest_load
from gfxlds.analysis.performance.registers import Registers
from tests.kernels import kernel
from tests.support import ROOT, cdna_dumps, dump, dumps


def work_of(source, registers=None, **options):
    """Return a kernel, and the work of its ops."""
    report = gfxlds.analyze(source, **options)
    analysed = report.analysed.kernel
    return analysed, op_work(analysed, registers or report.registers)


def named(source, name):
    return [work for op, work in work_of(source)[1].items() if op.name == name]


def in_loops(source, registers=None, **options):
    analysed, works = work_of(source, registers, **options)
    looping = [work for op, work in works.items() if analysed.loop_of(op)]
    totals = map(sum, zip(*(work[:-1] for work in looping)))
    return OpWork(*totals, is_priced=all(work.is_priced for work in looping))


def on_loaded(body, chip, warps=4):
    """Return a kernel that loads 2048 floats as %x, and stores the %y that `body` computes."""
    text = f"""
        %p = tt.splat %base : !tt.ptr<f32> -> [2048x!tt.ptr<f32>]
        %x = tt.load %p : [2048x!tt.ptr<f32>]
        {body}
        tt.store %p, %y : [2048x!tt.ptr<f32>]
    """
    return kernel("%base: !tt.ptr<f32>, %n: i32", text, chip=chip, warps=warps)


EXP2 = "%y = math.exp2 %x : [2048xf32]"
TO_BF16 = """
    %narrow = arith.truncf %x : [2048xf32] to [2048xbf16]
    %y = arith.extf %narrow : [2048xbf16] to [2048xf32]
"""
LOOP = """
    %c0 = arith.constant 0 : i32
    %c1 = arith.constant 1 : i32
    %y = scf.for %i = %c0 to %n step %c1 iter_args(%sum = %x) -> ([2048xf32]) : i32 {
      %same = math.log2 %x : [2048xf32]
      %power = math.exp2 %sum : [2048xf32]
      %product = arith.mulf %power, %same : [2048xf32]
      %next = arith.addf %product, %sum : [2048xf32]
      tt.store %p, %next : [2048x!tt.ptr<f32>]
      scf.yield %next : [2048xf32]
    }
"""


@pytest.mark.parametrize(
    ("chip", "warps", "cycles"),
    [
        ("gfx942", 4, 8 * 16),
        ("gfx950", 4, 8 * 8),
        ("gfx1250", 4, 16 * 2),
        ("gfx942", 8, 2 * 4 * 16),  # two warps share each SIMD
        ("gfx942", 1, 32 * 16),
    ],
)
def test_a_transcendental_holds_the_busiest_simd(chip, warps, cycles):
    assert named(on_loaded(EXP2, chip, warps), "math.exp2") == [OpWork(cycles)]


@pytest.mark.parametrize(("chip", "instructions"), [("gfx942", 44), ("gfx950", 4)])
def test_rounding_to_bf16_is_software_on_gfx942(chip, instructions):
    assert named(on_loaded(TO_BF16, chip), "arith.truncf") == [OpWork(4 * instructions)]


def test_invariant_work_is_hoisted_and_a_multiply_add_is_one_packed_instruction():
    assert in_loops(on_loaded(LOOP, "gfx942")) == OpWork(8 * 16 + 4 * 4)


def test_the_copies_of_a_broadcast_are_computed_once():
    body = """
        %p = tt.splat %base : !tt.ptr<f32> -> [64x1x!tt.ptr<f32>]
        %column = tt.load %p : [64x1x!tt.ptr<f32>]
        %wide = tt.broadcast %column : [64x1xf32] -> [64x64xf32]
        %y = math.exp2 %wide : [64x64xf32]
        %q = tt.splat %base : !tt.ptr<f32> -> [64x64x!tt.ptr<f32>]
        tt.store %q, %y : [64x64x!tt.ptr<f32>]
    """
    text = kernel("%base: !tt.ptr<f32>", body, chip="gfx942")
    assert named(text, "math.exp2") == [OpWork(2 * 16)]  # a lane has two rows


def test_inline_assembly_counts_its_instructions():
    body = r"""%y = tt.elementwise_inline_asm "v_mul_f32 $0, $1, $1\0As_nop 0\0Av_exp_f32 $0, $0"
        {constraints = "=v,v", packed_element = 1 : i32, pure = true}
        %x : [2048xf32] -> [2048xf32]"""
    assert named(on_loaded(body, "gfx942"), "tt.elementwise_inline_asm") == [OpWork(8 * (4 + 16))]


@pytest.mark.parametrize(("symbol", "is_priced"), [("__ocml_tanh_f32", True), ("mine", False)])
def test_only_known_external_functions_are_priced(symbol, is_priced):
    body = f"""%y = tt.extern_elementwise %x
        {{libname = "", libpath = "", pure = true, symbol = "{symbol}"}}
        : ([2048xf32]) -> [2048xf32]"""
    (work,) = named(on_loaded(body, "gfx1250"), "tt.extern_elementwise")
    assert work == OpWork(16 * 2 if is_priced else 0, is_priced=is_priced)


def test_an_unknown_op_is_unpriced_only_if_it_has_tensors():
    body = """
        %m = "new.scalar"(%n) : (i32) -> i32
        %y = "new.tensor"(%x, %m) : ([2048xf32], i32) -> [2048xf32]
    """
    assert named(on_loaded(body, "gfx942"), "unknown.op") == [OpWork(is_priced=False)]


def test_the_whole_corpus_is_priced_but_for_a_print():
    paths = [
        *dumps()[::3],
        *dumps("extra")[::3],
        *cdna_dumps()[::3],
        dump("print_assert_libdevice"),
    ]
    works = (item for path in paths for item in work_of(path)[1].items())
    assert {op.name for op, work in works if not work.is_priced} == {"tt.print"}


@pytest.mark.parametrize(("lanes", "banks"), [(32, 64), (32, 32), (16, 16)])
def test_the_largest_bank_load_agrees_with_sampling(lanes, banks):
    rng = random.Random(0)
    loads = (max(Counter(rng.choices(range(banks), k=lanes)).values()) for _ in range(2000))
    assert expected_largest_load(lanes, banks) == pytest.approx(statistics.mean(loads), rel=0.06)


def test_a_histogram_in_a_loop_is_priced():
    work = in_loops(ROOT / "tests/launches/histogram_loop.ttgir")
    # Each port serves two warps. A warp zeroes 2 counters, adds to 32 and reads 2.
    assert work.is_priced
    assert work.lds_cycles == pytest.approx(2 * (2 + 32 * expected_largest_load(32, 64) + 2))


def test_a_gather_from_a_buffer_takes_its_indices_as_random():
    (work,) = named(dump("lds_gather_scatter"), "ttg.local_gather")
    assert work.lds_cycles == pytest.approx(2 * 16 * expected_largest_load(32, 64))


@pytest.mark.parametrize(
    ("name", "bytes_per_cycle"),
    [("blog_gemm_standard_padded", 512), ("gfx950/gluon_direct_padded", 128)],
)
def test_copies_fill_lds_at_the_rate_of_stores(name, bytes_per_cycle):
    moved_bytes = gfxlds.analyze(dump(name)).hot_loop.global_bytes
    assert in_loops(dump(name)).lds_cycles == moved_bytes / bytes_per_cycle > 0


def test_the_estimates_of_a_loop_are_scaled_to_its_assembly():
    assembly = (
        "; %bb.0:\n\tscratch_store_dword off, v0, off\n"
        ".LBB0_1: ; =>This Inner Loop Header: Depth=1\n"
        + "\tv_exp_f32 v0, v0\n" * 18
        + "\tglobal_store_dword v[0:1], v0, off\n" * 8
        + "\tscratch_load_dwordx2 v[0:1], off, off\n\tds_bpermute_b32 v0, v1, v0\n"
        ".LBB0_2:\n\ts_endpgm\n.vgpr_count: 9\n.vgpr_spill_count: 2\n"
    )
    text = on_loaded(LOOP, "gfx942")
    registers = Registers.in_assembly(assembly, work_of(text)[0].target)
    assert {op.name: work for op, work in work_of(text, registers)[1].items()} == {
        "math.exp2": OpWork(2 * 128),
        "arith.addf": OpWork(2 * 16),
        "scf.yield": OpWork(lds_cycles=2 * 4, spill_instructions=1, spill_bytes=8 * 256),
        "tt.return": OpWork(spill_instructions=1, spill_bytes=4 * 256),
    }


def gemm(warps):
    """Return the TTGIR of a 256x256x64 GEMM for gfx942."""
    return ROOT / f"tests/op_work/gemm_256x256_{warps}_warps.ttgir"


def test_spills_are_estimated_only_far_over_the_budget():
    assert in_loops(gemm(8)).spill_instructions == 0
    # Triton's build has 732.
    assert 300 < in_loops(gemm(2)).spill_instructions < 1500
    assert gfxlds.analyze(gemm(2)).registers.spills_in_loops is None


def test_registers_that_hold_no_demand_give_the_same_spills():
    assert in_loops(gemm(2), Registers(512, None, "estimate", None)) == in_loops(gemm(2))
