"""Finds the access on a given line, and records how its instruction was selected."""

from __future__ import annotations

from collections.abc import Iterator
from operator import attrgetter

from xdsl.dialects.builtin import TensorType
from xdsl.ir import Operation

from gfxlds.advice.explain.fixes import AccessToFix, find_fixes
from gfxlds.advice.explain.records import (
    ExplainedRejection,
    ExplainedTransfer,
    ExplanationData,
    Fix,
    LayoutBases,
    NoFix,
    WarpFootprint,
)
from gfxlds.advice.explain.text import explanation_page
from gfxlds.analysis.ir.memdesc import memdesc_of
from gfxlds.analysis.triton.events import LdsEvent
from gfxlds.cost.model import Traffic, has_partition_conflict, partition_masks
from gfxlds.dialects.common import name_of, position_of, tensor_layout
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
from gfxlds.support.structs import replace
from gfxlds.target import Target

_MAX_LISTED = 12


class Explanation(ExplanationData):
    """How one access got its instruction, and how to improve it. `str` gives the command's text."""

    def __str__(self) -> str:
        return str(explanation_page(self))


def explain_line(report: Report, line: int, transposed_loads: bool = True) -> Explanation:
    """Explain the access on this line of the dump, or else on this line of the Python source."""
    row = _access_at(report, line)
    op = row.operation or _op_of(report, row)
    priced = report.analysed.kernel.priced
    events = priced[op].events if op in priced else ()
    outcomes: list[Fix | NoFix] = []
    for event in events:
        is_fixable = event.mechanism is Mechanism.DS and not report.optimize
        if is_fixable and event.tensor and event.memdesc:
            subject = AccessToFix(report, row, event, event.tensor, event.memdesc, transposed_loads)
            outcomes += find_fixes(subject)
    moved = _moved_type(op)
    in_file = (other for other in report.accesses if other.source_file == row.source_file)
    siblings = [other.line for other in in_file if other.source_line == row.source_line]
    barriers = [
        barrier for barrier in report.barriers if row.line in (barrier.line, barrier.earlier_line)
    ]
    return Explanation(
        file=report.file,
        target=report.target,
        triton=report.triton,
        optimize=report.optimize,
        access=row,
        is_source_line=row.line != line,
        other_lines=tuple(other for other in siblings if row.source_file and other != row.line),
        shape=moved.get_shape() if moved else (),
        element_type=str(moved.element_type) if moved else None,
        transfers=tuple(_explain_transfer(event) for event in events if event.tensor),
        fixes=tuple(outcome for outcome in outcomes if isinstance(outcome, Fix)),
        no_fixes=tuple(outcome for outcome in outcomes if isinstance(outcome, NoFix)),
        diagnostics=tuple(finding for finding in report.diagnostics if finding.line == row.line),
        barriers=tuple(sorted(barriers, key=lambda barrier: barrier.line != row.line)),
    )


def _op_of(report: Report, row: AccessRow) -> Operation:
    """Return the op of a row that has been pickled, which keeps only its line and name."""
    ops = report.analysed.kernel.ops
    return next(op for op in ops if (position_of(op).line, name_of(op)) == (row.line, row.op))


def _moved_type(op: Operation) -> MemDescType | TensorType | None:
    """Return the type of the op's buffer, or of its tensor operand if it has no buffer."""
    for value in (*op.operands, *op.results):
        if isinstance(value.type, MemDescType):
            return value.type
    return next((value.type for value in op.operands if isinstance(value.type, TensorType)), None)


def _access_at(report: Report, line: int) -> AccessRow:
    """Return the access on a line. Of several, prefer one in a loop, then the most wasteful."""
    for key in map(attrgetter, ("line", "source_line")):
        if rows := [row for row in report.accesses if key(row) == line]:
            in_loops = [row for row in rows if row.cycles and row.loop_line]
            return max(in_loops or rows, key=excess_cycles)
        if barrier := next((row for row in report.barriers if key(row) == line), None):
            return barrier_only_row(report.analysed.kernel, barrier.line, barrier.op)
    raise InputError(_no_access_error(report, line))


