"""Builds the report of a module that has been allocated and selected."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from gfxlds.analysis import offsets
from gfxlds.analysis.accesses import selected_accesses
from gfxlds.analysis.calls import callee_of, function_name, is_private
from gfxlds.analysis.choices import why_not_analysed
from gfxlds.analysis.first_iteration import FirstIteration
from gfxlds.analysis.loops import Loop, Loops
from gfxlds.analysis.scratch import scratch_reason
from gfxlds.analysis.traversal import ops_in
from gfxlds.diagnostics import Diagnostic
from gfxlds.dialects.common import OpaqueOp, name_of, num_ctas, num_warps, position_of, source_of
from gfxlds.report import conflicts, copies
from gfxlds.report.lds_map import build_lds_map
from gfxlds.report.partitioning import useless_partitioning
from gfxlds.report.pricing import Priced, bare_row
from gfxlds.report.records import AccessRow, LoopRow, Report
from gfxlds.target import GFX1250, Target


def build_report(
    module: ModuleOp,
    diagnostics: Sequence[Diagnostic] = (),
    optimize: bool = False,
    target: Target = GFX1250,
) -> Report:
    """`diagnostics` are those of the passes; the report adds its own."""
    ops = sorted(ops_in(module), key=lambda op: position_of(op).line)
    first, loops = FirstIteration(), Loops()
    found = list(diagnostics)
    bodies: dict[Loop | None, list[AccessRow]] = {}
    every_priced: list[Priced] = []
    for op in ops:
        if priced := _priced(op, first, target) or copies.priced(op, first, target):
            row = copies.with_global_side(op, priced.row(), target)
            every_priced.append(priced)
            found += conflicts.of_access(priced, row)
        elif not (row := copies.unpriced_row(op, first, target) or _unpriced_row(op)):
            continue
        loop = loops.around(op)
        bodies.setdefault(loop, []).append(replace(row, loop_line=_line_of(loop)))
    unknown = [op for op in ops if _is_unknown_user(op)]
    found += map(_unknown_user, unknown)
    found += useless_partitioning(module, every_priced, target)

    kernels = (op for op in module.ops if op.name == "tt.func" and not is_private(op))
    rows = sorted((row for body in bodies.values() for row in body), key=lambda row: row.line)
    return Report(
        file=position_of(module).file,
        kernel=next(map(function_name, kernels), None),
        target=target.name,
        optimize=optimize,
        warps=num_warps(module),
        workgroups=num_ctas(module),
        complete=not unknown and not any(map(why_not_analysed, ops)),
        lds_map=build_lds_map(module),
        accesses=tuple(rows),
        loops=tuple(sorted(_loop_rows(bodies), key=lambda loop: loop.line or 0)),
        diagnostics=tuple(sorted(found, key=lambda each: each.line)),
        module=module,
    )


def _priced(op: Operation, first: FirstIteration, target: Target) -> Priced | None:
    if not (accesses := selected_accesses(op)):
        return None
    plans = [each.plan(target) for each in accesses]
    return Priced.of(op, plans, accesses[0].rounds, accesses[0].pointees(first), target)


def _unpriced_row(op: Operation) -> AccessRow | None:
    reason = why_not_analysed(op)
    if _is_unknown_user(op):
        reason = (
            "its callee has no body" if op.name == "tt.call" else "gfxlds does not know this op"
        )
    elif not reason and offsets.recorded_size_bytes(op) and op.name != "tt.call":
        reason = "its traffic through its own scratch is not modelled"
        if contents := scratch_reason(op):
            reason += f" ({contents})"
    return replace(bare_row(op), not_analysed=reason) if reason else None


def _is_unknown_user(op: Operation) -> bool:
    if op.name == "tt.call":
        return callee_of(op).regions[0].first_block is None
    return isinstance(op, OpaqueOp) and op.may_use_lds


def _unknown_user(op: Operation) -> Diagnostic:
    is_call = op.name == "tt.call"
    what = "calls a function with no body" if is_call else "is not an op of Triton 3.9.0"
    message = (
        f"{name_of(op)} {what}. It keeps its buffers alive, "
        "but its traffic and any scratch of its own are missing from this report"
    )
    return Diagnostic("warning", "unknown-op", message, position_of(op))


def _line_of(loop: Loop | None) -> int | None:
    return position_of(loop.head).line if loop else None


def _loop_rows(bodies: dict[Loop | None, list[AccessRow]]) -> Iterator[LoopRow]:
    for loop, rows in bodies.items():
        source = source_of(loop.head) if loop else None
        yield LoopRow(
            line=_line_of(loop),
            depth=loop.depth if loop else 0,
            parent_line=_line_of(loop.parent) if loop else None,
            trips=loop.trips if loop else 1,
            source_file=source.file if source else None,
            source_line=source.line if source else None,
            instructions=dict(sum((Counter(row.instructions) for row in rows), Counter[str]())),
            bank_cycles=sum(row.bank_cycles or 0 for row in rows),
            cycles=sum(row.cycles or 0 for row in rows),
            ideal_cycles=sum(row.ideal_cycles or 0 for row in rows),
            worst_cycles=sum(row.worst_cycles or 0 for row in rows),
            access_lines=tuple(row.line for row in rows),
            unpriced_lines=tuple(row.line for row in rows if row.cycles is None),
            weight=loop.weight if loop else 1,
        )
