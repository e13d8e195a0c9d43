"""Turns a race, deadlock or bad access found in a trace into a diagnostic.

The diagnostic names the ops, the buffer, the ring slot and the loop iterations, and suggests a fix.
"""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import Operation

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
    Commit,
    MemoryAccess,
    Mode,
    Poll,
    Queue,
    Reserve,
    Step,
    Wait,
    WarpTrace,
)
from gfxlds.dialects import ttg
from gfxlds.dialects.common import name_of, position_of, source_of
from gfxlds.dialects.effects import Mechanism, effects_of, mechanism_of
from gfxlds.support.diagnostics import Diagnostic
from gfxlds.support.phrases import counted

_COPY_NAMES = {Queue.ASYNC_LOAD: "async load", Queue.ASYNC_STORE: "async store"}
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


def describe(faults: Sequence[OrderingFault], trace: WarpTrace) -> Diagnostic:
    """Return one diagnostic for all the occurrences of a fault.

    If it suggests a lower wait count, that count is low enough for every occurrence.
    """
    fault = faults[0]
    buffers = buffers_of(trace)
    notes = [_location_note(moment) for moment in moments_of(fault)]
    match fault:
        case Race():
            code, message = _race_message(fault, buffers)
            fix = _race_fix(fault, [repeat for repeat in faults if isinstance(repeat, Race)])
        case Hang():
            code = "deadlock"
            message, fix = _describe_hang(fault, buffers)
            notes += [f"other warps wait on line {_line(other.step.op)}" for other in fault.others]
        case OutOfBounds():
            code = "slot-out-of-range"
            message, fix = _describe_out_of_bounds(fault)
        case Overlap():
            code = "lds-buffers-overlap"
            message = (
                f"{_subject(fault.read)} reads {_buffer_name(fault.allocation)}, whose bytes "
                f"{_describe_access(fault.write)} has overwritten, as two live buffers overlap"
            )
            fix = "keep the buffer in use until this read: dealloc it later"
    position = position_of(moments_of(fault)[0].step.op)
    distinct_notes = tuple(dict.fromkeys(note for note in notes if note))
    return Diagnostic("error", code, message, position, fix, distinct_notes)


def describe_cluster_race(store: Moment, load: Moment) -> Diagnostic:
    """Return the diagnostic for a load of what another workgroup of the cluster stores."""
    message = (
        f"{_subject(load)} reads part of the global array '{load.access.array}', which "
        f"{_describe_access(store)} may still be writing: nothing orders the cluster's workgroups"
    )
    fix = "put `gl.barrier()`, `cluster.arrive()` and `cluster.wait()` between them"
    notes = tuple(filter(None, map(_location_note, (load, store))))
    return Diagnostic("error", "global-race", message, position_of(load.step.op), fix, notes)


def _race_message(race: Race, buffers: dict[Operation, Reserve]) -> tuple[str, str]:
    earlier, later = race.earlier.access, race.later.access
    what = f"{_subject(race.later)} {_VERBS[later.mode]} {_describe_bytes(race, buffers)}"
    other = f"{_describe_access(race.earlier)} may still be {_PARTICIPLES[earlier.mode]}"
    if earlier.is_copy:
        code = "lds-copy-still-reading" if earlier.mode is Mode.READ else "lds-copy-not-awaited"
        return "global-copy-not-awaited" if earlier.array else code, f"{what}, which {other}"
    warps = f"warp {race.overlap.second_warp} and warp {race.overlap.first_warp}"
    if race.earlier.trace is not race.later.trace:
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
        return f"the scratch of line {_line(access.op)}"
    return _slot_name(byte, named or list(buffers.values())[::-1])


def _slot_name(byte: int, buffers: Sequence[Reserve]) -> str:
    buffer = next((owner for owner in buffers if any(byte in span for span in owner.spans)), None)
    if buffer is None:
        return "a buffer"
    slot, name = slot_at(buffer, byte), _buffer_name(buffer.op)
    return name if slot is None else f"slot {slot} of {name}"


