"""How well a ranking of configs agrees with one table of measurements."""

from __future__ import annotations

from collections.abc import Callable
from statistics import correlation, fmean
from typing import NamedTuple

from benchmarks.measured.gemm import Config, Product
from benchmarks.measured.tables import Contest, Sweep

Cost = Callable[[Config, Product], float]
"""A predicted cost, by which configs are ranked."""
_SHORTLIST = 5


class Score(NamedTuple):
    text: str
    merit: float
    """One number for the fit to raise. It is 1 for a perfect ranking."""


def score(table: list[Contest] | Sweep, cost: Cost) -> Score:
    if not isinstance(table, Sweep):
        share = fmean(_shortlists_winner(contest, cost) for contest in table)
        return Score(f"{share:.0%}", share)
    costs = [cost(config, table.product) for config in table.times_us]
    times = list(table.times_us.values())
    regret = times[costs.index(min(costs))] / min(times) - 1
    spearman = correlation(_ranks(costs), _ranks(times))
    return Score(f"{regret:.0%}, {spearman:.2f}", spearman - regret)


def _shortlists_winner(contest: Contest, cost: Cost) -> bool:
    """Return whether the winning tile is among the best few. A tie counts against it."""
    costs = {
        tile: min(sum(cost(config, sizes) for sizes in contest.products) for config in configs)
        for tile, configs in contest.tiles.items()
    }
    winner = costs.get(contest.winner)
    return winner is not None and sum(other <= winner for other in costs.values()) <= _SHORTLIST


def _ranks(numbers: list[float]) -> list[float]:
    """Return each number's rank. Equal numbers share the mean of theirs."""
    return [sum((other < n) + (other == n) / 2 for other in numbers) for n in numbers]
