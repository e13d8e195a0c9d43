"""Finds the access that a line means, and writes out how its instruction was chosen."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from xdsl.dialects.builtin import TensorType
from xdsl.ir import Operation, SSAValue

from gfxlds.analysis import copies
from gfxlds.analysis.accesses import OpAccess, selected_accesses
from gfxlds.analysis.first_iteration import FirstIteration
from gfxlds.analysis.routes import memdesc_of
from gfxlds.cost.partitions import contended, partitions_touched
from gfxlds.cost.traffic import Traffic
from gfxlds.diagnostics import Diagnostic, InputError, Position
from gfxlds.dialects import amdg
from gfxlds.dialects.common import tensor_layout
from gfxlds.dialects.types import MemDescType
from gfxlds.explanation.fixes import Subject, find_fixes
from gfxlds.explanation.records import Explanation, Fix, Layout, NoFix, Refusal, Transfer, WarpReach
from gfxlds.layout.linear import LinearLayout
from gfxlds.layout.view import View
from gfxlds.report.findings import excess_cycles
from gfxlds.report.records import AccessRow, Report
from gfxlds.selection.addressing import traffic_of
from gfxlds.selection.plan import Plan, Rejection
from gfxlds.selection.triton import select
from gfxlds.target import GFX1250

_MOST_LISTED = 12


def explain_line(report: Report, line: int, transposed_loads: bool = True) -> Explanation:
    """`line` is the dump's if an access is there, and otherwise the kernel's source's."""
    row = _access_at(report, line)
    op = row.operation
    assert op is not None
    transfers: list[Transfer] = []
    found: list[Fix | NoFix] = []
    for access, plan in _plans(op) if row.cycles is not None else ():
        view = access.pointees(FirstIteration())[0].view
        if is_chosen := op.name.startswith("ttg.local_") or access.staging:
            plan = _with_failing_bases(plan)
        transfers.append(_transfer(access, plan, view))
        if is_chosen and access.memdesc and not report.optimize:
            found += find_fixes(Subject(report, row, access, plan, view, transposed_loads))
    types = (value.type for value in (*op.operands, *op.results))
    moved = next((each for each in types if isinstance(each, MemDescType)), None)
    moved = moved or next((v.type for v in op.operands if isinstance(v.type, TensorType)), None)
    origin = row.source_file, row.source_line
    twins = [r.line for r in report.accesses if (r.source_file, r.source_line) == origin]
    return Explanation(
        file=report.file,
        optimize=report.optimize,
        access=row,
        is_source_line=row.line != line,
        other_lines=tuple(each for each in twins if row.source_file and each != row.line),
        shape=moved.get_shape() if moved else (),
        element_type=str(moved.element_type) if moved else None,
        transfers=tuple(transfers),
        fixes=tuple(each for each in found if isinstance(each, Fix)),
        no_fixes=tuple(each for each in found if isinstance(each, NoFix)),
        diagnostics=tuple(each for each in report.diagnostics if each.line == row.line),
    )


def _access_at(report: Report, line: int) -> AccessRow:
    """Of several from one source line, the one that loses the most, in a loop if any is."""
    rows = [row for row in report.accesses if row.line == line]
    if rows := rows or [row for row in report.accesses if row.source_line == line]:
        return max(rows, key=lambda row: (bool(row.cycles and row.loop_line), excess_cycles(row)))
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


def _plans(op: Operation) -> Iterator[tuple[OpAccess, Plan]]:
    for access in selected_accesses(op):
        yield access, access.plan(GFX1250)
    if isinstance(op, copies.AsyncOp):
        chosen = copies.selected_async(op, GFX1250)
        named = replace(chosen.plan.instruction, mnemonic=chosen.mnemonic)
        plan = replace(chosen.plan, instruction=named)
        yield OpAccess(op, plan.access, *copies.async_sides(op)), plan
    elif isinstance(op, amdg.LocalLoadPackedTransposedOp):
        plan = copies.selected_repack(op, GFX1250)
        yield OpAccess(op, plan.access, op.result, op.src), plan


def _with_failing_bases(plan: Plan) -> Plan:
    """The IR keeps only the words of a rejection, so the division is done again."""
    again = {(each.mnemonic, each.reason): each for each in select(plan.access, GFX1250).rejections}
    rejections = (again.get((each.mnemonic, each.reason), each) for each in plan.rejections)
    return replace(plan, rejections=tuple(rejections))


def _transfer(access: OpAccess, plan: Plan, view: View) -> Transfer:
    steps, traffic = plan.derivation, traffic_of(plan, view)
    if access.staging:
        encoding, shared = None, access.staging.layout
    else:
        assert access.memdesc is not None
        memdesc = memdesc_of(access.memdesc)
        encoding, shared = str(memdesc.encoding), memdesc.layout
    return Transfer(
        direction=plan.access.direction,
        register_encoding=_encoding_text(access.tensor),
        register_layout=Layout.of(tensor_layout(access.tensor.type)),
        shared_encoding=encoding,
        shared_layout=Layout.of(shared),
        padding=plan.access.padding,
        cvt=Layout.of(plan.access.cvt),
        rejected=tuple(_refusal(each, plan.access.element_bits) for each in plan.rejections),
        instruction=plan.instruction.mnemonic,
        count=plan.count,
        rounds=access.rounds,
        registers=plan.registers,
        tile=Layout.of(steps.tile),
        quotient=Layout.of(steps.quotient),
        reps=Layout.of(steps.reps),
        full_tile=steps.full_tile and Layout.of(steps.full_tile),
        addr_layout=Layout.of(steps.addr_layout),
        first_addresses=tuple(traffic.issue(0)[0].tolist()),
        meeting=tuple(_meeting(traffic)),
    )


def _meeting(traffic: Traffic) -> Iterator[WarpReach]:
    clashes = contended(partitions_touched(traffic, GFX1250), GFX1250)
    if not clashes.any():
        return
    for warp, starts in enumerate(traffic.issue(int(clashes.argmax())).tolist()):
        ends = [start + traffic.instruction.bytes - 1 for start in starts]
        touched = sorted({byte // GFX1250.partition_bytes for byte in starts + ends})
        yield WarpReach(warp, warp % GFX1250.ports, min(starts), max(ends), tuple(touched))


def _refusal(rejection: Rejection, element_bits: int) -> Refusal:
    tile = None
    if rejection.basis:
        instruction = GFX1250.by_mnemonic[rejection.mnemonic]
        along = "lane" if instruction.exchange else "register"
        run = 8 * instruction.bytes // element_bits
        tile = Layout.of(LinearLayout.identity(run, along, "offset"))
    return Refusal(rejection.mnemonic, rejection.reason, tile, rejection.basis)


def _encoding_text(tensor: SSAValue) -> str:
    assert isinstance(tensor.type, TensorType)
    return str(tensor.type.encoding)
