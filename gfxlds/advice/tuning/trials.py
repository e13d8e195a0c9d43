"""The tuner's fast model: the price of a whole kernel, with buffers where Triton would put them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from math import ceil

from msgspec import Struct, field
from xdsl.ir import Operation, SSAValue

from gfxlds.advice.tuning.buffer_classes import BufferClass
from gfxlds.advice.tuning.candidates import Candidate, CandidateSets, Layouts, Speed
from gfxlds.advice.tuning.dot_classes import CtaLayout, DotClass, Tiling
from gfxlds.advice.tuning.legality import is_legal_tiling
from gfxlds.advice.tuning.priced_plans import (
    PlanPrice,
    PricedPlan,
    PricedPlans,
    ScratchUse,
    ScratchUser,
    ScratchUses,
)
from gfxlds.advice.tuning.search_space import SearchSpace, TensorTransfer
from gfxlds.allocation.two_stage import never_ends
from gfxlds.analysis.ir.control_flow import Loop
from gfxlds.analysis.ir.memdesc import frame_offset
from gfxlds.analysis.kernel import LdsKernel
from gfxlds.analysis.performance.matrix import matrix_work
from gfxlds.analysis.performance.timing import BARRIER_CYCLES
from gfxlds.analysis.triton.frames.buffers import Frame, OwnedBuffer
from gfxlds.analysis.triton.frames.placement import place_frames, total_bytes
from gfxlds.dialects import tt
from gfxlds.dialects.common import tensor_layout
from gfxlds.layout.linear import LayoutError, LinearLayout
from gfxlds.layout.memdesc import View
from gfxlds.support.structs import replace

Tilings = Mapping[DotClass, Tiling]


class TensorLayouts:
    """The register layouts that result from choosing a ctaLayout for each group of dots.

    It also gives the scratch, barriers and VGPRs that those layouts need.
    """

    def __init__(self, space: SearchSpace, tilings: Tilings, scratch_uses: ScratchUses) -> None:
        self._space, self.tilings, self._uses = space, tilings, scratch_uses
        self._layouts: dict[BufferClass, Layouts] = {}

    def layout(self, tensor: SSAValue) -> LinearLayout:
        dots = self._space.dot_class_of(tensor)
        return self.tilings[dots].layout(tensor) if dots else tensor_layout(tensor.type)

    def layouts(self, buffers: BufferClass) -> Layouts:
        if buffers not in self._layouts:
            transfers = self._space.transfers[buffers]
            self._layouts[buffers] = tuple(self.layout(transfer.tensor) for transfer in transfers)
        return self._layouts[buffers]

    @cached_property
    def changed(self) -> list[Tiling]:
        return [tiling for tiling in self.tilings.values() if not tiling.is_original]

    @cached_property
    def scratch_uses(self) -> dict[Operation, ScratchUse]:
        return {
            op: self._uses.of(op, [self.layout(value) for value in _scratch_tensors(op)])
            for op in self._space.scratch_users
        }

    @cached_property
    def barriers(self) -> Counter[Loop | None]:
        """For each loop, the barriers that its conversions and reductions need in one iteration."""
        counts = Counter[Loop | None]()
        for op, use in self.scratch_uses.items():
            counts[self._space.kernel.loop_of(op)] += use.barriers
        return counts

    @cached_property
    def barrier_cycles(self) -> int:
        """The cycles charged for the barriers of conversions and reductions in one kernel run.

        Each barrier that executes costs `BARRIER_CYCLES`.
        """
        times = self._space.kernel.executions
        return BARRIER_CYCLES * sum(times(op) * u.barriers for op, u in self.scratch_uses.items())

    @cached_property
    def best_case_cycles(self) -> int:
        """The cycles of conversions and reductions, if their scratch starts on a partition
        boundary.
        """
        return self.barrier_cycles + sum(
            self._space.kernel.executions(op) * transfer.rounds * transfer.priced.at_best().cycles
            for op, use in self.scratch_uses.items()
            for transfer in use.transfers
        )

    @cached_property
    def matrix_cycles(self) -> Counter[Loop | None]:
        cycles = Counter[Loop | None]()
        for dot in (dot for dots in self.tilings for dot in dots.dot_ops if dot.d.first_use):
            if work := matrix_work(dot, self._space.target, self.layout(dot.d)):
                cycles[self._space.kernel.loop_of(dot)] += work.cycles or 0
        return cycles

    @cached_property
    def vgprs(self) -> int:
        return self._space.pressure.demand(self.layout)


def _scratch_tensors(op: ScratchUser) -> Sequence[SSAValue]:
    return op.srcs[:1] if isinstance(op, tt.ReduceOp) else (op.src, op.result)


Sizes = Mapping[Operation, tuple[int, int]]
"""The size of each op's buffer under some layouts, as (bytes per partition, partitions)."""

_UNITS_PER_CANDIDATE_SET = 250
_UNITS_PER_SCRATCH_USE = 50


