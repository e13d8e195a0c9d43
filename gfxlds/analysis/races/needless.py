"""The barriers that guard nothing, why Triton cannot see that, and what would let it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from xdsl.ir import Operation

from gfxlds.analysis.kernel import LdsKernel
from gfxlds.analysis.membar.records import Barriers, Hazard
from gfxlds.analysis.races.check import Synchronisation
from gfxlds.analysis.races.happens_before.schedule import play
from gfxlds.analysis.triton.events import LdsEvent
from gfxlds.dialects import ttg
from gfxlds.dialects.common import position_of
from gfxlds.dialects.effects import Mechanism
from gfxlds.support.diagnostics import Diagnostic

BUDGET = 150_000
"""The steps played for one kernel, after which the other barriers stay undecided."""
_REMOVABLE = ("hazard", "wait", "inside")
"""The others may also order global memory, or keep a pipeline's halves in step."""

_RELAXED = "load with `load_shared_relaxed`, which tells Triton that the copy was awaited"

Needs = Mapping[tuple[Operation, str], bool | None]
"""By op and cause. None is undecided."""


def needed_barriers(barriers: Barriers, checked: Synchronisation) -> Needs:
    """Each is left out in turn, with all found needless before it: so those can all go together."""
    causes = (*_REMOVABLE, "written")
    tried = sorted(
        (b for b in barriers.every if b.cause in causes), key=lambda b: causes.index(b.cause)
    )
    needs: dict[tuple[Operation, str], bool | None] = {}
    skipped, work = set[tuple[Operation, str]](), 0
    for key in (
        dict.fromkeys((each.op, each.cause) for each in tried) if not checked.findings else ()
    ):
        needs[key] = False if checked.is_exhaustive and key[1] in _REMOVABLE else None
        for trace in checked.traces:
            outcome = play(trace, {*skipped, key}, most_faults=1, most_work=BUDGET - work)
            work += outcome.work
            if outcome.faults or not outcome.is_complete:
                needs[key] = bool(outcome.faults) or None
                break
        if needs[key] is False:
            skipped.add(key)
        if work > BUDGET:
            break
    return needs


def needless_barriers(kernel: LdsKernel, barriers: Barriers, needs: Needs) -> Iterator[Diagnostic]:
    """Only a hazard's barrier can be avoided, so the others get no remark."""
    for barrier in barriers.every:
        if barrier.hazard and needs.get((barrier.op, barrier.cause)) is False:
            why, fix = why_needless(kernel, barrier.hazard)
            message = (
                f"the barrier that Triton puts before this {barrier.op.name} guards nothing: {why}"
            )
            yield Diagnostic("remark", "needless-barrier", message, position_of(barrier.op), fix)


def why_needless(kernel: LdsKernel, hazard: Hazard) -> tuple[str, str | None]:
    """What Triton cannot see, and the rewrite that lets it, if there is one."""
    other = f"the {hazard.earlier.name} of line {position_of(hazard.earlier).line}"
    earlier, later = (kernel.events_of(op)[0] for op in (hazard.earlier, hazard.later))
    slots = min(map(_ring_slots, (earlier, later))) and max(map(_ring_slots, (earlier, later)))
    is_copy_in = earlier.counter and earlier.kind == "write"
    relaxed = _RELAXED if is_copy_in and isinstance(later.op, ttg.LocalLoadOp) else None
    if earlier.mechanism is Mechanism.MBARRIER or later.mechanism is Mechanism.MBARRIER:
        return f"the mbarrier orders it after {other}, but Triton takes both for plain writes", None
    if slots > 1 and not hazard.is_carried:
        why = "but Triton tells slots apart only as one counter plus different constants"
        fix = f"index both from one counter, as in `i % {slots}` and `(i + 1) % {slots}`"
        return f"{other} uses another slot, {why}", fix
    if slots > 1:
        why = "but Triton forgets slots from one iteration to the next"
        return f"{other} used another slot or is ordered already, {why}", relaxed
    if earlier.counter:
        return f"a wait or an mbarrier orders it after {other}, which Triton ignores", relaxed
    why = "but Triton compares whole views, on every path"
    return f"no other warp touches its bytes in {other} unordered, {why}", None


def _ring_slots(event: LdsEvent) -> int:
    """How many slots it may touch; none if its buffer is no ring."""
    return len({each.slot for each in event.locations if each.slot is not None})
