"""Tensor, memory and control-flow ops that no corpus kernel reaches."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from xdsl.dialects import arith

import gfxlds
from gfxlds.dialects import amdg, scf, tt, ttg
from gfxlds.dialects.arith import ARITH
from gfxlds.dialects.cf import CF
from gfxlds.execution.runtime import elementwise, preparation, tensors
from tests.kernels import evaluate, kernel
from tools.references.launch import BF16, E4M3, F32, random_source, wide
from tools.references.matmul import fp4, scales

I32 = np.int32


def test_slices_joined_in_another_order():
    x = np.arange(32 * 16, dtype=I32).reshape(32, 16)
    corners = {"p": "16, 8", "q": "16, 0", "s": "0, 8", "t": "0, 0"}
    body = "".join(
        f"%{name} = amdg.extract_slice %a [{corner}] : [32x16xi32] to [16x8xi32]\n"
        for name, corner in corners.items()
    )
    body += f"%r = amdg.concat %p, %q, %s, %t : {', '.join(['[16x8xi32]'] * 4)} -> [32x16xi32]"
    assert_array_equal(evaluate(body, [x], I32), np.roll(x, (16, 8), (0, 1)))


def test_fp4_is_widened_low_nibble_first():
    values, packed = fp4(random_source(), (4, 64), 1)
    body = "%r = ttg.fp4_to_fp %a {axis = 1 : i32} : [4x32xi8] -> [4x64xbf16]"
    assert_array_equal(wide(evaluate(body, [packed], BF16, (4, 64))), values)


def test_scaled_fp4_casts_are_inverses():
    (values, packed), (factors, scale) = (
        fp4(random_source(), (4, 64), 1),
        scales(random_source(), 4, 64),
    )
    body = "%r = amdg.scaled_{}cast_fp4 %a scale %b {{axis = 1 : i32}} : [{}], [4x2xi8] -> [{}]"
    widened = evaluate(body.format("up", "4x32xi8", "4x64xbf16"), [packed, scale], BF16, (4, 64))
    assert_array_equal(wide(widened), values * factors)
    back = evaluate(
        body.format("down", "4x64xbf16", "4x32xi8"), [widened, scale], np.uint8, (4, 32)
    )
    assert_array_equal(back, packed)


def test_scaled_fp8_casts():
    x, scale = F32([[3, 900] * 4]), np.uint8([[128]])
    body = "%r = amdg.scaled_downcast_fp8 %a scale %b {axis = 1 : i32} : "
    narrow = evaluate(body + "[1x8xf32], [1x1xi8] -> [1x8xf8E4M3FN]", [x, scale], E4M3)
    assert_array_equal(wide(narrow), [[1.5, 448] * 4])
    body = "%r = amdg.scaled_upcast_fp8 %a scale %b : [1x8xf8E4M3FN], [1x8xi8] -> [1x8xbf16]"
    widened = evaluate(body, [narrow, np.uint8([[129, 126] * 3 + [255, 127]])], BF16)
    assert_array_equal(wide(widened), [[6, 224] * 3 + [np.nan, 448]])


def test_histogram_ignores_values_without_a_bin():
    found = evaluate(
        "%r = tt.histogram %a : [8xi32] -> [4xi32]", [I32([0, 3, 3, -1, 4, 9, 1, 3])], I32, (4,)
    )
    assert found.tolist() == [1, 1, 0, 3]


def test_a_reverse_scan_keeps_the_order_of_its_operands():
    """The combiner returns what has been accumulated, so every element becomes the last."""
    body = """%r = "tt.scan"(%a) <{axis = 0 : i32, reverse = true}> ({
        ^bb0(%so_far: i32, %next: i32):
          tt.scan.return %so_far : i32
        }) : ([8xi32]) -> [8xi32]"""
    assert evaluate(body, [np.arange(8, dtype=I32)], I32).tolist() == [7] * 8


def test_a_combiner_may_branch():
    body = """%r = "tt.scan"(%a) <{axis = 0 : i32, reverse = false}> ({
        ^bb0(%x: i32, %y: i32):
          %less = arith.cmpi slt, %x, %y : i32
          %larger = scf.if %less -> (i32) { scf.yield %y : i32 } else { scf.yield %x : i32 }
          tt.scan.return %larger : i32
        }) : ([8xi32]) -> [8xi32]"""
    assert evaluate(body, [I32([1, 0, 4, 2, 4, 7, 3, 9])], I32).tolist() == [1, 1, 4, 4, 4, 7, 7, 9]


def test_a_map_of_packs():
    body = """%r = "tt.map_elementwise"(%a, %b) <{pack = 2 : i32}> ({
        ^bb0(%a0: i32, %a1: i32, %b0: i32, %b1: i32):
          %r0 = arith.subi %a0, %b0 : i32
          %r1 = arith.subi %a1, %b1 : i32
          tt.map_elementwise.return %r0, %r1 : i32, i32
        }) : ([4xi32], [4xi32]) -> [4xi32]"""
    assert evaluate(body, I32([[10, 20, 30, 40], [1, 2, 3, 4]]), I32).tolist() == [9, 18, 27, 36]


@pytest.mark.parametrize(
    ("kind", "seen", "final"),
    [
        ("add", [6, 9, 7, 0], 12),
        ("and", [6, 2, 2, 0], 0),
        ("or", [6, 7, -1, 0], -1),
        ("xor", [6, 5, -5, 0], -2),
        ("max", [6, 6, 6, 0], 6),
        ("min", [6, 3, -2, 0], -2),
        ("umax", [6, 6, -2, 0], -2),
        ("umin", [6, 3, 3, 0], 3),
        ("exch", [6, 3, -2, 0], 5),
    ],
)
def test_atomics_on_one_address_take_turns(kind, seen, final):
    body = f"""%values = arith.constant dense<[3, -2, 5, 99]> : [4xi32]
        %mask = arith.constant dense<[true, true, true, false]> : [4xi1]
        %same = tt.splat %cell : !tt.ptr<i32> -> [4x!tt.ptr<i32>]
        %old = tt.atomic_rmw {kind}, relaxed, gpu, %same, %values, %mask
            : ([4x!tt.ptr<i32>], [4xi32], [4xi1]) -> [4xi32]
        %i = tt.make_range {{start = 0 : i32, end = 4 : i32}} : [4xi32]
        amdg.buffer_store %old, %out[%i] : !tt.ptr<i32> -> [4xi32]"""
    cell, out = I32([6]), np.ones(4, I32)
    gfxlds.run(kernel("%cell: !tt.ptr<i32>, %out: !tt.ptr<i32>", body), 1, [cell, out])
    assert (out.tolist(), cell[0]) == (seen, final)


@pytest.mark.parametrize("use", ["", "tt.store %same, %old, %never : [4x!tt.ptr<f16>]"])
def test_float_atomics_round_in_row_major_order_whether_or_not_their_result_is_used(use):
    """In f16, 2048 + 1 is 2048. Any other order would leave another sum."""
    body = f"""%values = arith.constant dense<[1.0, 1.0, -2048.0, 1.0]> : [4xf16]
        %never = arith.constant dense<false> : [4xi1]
        %same = tt.splat %cell : !tt.ptr<f16> -> [4x!tt.ptr<f16>]
        %old = tt.atomic_rmw fadd, relaxed, gpu, %same, %values
            : ([4x!tt.ptr<f16>], [4xf16]) -> [4xf16]
        {use}"""
    cell = np.float16([2048])
    gfxlds.run(kernel("%cell: !tt.ptr<f16>", body), 1, [cell])
    assert cell[0] == 1


def test_descriptor_accesses_are_clipped_on_every_side():
    body = """%before = arith.constant -1 : i32
        %two = arith.constant 2 : i32
        %rows = arith.constant dense<[2, 7]> : [2xi32]
        %x = tt.descriptor_load %src[%before, %two] : !tt.tensordesc<2x4xf32> -> [2x4xf32]
        tt.descriptor_store %dst[%before, %before], %x : !tt.tensordesc<2x4xf32>, [2x4xf32]
        tt.descriptor_reduce add, %dst[%before, %two], %x : !tt.tensordesc<2x4xf32>, [2x4xf32]
        %y = tt.descriptor_gather %row[%rows, %before]
            : (!tt.tensordesc<1x4xf32>, [2xi32], i32) -> [2x4xf32]
        tt.descriptor_scatter %row[%rows, %two], %y
            : !tt.tensordesc<1x4xf32>, [2xi32], i32, [2x4xf32]"""
    parameters = "%src: !tt.tensordesc<2x4xf32>, %dst: !tt.tensordesc<2x4xf32>, "
    src, dst = np.arange(1, 13, dtype=F32).reshape(3, 4), np.full((2, 4), 50, F32)
    gfxlds.run(kernel(parameters + "%row: !tt.tensordesc<1x4xf32>", body), 1, [src, dst, src])
    assert dst.tolist() == [[4, 0, 3, 54], [50] * 4]
    assert src[2].tolist() == [9, 10, 0, 9]


def scalar_result(body, n):
    out = I32([-1])
    store = "\ntt.store %out, %r : !tt.ptr<i32>"
    gfxlds.run(kernel("%out: !tt.ptr<i32>, %n: i32", body + store), 1, [out, n])
    return out[0]


CONSTANTS = "".join(f"%c{n} = arith.constant {n} : i32\n" for n in range(4))


@pytest.mark.parametrize(("n", "expected"), [(5, 1), (-8, 2), (0, 3)])
def test_switches(n, expected):
    structured = """%i = arith.index_cast %n : i32 to index
        %r = scf.index_switch %i -> i32
        case 5 { scf.yield %c1 : i32 } case -8 { scf.yield %c2 : i32 }
        default { scf.yield %c3 : i32 }"""
    raw = """cf.switch %n : i32, [default: ^end(%c3 : i32), 5: ^end(%c1 : i32), -8: ^end(%c2 : i32)]
        ^end(%r: i32):"""
    assert scalar_result(CONSTANTS + structured, n) == scalar_result(CONSTANTS + raw, n) == expected


def test_a_loop_of_branches():
    body = """cf.br ^loop(%n, %c0 : i32, i32)
        ^loop(%left: i32, %r: i32):
          %more = arith.cmpi sgt, %left, %c0 : i32
          %next = arith.subi %left, %c1 : i32
          %sum = arith.addi %r, %left : i32
          cf.cond_br %more, ^loop(%next, %sum : i32, i32), ^end
        ^end:"""
    assert scalar_result(CONSTANTS + body, 200) == 20100


@pytest.mark.parametrize(("keyword", "trips"), [("", 0), ("unsigned", 4)])
def test_loop_bounds_are_signed_unless_it_says_otherwise(keyword, trips):
    body = f"""%step = arith.constant {2**30} : i32
        %r = scf.for {keyword} %i = %c0 to %n step %step iter_args(%count = %c0) -> (i32) : i32 {{
          %more = arith.addi %count, %c1 : i32
          scf.yield %more : i32
        }}"""
    assert scalar_result(CONSTANTS + body, -1) == trips


def test_a_masked_stage_runs_only_while_iterations_are_left():
    body = """%live = ttg.predicate_stage %n, %c3, %c1 maxStage 2 stage 1 : i32 -> i1
        "ttg.mask"(%live) ({
          tt.store %out, %n : !tt.ptr<i32>
          ttg.mask.return
        }) : (i1) -> ()
        %r = tt.load %out : !tt.ptr<i32>"""
    assert [scalar_result(CONSTANTS + body, n) for n in (1, 2)] == [1, -1]


def test_a_poll_can_time_out():
    body = """%ns = arith.constant 1000 : i64
        %seen = tt.atomic_poll acquire, gpu, %out, %n timeout %ns : !tt.ptr<i32>, i32 -> i1
        %r = arith.extui %seen : i1 to i32"""
    assert (scalar_result(body, -1), scalar_result(body, 5)) == (1, 0)


def test_global_scratch_holds_what_was_stored():
    body = """%p = ttg.global_scratch_alloc {alignment = 4 : i32, nbytes = 4 : i32} : !tt.ptr<i32>
        tt.store %p, %n : !tt.ptr<i32>
        %r = tt.load %p : !tt.ptr<i32>"""
    assert scalar_result(body, 42) == 42


@pytest.mark.parametrize("backoff", ["%tries", "%more"])
def test_programs_meet_at_a_barrier_built_from_atomics(backoff):
    """Whether or not the waiting loop counts its tries, the other programs get to arrive."""
    body = f"""%all = tt.get_num_programs x : i32
        %mine = tt.atomic_rmw add, acq_rel, gpu, %count, %c1 : (!tt.ptr<i32>, i32) -> i32
        %last = scf.while (%t = %c0) : (i32) -> i32 {{
          %now = tt.load %count {{isVolatile = true}} : !tt.ptr<i32>
          %waiting = arith.cmpi slt, %now, %all : i32
          scf.condition(%waiting) %t : i32
        }} do {{
        ^bb0(%tries: i32):
          %more = arith.addi %tries, %c1 : i32
          scf.yield {backoff} : i32
        }}
        %seen = tt.atomic_load acquire, gpu, %count : (!tt.ptr<i32>) -> i32
        %at = tt.addptr %out, %mine : !tt.ptr<i32>, i32
        tt.store %at, %seen : !tt.ptr<i32>"""
    out = np.zeros(20, I32)
    text = kernel("%count: !tt.ptr<i32>, %out: !tt.ptr<i32>", CONSTANTS + body)
    gfxlds.run(text, 20, [I32([0]), out])
    assert out.tolist() == [20] * 20


def test_print_shows_unsigned_values_and_escapes_control_characters(capsys):
    body = 'tt.print " \\1B[2J: " {hex = false, isSigned = array<i32: 0, 1>} : %n, %n : i32, i32'
    gfxlds.run(kernel("%n: i32", body), 1, [-1])
    assert capsys.readouterr().out == "pid (0, 0, 0) \\x1b[2J: 4294967295 -1\n"


def test_every_op_that_names_no_lds_has_a_meaning_or_a_reason():
    tables = (
        elementwise._BUILDERS, elementwise._DIRECT, elementwise._INTEGER, elementwise._CASTS,
        tensors.TENSOR_OPS, tensors.RESHAPING_OPS, preparation.EFFECT_OPS,
        *preparation._TABLES.values(),
        (tt.ElementwiseInlineAsmOp, ttg.InlineAsmOp, tt.DotOp, tt.TransOp),
        (arith.TruncFOp, tt.FpToFpOp, arith.SIToFPOp, arith.UIToFPOp),  # in `rounding`
    )  # fmt: skip
    structural = ("yield", "return", ".condition", "br", "cf.switch", ".func", ".partitions")
    lds = ("local", "memdesc", "async", "init_barrier", "arrive_barrier", "wait_barrier")
    missing = [
        op.name
        for dialect in (ARITH, scf.SCF, CF, tt.TT, ttg.TTG, amdg.AMDG)
        for op in dialect.operations
        if not any(issubclass(op, tuple(table)) for table in tables)
        and not issubclass(op, (preparation._WITHOUT_EFFECT, amdg.ScaledCastOp))
        and not op.name.endswith(structural)
        and not any(word in op.name for word in lds)
    ]
    assert missing == []


ASSEMBLY = (
    '%r = tt.elementwise_inline_asm "v_sub_u32 $0, $1, $2" '
    '{constraints = "=v,v,v", packed_element = 1 : i32, pure = true} '
    "%a, %b : [8xi32], [8xi32] -> [8xi32]"
)


def test_a_function_stands_in_for_assembly_by_the_longest_match():
    a, functions = np.arange(8, dtype=I32), {"v_": np.add, "v_sub_u32": np.subtract}
    assert_array_equal(evaluate(ASSEMBLY, [3 * a, a], I32, inline_asm=functions), 2 * a)


@pytest.mark.parametrize(
    ("functions", "complaint"),
    [
        ({"v_add": np.add}, "give a Python function for it"),
        ({"v_sub": 1}, "must give a function"),
        ({"v_sub": lambda a, b: a[:3]}, r"must return numbers of shape \(8,\)"),
        ({"v_sub": lambda a, b: None}, "must return numbers"),
    ],
)
def test_a_function_that_does_not_suit_its_assembly(functions, complaint):
    with pytest.raises(gfxlds.InputError, match=complaint):
        evaluate(ASSEMBLY, [np.arange(8, dtype=I32)] * 2, I32, inline_asm=functions)
