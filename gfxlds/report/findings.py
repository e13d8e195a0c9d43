"""A report's diagnostics, gathered by the user's source line and ranked by what is at stake."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest

from gfxlds.analysis.findings.conflicts import ABOUT_CYCLES
from gfxlds.dialects.common import Source, position_of, source_of
from gfxlds.report.records import AccessRow, ReportData
from gfxlds.support.codes import RACES
from gfxlds.support.diagnostics import Diagnostic
from gfxlds.support.phrases import numbered


@dataclass(frozen=True, slots=True)
class FindingGroup:
    """What there is to say about one line of the user's source, or else of the dump."""

    names: tuple[str, ...]
    source_file: str | None
    source_line: int | None
    lines: tuple[int, ...]
    """In the dump."""
    diagnostics: tuple[Diagnostic, ...]
    """Without repeats. One that is not of all `lines` names its own."""
    accesses: tuple[AccessRow, ...]
    """Those found to be slow, the dearest first."""
    weighted_cycles: int
    """Their weighted cycles over the ideal."""


def ranked_findings(report: ReportData, with_remarks: bool = False) -> list[FindingGroup]:
    """Errors, races, other warnings that are not about speed, and the rest; the dearest first."""
    found = [each for each in report.diagnostics if with_remarks or each.severity != "remark"]
    sources = _sources(report, {each.line for each in found})
    grouped: dict[object, list[Diagnostic]] = {}
    for each in found:
        source = sources[each.line]
        place = (source.file, source.line) if source.file else each.line
        grouped.setdefault(place, []).append(each)
    rows = {row.line: row for row in report.accesses}
    stakes = {line: weighted_loss(row) for line, row in rows.items()}
    groups = [_group(each, sources, rows, stakes) for each in grouped.values()]
    return sorted(groups, key=lambda g: (_urgency(g.diagnostics[0]), -g.weighted_cycles))


def excess_cycles(row: AccessRow) -> int:
    """What one execution loses, through its worst ring slot."""
    return max((row.worst_cycles or 0) - (row.ideal_cycles or 0), 0)


def weighted_loss(row: AccessRow) -> int:
    """What all its executions lose."""
    return max(row.weighted_cycles - row.executions * (row.ideal_cycles or 0), 0)


def _group(
    found: Sequence[Diagnostic],
    sources: Mapping[int, Source],
    rows: Mapping[int, AccessRow],
    stakes: Mapping[int, int],
) -> FindingGroup:
    lines = sorted({each.line for each in found})
    found = sorted(found, key=lambda each: (_urgency(each), -stakes.get(each.line, 0)))
    slow = dict.fromkeys(d.line for d in found if d.code in ABOUT_CYCLES and d.line in rows)
    return FindingGroup(
        names=tuple(dict.fromkeys(filter(None, (sources[line].variable for line in lines)))),
        source_file=sources[lines[0]].file,
        source_line=sources[lines[0]].line,
        lines=tuple(lines),
        diagnostics=tuple(_distinct(found, lines)),
        accesses=tuple(rows[line] for line in slow),
        weighted_cycles=sum(stakes[line] for line in slow),
    )


def _distinct(found: Sequence[Diagnostic], lines: Sequence[int]) -> Iterator[Diagnostic]:
    """Those of one code come together, and a fix is given once, after the last that has it."""
    alike: dict[tuple[str, str], list[Diagnostic]] = {}
    for each in found:
        alike.setdefault((each.code, each.message), []).append(each)
    codes = list(dict.fromkeys(each.code for each in found))
    runs = sorted(alike.values(), key=lambda run: codes.index(run[0].code))
    for (first, *repeats), following in zip_longest(runs, runs[1:]):
        own = sorted({each.line for each in (first, *repeats)})
        place = f"{numbered('line', own)}: " * (len(own) < len(lines))
        is_said_later = following and following[0].fix == first.fix
        yield replace(
            first, message=place + first.message, fix=None if is_said_later else first.fix
        )


def _urgency(diagnostic: Diagnostic) -> int:
    if diagnostic.severity == "warning":
        return 1 if diagnostic.code in RACES else 3 if diagnostic.code in ABOUT_CYCLES else 2
    return 0 if diagnostic.severity == "error" else 4


def _sources(report: ReportData, lines: set[int]) -> dict[int, Source]:
    ops = {position_of(op).line: op for op in report.analysed.kernel.ops}
    return {line: source_of(ops[line]) if line in ops else Source() for line in lines}
