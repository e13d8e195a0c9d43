"""For one group of buffers and given register layouts, the encodings that may win.

They are judged here as if the allocator were kind. Where the buffers really land is for `trials`.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from gfxlds.dialects import amdg
from gfxlds.layout import gf2
from gfxlds.layout.linear import Bases, Basis, LayoutError, LinearLayout
from gfxlds.layout.shared import Padded, Padding, Partitioned, SharedEncoding, Swizzled
from gfxlds.transfer.problem import first_error
from gfxlds.transfer.tdm import INTERVAL_BYTES, plan_tdm
from gfxlds.transfer.tdm_checks import tdm_problems
from gfxlds.tuning.arrangement import Arrangement, Cut
from gfxlds.tuning.banking import Pattern, conflict_free_shifts, ranked_pads
from gfxlds.tuning.groups import Group, Retyping
from gfxlds.tuning.kernel import Kernel, Site
from gfxlds.tuning.legality import is_legal_retyping
from gfxlds.tuning.quotes import Price, Quote, Quotes
from gfxlds.tuning.shared_candidates import Steps

Layouts = tuple[LinearLayout, ...]
"""The register layout at each of a group's sites."""

_ORDERS_KEPT = 2
"""Per cut, by instruction count. The second serves where the first keeps a conflict."""


class Speed(NamedTuple):
    """Totals over one program, most important first. Lower is better."""

    cycles: int = 0
    tdm_instructions: int = 0
    cache_lines: int = 0
    """Those that TDM touches, wholly or in part."""

    @staticmethod
    def total(speeds: Sequence[Speed]) -> Speed:
        return Speed(*map(sum, zip(*speeds)))


@dataclass(frozen=True, eq=False)
class Option:
    retyping: Retyping
    quotes: Sequence[tuple[Site, Quote]]
    hope: Speed
    errors: int
    """Those that the kernel has with it. Only the original encoding can have any."""
    has_bank_conflict: bool

    @cached_property
    def size_bytes(self) -> int:
        memdescs = (self.retyping.memdesc(alloc.result) for alloc in self.retyping.group.allocs)
        return sum(memdesc.buffer_bytes * memdesc.partitions for memdesc in memdescs)

    @cached_property
    def oddity(self) -> int:
        """How hard the change is to read: none, a usual layout, or bases written out."""
        if self.retyping.is_original:
            return 0
        encoding = self.retyping.root.encoding
        piece = encoding.piece if isinstance(encoding, Partitioned) else encoding
        is_usual = isinstance(piece, Swizzled) or (isinstance(piece, Padded) and piece.is_in_order)
        return 2 if is_usual else 3

    def outdoes(self, other: Option) -> bool:
        return (
            self.hope <= other.hope
            and self.size_bytes <= other.size_bytes
            and self.retyping.root.partitions <= other.retyping.root.partitions
        )


