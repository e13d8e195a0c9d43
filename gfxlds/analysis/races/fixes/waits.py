"""Proposes the waits, commits and barriers that could order the two accesses of a race."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple, cast

from xdsl.dialects import arith
from xdsl.ir import Block, Operation
from xdsl.traits import NoMemoryEffect

from gfxlds.analysis.ir.call_graph import enclosing_ops
from gfxlds.analysis.ir.integers import constant_of
from gfxlds.analysis.ir.warp_roles import is_pipelined_loop, is_stage
from gfxlds.analysis.races.calls import count_of
from gfxlds.analysis.races.fixes.edits import (
    AddBarrier,
    AddCommit,
    AddWait,
    MoveAfter,
    Predicate,
    Proposal,
    SetCount,
)
from gfxlds.analysis.races.fixes.trials import Trial
from gfxlds.analysis.races.happens_before.faults import Moment, Race
from gfxlds.analysis.races.happens_before.trace import (
    Arrive,
    BarrierStep,
    Commit,
    MemoryAccess,
    Queue,
    Wait,
)
from gfxlds.analysis.triton import copies
from gfxlds.analysis.triton.wait_counts import WaitCounts, stated_count
from gfxlds.dialects import amdg, scf, ttg
from gfxlds.dialects.effects import effects_of
from gfxlds.dialects.intrinsics import SBarrierOp
from gfxlds.dialects.traits import is_a
from gfxlds.support.structs import replace

_MAX_WAITS = 3
"""How many of the waits between two accesses are tried, counting back from the second."""
_DIVISIONS = (arith.DivSIOp, arith.DivUIOp, arith.RemSIOp, arith.RemUIOp)


class _IssuedSince(NamedTuple):
    """What a warp has issued on a copy's queue since that copy."""

    instructions: int
    units: int
    """The TDM ops or whole commit groups. It is -1 while the copy is not committed."""


def proposals(trial: Trial, race: Race) -> Iterator[Proposal]:
    if race.earlier.access.is_copy:
        yield from _UnawaitedCopy(trial, race).proposals()
    trace = race.earlier.trace
    for step in trace.steps[race.earlier.at : race.reached]:
        if type(step) is BarrierStep and isinstance(op := trial.original(step.op), SBarrierOp):
            yield Proposal(1, (AddBarrier(trial.call_of(op), replaces=True),))
    if trace is race.later.trace and not (race.earlier.access.is_copy and race.is_unfinished):
        for place in _places_before(trial.op_at(race.later)):
            yield Proposal(2.5, (AddBarrier(trial.call_of(place)),))


