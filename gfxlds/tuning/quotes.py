"""The instructions that Triton would give an access, priced wherever its buffer may land."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from gfxlds import scratch
from gfxlds.allocation.problem import align_up
from gfxlds.analysis import copies
from gfxlds.cost.model import price
from gfxlds.dialects import amdg, ttg
from gfxlds.layout.linear import LayoutError, LinearLayout
from gfxlds.layout.memdesc import MemDesc
from gfxlds.layout.view import View
from gfxlds.selection.access import Access
from gfxlds.selection.addressing import traffic_of
from gfxlds.selection.plan import Plan, Rejection
from gfxlds.selection.triton import select, select_plain
from gfxlds.target import Target
from gfxlds.transfer.lanes import AsyncCopy, plan_async
from gfxlds.transfer.repack import plan_repack
from gfxlds.tuning.kernel import Site


class Price(NamedTuple):
    cycles: int
    has_bank_conflict: bool
    is_aligned: bool


class Quote:
    def __init__(self, plan: Plan, target: Target) -> None:
        self.plan, self._target = plan, target
        self._slot_bytes = plan.access.byte_offset((1 << plan.access.offset_bits) - 1) + 8
        self._prices: dict[object, Price] = {}

    def at(self, view: View) -> Price:
        if (key := self._essence(view)) not in self._prices:
            cost = price(traffic_of(self.plan, view), self._target)
            has_conflict = cost.bank_cycles > cost.conflict_free_bank_cycles
            self._prices[key] = Price(cost.cycles, has_conflict, self.plan.is_aligned(view))
        return self._prices[key]

    def at_best(self, origin: int = 0) -> Price:
        """With each buffer at the start of a physical partition."""
        stride = align_up(self._slot_bytes, self._target.partition_bytes)
        return self.at(View(tuple(stride * k for k in range(self.plan.access.partitions)), origin))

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


class Quotes:
    """Plans each distinct access once."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self._quotes: dict[object, Quote] = {}

    def of_site(self, site: Site, registers: LinearLayout, memdesc: MemDesc) -> Quote:
        """Raises LayoutError if no instruction can make the access."""
        key = (type(site.op), site.contiguity, registers, memdesc)
        if key not in self._quotes:
            self._quotes[key] = Quote(self._plan(site, registers, memdesc), self.target)
        return self._quotes[key]

    def of_staging(self, staging: scratch.Staging) -> list[Quote]:
        store, load = (cvt.with_outs(cvt.outs[:1]) for cvt in (staging.store, staging.load))
        bits = staging.element_bits
        accesses = (Access("store", store, bits), Access("load", load, bits))
        return [Quote(select_plain(access, self.target), self.target) for access in accesses]

    def _plan(self, site: Site, registers: LinearLayout, memdesc: MemDesc) -> Plan:
        if isinstance(site.op, copies.AsyncOp):
            return plan_async(async_copy_of(site, memdesc), self.target).plan
        if isinstance(site.op, amdg.LocalLoadPackedTransposedOp):
            if isinstance(plan := plan_repack(registers, memdesc, self.target), Rejection):
                raise LayoutError(plan.reason)
            return plan
        direction = "load" if isinstance(site.op, ttg.LocalLoadOp) else "store"
        return select(Access.between(direction, registers, memdesc), self.target)


def async_copy_of(site: Site, memdesc: MemDesc) -> AsyncCopy:
    assert isinstance(site.op, copies.AsyncOp)
    return replace(copies.async_copy(site.op), memdesc=memdesc, contiguity=site.contiguity)