class Trial(Struct, frozen=True, eq=False, dict=True):
    """One proposed set of layouts for the whole kernel, with its modelled cost.

    It has a ctaLayout for each group of dots, and a shared encoding for each group of buffers.
    """

    tensors: TensorLayouts
    candidates: Mapping[BufferClass, Candidate]
    speed: Speed
    """The whole kernel's LDS cycles, copy instructions and cache lines touched by TDM.

    The cycles include a fixed charge for each barrier of a conversion or reduction.
    """
    errors: int
    """The number of problems that would make Triton fail or miscompile under these layouts.

    They include misaligned transposed loads, and conversions on which Triton aborts.
    """
    lds_bytes: int
    loop_cycles: Counter[Loop | None]
    """The LDS cycles of each loop's first iteration. An access under a branch counts in part."""
    loop_bank_cycles: Counter[Loop | None]
    worst_loop_cycles: Counter[Loop | None]
    """Each loop's LDS cycles per iteration, if every access uses its slowest ring slot."""

    @cached_property
    def changed(self) -> list[Candidate]:
        return [
            candidate
            for candidate in self.candidates.values()
            if not candidate.retyping.is_original
        ]

    @property
    def changes(self) -> int:
        return len(self.changed) + len(self.tensors.changed)

    @property
    def complexity(self) -> int:
        tilings = sum(3 if tiling.cta.is_swizzled else 2 for tiling in self.tensors.changed)
        return tilings + sum(candidate.complexity for candidate in self.changed)

    @cached_property
    def vgprs(self) -> int:
        """An estimate of VGPRs, which is good only for the difference between two trials."""
        return self.tensors.vgprs + sum(
            candidate.address_vgprs for candidate in self.candidates.values()
        )

    @cached_property
    def best_case_cycles(self) -> int:
        """The cycles if each buffer started on a partition boundary."""
        of_buffers = (candidate.best_case.cycles for candidate in self.candidates.values())
        return self.tensors.best_case_cycles + sum(of_buffers)

    def best_case_with(self, candidate: Candidate) -> int:
        """Return what `best_case_cycles` would be if one group of buffers took `candidate`."""
        replaced = self.candidates[candidate.retyping.buffers]
        return self.best_case_cycles - replaced.best_case.cycles + candidate.best_case.cycles


class BufferOffsets(Struct, frozen=True):
    """The offset of each buffer from the start of LDS, and the total size."""

    bases_bytes: Mapping[Operation, tuple[int, ...]]
    lds_bytes: int
    hangs_triton: bool


class _Cycles(Struct):
    """The totals of some accesses, which become the fields of a `Trial`."""

    weighted: int = 0
    errors: int = 0
    first: Counter[Loop | None] = field(default_factory=Counter[Loop | None])
    in_banks: Counter[Loop | None] = field(default_factory=Counter[Loop | None])
    worst: Counter[Loop | None] = field(default_factory=Counter[Loop | None])

    def add_access(
        self, kernel: LdsKernel, op: Operation, prices: Sequence[PlanPrice], rounds: int = 1
    ) -> None:
        """Count an access, which has one price for each buffer or ring slot that it may touch.

        `rounds` is for an op that moves its tensor through scratch in several rounds.
        """
        cycles = [rounds * price.cycles for price in prices]
        loop, share = kernel.loop_of(op), kernel.share(op)
        self.weighted += kernel.weighted_cycles(op, cycles)
        self.first[loop] += ceil(share * cycles[0])
        self.in_banks[loop] += ceil(share * rounds * prices[0].bank_cycles)
        self.worst[loop] += ceil(share * max(cycles))

    def add(self, other: _Cycles) -> None:
        self.weighted += other.weighted
        self.errors += other.errors
        for loop, cycles in other.first.items():
            self.first[loop] += cycles
            self.in_banks[loop] += other.in_banks[loop]
            self.worst[loop] += other.worst[loop]


