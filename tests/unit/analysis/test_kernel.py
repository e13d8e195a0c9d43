"""The one analysis: events from declared effects, and the one objective."""

import gfxlds
from gfxlds.analysis.kernel import LdsKernel
from gfxlds.dialects.common import position_of
from gfxlds.report.findings import ranked_findings
from tests.proving import ROWS, decided, kernel
from tests.support import dump


def test_events_stand_in_program_order():
    events = LdsKernel(decided(dump("naive_gemm_no_padding"))).events
    assert [(event.kind, event.counter) for event in events[:5]] == [
        *[("write", "tensor")] * 4,
        ("wait", "tensor"),
    ]
    lines = [position_of(event.op).line for event in events]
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


def test_the_worst_cycles_are_those_of_the_most_expensive_slot():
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
