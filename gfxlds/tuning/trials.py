"""The price of a whole kernel under some choices, with its buffers where Triton would put them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from gfxlds.allocation.problem import align_up
from gfxlds.analysis.calls import calls_to
from gfxlds.analysis.frames.buffers import Frame, OwnedBuffer
from gfxlds.analysis.frames.placement import place_frames, total_bytes
from gfxlds.analysis.loops import Loop
from gfxlds.dialects import tt
from gfxlds.dialects.common import tensor_layout
from gfxlds.layout.linear import LinearLayout
from gfxlds.layout.view import View
from gfxlds.tuning.borrowing import Borrower, Loan, Loans
from gfxlds.tuning.families import Family, Tiling
from gfxlds.tuning.groups import Group
from gfxlds.tuning.kernel import Kernel, Site
from gfxlds.tuning.options import Layouts, Option, Speed
from gfxlds.tuning.quotes import Price, Quote, Quotes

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
    oddity: int
    lds_bytes: int

    @property
    def is_sound(self) -> bool:
        return not (self.excess_bytes or self.errors or self.slower_hot_loop)


class Registers:
    """A ctaLayout for each family, and so a layout for each tensor."""

    def __init__(self, kernel: Kernel, tilings: Mapping[Family, Tiling], loans: Loans) -> None:
        self._kernel, self.tilings = kernel, tilings
        self.loans: dict[Operation, Loan] = {
            op: loans.of(op, [self.layout(value) for value in _ends(op)]) for op in kernel.borrowers
        }
        charges = {op: loans.surcharge(op, loan) for op, loan in self.loans.items()}
        self.surcharges = {op: cycles for op, cycles in charges.items() if cycles}

    def layout(self, tensor: SSAValue) -> LinearLayout:
        return layout_under(self._kernel, self.tilings, tensor)

    def layouts(self, group: Group) -> Layouts:
        return tuple(self.layout(site.tensor) for site in self._kernel.sites[group])

    def hope(self) -> Speed:
        """The borrowers' share."""
        cycles = sum(
            self._kernel.executions(op) * loan.rounds * quote.at_best().cycles
            for op, loan in self.loans.items()
            for quote in loan.quotes
        )
        charged = (self._kernel.executions(op) * each for op, each in self.surcharges.items())
        return Speed(cycles + sum(charged))

    @property
    def oddity(self) -> int:
        return sum(2 + t.cta.is_swizzled for t in self.tilings.values() if not t.is_original)


@dataclass(frozen=True)
class Trial:
    registers: Registers
    options: Mapping[Group, Option]
    score: Score
    hot_loop_cycles: int

    @property
    def hope(self) -> Speed:
        """Its speed if the allocator were kind."""
        return Speed.total([self.registers.hope(), *(o.hope for o in self.options.values())])


@dataclass(frozen=True)
class Landing:
    """Where the buffers went, counted from the start of LDS."""

    bases_bytes: Mapping[Operation, tuple[int, ...]]
    lds_bytes: int


