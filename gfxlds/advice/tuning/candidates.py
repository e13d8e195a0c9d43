"""Step 2 of the tuner: candidate encodings for a group of buffers that share a layout.

Each element order is tried unpartitioned and under each partitioning. A swizzle or padding is then
added to remove bank conflicts. Cycles here assume that each buffer starts on a partition boundary;
`trials.py` prices the buffers at their real offsets.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from operator import lt
from typing import NamedTuple

from msgspec import Struct
from xdsl.ir import Operation

from gfxlds.advice.tuning.arrangements import (
    AccessBases,
    Arrangement,
    Partitioning,
    Pattern,
    TileSteps,
    conflict_free_shifts,
    direct_arrangements,
    ranked_pads,
)
from gfxlds.advice.tuning.buffer_classes import BufferClass, Retyping
from gfxlds.advice.tuning.legality import direct_load, is_legal_retyping, pointer_encodings
from gfxlds.advice.tuning.priced_plans import PlanPrice, PricedPlan, PricedPlans
from gfxlds.advice.tuning.search_space import SearchSpace, TensorTransfer
from gfxlds.layout import gf2, tiling
from gfxlds.layout.linear import Basis, LayoutError, LinearLayout
from gfxlds.layout.shared import Padded, Partitioned, SharedEncoding, Swizzled
from gfxlds.support.structs import replace
from gfxlds.target import Instruction
from gfxlds.transfer import first_error
from gfxlds.transfer.direct import trades_pointers
from gfxlds.transfer.tdm import INTERVAL_BYTES, plan_tdm
from gfxlds.transfer.tdm_checks import tdm_problems

Layouts = tuple[LinearLayout, ...]
"""The register layout of each load, store or copy that accesses one group of buffers."""


FEW_VGPRS = 8
"""The noise in LLVM's count of VGPRs. A smaller difference between two layouts is ignored."""


class Speed(NamedTuple):
    """A sort key for a kernel's cost: its LDS cycles, then the work that its copies do.

    The figures are totals for one execution of the kernel. Lower is better.
    """

    cycles: int = 0
    copy_instructions: int = 0
    """The number of TDM instructions, plus one for each swizzled direct-to-LDS load.

    Such a load costs extra because its lanes must first exchange their global pointers.
    """
    cache_lines: int = 0
    """The cache lines that TDM touches, wholly or in part."""

    @staticmethod
    def total(speeds: Iterable[Speed]) -> Speed:
        return Speed(*map(sum, zip(*speeds)))


class _Copies(NamedTuple):
    speed: Speed
    row_bytes: tuple[int, ...]
    """The row length of each TDM copy, capped at a cache line."""


class Candidate(Struct, frozen=True, eq=False, dict=True):
    """One encoding for a group of buffers, with each access's instruction and cost."""

    retyping: Retyping
    plans: Sequence[tuple[TensorTransfer, PricedPlan]]
    prices: Sequence[PlanPrice]
    best_case: Speed
    address_vgprs: int
    """The VGPRs that hold the addresses of accesses in loops, which LLVM keeps live."""
    cuts_rows: bool
    """Whether this encoding shortens some TDM copy's rows to less than a cache line."""
    errors: int = 0
    """The number of compile errors and miscompilations under this encoding.

    It is 0 for every encoding except the kernel's original one, since other faulty encodings are
    discarded.
    """

    @property
    def has_bank_conflict(self) -> bool:
        return any(price.has_bank_conflict for price in self.prices)

    @cached_property
    def sizes(self) -> dict[Operation, tuple[int, int]]:
        """The size of each allocation, as (bytes per partition, partitions)."""
        allocs = self.retyping.buffers.allocs
        memdescs = {alloc: self.retyping.memdesc(alloc.result) for alloc in allocs}
        return {op: (memdesc.buffer_bytes, memdesc.partitions) for op, memdesc in memdescs.items()}

    @cached_property
    def size_bytes(self) -> int:
        return sum(size_bytes * partitions for size_bytes, partitions in self.sizes.values())

    @cached_property
    def complexity(self) -> int:
        """A rank of how hard the new encoding is for a person to read, used to break ties.

        It is 0 for the original encoding, 2 for an ordinary swizzled or padded one, and 3 for one
        that must list its bases.
        """
        if self.retyping.is_original:
            return 0
        encoding = self.retyping.root.encoding
        piece = encoding.piece if isinstance(encoding, Partitioned) else encoding
        is_usual = isinstance(piece, Swizzled) or (isinstance(piece, Padded) and piece.is_in_order)
        return 2 if is_usual else 3

    def dominates(self, other: Candidate) -> bool:
        """Return whether this candidate makes `other` not worth trying.

        It must be at least as fast, by the order of `Speed`, and have no more errors, LDS bytes or
        partitions. It may need at most `FEW_VGPRS` more address registers, and may shorten a TDM
        copy's rows below a cache line only if `other` does too.
        """
        return (
            self.errors <= other.errors
            and self.best_case <= other.best_case
            and self.size_bytes <= other.size_bytes
            and self.address_vgprs <= other.address_vgprs + FEW_VGPRS
            and self.cuts_rows <= other.cuts_rows
            and self.retyping.root.partitions <= other.retyping.root.partitions
        )


