"""The Prefetch line of a report."""

from __future__ import annotations

from collections.abc import Iterator

from gfxlds.analysis.performance.prefetch import Prefetch
from gfxlds.report.records import ReportData
from gfxlds.report.terminal.page import Part, Span
from gfxlds.report.terminal.wording import FAIR, format_dump_line
from gfxlds.support.phrases import counted

_DRAWBACKS = {
    "lds": "would not fit",
    "tdm-in-flight": "would need more TDM instructions in flight than a wave can have",
    "occupancy": "would leave room for fewer workgroups",
}


def describe_prefetch(report: ReportData) -> Iterator[Part]:
    """Yield the text that says whether the hot loop's ring of buffers hides the TDM latency."""
    hot = report.hot_loop
    if hot is None or hot.prefetch is None:
        return
    ring = hot.prefetch
    wait_place = format_dump_line(report, ring.wait_line)
    buffer = f"ring of {ring.depth}" if ring.depth > 1 else "single buffer"
    latency = f"TDM's assumed latency of {ring.latency_cycles:,} cycles"
    work = f"{ring.compute_cycles:,} cycles of work an iteration"
    if not ring.lead_iterations:
        left = "nothing in flight" if not ring.bytes_in_flight else "a copy no time to run"
        yield f"the wait {wait_place} leaves {left}, so the {buffer} "
        yield Span("hides no latency", FAIR)
    else:
        yield f"a {buffer} keeps {ring.bytes_in_flight:,} B in flight, and "
        if not ring.exposed_cycles:
            yield f"{work} hide {latency}"
            return
        yield f"{work} leave "
        yield Span(f"{ring.exposed_cycles:,}", FAIR)
        yield f" of {latency} exposed"
    yield f". {_advice(ring, report.unit, wait_place)}"


def _advice(ring: Prefetch, unit: str, wait_place: str) -> str:
    if ring.safe_count is not None:
        place = f" {wait_place}" if ring.lead_iterations else ""
        return f"A count of {counted(ring.safe_count, 'TDM op')}{place} is safe"
    if ring.depth_limit == "waits":
        return "No deeper ring helps until the copies are issued earlier, or awaited later"
    if ring.depth_limit == "workgroups":
        others = counted(ring.workgroups - 1, "other workgroup")
        return (
            "No deeper ring helps if the grid fills the chip: "
            f"{others} on a {unit} can run during the wait"
        )
    drawback = _DRAWBACKS.get(ring.depth_limit or "")
    if ring.advised_depth is None:
        return f"No deeper ring helps: it {drawback}"
    advice = f"A ring of {ring.advised_depth} ({ring.advised_lds_bytes:,} B) would hide"
    return f"{advice} more; a deeper one {drawback}" if drawback else f"{advice} it all"
