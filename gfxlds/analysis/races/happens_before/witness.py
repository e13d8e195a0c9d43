"""Turns a race, deadlock or bad access found in a trace into a diagnostic.

The diagnostic names the ops, the buffer, the ring slot and the loop iterations. Its notes say
what the trace shows of the cause. A fault in LDS gets no fix here, since a guess from one trace
can hide a wrong slot index. The prover finds one, in `races.fixes`.
"""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import Operation

from gfxlds.analysis.races.calls import gluon_barrier, place_of
from gfxlds.analysis.races.happens_before.faults import (
    Hang,
    Moment,
    OrderingFault,
    OutOfBounds,
    Overlap,
    Race,
    buffers_of,
    slot_at,
)
from gfxlds.analysis.races.happens_before.trace import (
    Arrive,
    BarrierStep,
    MemoryAccess,
    Mode,
    Poll,
    Queue,
    Reserve,
    Step,
    Wait,
    WarpTrace,
)
from gfxlds.dialects.common import name_of, position_of, source_of
from gfxlds.dialects.effects import Mechanism, effects_of, mechanism_of
from gfxlds.support.diagnostics import Diagnostic
from gfxlds.support.phrases import counted

_COPY_NAMES = {Queue.ASYNC_LOAD: "async load", Queue.ASYNC_STORE: "async store"}
_NOT_COPIES = {Queue.DS, Queue.GLOBAL_STORE}
_VERBS = {Mode.READ: "reads", Mode.WRITE: "writes", Mode.ATOMIC: "updates"}
_PARTICIPLES = {Mode.READ: "reading", Mode.WRITE: "writing", Mode.ATOMIC: "updating"}


def moments_of(fault: OrderingFault) -> tuple[Moment, ...]:
    """Return the step to blame for a fault, followed by the other step involved, if any."""
    match fault:
        case Race():
            return fault.later, fault.earlier
        case Overlap():
            return fault.read, fault.write
        case Hang():
            return (fault.wait,)
        case OutOfBounds():
            return (fault.access,)


def identity(fault: OrderingFault) -> object:
    """Return a hashable key that is equal for faults of one kind between the same ops."""
    return type(fault), frozenset(moment.step.op for moment in moments_of(fault))


def describe(fault: OrderingFault, trace: WarpTrace) -> Diagnostic:
    """Return the diagnostic for a fault."""
    buffers = buffers_of(trace)
    notes = [_location_note(moment) for moment in moments_of(fault)]
    fix = None
    match fault:
        case Race():
            code, message = _race_message(fault, buffers)
            notes.append(_race_note(fault))
            fix = _global_race_fix(fault) if fault.earlier.access.array else None
        case Hang():
            code = "deadlock"
            message, note = _describe_hang(fault, buffers)
            notes.append(note)
            notes += [f"other warps wait {_at(other.step.op, 'on')}" for other in fault.others]
        case OutOfBounds():
            code = "slot-out-of-range"
            message = _describe_out_of_bounds(fault)
        case Overlap():
            code = "lds-buffers-overlap"
            message = (
                f"{_subject(fault.read)} reads {_buffer_name(fault.allocation)}, whose bytes "
                f"{_describe_access(fault.write)} has overwritten, as two live buffers overlap"
            )
            notes.append("Triton reuses a buffer's bytes after its `dealloc`, or its last use")
    position = position_of(moments_of(fault)[0].step.op)
    distinct_notes = tuple(dict.fromkeys(note for note in notes if note))
    return Diagnostic("error", code, message, position, fix, distinct_notes)


