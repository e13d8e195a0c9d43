"""Which values flow where, and which allocations a memdesc may be."""

import pytest

from gfxlds.analysis.ir import flow
from gfxlds.analysis.ir.control_flow import Loops
from gfxlds.analysis.ir.memdesc import allocations, origins
from gfxlds.dialects.syntax import parse_module

KERNEL = """
#shared = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>
!Ring = !ttg.memdesc<2x64xi32, #shared, #ttg.shared_memory, mutable>
!M = !ttg.memdesc<64xi32, #shared, #ttg.shared_memory, mutable>
module attributes {"ttg.num-warps" = 4 : i32} {
tt.func private @second(%left: !M, %right: !M) -> !M {
  tt.return %right : !M
}
tt.func @kernel(%n: i32, %flag: i1, %given: !M) {
  %a = ttg.local_alloc : () -> !M
  %b = ttg.local_alloc : () -> !M
  %ring = ttg.local_alloc : () -> !Ring
  %slot = ttg.memdesc_index %ring[%n] : !Ring -> !M
  %picked = arith.select %flag, %a, %slot : !M
  %looped = scf.for %i = %n to %n step %n iter_args(%carried = %b) -> (!M) : i32 {
    scf.yield %picked : !M
  }
  %chosen = scf.if %flag -> (!M) {
    scf.yield %given : !M
  } else {
    scf.yield %a : !M
  }
  %waited = scf.while (%before = %a) : (!M) -> !M {
    scf.condition(%flag) %before : !M
  } do {
  ^bb0(%after: !M):
    scf.yield %b : !M
  }
  %called = tt.call @second(%a, %b) : (!M, !M) -> !M
  %again = tt.call @second(%b, %slot) : (!M, !M) -> !M
  %joined = ttg.warp_specialize(%slot)
  default {
    ttg.warp_yield %a : !M
  }
  partition0(%captured: !M) num_warps(1) {
    ttg.warp_return
  } : (!M) -> !M
  %odd = "future.view"(%b) : (!M) -> !M
  cf.br ^enter
^latch:
  cf.cond_br %flag, ^header(%b : !M), ^exit
^header(%head: !M):
  cf.br ^latch
^enter:
  cf.br ^header(%a : !M)
^exit:
  tt.return
}
}
"""


@pytest.fixture(scope="module")
def values():
    ops = list(parse_module(KERNEL).walk())
    arguments = [a for op in ops for region in op.regions for b in region.blocks for a in b.args]
    return {value.name_hint: value for value in arguments + [r for op in ops for r in op.results]}


def names(values):
    return " ".join(value.name_hint for value in values)


@pytest.mark.parametrize(
    ("name", "sources", "expected_origins"),
    [
        ("a", "", "a"),
        ("given", "", "given"),
        ("i", "", "i"),
        ("slot", "", "ring"),
        ("picked", "a slot", "a ring"),
        ("carried", "b picked", "b a ring"),
        ("looped", "b picked", "b a ring"),
        ("chosen", "given a", "given a"),
        ("before", "a b", "a b"),
        ("after", "before", "a b"),
        ("waited", "before", "a b"),
        ("right", "b slot", "b ring"),
        ("called", "right", "b"),
        ("again", "right", "ring"),
        ("captured", "slot", "ring"),
        ("joined", "a", "a"),
        ("odd", "", "b"),
        ("head", "a b", "a b"),
    ],
)
def test_sources_and_origins(values, name, sources, expected_origins):
    assert names(flow.sources(values[name])) == sources
    assert names(origins(values[name])) == expected_origins


def test_allocations_leave_out_arguments(values):
    assert allocations(values["chosen"]) == (values["a"].owner,)


def test_a_backward_slice_lists_each_value_once_and_nearest_first(values):
    assert names(flow.backward_slice([values["looped"], values["b"]])) == "looped b picked a slot"


@pytest.mark.parametrize(("second_entry", "depths"), [("^exit", [0, 1, 1, 0]), ("^latch", [0] * 4)])
def test_a_cycle_is_a_loop_only_if_it_has_one_entry(second_entry, depths):
    (function,) = parse_module(f"""tt.func @k(%flag: i1) {{
      cf.cond_br %flag, ^header, {second_entry}
    ^header:
      cf.br ^latch
    ^latch:
      cf.cond_br %flag, ^header, ^exit
    ^exit:
      tt.return
    }}""").ops
    loops = (Loops().around(block.first_op) for block in function.body.blocks)
    assert [loop.depth if loop else 0 for loop in loops] == depths