class CandidateEvaluator:
    """Checks and prices proposed shared layouts for one group of buffers, with a cache."""

    def __init__(self, space: SearchSpace, buffers: BufferClass, plans: PricedPlans) -> None:
        self._space, self._buffers, self._plans = space, buffers, plans
        self._retypings: dict[SharedEncoding, Retyping] = {}
        self._copies: dict[Retyping, _Copies | None] = {}
        self._original_copies = self._copies_of(Retyping(buffers, {}))

    def original(self, layouts: Layouts, errors: int) -> Candidate:
        """Return the buffers' original encoding as a candidate.

        Its error count is `errors`, plus one for each misaligned transposed load and each access
        that no instruction fits.
        """
        retyping = Retyping(self._buffers, {})
        plans: list[tuple[TensorTransfer, PricedPlan]] = []
        for transfer, layout in zip(self._space.transfers[self._buffers], layouts):
            try:
                plans.append((transfer, self._plan_of(transfer, layout, retyping)))
            except LayoutError:
                errors += 1
        candidate = self._candidate(retyping, plans, self._original_copies)
        for (_, priced), price in zip(plans, candidate.prices):
            if priced.plan.instruction.exchange is not None and not price.is_aligned:
                errors += 1
        return replace(candidate, errors=errors)

    def candidate(self, arrangement: Arrangement, layouts: Layouts) -> Candidate | None:
        """Return an arrangement as a candidate, or None if it is illegal or misaligns an access."""
        try:
            retyping = self._retyping(arrangement)
            if retyping not in self._copies:
                retyping.pointers = pointer_encodings(self._space, retyping)
                is_legal = is_legal_retyping(self._space, retyping, self._plans.target)
                self._copies[retyping] = self._copies_of(retyping) if is_legal else None
            if (copies := self._copies[retyping]) is None:
                return None
            candidate = self._candidate(retyping, self._plans_of(retyping, layouts), copies)
        except LayoutError:
            return None
        return candidate if all(price.is_aligned for price in candidate.prices) else None

    def patterns(self, arrangement: Arrangement, layouts: Layouts) -> list[Pattern] | None:
        """Return the lanes' LDS addresses for each distinct access, under `arrangement`.

        `layouts` are the accesses' register layouts. The arrangement's legality is not checked,
        since padding that is added later may make it legal. Return None if no encoding expresses
        it, or if no instruction fits some access.
        """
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
        """Return the instruction that transfer number `index` would use under an arrangement."""
        transfer = self._space.transfers[self._buffers][index]
        try:
            return self._plan_of(
                transfer, layouts[index], self._retyping(arrangement)
            ).plan.instruction
        except LayoutError:
            return None

    def _retyping(self, arrangement: Arrangement) -> Retyping:
        if (encoding := arrangement.encoding()) not in self._retypings:
            self._retypings[encoding] = self._buffers.with_encoding(encoding)
        return self._retypings[encoding]

    def _plans_of(
        self, retyping: Retyping, layouts: Layouts
    ) -> list[tuple[TensorTransfer, PricedPlan]]:
        transfers = self._space.transfers[self._buffers]
        return [
            (transfer, self._plan_of(transfer, layout, retyping))
            for transfer, layout in zip(transfers, layouts)
        ]

    def _plan_of(
        self, transfer: TensorTransfer, layout: LinearLayout, retyping: Retyping
    ) -> PricedPlan:
        return self._plans.of_transfer(transfer, layout, retyping.memdesc(transfer.memdesc))

    def _candidate(
        self, retyping: Retyping, plans: list[tuple[TensorTransfer, PricedPlan]], copies: _Copies
    ) -> Candidate:
        prices = [
            priced.at_best(retyping.memdesc(transfer.memdesc).place_of(transfer.origins[0]) or 0)
            for transfer, priced in plans
        ]
        weights = (self._space.kernel.executions(transfer.op) for transfer, _ in plans)
        cycles = sum(weight * price.cycles for weight, price in zip(weights, prices))
        looped = (priced for transfer, priced in plans if self._space.kernel.loop_of(transfer.op))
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


_ORDERS_KEPT = 2
"""How many element orders are tried for each partitioning.

More than one is tried because the best may have a bank conflict that no swizzle or pad removes.
"""
_MAX_PAD_RULES = 3


