"""The Prefetch line of a report."""

from __future__ import annotations

from collections.abc import Iterator

from gfxlds.report.records import ReportData
from gfxlds.report.terminal.page import Part, Span
from gfxlds.report.terminal.wording import FAIR


def describe_prefetch(report: ReportData) -> Iterator[Part]:
    """Yield the text that says whether the hot loop's ring of buffers hides the TDM latency."""
    hot = report.hot_loop
    if hot is None or hot.prefetch is None:
        return
    ring = hot.prefetch
    yield f"a ring of {ring.depth} keeps {ring.bytes_in_flight:,} B in flight, and "
    latency = f"TDM's assumed {ring.latency_cycles:,} cycles"
    work = f"{ring.compute_cycles:,} cycles of work an iteration"
    if not ring.exposed_cycles:
        yield f"{work} hide {latency}"
        return
    yield f"with {work} leaves "
    yield Span(f"{ring.exposed_cycles:,}", FAIR)
    yield f" of {latency} exposed. A ring of {ring.hiding_depth} would hide them, "
    yield f"{'and fits' if ring.hiding_fits else 'but does not fit'} ({ring.hiding_lds_bytes:,} B)"
