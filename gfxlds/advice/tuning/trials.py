"""The price of a whole kernel under some choices, with its buffers where Triton would put them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

from xdsl.ir import Operation

from gfxlds.advice.tuning.buffer_classes import BufferClass
from gfxlds.advice.tuning.candidate_sets import CandidateSets
from gfxlds.advice.tuning.candidates import Candidate, Speed
from gfxlds.advice.tuning.dot_classes import CtaLayout, DotClass, Tiling
from gfxlds.advice.tuning.legality import is_legal_tiling
from gfxlds.advice.tuning.priced_plans import Price, PricedPlan, PricedPlans
from gfxlds.advice.tuning.scratch_uses import ScratchUses
from gfxlds.advice.tuning.search_space import SearchSpace, Transfer
from gfxlds.advice.tuning.tensor_layouts import TensorLayouts, Tilings
from gfxlds.analysis.ir.loops import Loop
from gfxlds.analysis.ir.points_to import frame_offset
from gfxlds.analysis.triton.frames.buffers import Frame, OwnedBuffer
from gfxlds.analysis.triton.frames.placement import place_frames, total_bytes
from gfxlds.layout.linear import LayoutError
from gfxlds.layout.memdesc import View

Sizes = Mapping[Operation, tuple[int, int]]
"""The bytes and the number of siblings of each buffer that a choice decides."""

_UNITS_PER_CANDIDATE_SET = 250
_UNITS_PER_SCRATCH_USE = 50


@dataclass(frozen=True, eq=False)
class Trial:
    tensors: TensorLayouts
    candidates: Mapping[BufferClass, Candidate]
    speed: Speed
    """Its cycles include the score's charge for the barriers of scratch."""
    errors: int
    """Diagnostics, misaligned transposed loads, and conversions on which Triton aborts."""
    lds_bytes: int
    loop_cycles: Counter[Loop | None]
    """Of each loop's first iteration."""
    worst_loop_cycles: Counter[Loop | None]
    """Of an iteration in which each access meets its slowest ring slot."""

    @cached_property
    def changed(self) -> list[Candidate]:
        return [each for each in self.candidates.values() if not each.retyping.is_original]

    @property
    def changes(self) -> int:
        return len(self.changed) + len(self.tensors.changed)

    @property
    def complexity(self) -> int:
        tilings = sum(2 + each.cta.is_swizzled for each in self.tensors.changed)
        return tilings + sum(each.complexity for each in self.changed)

    @cached_property
    def vgprs(self) -> int:
        """Estimated, and good only for the difference between two trials."""
        return self.tensors.vgprs + sum(each.address_vgprs for each in self.candidates.values())

    @cached_property
    def best_case_cycles(self) -> int:
        """If the allocator were kind."""
        own = (each.best_case.cycles for each in self.candidates.values())
        return self.tensors.best_case_cycles + sum(own)


@dataclass(frozen=True)
class BufferOffsets:
    """Where the buffers went, counted from the start of LDS."""

    bases_bytes: Mapping[Operation, tuple[int, ...]]
    lds_bytes: int


