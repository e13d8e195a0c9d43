"""Finds Triton's barriers that guard nothing, and explains why it inserts them anyway."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from xdsl.ir import Operation

from gfxlds.analysis.kernel import LdsKernel
from gfxlds.analysis.membar.barriers import Barriers, Hazard
from gfxlds.analysis.races.global_memory.check import GlobalCheck
from gfxlds.analysis.races.happens_before.trace import BarrierStep, Step
from gfxlds.analysis.races.relaxation.variants import Changes, Variants
from gfxlds.analysis.races.relaxation.written_barriers import Deletion
from gfxlds.analysis.triton.events import LdsEvent
from gfxlds.dialects import ttg
from gfxlds.dialects.common import position_of
from gfxlds.dialects.effects import Mechanism
from gfxlds.support.diagnostics import Diagnostic

_REMOVABLE = ("hazard", "wait", "inside")
"""The causes of the barriers that order only LDS accesses, and so may be found needless.

Other barriers may also order global memory or the stages of a warp pipeline.
"""

_RELAXED = "load with `load_shared_relaxed`, which tells Triton that the copy was awaited"

Needs = Mapping[tuple[Operation, str], bool | None]
"""For each barrier, whether it is needed to prevent a race, or None if undecided.

A barrier is identified by its op and the reason for which it was placed.
"""


def needed_barriers(
    barriers: Barriers,
    variants: Variants,
    deletion: Deletion | None,
    global_checks: Sequence[GlobalCheck],
) -> Needs:
    """Decide which barriers are needed, by proving the kernel without each in turn.

    Barriers already found needless stay left out, so all of them can be removed together.
    `deletion` has the written barriers that are already gone from `variants`.
    """
    holders: dict[tuple[Operation, str], list[Step]] = defaultdict(list)
    for step in variants.uses:
        for new in variants.steps_for(step):
            if type(new) is BarrierStep:
                holders[new.op, new.cause].append(step)

    def without(op: Operation, cause: str) -> Changes:
        def is_kept(step: Step) -> bool:
            return type(step) is not BarrierStep or (step.op, step.cause) != (op, cause)

        return {old: list(filter(is_kept, variants.steps_for(old))) for old in holders[op, cause]}

    needs: dict[tuple[Operation, str], bool | None] = {}
    candidates = dict.fromkeys((barrier.op, barrier.cause) for barrier in barriers.all)
    if deletion:
        needs = {(op, "written"): False for op in deletion.ops}
        remaining = {(barrier.op, barrier.cause) for barrier in deletion.placed.all}
        candidates = [key for key in candidates if key in remaining]
    removed: set[tuple[Operation, str]] = set()
    for cause in (*_REMOVABLE, "written"):
        for key in (key for key in candidates if key[1] == cause):
            is_safe = variants.try_change(without(*key), keep=False)
            # On some chips, any barrier also orders global stores.
            in_global = (check.is_proved_without({key, *removed}) for check in global_checks)
            if is_safe and not all(in_global):
                is_safe = None
            if is_safe and cause in _REMOVABLE:
                variants.try_change(without(*key))
                removed.add(key)
            is_undecided = is_safe is None or (is_safe and cause not in _REMOVABLE)
            needs[key] = None if is_undecided else not is_safe
    return needs


def needless_barriers(kernel: LdsKernel, barriers: Barriers, needs: Needs) -> Iterator[Diagnostic]:
    """Yield a remark for each barrier that Triton adds although no race needs it.

    Only barriers that Triton puts between two accesses which it takes to conflict are considered.
    """
    for barrier in barriers.all:
        if barrier.hazard and needs.get((barrier.op, barrier.cause)) is False:
            why, fix = why_needless(kernel, barrier.hazard)
            message = (
                f"the barrier that Triton puts before this {barrier.op.name} guards nothing: {why}"
            )
            yield Diagnostic("remark", "needless-barrier", message, position_of(barrier.op), fix)


def why_needless(kernel: LdsKernel, hazard: Hazard) -> tuple[str, str | None]:
    """Return why Triton sees a hazard where there is none, and a fix if one is known."""
    other = f"the {hazard.earlier.name} of line {position_of(hazard.earlier).line}"
    earlier, later = (kernel.events_of(op)[0] for op in (hazard.earlier, hazard.later))
    counts = _ring_slots(earlier), _ring_slots(later)
    slots = max(counts) if all(counts) else 0
    release = kernel.target.triton
    is_copy_in = earlier.counter is not None and earlier.kind == "write"
    if release.copy_exemption != "after_copy":
        is_copy_in = is_copy_in and earlier.mechanism is Mechanism.ASYNC
    relaxed = _RELAXED if is_copy_in and isinstance(later.op, ttg.LocalLoadOp) else None
    if earlier.mechanism is Mechanism.MBARRIER or later.mechanism is Mechanism.MBARRIER:
        return f"the mbarrier orders it after {other}, but Triton takes both for plain writes", None
    if slots > 1 and not release.compares_accessed_bytes:
        why = f"but {release} does not tell a ring's slots apart"
        return f"{other} uses another slot or is ordered already, {why}", relaxed
    if slots > 1 and not hazard.is_carried:
        why = "but Triton tells slots apart only as one counter plus different constants"
        fix = f"index both from one counter, as in `i % {slots}` and `(i + 1) % {slots}`"
        return f"{other} uses another slot, {why}", fix
    if slots > 1:
        why = "but Triton forgets slots from one iteration to the next"
        return f"{other} used another slot or is ordered already, {why}", relaxed
    if earlier.counter and earlier.kind == later.kind == "write":
        why = "but Triton cannot tell"
        return f"{other} writes other bytes, or a wait has ordered it already, {why}", None
    if earlier.counter:
        return f"a wait or an mbarrier orders it after {other}, which Triton ignores", relaxed
    compared = "views" if release.compares_accessed_bytes else "buffers"
    why = f"but Triton compares whole {compared}, on every path"
    return f"no other warp touches its bytes in {other} unordered, {why}", None


def _ring_slots(event: LdsEvent) -> int:
    """Return how many ring slots an event may touch, or 0 if its buffer is not a ring."""
    return len({location.slot for location in event.locations} - {None})