class Judge:
    def __init__(self, kernel: Kernel, quotes: Quotes, limit_bytes: int) -> None:
        self._kernel, self._target, self._limit_bytes = kernel, quotes.target, limit_bytes
        self._landings: dict[object, Landing] = {}
        self._callers = {f.function: calls_to(f.function)[:1] for f in kernel.frames}
        self.hot_loop_limit: int | None = None

    def trial(self, registers: Registers, options: Mapping[Group, Option]) -> Trial:
        landing = self._land(_sizes(registers, options))
        errors = sum(option.errors for option in options.values())
        errors += sum(loan.aborts_triton for loan in registers.loans.values())
        weighted, first = 0, Counter[Loop | None]()
        for op, rounds, prices in self._prices(registers, options, landing):
            cycles = [rounds * price.cycles for price in prices]
            weighted += self._kernel.executions(op) * sum(cycles) // len(cycles)
            first[self._kernel.loop_of(op)] += cycles[0]
        errors += sum(self._misalignments(option, landing) for option in options.values())
        _, hot = max(((loop.depth if loop else 0, n) for loop, n in first.items()), default=(0, 0))
        speed = Speed.total(option.hope for option in options.values())
        block = self._target.allocation_block_bytes
        score = Score(
            excess_bytes=max(landing.lds_bytes - self._limit_bytes, 0),
            errors=errors,
            slower_hot_loop=self.hot_loop_limit is not None and hot > self.hot_loop_limit,
            speed=speed._replace(cycles=weighted),
            lds_blocks=align_up(landing.lds_bytes, block) // block,
            oddity=registers.oddity + sum(option.oddity for option in options.values()),
            lds_bytes=landing.lds_bytes,
        )
        return Trial(registers, options, score, hot)

    def _prices(
        self, registers: Registers, options: Mapping[Group, Option], landing: Landing
    ) -> Iterator[tuple[Operation, int, Sequence[Price]]]:
        """Each access, its rounds, and its price at each place that it may meet."""
        for option in options.values():
            for site, quote in option.quotes:
                yield site.op, 1, _prices_of(site, quote, option, landing)
        for op, loan in registers.loans.items():
            view = View(landing.bases_bytes.get(op, (0,)))
            for quote in loan.quotes:
                yield op, loan.rounds, [quote.at(view)]
        for op, cycles in registers.surcharges.items():
            yield op, 1, [Price(cycles, has_bank_conflict=False, is_aligned=True)]

    def _misalignments(self, option: Option, landing: Landing) -> int:
        """Those that only a buffer's own `alignment` brings about."""
        return sum(
            not all(price.is_aligned for price in _prices_of(site, quote, option, landing))
            for site, quote in option.quotes
            if quote.plan.instruction.exchange or not option.retyping.is_original
        )

    def _land(self, sizes: Sizes) -> Landing:
        if (key := tuple(sizes.values())) not in self._landings:
            placed = place_frames([_resized(frame, sizes) for frame in self._kernel.frames])
            bases: dict[Operation, tuple[int, ...]] = {}
            for each in reversed(placed):  # callers first
                calls = self._callers[each.frame.function]
                start = sum(sum(bases.get(call, ())) for call in calls)
                for owned, at in zip(each.frame.buffers, each.placement):
                    for op in (owned.op, *owned.sharers):
                        bases[op] = tuple(start + offset for offset in at)
            self._landings[key] = Landing(bases, total_bytes(placed))
        return self._landings[key]


def layout_under(
    kernel: Kernel, tilings: Mapping[Family, Tiling], tensor: SSAValue
) -> LinearLayout:
    family = kernel.family_of(tensor)
    return tilings[family].layout(tensor) if family else tensor_layout(tensor.type)


def _ends(op: Borrower) -> Sequence[SSAValue]:
    return op.srcs[:1] if isinstance(op, tt.ReduceOp) else (op.src, op.result)


def _prices_of(site: Site, quote: Quote, option: Option, landing: Landing) -> list[Price]:
    memdesc = option.retyping.memdesc(site.memdesc)
    prices: list[Price] = []
    for alloc, slot, origin in site.spots:
        place = (memdesc.place_of(origin) or 0) if any(origin) else 0
        bases = landing.bases_bytes.get(alloc, ()) if alloc else ()
        if len(bases) == memdesc.partitions:
            prices.append(quote.at(View(bases, place).advanced(memdesc, slot)))
        else:  # dead code, or reinterpreted
            prices.append(quote.at_best(place))
    return prices


def _sizes(registers: Registers, options: Mapping[Group, Option]) -> Sizes:
    sizes = {op: (loan.size_bytes, 1) for op, loan in registers.loans.items()}
    for group, option in options.items():
        for alloc in group.allocs:
            memdesc = option.retyping.memdesc(alloc.result)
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