class KernelEvaluator:
    """The choices and their prices. No rule bears on these, so that all searches share them."""

    def __init__(self, space: SearchSpace, errors: Mapping[BufferClass, int]) -> None:
        """`errors` counts the diagnostics of each class that another layout might mend."""
        plans = PricedPlans(space.target)
        self.space = space
        self._scratch_uses = ScratchUses(space.target, space.kernel.executes_barriers)
        self._sets = {g: CandidateSets(space, g, plans, errors[g]) for g in space.buffer_classes}
        self._offsets: dict[object, BufferOffsets] = {}
        self._tilings: dict[tuple[DotClass, CtaLayout], Tiling | None] = {}
        self._tensors: dict[tuple[Tiling, ...], TensorLayouts] = {}
        self._trials: dict[object, Trial] = {}
        tensors = self.tensors({dots: dots.original for dots in space.dot_classes})
        self.original = self.trial(tensors, self.kept(tensors))

    @property
    def trials(self) -> int:
        return len(self._trials)

    @property
    def work(self) -> int:
        """What has gone into candidates and scratch so far, in the search's units."""
        sets = sum(map(len, self._sets.values()))
        return sets * _UNITS_PER_CANDIDATE_SET + len(self._scratch_uses) * _UNITS_PER_SCRATCH_USE

    def tiling(self, dots: DotClass, cta: CtaLayout) -> Tiling | None:
        """None if it is illegal."""
        if cta == dots.original.cta:
            return dots.original
        if (key := (dots, cta)) not in self._tilings:
            self._tilings[key] = None
            with suppress(LayoutError):
                if is_legal_tiling(tiling := dots.tiled(cta), self.space.target):
                    self._tilings[key] = tiling
        return self._tilings[key]

    def tensors(self, tilings: Tilings) -> TensorLayouts:
        if (key := tuple(tilings.values())) not in self._tensors:
            self._tensors[key] = TensorLayouts(self.space, tilings, self._scratch_uses)
        return self._tensors[key]

    def kept(self, tensors: TensorLayouts) -> dict[BufferClass, Candidate]:
        """Each class with the encoding that it has."""
        return {g: sets.original(tensors.layouts(g)) for g, sets in self._sets.items()}

    def offers(self, tensors: TensorLayouts, buffers: BufferClass) -> list[Candidate]:
        return self._sets[buffers].under(tensors.layouts(buffers))

    def trial(self, tensors: TensorLayouts, candidates: Mapping[BufferClass, Candidate]) -> Trial:
        if (key := (tensors, *candidates.values())) not in self._trials:
            self._trials[key] = self._priced(tensors, candidates)
        return self._trials[key]

    def _priced(self, tensors: TensorLayouts, candidates: Mapping[BufferClass, Candidate]) -> Trial:
        kernel, placed_at = self.space.kernel, self._place(_sizes(tensors, candidates))
        errors = sum(c.errors + self._misalignments(c, placed_at) for c in candidates.values())
        errors += sum(use.aborts_triton for use in tensors.scratch_uses.values())
        weighted = tensors.barrier_cycles
        first, worst = Counter[Loop | None](), Counter[Loop | None]()
        for op, rounds, prices in self._prices(tensors, candidates, placed_at):
            cycles = [rounds * price.cycles for price in prices]
            weighted += kernel.weighted_cycles(op, cycles)
            first[kernel.loop_of(op)] += cycles[0]
            worst[kernel.loop_of(op)] += max(cycles)
        speed = Speed.total(each.best_case for each in candidates.values())
        speed = speed._replace(cycles=weighted)
        return Trial(tensors, candidates, speed, errors, placed_at.lds_bytes, first, worst)

    def _prices(
        self,
        tensors: TensorLayouts,
        candidates: Mapping[BufferClass, Candidate],
        placed_at: BufferOffsets,
    ) -> Iterator[tuple[Operation, int, Sequence[Price]]]:
        """Each access, its rounds, and its price at each place that it may meet."""
        for candidate in candidates.values():
            for transfer, priced in candidate.plans:
                yield transfer.op, 1, _prices_of(transfer, priced, candidate, placed_at)
        for op, use in tensors.scratch_uses.items():
            base = placed_at.bases_bytes.get(op, (0,))[0]
            for priced, rounds, start_bytes in use.transfers:
                yield op, rounds, [priced.at(View((base + start_bytes,)))]

    def _misalignments(self, candidate: Candidate, placed_at: BufferOffsets) -> int:
        """Those that only a buffer's own `alignment` brings about."""
        return sum(
            not all(
                price.is_aligned for price in _prices_of(transfer, priced, candidate, placed_at)
            )
            for transfer, priced in candidate.plans
            if priced.plan.instruction.exchange or not candidate.retyping.is_original
        )

    def _place(self, sizes: Sizes) -> BufferOffsets:
        if (key := tuple(sizes.values())) not in self._offsets:
            placed = place_frames([_resized(frame, sizes) for frame in self.space.frames])
            within = {
                op: at
                for each in placed
                for owned, at in zip(each.frame.buffers, each.placement)
                for op in (owned.op, *owned.sharers)
            }
            starts = {op: frame_offset(op, lambda call: within.get(call, ())) for op in within}
            bases = {op: tuple(starts[op] + each for each in at) for op, at in within.items()}
            self._offsets[key] = BufferOffsets(bases, total_bytes(placed))
        return self._offsets[key]


def _prices_of(
    transfer: Transfer, priced: PricedPlan, candidate: Candidate, placed_at: BufferOffsets
) -> list[Price]:
    memdesc = candidate.retyping.memdesc(transfer.memdesc)
    prices: list[Price] = []
    for location, origin in zip(transfer.event.locations, transfer.origins):
        alloc, slot = location.allocation, location.slot or 0
        place = (memdesc.place_of(origin) or 0) if any(origin) else 0
        bases = placed_at.bases_bytes.get(alloc, ()) if alloc else ()
        if len(bases) == memdesc.partitions:
            prices.append(priced.at(View(bases, place).advanced(memdesc, slot)))
        else:  # dead code, or reinterpreted
            prices.append(priced.at_best(place))
    return prices


def _sizes(tensors: TensorLayouts, candidates: Mapping[BufferClass, Candidate]) -> Sizes:
    sizes = {op: (use.size_bytes, 1) for op, use in tensors.scratch_uses.items()}
    for buffers, candidate in candidates.items():
        for alloc in buffers.allocs:
            memdesc = candidate.retyping.memdesc(alloc.result)
            sizes[alloc] = (memdesc.buffer_bytes, memdesc.partitions)
    return sizes


def _resized(frame: Frame, sizes: Sizes) -> Frame:
    kept: list[OwnedBuffer] = []
    for owned in frame.buffers:
        old = owned.buffer
        size_bytes, siblings = sizes.get(owned.op, (old.size_bytes, old.siblings))
        if size_bytes or owned.callee:
            kept.append(
                replace(owned, buffer=replace(old, size_bytes=size_bytes, siblings=siblings))
            )
    return replace(frame, buffers=kept)
