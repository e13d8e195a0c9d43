"""The search: ctaLayouts in order of promise, and under each the buffers' options in turn."""

from __future__ import annotations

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

BUDGET = 100_000
"""In units of one buffer or access in one trial, which take about 50 microseconds each. Counting
work rather than time keeps the result the same on every machine."""
_UNITS_PER_PLAN = 20

Progress = Callable[[int, int], None]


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
        self._kernel, self._target, self._quotes = kernel, target, Quotes(target)
        self._loans, self._judge = Loans(self._quotes), Judge(kernel, self._quotes, limit_bytes)
        self._options = {g: Menus(kernel, g, self._quotes, errors[g]) for g in kernel.groups}
        self._trial_units = len(kernel.borrowers) + sum(
            len(group.allocs) + len(sites) for group, sites in kernel.sites.items()
        )
        self._trials, self._is_cut_short = 0, False
        registers = Registers(kernel, {f: f.original for f in kernel.families}, self._loans)
        kept = {g: o.original(registers.layouts(g)) for g, o in self._options.items()}
        self._leaders = [self._judge.trial(registers, kept)]
        self._judge.hot_loop_limit = self._leaders[0].hot_loop_cycles

    def run(self, report: Callable[[float], None]) -> Outcome:
        """`report` hears the share of the work that is done."""
        self._settle(self._best.registers)
        free = [family for family in self._kernel.families if not family.why_fixed]
        free.sort(key=lambda family: -sum(map(self._kernel.executions, family.dots)))
        # A buffer may feed two families, so each gets a second turn after the others have moved.
        turns = free + free[:-1]
        for turn, family in enumerate(turns):
            self._retile(family, lambda share, done=turn: report((done + share) / len(turns)))
        original, *improved = self._leaders
        return Outcome(original, improved[::-1], self._trials, self._is_cut_short)

    @property
    def _best(self) -> Trial:
        return self._leaders[-1]

    def _has_budget(self) -> bool:
        plans = len(self._quotes) + len(self._loans)
        self._is_cut_short |= self._trials * self._trial_units + plans * _UNITS_PER_PLAN > BUDGET
        return not self._is_cut_short

    def _retile(self, family: Family, report: Callable[[float], None]) -> None:
        current = self._best.registers.tilings
        others = [{**current, family: tiling} for tiling in self._tilings(family)]
        ranked = sorted(((self._least_cycles(each), each) for each in others), key=lambda p: p[0])
        done = 0
        while done < len(ranked) and _may_beat(Speed(ranked[done][0]), self._best.score):
            # Those that move equally many bytes are told apart by their options' hopes.
            peers = [tilings for least, tilings in ranked if least == ranked[done][0]]
            hopeful: list[tuple[Speed, Registers]] = []
            for tilings in peers:
                if not self._has_budget():
                    break
                registers = Registers(self._kernel, tilings, self._loans)
                hopeful.append((self._hope(registers), registers))
                report((done + len(hopeful)) / len(ranked))
            for hope, registers in sorted(hopeful, key=lambda pair: pair[0]):
                if _may_beat(hope, self._best.score):
                    self._settle(registers)
            done += len(peers)

    def _tilings(self, family: Family) -> Iterator[Tiling]:
        yield family.original
        for cta in cta_layouts(family):
            try:
                if cta != family.original.cta:
                    tiling = family.tiled(cta)
                    if is_legal_tiling(tiling, self._target):
                        yield tiling
            except LayoutError:
                continue

    def _least_cycles(self, tilings: Mapping[Family, Tiling]) -> int:
        """A bound from the bytes alone. Pairs that want the same bytes get one port."""
        total = 0
        for sites in self._kernel.sites.values():
            for site in sites:
                layout = layout_under(self._kernel, tilings, site.tensor)
                warps = layout.columns("warp")
                elements = layout.in_size("lane") << len(warps) + gf2.rank(
                    layout.columns("register")
                )
                ports = self._target.ports if any(warps[:1]) else 1
                moved_bytes = elements * site.element_bytes * self._kernel.executions(site.op)
                total += moved_bytes // (ports * self._target.port_bytes_per_cycle)
        return total

    def _hope(self, registers: Registers) -> Speed:
        hopes = (min(option.hope for option in menu) for menu in self._menus(registers).values())
        return Speed.total([registers.hope(), *hopes])

    def _menus(self, registers: Registers) -> dict[Group, list[Option]]:
        return {g: options.under(registers.layouts(g)) for g, options in self._options.items()}

    def _settle(self, registers: Registers) -> None:
        """Start from the fastest options; if the allocator spoils them, from the smallest too."""
        menus = self._menus(registers)
        fastest = {
            g: min(m, key=lambda o: (o.errors, o.hope, o.size_bytes)) for g, m in menus.items()
        }
        score = self._descend(registers, menus, fastest)
        if not score.is_sound or score.speed > self._hope(registers):
            smallest = {g: min(menu, key=_by_footprint) for g, menu in menus.items()}
            self._descend(registers, menus, smallest)

    def _descend(
        self, registers: Registers, menus: Mapping[Group, list[Option]], start: dict[Group, Option]
    ) -> Score:
        """Change one group's option at a time, for as long as that helps."""
        current, base = self._try(registers, start), registers.hope()
        stakes = sorted(
            menus, key=lambda g: min(o.hope.cycles for o in menus[g]) - start[g].hope.cycles
        )
        moves = [(group, option) for group in stakes for option in menus[group]]
        is_moving = True
        while is_moving:
            is_moving = False
            for group, option in moves:
                options = {**current.options, group: option}
                hope = Speed.total([base, *(each.hope for each in options.values())])
                if option is current.options[group] or not _may_beat(hope, current.score):
                    continue
                if not self._has_budget():
                    return current.score
                if (trial := self._try(registers, options)).score < current.score:
                    current, is_moving = trial, True
        return current.score

    def _try(self, registers: Registers, options: Mapping[Group, Option]) -> Trial:
        self._trials += 1
        trial = self._judge.trial(registers, options)
        if trial.score < self._best.score:
            self._leaders.append(trial)
        return trial


def _may_beat(hope: Speed, score: Score) -> bool:
    return not score.is_sound or hope <= score.speed


def _by_footprint(option: Option) -> tuple[int, int, int]:
    return option.errors, option.retyping.root.partitions, option.size_bytes