def _race_message(race: Race, buffers: dict[Operation, Reserve]) -> tuple[str, str]:
    earlier, later = race.earlier.access, race.later.access
    what = f"{_subject(race.later)} {_VERBS[later.mode]} {_describe_bytes(race, buffers)}"
    other = f"{_describe_access(race.earlier)} may still be {_PARTICIPLES[earlier.mode]}"
    if earlier.is_copy:
        code = "lds-copy-still-reading" if earlier.mode is Mode.READ else "lds-copy-not-awaited"
        return "global-copy-not-awaited" if earlier.array else code, f"{what}, which {other}"
    warps = f"warp {race.overlap.second_warp} and warp {race.overlap.first_warp}"
    if race.is_across_workgroups:
        warps = "the cluster's workgroups"
    elif race.earlier.trace is not race.later.trace:
        warps = "the two warp_specialize regions"
    elif race.overlap.first_warp == race.overlap.second_warp:
        warps = "the two"
    code = "global-race" if earlier.array else "lds-race"
    return code, f"{what}, which {other}: nothing orders {warps}"


def _describe_bytes(race: Race, buffers: dict[Operation, Reserve]) -> str:
    earlier, later, overlap = race.earlier.access, race.later.access, race.overlap
    if later.array:
        return f"part of the global array '{later.array}'"
    text = f"LDS bytes {overlap.start} to {overlap.end - 1}"
    ours = _describe_buffer(later, overlap.start, buffers)
    theirs = _describe_buffer(earlier, overlap.start, buffers)
    if ours == theirs:
        return f"{ours} ({text})"
    return f"{ours}, which reuses {theirs} ({text})"


def _describe_buffer(access: MemoryAccess, byte: int, buffers: dict[Operation, Reserve]) -> str:
    named = [buffers[op] for op in access.buffers if op in buffers]
    if not access.buffers and mechanism_of(access.op) in (Mechanism.SCRATCH, None):
        return f"the scratch of {place_of(access.op)}"
    return _slot_name(byte, named or list(buffers.values())[::-1])


def _slot_name(byte: int, buffers: Sequence[Reserve]) -> str:
    buffer = next((owner for owner in buffers if any(byte in span for span in owner.spans)), None)
    if buffer is None:
        return "a buffer"
    slot, name = slot_at(buffer, byte), _buffer_name(buffer.op)
    return name if slot is None else f"slot {slot} of {name}"


def _race_note(race: Race) -> str | None:
    """Return why the synchronisation between two accesses does not order them, if that is known."""
    if early := race.early_release:
        return (
            f"the wait {_at(early.poll.step.op)} may end too soon: "
            f"{place_of(early.init.op)} sets its count to {early.init.count}, and "
            f"{early.arrivals} arrivals may come"
        )
    if race.is_skewed:
        return "the later half of the warps runs one barrier behind"
    arrives = any(type(step) is Arrive for step in race.earlier.trace.steps)
    polls = any(type(step) is Poll for step in race.later.trace.steps)
    if race.earlier.trace is not race.later.trace and not (arrives and polls):
        return (
            f"to order them, one region must arrive at an mbarrier once "
            f"{place_of(race.earlier.step.op)} is finished, and the other must wait for that phase"
        )
    copy, between = race.earlier.access, _steps_between(race)
    if not copy.is_copy or not race.is_unfinished:
        return None
    waits = [step for step in between if type(step) is Wait and not _NOT_COPIES & {*step.queues}]
    ours = [wait for wait in waits if copy.queue in wait.queues]
    queues = {step.queue for step in between if type(step) is MemoryAccess}
    if ours and queues.issuperset(_COPY_NAMES):
        return "async loads and stores share a counter, but finish out of order"
    if ours:
        return f"the wait {_at(ours[-1].op)} leaves that copy in flight"
    if waits:
        return f"the wait {_at(waits[-1].op)} is on another counter"
    return None


