"""What differs between the reports of two versions of a kernel."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from gfxlds.report.lds_map import MapBuffer
from gfxlds.report.records import MODEL, PREDICTS, SCHEMA, AccessRow, ReportData
from gfxlds.support.diagnostics import Diagnostic
from gfxlds.support.plain import plain

_Row = TypeVar("_Row", AccessRow, MapBuffer)


@dataclass(frozen=True)
class Pair(Generic[_Row]):
    """One buffer or access in both versions. It is None in a version that lacks it."""

    before: _Row | None
    after: _Row | None
    changed: bool


@dataclass(frozen=True)
class DiffData:
    """Rows are matched by op, variable and order, since an edit moves their lines."""

    before: ReportData
    after: ReportData
    buffers: tuple[Pair[MapBuffer], ...]
    accesses: tuple[Pair[AccessRow], ...]
    fixed: tuple[Diagnostic, ...]
    """The diagnostics of `before` that `after` lacks."""
    introduced: tuple[Diagnostic, ...]

    @property
    def changed(self) -> bool:
        return (
            any(pair.changed for pair in (*self.buffers, *self.accesses))
            or bool(self.fixed or self.introduced)
            or totals(self.before) != totals(self.after)
        )

    def to_dict(self) -> dict[str, Any]:
        """The difference as JSON data."""
        return {
            "schema": SCHEMA,
            "predicts": PREDICTS,
            "model": MODEL,
            "optimize": self.after.optimize,
            "changed": self.changed,
            "before": {"file": self.before.file, **totals(self.before)},
            "after": {"file": self.after.file, **totals(self.after)},
            "buffers": plain(self.buffers),
            "accesses": plain(self.accesses),
            "fixed": plain(self.fixed),
            "introduced": plain(self.introduced),
        }


def totals(report: ReportData) -> dict[str, int | None]:
    hot = report.hot_loop
    return {
        "lds_bytes": report.lds_bytes,
        "workgroups_per_wgp": report.lds_map.occupancy.workgroups_per_wgp,
        "hot_loop_cycles": hot and hot.cycles,
        "hot_loop_worst_cycles": hot and hot.worst_cycles,
        "hot_loop_ideal_cycles": hot and hot.ideal_cycles,
    }
