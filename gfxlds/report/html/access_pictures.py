"""The data behind the pictures of one access: who holds which element, and which banks it hits."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from gfxlds.analysis.events import LdsEvent
from gfxlds.dialects.common import position_of, tensor_layout
from gfxlds.layout import gf2
from gfxlds.layout.linear import LinearLayout
from gfxlds.planning.selection.plan import Plan
from gfxlds.report.findings import excess_cycles
from gfxlds.report.records import AccessRow, ReportData
from gfxlds.target import Target

MAX_ACCESSES = 40
MAX_ISSUES = 8
MAX_WARPS = 8


def of_report(report: ReportData, target: Target) -> list[dict[str, Any]]:
    """Those in the hot loop come first, then those that lose the most cycles."""
    hot = report.hot_loop.access_lines if report.hot_loop else ()
    rows = sorted(report.accesses, key=lambda row: (row.line not in hot, -excess_cycles(row)))
    events: dict[int, list[LdsEvent]] = {}
    for priced in report.analysed.kernel.priced.values():
        events.setdefault(position_of(priced.op).line, []).extend(priced.events)
    shown = [(row, event) for row in rows for event in events.pop(row.line, ())]
    return [_picture(row, event, target) for row, event in shown[:MAX_ACCESSES]]


def _picture(row: AccessRow, event: LdsEvent, target: Target) -> dict[str, Any]:
    plan = event.plan
    instruction, traffic = plan.instruction, event.costs[0].traffic
    worst = event.costs[0].bank_conflict
    issues = sorted({*range(min(len(traffic.registers), MAX_ISSUES)), worst.issue if worst else 0})
    warps = sorted({*range(min(traffic.held.shape[1], MAX_WARPS)), worst.warp if worst else 0})
    misaligned = instruction.misaligned_banking
    return {
        "line": row.line,
        "name": row.name,
        "direction": plan.access.direction,
        "mnemonic": instruction.mnemonic,
        "count": len(traffic.registers),
        "bytes": instruction.bytes,
        "element_bytes": plan.access.element_bits // 8,
        "transposed": instruction.exchange is not None,
        "banks": instruction.banking.banks,
        "groups": instruction.banking.groups,
        "misaligned_groups": misaligned.groups if misaligned else None,
        "evidence": instruction.banking.evidence,
        "issues": issues,
        "warps": warps,
        "worst": [worst.issue, worst.warp] if worst else [0, 0],
        "addresses": [traffic.issue(issue)[warps].tolist() for issue in issues],
        "ownership": None if event.scratch else _ownership(event, plan, issues, warps),
    }


def _ownership(
    event: LdsEvent, plan: Plan, issues: Sequence[int], warps: Sequence[int]
) -> dict[str, Any]:
    """The first instruction of warp 0, and what the others XOR into it."""
    assert event.tensor is not None
    layout = tensor_layout(event.tensor.type)
    run = plan.elements // plan.instruction.addresses
    first_registers = [gf2.apply(plan.registers, issue * run) for issue in issues]
    cells = [
        [_element(layout, register=register, lane=lane), *_source(plan, lane, at), lane, register]
        for lane in range(layout.in_size("lane"))
        for at, register in enumerate(gf2.images(plan.registers[: gf2.log2(run)]))
    ]
    return {
        "cells": cells,
        "issue_registers": first_registers,
        "issue_elements": [_element(layout, register=each) for each in first_registers],
        "warp_elements": [_element(layout, warp=warp) for warp in warps],
    }


def _element(layout: LinearLayout, **position: int) -> list[int]:
    return list(layout.apply(**position).values())


def _source(plan: Plan, lane: int, element: int) -> tuple[int, int]:
    """The lane that addresses an element, and the element's place in that lane's run."""
    if exchange := plan.instruction.exchange:
        source = exchange.full_tile.apply(lane=lane, register=element)
        return source["addr"], source["offset"]
    return lane, element
