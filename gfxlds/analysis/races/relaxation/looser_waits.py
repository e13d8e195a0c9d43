"""Finds the highest safe count of each wait that the kernel's author wrote."""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import cache, cached_property

from msgspec import Struct
from xdsl.ir import Operation

from gfxlds.analysis.ir.decisions import outstanding
from gfxlds.analysis.kernel import LdsKernel
from gfxlds.analysis.races.calls import advice_at, call_site, count_change, is_from_jit
from gfxlds.analysis.races.happens_before.trace import Wait
from gfxlds.analysis.races.relaxation.fresh_proofs import Counts, FreshProofs, awaits_copies
from gfxlds.analysis.races.relaxation.global_order import relied_on_accesses
from gfxlds.analysis.races.relaxation.in_flight import depths_at_waits
from gfxlds.analysis.races.relaxation.variants import Changes, Variants
from gfxlds.analysis.races.search import StateSpace
from gfxlds.analysis.triton.wait_counts import WaitCounts, stated_count
from gfxlds.dialects import amdg, ttg
from gfxlds.dialects.common import position_of
from gfxlds.support.diagnostics import Diagnostic
from gfxlds.support.phrases import counted
from gfxlds.support.structs import replace

WaitCall = tuple[Operation, ...]
"""The wait ops that one call in the source makes, as in a helper or an unrolled loop."""


class LooserWait(Struct, frozen=True):
    """A call of a wait that is still safe if `increase` is added to its count."""

    ops: WaitCall
    increase: int
    is_redundant: bool = False
    """Whether it then awaits nothing, so that any higher count would do."""

    @property
    def count(self) -> int | None:
        """The new count, or None if the call's ops have different counts."""
        counts = set(map(stated_count, self.ops))
        return counts.pop() + self.increase if len(counts) == 1 else None

    @property
    def fix(self) -> str:
        if self.count is None:
            return advice_at(self.ops[0], f"add {self.increase} to the count of this wait")
        return count_change(self.ops[0], self.count)


def written_waits(kernel: LdsKernel) -> list[WaitCall]:
    """Return the calls whose counts the author chose, starting with those that run most often."""
    calls: dict[Hashable, list[Operation]] = defaultdict(list)
    for op in kernel.lds_ops:
        is_counted = isinstance(op, ttg.AsyncWaitOp | amdg.AsyncTDMWaitOp) and not op.operands
        if is_counted and not is_from_jit(op):
            calls[call_site(op)].append(op)
    return sorted(map(tuple, calls.values()), key=lambda ops: -sum(map(kernel.executions, ops)))


def loosen_waits(
    kernel: LdsKernel, calls: Sequence[WaitCall], space: StateSpace, fresh: FreshProofs
) -> tuple[list[LooserWait], Variants]:
    """Return the calls whose counts can safely rise, and the kernel with those higher counts.

    `space` is the kernel's proof.
    """
    search = _Search(kernel, space, fresh)
    most = kernel.target.max_wait_count
    redundant: list[WaitCall] = []
    for call in calls:
        increase = search.highest_increase(call)
        if increase == most:
            # It comes last, so that the waits which accesses need are raised first.
            redundant.append(call)
            continue
        search.keep(call, increase)
        if any(drains_loop(kernel, op) for op in call):
            search.raise_by_fresh_proof(call)
    for call in redundant:
        # A lone wait outside loops costs little, and is usually there to be on the safe side.
        is_repeated = len(call) > 1 or any(map(kernel.loop_of, call))
        increase = search.highest_increase(call)
        if is_repeated or increase < most:
            search.keep(call, increase)
    if not search.increases:
        return [], search.variants
    depths = depths_at_waits(search.variants, set(kernel.lds_ops), kernel.target)
    found = (search.least_equivalent(*pair, depths) for pair in search.increases.items())
    return [wait for wait in found if wait.increase], search.variants


def drains_loop(kernel: LdsKernel, wait: Operation) -> bool:
    """Return whether a wait leaves nothing in flight in every iteration of a loop."""
    return stated_count(wait) == 0 and kernel.loop_of(wait) is not None


