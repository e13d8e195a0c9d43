"""Caches of Triton's instruction choices and their LDS cycles, for the tuner's search.

They cover accesses to buffers, and ops that use scratch.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from msgspec import Struct

from gfxlds import scratch
from gfxlds.advice.tuning.search_space import TensorTransfer
from gfxlds.analysis.triton import copies
from gfxlds.analysis.triton.events import scratch_plan, triton_plan
from gfxlds.cost.model import price
from gfxlds.dialects import tt, ttg
from gfxlds.dialects.types import element_bits
from gfxlds.layout.linear import LayoutError, LinearLayout
from gfxlds.layout.memdesc import MemDesc, View
from gfxlds.scratch import ScratchSteps, conversion_traffic, reduction_traffic
from gfxlds.selection.addressing import is_misaddressed, split_addresses, traffic_of
from gfxlds.selection.plan import Plan
from gfxlds.support.structs import replace
from gfxlds.target import Target
from gfxlds.transfer.async_copy import AsyncCopy


class PlanPrice(NamedTuple):
    cycles: int
    bank_cycles: int
    has_bank_conflict: bool
    is_aligned: bool


class PricedPlan:
    """The instructions of one access, with a cache of their cycles by buffer address."""

    def __init__(self, plan: Plan, target: Target) -> None:
        self.plan, self._target = plan, target
        self._slot_bytes = plan.access.byte_offset((1 << plan.access.offset_bits) - 1) + 8
        self._prices: dict[object, PlanPrice] = {}

    @cached_property
    def address_vgprs(self) -> int:
        return len(split_addresses(self.plan).registers)

    def at(self, view: View) -> PlanPrice:
        if (key := self._cache_key(view)) not in self._prices:
            cost = price(traffic_of(self.plan, view), self._target)
            has_conflict = cost.bank_cycles > cost.conflict_free_bank_cycles
            is_aligned = self.plan.is_aligned(view)
            self._prices[key] = PlanPrice(cost.cycles, cost.bank_cycles, has_conflict, is_aligned)
        return self._prices[key]

    def at_best(self, origin: int = 0) -> PlanPrice:
        """Return the access's cost, assuming that each buffer starts on a partition boundary.

        `origin` is where the accessed subslice starts in its buffer.
        """
        count, size = self.plan.access.partitions, self._target.partition_bytes
        return self.at(View.apart(count, self._slot_bytes, size).sliced(origin))

    def _cache_key(self, view: View) -> object:
        """Return a key that is equal for buffer addresses at which the access costs the same.

        For a buffer that lies within one partition, only the partition and the bank at which it
        starts matter.
        """
        size, row = self._target.partition_bytes, self._target.port_bytes_per_cycle
        first = view.bases_bytes[0]
        shift = first - first % self.plan.instruction.bytes
        return view.origin, *(
            (base // size - first // size, base % size)
            if base % size + self._slot_bytes > size
            else (base // size - first // size, (base - shift) % row, None)
            for base in view.bases_bytes
        )


class PricedPlans:
    def __init__(self, target: Target, transposed_loads: bool = True) -> None:
        self.target, self._transposed_loads = target, transposed_loads
        self._plans: dict[object, PricedPlan] = {}

    def of_transfer(
        self, transfer: TensorTransfer, registers: LinearLayout, memdesc: MemDesc
    ) -> PricedPlan:
        """Return a transfer's plan under these layouts.

        Raises LayoutError if no instruction fits, or if Triton would compute wrong addresses.
        """
        event = transfer.event
        key = (
            event.mechanism,
            event.direction,
            registers,
            memdesc,
            self.target,
            transfer.contiguity,
        )
        if key not in self._plans:
            plan = triton_plan(*key, self._transposed_loads)
            if is_misaddressed(plan, self.target):
                raise LayoutError("Triton would compute wrong addresses")
            self._plans[key] = PricedPlan(plan, self.target)
        return self._plans[key]


def async_copy_of(transfer: TensorTransfer, memdesc: MemDesc) -> AsyncCopy:
    return replace(copies.async_copy(transfer.op), memdesc=memdesc, contiguity=transfer.contiguity)


ScratchUser = ttg.ConvertLayoutOp | tt.ReduceOp


class ScratchTransfer(NamedTuple):
    priced: PricedPlan
    rounds: int
    start_bytes: int


class ScratchUse(Struct, frozen=True):
    """What a conversion or a reduction does in LDS under some register layouts."""

    size_bytes: int = 0
    transfers: Sequence[ScratchTransfer] = ()
    barriers: int = 0
    """The barriers inside the op, plus the one that Triton nearly always adds before it."""
    aborts_triton: bool = False


class ScratchUses:
    def __init__(self, target: Target, has_barriers: bool) -> None:
        self._target, self._has_barriers = target, has_barriers
        self._scratch_uses: dict[object, ScratchUse] = {}

    def __len__(self) -> int:
        return len(self._scratch_uses)

    def of(self, op: ScratchUser, layouts: Sequence[LinearLayout]) -> ScratchUse:
        """Return the scratch size, LDS traffic and barriers of a conversion or reduction.

        `layouts` holds the layout of the op's operand and, for a conversion, that of its result.
        """
        widths = tuple(element_bits(operand.type) for operand in op.operands)
        how = op.axis.value.data if isinstance(op, tt.ReduceOp) else op.force_warp_shuffle
        if (key := (how, widths, *layouts)) not in self._scratch_uses:
            try:
                self._scratch_uses[key] = self._plan(op, layouts, widths)
            except LayoutError:
                self._scratch_uses[key] = ScratchUse(aborts_triton=True)
        return self._scratch_uses[key]

    def _plan(
        self, op: ScratchUser, layouts: Sequence[LinearLayout], widths: Sequence[int]
    ) -> ScratchUse:
        target = self._target
        if isinstance(op, tt.ReduceOp):
            question = layouts[0], op.axis.value.data, widths, target
            size_bytes = scratch.reduction_bytes(*question)
            return self._use(size_bytes, reduction_traffic(*question) if size_bytes else ())
        is_forced = op.force_warp_shuffle is not None
        conversion = scratch.plan_conversion(layouts[0], layouts[1], widths[0], target, is_forced)
        steps = conversion_traffic(conversion.staging) if conversion.staging else ()
        return self._use(conversion.scratch_bytes, steps, conversion.triton_abort is not None)

    def _use(self, size_bytes: int, steps: ScratchSteps, aborts_triton: bool = False) -> ScratchUse:
        transfers = [
            ScratchTransfer(PricedPlan(plan, self._target), rounds, step.start_bytes)
            for step, rounds in Counter(steps).items()
            if step and step.access
            for plan in [scratch_plan(step.access, step.is_vectorised, self._target)]
        ]
        barriers = steps.count(None) + 1 if steps and self._has_barriers else 0
        return ScratchUse(size_bytes, transfers, barriers, aborts_triton)
