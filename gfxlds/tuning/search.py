"""The search: ctaLayouts in order of promise, and under each the buffers' options in turn."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from gfxlds.layout import gf2
from gfxlds.layout.linear import LayoutError
from gfxlds.target import Target
from gfxlds.tuning.borrowing import Loans
from gfxlds.tuning.cta_candidates import cta_layouts
from gfxlds.tuning.families import Family, Tiling
from gfxlds.tuning.groups import Group
from gfxlds.tuning.kernel import Kernel
from gfxlds.tuning.legality import is_legal_tiling
from gfxlds.tuning.menus import Menus
from gfxlds.tuning.options import Option, Speed
from gfxlds.tuning.quotes import Quotes
from gfxlds.tuning.trials import Judge, Registers, Score, Trial, layout_under

BUDGET = 200_000
"""In units of one buffer or access looked at once, which take about 40 microseconds. The dearest
corpus kernel needs a third. Counting work, not time, gives every machine the same result."""
_UNITS_PER_MENU = 250
_UNITS_PER_LOAN = 50

Progress = Callable[[int, int], None]
Tilings = Mapping[Family, Tiling]


@dataclass(frozen=True)
class Outcome:
    original: Trial
    finalists: list[Trial]
    """Each was the best so far. The best of all comes first."""
    trials: int
    budget_exhausted: bool


class Search:
    def __init__(
        self, kernel: Kernel, errors: Mapping[Group, int], limit_bytes: int, target: Target
    ) -> None:
        """`errors` counts the diagnostics of each group that another layout might mend."""
        quotes = Quotes(target)
        self._kernel, self._target = kernel, target
        self._loans, self._judge = Loans(quotes), Judge(kernel, quotes, limit_bytes)
        self._menus = {g: Menus(kernel, g, quotes, errors[g]) for g in kernel.groups}
        self._units_per_look = len(kernel.borrowers) + sum(
            len(group.allocs) + len(sites) for group, sites in kernel.sites.items()
        )
        self._looks, self._trials, self._is_cut_short = 0, 0, False
        registers = Registers(kernel, {f: f.original for f in kernel.families}, self._loans)
        kept = {g: menus.original(registers.layouts(g)) for g, menus in self._menus.items()}
        self._leaders = [self._judge.trial(registers, kept)]
        self._judge.hot_loop_limit = self._leaders[0].hot_loop_cycles

    def run(self, report: Callable[[float], None]) -> Outcome:
        """`report` hears the share of the work that is done. The buffers always get one turn."""
        self._settle(self._best.registers)
        free = [family for family in self._kernel.families if not family.why_fixed]
        free.sort(key=lambda family: -sum(map(self._kernel.executions, family.dots)))
        # A buffer may feed two families, so each gets a second turn after the others have moved.
        turns = free + free[:-1]
        for turn, family in enumerate(turns):
            for share in self._retile(family):
                report((turn + share) / len(turns))
        original, *improved = self._leaders
        return Outcome(original, improved[::-1], self._trials, self._is_cut_short)

    @property
    def _best(self) -> Trial:
        return self._leaders[-1]

    def _may_look(self) -> bool:
        """Spend what one pass over the kernel takes, if the budget allows."""
        if not self._is_cut_short:
            self._looks += 1
            spent = self._looks * self._units_per_look + len(self._loans) * _UNITS_PER_LOAN
            spent += sum(map(len, self._menus.values())) * _UNITS_PER_MENU
            self._is_cut_short = spent > BUDGET
        return not self._is_cut_short

    def _retile(self, family: Family) -> Iterator[float]:
        """Try the family's ctaLayouts, fewest bytes first, and yield the share that is done."""
        current, by_bound = self._best.registers.tilings, defaultdict[int, list[Tilings]](list)
        for tiling in self._tilings(family):
            tilings = {**current, family: tiling}
            by_bound[self._least_cycles(tilings)].append(tilings)
        done, total = 0, sum(map(len, by_bound.values()))
        for bound in sorted(by_bound):
            if not _may_beat(Speed(bound), self._best.score):
                return
            hopes: dict[Registers, Speed] = {}
            for tilings in by_bound[bound]:
                if self._may_look():
                    registers = Registers(self._kernel, tilings, self._loans)
                    hopes[registers] = self._hope(registers)
                    yield (done := done + 1) / total
            for registers in sorted(hopes, key=hopes.__getitem__):
                if _may_beat(hopes[registers], self._best.score) and self._may_look():
                    self._settle(registers)

    def _tilings(self, family: Family) -> Iterator[Tiling]:
        if self._may_look():
            yield family.original
        for cta in cta_layouts(family):
            if not self._may_look():
                return
            try:
                tiling = family.tiled(cta)
                if cta != family.original.cta and is_legal_tiling(tiling, self._target):
                    yield tiling
            except LayoutError:
                continue

    def _least_cycles(self, tilings: Tilings) -> int:
        """A bound from the bytes alone. Pairs that want the same bytes get one port."""
        total = 0
        for site in (site for sites in self._kernel.sites.values() for site in sites):
            layout = layout_under(self._kernel, tilings, site.tensor)
            threads = layout.in_size("lane") * layout.in_size("warp")
            moved_bytes = threads * site.element_bytes << gf2.rank(layout.columns("register"))
            ports = self._target.ports if any(layout.columns("warp")[:1]) else 1
            cycles = moved_bytes // (ports * self._target.port_bytes_per_cycle)
            total += cycles * self._kernel.executions(site.op)
        return total

    def _hope(self, registers: Registers) -> Speed:
        hopes = (min(option.hope for option in menu) for menu in self._offers(registers).values())
        return Speed.total([registers.hope(), *hopes])

    def _offers(self, registers: Registers) -> dict[Group, list[Option]]:
        return {g: menus.under(registers.layouts(g)) for g, menus in self._menus.items()}

    def _settle(self, registers: Registers) -> None:
        """Start from the fastest options; if the allocator spoils them, from the smallest too."""
        offers = self._offers(registers)
        fastest = {group: min(menu, key=_by_speed) for group, menu in offers.items()}
        score = self._descend(registers, offers, fastest)
        if not score.is_sound or score.speed > self._hope(registers):
            smallest = {group: min(menu, key=_by_footprint) for group, menu in offers.items()}
            self._descend(registers, offers, smallest)

    def _descend(
        self, registers: Registers, offers: Mapping[Group, list[Option]], start: dict[Group, Option]
    ) -> Score:
        """Change one group's option at a time, the largest gain first, while that helps."""
        moves = [(group, option) for group, menu in offers.items() for option in menu]
        moves.sort(key=lambda move: move[1].hope.cycles - start[move[0]].hope.cycles)
        current, last = self._try(registers, start), None
        while current is not last:
            last, hope = current, current.hope
            for group, option in moves:
                old = current.options[group]
                new_hope = hope.swapped(old.hope, option.hope)
                if option is old or not _may_beat(new_hope, current.score):
                    continue
                if not self._may_look():
                    return current.score
                trial = self._try(registers, {**current.options, group: option})
                if trial.score < current.score:
                    current, hope = trial, trial.hope
        return current.score

    def _try(self, registers: Registers, options: Mapping[Group, Option]) -> Trial:
        self._trials += 1
        trial = self._judge.trial(registers, options)
        if trial.score < self._best.score:
            self._leaders.append(trial)
        return trial


def _may_beat(hope: Speed, score: Score) -> bool:
    return not score.is_sound or hope <= score.speed


def _by_speed(option: Option) -> tuple[int, Speed, int]:
    return option.errors, option.hope, option.size_bytes


def _by_footprint(option: Option) -> tuple[int, int, int]:
    return option.errors, option.retyping.root.partitions, option.size_bytes
