"""Register layouts that may give an access some instruction. Selection has the last word."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import product
from typing import TypeVar

from gfxlds.layout import gf2
from gfxlds.layout.linear import Bases, LayoutError, LinearLayout
from gfxlds.layout.memdesc import MemDesc
from gfxlds.layout.registers import Blocked, DotOperand, Linear, RegisterEncoding
from gfxlds.target import Instruction

_T = TypeVar("_T")


def run_of(instruction: Instruction, memdesc: MemDesc) -> int:
    """How many consecutive offsets one lane addresses."""
    return instruction.bytes // memdesc.element_bytes


def run_bases(instruction: Instruction, registers: LinearLayout, memdesc: MemDesc) -> Bases:
    """The elements that must lie at offsets 1, 2, 4, ... for this instruction."""
    held = tuple(filter(any, registers.bases("register")))
    bases = registers.bases("lane") if instruction.exchange else held
    return bases[: gf2.log2(run_of(instruction, memdesc))]


def register_candidates(
    instruction: Instruction, old: RegisterEncoding, layout: LinearLayout, memdesc: MemDesc
) -> Iterator[RegisterEncoding]:
    """The plainest first."""
    run = run_of(instruction, memdesc)
    if isinstance(old, DotOperand) and old.k_width:
        yield replace(old, k_width=run)
    yield from _legal(
        _blocked(instruction, layout.in_size("lane"), layout.in_size("warp"), memdesc)
    )
    along = "lane" if instruction.exchange else "register"
    yield from _legal(iter([partial(_swapped, layout, along, memdesc, run)]))


def _legal(makers: Iterator[Callable[[], _T]]) -> Iterator[_T]:
    for make in makers:
        with suppress(LayoutError):
            yield make()


def _blocked(
    instruction: Instruction, lanes: int, warps: int, memdesc: MemDesc
) -> Iterator[Callable[[], Blocked]]:
    """Lanes run along the contiguous dimension for a transposed load, and registers otherwise."""
    order, rank = memdesc.encoding.order, len(memdesc.shape)
    along, across = order[0], order[min(1, rank - 1)]

    def spread(count: int, along_count: int) -> tuple[int, ...]:
        counts = [1] * rank
        counts[along] *= along_count
        counts[across] *= count // along_count
        return tuple(counts)

    run = run_of(instruction, memdesc)
    held = spread(run, 1 if instruction.exchange else run)
    lane_counts = gf2.units(gf2.log2(lanes) + 1)
    for lanes_along, warps_along in product(lane_counts, gf2.units(gf2.log2(warps) + 1)):
        levels = held, spread(lanes, lanes_along), spread(warps, warps_along)
        yield partial(Blocked, *levels, order, memdesc.encoding.cga)


def _swapped(layout: LinearLayout, along: str, memdesc: MemDesc, run: int) -> Linear:
    """The same bases, with those at offsets 1, 2, 4, ... traded to the front of `along`."""
    bases = {name: list(layout.bases(name)) for name in ("register", "lane", "warp")}
    for bit, wanted in enumerate(memdesc.layout.bases("offset")[: gf2.log2(run)]):
        holder = next((held for held in bases.values() if wanted in held), None)
        if holder is None or bit >= len(bases[along]):
            raise LayoutError("no trade of bases gives the run")
        holder[holder.index(wanted)], bases[along][bit] = bases[along][bit], wanted
    registers, lanes, warps = map(tuple, bases.values())
    return Linear(tuple(filter(any, registers)), lanes, warps, layout.bases("block"))
