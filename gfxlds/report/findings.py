"""Groups a report's diagnostics by source line, and ranks the groups by severity and cost."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from enum import IntEnum, auto
from itertools import zip_longest

from msgspec import Struct

from gfxlds.dialects.common import Source, position_of, source_of
from gfxlds.report.records import AccessRow, ReportData
from gfxlds.support.codes import RACES, SLOW_ACCESSES
from gfxlds.support.diagnostics import Diagnostic
from gfxlds.support.phrases import numbered
from gfxlds.support.structs import replace

HAZARDS = dict.fromkeys(RACES, "race") | {
    "deadlock": "deadlock",
    "slot-out-of-range": "index out of range",
    "lds-buffers-overlap": "overwritten buffer",
    "masked-copy-keeps-old-data": "stale data",
    "precondition": "unsafe for some inputs",
}
"""What a finding's headline calls each fault of synchronisation."""
_UNPRICED = frozenset(
    {
        "direct-load-overhead",
        "needless-barrier",
        "partition-layout-shape",
        "repeated-matrix-work",
        "tdm-in-flight",
        "useless-partitioning",
        "wait-too-strict",
    }
)
"""The findings about speed or space that have no lost cycles to be ranked by."""


class _Urgency(IntEnum):
    """How soon a diagnostic should be read. The lowest comes first."""

    ERROR = auto()
    RACE = auto()
    WARNING = auto()
    """Any other warning, such as one of wrong data, of spills or of an incomplete report."""
    SLOW = auto()
    UNPRICED = auto()
    REMARK = auto()


class FindingGroup(Struct, frozen=True):
    """The diagnostics about one line of the kernel's Python source.

    Ops with no source location are grouped by their line in the TTGIR dump.
    """

    names: tuple[str, ...]
    """The source variables of the ops that the diagnostics are about."""
    source_file: str | None
    source_line: int | None
    lines: tuple[int, ...]
    """The lines of the dump that the diagnostics are about."""
    diagnostics: tuple[Diagnostic, ...]
    """The group's diagnostics without duplicates, the most urgent first.

    If a diagnostic applies to only some of `lines`, its message starts with those line numbers.
    """
    accesses: tuple[AccessRow, ...]
    """The accesses that are diagnosed as slow, most expensive first."""
    weighted_cycles: int
    """The cycles above the ideal that the slow accesses take, over all their executions."""
    repeats: tuple[FindingGroup, ...] = ()
    """The other source lines that have the very same diagnostics: see `merge_identical`."""

    @property
    def hazard(self) -> str | None:
        """A name such as "race" for the group's fault of synchronisation, if it has one."""
        codes = (diagnostic.code for diagnostic in self.diagnostics)
        return next((HAZARDS[code] for code in codes if code in HAZARDS), None)


def ranked_findings(report: ReportData, with_remarks: bool = False) -> list[FindingGroup]:
    """Return a report's diagnostics grouped by source line, the most urgent group first.

    Errors, races and warnings that the kernel or the report may be wrong come first. The other
    groups follow by the cycles that they lose, so those that lose none are last.
    """
    diagnostics = [
        diagnostic
        for diagnostic in report.diagnostics
        if with_remarks or diagnostic.severity != "remark"
    ]
    sources = _sources_of(report, {diagnostic.line for diagnostic in diagnostics})
    by_location: dict[object, list[Diagnostic]] = {}
    for diagnostic in diagnostics:
        source = sources[diagnostic.line]
        location = (source.file, source.line) if source.file else diagnostic.line
        by_location.setdefault(location, []).append(diagnostic)
    accesses = {row.line: row for row in report.accesses}
    groups = [_make_group(members, sources, accesses) for members in by_location.values()]
    return sorted(groups, key=_group_order)


def merge_identical(groups: Sequence[FindingGroup]) -> list[FindingGroup]:
    """Return `groups` with those that lose no cycles and read alike merged into the first of them.

    The first lists the others in `repeats`. Errors and races are never merged.
    """
    alike: dict[object, list[FindingGroup]] = {}
    for index, group in enumerate(groups):
        is_serious = _urgency(group.diagnostics[0]) < _Urgency.WARNING
        text = tuple(
            (found.severity, found.code, found.message, found.notes, found.fix)
            for found in group.diagnostics
        )
        alike.setdefault(index if is_serious or group.accesses else text, []).append(group)
    return [replace(first, repeats=tuple(others)) for first, *others in alike.values()]