class CandidateSets:
    """The candidates of one buffer class, listed on demand for each set of register layouts."""

    def __init__(
        self, space: SearchSpace, buffers: BufferClass, plans: PricedPlans, errors: int
    ) -> None:
        self._buffers, self._transfers, self._errors = buffers, space.transfers[buffers], errors
        self._evaluator, self._target = CandidateEvaluator(space, buffers, plans), plans.target
        self._sets: dict[Layouts, list[Candidate]] = {}
        self._originals: dict[Layouts, Candidate] = {}
        self._direct_loads = [
            direct_load(space, transfer) for transfer in space.direct_loads[buffers]
        ]
        self._steps = TileSteps(buffers, self._target)
        # Under triton.jit nothing can tell the launcher of another padding.
        self._keeps_padding = buffers.has_host_descriptor and not space.is_gluon

    def __len__(self) -> int:
        """Return for how many combinations of register layouts candidates have been made."""
        return len(self._sets)

    def original(self, layouts: Layouts) -> Candidate:
        if layouts not in self._originals:
            self._originals[layouts] = self._evaluator.original(layouts, self._errors)
        return self._originals[layouts]

    def under(self, layouts: Layouts) -> list[Candidate]:
        """Return the buffers' candidate encodings, given the register layouts of their accesses.

        The original encoding comes first, then the others, fastest first. A candidate is left out
        if an earlier one is at least as good in every respect.
        """
        if layouts not in self._sets:
            candidates = self._sets[layouts] = [self.original(layouts)]
            try:
                generated = [] if self._buffers.why_fixed else self._generate(layouts)
            except LayoutError:  # some access is impossible under any layout
                generated = []
            for candidate in sorted(generated, key=_sort_key):
                if not any(other.dominates(candidate) for other in candidates):
                    candidates.append(candidate)
        return self._sets[layouts]

    def with_instruction(self, layouts: Layouts, index: int, goal: Instruction) -> list[Candidate]:
        """Return the buffer encodings that make one access use the instruction `goal`.

        `index` picks the access among the loads and stores of these buffers. The best candidate
        comes first. All keep the buffers' partitioning, and need no change to any tensor's layout.
        """
        encoding = self._buffers.memdesc.encoding
        partitioning = None
        if isinstance(encoding, Partitioned):
            size = encoding.piece_shape(self._buffers.memdesc.tile_shape)[encoding.dim]
            partitioning = Partitioning(
                encoding.dim,
                size // tiling.extents(encoding.cga, encoding.rank)[encoding.dim],
                encoding.partitions,
            )
        plain = [
            replace(option, partitioning=partitioning) for option in self._unpartitioned(layouts)
        ]
        plain = [a for a in plain if self._evaluator.instruction(a, layouts, index) == goal]
        reaching = (
            c
            for c in self._candidates_from(plain, layouts)
            if c.plans[index][1].plan.instruction == goal
        )
        return sorted(
            (option for option in reaching if not option.retyping.pointers), key=_sort_key
        )

    def _access_bases(self, layouts: Layouts) -> list[AccessBases]:
        return list(dict.fromkeys(map(self._steps.access_bases, self._transfers, layouts)))

    def _unpartitioned(self, layouts: Layouts) -> list[Arrangement]:
        """Return one unpartitioned, unswizzled arrangement for each promising element order.

        `layouts` are the register layouts of the ops that access the buffers.
        """
        memdesc, steps = self._buffers.memdesc, self._steps
        if not steps.row_major:  # one element has one layout
            return []
        if self._buffers.fixes_order:
            orders = [memdesc.layout.bases("offset")]
        elif self._direct_loads:  # its rows are those of global memory
            orders = [steps.by_dimensions(memdesc.encoding.order)]
        else:
            orders = steps.orders(self._access_bases(layouts))
        padding = memdesc.padding if self._keeps_padding else ()
        return [Arrangement(order, steps.block, None, padding) for order in orders]

    def _generate(self, layouts: Layouts) -> list[Candidate]:
        buffers, steps, whole = self._buffers, self._steps, self._unpartitioned(layouts)
        candidates = list(self._candidates_from(whole, layouts))
        if buffers.fixes_order or self._direct_loads or not whole:
            return candidates
        if not buffers.tdm and all(candidate.has_bank_conflict for candidate in candidates):
            candidates += self._candidates_from(
                list(self._with_halved_runs(whole, layouts)), layouts
            )
        if self._target.partitions == 1:
            return candidates
        separating_steps = steps.separating_steps(self._access_bases(layouts))
        if self._target.triton.has_partitioned_layouts and not buffers.refuses_partitions:
            partitionings = list(steps.partitionings(separating_steps))
            if buffers.tdm and all(candidate.has_bank_conflict for candidate in candidates):
                partitionings += steps.narrowing_partitionings(whole[0].order)
            distinct = dict.fromkeys(partitionings)
            groups = [[replace(a, partitioning=p) for a in whole] for p in distinct]
        elif not buffers.tdm and buffers.memdesc.slots == 1:
            groups = [[self._with_gap(a, step) for a in whole] for step in separating_steps]
        else:
            groups = []
        for arrangements in groups:
            candidates += self._candidates_from(arrangements, layouts)
        return candidates

    def _with_halved_runs(
        self, whole: Sequence[Arrangement], layouts: Layouts
    ) -> Iterator[Arrangement]:
        """Yield each arrangement, reordered so that its widest vector access is half as wide.

        A swizzle may not change the offset bits within a vector, so a narrower vector gives it one
        more bit to use.
        """
        for plain in whole:
            runs = [p.run_elements for p in self._evaluator.patterns(plain, layouts) or ()]
            if (bits := gf2.log2(max(runs, default=1))) > 0:
                last = plain.order[bits - 1]
                yield replace(plain, order=(*(step for step in plain.order if step != last), last))

    def _with_gap(self, whole: Arrangement, separating_step: Basis) -> Arrangement:
        """Return the layout with a 64 KiB pad that moves its second half to the next partition.

        `separating_step` is the coordinate bit that divides the halves. This suits a buffer that
        cannot have a partitioned encoding. It does not suit a ring buffer, which would get the pad
        in every slot.
        """
        order = (*(step for step in whole.order if step != separating_step), separating_step)
        gap = self._target.partition_bytes // self._buffers.memdesc.element_bytes
        return replace(whole, order=order, padding=((1 << len(order) - 1, gap),))

    def _candidates_from(
        self, plain: Sequence[Arrangement], layouts: Layouts
    ) -> Iterator[Candidate]:
        """Yield candidate encodings built on the fastest few arrangements in `plain`.

        Each is tried as it is, then with a swizzle, then with padding. Stop at the first candidate
        that has no bank conflict and is cheap. A padded one is always cheap. Another is cheap if it
        needs hardly more address VGPRs than the original, and no direct-to-LDS load fills the
        buffer.
        """
        planned = [(a, p) for a in plain if (p := self._evaluator.patterns(a, layouts)) is not None]
        planned.sort(key=lambda pair: sum(pattern.least_cycles for pattern in pair[1]))
        most_vgprs = self.original(layouts).address_vgprs + FEW_VGPRS
        for arrangement, patterns in planned[:_ORDERS_KEPT]:
            for candidate in self._variants(arrangement, patterns, layouts):
                yield candidate
                # A swizzle takes registers or trades pointers, a pad takes LDS: the policy picks.
                is_lean = candidate.retyping.root.padding or (
                    candidate.address_vgprs <= most_vgprs and not self._direct_loads
                )
                if is_lean and not candidate.has_bank_conflict:
                    return

    def _variants(
        self, plain: Arrangement, patterns: list[Pattern], layouts: Layouts
    ) -> Iterator[Candidate]:
        if candidate := self._evaluator.candidate(plain, layouts):
            yield candidate
        if not patterns or self._keeps_padding:
            return
        if self._direct_loads:
            options = direct_arrangements(plain, patterns, self._direct_loads[0].run, self._target)
            yield from filter(
                None, (self._evaluator.candidate(option, layouts) for option in options)
            )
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
        """Yield padded versions of `plain`, each with fewer bank cycles than all smaller ones.

        Then try further padding rules on top of the best version, unless TDM copies the buffer,
        since TDM allows only one rule.
        """
        size = self._buffers.memdesc.element_bytes
        padding_bytes = tuple((interval * size, pad * size) for interval, pad in plain.padding)
        intervals = [size * interval for interval in gf2.units(len(plain.order))]
        intervals = [
            interval
            for interval in intervals
            if not self._buffers.tdm or interval in INTERVAL_BYTES
        ]
        best = least_cycles = None
        for (interval, pad), cycles in ranked_pads(
            patterns, intervals, padding_bytes, self._target
        ):
            padding = sorted([*plain.padding, (interval // size, pad // size)])
            padded = replace(plain, padding=tuple(padding))
            is_better = least_cycles is None or cycles < least_cycles
            if is_better and (candidate := self._evaluator.candidate(padded, layouts)):
                best, least_cycles = padded, cycles
                yield candidate
        if best and not self._buffers.tdm and len(best.padding) < _MAX_PAD_RULES:
            yield from self._padded(best, patterns, layouts)


def _sort_key(candidate: Candidate) -> tuple[Speed, int, int]:
    return candidate.best_case, candidate.size_bytes, candidate.complexity
