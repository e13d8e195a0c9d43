"""Runs the instructions of one source op as one step, once their addresses repeat.

The addresses follow from a few values, such as a ring's slot and a mask. So those values are the
key to a recording, and the arithmetic that leads from them to the addresses is not done again.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
from xdsl.ir import Operation, OpResult, SSAValue

from gfxlds.analysis.races.happens_before.trace import Step as TraceStep
from gfxlds.dialects import tt
from gfxlds.dialects.gfx1250 import alu, bridge, tdm
from gfxlds.execution.runtime.tracing import TraceWriter
from gfxlds.execution.runtime.warp_group import Form, Step, WarpGroup
from gfxlds.execution.simulator.descriptor import Descriptor
from gfxlds.execution.simulator.dtypes import Array
from gfxlds.execution.simulator.global_memory import GlobalMemory
from gfxlds.execution.simulator.recording import Role, is_recordable, record, role_in
from gfxlds.execution.simulator.replay import Replay

SIGHTINGS = 3
"""A recording costs about as much as two executions, so it waits until this many have come."""
_MOST_RECORDINGS, _MOST_COUNTED = 64, 256
_ARITHMETIC = (
    *(alu.AluOp, alu.LaneIdOp, alu.WarpIdOp, alu.WorkgroupIdOp, alu.FrameBaseOp),
    *(bridge.PackOp, bridge.UnpackOp),
)


def fuse(
    steps: Mapping[Operation, Step], lowered: Iterable[Sequence[Operation]]
) -> dict[Operation, Step]:
    """The steps that remain, by the op in whose place each is taken.

    `lowered` has the instructions of each source op.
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


def _members(instructions: Sequence[Operation], steps: Mapping[Operation, Step]) -> list[Operation]:
    """The instructions with the arithmetic among them that needs one; none if they cannot fuse."""
    if not all(is_recordable(op) and op in steps for op in instructions):
        return []
    own, members, op = set(instructions), dict[Operation, None](), instructions[0]
    while op is not None and instructions[-1] not in members:
        if op in own or any(each.owner in members for each in op.operands):
            members[op] = None
        if op not in own and not isinstance(op, _ARITHMETIC):
            return []
        op = op.next_op
    ops = list(members)
    is_closed = all(_users(op) <= members.keys() for op in ops[: len(ops) - _gives_tensor(ops[-1])])
    return (
        ops if len(ops) > 1 and is_closed and not any(steps[op].prelude for op in ops[1:]) else []
    )


def _gives_tensor(op: Operation) -> bool:
    return isinstance(op, bridge.ToTensorOp)


def _arithmetic_for(members: Sequence[Operation]) -> list[Operation]:
    """All that leads to their addresses, wherever it stands, with operands first."""
    order: list[Operation] = []
    seen, pending = set(members), [(op, False) for op in members]
    expanded: set[Operation] = set()
    while pending:
        op, is_ready = pending.pop()
        if is_ready and op not in seen:
            seen.add(op)
            order.append(op)
        elif op not in expanded:
            expanded.add(op)
            makers = (each.op for each in op.operands if isinstance(each, OpResult))
            pending += [(op, True), *((m, False) for m in makers if isinstance(m, _ARITHMETIC))]
    return order


def _fused_step(
    arithmetic: Sequence[Operation], members: Sequence[Operation], steps: Mapping[Operation, Step]
) -> Step:
    fused = Fused([steps[op]._replace(prelude=None) for op in (*arithmetic, *members)])
    first, last = members[0], members[-1]
    results = tuple(last.results) if _gives_tensor(last) else ()
    return Step(
        last, Form.FUSED, fused, tuple(fused.roles), results, steps[first].prelude, fused.steps
    )


@dataclass(frozen=True, slots=True)
class _Recording:
    replay: Replay
    trace: Sequence[TraceStep]
    bank_cycles: int
    cycles: int


class Fused:
    def __init__(self, steps: list[Step]) -> None:
        self.steps, self._ops = steps, [step.op for step in steps]
        made = {result for op in self._ops for result in op.results}
        self.roles: dict[SSAValue, Role] = {}
        for op in self._ops:
            for value in (each for each in op.operands if each not in made):
                role = role_in(op, value)
                self.roles[value] = role if self.roles.get(value, role) is role else Role.ADDRESS
        is_gather = any(isinstance(op, tdm.DescribeTileOp) and op.rows for op in self._ops)
        self._keyed = [
            (index, _reach(value, is_gather) if role is Role.DESCRIPTOR else None)
            for index, (value, role) in enumerate(self.roles.items())
            if role in (Role.ADDRESS, Role.DESCRIPTOR)
        ]
        self._sightings: dict[Hashable, int] = {}
        self._recordings: dict[Hashable, _Recording | None] = {}

    def __call__(self, group: WarpGroup, given: Sequence[Any]) -> list[Array] | None:
        """The results, or None if the steps must be taken one by one."""
        warps, run = group.warps, group.run
        key = (
            warps.frame_base_bytes,
            group.trace.active,
            *[
                _key(given[index]) if reach is None else _descriptor_key(given[index], reach)
                for index, reach in self._keyed
            ],
        )
        if not (recording := self._recordings.get(key) or self._learn(key, group, given)):
            return None
        results = recording.replay.apply(group.program.machine, given, warps)
        if results is not None:
            group.trace.add(*recording.trace)
            run.meter.charge_cycles(self._ops[-1], recording.bank_cycles, recording.cycles)
            run.meter.charge_global_bytes(self._ops[-1])
            run.machine_steps += 1
        return results

    def _learn(self, key: Hashable, group: WarpGroup, given: Sequence[Any]) -> _Recording | None:
        if key in self._recordings or len(self._recordings) == _MOST_RECORDINGS:
            return None
        if len(self._sightings) == _MOST_COUNTED:
            self._sightings.clear()
        self._sightings[key] = self._sightings.get(key, 0) + 1
        if self._sightings[key] >= SIGHTINGS:
            self._recordings[key] = self._record(group, given)
        return self._recordings.get(key)

    def _record(self, group: WarpGroup, given: Sequence[Any]) -> _Recording | None:
        run, costs = group.run, [(0, 0)]
        writer = TraceWriter(run.races.table, group.warps.count, GlobalMemory(), [])
        writer.active = group.trace.active

        def observe(op: Any, addresses: Sequence[Array]) -> None:
            costs.extend(run.meter.price(op.INSTRUCTION, each) for each in addresses)

        machine = group.program.machine
        replay = record(self._ops, self.roles, given, machine, group.warps, writer, observe)
        writer.flush()
        return replay and _Recording(replay, writer.strand.steps, *map(sum, zip(*costs)))


def _reach(descriptor: SSAValue, is_gather: bool) -> list[float]:
    """Bounds beyond these clip nothing. A bound of 1 excuses its stride, so 2 stays apart."""
    rows, *rest = (max(size, 2) for size in cast(tt.TensorDescType, descriptor.type).get_shape())
    return [np.inf if is_gather else rows, *rest]


def _descriptor_key(descriptor: Descriptor, reach: Sequence[float]) -> Hashable:
    return descriptor.strides, descriptor.pred, *map(min, descriptor.shape, reach)


def _key(value: Any) -> Hashable:
    if isinstance(value, np.ndarray):
        return value.shape, value.tobytes()
    return tuple(map(_key, value)) if isinstance(value, tuple) else value