def _no_access_error(report: Report, line: int) -> Diagnostic:
    listed = sorted(report.accesses, key=lambda row: (line not in row.buffer_lines, not row.cycles))
    notes: list[str] = []
    for row in listed[:_MAX_LISTED]:
        name = f" ({row.name})" if row.name else ""
        origin = f", from line {row.source_line} of the source" if row.source_file else ""
        notes.append(f"line {row.line}: {row.op}{name}{origin}")
    if len(listed) > _MAX_LISTED:
        notes.append(f"and {len(listed) - _MAX_LISTED} more, which `gfxlds report` lists")
    message = f"no LDS access is on line {line} of the dump, or comes from that line of the source"
    fix = "pass one of those lines" if listed else None
    position = Position(report.file, max(line, 1))
    notes = notes or ["this kernel has no access to LDS"]
    return Diagnostic("error", "no-access", message, position, fix, tuple(notes))


def _with_failing_bases(plan: Plan, target: Target) -> Plan:
    """Return the plan with the failing basis added to each rejected instruction.

    That is the basis at which left division failed. The IR does not record it, so instruction
    selection is run again.
    """
    detailed = {(new.mnemonic, new.reason): new for new in select(plan.access, target).rejections}
    rejections = (detailed.get((old.mnemonic, old.reason), old) for old in plan.rejections)
    return replace(plan, rejections=tuple(rejections))


def _explain_transfer(event: LdsEvent) -> ExplainedTransfer:
    plan, target = event.plan, event.target
    traffic = event.costs[0].traffic
    if event.mechanism in (Mechanism.DS, Mechanism.SCRATCH):
        plan = _with_failing_bases(plan, target)
    steps = plan.derivation
    assert event.tensor is not None and isinstance(event.tensor.type, TensorType)
    if event.staging:
        encoding, shared = None, event.staging.layout
    else:
        assert event.memdesc is not None
        memdesc = memdesc_of(event.memdesc)
        encoding, shared = str(memdesc.encoding), memdesc.layout
    return ExplainedTransfer(
        direction=plan.access.direction,
        register_encoding=str(event.tensor.type.encoding),
        register_layout=LayoutBases.of(tensor_layout(event.tensor.type)),
        shared_encoding=encoding,
        shared_layout=LayoutBases.of(shared),
        padding=plan.access.padding,
        cvt=LayoutBases.of(plan.access.cvt),
        rejected=tuple(
            _explain_rejection(rejection, plan.access.element_bits, target)
            for rejection in plan.rejections
        ),
        instruction=plan.instruction.mnemonic,
        count=plan.count,
        rounds=event.rounds,
        registers=plan.registers,
        tile=LayoutBases.of(steps.tile),
        quotient=LayoutBases.of(steps.quotient),
        reps=LayoutBases.of(steps.reps),
        full_tile=LayoutBases.of(steps.full_tile) if steps.full_tile else None,
        addr_layout=LayoutBases.of(steps.addr_layout),
        first_addresses=tuple(traffic.issue(0)[0].tolist()),
        meeting=tuple(_conflict_footprints(traffic, target)),
    )


def _conflict_footprints(traffic: Traffic, target: Target) -> Iterator[WarpFootprint]:
    """Yield each warp's LDS bytes and partitions at an access's first partition conflict.

    They are those of the first instruction that has such a conflict. Nothing is yielded if none
    has.
    """
    has_conflict = has_partition_conflict(partition_masks(traffic, target), target)
    if not has_conflict.any():
        return
    for warp, starts in enumerate(traffic.issue(int(has_conflict.argmax())).tolist()):
        ends = [start + traffic.instruction.bytes - 1 for start in starts]
        touched = sorted({byte // target.partition_bytes for byte in starts + ends})
        yield WarpFootprint(warp, warp % target.ports, min(starts), max(ends), tuple(touched))


def _explain_rejection(
    rejection: Rejection, element_bits: int, target: Target
) -> ExplainedRejection:
    tile = None
    if rejection.basis is not None:
        instruction = target.by_mnemonic[rejection.mnemonic]
        along = "lane" if instruction.exchange else "register"
        run = 8 * instruction.bytes // element_bits
        tile = LayoutBases.of(LinearLayout.identity(run, along, "offset"))
    return ExplainedRejection(rejection.mnemonic, rejection.reason, tile, rejection.basis)