class _UnawaitedCopy:
    """Proposes edits for a race whose earlier access is a copy."""

    def __init__(self, trial: Trial, race: Race) -> None:
        self._trial = trial
        self._race = race
        self._queue = race.earlier.access.queue
        self._kind = amdg.AsyncTDMWaitOp if self._queue is Queue.TENSOR else ttg.AsyncWaitOp
        trace = race.earlier.trace
        end = race.later.at if race.later.trace is trace else race.reached
        self._between = [Moment(trace, at) for at in range(race.earlier.at + 1, end)]
        self._iterations = trace.iterations_at(end)

    def proposals(self) -> Iterator[Proposal]:
        last_waits = {
            moment.step.op: moment
            for moment in self._between
            if type(moment.step) is Wait and isinstance(moment.step.op, copies.WaitOp)
        }
        waits = sorted(last_waits.values(), key=lambda moment: -moment.at)
        ours = [wait for wait in waits if self._queue in cast(Wait, wait.step).queues]
        for rank, wait in enumerate(ours[:_MAX_WAITS]):
            yield from self._lower_count(wait, is_last=rank == 0)
        for wait in [wait for wait in waits if wait not in ours][:1]:
            if wait.step.op not in self._trial.added_by:
                yield from self._add_wait(1.5, self._trial.op_at(wait), wait.at, replaces=True)
        # Where a wait stands just before the access, its count is likelier to be wrong.
        is_awaited = any(self._is_just_before(wait) for wait in ours)
        yield from self._new_waits(4.5 if is_awaited else 2)
        if self._queue is not Queue.TENSOR:
            yield from self._commits()
        if self._race.is_skewed:
            yield from self._other_boundaries()
        if ours:
            yield from self._uncounted_branches(self._trial.op_at(ours[0]))

    def _is_just_before(self, wait: Moment) -> bool:
        """Return whether a wait always runs before the later access, in the same iteration."""
        block, later = wait.step.op.parent, self._race.later.step.op
        is_around = block is not None and block.find_ancestor_op_in_block(later) is not None
        return is_around and wait.trace.iterations_at(wait.at) == self._iterations

    def _issued_since(self, end: int) -> _IssuedSince:
        """Return what was issued between the copy and the step at index `end`."""
        steps = self._race.earlier.trace.steps[self._race.earlier.at + 1 : end]
        accesses = (step for step in steps if type(step) is MemoryAccess)
        issued = [step.instructions for step in accesses if step.queue is self._queue]
        if self._queue is Queue.TENSOR:
            return _IssuedSince(sum(issued), sum(count > 0 for count in issued))
        if self._trial.kernel.target.marks_commits:
            return _IssuedSince(sum(issued), sum(type(step) is Commit for step in steps) - 1)
        # Commits are not in the trace, so each later copy is taken to have a group of its own.
        return _IssuedSince(sum(issued), len(issued))

    def _lower_count(self, moment: Moment, is_last: bool) -> Iterator[Proposal]:
        """Propose the largest count with which a wait covers the copy."""
        trial, wait, since = self._trial, cast(Wait, moment.step), self._issued_since(moment.at)
        kernel = trial.kernel
        counts = WaitCounts(kernel.all_lds_ops, kernel.target)
        lower = range(min(stated_count(wait.op) - 1, kernel.target.max_wait_count), -1, -1)
        if wait.in_groups:
            count = next((n for n in lower if n <= since.units), None)
        else:
            covering = (n for n in lower if counts.outstanding(wait.op, n) <= since.instructions)
            count = next(covering, None)
        if count is None:
            return
        op = trial.original(wait.op)
        if isinstance(added := trial.added_by.get(wait.op), AddWait):
            cost, edit = 0.1, replace(added, count=count)
        else:
            alike = tuple(other for other in trial.call_of(op) if count_of(other) == count_of(op))
            is_lowered = stated_count(op) != stated_count(wait.op)
            cost, edit = 0.3 if is_lowered else 1, SetCount(alike, count)
        yield Proposal(
            cost + self._lost_pipelining(moment.at, count) + (0 if is_last else 3), (edit,)
        )

    def _lost_pipelining(self, at: int, count: int) -> float:
        """Return the cost of the pipelining that is lost by a wait at the step with index `at`."""
        iterations = self._race.earlier.trace.iterations_at(at)
        if not dict(iterations).keys() <= dict(self._iterations).keys():
            return 4  # every iteration of a loop would pay for an access after it
        if count:
            return 0
        if not iterations:
            return 0.7
        return 1 if iterations == self._iterations else 2

    def _new_waits(self, cost: float) -> Iterator[Proposal]:
        trial, earlier, later = self._trial, self._race.earlier, self._race.later
        if earlier.trace is not later.trace:
            arrivals = (moment for moment in self._between if type(moment.step) is Arrive)
            if arrive := next(
                (m for m in arrivals if cast(Arrive, m.step).queue is Queue.DS), None
            ):
                yield from self._add_wait(0.5, trial.op_at(arrive), arrive.at)
            return
        # A copy from before a loop is best awaited before that loop.
        outer = {loop for loop, _ in earlier.trace.iterations_at(earlier.at)}
        entered = (loop for loop, _ in later.trace.iterations_at(later.at) if loop not in outer)
        if (loop := next(entered, None)) and loop.regions:
            inside = (m.at for m in self._between if loop in dict(m.trace.iterations_at(m.at)))
            yield from self._add_wait(cost - 0.1, trial.original(loop), next(inside, later.at))
        for place in _places_before(trial.op_at(later)):
            yield from self._add_wait(cost, place, later.at)

    def _add_wait(
        self, cost: float, anchor: Operation, at: int, replaces: bool = False
    ) -> Iterator[Proposal]:
        """Propose a wait before the op `anchor`, whose step has index `at`."""
        ops, most = self._trial.call_of(anchor), max(self._issued_since(at).units, 0)
        # Another path may issue fewer copies than the witness does, so less is tried too.
        for count in dict.fromkeys([most, max(most - 1, 0), 0]):
            total = cost + (most - count) / 10 + (0 if count else 0.5)
            yield Proposal(total, (AddWait(ops, self._kind, count, replaces),))

    def _other_boundaries(self) -> Iterator[Proposal]:
        """Propose to move a wait of a warp pipeline to between two other stages."""
        stages = _places_before(self._trial.op_at(self._race.later))
        for stage in filter(is_stage, stages):
            before, siblings = stage.prev_op, cast(Block, stage.parent).ops
            waits = (op for op in siblings if isinstance(op, self._kind) and not op.operands)
            for wait in waits:
                is_movable = self._trial.call_of(wait) == (wait,) and not wait.retToken.first_use
                if before and is_movable:
                    yield Proposal(1.5, (MoveAfter((wait,), (before,)),))

    def _commits(self) -> Iterator[Proposal]:
        """Propose a commit after the copies that the next LDS op does not commit."""
        moments = [self._race.earlier, *self._between]
        issued = (
            m for m in moments if type(m.step) is MemoryAccess and m.step.queue is self._queue
        )
        for copy in dict.fromkeys(map(self._trial.op_at, issued)):
            following = copy.next_op
            while following and not following.regions and not effects_of(type(following)):
                following = following.next_op
            if not isinstance(following, ttg.AsyncCommitGroupOp):
                cost = 1.6 if isinstance(following, copies.AsyncOp) else 1.2
                yield Proposal(cost, (AddCommit(self._trial.call_of(copy)),))

    def _uncounted_branches(self, wait: Operation) -> Iterator[Proposal]:
        """Propose that a wait always counts the copies or commits which an `if` may skip."""
        source = self._trial.source
        loops = {source.loop_of(op) for op in (wait, self._trial.op_at(self._race.earlier))}
        branches = [
            op for op in source.ops if isinstance(op, scf.IfOp) and source.loop_of(op) in loops
        ]
        if self._queue is Queue.TENSOR:
            sites = dict.fromkeys(self._trial.call_of(op) for op in branches)
            edits = [Predicate(ops) for ops in sites if all(map(_only_guards_loads, ops))]
            yield from (Proposal(1.5, (edit,)) for edit in edits[:_MAX_WAITS])
            if edits[1:]:
                yield Proposal(1.6, tuple(edits))
            return
        for branch in branches:
            last = branch.then_region.block.last_op
            commit = last and last.prev_op
            if isinstance(commit, ttg.AsyncCommitGroupOp) and not commit.operands:
                commits = self._trial.call_of(commit)
                parents = tuple(cast(Operation, op.parent_op()) for op in commits)
                is_movable = all(op.results[0].first_use is None for op in commits)
                if is_movable and all(isinstance(parent, scf.IfOp) for parent in parents):
                    yield Proposal(1.5, (MoveAfter(commits, parents),))


