"""Proposes other counts, phases and places to arrive, for a fault that involves mbarriers."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from xdsl.ir import Operation

from gfxlds.analysis.ir.memdesc import allocations, ring_size
from gfxlds.analysis.races.calls import count_of
from gfxlds.analysis.races.fixes.edits import (
    MoveAfter,
    Proposal,
    SetCount,
    SetPhase,
    ops_of_call,
    slot_view_of,
)
from gfxlds.analysis.races.fixes.formulas import (
    Binary,
    Formula,
    divided,
    formula_of,
    is_worth_trying,
    iteration_numbers,
    wrapped,
)
from gfxlds.analysis.races.fixes.trials import Trial
from gfxlds.analysis.races.happens_before.faults import Hang, Moment, OrderingFault, Race
from gfxlds.analysis.races.happens_before.trace import Arrive, Init, Poll, SetActiveWarps, WarpTrace
from gfxlds.analysis.races.happens_before.witness import moments_of
from gfxlds.dialects import amdg, scf

_ARRIVES = (amdg.ArriveBarrierOp, amdg.AsyncCopyMbarrierArriveOp)
_RECENT_POLLS = 2
_RECENT_STEPS = 1000


def proposals(trial: Trial, fault: OrderingFault, trace: WarpTrace) -> Iterator[Proposal]:
    moments = list(moments_of(fault))
    if isinstance(fault, Hang):  # a group that has ended may have passed a wait too soon
        moments += fault.others
        moments += (Moment(group, len(group.steps)) for group in (trace, *trace.workers))
    polls = {poll.op: poll for moment in moments for poll in _polls_up_to(moment)}
    for poll in polls.values():
        yield from _counts(trial, poll.address, trace)
    if isinstance(fault, Race):
        yield from _later_arrivals(trial, trial.op_at(fault.earlier))
    for op in polls:
        yield from _phases(trial, trial.original(op))


def _polls_up_to(moment: Moment) -> list[Poll]:
    """Return the last few different waits on mbarriers up to a step, latest first."""
    polls: dict[Operation, Poll] = {}
    for step in reversed(moment.trace.steps[max(moment.at - _RECENT_STEPS, 0) : moment.at + 1]):
        if type(step) is Poll:
            polls.setdefault(step.op, step)
    return list(polls.values())[:_RECENT_POLLS]


def _counts(trial: Trial, address: int, trace: WarpTrace) -> Iterator[Proposal]:
    """Propose as an mbarrier's count the arrivals of one op, of one group, or of all groups."""
    init: Operation | None = None
    by_group: dict[int, dict[Operation, int]] = defaultdict(dict)
    for number, group in enumerate((trace, *trace.workers)):
        warps = group.warps
        for step in group.steps:
            if type(step) is SetActiveWarps:
                warps = step.warps.bit_count()
            elif type(step) is Init and step.address == address:
                init = trial.original(step.op)
            elif type(step) is Arrive and step.address == address:
                by_group[number][step.op] = step.count * warps
    if init is None or not by_group:
        return
    groups = [list(arrivals.values()) for arrivals in by_group.values()]
    counts = [sum(map(max, groups)), sum(map(sum, groups)), *map(sum, groups), *map(min, groups)]
    ring = allocations(init.operands[0])
    inits = tuple(
        op
        for op in trial.source.lds_ops
        if isinstance(op, amdg.InitBarrierOp)
        and count_of(op) == count_of(init)
        and allocations(op.alloc) == ring
    )
    for count in dict.fromkeys(counts):
        if count != count_of(init):
            calls = dict.fromkeys(ops_of_call(op, inits) for op in inits)
            yield Proposal(1, tuple(SetCount(ops, count) for ops in calls))


def _later_arrivals(trial: Trial, access: Operation) -> Iterator[Proposal]:
    """Propose to move the last arrive before an access to just after it, or after its `if`."""
    arrive = access.prev_op
    while arrive and not isinstance(arrive, _ARRIVES):
        arrive = arrive.prev_op
    if arrive is None:
        if isinstance(branch := access.parent_op(), scf.IfOp):
            yield from _later_arrivals(trial, branch)
        return
    arrives, accesses = (trial.call_of(op) for op in (arrive, access))
    is_paired = len(arrives) == len(accesses) and all(
        first.parent is second.parent for first, second in zip(arrives, accesses)
    )
    if is_paired and not any(result.first_use for op in arrives for result in op.results):
        yield Proposal(1.1, (MoveAfter(arrives, accesses),))


def _phases(trial: Trial, wait: Operation) -> Iterator[Proposal]:
    """Propose the other phase, or one that flips each time that the loop has gone round a ring."""
    waits = trial.call_of(wait)
    for ops in dict.fromkeys([waits, (wait,)]):
        flipped = tuple(_flipped(formula_of(op.operands[1])) for op in ops)
        if is_worth_trying(ops[0].operands[1], flipped[0]):
            yield Proposal(1.2, (SetPhase(ops, flipped),))
    view, loop = slot_view_of(wait.operands[0]), trial.source.own_loop_of(wait)
    for iteration in iteration_numbers(loop and loop.head):
        for slots in dict.fromkeys([ring_size(view) if view else 1, 1]):
            for first in (0, 1):
                phase = wrapped(divided(iteration, slots), first, 2)
                if is_worth_trying(wait.operands[1], phase):
                    yield Proposal(1.3, (SetPhase((wait,), (phase,)),))


def _flipped(phase: Formula) -> Formula:
    match phase:
        case int():
            return phase ^ 1
        case Binary(plain, "^", 1):
            return plain
        case Binary(_, "%", 2):
            return wrapped(phase, 1, 2)
        case _:
            return Binary(phase, "^", 1)
