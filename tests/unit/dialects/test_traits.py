"""Traits, memory effects and the region interface, on ops parsed from text."""

from xdsl.dialects import arith
from xdsl.traits import RegionBranchPoint

from gfxlds.dialects import scf, tt
from gfxlds.dialects.syntax import parse_module
from gfxlds.dialects.traits import Elementwise, control_operands, global_data, is_a, must_be_kept

KERNEL = """
tt.func @k(%p: !tt.ptr<i32>, %n: i32, %c: i1) {
  %plain = tt.load %p : !tt.ptr<i32>
  %volatile = tt.load %p {isVolatile = true} : !tt.ptr<i32>
  %sum = scf.for %i = %plain to %n step %n iter_args(%a = %volatile) -> (i32) : i32 {
    %next = arith.addi %a, %i : i32
    scf.yield %next : i32
  }
  %last = scf.while (%b = %sum) : (i32) -> i32 {
    scf.condition(%c) %b : i32
  } do {
  ^bb0(%d: i32):
    scf.yield %n : i32
  }
  scf.if %c {
    tt.store %p, %last : !tt.ptr<i32>
  }
  tt.return
}
"""


def ops(op_class):
    return [op for op in parse_module(KERNEL).walk() if isinstance(op, op_class)]


def names(values):
    return [value.name_hint for value in values]


def test_only_a_plain_load_may_be_dropped():
    assert [must_be_kept(op) for op in ops((tt.LoadOp, tt.StoreOp))] == [False, True, True]


def test_global_data_is_what_is_loaded_or_stored():
    assert names(map(global_data, ops((tt.LoadOp, tt.StoreOp)))) == ["plain", "volatile", "last"]


def test_a_trait_is_inherited_from_the_base_class():
    assert [is_a(op, Elementwise) for op in ops((tt.StoreOp, arith.AddiOp))] == [True, False]


def test_values_flow_round_a_for_loop():
    (loop,) = ops(scf.ForOp)
    induction, carried = loop.body.block.args
    assert loop.incoming(induction) == []
    assert names(loop.incoming(carried)) == ["volatile", "next"]
    assert names(loop.incoming(loop.results[0])) == ["volatile", "next"]
    assert names(control_operands(loop)) == ["plain", "n", "n"]


def test_values_flow_round_a_while_loop():
    (loop,) = ops(scf.WhileOp)
    assert names(loop.incoming(loop.before.block.args[0])) == ["sum", "n"]
    assert names(loop.incoming(loop.after.block.args[0])) == ["b"]
    assert names(loop.incoming(loop.results[0])) == ["b"]
    assert names(loop.entry_condition(loop.after).values) == ["c"]


def test_an_if_without_an_else_may_be_skipped():
    (branch,) = ops(scf.IfOp)
    successors = branch.successor_regions(RegionBranchPoint.PARENT)
    assert [successor.successor for successor in successors] == [branch.then_region, branch]
    assert branch.predecessors_of(None) == [None, branch.then_region]
