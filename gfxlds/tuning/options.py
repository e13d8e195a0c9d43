"""One encoding for a group of buffers, judged as if the allocator were kind.

Where the buffers really land is for `trials`.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from gfxlds.layout.linear import LayoutError, LinearLayout
from gfxlds.layout.shared import Padded, Partitioned, SharedEncoding, Swizzled
from gfxlds.transfer.problem import first_error
from gfxlds.transfer.tdm import plan_tdm
from gfxlds.transfer.tdm_checks import tdm_problems
from gfxlds.tuning.arrangement import Arrangement
from gfxlds.tuning.banking import Pattern
from gfxlds.tuning.groups import Group, Retyping
from gfxlds.tuning.kernel import Kernel, Site
from gfxlds.tuning.legality import is_legal_retyping
from gfxlds.tuning.quotes import Price, Quote, Quotes

Layouts = tuple[LinearLayout, ...]
"""The register layout at each of a group's sites."""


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
class Option:
    retyping: Retyping
    quotes: Sequence[tuple[Site, Quote]]
    prices: Sequence[Price]
    hope: Speed
    errors: int = 0
    """Those that the kernel has with it. Only the original encoding can have any."""

    @property
    def has_bank_conflict(self) -> bool:
        return any(price.has_bank_conflict for price in self.prices)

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
            self.errors <= other.errors
            and self.hope <= other.hope
            and self.size_bytes <= other.size_bytes
            and self.retyping.root.partitions <= other.retyping.root.partitions
        )


class Appraiser:
    """Turns arrangements of one group into options. What no register layout affects, it keeps."""

    def __init__(self, kernel: Kernel, group: Group, quotes: Quotes) -> None:
        self._kernel, self._group, self._quotes = kernel, group, quotes
        self._retypings: dict[SharedEncoding, Retyping] = {}
        self._tdm_speeds: dict[Retyping, Speed | None] = {}

    def original(self, layouts: Layouts, errors: int) -> Option:
        """`errors` leaves out the misaligned transposed loads, which depend on the layouts."""
        retyping, quotes = Retyping(self._group, {}), list[tuple[Site, Quote]]()
        for site, layout in zip(self._kernel.sites[self._group], layouts):
            try:
                quotes.append((site, self._quote(site, layout, retyping)))
            except LayoutError:
                errors += 1
        option = self._option(retyping, quotes, self._tdm_speed(retyping))
        misaligned = (q for (_, q), price in zip(quotes, option.prices) if not price.is_aligned)
        errors += sum(quote.plan.instruction.exchange is not None for quote in misaligned)
        return replace(option, errors=errors)

    def option(self, arrangement: Arrangement, layouts: Layouts) -> Option | None:
        """None if it is illegal, or misaligns any access."""
        try:
            retyping = self._retyping(arrangement)
            if retyping not in self._tdm_speeds:
                is_legal = is_legal_retyping(self._kernel, retyping, self._quotes.target)
                self._tdm_speeds[retyping] = self._tdm_speed(retyping) if is_legal else None
            if (speed := self._tdm_speeds[retyping]) is None:
                return None
            option = self._option(retyping, self._quoted(retyping, layouts), speed)
        except LayoutError:
            return None
        return option if all(price.is_aligned for price in option.prices) else None

    def patterns(self, arrangement: Arrangement, layouts: Layouts) -> list[Pattern] | None:
        """Even of one that is illegal as it stands, since a pad may change that."""
        try:
            quotes = self._quoted(self._retyping(arrangement), layouts)
        except LayoutError:
            return None
        weights = Counter[Quote]()
        for site, quote in quotes:
            weights[quote] += self._kernel.executions(site.op) * quote.plan.count
        return [Pattern(quote.plan, weight) for quote, weight in weights.items()]

    def _retyping(self, arrangement: Arrangement) -> Retyping:
        if (encoding := arrangement.encoding()) not in self._retypings:
            self._retypings[encoding] = self._group.laid_out(encoding)
        return self._retypings[encoding]

    def _quoted(self, retyping: Retyping, layouts: Layouts) -> list[tuple[Site, Quote]]:
        sites = self._kernel.sites[self._group]
        return [(site, self._quote(site, layout, retyping)) for site, layout in zip(sites, layouts)]

    def _quote(self, site: Site, layout: LinearLayout, retyping: Retyping) -> Quote:
        return self._quotes.of_site(site, layout, retyping.memdesc(site.memdesc))

    def _option(self, retyping: Retyping, quotes: list[tuple[Site, Quote]], tdm: Speed) -> Option:
        prices = [
            quote.at_best(retyping.memdesc(site.memdesc).place_of(site.spots[0].origin) or 0)
            for site, quote in quotes
        ]
        weights = (self._kernel.executions(site.op) for site, _ in quotes)
        cycles = sum(weight * price.cycles for weight, price in zip(weights, prices))
        return Option(retyping, quotes, prices, tdm._replace(cycles=cycles))

    def _tdm_speed(self, retyping: Retyping) -> Speed:
        speeds: list[Speed] = []
        for op, member in self._group.tdm:
            copy = replace(member.copy, memdesc=retyping.memdesc(member.memdesc))
            if not (retyping.is_original and first_error(tdm_problems(copy))):
                plan, times = plan_tdm(copy), self._kernel.executions(op)
                line_bytes = min(plan.row_bytes, self._quotes.target.cache_line_bytes)
                speeds.append(Speed(0, times * plan.count, times * plan.moved_bytes // line_bytes))
        return Speed.total(speeds)