def _race_fix(race: Race, repeats: Sequence[Race]) -> str:
    earlier = race.earlier.access
    if earlier.array and not (earlier.is_copy or race.early_release):
        return _global_race_fix(race)
    if early := race.early_release:
        return (
            f"the wait of line {_line(early.poll.step.op)} needs {early.init.count} arrivals, "
            f"and {early.arrivals} may come: raise the count on line {_line(early.init.op)}, "
            "or hold the later arrivals back with a wait"
        )
    has_arrival = any(type(step) is Arrive for step in race.earlier.trace.steps)
    if race.earlier.trace is not race.later.trace and (has_arrival or not earlier.is_copy):
        return (
            f"arrive at an mbarrier after line {_line(earlier.op)} is finished, and wait for "
            f"that phase before line {_line(race.later.step.op)}"
        )
    if earlier.is_copy and race.is_unfinished and (fix := _wait_fix(race, repeats)):
        return fix
    if not race.is_skewed:
        return "put a barrier between them" + (", after the wait" if earlier.is_copy else "")
    if earlier.is_copy:
        return "the later warps run one barrier behind: wait for the copy a stage sooner"
    barriers = (step for step in _steps_between(race) if type(step) is BarrierStep)
    bare = next((barrier for barrier in barriers if not barrier.drains), None)
    if bare and race.is_unfinished:
        return f"make the bare barrier of line {_line(bare.op)} a `ttg.barrier local`, which drains"
    if earlier.op is race.later.step.op:
        return "the later warps run one barrier behind: move this op out of the pipelined stages"
    return "the later warps run one barrier behind: use another slot, or put a stage between them"


def _global_race_fix(race: Race) -> str:
    barrier = "`tl.debug_barrier()` (in Gluon, `gl.barrier()`)"
    first, second = _line(race.earlier.step.op), _line(race.later.step.op)
    if race.earlier.trace is not race.later.trace:
        return (
            f"after line {first}, call `gl.barrier()`, which waits for global stores, and then "
            f"arrive at an mbarrier; wait for that phase before line {second}"
        )
    passed = next((step for step in _steps_between(race) if type(step) is BarrierStep), None)
    if passed and race.is_unfinished:
        why = f"the barrier of line {_line(passed.op)} does not wait for global stores"
        return f"put {barrier} between them: {why}"
    if race.is_skewed:
        return f"the later warps run one barrier behind: put {barrier} a stage before the load"
    return f"put {barrier} between them"


def _wait_fix(race: Race, repeats: Sequence[Race]) -> str | None:
    """Return a suggested fix for a race with an async copy that has not been waited for.

    Return None if the copy's warps run behind in a warp pipeline, and so may not have reached their
    wait yet.
    """
    copy = race.earlier.access
    if not (last_wait := _last_wait(race)):
        waits = (step for step in _steps_between(race) if type(step) is Wait)
        unrelated = {Queue.DS, Queue.GLOBAL_STORE, copy.queue}
        wrong = next((wait for wait in waits if unrelated.isdisjoint(wait.queues)), None)
        if wrong:
            right = "tdm.async_wait" if copy.queue is Queue.TENSOR else "async_copy.wait_group"
            return f"the wait of line {_line(wrong.op)} is on the other counter: use {right}"
        if race.is_skewed:
            return None
        if race.later.access.mode is Mode.READ or not race.later.access.buffers:
            return "wait for that copy first"
        return "wait for that copy first, or use another slot: the ring may be too short"
    wait, _ = last_wait
    last_waits = filter(None, map(_last_wait, repeats))
    since = min(count for other, count in last_waits if other.op is wait.op)
    enough = [count for count, left in enumerate(wait.stricter) if left <= since]
    where = f"line {_line(wait.op)}"
    if enough:
        queues = {step.queue for step in _steps_between(race) if type(step) is MemoryAccess}
        is_mixed = Queue.ASYNC_LOAD in queues and Queue.ASYNC_STORE in queues
        why = ", as async loads and stores finish out of order" if is_mixed else ""
        return f"on {where}, lower this count to {enough[-1]}{why}"
    if (wait.op.operands and not wait.in_groups) or not isinstance(wait.op, ttg.AsyncWaitOp):
        return f"give the wait of {where} that copy's token"
    return f"commit that copy before the wait of {where}, which ignores a copy that is in no group"


