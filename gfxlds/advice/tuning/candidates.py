"""One encoding for a class of buffers, judged as if the allocator were kind.

Where the buffers really lie is for `trials`.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from gfxlds.advice.tuning.arrangement import Arrangement
from gfxlds.advice.tuning.banking import Pattern
from gfxlds.advice.tuning.buffer_classes import BufferClass, Retyping
from gfxlds.advice.tuning.legality import is_legal_retyping
from gfxlds.advice.tuning.priced_plans import Price, PricedPlan, PricedPlans
from gfxlds.advice.tuning.search_space import SearchSpace, Transfer
from gfxlds.layout.linear import LayoutError, LinearLayout
from gfxlds.layout.shared import Padded, Partitioned, SharedEncoding, Swizzled
from gfxlds.planning.transfer.finding import first_error
from gfxlds.planning.transfer.tdm import plan_tdm
from gfxlds.planning.transfer.tdm_checks import tdm_problems
from gfxlds.target import Instruction

Layouts = tuple[LinearLayout, ...]
"""The register layout at each of a class's transfers."""


class Speed(NamedTuple):
    """Totals over one program, most important first. Lower is better."""

    cycles: int = 0
    tdm_instructions: int = 0
    cache_lines: int = 0
    """Those that TDM touches, wholly or in part."""

    @staticmethod
    def total(speeds: Iterable[Speed]) -> Speed:
        return Speed(*map(sum, zip(*speeds)))

    def swapped(self, old: Speed, new: Speed) -> Speed:
        return Speed(*(total - out + into for total, out, into in zip(self, old, new)))


@dataclass(frozen=True, eq=False)
class Candidate:
    retyping: Retyping
    plans: Sequence[tuple[Transfer, PricedPlan]]
    prices: Sequence[Price]
    best_case: Speed
    errors: int = 0
    """Those that the kernel has with it. Only the original encoding can have any."""

    @property
    def has_bank_conflict(self) -> bool:
        return any(price.has_bank_conflict for price in self.prices)

    @cached_property
    def size_bytes(self) -> int:
        memdescs = (self.retyping.memdesc(alloc.result) for alloc in self.retyping.buffers.allocs)
        return sum(memdesc.buffer_bytes * memdesc.partitions for memdesc in memdescs)

    @cached_property
    def complexity(self) -> int:
        """How hard the change is to read: none, a usual layout, or bases written out."""
        if self.retyping.is_original:
            return 0
        encoding = self.retyping.root.encoding
        piece = encoding.piece if isinstance(encoding, Partitioned) else encoding
        is_usual = isinstance(piece, Swizzled) or (isinstance(piece, Padded) and piece.is_in_order)
        return 2 if is_usual else 3

    def dominates(self, other: Candidate) -> bool:
        return (
            self.errors <= other.errors
            and self.best_case <= other.best_case
            and self.size_bytes <= other.size_bytes
            and self.retyping.root.partitions <= other.retyping.root.partitions
        )


class CandidateEvaluator:
    """Turns arrangements of one class into candidates, and keeps what it can reuse."""

    def __init__(self, space: SearchSpace, buffers: BufferClass, plans: PricedPlans) -> None:
        self._space, self._buffers, self._plans = space, buffers, plans
        self._retypings: dict[SharedEncoding, Retyping] = {}
        self._tdm_speeds: dict[Retyping, Speed | None] = {}

    def original(self, layouts: Layouts, errors: int) -> Candidate:
        """`errors` leaves out the misaligned transposed loads, which depend on the layouts."""
        retyping, plans = Retyping(self._buffers, {}), list[tuple[Transfer, PricedPlan]]()
        for transfer, layout in zip(self._space.transfers[self._buffers], layouts):
            try:
                plans.append((transfer, self._plan_of(transfer, layout, retyping)))
            except LayoutError:
                errors += 1
        candidate = self._candidate(retyping, plans, self._tdm_speed(retyping))
        misaligned = (q for (_, q), price in zip(plans, candidate.prices) if not price.is_aligned)
        errors += sum(priced.plan.instruction.exchange is not None for priced in misaligned)
        return replace(candidate, errors=errors)

    def candidate(self, arrangement: Arrangement, layouts: Layouts) -> Candidate | None:
        """None if it is illegal, or misaligns any access."""
        try:
            retyping = self._retyping(arrangement)
            if retyping not in self._tdm_speeds:
                is_legal = is_legal_retyping(self._space, retyping, self._plans.target)
                self._tdm_speeds[retyping] = self._tdm_speed(retyping) if is_legal else None
            if (speed := self._tdm_speeds[retyping]) is None:
                return None
            candidate = self._candidate(retyping, self._plans_of(retyping, layouts), speed)
        except LayoutError:
            return None
        return candidate if all(price.is_aligned for price in candidate.prices) else None

    def patterns(self, arrangement: Arrangement, layouts: Layouts) -> list[Pattern] | None:
        """Even of one that is illegal as it stands, since a pad may change that."""
        try:
            plans = self._plans_of(self._retyping(arrangement), layouts)
        except LayoutError:
            return None
        weights = Counter[PricedPlan]()
        for transfer, priced in plans:
            weights[priced] += self._space.kernel.executions(transfer.op) * priced.plan.count
        return [Pattern(priced.plan, weight) for priced, weight in weights.items()]

    def instruction(
        self, arrangement: Arrangement, layouts: Layouts, index: int
    ) -> Instruction | None:
        """What one of the transfers would use."""
        transfer = self._space.transfers[self._buffers][index]
        try:
            return self._plan_of(
                transfer, layouts[index], self._retyping(arrangement)
            ).plan.instruction
        except LayoutError:
            return None

    def _retyping(self, arrangement: Arrangement) -> Retyping:
        if (encoding := arrangement.encoding()) not in self._retypings:
            self._retypings[encoding] = self._buffers.laid_out(encoding)
        return self._retypings[encoding]

    def _plans_of(self, retyping: Retyping, layouts: Layouts) -> list[tuple[Transfer, PricedPlan]]:
        transfers = self._space.transfers[self._buffers]
        return [
            (transfer, self._plan_of(transfer, layout, retyping))
            for transfer, layout in zip(transfers, layouts)
        ]

    def _plan_of(self, transfer: Transfer, layout: LinearLayout, retyping: Retyping) -> PricedPlan:
        return self._plans.of_transfer(transfer, layout, retyping.memdesc(transfer.memdesc))

    def _candidate(
        self, retyping: Retyping, plans: list[tuple[Transfer, PricedPlan]], tdm: Speed
    ) -> Candidate:
        prices = [
            priced.at_best(retyping.memdesc(transfer.memdesc).place_of(transfer.origins[0]) or 0)
            for transfer, priced in plans
        ]
        weights = (self._space.kernel.executions(transfer.op) for transfer, _ in plans)
        cycles = sum(weight * price.cycles for weight, price in zip(weights, prices))
        return Candidate(retyping, plans, prices, tdm._replace(cycles=cycles))

    def _tdm_speed(self, retyping: Retyping) -> Speed:
        speeds: list[Speed] = []
        for op, member in self._buffers.tdm:
            copy = replace(member.copy, memdesc=retyping.memdesc(member.memdesc))
            if not (retyping.is_original and first_error(tdm_problems(copy))):
                plan, times = plan_tdm(copy), self._space.kernel.executions(op)
                line_bytes = min(plan.row_bytes, self._plans.target.cache_line_bytes)
                speeds.append(Speed(0, times * plan.count, times * plan.moved_bytes // line_bytes))
        return Speed.total(speeds)