class KernelEvaluator:
    """Lists candidate encodings, and prices sets of layouts for the whole kernel.

    It caches every result, and all the tuner's searches share one instance.
    """

    def __init__(self, space: SearchSpace, errors: Mapping[BufferClass, int]) -> None:
        """Set up the caches, and price the kernel's original layouts.

        `errors` gives, for each group of buffers, the number of errors and miscompilations that
        another layout might fix.
        """
        plans = PricedPlans(space.target)
        self.space = space
        self._scratch_uses = ScratchUses(space.target, space.kernel.executes_barriers)
        self._sets = {b: CandidateSets(space, b, plans, errors[b]) for b in space.buffer_classes}
        self._allocations = {
            buffers: _allocations_of(transfers) for buffers, transfers in space.transfers.items()
        }
        self._cycles: dict[object, _Cycles] = {}
        self._offsets: dict[object, BufferOffsets] = {}
        self._tilings: dict[tuple[DotClass, CtaLayout], Tiling | None] = {}
        self._tensors: dict[tuple[Tiling, ...], TensorLayouts] = {}
        self._trials: dict[object, Trial] = {}
        tensors = self.tensors({dots: dots.original for dots in space.dot_classes})
        self.original = self.trial(tensors, self.original_candidates(tensors))

    @property
    def trials(self) -> list[Trial]:
        """Every trial that has been priced so far."""
        return list(self._trials.values())

    @property
    def work(self) -> int:
        """The effort spent so far on pricing candidate encodings and ops' scratch.

        It counts against the limit `search.BUDGET`, whose unit is about 40 microseconds.
        """
        sets = sum(map(len, self._sets.values()))
        return sets * _UNITS_PER_CANDIDATE_SET + len(self._scratch_uses) * _UNITS_PER_SCRATCH_USE

    def tiling(self, dots: DotClass, cta: CtaLayout) -> Tiling | None:
        """Return the encodings that the ctaLayout `cta` gives to a group of dots' tensors.

        Return None if `cta` is illegal for those dots.
        """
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

    def original_candidates(self, tensors: TensorLayouts) -> dict[BufferClass, Candidate]:
        """Return the untuned encoding of each group of buffers, as a priced candidate.

        The pricing uses the register layouts in `tensors`.
        """
        return {b: sets.original(tensors.layouts(b)) for b, sets in self._sets.items()}

    def candidates(self, tensors: TensorLayouts, buffers: BufferClass) -> list[Candidate]:
        return self._sets[buffers].under(tensors.layouts(buffers))

    def trial(self, tensors: TensorLayouts, candidates: Mapping[BufferClass, Candidate]) -> Trial:
        if (key := (tensors, *candidates.values())) not in self._trials:
            self._trials[key] = self.price(tensors, candidates)
        return self._trials[key]

    def price(self, tensors: TensorLayouts, candidates: Mapping[BufferClass, Candidate]) -> Trial:
        """Return a new trial, without adding it to `trials`."""
        placed_at = self._place(_sizes(tensors, candidates))
        total = _Cycles(tensors.barrier_cycles)
        total.errors += placed_at.hangs_triton
        for candidate in candidates.values():
            total.add(self._cycles_of(candidate, placed_at))
        for op, use in tensors.scratch_uses.items():
            total.errors += use.aborts_triton
            base = placed_at.bases_bytes.get(op, (0,))[0]
            for priced, rounds, start_bytes in use.transfers:
                prices = [priced.at(View((base + start_bytes,)))]
                total.add_access(self.space.kernel, op, prices, rounds)
        speed = Speed.total(candidate.best_case for candidate in candidates.values())
        speed = speed._replace(cycles=total.weighted)
        by_loop = total.first, total.in_banks, total.worst
        return Trial(tensors, candidates, speed, total.errors, placed_at.lds_bytes, *by_loop)

    def _cycles_of(self, candidate: Candidate, placed_at: BufferOffsets) -> _Cycles:
        """Return the cycles and errors of the accesses to one group of buffers.

        They are cached, since most of a trial's buffers lie where they did in an earlier trial.
        """
        allocations = self._allocations[candidate.retyping.buffers]
        key = (candidate, *map(placed_at.bases_bytes.get, allocations))
        if key not in self._cycles:
            cycles = self._cycles[key] = _Cycles(errors=candidate.errors)
            for transfer, priced in candidate.plans:
                prices = _prices_of(transfer, priced, candidate, placed_at)
                cycles.add_access(self.space.kernel, transfer.op, prices)
                if priced.plan.instruction.exchange or not candidate.retyping.is_original:
                    cycles.errors += not all(price.is_aligned for price in prices)
        return self._cycles[key]

    def _place(self, sizes: Sizes) -> BufferOffsets:
        if (key := tuple(sizes.values())) not in self._offsets:
            placed = place_frames([_resized(frame, sizes) for frame in self.space.frames])
            in_frame = {
                op: offsets
                for frame in placed
                for owned, offsets in zip(frame.frame.buffers, frame.placement)
                for op in (owned.op, *owned.merged_ops)
            }
            bases: dict[Operation, tuple[int, ...]] = {}
            for op, offsets in in_frame.items():
                start = frame_offset(op, lambda call: in_frame.get(call, ()))
                bases[op] = tuple(start + offset for offset in offsets)
            hangs_triton = any(never_ends(frame.problem) for frame in placed)
            self._offsets[key] = BufferOffsets(bases, total_bytes(placed), hangs_triton)
        return self._offsets[key]


def _allocations_of(transfers: Sequence[TensorTransfer]) -> set[Operation]:
    locations = (location for transfer in transfers for location in transfer.event.locations)
    return {location.allocation for location in locations if location.allocation}


def _prices_of(
    transfer: TensorTransfer, priced: PricedPlan, candidate: Candidate, placed_at: BufferOffsets
) -> list[PlanPrice]:
    memdesc = candidate.retyping.memdesc(transfer.memdesc)
    prices: list[PlanPrice] = []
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
    for candidate in candidates.values():
        sizes |= candidate.sizes
    return sizes


def _resized(frame: Frame, sizes: Sizes) -> Frame:
    kept: list[OwnedBuffer] = []
    for owned in frame.buffers:
        old = owned.buffer
        size_bytes, siblings = sizes.get(owned.op, (old.size_bytes, old.siblings))
        if (size_bytes, siblings) != (old.size_bytes, old.siblings):
            owned = replace(owned, buffer=replace(old, size_bytes=size_bytes, siblings=siblings))
        if size_bytes or owned.callee:
            kept.append(owned)
    return replace(frame, buffers=kept)
