"""Speeds up `gfxlds.run` by recording and replaying the instructions of each LDS op.

The instructions that one TTGIR op was lowered to are fused into one interpreter step. Its LDS
addresses depend on only a few inputs, such as a ring slot and a mask. When the same inputs recur,
the step replays a recording of where each byte went, which also skips the address arithmetic.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, cast

import numpy as np
from msgspec import Struct
from xdsl.ir import Operation, OpResult, SSAValue

from gfxlds.analysis.races.happens_before.trace import Step
from gfxlds.dialects import tt
from gfxlds.dialects.gfx1250 import alu, bridge, tdm
from gfxlds.execution.runtime.races import TraceWriter
from gfxlds.execution.runtime.warp_group import Convention, PreparedOp, WarpGroup, keys_of
from gfxlds.execution.simulator.dtypes import Array, without_repeats
from gfxlds.execution.simulator.global_memory import Descriptor, GlobalMemory
from gfxlds.execution.simulator.recording import InputRole, is_recordable, record, role_in
from gfxlds.execution.simulator.replay import Replay
from gfxlds.target import Instruction

RECORD_AFTER = 3
"""How many times an op must be expected to run with the same addresses to be recorded.

Making a recording costs about as much as two executions.
"""
_TRUSTED_RECORDINGS = 4
_MAX_RECORDINGS, _MAX_COUNTED = 64, 256
_ARITHMETIC = (
    *(alu.AluOp, alu.LaneIdOp, alu.WarpIdOp, alu.WorkgroupIdOp, alu.FrameBaseOp),
    *(bridge.PackOp, bridge.UnpackOp),
)


def fuse(
    steps: Mapping[Operation, PreparedOp], lowered: Iterable[Sequence[Operation]]
) -> dict[Operation, PreparedOp]:
    """Merge the instructions of each lowered TTGIR op into one interpreter step, if possible.

    `lowered` has one list of instructions for each TTGIR op. Returns all remaining steps, keyed by
    the op at whose position each runs.
    """
    remaining = dict(steps)
    absorbed: set[Operation] = set()
    feeding: dict[Operation, None] = {}
    for instructions in lowered:
        if members := _members(instructions, steps):
            arithmetic = _arithmetic_for(members)
            for op in members:
                del remaining[op]
            remaining[members[-1]] = _fused_step(arithmetic, members, steps)
            absorbed.update(members)
            feeding |= dict.fromkeys(arithmetic)
    while idle := [op for op in feeding if op not in absorbed and _users(op) <= absorbed]:
        absorbed.update(idle)
        for op in idle:
            del remaining[op]
    return remaining


def _users(op: Operation) -> set[Operation]:
    return {use.operation for result in op.results for use in result.uses}


def _members(
    instructions: Sequence[Operation], steps: Mapping[Operation, PreparedOp]
) -> list[Operation]:
    """Return the ops to fuse: `instructions` and the arithmetic that uses their results.

    Returns an empty list if they cannot be fused.
    """
    if not all(is_recordable(op) and op in steps for op in instructions):
        return []
    emitted = set(instructions)
    members: dict[Operation, None] = {}
    op = instructions[0]
    while op is not None and instructions[-1] not in members:
        if op in emitted or any(operand.owner in members for operand in op.operands):
            members[op] = None
        if op not in emitted and not isinstance(op, _ARITHMETIC):
            return []
        op = op.next_op
    ops = list(members)
    inner = ops[:-1] if _gives_tensor(ops[-1]) else ops
    is_closed = all(_users(op) <= members.keys() for op in inner)
    can_fuse = len(ops) > 1 and is_closed and not any(steps[op].prelude for op in ops[1:])
    return ops if can_fuse else []


def _gives_tensor(op: Operation) -> bool:
    return isinstance(op, bridge.ToTensorOp)


def _arithmetic_for(members: Sequence[Operation]) -> list[Operation]:
    """Return the address arithmetic that the ops `members` depend on, definitions first."""
    order: list[Operation] = []
    seen = set(members)
    pending = [(op, False) for op in members]
    expanded: set[Operation] = set()
    while pending:
        op, is_ready = pending.pop()
        if is_ready and op not in seen:
            seen.add(op)
            order.append(op)
        elif op not in expanded:
            expanded.add(op)
            makers = (operand.op for operand in op.operands if isinstance(operand, OpResult))
            pending += [(op, True), *((m, False) for m in makers if isinstance(m, _ARITHMETIC))]
    return order


def _fused_step(
    arithmetic: Sequence[Operation],
    members: Sequence[Operation],
    steps: Mapping[Operation, PreparedOp],
) -> PreparedOp:
    fused = _FusedOps([steps[op]._replace(prelude=None) for op in (*arithmetic, *members)])
    first, last = members[0], members[-1]
    results = keys_of(last.results) if _gives_tensor(last) else ()
    return PreparedOp(
        last,
        Convention.FUSED,
        fused,
        keys_of(fused.roles),
        results,
        steps[first].prelude,
        fused.steps,
    )


class _Recording(Struct, frozen=True):
    replay: Replay
    trace: Sequence[Step]
    bank_cycles: int
    cycles: int


class _FusedOps:
    """The instructions of one lowered TTGIR op, executed as a single interpreter step.

    For each set of LDS addresses that recurs, it records where the bytes go, and later replays
    that.
    """

    def __init__(self, steps: list[PreparedOp]) -> None:
        self.steps = steps
        self._ops = [step.op for step in steps]
        made = {result for op in self._ops for result in op.results}
        self.roles: dict[SSAValue, InputRole] = {}
        for op in self._ops:
            for value in (operand for operand in op.operands if operand not in made):
                role = role_in(op, value)
                self.roles[value] = (
                    role if self.roles.get(value, role) is role else InputRole.ADDRESS
                )
        is_gather = any(isinstance(op, tdm.DescribeTileOp) and op.rows for op in self._ops)
        self._keyed = [
            (index, _reach(value, is_gather) if role is InputRole.DESCRIPTOR else None)
            for index, (value, role) in enumerate(self.roles.items())
            if role in (InputRole.ADDRESS, InputRole.DESCRIPTOR)
        ]
        self._occurrences: dict[Hashable, int] = {}
        self._recordings: dict[Hashable, _Recording | None] = {}

    def __call__(self, group: WarpGroup, inputs: Sequence[Any]) -> list[Array] | None:
        """Replay the recording for these inputs, and return the results.

        Return None if no recording can be used. The caller must then run the instructions one by
        one.
        """
        warps, run = group.warps, group.run
        key = (
            warps.frame_base_bytes,
            group.trace.active,
            *[
                _key(inputs[index]) if reach is None else _descriptor_key(inputs[index], reach)
                for index, reach in self._keyed
            ],
        )
        if not (recording := self._recordings.get(key) or self._learn(key, group, inputs)):
            return None
        program, replay, last = group.program, recording.replay, self._ops[-1]
        lds, poison = program.machine.lds, None
        if not lds.is_written(replay.needed) and not (poison := replay.poison(lds)):
            return None
        if (results := replay.apply(program.machine, inputs, warps)) is None:
            return None
        if poison:
            fault, flags = poison
            program.poison.add(results[0], program.fault(last, fault), flags)
        group.trace.add(*recording.trace)
        run.meter.charge_cycles(last, recording.bank_cycles, recording.cycles)
        if replay.global_bytes:
            run.meter.charge_global_bytes(last)
        run.machine_steps += 1
        return results

    def _learn(self, key: Hashable, group: WarpGroup, inputs: Sequence[Any]) -> _Recording | None:
        if key in self._recordings or len(self._recordings) == _MAX_RECORDINGS:
            return None
        if len(self._occurrences) == _MAX_COUNTED:
            self._occurrences.clear()
        self._occurrences[key] = self._occurrences.get(key, 0) + 1
        # Until an op shows otherwise, expect every program to give it the same addresses.
        programs = group.run.programs if len(self._recordings) < _TRUSTED_RECORDINGS else 1
        if self._occurrences[key] * programs >= RECORD_AFTER:
            self._recordings[key] = self._record(group, inputs)
        return self._recordings.get(key)

    def _record(self, group: WarpGroup, inputs: Sequence[Any]) -> _Recording | None:
        run = group.run
        issued = defaultdict[Instruction, list[Array]](list)
        writer = TraceWriter(run.races.table, group.warps.count, GlobalMemory(), [])
        writer.active = group.trace.active

        def observe(op: Any, addresses: Sequence[Array]) -> None:
            issued[op.INSTRUCTION] += addresses

        machine = group.program.machine
        replay = record(self._ops, self.roles, inputs, machine, group.warps, writer, observe)
        writer.flush()
        if replay is None:
            return None
        costs = [run.meter.price(kind, np.concatenate(starts)) for kind, starts in issued.items()]
        return _Recording(replay, writer.warp_trace.steps, *map(sum, zip((0, 0), *costs)))


def _reach(descriptor: SSAValue, is_gather: bool) -> list[float]:
    """Return, for each dimension, the least tensor size that holds a descriptor's tile.

    All larger sizes clip the tile alike, so one recording of the copy can be replayed for them. For
    a gather's rows the result is infinite. Each size is at least 2, because a dimension of size 1
    may have any stride, and so behaves differently.
    """
    rows, *rest = (max(size, 2) for size in cast(tt.TensorDescType, descriptor.type).get_shape())
    return [np.inf if is_gather else rows, *rest]


def _descriptor_key(descriptor: Descriptor, reach: Sequence[float]) -> Hashable:
    return descriptor.strides, descriptor.pred, *map(min, descriptor.shape, reach)


def _key(value: Any) -> Hashable:
    if type(value) is not np.ndarray:
        return tuple(map(_key, value)) if type(value) is tuple else value
    distinct = without_repeats(value)
    if value.dtype.kind == "b" and np.count_nonzero(distinct) == distinct.size:
        return True  # the usual mask, which is then quick to hash
    return distinct.shape, distinct.tobytes()
