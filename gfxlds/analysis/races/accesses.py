"""The steps of an op that is given a memdesc, once it is known where that points."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import cast

from xdsl.dialects.builtin import TensorType
from xdsl.ir import Operation, SSAValue

from gfxlds.analysis.ir import choices
from gfxlds.analysis.ir.points_to import memdesc_of, through_view
from gfxlds.analysis.races.happens_before.steps import MODES, StepMaker, mbarrier_access, queue_of
from gfxlds.analysis.races.happens_before.trace import (
    Arrive,
    Init,
    Meet,
    Mode,
    Only,
    Poll,
    Queue,
    Step,
    Touch,
)
from gfxlds.analysis.races.scalars import Cases, Value
from gfxlds.analysis.triton import copies
from gfxlds.analysis.triton.events import LdsEvent
from gfxlds.dialects import amdg
from gfxlds.dialects.common import num_warps
from gfxlds.dialects.effects import Mechanism
from gfxlds.dialects.types import TensorDescType
from gfxlds.layout import gf2
from gfxlds.layout.footprint import Coset, Footprint, view_bytes, view_span
from gfxlds.layout.memdesc import View
from gfxlds.transfer.tdm import TdmCopy, plan_tdm


@dataclass(frozen=True, eq=False, slots=True)
class Pointer:
    """The value of a memdesc. Each is made once, and compares by identity."""

    allocation: Operation | None
    view: View
    stray: tuple[int, int] | None = None
    """An index that was out of range, and the slots that it chose among."""

    def through(self, op: Operation, slot: int = 0) -> Pointer:
        slots = memdesc_of(op.operands[0]).shape[0]
        if not 0 <= slot < slots:
            return replace(self, stray=(slot, slots))
        return replace(self, view=through_view(self.view, op, slot))


class AccessMaker:
    def __init__(self, maker: StepMaker) -> None:
        self._maker, self._kernel = maker, maker.kernel
        self._tiles: dict[object, Footprint] = {}

    def steps(self, op: Operation, values: dict[SSAValue, Value], active: int) -> list[Step]:
        """`values` has the op's steering operands. Where a memdesc is None, no byte is touched."""
        events = [each for each in self._kernel.events_of(op) if each.memdesc]
        if not events:
            return []
        if events[0].mechanism is Mechanism.TDM:
            return list(self._tdm(cast(copies.TdmOp, op), values, active))
        pointer = values[cast(SSAValue, events[0].memdesc)]
        if events[0].mechanism is Mechanism.MBARRIER:
            return list(self._mbarrier(events[0], pointer.view.bases_bytes[0], values))
        return list(self._lanes(events[0], pointer, values))

    def _lanes(
        self, event: LdsEvent, pointer: Pointer | Cases | None, values: dict[SSAValue, Value]
    ) -> Iterator[Step]:
        op, mode = event.op, MODES.get(event.kind, Mode.ATOMIC)
        footprint, buffers = self._footprint(event, pointer), _buffers(pointer)
        is_off, count = is_switched_off(values), self._maker.counts.asynchronous.get(op, 0)
        is_off = is_off and not copies.fills_zeros(op)
        yield Touch(op, queue_of(event), mode, None if is_off else footprint, count, buffers)
        if is_off and copies.fill_value(op):
            yield Touch(op, Queue.DS, mode, footprint, 0, buffers)

    def _footprint(self, event: LdsEvent, pointer: Pointer | Cases | None) -> Footprint | None:
        if pointer is None:
            return None
        if isinstance(pointer, Cases):
            firsts = pointer.values[:: self._kernel.target.lanes]
            parts = [cast(Footprint, self._footprint(event, each)) for each in firsts]
            start, end = min(each.start for each in parts), max(each.end for each in parts)
            return Footprint(start, end, lambda: [p.by_warp[warp] for warp, p in enumerate(parts)])
        memdesc, view = memdesc_of(cast(SSAValue, event.memdesc)), pointer.view
        span = view_span(memdesc, view)
        if not event.has_lanes or choices.why_not_analysed(event.op):
            return Footprint(*span, lambda: [view_bytes(memdesc, view)] * num_warps(event.op))
        if event.mechanism is Mechanism.ASYNC:
            copy = event.async_plan.copy
            return self._maker.lanes(copy.access, view, span, copy.idle_bits("warp"))
        return self._maker.lanes(event.plan.access, view, span)

    def _mbarrier(
        self, event: LdsEvent, address: int, values: dict[SSAValue, Value]
    ) -> Iterator[Step]:
        op, lanes, queue = event.op, self._kernel.target.lanes, queue_of(event)
        yield mbarrier_access(op, address, queue, event.kind, num_warps(op))
        match op:
            case amdg.InitBarrierOp():
                yield from (Init(op, address, op.count.value.data), Meet(op, cause="inside"))
            case amdg.WaitBarrierOp() if isinstance(phase := values[op.phase], Cases):
                yield Poll(op, address, (phase.values[0], phase.values[1]), phase.arrival)
            case amdg.WaitBarrierOp():
                yield Poll(op, address, (values[op.phase],) * 2)
            case amdg.ArriveBarrierOp():
                yield Arrive(op, address, lanes * op.count.value.data, queue)
            case _:
                yield Arrive(op, address, lanes, queue)

    def _tdm(self, op: copies.TdmOp, values: dict[SSAValue, Value], active: int) -> Iterator[Step]:
        """A copy whose predicate is off moves nothing and signals nothing, but is still counted."""
        members, count = copies.tdm_members(op), self._maker.counts.tensor.get(op, 0)
        is_planned = not choices.why_not_analysed(op)
        for member in members:
            pointer = values[member.memdesc] if values[member.descriptor] else None
            tiles = pointer and self._tdm_footprint(member.copy, pointer.view, is_planned)
            mode = Mode.WRITE if member.copy.is_load else Mode.READ
            yield Touch(
                op, Queue.TENSOR, mode, tiles, count * (member is members[0]), _buffers(pointer)
            )
        if (barrier := copies.signalled_barrier(op)) and values[members[0].descriptor]:
            address, warps = values[barrier].view.bases_bytes[0], num_warps(op)
            moving = plan_tdm(members[0].copy).active_warps if is_planned else range(warps)
            yield Only(op, active & sum(1 << warp for warp in moving))
            yield mbarrier_access(op, address, Queue.TENSOR, "signal", warps)
            yield from (Arrive(op, address, 1, Queue.TENSOR), Only(op, active))

    def _tdm_footprint(self, copy: TdmCopy, view: View, is_planned: bool) -> Footprint:
        memdesc = copy.memdesc

        def by_warp() -> list[int]:
            if not is_planned:
                return [view_bytes(memdesc, view)] * copy.warps
            plan = plan_tdm(copy)
            split, bits = plan.split, gf2.log2(memdesc.slot_elements)
            tile = Coset(
                map(plan.place, split.tile + split.issue),
                bits,
                memdesc.element_bytes,
                memdesc.padding,
            )
            firsts, active = gf2.images(list(map(plan.place, split.warp))), plan.active_warps
            return [
                tile.at(view.bases_bytes, view.origin ^ firsts[warp ^ split.first_warp])
                if warp in active
                else 0
                for warp in range(copy.warps)
            ]

        key = id(memdesc), copy.warps, copy.warp_hint, copy.block_shape, copy.rows, view, is_planned
        return self._tiles.setdefault(key, Footprint(*view_span(memdesc, view), by_warp))


def is_switched_off(values: dict[SSAValue, Value]) -> bool:
    """Whether a copy's mask or predicate is off for all of it."""
    switches = [v for k, v in values.items() if isinstance(k.type, TensorType | TensorDescType)]
    return bool(switches) and all(each == 0 for each in switches)


def _buffers(pointer: Pointer | Cases | None) -> tuple[Operation, ...]:
    return (pointer.allocation,) if isinstance(pointer, Pointer) and pointer.allocation else ()
