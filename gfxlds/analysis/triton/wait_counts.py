"""Triton's UpdateAsyncWaitCount pass, which turns a wait for copies into a wait for instructions.

The count is the fewest instructions that any path issues after the copies that must be done. Where
a path cannot be followed it is taken to issue nothing more, which waits too long but is safe.
"""

from __future__ import annotations

import heapq
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property, reduce
from itertools import count as serial_numbers
from typing import NamedTuple, cast

from xdsl.dialects.builtin import IntegerAttr, i32
from xdsl.ir import Block, BlockArgument, Operation, OpResult, SSAValue

from gfxlds.analysis.ir.control_flow import constant_trips
from gfxlds.analysis.ir.decisions import ISSUES, OUTSTANDING, recorded_choice
from gfxlds.analysis.triton import copies
from gfxlds.analysis.triton.axis_info import AxisInfoAnalysis
from gfxlds.dialects import amdg, scf, tt, ttg
from gfxlds.dialects.effects import Mechanism, mechanism_of
from gfxlds.target import Target
from gfxlds.target.copies import LOAD_BYTES
from gfxlds.transfer.direct import consecutive_registers

Counts = Mapping[Operation, int]
"""The number of instructions that each async copy adds to a hardware wait counter."""

_Point = tuple[Block, Operation | None]
"""The point just after an op, or the start of the block if the op is None."""
_FOLLOWED_OPS = scf.ForOp | scf.IfOp | scf.WhileOp | scf.ExecuteRegionOp
"""The control-flow ops that Triton can search through to compute a wait's count.

It gives up at any other op that has regions.
"""
_MAX_UNITS = 1024
"""The most commit groups or TDM ops that the backward search from a wait passes over.

Searching further would not change the count that the hardware is given.
"""


class _Counted(NamedTuple):
    """The result of a search for a wait's count, with the op at which it gave up, if any."""

    instructions: int
    obstacle: Operation | None = None


class WaitCounts:
    """Computes how many instructions each async wait leaves in flight on the hardware.

    Instructions must already have been selected for the kernel's copies.
    """

    def __init__(self, ops: Sequence[Operation], target: Target) -> None:
        self._target = target
        selected = [op for op in ops if ISSUES in op.attributes]
        self.tensor = {
            op: recorded_choice(op).count for op in selected if mechanism_of(op) is Mechanism.TDM
        }
        per_lane = [op for op in selected if mechanism_of(op) is Mechanism.ASYNC]
        skipped = _skipped_by_some_warps(per_lane, target)
        self.asynchronous = {
            op: 0 if op in skipped else recorded_choice(op).count for op in per_lane
        }
        """The instructions that every warp is sure to issue for each per-lane copy."""

    @cached_property
    def _assumed(self) -> Counts:
        """The instructions that Triton takes each per-lane copy to issue."""
        if self._target.triton.counts_issued_copies:
            return self.asynchronous
        axis_info = AxisInfoAnalysis()
        return {op: _estimated_count(op, axis_info) for op in self.asynchronous}

    def outstanding(self, wait: Operation, stated: int | None = None) -> int:
        """Return how many copy instructions may still be in flight after a wait op.

        If `stated` is given, it is used in place of the count written on the op.
        """
        count = stated_count(wait) if stated is None else stated
        return min(max(self._search(wait, count).instructions, 0), self._target.max_wait_count)

    def obstacle(self, wait: Operation) -> Operation | None:
        """Return the op at which Triton gives up counting a wait's instructions, if it does."""
        return self._search(wait, stated_count(wait)).obstacle

    def _search(self, wait: Operation, count: int) -> _Counted:
        if isinstance(wait, amdg.AsyncTDMWaitOp) and self._target.triton.counts_tdm_instructions:
            return self._in_instructions(wait, count, self.tensor, self.tensor.__contains__)
        if isinstance(wait, ttg.AsyncWaitOp):
            # The oldest group that may be pending began at the commit before its own.
            return self._in_instructions(wait, count + 1, self._assumed, _is_commit)
        return _Counted(count)

    def _in_instructions(
        self, wait: Operation, units: int, counts: Counts, is_unit: Callable[[Operation], bool]
    ) -> _Counted:
        if wait.operands and not self._target.marks_commits:
            return _Counted(_issued_since_tokens(wait, tuple(wait.operands), counts))
        return _issued_since_units(wait, units, counts, is_unit, self._target.max_wait_count)


def _skipped_by_some_warps(per_lane: Sequence[Operation], target: Target) -> set[Operation]:
    """Return the copies that no wait can count on, as warps that would repeat others skip them."""
    if target.marks_commits:
        return set()
    idle = {op: copies.async_copy(op).idle_bits("warp") for op in per_lane}
    if target.triton.counts_issued_copies:  # Triton leaves them all out of its counts
        return {op for op in per_lane if idle[op]}
    # Triton counts them, which is right unless a warp skips one copy and takes part in another.
    always_idle = reduce(operator.and_, idle.values(), -1)
    return {op for op in per_lane if idle[op] != always_idle}