class _Search:
    """Raises the counts of a proved kernel's waits, one call after another."""

    def __init__(self, kernel: LdsKernel, space: StateSpace, fresh: FreshProofs) -> None:
        self._kernel, self._fresh = kernel, fresh
        self._counts = WaitCounts(kernel.all_lds_ops, kernel.target)
        self._most = kernel.target.max_wait_count
        self._lowered = cache(self._lower)
        self._with_count = cache(_with_count)
        self.increases: dict[WaitCall, int] = {}
        self._start_from(space)

    def _start_from(self, space: StateSpace) -> None:
        detail = replace(space.detail, instructions=self._most, commits=self._most)
        self.variants = Variants(space, detail)
        self._steps: dict[Operation, list[Wait]] = defaultdict(list)
        for step in self.variants.uses:
            if type(step) is Wait and awaits_copies(step):
                self._steps[step.op].append(step)

    def highest_increase(self, call: WaitCall) -> int:
        """Return the most that can safely be added to a call's count."""

        def is_safe(increase: int) -> bool:
            is_proved = self.variants.try_change(self._changes(call, increase), keep=False)
            return bool(is_proved) and not self._unorders_global_memory(call, increase)

        return _highest(is_safe, 0, self._most)

    def keep(self, call: WaitCall, increase: int) -> None:
        if increase and self.variants.try_change(self._changes(call, increase)):
            self.increases[call] = increase

    def raise_by_fresh_proof(self, call: WaitCall) -> None:
        """Raise a call's count further, if a new proof shows that to be safe."""

        def counts(increase: int) -> Counts:
            increases = {**self.increases, call: increase}
            return {op: self._lowered(op, more) for ops, more in increases.items() for op in ops}

        def seems_safe(increase: int) -> bool:
            passes = self._fresh.passes_samples(counts(increase))
            return passes and not self._unorders_global_memory(call, increase)

        known, refuted = self.increases.get(call, 0), self._most + 1
        while self._fresh.can_judge(set(call)):
            increase = _highest(seems_safe, known, self._most)
            if increase == known or increase >= refuted:
                return
            if space := self._fresh.prove(counts(increase)):
                self.increases[call] = increase
                self._start_from(space)
                return
            refuted = increase

    def least_equivalent(
        self, call: WaitCall, increase: int, depths: Mapping[Operation, set[int]]
    ) -> LooserWait:
        """Return the smallest increase that leaves as many copies in flight as `increase` does."""

        def awaited(more: int) -> int:
            return sum(depth >= self._lowered(op, more) for op in call for depth in depths[op])

        fewest = awaited(increase)
        least = bisect_left(range(increase), True, key=lambda more: awaited(more) == fewest)
        return LooserWait(call, least, is_redundant=not fewest)

    def _lower(self, op: Operation, increase: int) -> int:
        """Return the count of the wait's step in the model, if the op's count were higher."""
        count = stated_count(op) + increase
        if self._kernel.target.marks_commits:
            return max(count, 0)
        return self._counts.outstanding(op, count) if increase else outstanding(op)

    def _changes(self, call: WaitCall, increase: int) -> Changes:
        return {
            step: [self._with_count(step, self._lowered(op, increase))]
            for op in call
            for step in self._steps[op]
        }

    def _unorders_global_memory(self, call: WaitCall, increase: int) -> bool:
        """Return whether a call would stop awaiting a copy that global accesses may rely on."""
        return any(
            self._lowered(op, 0) <= depth < self._lowered(op, increase)
            for op in call
            for depth in self._relied_on_depths.get(op, ())
        )

    @cached_property
    def _relied_on_depths(self) -> Mapping[Operation, set[int]]:
        # No change alters where these copies are awaited, so one search serves for all.
        copies = relied_on_accesses(self._kernel).intersection(self._kernel.lds_ops)
        return depths_at_waits(self.variants, copies, self._kernel.target) if copies else {}


def _highest(is_safe: Callable[[int], bool], least: int, most: int) -> int:
    """Return the highest safe number from `least` to `most`. All below a safe one are safe."""
    if not is_safe(least + 1):  # as for most waits
        return least
    if is_safe(most):
        return most
    # Doubling keeps the counts low, and Triton's search for a high one is long.
    safe = least + 1
    while 2 * safe < most and is_safe(2 * safe):
        safe *= 2
    untried = range(safe + 1, min(2 * safe, most))
    return safe + bisect_left(untried, True, key=lambda number: not is_safe(number))


def _with_count(wait: Wait, count: int) -> Wait:
    return wait if count == wait.outstanding else replace(wait, outstanding=count)


def units_of(wait: Operation, count: int) -> str:
    """Return a count in the units of a wait op, as in "4 TDM ops"."""
    return counted(count, "TDM op" if isinstance(wait, amdg.AsyncTDMWaitOp) else "commit group")


def strict_waits(kernel: LdsKernel, waits: Sequence[LooserWait]) -> Iterator[Diagnostic]:
    """Yield a finding for each call whose count can rise.

    It is a warning if the wait empties its queue in every iteration of a loop, though it need not.
    """
    for wait in waits:
        op = max(wait.ops, key=kernel.executions)
        count = stated_count(op)
        safe = count + wait.increase
        if wait.is_redundant:
            message = (
                "no access needs this wait, since other waits cover its copies in time: "
                f"with a count of {safe} or more it waits for nothing"
            )
        else:
            now = f"at most {units_of(op, count)}" if count else "nothing"
            message = f"this wait leaves {now} in flight, but {units_of(op, safe)} can safely stay"
        notes = ("it is proved together with the other higher counts",) if len(waits) > 1 else ()
        severity = "warning" if drains_loop(kernel, op) and not wait.is_redundant else "remark"
        yield Diagnostic(severity, "wait-too-strict", message, position_of(op), wait.fix, notes)