class Options:
    """The options of one group."""

    def __init__(self, kernel: Kernel, group: Group, quotes: Quotes, errors: int) -> None:
        self._kernel, self._group, self._quotes, self._errors = kernel, group, quotes, errors
        self._sites, self._target = kernel.sites[group], quotes.target
        self._weights = [kernel.executions(site.op) for site in self._sites]
        self._retypings: dict[SharedEncoding, Retyping | None] = {}
        self._legal: dict[Retyping, Speed | None] = {}
        self._found: dict[Layouts, list[Option]] = {}

    def original(self, layouts: Layouts) -> Option:
        return self.under(layouts)[0]

    def under(self, layouts: Layouts) -> list[Option]:
        """The original encoding, then the others that nothing outdoes, fastest first."""
        if layouts not in self._found:
            kept = [self._original(layouts)]
            ranked = sorted(self._new(layouts), key=lambda o: (o.hope, o.size_bytes, o.oddity))
            for option in ranked:
                if not any(other.outdoes(option) for other in kept if not other.errors):
                    kept.append(option)
            self._found[layouts] = kept
        return self._found[layouts]

    def _original(self, layouts: Layouts) -> Option:
        retyping = Retyping(self._group, {})
        quotes = [
            (site, quote)
            for site, layout in zip(self._sites, layouts)
            if (quote := self._quote(site, layout, retyping))
        ]
        option, prices = self._option(retyping, quotes, self._tdm_speed(retyping))
        unsafe = [q for (_, q), p in zip(quotes, prices) if not p.is_aligned]
        errors = sum(bool(quote.plan.instruction.exchange) for quote in unsafe)
        return replace(option, errors=self._errors + errors + len(self._sites) - len(quotes))

    def _new(self, layouts: Layouts) -> Iterator[Option]:
        if not (steps := self._steps):
            return
        try:
            holdings = list(dict.fromkeys(map(self._holding, self._sites, layouts)))
        except LayoutError:
            return
        orders, partings = steps.orders(holdings), steps.partings(holdings)
        cuts = [] if self._group.refuses_partitions else list(steps.cuts(partings))
        found = [o for cut in (None, *cuts) for o in self._with_cut(orders, cut, layouts)]
        if self._group.refuses_partitions and not self._group.tdm:
            found += [o for step in partings for o in self._with_gap(orders, step, layouts)]
        elif not self._group.refuses_partitions and self._group.tdm:
            if all(option.has_bank_conflict for option in found):
                narrow = [cut for cut in steps.narrowing_cuts(orders[0]) if cut not in cuts]
                found += [o for cut in narrow for o in self._with_cut(orders, cut, layouts)]
        yield from found

    def _holding(self, site: Site, layout: LinearLayout):  # type: ignore
        assert self._steps
        if isinstance(site.op, amdg.LocalLoadPackedTransposedOp):
            layout = layout.zeros_like().with_outs(self._group.memdesc.layout.outs)
        return self._steps.holding(site, layout)

    def _with_cut(self, orders: list[Bases], cut: Cut | None, layouts: Layouts) -> Iterator[Option]:
        assert self._steps
        padding = self._group.memdesc.padding if self._keeps_padding else ()
        plain = (Arrangement(order, self._steps.block, cut, padding) for order in orders)
        return self._refined(list(plain), layouts)

    def _with_gap(self, orders: list[Bases], parting: Basis, layouts: Layouts) -> Iterator[Option]:
        """Where partitions are refused, a pad as large as one can part the pairs' halves."""
        assert self._steps
        half = 1 << len(orders[0]) - 1
        gap = ((half, self._target.partition_bytes // self._group.memdesc.element_bytes),)
        moved = ((*(step for step in order if step != parting), parting) for order in orders)
        return self._refined([Arrangement(o, self._steps.block, None, gap) for o in moved], layouts)

    def _refined(self, plain: list[Arrangement], layouts: Layouts) -> Iterator[Option]:
        """The arrangements with the fewest instructions, as they are and freed of conflicts."""
        planned = [(a, p) for a in plain if (p := self._patterns(a, layouts)) is not None]
        planned.sort(key=lambda pair: sum(pattern.least_cycles for pattern in pair[1]))
        for arrangement, patterns in planned[:_ORDERS_KEPT]:
            if option := self._try(arrangement, layouts):
                yield option
            if patterns and (not option or option.has_bank_conflict):
                if option := self._swizzled(arrangement, patterns, layouts):
                    yield option
            if patterns and (not option or option.has_bank_conflict):
                yield from self._padded(arrangement, patterns, layouts)
            if option and not option.has_bank_conflict:
                return

    def _swizzled(
        self, plain: Arrangement, patterns: list[Pattern], layouts: Layouts
    ) -> Option | None:
        if self._group.tdm or plain.padding:
            return None
        sliced = gf2.support(pattern.plan.access.origin_mask for pattern in patterns)
        shifts = conflict_free_shifts(patterns, len(plain.piece_order), sliced, self._target)
        return self._try(replace(plain, shifts=shifts), layouts)

    def _padded(
        self, plain: Arrangement, patterns: list[Pattern], layouts: Layouts
    ) -> Iterator[Option]:
        """Each pad that does better than all smaller ones. TDM takes one pair, the others two."""
        if self._keeps_padding:
            return
        size, taken = self._group.memdesc.element_bytes, dict(plain.padding)
        intervals = [each for each in gf2.units(len(plain.order)) if each not in taken]
        if self._group.tdm:
            intervals = [each for each in intervals if each * size in INTERVAL_BYTES]
        best: tuple[int, Arrangement, Option] | None = None
        for pair, cycles in ranked_pads(patterns, intervals, plain.padding, self._target):
            padded = replace(plain, padding=_with_pair(plain.padding, pair))
            if (not best or cycles < best[0]) and (option := self._try(padded, layouts)):
                best = cycles, padded, option
                yield option
        if best and best[2].has_bank_conflict and not self._group.tdm and len(best[1].padding) < 3:
            yield from self._padded(best[1], patterns, layouts)

    def _patterns(self, arrangement: Arrangement, layouts: Layouts) -> list[Pattern] | None:
        quotes = self._quoted(self._retyping(arrangement), layouts)
        if quotes is None:
            return None
        weights: dict[Quote, int] = {}
        for (_, quote), weight in zip(quotes, self._weights):
            weights[quote] = weights.get(quote, 0) + weight * quote.plan.count
        return [Pattern(quote.plan, weight) for quote, weight in weights.items()]

    def _try(self, arrangement: Arrangement, layouts: Layouts) -> Option | None:
        retyping = self._retyping(arrangement)
        if not retyping or (tdm := self._legal_speed(retyping)) is None:
            return None
        if (quotes := self._quoted(retyping, layouts)) is None:
            return None
        option, prices = self._option(retyping, quotes, tdm)
        return option if all(price.is_aligned for price in prices) else None

    def _option(
        self, retyping: Retyping, quotes: list[tuple[Site, Quote]], tdm: Speed
    ) -> tuple[Option, list[Price]]:
        prices = [
            quote.at_best(retyping.memdesc(site.memdesc).place_of(site.spots[0].origin) or 0)
            for site, quote in quotes
        ]
        weights = (self._kernel.executions(site.op) for site, _ in quotes)
        hope = tdm._replace(cycles=sum(w * price.cycles for w, price in zip(weights, prices)))
        has_conflict = any(price.has_bank_conflict for price in prices)
        return Option(retyping, quotes, hope, 0, has_conflict), prices

    def _quoted(
        self, retyping: Retyping | None, layouts: Layouts
    ) -> list[tuple[Site, Quote]] | None:
        if not retyping:
            return None
        quotes = [(s, self._quote(s, layout, retyping)) for s, layout in zip(self._sites, layouts)]
        planned = [(site, quote) for site, quote in quotes if quote]
        return planned if len(planned) == len(quotes) else None

    def _quote(self, site: Site, layout: LinearLayout, retyping: Retyping) -> Quote | None:
        try:
            return self._quotes.of_site(site, layout, retyping.memdesc(site.memdesc))
        except LayoutError:
            return None

    def _retyping(self, arrangement: Arrangement) -> Retyping | None:
        try:
            encoding = arrangement.encoding()
            if encoding not in self._retypings:
                self._retypings[encoding] = None
                self._retypings[encoding] = self._group.laid_out(encoding)
        except LayoutError:
            return None
        return self._retypings[encoding]

    def _legal_speed(self, retyping: Retyping) -> Speed | None:
        if retyping not in self._legal:
            try:
                is_legal = is_legal_retyping(self._kernel, retyping, self._target)
            except LayoutError:
                is_legal = False
            self._legal[retyping] = self._tdm_speed(retyping) if is_legal else None
        return self._legal[retyping]

    def _tdm_speed(self, retyping: Retyping) -> Speed:
        speeds = [Speed()]
        for op, member in self._group.tdm:
            copy = replace(member.copy, memdesc=retyping.memdesc(member.memdesc))
            if retyping.is_original and first_error(tdm_problems(copy)):
                continue
            plan, times = plan_tdm(copy), self._kernel.executions(op)
            lines = plan.moved_bytes // min(plan.row_bytes, self._target.cache_line_bytes)
            speeds.append(Speed(0, times * plan.count, times * lines))
        return Speed.total(speeds)

    @cached_property
    def _steps(self) -> Steps | None:
        try:
            return None if self._group.why_fixed else Steps(self._group, self._target)
        except LayoutError:
            return None

    @property
    def _keeps_padding(self) -> bool:
        """Under `triton.jit` nothing can tell the launcher of another padding."""
        return self._group.has_host_descriptor and not self._kernel.is_gluon


def _with_pair(padding: Padding, pair: tuple[int, int]) -> Padding:
    return tuple(sorted([*padding, pair]))
