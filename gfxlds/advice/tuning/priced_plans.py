"""The instructions that Triton would give an access, priced wherever its buffer may land."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from gfxlds.advice.tuning.search_space import Transfer
from gfxlds.analysis.triton import copies
from gfxlds.analysis.triton.plans import triton_plan
from gfxlds.cost.model import price
from gfxlds.layout.linear import LinearLayout
from gfxlds.layout.memdesc import MemDesc, View
from gfxlds.selection.addressing import split_addresses, traffic_of
from gfxlds.selection.plan import Plan
from gfxlds.target import Target
from gfxlds.transfer.async_copy import AsyncCopy


class Price(NamedTuple):
    cycles: int
    has_bank_conflict: bool
    is_aligned: bool


class PricedPlan:
    def __init__(self, plan: Plan, target: Target) -> None:
        self.plan, self._target = plan, target
        self._slot_bytes = plan.access.byte_offset((1 << plan.access.offset_bits) - 1) + 8
        self._prices: dict[object, Price] = {}

    @cached_property
    def address_vgprs(self) -> int:
        return len(split_addresses(self.plan).registers)

    def at(self, view: View) -> Price:
        if (key := self._essence(view)) not in self._prices:
            cost = price(traffic_of(self.plan, view), self._target)
            has_conflict = cost.bank_cycles > cost.conflict_free_bank_cycles
            self._prices[key] = Price(cost.cycles, has_conflict, self.plan.is_aligned(view))
        return self._prices[key]

    def at_best(self, origin: int = 0) -> Price:
        """With each buffer at the start of a physical partition."""
        count, size = self.plan.access.partitions, self._target.partition_bytes
        return self.at(View.apart(count, self._slot_bytes, size).sliced(origin))

    def _essence(self, view: View) -> object:
        """All that a price depends on. Within one partition, only a base's bank matters."""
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
    """Plans each distinct access once."""

    def __init__(self, target: Target, transposed_loads: bool = True) -> None:
        self.target, self._transposed_loads = target, transposed_loads
        self._plans: dict[object, PricedPlan] = {}

    def of_transfer(
        self, transfer: Transfer, registers: LinearLayout, memdesc: MemDesc
    ) -> PricedPlan:
        """Raises LayoutError if no instruction can make it."""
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
            self._plans[key] = PricedPlan(triton_plan(*key, self._transposed_loads), self.target)
        return self._plans[key]


def async_copy_of(transfer: Transfer, memdesc: MemDesc) -> AsyncCopy:
    return replace(copies.async_copy(transfer.op), memdesc=memdesc, contiguity=transfer.contiguity)
