"""The price of a whole kernel under some choices, with its buffers where Triton would put them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from gfxlds.advice.tuning.buffer_classes import BufferClass
from gfxlds.advice.tuning.candidates import Candidate, Layouts, Speed
from gfxlds.advice.tuning.dot_classes import DotClass, Tiling
from gfxlds.advice.tuning.priced_plans import Price, PricedPlan, PricedPlans
from gfxlds.advice.tuning.scratch_uses import ScratchUse, ScratchUser, ScratchUses
from gfxlds.advice.tuning.search_space import SearchSpace, Transfer
from gfxlds.analysis.frames.buffers import Frame, OwnedBuffer
from gfxlds.analysis.frames.placement import place_frames, total_bytes
from gfxlds.analysis.kernel import hottest
from gfxlds.analysis.loops import Loop
from gfxlds.analysis.points_to import frame_offset
from gfxlds.dialects import tt
from gfxlds.dialects.common import tensor_layout
from gfxlds.layout.linear import LinearLayout
from gfxlds.layout.view import View
from gfxlds.planning.allocation.problem import align_up

Sizes = Mapping[Operation, tuple[int, int]]
"""The bytes and the number of siblings of each buffer that a choice decides."""


class Score(NamedTuple):
    """Most important first. Lower is better."""

    excess_bytes: int
    errors: int
    """Diagnostics, misaligned transposed loads, and conversions on which Triton aborts."""
    slower_hot_loop: bool
    speed: Speed
    lds_blocks: int
    """What the hardware allocates. Fewer bytes within a block are not worth a change."""
    complexity: int
    lds_bytes: int

    @property
    def is_sound(self) -> bool:
        return not (self.excess_bytes or self.errors or self.slower_hot_loop)


class Registers:
    """A ctaLayout for each class of dots, and so a layout for each tensor."""

    def __init__(
        self, space: SearchSpace, tilings: Mapping[DotClass, Tiling], scratch_uses: ScratchUses
    ) -> None:
        self._space, self.tilings = space, tilings
        self.scratch_uses: dict[Operation, ScratchUse] = {
            op: scratch_uses.of(op, [self.layout(value) for value in _ends(op)])
            for op in space.scratch_users
        }
        charges = {op: scratch_uses.surcharge(op, use) for op, use in self.scratch_uses.items()}
        self.surcharges = {op: cycles for op, cycles in charges.items() if cycles}

    def layout(self, tensor: SSAValue) -> LinearLayout:
        return layout_under(self._space, self.tilings, tensor)

    def layouts(self, buffers: BufferClass) -> Layouts:
        return tuple(self.layout(transfer.tensor) for transfer in self._space.transfers[buffers])

    def best_case(self) -> Speed:
        """The share of conversions and reductions."""
        cycles = sum(
            self._space.kernel.executions(op) * use.rounds * priced.at_best().cycles
            for op, use in self.scratch_uses.items()
            for priced in use.plans
        )
        charged = (self._space.kernel.executions(op) * each for op, each in self.surcharges.items())
        return Speed(cycles + sum(charged))

    @property
    def complexity(self) -> int:
        return sum(2 + t.cta.is_swizzled for t in self.tilings.values() if not t.is_original)


@dataclass(frozen=True)
class Trial:
    registers: Registers
    candidates: Mapping[BufferClass, Candidate]
    score: Score
    hot_loop_cycles: int

    @property
    def best_case(self) -> Speed:
        """Its speed if the allocator were kind."""
        return Speed.total(
            [self.registers.best_case(), *(o.best_case for o in self.candidates.values())]
        )


@dataclass(frozen=True)
class BufferOffsets:
    """Where the buffers went, counted from the start of LDS."""

    bases_bytes: Mapping[Operation, tuple[int, ...]]
    lds_bytes: int


class KernelEvaluator:
    def __init__(self, space: SearchSpace, plans: PricedPlans, limit_bytes: int) -> None:
        self._space, self._target, self._limit_bytes = space, plans.target, limit_bytes
        self._offsets: dict[object, BufferOffsets] = {}
        self.hot_loop_limit: int | None = None

    def trial(self, registers: Registers, candidates: Mapping[BufferClass, Candidate]) -> Trial:
        placed_at = self._place(_sizes(registers, candidates))
        errors = sum(candidate.errors for candidate in candidates.values())
        errors += sum(use.aborts_triton for use in registers.scratch_uses.values())
        weighted, first = 0, Counter[Loop | None]()
        for op, rounds, prices in self._prices(registers, candidates, placed_at):
            cycles = [rounds * price.cycles for price in prices]
            weighted += self._space.kernel.weighted_cycles(op, cycles)
            first[self._space.kernel.loop_of(op)] += cycles[0]
        errors += sum(
            self._misalignments(candidate, placed_at) for candidate in candidates.values()
        )
        hot = first[hottest({loop: (loop.depth if loop else 0, n) for loop, n in first.items()})]
        speed = Speed.total(candidate.best_case for candidate in candidates.values())
        block = self._target.allocation_block_bytes
        score = Score(
            excess_bytes=max(placed_at.lds_bytes - self._limit_bytes, 0),
            errors=errors,
            slower_hot_loop=self.hot_loop_limit is not None and hot > self.hot_loop_limit,
            speed=speed._replace(cycles=weighted),
            lds_blocks=align_up(placed_at.lds_bytes, block) // block,
            complexity=registers.complexity
            + sum(candidate.complexity for candidate in candidates.values()),
            lds_bytes=placed_at.lds_bytes,
        )
        return Trial(registers, candidates, score, hot)

    def _prices(
        self,
        registers: Registers,
        candidates: Mapping[BufferClass, Candidate],
        placed_at: BufferOffsets,
    ) -> Iterator[tuple[Operation, int, Sequence[Price]]]:
        """Each access, its rounds, and its price at each place that it may meet."""
        for candidate in candidates.values():
            for transfer, priced in candidate.plans:
                yield transfer.op, 1, _prices_of(transfer, priced, candidate, placed_at)
        for op, use in registers.scratch_uses.items():
            view = View(placed_at.bases_bytes.get(op, (0,)))
            for priced in use.plans:
                yield op, use.rounds, [priced.at(view)]
        for op, cycles in registers.surcharges.items():
            yield op, 1, [Price(cycles, has_bank_conflict=False, is_aligned=True)]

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
            placed = place_frames([_resized(frame, sizes) for frame in self._space.frames])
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


def layout_under(
    space: SearchSpace, tilings: Mapping[DotClass, Tiling], tensor: SSAValue
) -> LinearLayout:
    dots = space.dot_class_of(tensor)
    return tilings[dots].layout(tensor) if dots else tensor_layout(tensor.type)


def _ends(op: ScratchUser) -> Sequence[SSAValue]:
    return op.srcs[:1] if isinstance(op, tt.ReduceOp) else (op.src, op.result)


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


def _sizes(registers: Registers, candidates: Mapping[BufferClass, Candidate]) -> Sizes:
    sizes = {op: (use.size_bytes, 1) for op, use in registers.scratch_uses.items()}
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