def _last_wait(race: Race) -> tuple[Wait, int] | None:
    """For a race with an async copy, return the last wait that could have covered it.

    That is the last wait on the copy's queue between the copy and the racing access. It is paired
    with the number of instructions or commit groups issued between the copy and the wait. A wait in
    a loop that has since ended does not count: lowering its count would slow every iteration.
    """
    trace, queue = race.earlier.trace, race.earlier.access.queue
    open_loops = {loop for loop, _ in trace.iterations_at(race.reached)}
    instructions = commits = 0
    last = None
    for at in range(race.earlier.at + 1, race.reached):
        if type(step := trace.steps[at]) is MemoryAccess and step.queue is queue:
            instructions += step.instructions
        elif type(step) is Commit:
            commits += 1
        elif type(step) is Wait and queue in step.queues:
            issued = commits - 1 if step.in_groups else instructions
            is_in_open_loops = all(loop in open_loops for loop, _ in trace.iterations_at(at))
            last = (step, issued) if is_in_open_loops else None
    return last


def _steps_between(race: Race) -> list[Step]:
    """Return the steps that a warp took from a race's earlier access until the race occurred."""
    return race.earlier.trace.steps[race.earlier.at : race.reached]


def _describe_hang(hang: Hang, buffers: dict[Operation, Reserve]) -> tuple[str, str]:
    poll = hang.wait.step
    if not isinstance(poll, Poll):
        message = "this cluster barrier can never complete: no arrive comes before the wait"
        return message, "call cluster.arrive() first"
    name = _slot_name(poll.address, list(buffers.values())[::-1])
    if hang.init is None:
        return f"this wait is on {name}, an mbarrier that is not initialised", "initialise it first"
    count = f"line {_line(hang.init.op)} sets its count to {hang.init.count}"
    state = f"{name} has had {counted(hang.arrivals, 'arrival')}, and {count}"
    if hang.is_missed:
        message = f"this wait may never end, as two phases can pass before it looks: {state}"
        fix = "check the count and the phases: no warp may arrive again before this wait has passed"
        return message, fix
    message = (
        f"this barrier can never complete: every warp that could arrive waits or has ended; {state}"
    )
    if hang.arrivals % hang.init.count:
        return message, "check the count: each thread arrives, but a TDM copy once for each warp"
    return message, "check the phase that is waited for, and that each wait has its arrive"


def _describe_out_of_bounds(fault: OutOfBounds) -> tuple[str, str]:
    subject, name = _subject(fault.access), _buffer_name(fault.allocation)
    if fault.slot is None:
        return f"{subject} reaches outside {name}", "check the indices of its view"
    message = f"{subject} uses slot {fault.slot} of {name}, a ring of {fault.slots}"
    return message, f"keep the index from 0 to {fault.slots - 1}, or allocate more slots"


def _location_note(moment: Moment) -> str | None:
    op, loops = moment.step.op, moment.trace.iterations_at(moment.at)
    source = source_of(op)
    parts = [f"is {source.file}:{source.line}"] if source.file else []
    if loops:
        turns = (
            f"iteration {turn} of the loop on line {_line(loop)}" for loop, turn in reversed(loops)
        )
        parts.append(f"is in {', in '.join(turns)}")
    return f"line {_line(op)} {', and '.join(parts)}" if parts else None


def _kind_name(access: MemoryAccess) -> str:
    if access.queue is Queue.TENSOR:
        return "TDM load" if effects_of(type(access.op))[0].kind == "write" else "TDM store"
    is_copy = mechanism_of(access.op) is Mechanism.ASYNC and access.queue in _COPY_NAMES
    return _COPY_NAMES[access.queue] if is_copy else name_of(access.op)


def _subject(moment: Moment) -> str:
    return f"this {_kind_name(moment.access)}"


def _describe_access(moment: Moment) -> str:
    source = source_of(moment.step.op)
    text = f"the {_kind_name(moment.access)} of line {_line(moment.step.op)}"
    return f"{text} (source line {source.line})" if source.file else text


def _buffer_name(alloc: Operation) -> str:
    variable = source_of(alloc).variable
    return f"'{variable}'" if variable else f"the buffer of line {_line(alloc)}"


def _line(op: Operation) -> int:
    return position_of(op).line
