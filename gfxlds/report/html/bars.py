"""The bars at the head of the page: what sets each loop's floor, and how full the chip is."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from gfxlds.analysis.performance.occupancy import vgpr_budget
from gfxlds.report.records import LoopRow, ReportData
from gfxlds.report.terminal.wording import ASSUMED, source_place
from gfxlds.support.escapes import one_line
from gfxlds.target import Target


@dataclass(frozen=True)
class Bar:
    name: str
    share: float
    """Of the track's length."""
    text: str
    style: str = ""
    mark: float | None = None
    """Where the ideal or the limit lies."""


@dataclass(frozen=True)
class Chart:
    title: str
    bars: Sequence[Bar]


def floors(report: ReportData) -> list[Chart]:
    """One for each loop that has a floor, the hot loop's first."""
    hot = report.hot_loop
    loops = sorted((each for each in report.loops if each.bound_cycles), key=lambda e: e is not hot)
    return [Chart(_title(each, each is hot), list(_units(each, report))) for each in loops]


def capacity(report: ReportData, target: Target) -> Chart:
    used, room = report.lds_bytes, report.lds_map.capacity_bytes
    registers = report.registers
    most = vgpr_budget(report.analysed.kernel.warps, target, registers.waves_per_eu)
    vgprs = f"{registers.vgprs:,} of {most:,}"
    if registers.spills is None:
        vgprs = f"about {vgprs}, estimated"
    return Chart(
        "What one workgroup takes, of the most that it can have",
        [
            _against("LDS", used, room, f"{used:,} of {room:,} B", not report.fits),
            _against("VGPRs", registers.vgprs, most, vgprs, bool(registers.spills)),
        ],
    )


def _against(name: str, used: int, room: int, text: str, is_over: bool) -> Bar:
    length = max(used, room, 1)
    return Bar(name, used / length, text, "over" * is_over, room / length if used > room else None)


def _title(loop: LoopRow, is_hot: bool) -> str:
    if loop.line is None:
        return "Modelled cycles outside loops"
    place = one_line(source_place(loop.source_file, loop.source_line)) or f"line {loop.line}"
    return f"Modelled cycles in one iteration of the {'hot ' * is_hot}loop at {place}"


def _units(loop: LoopRow, report: ReportData) -> Iterator[Bar]:
    def bar(unit: str, name: str, cycles: int, more: str = "", mark: int | None = None) -> Bar:
        is_floor = unit == loop.limited_by
        text = f"{cycles:,}{more}{', the floor' * is_floor}"
        length = loop.bound_cycles
        return Bar(name, cycles / length, text, "floor" * is_floor, mark and mark / length)

    if loop.cycles:
        rows = (row for row in report.accesses if row.loop_line == loop.line)
        more = f"{ASSUMED * any(row.assumptions for row in rows)} (ideal {loop.ideal_cycles:,})"
        yield bar("lds", "LDS", loop.cycles, more, min(loop.ideal_cycles, loop.bound_cycles))
    if loop.matrix_cycles:
        yield bar("matrix", "matrix", loop.matrix_cycles)
    if loop.hbm_cycles and report.streaming:
        yield bar("hbm", "HBM", loop.hbm_cycles)
