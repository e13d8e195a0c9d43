"""The first lines of a report: what limits the launch, what conflicts cost, and what to change."""

from __future__ import annotations

from collections.abc import Iterator

from gfxlds.analysis.ir.control_flow import ASSUMED_TRIPS
from gfxlds.analysis.performance.best_change import LEAST_SAVING, BestChange
from gfxlds.analysis.performance.timing import Limit
from gfxlds.analysis.races.calls import is_gluon
from gfxlds.report.findings import weighted_loss
from gfxlds.report.records import ReportData
from gfxlds.report.terminal.page import Part, Span
from gfxlds.report.terminal.wording import (
    BAD,
    FAIR,
    GOOD,
    QUIET,
    access_name,
    format_dump_line,
    format_location,
)
from gfxlds.support.phrases import counted, numbered
from gfxlds.target import TARGETS

UNIT_NAMES: dict[Limit, str] = {
    "lds": "LDS",
    "matrix": "the matrix unit",
    "vector": "the vector unit",
    "hbm": "global memory (HBM and its caches)",
    "latency": "waiting for memory",
    "unknown": "unknown work",
}
SHORT_NAMES: dict[Limit, str] = {
    "lds": "LDS",
    "matrix": "matrix",
    "vector": "vector",
    "hbm": "HBM",
    "latency": "waiting",
}
_LAST_RESORTS: dict[Limit, str] = {
    "lds": "To gain more, move fewer bytes through LDS",
    "vector": "To gain more, do less arithmetic on each element",
    "hbm": "To gain more, load fewer bytes, or reuse them in larger tiles",
    "latency": "To gain more, give each program more to do at once",
}
_MOST_ARGUMENTS = 6
_IDLE = 0.25
"""LDS is said not to matter if it is busy for less than this share of the time."""


def describe_limit(report: ReportData) -> Iterator[Part]:
    """Yield the text that says which unit limits the launch, and how busy the others are."""
    estimate = report.estimate
    subject = "this launch" if report.launch else "this kernel"
    if not report.fits:
        yield Span("it cannot be launched", BAD)
        yield ": it needs more LDS than the chip has"
    elif estimate.limited_by == "unknown":
        yield Span("unknown", FAIR)
        lines = numbered("dump line", estimate.unpriced_lines)
        yield f": the cost of {lines} is not known, or depends on the data"
    elif not estimate.cycles:
        yield f"none: {subject} does no work"
    else:
        style = FAIR if estimate.limited_by == "lds" else "bold"
        yield Span(UNIT_NAMES[estimate.limited_by], style)
        yield f" limits {subject}"
        yield f", of about {_rounded(estimate.cycles):,} cycles" if report.launch else ""
    if report.fits and estimate.cycles:
        by_load = sorted(estimate.unit_cycles.items(), key=lambda item: -item[1])
        shares = {SHORT_NAMES[unit]: busy / estimate.cycles for unit, busy in by_load}
        loads = (f"{name} {share:.0%}" for name, share in shares.items() if share >= 0.01)
        yield Span(f" (estimated: {', '.join(loads)} of the time)", QUIET)


def describe_conflicts(report: ReportData) -> Iterator[Part]:
    """Yield the text that says what share of the launch is lost to slow accesses to LDS."""
    estimate, share = report.estimate, report.estimate.conflict_share
    if not report.fits or not estimate.cycles:
        return
    if share >= LEAST_SAVING:
        yield Span(f"LDS conflicts cost {_percent(share)}", FAIR if share < 0.1 else BAD)
        yield " of the known work's time" if estimate.unpriced_lines else " of the time"
    elif estimate.unpriced_lines:
        yield f"the modelled conflicts cost {_percent(share)} of the time"
    elif estimate.limited_by != "lds" and estimate.unit_cycles["lds"] < _IDLE * estimate.cycles:
        yield Span("LDS does not matter here", GOOD)
        yield f": conflicts cost {_percent(share)} of the time"
    else:
        yield Span(f"conflicts cost {_percent(share)}", GOOD)
        yield " of the time, so other layouts have little to gain"


