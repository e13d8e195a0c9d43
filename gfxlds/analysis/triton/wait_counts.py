"""From a wait for copies to a wait for instructions, which is what the hardware counts.

The count is the fewest instructions that any path issues after the copies that must be done.
Where a path cannot be followed it is taken to issue nothing more, which waits too long but is safe.
"""

from __future__ import annotations

import heapq
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import count as serial_numbers
from typing import cast

from xdsl.dialects.builtin import IntegerAttr
from xdsl.ir import Block, BlockArgument, Operation, OpResult, SSAValue

from gfxlds.analysis.ir import choices
from gfxlds.analysis.ir.loops import constant_trips
from gfxlds.analysis.triton import copies
from gfxlds.dialects import amdg, scf, tt, ttg
from gfxlds.dialects.effects import Mechanism, mechanism_of
from gfxlds.target import Target

Counts = Mapping[Operation, int]
"""The instructions that each copy adds to the counter."""

_Point = tuple[Block, Operation | None]
"""Just after an op; or, with None, at the start of the block."""
_MAX_UNITS = 1024
"""Any more leave the counter at its limit, or stand for groups that are empty."""


class WaitCounts:
    """For a kernel whose copies have been selected."""

    def __init__(self, ops: Sequence[Operation], target: Target) -> None:
        self._most, self._is_marked = target.max_wait_count, target.marks_commits
        selected = [op for op in ops if choices.ISSUES in op.attributes]
        self.tensor = {
            op: choices.recorded(op).count for op in selected if mechanism_of(op) is Mechanism.TDM
        }
        self.asynchronous = {
            op: 0 if self._may_be_skipped(op) else choices.recorded(op).count
            for op in selected
            if mechanism_of(op) is Mechanism.ASYNC
        }

    def outstanding(self, wait: Operation, stated: int | None = None) -> int:
        """The instructions that a wait leaves, or would leave if it stated another count."""
        count = stated_count(wait) if stated is None else stated
        if isinstance(wait, amdg.AsyncTDMWaitOp):
            count = self._converted(wait, count, self.tensor, self.tensor.__contains__)
        elif isinstance(wait, ttg.AsyncWaitOp):
            # The oldest group that may be pending began at the commit before its own.
            count = self._converted(wait, count + 1, self.asynchronous, _is_commit)
        return min(max(count, 0), self._most)

    def _may_be_skipped(self, copy: Operation) -> bool:
        """By a warp that only repeats another. Triton then counts on none of its instructions."""
        return not self._is_marked and bool(copies.async_copy(copy).idle_bits("warp"))

    def _converted(
        self, wait: Operation, units: int, counts: Counts, is_unit: Callable[[Operation], bool]
    ) -> int:
        if wait.operands and not self._is_marked:
            return after_tokens(wait, tuple(wait.operands), counts)
        return after_last(wait, units, counts, is_unit, self._most)


def stated_count(wait: Operation) -> int:
    """In the op's own units: groups, ops or instructions."""
    name = next(each for each in ("num", "num_inst", "count") if each in wait.properties)
    return cast(IntegerAttr, wait.properties[name]).value.data


def _is_commit(op: Operation) -> bool:
    return type(op) is ttg.AsyncCommitGroupOp


def after_last(
    wait: Operation, units: int, counts: Counts, is_unit: Callable[[Operation], bool], most: int
) -> int:
    """The instructions since the last `units` ops or groups began, and at most `most`.

    A shortest-path search backwards, over the points of the program and the units still wanted.
    """
    assert wait.parent is not None
    serial = serial_numbers()
    heap = [(0, next(serial), min(units, _MAX_UNITS), (wait.parent, wait.prev_op))]
    seen: set[tuple[int, _Point]] = set()
    while heap:
        total, _, wanted, (block, op) = heapq.heappop(heap)
        if wanted <= 0 or total >= most:
            return min(total, most)
        if (wanted, (block, op)) in seen:
            continue
        seen.add((wanted, (block, op)))
        while op is not None and wanted and not _has_control_flow(op):
            total, wanted, op = total + counts.get(op, 0), wanted - is_unit(op), op.prev_op
        points = [(block, op)] if not wanted else _before(block, op)
        if points is None:
            return 0
        if not points:  # the start of the function
            wanted, points = 0, [(block, None)]
        for point in points:
            heapq.heappush(heap, (total, next(serial), wanted, point))
    return 0


def _has_control_flow(op: Operation) -> bool:
    return bool(op.regions) and not isinstance(op, tt.ReduceOp)


def _before(block: Block, op: Operation | None) -> list[_Point] | None:
    """The points from which control reaches this one. None where Triton gives up."""
    owner = op or block.parent_op()
    if owner is None or owner.parent is None or isinstance(owner, tt.FuncOp):
        return []
    if any(len(region.blocks) > 1 for region in owner.regions):
        return None
    outside: _Point = (owner.parent, owner.prev_op)
    ends: list[_Point] = [(r.block, r.block.last_op) for r in owner.regions if r.blocks]
    match owner.name:
        case "scf.for":
            return [outside, *ends]
        case "scf.if":
            return ends + [outside] * (len(ends) < 2) if op else [outside]
        case "scf.while":
            return [outside, ends[1]] if not op and block is ends[0][0] else ends[:1]
        case "scf.execute_region":
            return ends if op else [outside]
        case _:
            return None


def after_tokens(wait: Operation, tokens: Sequence[SSAValue], counts: Counts) -> int:
    """The instructions since the newest of the ops that made these tokens."""
    serial = serial_numbers()
    heap: list[tuple[int, int, SSAValue | None, Operation]]
    heap = [(0, next(serial), token, wait) for token in tokens]
    seen: set[tuple[SSAValue, Operation]] = set()
    while heap:
        total, _, token, user = heapq.heappop(heap)
        if token is None:
            return total
        if (token, user) not in seen:
            seen.add((token, user))
            for more, source, at in _token_sources(token, user, counts):
                heapq.heappush(
                    heap, (0 if more is None else total + more, next(serial), source, at)
                )
    return 0


def _token_sources(
    token: SSAValue, user: Operation, counts: Counts
) -> Iterator[tuple[int | None, SSAValue | None, Operation]]:
    """One step back: the instructions passed, and the token before it, if it is carried."""
    home = token.op.parent if isinstance(token, OpResult) else token.owner
    passed = 0
    while user.parent is not home:
        outer = user.parent_op()
        if outer is None or user.parent is None or isinstance(outer, tt.FuncOp):
            yield None, None, user
            return
        passed, user = passed + _between(user.parent.first_op, user, counts), outer
    if isinstance(token, OpResult):
        yield passed + _between(token.op.next_op, user, counts), None, user
        return
    assert isinstance(token, BlockArgument)
    loop, end = token.block.parent_op(), token.block.last_op
    if loop is None or end is None or not isinstance(loop, scf.ForOp):
        yield None, None, user
        return
    passed += _between(token.block.first_op, user, counts)
    yield passed, loop.operands[2 + token.index], loop
    yield passed, end.operands[token.index - 1], end


def _between(op: Operation | None, stop: Operation | None, counts: Counts) -> int:
    """The fewest instructions from `op` up to `stop`."""
    total = 0
    while op is not None and op is not stop:
        if isinstance(op, scf.IfOp):
            arms = (region.first_block for region in op.regions)
            total += min(_between(arm.first_op, None, counts) if arm else 0 for arm in arms)
        elif isinstance(op, scf.ForOp):
            total += (constant_trips(op) or 0) * _between(
                op.regions[0].block.first_op, None, counts
            )
        else:
            total += counts.get(op, 0)
        op = op.next_op
    return total
