"""Finds the access that a line means, and writes out how its instruction was chosen."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from operator import attrgetter
from typing import cast

from xdsl.dialects.builtin import TensorType
from xdsl.ir import Operation, SSAValue

from gfxlds.advice.explain.fixes import Subject, find_fixes
from gfxlds.advice.explain.records import (
    ExplanationData,
    Fix,
    Layout,
    NoFix,
    Refusal,
    Transfer,
    WarpReach,
)
from gfxlds.advice.explain.text import explanation_page
from gfxlds.analysis.ir.points_to import memdesc_of
from gfxlds.analysis.triton.events import LdsEvent
from gfxlds.cost.model import Traffic, has_partition_conflict, partition_masks
from gfxlds.dialects.common import tensor_layout
from gfxlds.dialects.effects import Mechanism
from gfxlds.dialects.types import MemDescType
from gfxlds.layout.linear import LinearLayout
from gfxlds.report.build import Report
from gfxlds.report.findings import excess_cycles
from gfxlds.report.records import AccessRow
from gfxlds.report.rows import barrier_only_row
from gfxlds.selection.plan import Plan, Rejection
from gfxlds.selection.triton import select
from gfxlds.support.diagnostics import Diagnostic, InputError, Position
from gfxlds.target import Target

_MOST_LISTED = 12


class Explanation(ExplanationData):
    """One access, derived step by step. `str` gives the command's text."""

    def __str__(self) -> str:
        return str(explanation_page(self))


def explain_line(report: Report, line: int, transposed_loads: bool = True) -> Explanation:
    """`line` is the dump's if an access is there, and otherwise the kernel's source's."""
    row = _access_at(report, line)
    op, kernel = cast(Operation, row.operation), report.analysed.kernel
    events = kernel.priced[op].events if op in kernel.priced else ()
    found: list[Fix | NoFix] = []
    for each in () if report.optimize else events:
        if each.mechanism is Mechanism.DS and each.tensor and each.memdesc:
            subject = Subject(report, row, each, each.tensor, each.memdesc, transposed_loads)
            found += find_fixes(subject)
    types = (value.type for value in (*op.operands, *op.results))
    moved = next((each for each in types if isinstance(each, MemDescType)), None)
    moved = moved or next((v.type for v in op.operands if isinstance(v.type, TensorType)), None)
    origin = row.source_file, row.source_line
    twins = [r.line for r in report.accesses if (r.source_file, r.source_line) == origin]
    return Explanation(
        file=report.file,
        target=report.target,
        optimize=report.optimize,
        access=row,
        is_source_line=row.line != line,
        other_lines=tuple(each for each in twins if row.source_file and each != row.line),
        shape=moved.get_shape() if moved else (),
        element_type=str(moved.element_type) if moved else None,
        transfers=tuple(_transfer(each) for each in events if each.tensor),
        fixes=tuple(each for each in found if isinstance(each, Fix)),
        no_fixes=tuple(each for each in found if isinstance(each, NoFix)),
        diagnostics=tuple(each for each in report.diagnostics if each.line == row.line),
        barriers=(
            *(each for each in report.barriers if each.line == row.line),
            *(each for each in report.barriers if each.earlier_line == row.line != each.line),
        ),
    )


def _access_at(report: Report, line: int) -> AccessRow:
    """Of several from one source line, the one that loses the most, in a loop if any is."""
    for key in map(attrgetter, ("line", "source_line")):
        if rows := [row for row in report.accesses if key(row) == line]:
            return max(rows, key=lambda r: (bool(r.cycles and r.loop_line), excess_cycles(r)))
        if barrier := next((row for row in report.barriers if key(row) == line), None):
            return barrier_only_row(report.analysed.kernel, barrier.line, barrier.op)
    listed = sorted(report.accesses, key=lambda row: (line not in row.buffer_lines, not row.cycles))
    notes = [
        f"line {row.line}: {row.op}"
        + (f" ({row.name})" if row.name else "")
        + (f", from line {row.source_line} of the source" if row.source_file else "")
        for row in listed[:_MOST_LISTED]
    ]
    if len(listed) > _MOST_LISTED:
        notes.append(f"and {len(listed) - _MOST_LISTED} more, which `gfxlds report` lists")
    message = f"no LDS access is on line {line} of the dump, or comes from that line of the source"
    fix = "pass one of those lines" if listed else None
    position = Position(report.file, max(line, 1))
    notes = notes or ["this kernel has no access to LDS"]
    raise InputError(Diagnostic("error", "no-access", message, position, fix, tuple(notes)))


def _with_failing_bases(plan: Plan, target: Target) -> Plan:
    """The IR keeps only the words of a rejection, so the division is done again."""
    again = {(each.mnemonic, each.reason): each for each in select(plan.access, target).rejections}
    rejections = (again.get((each.mnemonic, each.reason), each) for each in plan.rejections)
    return replace(plan, rejections=tuple(rejections))


def _transfer(event: LdsEvent) -> Transfer:
    plan, target, traffic = event.plan, event.target, event.costs[0].traffic
    if event.mechanism in (Mechanism.DS, Mechanism.SCRATCH):
        plan = _with_failing_bases(plan, target)
    steps = plan.derivation
    assert event.tensor is not None
    if event.staging:
        encoding, shared = None, event.staging.layout
    else:
        assert event.memdesc is not None
        memdesc = memdesc_of(event.memdesc)
        encoding, shared = str(memdesc.encoding), memdesc.layout
    return Transfer(
        direction=plan.access.direction,
        register_encoding=_encoding_text(event.tensor),
        register_layout=Layout.of(tensor_layout(event.tensor.type)),
        shared_encoding=encoding,
        shared_layout=Layout.of(shared),
        padding=plan.access.padding,
        cvt=Layout.of(plan.access.cvt),
        rejected=tuple(
            _refusal(each, plan.access.element_bits, target) for each in plan.rejections
        ),
        instruction=plan.instruction.mnemonic,
        count=plan.count,
        rounds=event.rounds,
        registers=plan.registers,
        tile=Layout.of(steps.tile),
        quotient=Layout.of(steps.quotient),
        reps=Layout.of(steps.reps),
        full_tile=steps.full_tile and Layout.of(steps.full_tile),
        addr_layout=Layout.of(steps.addr_layout),
        first_addresses=tuple(traffic.issue(0)[0].tolist()),
        meeting=tuple(_meeting(traffic, target)),
    )


def _meeting(traffic: Traffic, target: Target) -> Iterator[WarpReach]:
    clashes = has_partition_conflict(partition_masks(traffic, target), target)
    if not clashes.any():
        return
    for warp, starts in enumerate(traffic.issue(int(clashes.argmax())).tolist()):
        ends = [start + traffic.instruction.bytes - 1 for start in starts]
        touched = sorted({byte // target.partition_bytes for byte in starts + ends})
        yield WarpReach(warp, warp % target.ports, min(starts), max(ends), tuple(touched))


def _refusal(rejection: Rejection, element_bits: int, target: Target) -> Refusal:
    tile = None
    if rejection.basis:
        instruction = target.by_mnemonic[rejection.mnemonic]
        along = "lane" if instruction.exchange else "register"
        run = 8 * instruction.bytes // element_bits
        tile = Layout.of(LinearLayout.identity(run, along, "offset"))
    return Refusal(rejection.mnemonic, rejection.reason, tile, rejection.basis)


def _encoding_text(tensor: SSAValue) -> str:
    assert isinstance(tensor.type, TensorType)
    return str(tensor.type.encoding)
