"""Passes that know only xDSL's `arith`, `math` and `cf` work on parsed TTGIR."""

import numpy as np
import pytest
from xdsl.dialects import arith, cf, math
from xdsl.dialects.builtin import IntegerAttr
from xdsl.pattern_rewriter import PatternRewriteWalker, RewritePattern, op_type_rewrite_pattern
from xdsl.transforms.canonicalize import CanonicalizePass
from xdsl.transforms.common_subexpression_elimination import CommonSubexpressionElimination

import gfxlds
from gfxlds.dialects import context
from gfxlds.dialects.common import position_of
from gfxlds.dialects.syntax import parse_module, print_module
from gfxlds.dialects.traits import Elementwise, SharesRegisters, is_a, must_be_kept
from gfxlds.dialects.verification import verify_module

KERNEL = """\
#blocked = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32],
  warpsPerCTA = [1], order = [0]}>
!ints = tensor<32xi32, #blocked>
!pointers = tensor<32x!tt.ptr<i32>, #blocked>
tt.func @k(%out: !tt.ptr<i32>, %n: i32) {
  %eight = arith.constant 8 : i32
  %scaled = arith.muli %n, %eight : i32
  %range = tt.make_range {start = 0 : i32, end = 32 : i32} : !ints
  %limit = tt.splat %scaled : i32 -> !ints
  %less = arith.cmpi slt, %range, %limit : !ints
  %least = arith.select %less, %range, %limit : tensor<32xi1, #blocked>, !ints
  %base = tt.splat %out : !tt.ptr<i32> -> !pointers
  %to = tt.addptr %base, %range : !pointers, !ints
  tt.store %to, %least : !pointers
  tt.return
}
"""


class MultiplyToShift(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: arith.MuliOp, rewriter):
        factor = op.rhs.owner
        if isinstance(factor, arith.ConstantOp) and factor.value.value.data.bit_count() == 1:
            bits = factor.value.value.data.bit_length() - 1
            amount = arith.ConstantOp(IntegerAttr(bits, op.result.type))
            rewriter.replace(op, [amount, arith.ShLIOp(op.lhs, amount)])


class SelectToMinimum(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: arith.SelectOp, rewriter):
        test = op.cond.owner
        if isinstance(test, arith.CmpiOp) and (test.lhs, test.rhs) == (op.lhs, op.rhs):
            assert arith.CMPI_COMPARISON_OPERATIONS[test.predicate.value.data] == "slt"
            rewriter.replace(op, arith.MinSIOp(op.lhs, op.rhs))


def function(body):
    return parse_module(f"tt.func @k(%i: i32, %f: f32, %v: vector<2xi7>) {{\n{body}\ntt.return }}")


def test_a_pass_written_for_xdsl_rewrites_ttgir_and_the_result_runs():
    module = parse_module(KERNEL)
    for pattern in (MultiplyToShift(), SelectToMinimum()):
        PatternRewriteWalker(pattern).rewrite_module(module)
    verify_module(module)
    module.verify()
    text = print_module(module)
    assert "= arith.shli %n" in text
    assert "= arith.minsi %range, %limit : !ints" in text
    out = np.zeros(32, np.int32)
    gfxlds.run(module, 1, [out, 2])
    assert out.tolist() == [min(index, 16) for index in range(32)]


@pytest.mark.parametrize("stock", [arith.Arith, math.Math, cf.Cf], ids=lambda stock: stock.name)
def test_ops_extend_xdsls_and_leave_its_classes_alone(stock):
    ctx = context()
    for stock_class in stock.operations:
        assert issubclass(ctx.get_optional_op(stock_class.name) or stock_class, stock_class)
        assert all(type(trait).__module__.startswith("xdsl.") for trait in stock_class.traits)


def test_our_traits_answer_for_an_op_that_xdsl_makes():
    constant = arith.ConstantOp.from_int_and_width(1, 32)
    total = arith.AddiOp(constant, constant)
    assert [is_a(op, SharesRegisters) for op in (constant, total)] == [True, False]
    assert is_a(total, Elementwise)


def test_a_clone_of_a_clone_keeps_the_position():
    module = function("%r = arith.addi %i, %i : i32")
    (op,) = [op for op in module.walk() if type(op) is arith.AddiOp]
    assert position_of(op.clone().clone()) == position_of(op)
    assert position_of(op).line == 2


@pytest.mark.parametrize(
    "op", ["remui %i, %i : i32", "divsi %i, %i : i32", "extsi %i : i32 to i64"]
)
def test_an_unused_op_is_dead_even_if_xdsl_does_not_call_it_pure(op):
    module = function(f"%r = arith.{op}")
    assert [must_be_kept(op) for op in module.walk() if op.dialect_name() == "arith"] == [False]
    CommonSubexpressionElimination().apply(context(), module)
    assert "arith." not in print_module(module)


@pytest.mark.parametrize(
    ("op", "kind"),
    [
        ("arith.addi %v, %v : vector<2xi7>", "an integer"),
        ("arith.addi %f, %f : f32", "an integer"),
        ("arith.negf %i : i32", "a float"),
        ("math.exp %i : i32", "a float"),
    ],
)
def test_a_type_that_does_not_suit_the_op_is_refused(op, kind):
    with pytest.raises(gfxlds.InputError, match=f":3:1: error: .*'result' must be {kind}"):
        function(f"%valid = arith.addi %i, %i : i32\n%r = {op}")


def test_an_invalid_op_is_refused_after_a_valid_one_of_its_class():
    body = '%a = arith.addi %i, %i : i32\n%b = "arith.addi"(%i, %f) : (i32, f32) -> i32'
    with pytest.raises(gfxlds.InputError, match=r":3:1: error: arith.addi: .*'rhs'.* got f32"):
        function(body)


def test_canonicalize_leaves_alone_what_its_patterns_cannot_handle():
    switch = "cf.switch %n : i32, [default: ^end, 1: ^end]\n^end:\n  tt.return"
    text = KERNEL.replace("slt, %range, %limit", "eq, %range, %range").replace("tt.return", switch)
    module = parse_module(text)
    CanonicalizePass().apply(context(), module)
    verify_module(module)
    assert {"arith.cmpi", "cf.switch"} <= {op.name for op in module.walk()}
