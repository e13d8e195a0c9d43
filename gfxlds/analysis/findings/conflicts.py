"""Findings about priced accesses: what is slow, why, and what to change."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import pairwise

from gfxlds.analysis.triton.pricing import PricedOp, SlotCost, in_ring_order
from gfxlds.dialects.common import position_of
from gfxlds.dialects.effects import Mechanism
from gfxlds.selection.plan import Plan, Rejection
from gfxlds.support.diagnostics import Diagnostic, Severity

_TUNE = "`gfxlds tune` searches for a way"

ASSUMES = "assumes that "
"""How a note starts if it states an assumption of the cost model."""


def of_access(priced: PricedOp, is_at_floor: bool = True) -> Iterator[Diagnostic]:
    """A partition conflict matters only where LDS sets the floor: removing one gains little."""
    position = position_of(priced.op)
    # Triton lays out a conversion's scratch itself, so there is nothing in it for users to mend.
    is_scratch = priced.events[0].mechanism is Mechanism.SCRATCH
    severity: Severity = "remark" if is_scratch else "warning"
    notes = tuple(ASSUMES + assumption for assumption in priced.assumptions)

    if bank := priced.bank_conflict:
        least = priced.conflict_free_bank_cycles
        most = max(slot.bank_cycles for slot in priced.slots)
        message = (
            f"{bank.degree}-way bank conflict: lanes {_listed(bank.lanes)} of warp {bank.warp} "
            f"{'both' if len(bank.lanes) == 2 else 'all'} hit bank {bank.bank}, "
            f"so this takes {most} modelled bank cycles, not {least}"
        )
        fix = None if is_scratch else f"pad or swizzle the buffer's layout; {_TUNE}"
        yield Diagnostic(severity, "bank-conflict", message, position, fix, notes)

    if clashing := [slot for slot in in_ring_order(priced.slots) if slot.partition_conflict]:
        message, fix = _partition_conflict(clashing, len(priced.slots))
        fix = None if is_scratch else fix
        yield Diagnostic(
            severity if is_at_floor else "remark",
            "partition-conflict",
            message,
            position,
            fix,
            notes,
        )

    if not is_scratch and (message := _narrow_access(priced.events[0].plan)):
        plan = priced.events[0].plan
        code = f"narrow-{plan.access.direction}"
        why = tuple(f"not {each.mnemonic}: {each.reason}" for each in _telling(plan))
        fix = f"`gfxlds explain --line {position.line}` shows what to change"
        yield Diagnostic("warning", code, message, position, fix, why)


def _partition_conflict(clashing: Sequence[SlotCost], slots: int) -> tuple[str, str]:
    conflict = clashing[0].partition_conflict
    assert conflict is not None
    message = (
        f"partition conflict: warps {conflict.warps[0]} and {conflict.warps[1]}, on different SIMD "
        f"pairs, both use physical partition {conflict.partition}"
    )
    if slots > 1:
        numbers = sorted({slot.slot for slot in clashing if slot.slot is not None})
        message += f" ({f'slots {_listed(numbers)}; ' * bool(numbers)}{len(clashing)} of {slots})"
    if conflict.cause == "ctaLayout":
        return (
            f"{message}. The ctaLayout is at fault: both pairs use the same bytes, "
            "so no placement helps",
            f"give even and odd warps different elements, then partition the buffer; {_TUNE}",
        )
    return (
        f"{message}. The placement is at fault: their bytes differ, and could lie apart",
        f"partition the buffer to follow the warps, if its copies allow it; {_TUNE}",
    )


def _narrow_access(plan: Plan) -> str | None:
    """Elements move one by one, in less than a dword, though a lane has enough for more."""
    if plan.instruction.bytes >= 4 or plan.count * plan.instruction.bytes < 8:
        return None
    return f"this takes {plan.count} {plan.instruction.mnemonic} a warp, as nothing wider fits"


def _telling(plan: Plan) -> Sequence[Rejection]:
    """The reasons against the first choice, and against the next step up."""
    return list(dict.fromkeys((*plan.rejections[:1], *plan.rejections[-1:])))


def _listed(numbers: Sequence[int]) -> str:
    """`0, 2, 4`, or `0, 2, ..., 30` for a long even run."""
    steps = {after - before for before, after in pairwise(numbers)}
    if len(numbers) > 4 and len(steps) == 1:
        return f"{numbers[0]}, {numbers[1]}, ..., {numbers[-1]}"
    return ", ".join(map(str, numbers))
