"""For one group of buffers and given register layouts, the encodings that may win.

Each order is tried whole and under each cut, then freed of bank conflicts by a swizzle or by pads.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from gfxlds.layout import gf2
from gfxlds.layout.linear import Basis, LayoutError
from gfxlds.transfer.tdm import INTERVAL_BYTES
from gfxlds.tuning.arrangement import Arrangement
from gfxlds.tuning.banking import Pattern, conflict_free_shifts, ranked_pads
from gfxlds.tuning.groups import Group
from gfxlds.tuning.kernel import Kernel
from gfxlds.tuning.options import Appraiser, Layouts, Option
from gfxlds.tuning.quotes import Quotes
from gfxlds.tuning.shared_candidates import Steps

_ORDERS_KEPT = 2
"""For each cut, by their instructions. The second serves where the first keeps a conflict."""
_MAX_PAD_RULES = 3


class Menus:
    def __init__(self, kernel: Kernel, group: Group, quotes: Quotes, errors: int) -> None:
        self._group, self._sites, self._errors = group, kernel.sites[group], errors
        self._appraiser, self._target = Appraiser(kernel, group, quotes), quotes.target
        self._menus: dict[Layouts, list[Option]] = {}
        self._steps = Steps(group, self._target)
        # Under triton.jit nothing can tell the launcher of another padding.
        self._keeps_padding = group.has_host_descriptor and not kernel.is_gluon

    def __len__(self) -> int:
        """How many have been drawn up."""
        return len(self._menus)

    def original(self, layouts: Layouts) -> Option:
        return self._appraiser.original(layouts, self._errors)

    def under(self, layouts: Layouts) -> list[Option]:
        """The original encoding, then the others that nothing outdoes, fastest first."""
        if layouts not in self._menus:
            menu = self._menus[layouts] = [self.original(layouts)]
            try:
                found = [] if self._group.why_fixed else self._options(layouts)
            except LayoutError:  # some access is impossible under any layout
                found = []
            for option in sorted(found, key=lambda o: (o.hope, o.size_bytes, o.oddity)):
                if not any(other.outdoes(option) for other in menu):
                    menu.append(option)
        return self._menus[layouts]

    def _options(self, layouts: Layouts) -> list[Option]:
        group, steps = self._group, self._steps
        if not steps.row_major:  # one element has one layout
            return []
        padding = group.memdesc.padding if self._keeps_padding else ()
        if group.fixes_order:
            kept = Arrangement(group.memdesc.layout.bases("offset"), steps.block, None, padding)
            return list(self._refined([kept], layouts))
        holdings = list(dict.fromkeys(map(steps.holding, self._sites, layouts)))
        orders, partings = steps.orders(holdings), steps.partings(holdings)
        whole = [Arrangement(order, steps.block, None, padding) for order in orders]
        found = list(self._refined(whole, layouts))
        if not group.refuses_partitions:
            cuts = list(steps.cuts(partings))
            if group.tdm and all(option.has_bank_conflict for option in found):
                cuts += [cut for cut in steps.narrowing_cuts(orders[0]) if cut not in cuts]
            for cut in cuts:
                found += self._refined([replace(each, cut=cut) for each in whole], layouts)
        elif not group.tdm and group.memdesc.slots == 1:
            for parting in partings:
                found += self._refined([self._with_gap(each, parting) for each in whole], layouts)
        return found

    def _with_gap(self, whole: Arrangement, parting: Basis) -> Arrangement:
        """Where partitions are refused, a pad as large as one parts the halves at the same cost.

        In a ring it would follow every half slot, so only a lone tile gets it.
        """
        order = (*(step for step in whole.order if step != parting), parting)
        gap = self._target.partition_bytes // self._group.memdesc.element_bytes
        return replace(whole, order=order, padding=((1 << len(order) - 1, gap),))

    def _refined(self, plain: Sequence[Arrangement], layouts: Layouts) -> Iterator[Option]:
        """The arrangements with the fewest instructions, as they are and freed of conflicts."""
        planned = [(a, p) for a in plain if (p := self._appraiser.patterns(a, layouts)) is not None]
        planned.sort(key=lambda pair: sum(pattern.least_cycles for pattern in pair[1]))
        for arrangement, patterns in planned[:_ORDERS_KEPT]:
            for option in self._variants(arrangement, patterns, layouts):
                yield option
                if not option.has_bank_conflict:
                    return

    def _variants(
        self, plain: Arrangement, patterns: list[Pattern], layouts: Layouts
    ) -> Iterator[Option]:
        """Those that take the least LDS come first."""
        if option := self._appraiser.option(plain, layouts):
            yield option
        if not patterns or self._keeps_padding:
            return
        if not (self._group.tdm or self._group.fixes_order or plain.padding):
            sliced = gf2.support(pattern.plan.access.origin_mask for pattern in patterns)
            shifts = conflict_free_shifts(patterns, len(plain.piece_order), sliced, self._target)
            if option := self._appraiser.option(replace(plain, shifts=shifts), layouts):
                yield option
        yield from self._padded(plain, patterns, layouts)

    def _padded(
        self, plain: Arrangement, patterns: list[Pattern], layouts: Layouts
    ) -> Iterator[Option]:
        """Each pad that does better than all smaller ones; then, but for TDM, one more on top."""
        size = self._group.memdesc.element_bytes
        given = tuple((interval * size, pad * size) for interval, pad in plain.padding)
        intervals = [size * each for each in gf2.units(len(plain.order))]
        intervals = [each for each in intervals if not self._group.tdm or each in INTERVAL_BYTES]
        best, least_cycles = None, None
        for (interval, pad), cycles in ranked_pads(patterns, intervals, given, self._target):
            padding = sorted([*plain.padding, (interval // size, pad // size)])
            padded = replace(plain, padding=tuple(padding))
            is_better = least_cycles is None or cycles < least_cycles
            if is_better and (option := self._appraiser.option(padded, layouts)):
                best, least_cycles = padded, cycles
                yield option
        if best and not self._group.tdm and len(best.padding) < _MAX_PAD_RULES:
            yield from self._padded(best, patterns, layouts)
