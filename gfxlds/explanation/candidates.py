"""Layouts that may let an access use a given instruction. Selection has the last word on each."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import product
from typing import TypeVar

from gfxlds.layout import gf2, tiling
from gfxlds.layout.linear import Bases, LayoutError, LinearLayout
from gfxlds.layout.memdesc import MemDesc
from gfxlds.layout.registers import Blocked, DotOperand, Linear, RegisterEncoding
from gfxlds.layout.shared import (
    Padded,
    Partitioned,
    SharedEncoding,
    SharedLinear,
    Swizzled,
    shared_layout,
)
from gfxlds.target import GFX1250, Instruction

_T = TypeVar("_T")
_Piece = Swizzled | Padded | SharedLinear
_BANK_ROW_BYTES = GFX1250.banks * GFX1250.bank_bytes
_STEP_BYTES = (16, 32, 8)
"""Pads and swizzle units worth trying: one lane's read, or two lanes'."""


def run_of(instruction: Instruction, memdesc: MemDesc) -> int:
    """How many consecutive offsets one lane addresses."""
    return instruction.bytes // memdesc.element_bytes


def run_bases(instruction: Instruction, registers: LinearLayout, memdesc: MemDesc) -> Bases:
    """The elements that must lie at offsets 1, 2, 4, ... for this instruction."""
    held = tuple(filter(any, registers.bases("register")))
    bases = registers.bases("lane") if instruction.exchange else held
    return bases[: gf2.log2(run_of(instruction, memdesc))]


def shared_candidates(
    instruction: Instruction, registers: LinearLayout, memdesc: MemDesc
) -> Iterator[SharedEncoding]:
    """The plainest first. A partitioned buffer keeps its partitions."""
    encoding, first = memdesc.encoding, run_bases(instruction, registers, memdesc)
    if not isinstance(encoding, Partitioned):
        yield from _legal(_pieces(encoding, memdesc.tile_shape, memdesc.element_bytes, first))
        return
    shape = encoding.piece_shape(memdesc.tile_shape)
    for piece in _legal(_pieces(encoding.piece, shape, memdesc.element_bytes, first)):
        yield replace(encoding, piece=piece)


def register_candidates(
    instruction: Instruction, old: RegisterEncoding, layout: LinearLayout, memdesc: MemDesc
) -> Iterator[RegisterEncoding]:
    """The plainest first."""
    run = run_of(instruction, memdesc)
    if isinstance(old, DotOperand) and old.k_width:
        yield replace(old, k_width=run)
    yield from _legal(_blocked(instruction, layout.in_size("warp"), memdesc))
    along = "lane" if instruction.exchange else "register"
    yield from _legal(iter([partial(_swapped, layout, along, memdesc, run)]))


def _legal(makers: Iterator[Callable[[], _T]]) -> Iterator[_T]:
    for make in makers:
        with suppress(LayoutError):
            yield make()


def _pieces(
    old: _Piece, shape: tiling.Shape, element_bytes: int, first: Bases
) -> Iterator[Callable[[], _Piece]]:
    steps = [size // element_bytes for size in _STEP_BYTES]
    bank_row = _BANK_ROW_BYTES // element_bytes
    for dim in old.order:
        order = (dim, *(other for other in old.order if other != dim))
        row = tiling.shape_per_cta(shape, old.cga)[dim]
        yield partial(Swizzled, 1, 1, 1, order, old.cga)
        for interval, pad in product(dict.fromkeys((max(row, bank_row), row, bank_row)), steps):
            yield partial(Padded.in_order, ((interval, pad),), order, shape, old.cga)
        for vec in steps:
            phases = max(bank_row // row, 1), min(row, bank_row) // vec
            yield partial(Swizzled, vec, *phases, order, old.cga)
    # Where no order of dimensions will do, the wanted elements go first, and the rest follow.
    plain = shared_layout(Swizzled(1, 1, 1, old.order, old.cga), shape)
    offset = (*first, *(basis for basis in plain.bases("offset") if basis not in first))
    if len(offset) == len(plain.columns("offset")):
        yield partial(SharedLinear, offset, plain.bases("block"))
        for interval, pad in product([bank_row << shift for shift in range(4)], steps):
            yield partial(Padded, ((interval, pad),), offset, plain.bases("block"), old.rank)


def _blocked(
    instruction: Instruction, warps: int, memdesc: MemDesc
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
    lane_counts = gf2.units(gf2.log2(GFX1250.lanes) + 1)
    for lanes_along, warps_along in product(lane_counts, gf2.units(gf2.log2(warps) + 1)):
        levels = held, spread(GFX1250.lanes, lanes_along), spread(warps, warps_along)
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