def _only_guards_loads(branch: Operation) -> bool:
    """Return whether an `if` has TDM loads, and nothing else that it would be wrong to run."""
    if not isinstance(branch, scf.IfOp) or branch.results or branch.else_region.first_block:
        return False
    body = list(branch.then_region.block.ops)[:-1]
    loads = [op for op in body if isinstance(op, amdg.AsyncTDMCopyGlobalToLocalOp)]
    updates = [op for op in body if isinstance(op, amdg.UpdateTensorDescriptorOp)]
    return (
        bool(loads)
        and all(op in loads or is_a(op, NoMemoryEffect) for op in body)
        and all(load.barrier is None and load.desc.owner in updates for load in loads)
        and all(op.pred is not None and constant_of(op.pred) == 1 for op in updates)
        and all(constant_of(op.rhs) for op in body if isinstance(op, _DIVISIONS))
    )


def _places_before(op: Operation) -> list[Operation]:
    """Return the ops before which a wait or a barrier for an op may be added.

    In a warp pipeline, Triton allows none inside a stage, and only one between two stages.
    """
    stage = next(filter(is_stage, enclosing_ops(op)), None)
    if stage is None:
        return [op]
    body = list(cast(Block, stage.parent).ops)
    is_loop = is_pipelined_loop(cast(Operation, stage.parent_op()))
    if is_loop:
        body.pop()  # the yield, so that the last op comes before the first
    pairs = zip([body[-1] if is_loop else None, *body], body)
    free = [second for first, second in pairs if first and is_stage(first) and is_stage(second)]
    return sorted(free, key=lambda other: (body.index(stage) - body.index(other)) % len(body))[:3]
