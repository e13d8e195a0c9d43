"""The few lines at the head of a report. The first says whether LDS is the problem."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from gfxlds.report.records import ReportData
from gfxlds.report.terminal.page import Part, Span
from gfxlds.report.terminal.wording import (
    ASSUMED,
    BAD,
    FAIR,
    GOOD,
    QUIET,
    SEVERITY_STYLES,
    UNITS,
    source_place,
    times_ideal,
)
from gfxlds.support.codes import RACES
from gfxlds.support.phrases import counted, numbered

_LIMITS = {"lds": "LDS", "registers": "registers", "warps": "wave slots"}


def verdict(report: ReportData, everything: bool = False) -> list[tuple[str, list[Part]]]:
    """Each line that has something to say, with its label."""
    lines = (
        ("Floor", _floor(report)),
        ("LDS", _fit(report)),
        ("Registers", _registers(report)),
        ("Hot loop", _speed(report)),
        ("Prefetch", _prefetch(report)),
        ("Races", _races(report)),
        ("Findings", _tally(report, everything)),
        ("Remark", _partition_remarks(report, everything)),
        ("Caution", _caution(report)),
    )
    return [(label, said) for label, parts in lines if (said := list(parts))]


def _floor(report: ReportData) -> Iterator[Part]:
    hot = report.hot_loop
    if hot is None or (hot.line is None and any(loop.line for loop in report.loops)):
        yield Span("not LDS", GOOD)
        yield ": no loop has an access" if hot else ": there is no access"
        yield " with modelled cycles"
        return
    is_lds, what = hot.limited_by == "lds", "hot loop" if hot.line else "kernel"
    yield Span("LDS", FAIR) if is_lds else Span("not LDS", GOOD)
    yield "" if is_lds else f": {UNITS[hot.limited_by or '']}"
    yield f" sets the {what}'s floor of {hot.bound_cycles:,} cycles"
    units = {
        "lds": hot.cycles,
        "matrix": hot.matrix_cycles,
        "hbm": hot.hbm_cycles * report.streaming,
    }
    others = [
        f"{UNITS[unit]} takes {n:,}" for unit, n in units.items() if n and unit != hot.limited_by
    ]
    yield f"; {' and '.join(others)}" * bool(others)
    if is_lds and not hot.matrix_cycles and hot.hbm_cycles > hot.bound_cycles:
        yield Span(
            f"; if no global byte is reused, HBM takes {hot.hbm_cycles:,} (--streaming)", QUIET
        )


def _registers(report: ReportData) -> Iterator[Part]:
    registers = report.registers
    if registers.spills is None:
        yield f"about {registers.vgprs:,} VGPRs"
        yield Span(f" (estimated; {registers.why_estimated or '--build asks Triton'})", QUIET)
    else:
        yield f"{registers.vgprs:,} VGPRs in Triton's build, "
        yield Span(counted(registers.spills, "spill"), BAD) if registers.spills else "no spills"
    if registers.waves_per_eu:
        yield f"; waves_per_eu={registers.waves_per_eu} fixes the waves on a SIMD"


def _prefetch(report: ReportData) -> Iterator[Part]:
    if not (ring := report.hot_loop and report.hot_loop.prefetch):
        return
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


def _partition_remarks(report: ReportData, everything: bool) -> Iterator[Part]:
    """Those in Triton's own scratch have no fix, and are left to `--all`."""
    found = (each for each in report.diagnostics if each.code == "partition-conflict")
    lines = sorted({each.line for each in found if each.severity == "remark" and each.fix})
    if lines and not everything:
        where = numbered("line", lines)
        yield f"partition conflicts on {where}, where LDS does not set the floor"


def is_assumed(report: ReportData) -> bool:
    """Whether the hot loop's cycles rest on an assumption."""
    hot = report.hot_loop
    return bool(hot) and any(
        row.assumptions for row in report.accesses if row.loop_line == hot.line
    )


def _fit(report: ReportData) -> Iterator[Part]:
    used, capacity = report.lds_bytes, report.lds_map.capacity_bytes
    occupancy = report.lds_map.occupancy
    if not report.fits:
        yield Span("does not fit", BAD)
        yield f": {used:,} of {capacity:,} B, which is {used - capacity:,} B too many"
    elif not used:
        yield Span("none is used", GOOD)
    else:
        yield Span("fits", GOOD)
        yield f": {used:,} of {capacity:,} B, with room for "
        yield f"{counted(occupancy.workgroups_per_wgp, 'workgroup')} on a {report.unit}"
        yield f", limited by {_LIMITS[occupancy.limited_by]}"
    if report.optimize and used:
        yield " (optimized: headroom that a Triton build does not get)"


def _speed(report: ReportData) -> Iterator[Part]:
    if (hot := report.hot_loop) is None:
        yield "none: no load, store or conversion has modelled cycles"
        return
    ratio, mark = times_ideal(hot.cycles, hot.ideal_cycles), ASSUMED * is_assumed(report)
    if hot.line is None:
        yield "none. Outside loops, "
    if hot.cycles <= hot.ideal_cycles:
        yield Span("ideal", GOOD)
        yield f": {hot.cycles:,}{mark} modelled cycles"
    else:
        yield Span(f"{ratio.text} ideal", ratio.style)
        yield f": {hot.cycles:,}{mark} modelled cycles where {hot.ideal_cycles:,} would do"
    if hot.line is not None:
        place = source_place(hot.source_file, hot.source_line) or f"line {hot.line}"
        yield f", in each iteration at {place}"
    if hot.worst_cycles > hot.cycles:
        yield Span(f"; {hot.worst_cycles:,} through the worst ring slots", FAIR)


def _races(report: ReportData) -> Iterator[Part]:
    if found := [each.line for each in report.diagnostics if each.code in RACES]:
        yield Span(f"{len(found)} found", BAD)
        yield f", on {numbered('line', sorted(set(found)))}"
    elif report.barriers:
        yield Span("none found", GOOD)
    else:
        return
    if report.unchecked:
        lines = numbered("line", sorted({each.line for each in report.unchecked}))
        yield Span(f"; {lines} not fully checked", FAIR)
        yield ": `gfxlds verify` says why"


def _tally(report: ReportData, everything: bool) -> Iterator[Part]:
    counts = Counter(each.severity for each in report.diagnostics)
    if not counts:
        yield Span("none", GOOD)
    for index, severity in enumerate(filter(counts.__contains__, SEVERITY_STYLES)):
        yield ", " * bool(index)
        yield Span(counted(counts[severity], severity), SEVERITY_STYLES[severity])
    if counts["remark"] and not everything:
        yield Span(" (--all shows remarks)", QUIET)


def _caution(report: ReportData) -> Iterator[Part]:
    if not report.complete:
        yield Span("incomplete", FAIR)
        is_early = any(each.code == "early-stage" for each in report.diagnostics)
        cause = (
            "this is not the final TTGIR" if is_early else "an op that uses LDS is not understood"
        )
        yield f": {cause}, so the true figures may be higher"
    elif hot := report.hot_loop:
        rows = (row for row in report.accesses if row.loop_line == hot.line)
        if left_out := [row.line for row in rows if row.not_analysed and not row.copies]:
            yield f"those cycles leave out {numbered('line', left_out)}: see Not modelled"
