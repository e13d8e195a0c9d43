"""The one analysis: events from declared effects, and the one objective."""

from xdsl.irdl import result_def
from xdsl.rewriter import Rewriter

import gfxlds
from gfxlds.analysis.kernel import LdsKernel
from gfxlds.dialects.common import position_of, set_position
from gfxlds.dialects.definition import Op, define, operand
from gfxlds.dialects.effects import LdsEffects, reads
from gfxlds.dialects.kinds import MEMDESC, TENSOR
from gfxlds.passes.lowering.accesses import lower_access
from gfxlds.passes.lowering.rules import RULES
from gfxlds.report.findings import ranked_findings
from tests.proving import ROUND_TRIP, ROWS, decided, kernel
from tests.support import dump


@define("test.peek", "$buffer attr-dict", LdsEffects.of(reads("buffer", into="tile")))
class PeekOp(Op):
    buffer = operand(MEMDESC)
    tile = result_def(TENSOR)


@define("test.undeclared", "$buffer attr-dict")
class UndeclaredOp(Op):
    buffer = operand(MEMDESC)
    tile = result_def(TENSOR)


def with_load_replaced(kind):
    module = gfxlds.parse(ROUND_TRIP)
    (load,) = (op for op in module.walk() if op.name == "ttg.local_load")
    new = kind.create(operands=load.operands, result_types=load.result_types)
    set_position(new, position_of(load))
    Rewriter.replace_op(load, new)
    return module


def test_a_new_op_takes_one_definition_and_one_rule(monkeypatch):
    monkeypatch.setitem(RULES, PeekOp, lower_access)
    module = with_load_replaced(PeekOp)
    row, expected = (gfxlds.analyze(each).accesses[-1] for each in (module, ROUND_TRIP))
    assert (row.op, row.instructions, row.cycles) == (
        "test.peek",
        {"ds_load_b128": 2},
        expected.cycles,
    )
    assert gfxlds.explain(module, row.line).transfers[0].instruction == "ds_load_b128"
    assert [each.op for each in gfxlds.verify(module).checked] == ["ttg.local_store", "test.peek"]


def test_the_proof_notices_an_op_that_declares_nothing():
    verdict = gfxlds.verify(with_load_replaced(UndeclaredOp))
    assert "test.undeclared" in [each.op for each in verdict.unchecked]


def test_events_stand_in_program_order():
    events = LdsKernel(decided(dump("naive_gemm_no_padding"))).events
    assert [(each.kind, each.counter) for each in events[:5]] == [
        *[("write", "tensor")] * 4,
        ("wait", "tensor"),
    ]
    lines = [position_of(each.op).line for each in events]
    assert lines == sorted(lines)


def test_an_event_without_a_cost_says_why():
    for event in LdsKernel(decided(dump("gemm_warp_specialized_mbarrier"))).events:
        assert bool(event.costs) != bool(event.why_unpriced)


def test_findings_and_the_tuner_count_calls_alike():
    report = gfxlds.analyze(dump("nested_calls"))
    assert (
        report.weighted_cycles == gfxlds.tune(dump("nested_calls")).figures_before.weighted_cycles
    )
    assert report.weighted_cycles == 6656 + 512  # its accesses, and its reductions
    lost = sum(group.weighted_cycles for group in ranked_findings(report, with_remarks=True))
    assert 0 < lost < report.weighted_cycles


def test_the_worst_cycles_are_those_of_the_dearest_slot():
    """A partition ends between the two warps' rows of slot 0, and slot 1 lies in one partition."""
    levels = "sizePerThread = [1, 8], threadsPerWarp = [4, 8], warpsPerCTA = [2, 1]"
    tensor = f"tensor<8x64xf16, #ttg.blocked<{{{levels}, order = [1, 0]}}>>"
    filler, ring, tile = (
        f"!ttg.memdesc<{shape}x64xf16, #plain, #smem, mutable>" for shape in ("127x4", "2x8", "8")
    )
    body = f"""%filler = ttg.local_alloc : () -> {filler}
        %ring = ttg.local_alloc : () -> {ring}
        %tile = ttg.memdesc_index %ring[%i] : {ring} -> {tile}
        %y = ttg.local_load %tile : {tile} -> {tensor}
        ttg.local_dealloc %filler : {filler}"""
    text = kernel(body, tensor).replace(f"%x: {ROWS}, ", "").replace('warps" = 4', 'warps" = 2')
    (row,) = gfxlds.analyze(text).accesses
    assert (row.cycles, row.worst_cycles, row.weighted_cycles) == (2, 4, 3)
