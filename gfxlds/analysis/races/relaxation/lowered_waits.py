"""Finds the waits that Triton lowers to stricter ones than were written, and says why.

Triton counts the instructions of the copies that may stay in flight, on the path that has fewest.
That is compared here with an iteration of a full pipeline, in which every copy is issued.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from xdsl.ir import Block, Operation

from gfxlds.analysis.ir.control_flow import ops_in
from gfxlds.analysis.ir.decisions import outstanding, recorded_choice
from gfxlds.analysis.kernel import LdsKernel
from gfxlds.analysis.races.calls import advice_at, place_of
from gfxlds.analysis.races.relaxation.looser_waits import WaitCall, units_of
from gfxlds.analysis.triton.wait_counts import WaitCounts, stated_count
from gfxlds.dialects import amdg, scf, tt, ttg
from gfxlds.dialects.common import name_of, position_of
from gfxlds.support.diagnostics import Diagnostic
from gfxlds.support.phrases import counted

_MAX_ITERATIONS = 64
_CAUTION = "a stricter wait can hide a race, so run `gfxlds verify` again after the change"


class LoweredWait(NamedTuple):
    """A wait that lets fewer instructions stay in flight than its count stands for."""

    op: Operation
    instructions: int
    """The instructions of the copies that the written count lets stay in flight."""
    cause: str
    fix: str


def lowered_waits(kernel: LdsKernel, calls: Sequence[WaitCall]) -> dict[WaitCall, LoweredWait]:
    """Return the calls that Triton makes stricter, each with its op that runs most often."""
    if not calls or kernel.target.marks_commits:  # LLVM then counts the instructions
        return {}
    counts = WaitCounts(kernel.all_lds_ops, kernel.target)
    found: dict[WaitCall, LoweredWait] = {}
    for call in calls:
        hottest_first = sorted(call, key=kernel.executions, reverse=True)
        lowered = (_lowered(op, counts, kernel) for op in hottest_first if stated_count(op) > 0)
        if wait := next(filter(None, lowered), None):
            found[call] = wait
    return found


def stricter_lowerings(kernel: LdsKernel, waits: Sequence[LoweredWait]) -> Iterator[Diagnostic]:
    """Yield a finding for each wait. It is a warning if a loop's wait leaves nothing in flight."""
    for op, instructions, cause, fix in waits:
        message = (
            f"Triton lowers this wait to a stricter one: its {units_of(op, stated_count(op))} "
            f"can be {counted(instructions, 'instruction')}, but it lets "
            f"{outstanding(op) or 'none'} stay in flight, because {cause}"
        )
        severity = "warning" if kernel.loop_of(op) and not outstanding(op) else "remark"
        yield Diagnostic(severity, "wait-too-strict", message, position_of(op), fix, (_CAUTION,))


def _lowered(wait: Operation, counts: WaitCounts, kernel: LdsKernel) -> LoweredWait | None:
    copies = _AllowedInFlight(wait, counts).copies()
    instructions = sum(recorded_choice(copy).count for copy in copies)
    if instructions <= outstanding(wait):
        return None
    return LoweredWait(wait, instructions, *_cause_and_fix(wait, copies, counts, kernel))


def _cause_and_fix(
    wait: Operation, copies: Sequence[Operation], counts: WaitCounts, kernel: LdsKernel
) -> tuple[str, str]:
    if outstanding(wait) == (most := kernel.target.max_wait_count):
        change = "use wider copies or smaller tiles, so that fewer instructions are in flight"
        return f"the hardware's counter holds at most {most}", advice_at(wait, change)
    if obstacle := counts.obstacle(wait):
        cause = f"it gives up counting at the {name_of(obstacle)} of {place_of(obstacle)}"
        change = "issue all the copies that stay in flight after that op starts, on every path"
        if not obstacle.is_ancestor(wait):
            change = "move that op, so that it is not between the copies and this wait"
        return cause, advice_at(wait, change)
    if skipped := next((copy for copy in copies if counts.asynchronous.get(copy) == 0), None):
        cause = f"some warps skip the copy of {place_of(skipped)}, so it is not counted"
        return cause, advice_at(skipped, "give this copy a layout in which no warp repeats another")
    is_tdm = isinstance(wait, amdg.AsyncTDMWaitOp)
    if optional := next((copy for copy in copies if _is_optional(copy, wait)), None):
        cause = f"it counts the path that skips the copy of {place_of(optional)}"
        switch = "`pred`" if is_tdm else "a mask"
        return cause, advice_at(optional, f"switch this copy off with {switch}, and not an `if`")
    cause = "the path that enters the loop issues fewer, and one count must serve every iteration"
    change = "before the loop, issue the copies that the first iteration's wait leaves in flight"
    return cause, advice_at(wait, f"{change}, outside any `if` or run-time loop")


def _is_optional(copy: Operation, wait: Operation) -> bool:
    branch = copy.parent_op()
    return isinstance(branch, scf.IfOp) and not branch.is_ancestor(wait)


class _DependsOnTrips(Exception):
    """Raised at a loop of copies, whose trip count decides what is in flight after it."""


class _AllowedInFlight:
    """The copies that a wait's count lets stay in flight."""

    def __init__(self, wait: Operation, counts: WaitCounts) -> None:
        self._wait = wait
        self._is_tdm = isinstance(wait, amdg.AsyncTDMWaitOp)
        self._copies = counts.tensor if self._is_tdm else counts.asynchronous

    def copies(self) -> list[Operation]:
        """Return the copies, the latest first, or none if they depend on a trip count."""
        # The oldest group that may be pending began at the commit before its own.
        wanted = stated_count(self._wait) + (0 if self._is_tdm else 1)
        copies: list[Operation] = []
        try:
            for op in self._before(self._wait):
                if op in self._copies:
                    copies.append(op)
                if self._is_tdm or op not in self._copies:
                    wanted -= 1
                if not wanted:
                    break
        except _DependsOnTrips:
            return []
        return copies

    def _before(self, op: Operation) -> Iterator[Operation]:
        """Yield the copies and commits before an op, the latest first, staying in its loop."""
        yield from self._back_from(op.prev_op)
        parent = op.parent_op()
        if isinstance(parent, scf.ForOp | scf.WhileOp):
            regions = parent.regions[::-1]
            own = next(n for n, region in enumerate(regions) if region is op.parent_region())
            order = (*regions[own + 1 :], *regions[: own + 1])
            if iteration := [
                found for region in order for found in self._in_block(region.last_block)
            ]:
                for _ in range(_MAX_ITERATIONS):
                    yield from iteration
                return
        if parent and not isinstance(parent, tt.FuncOp | ttg.WarpSpecializeOp):
            yield from self._before(parent)

    def _in_block(self, block: Block | None) -> list[Operation]:
        return list(self._back_from(block.last_op if block else None))

    def _back_from(self, op: Operation | None) -> Iterator[Operation]:
        while op is not None:
            if self._is_counted(op):
                yield op
            elif isinstance(op, scf.IfOp | scf.ExecuteRegionOp):
                yield from max((self._in_block(arm.last_block) for arm in op.regions), key=len)
            elif op.regions and any(map(self._is_counted, ops_in(op))):
                raise _DependsOnTrips
            op = op.prev_op

    def _is_counted(self, op: Operation) -> bool:
        return op in self._copies or (not self._is_tdm and type(op) is ttg.AsyncCommitGroupOp)
