"""The records that describe the differences between two reports."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from gfxlds.report.lds_map import MapBuffer
from gfxlds.report.records import (
    MODEL,
    SCHEMA,
    AccessRow,
    BarrierRow,
    LoopRow,
    ReportData,
    WaitRow,
)
from gfxlds.support.diagnostics import Diagnostic
from gfxlds.support.plain import plain

RowT = TypeVar("RowT", AccessRow, MapBuffer, BarrierRow, WaitRow, LoopRow)


@dataclass(frozen=True)
class Pair(Generic[RowT]):
    """A row of the old report and its match in the new one. An unmatched row pairs with None."""

    before: RowT | None
    after: RowT | None
    changed: bool


@dataclass(frozen=True)
class DiffData:
    """The result of comparing two reports. `Diff` adds the method that formats it as text.

    The reports' rows are paired by op name, source variable and order of appearance. Line numbers
    are not used, since editing a kernel changes them.
    """

    before: ReportData
    after: ReportData
    buffers: tuple[Pair[MapBuffer], ...]
    accesses: tuple[Pair[AccessRow], ...]
    fixed: tuple[Diagnostic, ...]
    """The diagnostics of `before` that `after` lacks."""
    introduced: tuple[Diagnostic, ...]
    """The diagnostics of `after` that `before` lacks."""
    barriers: tuple[Pair[BarrierRow], ...] = ()
    waits: tuple[Pair[WaitRow], ...] = ()
    loops: tuple[Pair[LoopRow], ...] = ()

    @property
    def changed(self) -> bool:
        pairs = (*self.buffers, *self.accesses, *self.barriers, *self.waits, *self.loops)
        return (
            any(pair.changed for pair in pairs)
            or bool(self.fixed or self.introduced)
            or totals(self.before) != totals(self.after)
        )

    def to_dict(self) -> dict[str, Any]:
        """Return the differences as JSON data."""
        return {
            "schema": SCHEMA,
            **self.after.triton.to_dict(),
            "model": MODEL,
            "optimize": self.after.optimize,
            "changed": self.changed,
            "before": {
                "file": self.before.file,
                "predicts": self.before.predicts,
                **totals(self.before),
            },
            "after": {
                "file": self.after.file,
                "predicts": self.after.predicts,
                **totals(self.after),
            },
            "buffers": plain(self.buffers),
            "accesses": plain(self.accesses),
            "barriers": plain(self.barriers),
            "waits": plain(self.waits),
            "loops": plain(self.loops),
            "fixed": plain(self.fixed),
            "introduced": plain(self.introduced),
        }


def totals(report: ReportData) -> dict[str, int | None]:
    """Return the whole-kernel figures that a diff compares, by their names in the JSON."""
    hot = report.hot_loop
    return {
        "lds_bytes": report.lds_bytes,
        "workgroups_per_wgp": report.lds_map.occupancy.workgroups_per_wgp,
        "hot_loop_cycles": hot.cycles if hot else None,
        "hot_loop_worst_cycles": hot.worst_cycles if hot else None,
        "hot_loop_ideal_cycles": hot.ideal_cycles if hot else None,
        "hot_loop_matrix_cycles": hot.matrix_cycles if hot else None,
        "hot_loop_vector_cycles": hot.vector_cycles if hot else None,
        "hot_loop_bound_cycles": hot.bound_cycles if hot else None,
        "hot_loop_barriers": hot.barriers if hot else None,
        "hot_loop_score": hot.score if hot else None,
        "hot_loop_trips": hot.trips if hot else None,
        "launch_cycles": int(report.launch.cycles) if report.launch and report.fits else None,
        "vgprs": report.registers.vgprs,
        "spills": report.registers.spills,
    }
