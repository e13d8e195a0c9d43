"""One encoding for a class of buffers, judged as if the allocator were kind.

Where the buffers really lie is for `trials`.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from operator import lt
from typing import NamedTuple

from gfxlds.advice.tuning.arrangement import Arrangement
from gfxlds.advice.tuning.banking import Pattern
from gfxlds.advice.tuning.buffer_classes import BufferClass, Retyping
from gfxlds.advice.tuning.legality import is_legal_retyping
from gfxlds.advice.tuning.pointers import following_pointers
from gfxlds.advice.tuning.priced_plans import Price, PricedPlan, PricedPlans
from gfxlds.advice.tuning.search_space import SearchSpace, Transfer
from gfxlds.layout.linear import LayoutError, LinearLayout
from gfxlds.layout.shared import Padded, Partitioned, SharedEncoding, Swizzled
from gfxlds.target import Instruction
from gfxlds.transfer import first_error
from gfxlds.transfer.direct import trades_pointers
from gfxlds.transfer.tdm import plan_tdm
from gfxlds.transfer.tdm_checks import tdm_problems

Layouts = tuple[LinearLayout, ...]
"""The register layout at each of a class's transfers."""


FEW_VGPRS = 8
"""LLVM's count moves by as many with any change, so that fewer tell no two layouts apart."""


class Speed(NamedTuple):
    """Totals over one program, most important first. Lower is better."""

    cycles: int = 0
    copy_instructions: int = 0
    """TDM's, and the trades of pointers that a swizzle adds to direct-to-LDS loads."""
    cache_lines: int = 0
    """Those that TDM touches, wholly or in part."""

    @staticmethod
    def total(speeds: Iterable[Speed]) -> Speed:
        return Speed(*map(sum, zip(*speeds)))


class _Copies(NamedTuple):
    speed: Speed
    row_bytes: tuple[int, ...]
    """Of each TDM copy, up to a cache line."""


@dataclass(frozen=True, eq=False)
class Candidate:
    retyping: Retyping
    plans: Sequence[tuple[Transfer, PricedPlan]]
    prices: Sequence[Price]
    best_case: Speed
    address_vgprs: int
    """Those of the accesses in loops, which LLVM keeps live."""
    cuts_rows: bool
    """Whether some TDM copy's rows get shorter, and are below a cache line."""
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
            and self.address_vgprs <= other.address_vgprs + FEW_VGPRS
            and self.cuts_rows <= other.cuts_rows
            and self.retyping.root.partitions <= other.retyping.root.partitions
        )


class CandidateEvaluator:
    """Turns arrangements of one class into candidates, and keeps what it can reuse."""

    def __init__(self, space: SearchSpace, buffers: BufferClass, plans: PricedPlans) -> None:
        self._space, self._buffers, self._plans = space, buffers, plans
        self._retypings: dict[SharedEncoding, Retyping] = {}
        self._copies: dict[Retyping, _Copies | None] = {}
        self._original_copies = self._copies_of(Retyping(buffers, {}))

    def original(self, layouts: Layouts, errors: int) -> Candidate:
        """`errors` leaves out the misaligned transposed loads, which depend on the layouts."""
        retyping, plans = Retyping(self._buffers, {}), list[tuple[Transfer, PricedPlan]]()
        for transfer, layout in zip(self._space.transfers[self._buffers], layouts):
            try:
                plans.append((transfer, self._plan_of(transfer, layout, retyping)))
            except LayoutError:
                errors += 1
        candidate = self._candidate(retyping, plans, self._original_copies)
        misaligned = (q for (_, q), price in zip(plans, candidate.prices) if not price.is_aligned)
        errors += sum(priced.plan.instruction.exchange is not None for priced in misaligned)
        return replace(candidate, errors=errors)

    def candidate(self, arrangement: Arrangement, layouts: Layouts) -> Candidate | None:
        """None if it is illegal, or misaligns any access."""
        try:
            retyping = self._retyping(arrangement)
            if retyping not in self._copies:
                retyping.pointers = following_pointers(self._space, retyping)
                is_legal = is_legal_retyping(self._space, retyping, self._plans.target)
                self._copies[retyping] = self._copies_of(retyping) if is_legal else None
            if (copies := self._copies[retyping]) is None:
                return None
            candidate = self._candidate(retyping, self._plans_of(retyping, layouts), copies)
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
        return [Pattern.of(priced.plan, weight) for priced, weight in weights.items()]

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
        self, retyping: Retyping, plans: list[tuple[Transfer, PricedPlan]], copies: _Copies
    ) -> Candidate:
        prices = [
            priced.at_best(retyping.memdesc(transfer.memdesc).place_of(transfer.origins[0]) or 0)
            for transfer, priced in plans
        ]
        weights = (self._space.kernel.executions(transfer.op) for transfer, _ in plans)
        cycles = sum(weight * price.cycles for weight, price in zip(weights, prices))
        looped = (priced for each, priced in plans if self._space.kernel.loop_of(each.op))
        vgprs = sum(priced.address_vgprs for priced in looped)
        cuts_rows = any(map(lt, copies.row_bytes, self._original_copies.row_bytes))
        speed = copies.speed._replace(cycles=cycles)
        return Candidate(retyping, plans, prices, speed, vgprs, cuts_rows)

    def _copies_of(self, retyping: Retyping) -> _Copies:
        speeds, rows = list[Speed](), list[int]()
        for op, member in self._buffers.tdm:
            copy = replace(member.copy, memdesc=retyping.memdesc(member.memdesc))
            if retyping.is_original and first_error(tdm_problems(copy)):
                rows.append(0)
                continue
            plan, times = plan_tdm(copy), self._space.kernel.executions(op)
            rows.append(min(plan.row_bytes, self._plans.target.cache_line_bytes))
            speeds.append(Speed(0, times * plan.count, times * plan.moved_bytes // rows[-1]))
        for transfer in self._space.direct_loads[self._buffers]:
            if trades_pointers(retyping.memdesc(transfer.memdesc)):
                speeds.append(Speed(0, self._space.kernel.executions(transfer.op)))
        return _Copies(Speed.total(speeds), tuple(rows))