def describe_best_change(report: ReportData) -> Iterator[Part]:
    """Yield the text that names the one change which is worth most."""
    estimate, change = report.estimate, report.best_change
    if not report.fits:
        yield from _fix_of(report, "lds-overflow")
    elif change:
        yield from _how_to(report, change)
        yield Span(f" (saves up to {_percent(change.saving)}, estimated)", QUIET)
    elif report.launch and 2 * estimate.busy_units <= TARGETS[report.target].units:
        yield "launch more programs, with smaller tiles or a split loop"
    elif estimate.cycles and estimate.limited_by != "unknown":
        yield f"no change to layouts, prefetch or occupancy saves even {_percent(LEAST_SAVING)}"
        if advice := _LAST_RESORTS.get(estimate.limited_by):
            yield f". {advice}"


def _how_to(report: ReportData, change: BestChange) -> Iterator[str]:
    hot = report.hot_loop
    ring = hot.prefetch if hot else None
    if change.kind == "lds":
        row = max(report.accesses, key=weighted_loss)
        place = format_location(row.source_file, row.source_line) or f"line {row.line}"
        yield f"fix the {access_name(row)} at {place} first; `gfxlds tune` searches for layouts"
    elif change.kind == "spills":
        yield "stop the spills: "
        yield from _fix_of(report, "register-spill")
    elif change.kind == "occupancy":
        excess_bytes = report.lds_map.occupancy.bytes_over_next
        yield f"use {excess_bytes:,} B less LDS, so that one more workgroup fits"
    elif ring and ring.safe_count:
        place = format_dump_line(report, ring.wait_line)
        yield f"raise the count of the wait {place} to {ring.safe_count}"
    elif ring:
        yield f"deepen the ring to {ring.advised_depth} slots"
    elif is_gluon(report.module):
        yield "issue the hot loop's loads an iteration earlier, with one more slot in any ring"
    else:
        yield "issue the hot loop's loads an iteration earlier"
    is_about_options = change.kind != "lds" and not ring and not is_gluon(report.module)
    if is_about_options and report.analysed.kernel.settings().num_stages:
        yield "; `gfxlds tune --launch-options` tries Triton's options"


def _fix_of(report: ReportData, code: str) -> list[str]:
    return [found.fix for found in report.diagnostics if found.code == code and found.fix][:1]


def describe_launch(report: ReportData) -> Iterator[Part]:
    """Yield the text that gives the launch, and says what had to be guessed."""
    estimate, units = report.estimate, TARGETS[report.target].units
    guesses = list(_guesses(report))
    if estimate.grid is None:
        yield f"not known, so gfxlds assumes {'; '.join(['a grid that fills the chip', *guesses])}"
        yield Span(" (--grid and --arg give one)", QUIET)
        return
    sizes = list(estimate.grid)
    while len(sizes) > 1 and sizes[-1] == 1:
        sizes.pop()
    arguments = [f"{name}={value:g}" if isinstance(value, float) else f"{name}={value}"
                 for name, value in estimate.args.items()]  # fmt: skip
    shown = arguments[:_MOST_ARGUMENTS] + (["..."] if len(arguments) > _MOST_ARGUMENTS else [])
    yield ", ".join([f"grid {'x'.join(map(str, sizes))}", *shown])
    if 2 * estimate.busy_units <= units:
        yield Span(f"; it uses only {estimate.busy_units} of the {units} {report.unit}s", FAIR)
    if guesses:
        yield f". gfxlds assumes {'; '.join(guesses)}"


def _guesses(report: ReportData) -> Iterator[str]:
    loops, branches = report.estimate.guessed_loop_lines, report.estimate.guessed_branch_lines
    if loops:
        noun = "the loop" if len(loops) == 1 else "each loop"
        yield f"{counted(ASSUMED_TRIPS, 'trip')} for {noun} on {numbered('dump line', loops)}"
    if branches:
        noun = "branch" if len(branches) == 1 else "branches"
        yield f"the outcome of the {noun} on {numbered('dump line', branches)}"


def _percent(share: float) -> str:
    return "under 1%" if 0 < share < 0.01 else f"{share:.0%}"


def _rounded(cycles: float) -> int:
    """Return a number of cycles to two significant digits, since it is only an estimate."""
    return int(float(f"{cycles:.2g}"))
