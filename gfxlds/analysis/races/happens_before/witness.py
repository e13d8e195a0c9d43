"""A fault in words: both ops, the buffer and slot, the iterations, and the fix."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import Operation

from gfxlds.analysis.races.happens_before.faults import (
    Hang,
    Moment,
    OrderingFault,
    Overlap,
    Race,
    Stray,
)
from gfxlds.analysis.races.happens_before.ownership import reserves, slot_at
from gfxlds.analysis.races.happens_before.trace import (
    Arrive,
    Commit,
    Meet,
    Mode,
    Poll,
    Queue,
    Reserve,
    Strand,
    Touch,
    Wait,
)
from gfxlds.dialects import ttg
from gfxlds.dialects.common import name_of, position_of, source_of
from gfxlds.dialects.effects import Mechanism, effects_of, mechanism_of
from gfxlds.support.diagnostics import Diagnostic
from gfxlds.support.phrases import counted

_COPIES = {Queue.ASYNC_LOAD: "async load", Queue.ASYNC_STORE: "async store"}
_VERBS = {Mode.READ: "reads", Mode.WRITE: "writes", Mode.ATOMIC: "updates"}
_PARTICIPLES = {Mode.READ: "reading", Mode.WRITE: "writing", Mode.ATOMIC: "updating"}


def moments_of(fault: OrderingFault) -> tuple[Moment, ...]:
    """That of the op to blame, then that of any other."""
    match fault:
        case Race():
            return fault.later, fault.earlier
        case Overlap():
            return fault.read, fault.write
        case Hang():
            return (fault.wait,)
        case Stray():
            return (fault.access,)


def identity(fault: OrderingFault) -> object:
    """The same for faults that only repeat one another."""
    return type(fault), frozenset(each.step.op for each in moments_of(fault))


def describe(faults: Sequence[OrderingFault], trace: Strand) -> Diagnostic:
    """The first of these. A lower wait count is chosen so as to mend them all."""
    fault, buffers = faults[0], reserves(trace)
    notes = list(dict.fromkeys(filter(None, map(_whereabouts, moments_of(fault)))))
    match fault:
        case Race():
            code, message = _race(fault, buffers)
            fix = _race_fix(fault, [each for each in faults if isinstance(each, Race)])
        case Hang():
            code, (message, fix) = "deadlock", _hang(fault, buffers)
            notes += dict.fromkeys(
                f"other warps wait on line {_line(each.step.op)}" for each in fault.others
            )
        case Stray():
            code, (message, fix) = "slot-out-of-range", _stray(fault)
        case Overlap():
            code, fix = (
                "lds-buffers-overlap",
                "keep the buffer in use until this read: dealloc it later",
            )
            message = (
                f"{_subject(fault.read)} reads {_buffer_name(fault.allocation)}, whose bytes "
                f"{_named(fault.write)} has overwritten, as two live buffers overlap"
            )
    return Diagnostic(
        "error", code, message, position_of(moments_of(fault)[0].step.op), fix, tuple(notes)
    )


def _race(race: Race, buffers: dict[Operation, Reserve]) -> tuple[str, str]:
    earlier, later = race.earlier.access, race.later.access
    what = f"{_subject(race.later)} {_VERBS[later.mode]} {_bytes(race, buffers)}"
    other = f"{_named(race.earlier)} may still be {_PARTICIPLES[earlier.mode]}"
    if earlier.is_copy:
        code = "lds-copy-still-reading" if earlier.mode is Mode.READ else "lds-copy-not-awaited"
        return "global-copy-not-awaited" if earlier.array else code, f"{what}, which {other}"
    warps = f"warp {race.clash.second_warp} and warp {race.clash.first_warp}"
    if race.earlier.strand is not race.later.strand:
        warps = "the two warp_specialize regions"
    elif race.clash.first_warp == race.clash.second_warp:
        warps = "the two"
    return "lds-race", f"{what}, which {other}: nothing orders {warps}"


def _bytes(race: Race, buffers: dict[Operation, Reserve]) -> str:
    earlier, later, clash = race.earlier.access, race.later.access, race.clash
    if later.array:
        return f"part of the global array '{later.array}'"
    text, places = (
        f"LDS bytes {clash.start} to {clash.end - 1}",
        (_place(each, clash.start, buffers) for each in (later, earlier)),
    )
    ours, theirs = places
    if ours == theirs:
        return f"{ours} ({text})"
    return f"{ours}, which reuses {theirs} ({text})"


def _place(access: Touch, byte: int, buffers: dict[Operation, Reserve]) -> str:
    meant = [buffers[op] for op in access.buffers if op in buffers]
    if not access.buffers and mechanism_of(access.op) in (Mechanism.SCRATCH, None):
        return f"the scratch of line {_line(access.op)}"
    return _slot_name(byte, meant or list(buffers.values())[::-1])


def _slot_name(byte: int, buffers: Sequence[Reserve]) -> str:
    buffer = next((each for each in buffers if any(byte in span for span in each.spans)), None)
    if buffer is None:
        return "a buffer"
    slot, name = slot_at(buffer, byte), _buffer_name(buffer.op)
    return name if slot is None else f"slot {slot} of {name}"


def _race_fix(race: Race, repeats: Sequence[Race]) -> str:
    earlier, doubt = race.earlier.access, race.doubt
    if doubt:
        return (
            f"the wait of line {_line(doubt.poll.step.op)} needs {doubt.init.count} arrivals, "
            f"and {doubt.arrivals} may come: raise the count on line {_line(doubt.init.op)}, "
            "or hold the later arrivals back with a wait"
        )
    if race.earlier.strand is not race.later.strand and any(
        type(s) is Arrive for s in race.earlier.strand.steps
    ) | (not earlier.is_copy):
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
    between = race.earlier.strand.steps[race.earlier.at : race.reached]
    bare = next((s for s in between if type(s) is Meet and not s.drains), None)
    if bare and race.is_unfinished:
        return f"make the bare barrier of line {_line(bare.op)} a `ttg.barrier local`, which drains"
    if earlier.op is race.later.step.op:
        return "the later warps run one barrier behind: move this op out of the pipelined stages"
    return "the later warps run one barrier behind: use another slot, or put a stage between them"


def _wait_fix(race: Race, repeats: Sequence[Race]) -> str | None:
    """None if the warp that runs behind has yet to reach a wait that will do."""
    copy = race.earlier.access
    if not (found := _last_wait(race)):
        between = race.earlier.strand.steps[race.earlier.at : race.reached]
        wrong = next(
            (s for s in between if type(s) is Wait and {Queue.DS, copy.queue}.isdisjoint(s.queues)),
            None,
        )
        if wrong:
            right = "tdm.async_wait" if copy.queue is Queue.TENSOR else "async_copy.wait_group"
            return f"the wait of line {_line(wrong.op)} is on the other counter: use {right}"
        if race.is_skewed:
            return None
        if race.later.access.mode is Mode.READ or not race.later.access.buffers:
            return "wait for that copy first"
        return "wait for that copy first, or use another slot: the ring may be too short"
    wait, since = found
    alike = (each for each in map(_last_wait, repeats) if each and each[0].op is wait.op)
    since = min(count for _, count in alike)
    enough = [count for count, left in enumerate(wait.stricter) if left <= since]
    where = f"line {_line(wait.op)}"
    if enough:
        mixed = ", as async loads and stores finish out of order" * _is_mixed(race)
        return f"on {where}, lower this count to {enough[-1]}{mixed}"
    if (wait.op.operands and not wait.in_groups) or not isinstance(wait.op, ttg.AsyncWaitOp):
        return f"give the wait of {where} that copy's token"
    return f"commit that copy before the wait of {where}, which ignores a copy that is in no group"


def _last_wait(race: Race) -> tuple[Wait, int] | None:
    """The last that could have covered the copy, and the instructions or groups since then.

    One in a loop that has since ended does not count: lowering it would slow every iteration.
    """
    strand, queue, since, found = race.earlier.strand, race.earlier.access.queue, 0, None
    loops, commits = {loop for loop, _ in strand.iterations_at(race.reached)}, 0
    for at in range(race.earlier.at + 1, race.reached):
        if type(step := strand.steps[at]) is Touch and step.queue is queue:
            since += step.instructions
        elif type(step) is Commit:
            commits += 1
        elif type(step) is Wait and queue in step.queues:
            is_near = all(loop in loops for loop, _ in strand.iterations_at(at))
            found = (step, commits - 1 if step.in_groups else since) if is_near else None
    return found


def _is_mixed(race: Race) -> bool:
    steps = race.earlier.strand.steps[race.earlier.at : race.reached]
    return {step.queue for step in steps if type(step) is Touch} >= _COPIES.keys()


def _hang(hang: Hang, buffers: dict[Operation, Reserve]) -> tuple[str, str]:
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
        return (
            message,
            "check the count and the phases: no warp may arrive again before this wait has passed",
        )
    message = (
        f"this barrier can never complete: every warp that could arrive waits or has ended; {state}"
    )
    if hang.arrivals % hang.init.count:
        return message, "check the count: each thread arrives, but a TDM copy once for each warp"
    return message, "check the phase that is waited for, and that each wait has its arrive"


def _stray(stray: Stray) -> tuple[str, str]:
    subject, name = _subject(stray.access), _buffer_name(stray.allocation)
    if stray.slot is None:
        return f"{subject} reaches outside {name}", "check the indices of its view"
    message = f"{subject} uses slot {stray.slot} of {name}, a ring of {stray.slots}"
    return message, f"keep the index from 0 to {stray.slots - 1}, or allocate more slots"


def _whereabouts(moment: Moment) -> str | None:
    op, loops = moment.step.op, moment.strand.iterations_at(moment.at)
    source = source_of(op)
    parts = [f"is {source.file}:{source.line}"] * bool(source.file)
    if loops:
        turns = (
            f"iteration {turn} of the loop on line {_line(loop)}" for loop, turn in reversed(loops)
        )
        parts.append(f"is in {', in '.join(turns)}")
    return f"line {_line(op)} {', and '.join(parts)}" if parts else None


def _noun(access: Touch) -> str:
    if access.queue is Queue.TENSOR:
        return "TDM load" if effects_of(type(access.op))[0].kind == "write" else "TDM store"
    is_copy = mechanism_of(access.op) is Mechanism.ASYNC and access.queue in _COPIES
    return _COPIES[access.queue] if is_copy else name_of(access.op)


def _subject(moment: Moment) -> str:
    return f"this {_noun(moment.access)}"


def _named(moment: Moment) -> str:
    op, source = moment.step.op, source_of(moment.step.op)
    return (
        f"the {_noun(moment.access)} of line {_line(op)}"
        + f" (source line {source.line})" * bool(source.file)
    )


def _buffer_name(alloc: Operation) -> str:
    variable = source_of(alloc).variable
    return f"'{variable}'" if variable else f"the buffer of line {_line(alloc)}"


def _line(op: Operation) -> int:
    return position_of(op).line