def _estimated_count(op: Operation, axis_info: AxisInfoAnalysis) -> int:
    """Return a copy's instructions as estimated by a release without `counts_issued_copies`.

    The estimate ignores the op's `contiguity`, the pads, and that registers may repeat an element.
    """
    copy = copies.async_copy(op)
    widest = LOAD_BYTES[0] // copy.memdesc.element_bytes
    proved = copies.proved_contiguity(op, axis_info)
    run = min(widest, proved, consecutive_registers(copy.access.cvt))
    return max(copy.pointers.in_size("register") // run, 1)


def record_wait_counts(ops: Sequence[Operation], target: Target) -> None:
    """Record on each wait among `ops` how many copy instructions it leaves in flight."""
    counts = WaitCounts(ops, target)
    for op in ops:
        if isinstance(op, copies.WaitOp):
            op.attributes[OUTSTANDING] = IntegerAttr(counts.outstanding(op), i32)


def stated_count(wait: Operation) -> int:
    """Return the count written on a wait, in the op's own units: groups, ops or instructions."""
    return cast(IntegerAttr, wait.properties[count_property(wait)]).value.data


def count_property(wait: Operation) -> str:
    """Return the name of the property that holds a wait's count."""
    return next(key for key in ("num", "num_inst", "count") if key in wait.properties)


def _is_commit(op: Operation) -> bool:
    return type(op) is ttg.AsyncCommitGroupOp


def _issued_since_units(
    wait: Operation, units: int, counts: Counts, is_unit: Callable[[Operation], bool], limit: int
) -> _Counted:
    """Return how many copy instructions may stay in flight at `wait`, on any path to it.

    The wait lets the latest `units` TDM ops or commit groups stay in flight, and `is_unit`
    recognises their ops. `counts` gives each op's number of instructions. This is a shortest-path
    search backwards through the program, and its result is capped at `limit`.
    """
    assert wait.parent is not None
    serial = serial_numbers()
    heap = [(0, next(serial), min(units, _MAX_UNITS), (wait.parent, wait.prev_op))]
    seen: set[tuple[int, _Point]] = set()
    while heap:
        total, _, wanted, (block, op) = heapq.heappop(heap)
        if wanted <= 0 or total >= limit:
            return _Counted(min(total, limit))
        if (wanted, (block, op)) in seen:
            continue
        seen.add((wanted, (block, op)))
        while op is not None and wanted and not _has_control_flow(op):
            total += counts.get(op, 0)
            if is_unit(op):
                wanted -= 1
            op = op.prev_op
        points = [(block, op)] if not wanted else _predecessors(block, op)
        if points is None:
            return _Counted(0, op or block.parent_op())
        if not points:  # the start of the function
            wanted, points = 0, [(block, None)]
        for point in points:
            heapq.heappush(heap, (total, next(serial), wanted, point))
    return _Counted(0)


def _has_control_flow(op: Operation) -> bool:
    return bool(op.regions) and not isinstance(op, tt.ReduceOp)


def _predecessors(block: Block, op: Operation | None) -> list[_Point] | None:
    """Return the program points from which control may reach the point just after `op`.

    If `op` is None, the point is the start of `block`. Return None for control flow that Triton's
    pass does not follow.
    """
    owner = op or block.parent_op()
    if owner is None or owner.parent is None or isinstance(owner, tt.FuncOp):
        return []
    if any(len(region.blocks) > 1 for region in owner.regions):
        return None
    if not isinstance(owner, _FOLLOWED_OPS):
        return None
    outside = owner.parent, owner.prev_op
    sources = owner.predecessors_of(None if op else block.parent)
    return [(region.block, region.block.last_op) if region else outside for region in sources]


def _issued_since_tokens(wait: Operation, tokens: Sequence[SSAValue], counts: Counts) -> int:
    """Return the fewest instructions issued since the newest of the ops that made `tokens`."""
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
            for passed, source, source_user in _token_sources(token, user, counts):
                new_total = 0 if passed is None else total + passed
                heapq.heappush(heap, (new_total, next(serial), source, source_user))
    return 0


def _token_sources(
    token: SSAValue, user: Operation, counts: Counts
) -> Iterator[tuple[int | None, SSAValue | None, Operation]]:
    """Follow an async token one step back from `user` towards its definition, on each path.

    For each path, yield the number of copy instructions passed, the earlier token and its user. The
    number is None if Triton's pass cannot follow the path, and the token is None once its defining
    op is reached.
    """
    home = token.op.parent if isinstance(token, OpResult) else token.owner
    passed = 0
    while user.parent is not home:
        outer = user.parent_op()
        if outer is None or user.parent is None or isinstance(outer, tt.FuncOp):
            yield None, None, user
            return
        passed += _issued_between(user.parent.first_op, user, counts)
        user = outer
    if isinstance(token, OpResult):
        yield passed + _issued_between(token.op.next_op, user, counts), None, user
        return
    assert isinstance(token, BlockArgument)
    loop, end = token.block.parent_op(), token.block.last_op
    if loop is None or end is None or not isinstance(loop, scf.ForOp):
        yield None, None, user
        return
    passed += _issued_between(token.block.first_op, user, counts)
    initial, yielded = loop.incoming(token)
    yield passed, initial, loop
    yield passed, yielded, end


def _issued_between(op: Operation | None, stop: Operation | None, counts: Counts) -> int:
    """Return the fewest instructions issued from `op` up to `stop`, or to the end of the block."""
    total = 0
    while op is not None and op is not stop:
        if isinstance(op, scf.IfOp):
            arms = (region.first_block for region in op.regions)
            total += min(_issued_between(arm.first_op, None, counts) if arm else 0 for arm in arms)
        elif isinstance(op, scf.ForOp):
            total += (constant_trips(op) or 0) * _issued_between(
                op.body.block.first_op, None, counts
            )
        else:
            total += counts.get(op, 0)
        op = op.next_op
    return total