def _global_race_fix(race: Race) -> str:
    if race.is_across_workgroups:
        calls = f"{gluon_barrier(race.later.step.op)}, `cluster.arrive()` and `cluster.wait()`"
        return f"put {calls} between them, in that order"
    if race.earlier.access.is_copy:
        return "wait for that copy first"
    barrier = f"`tl.debug_barrier()` (in Gluon, {gluon_barrier(race.later.step.op)})"
    first, second = race.earlier.step.op, race.later.step.op
    if race.earlier.trace is not race.later.trace:
        return (
            f"after {place_of(first)}, call {gluon_barrier(first)}, which waits for global stores, "
            f"and then arrive at an mbarrier; wait for that phase before {place_of(second)}"
        )
    passed = next((step for step in _steps_between(race) if type(step) is BarrierStep), None)
    if passed and race.is_unfinished:
        why = f"the barrier {_at(passed.op)} does not wait for global stores"
        return f"put {barrier} between them: {why}"
    if race.is_skewed:
        return f"the later warps run one barrier behind: put {barrier} a stage before the load"
    return f"put {barrier} between them"


def _steps_between(race: Race) -> list[Step]:
    """Return the steps that a warp took from a race's earlier access until the race occurred."""
    return race.earlier.trace.steps[race.earlier.at : race.reached]


def _describe_hang(hang: Hang, buffers: dict[Operation, Reserve]) -> tuple[str, str | None]:
    """Return the message for a deadlock, and a note on its cause."""
    poll = hang.wait.step
    if not isinstance(poll, Poll):
        return "this cluster barrier can never complete: no arrive comes before the wait", None
    name = _slot_name(poll.address, list(buffers.values())[::-1])
    if hang.init is None:
        return f"this wait is on {name}, an mbarrier that is not initialised", None
    count = f"{place_of(hang.init.op)} sets its count to {hang.init.count}"
    state = f"{name} has had {counted(hang.arrivals, 'arrival')}, and {count}"
    if hang.is_missed:
        message = f"this wait may never end, as two phases can pass before it looks: {state}"
        return message, "no warp may arrive again before this wait has passed"
    message = (
        f"this barrier can never complete: every warp that could arrive waits or has ended; {state}"
    )
    if hang.arrivals % hang.init.count:
        return message, "each thread arrives, but a TDM copy once for each warp"
    return message, None


def _describe_out_of_bounds(fault: OutOfBounds) -> str:
    subject, name = _subject(fault.access), _buffer_name(fault.allocation)
    if fault.slot is None:
        return f"{subject} reaches outside {name}"
    return f"{subject} uses slot {fault.slot} of {name}, a ring of {fault.slots}"


def _location_note(moment: Moment) -> str | None:
    op, loops = moment.step.op, moment.trace.iterations_at(moment.at)
    source = source_of(op)
    parts = [f"is {place_of(op)}"] if source.file else []
    if loops:
        turns = (
            f"iteration {turn} of the loop {_at(loop, 'on')}" for loop, turn in reversed(loops)
        )
        parts.append(f"is in {', in '.join(turns)}")
    line = f"dump line {_line(op)}" if source.file else f"line {_line(op)}"
    return f"{line} {', and '.join(parts)}" if parts else None


def _kind_name(access: MemoryAccess) -> str:
    if access.queue is Queue.TENSOR:
        return "TDM load" if effects_of(type(access.op))[0].kind == "write" else "TDM store"
    is_copy = mechanism_of(access.op) is Mechanism.ASYNC and access.queue in _COPY_NAMES
    return _COPY_NAMES[access.queue] if is_copy else name_of(access.op)


def _subject(moment: Moment) -> str:
    return f"this {_kind_name(moment.access)}"


def _describe_access(moment: Moment) -> str:
    return f"the {_kind_name(moment.access)} {_at(moment.step.op)}"


def _buffer_name(alloc: Operation) -> str:
    variable = source_of(alloc).variable
    return f"'{variable}'" if variable else f"the buffer of {place_of(alloc)}"


def _at(op: Operation, preposition: str = "of") -> str:
    """Return "at gemm.py:26" for an op with a Python line, and otherwise "of line 47"."""
    return f"{'at' if source_of(op).file else preposition} {place_of(op)}"


def _line(op: Operation) -> int:
    return position_of(op).line