def excess_cycles(row: AccessRow) -> int:
    """Return the cycles above the ideal that one execution of an access takes.

    For an access to a ring buffer, the most expensive slot is used.
    """
    return max((row.worst_cycles or 0) - (row.ideal_cycles or 0), 0)


def weighted_loss(row: AccessRow) -> int:
    """Return the cycles above the ideal that an access takes, over all its executions."""
    return max(row.weighted_cycles - row.executions * (row.ideal_cycles or 0), 0)


def _make_group(
    diagnostics: Sequence[Diagnostic],
    sources: Mapping[int, Source],
    accesses: Mapping[int, AccessRow],
) -> FindingGroup:
    """Build the `FindingGroup` for the diagnostics of one source line.

    `sources` and `accesses` are keyed by line number in the TTGIR dump.
    """

    def priority(diagnostic: Diagnostic) -> tuple[int, int]:
        access = accesses.get(diagnostic.line)
        return _urgency(diagnostic), -weighted_loss(access) if access else 0

    lines = sorted({diagnostic.line for diagnostic in diagnostics})
    diagnostics = sorted(diagnostics, key=priority)
    slow_accesses = {
        diagnostic.line: accesses[diagnostic.line]
        for diagnostic in diagnostics
        if diagnostic.code in SLOW_ACCESSES and diagnostic.line in accesses
    }
    variables = (sources[line].variable for line in lines)
    return FindingGroup(
        names=tuple(dict.fromkeys(variable for variable in variables if variable)),
        source_file=sources[lines[0]].file,
        source_line=sources[lines[0]].line,
        lines=tuple(lines),
        diagnostics=tuple(_merge_repeats(diagnostics, lines)),
        accesses=tuple(slow_accesses.values()),
        weighted_cycles=sum(map(weighted_loss, slow_accesses.values())),
    )


def _merge_repeats(diagnostics: Sequence[Diagnostic], lines: Sequence[int]) -> Iterator[Diagnostic]:
    """Yield the diagnostics without duplicates, keeping those with the same code together.

    If consecutive diagnostics suggest the same fix, it is removed from all but the last.
    """
    by_message: dict[tuple[str, str], list[Diagnostic]] = {}
    for diagnostic in diagnostics:
        by_message.setdefault((diagnostic.code, diagnostic.message), []).append(diagnostic)
    codes = list(dict.fromkeys(diagnostic.code for diagnostic in diagnostics))
    batches = sorted(by_message.values(), key=lambda batch: codes.index(batch[0].code))
    for batch, next_batch in zip_longest(batches, batches[1:]):
        merged = batch[0]
        batch_lines = sorted({diagnostic.line for diagnostic in batch})
        if len(batch_lines) < len(lines):
            merged = replace(merged, message=f"{numbered('line', batch_lines)}: {merged.message}")
        if next_batch and next_batch[0].fix == merged.fix:
            merged = replace(merged, fix=None)
        yield merged


def _group_order(group: FindingGroup) -> tuple[int, int, int]:
    urgency = _urgency(group.diagnostics[0])
    return min(urgency, _Urgency.SLOW), -group.weighted_cycles, urgency


def _urgency(diagnostic: Diagnostic) -> _Urgency:
    if diagnostic.severity == "error":
        return _Urgency.ERROR
    if diagnostic.severity == "remark":
        return _Urgency.REMARK
    if diagnostic.code in RACES:
        return _Urgency.RACE
    if diagnostic.code in SLOW_ACCESSES:
        return _Urgency.SLOW
    return _Urgency.UNPRICED if diagnostic.code in _UNPRICED else _Urgency.WARNING


def _sources_of(report: ReportData, lines: set[int]) -> dict[int, Source]:
    """Return the Python source location of the op on each of the given dump lines."""
    ops = {position_of(op).line: op for op in report.analysed.kernel.ops}
    return {line: source_of(ops[line]) if line in ops else Source() for line in lines}
