"""For one class of buffers and given register layouts, the encodings that may win.

Each order is tried whole and under each cut, then freed of bank conflicts by a swizzle or by pads.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from gfxlds.advice.tuning.arrangement import Arrangement, Cut
from gfxlds.advice.tuning.banking import Pattern, conflict_free_shifts, ranked_pads
from gfxlds.advice.tuning.buffer_classes import BufferClass
from gfxlds.advice.tuning.candidates import FEW_VGPRS, Candidate, CandidateEvaluator, Layouts, Speed
from gfxlds.advice.tuning.direct_candidates import direct_arrangements
from gfxlds.advice.tuning.pointers import direct_load
from gfxlds.advice.tuning.priced_plans import PricedPlans
from gfxlds.advice.tuning.search_space import SearchSpace
from gfxlds.advice.tuning.shared_candidates import Holding, Steps
from gfxlds.layout import gf2, tiling
from gfxlds.layout.linear import Basis, LayoutError
from gfxlds.layout.shared import Partitioned
from gfxlds.target import Instruction
from gfxlds.transfer.tdm import INTERVAL_BYTES

_ORDERS_KEPT = 2
"""For each cut, by their instructions. The second serves where the first keeps a conflict."""
_MAX_PAD_RULES = 3


class CandidateSets:
    def __init__(
        self, space: SearchSpace, buffers: BufferClass, plans: PricedPlans, errors: int
    ) -> None:
        self._buffers, self._transfers, self._errors = buffers, space.transfers[buffers], errors
        self._evaluator, self._target = CandidateEvaluator(space, buffers, plans), plans.target
        self._sets: dict[Layouts, list[Candidate]] = {}
        self._originals: dict[Layouts, Candidate] = {}
        self._direct_loads = [direct_load(space, each) for each in space.direct_loads[buffers]]
        self._steps = Steps(buffers, self._target)
        # Under triton.jit nothing can tell the launcher of another padding.
        self._keeps_padding = buffers.has_host_descriptor and not space.is_gluon

    def __len__(self) -> int:
        """How many have been drawn up."""
        return len(self._sets)

    def original(self, layouts: Layouts) -> Candidate:
        if layouts not in self._originals:
            self._originals[layouts] = self._evaluator.original(layouts, self._errors)
        return self._originals[layouts]

    def under(self, layouts: Layouts) -> list[Candidate]:
        """The original encoding, then the others that nothing dominates, fastest first."""
        if layouts not in self._sets:
            candidates = self._sets[layouts] = [self.original(layouts)]
            try:
                found = [] if self._buffers.why_fixed else self._candidates(layouts)
            except LayoutError:  # some access is impossible under any layout
                found = []
            for candidate in sorted(found, key=_by_merit):
                if not any(other.dominates(candidate) for other in candidates):
                    candidates.append(candidate)
        return self._sets[layouts]

    def with_instruction(self, layouts: Layouts, index: int, goal: Instruction) -> list[Candidate]:
        """Those that give one of the transfers this instruction, the best first.

        No tensor's layout need change with them: so they keep the buffer's partitions too.
        """
        encoding, cut = self._buffers.memdesc.encoding, None
        if isinstance(encoding, Partitioned):
            size = encoding.piece_shape(self._buffers.memdesc.tile_shape)[encoding.dim]
            cut = Cut(
                encoding.dim,
                size // tiling.extents(encoding.cga, encoding.rank)[encoding.dim],
                encoding.partitions,
            )
        plain = [replace(each, cut=cut) for each in self._whole(layouts)]
        plain = [a for a in plain if self._evaluator.instruction(a, layouts, index) == goal]
        found = (
            c for c in self._refined(plain, layouts) if c.plans[index][1].plan.instruction == goal
        )
        return sorted((each for each in found if not each.retyping.pointers), key=_by_merit)

    def _holdings(self, layouts: Layouts) -> list[Holding]:
        return list(dict.fromkeys(map(self._steps.holding, self._transfers, layouts)))

    def _whole(self, layouts: Layouts) -> list[Arrangement]:
        """One for each order that is worth a look."""
        memdesc, steps = self._buffers.memdesc, self._steps
        if not steps.row_major:  # one element has one layout
            return []
        if self._buffers.fixes_order:
            orders = [memdesc.layout.bases("offset")]
        elif self._direct_loads:  # its rows are those of global memory
            orders = [steps.by_dimensions(memdesc.encoding.order)]
        else:
            orders = steps.orders(self._holdings(layouts))
        padding = memdesc.padding if self._keeps_padding else ()
        return [Arrangement(order, steps.block, None, padding) for order in orders]

    def _candidates(self, layouts: Layouts) -> list[Candidate]:
        buffers, steps, whole = self._buffers, self._steps, self._whole(layouts)
        found = list(self._refined(whole, layouts))
        if buffers.fixes_order or self._direct_loads or not whole:
            return found
        if not buffers.tdm and all(candidate.has_bank_conflict for candidate in found):
            found += self._refined(list(self._narrowed(whole, layouts)), layouts)
        if self._target.partitions == 1:
            return found
        partings = steps.partings(self._holdings(layouts))
        if not buffers.refuses_partitions:
            cuts = list(steps.cuts(partings))
            if buffers.tdm and all(candidate.has_bank_conflict for candidate in found):
                cuts += [cut for cut in steps.narrowing_cuts(whole[0].order) if cut not in cuts]
            for cut in cuts:
                found += self._refined([replace(each, cut=cut) for each in whole], layouts)
        elif not buffers.tdm and buffers.memdesc.slots == 1:
            for parting in partings:
                found += self._refined([self._with_gap(each, parting) for each in whole], layouts)
        return found

    def _narrowed(self, whole: Sequence[Arrangement], layouts: Layouts) -> Iterator[Arrangement]:
        """With half the widest run, a swizzle has one more bit of the banks to work with."""
        for each in whole:
            runs = [p.run_elements for p in self._evaluator.patterns(each, layouts) or ()]
            if (bits := gf2.log2(max(runs, default=1))) > 0:
                last = each.order[bits - 1]
                yield replace(each, order=(*(step for step in each.order if step != last), last))

    def _with_gap(self, whole: Arrangement, parting: Basis) -> Arrangement:
        """Where partitions are refused, a pad as large as one parts the halves at the same cost.

        In a ring it would follow every half slot, so only a lone tile gets it.
        """
        order = (*(step for step in whole.order if step != parting), parting)
        gap = self._target.partition_bytes // self._buffers.memdesc.element_bytes
        return replace(whole, order=order, padding=((1 << len(order) - 1, gap),))

    def _refined(self, plain: Sequence[Arrangement], layouts: Layouts) -> Iterator[Candidate]:
        """The arrangements with the fewest instructions, as they are and freed of conflicts."""
        planned = [(a, p) for a in plain if (p := self._evaluator.patterns(a, layouts)) is not None]
        planned.sort(key=lambda pair: sum(pattern.least_cycles for pattern in pair[1]))
        most_vgprs = self.original(layouts).address_vgprs + FEW_VGPRS
        for arrangement, patterns in planned[:_ORDERS_KEPT]:
            for candidate in self._variants(arrangement, patterns, layouts):
                yield candidate
                # A swizzle takes registers or trades pointers, a pad takes LDS: the rules choose.
                is_lean = candidate.retyping.root.padding or (
                    candidate.address_vgprs <= most_vgprs and not self._direct_loads
                )
                if is_lean and not candidate.has_bank_conflict:
                    return

    def _variants(
        self, plain: Arrangement, patterns: list[Pattern], layouts: Layouts
    ) -> Iterator[Candidate]:
        """Those that take the least LDS come first."""
        if candidate := self._evaluator.candidate(plain, layouts):
            yield candidate
        if not patterns or self._keeps_padding:
            return
        if self._direct_loads:
            found = direct_arrangements(plain, patterns, self._direct_loads[0].run, self._target)
            yield from filter(None, (self._evaluator.candidate(each, layouts) for each in found))
            return
        if not (self._buffers.tdm or self._buffers.fixes_order or plain.padding):
            sliced = gf2.support(pattern.plan.access.origin_mask for pattern in patterns)
            shifts = conflict_free_shifts(patterns, len(plain.piece_order), sliced, self._target)
            if candidate := self._evaluator.candidate(replace(plain, shifts=shifts), layouts):
                yield candidate
        yield from self._padded(plain, patterns, layouts)

    def _padded(
        self, plain: Arrangement, patterns: list[Pattern], layouts: Layouts
    ) -> Iterator[Candidate]:
        """Each pad that does better than all smaller ones; then, but for TDM, one more on top."""
        size = self._buffers.memdesc.element_bytes
        given = tuple((interval * size, pad * size) for interval, pad in plain.padding)
        intervals = [size * each for each in gf2.units(len(plain.order))]
        intervals = [each for each in intervals if not self._buffers.tdm or each in INTERVAL_BYTES]
        best, least_cycles = None, None
        for (interval, pad), cycles in ranked_pads(patterns, intervals, given, self._target):
            padding = sorted([*plain.padding, (interval // size, pad // size)])
            padded = replace(plain, padding=tuple(padding))
            is_better = least_cycles is None or cycles < least_cycles
            if is_better and (candidate := self._evaluator.candidate(padded, layouts)):
                best, least_cycles = padded, cycles
                yield candidate
        if best and not self._buffers.tdm and len(best.padding) < _MAX_PAD_RULES:
            yield from self._padded(best, patterns, layouts)


def _by_merit(candidate: Candidate) -> tuple[Speed, int, int]:
    return candidate.best_case, candidate.size_bytes, candidate.complexity
