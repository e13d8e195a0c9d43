"""The reduction of older releases of Triton, in which warps combine their results in a table.

The table has a row for each element of the result, and a column for each warp along the reduced
axis. Every access moves one element per lane, in three steps with a barrier between them:

1. Each warp stores its partial results in its column.
2. Thread t loads entry t. The lanes of a row combine their entries by shuffles, and the first of
   them stores the total.
3. Each thread loads the first column of the rows that it holds in the result.

Many lanes are masked off. In the layouts here, such a lane repeats the address of an active lane.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate

from gfxlds.layout import gf2
from gfxlds.layout.linear import LinearLayout
from gfxlds.scratch.conversion import ScratchAccess, ScratchSteps
from gfxlds.scratch.swizzle import Vectors, nonzero, stored_bits
from gfxlds.selection.access import Access
from gfxlds.support.structs import replace
from gfxlds.target.record import Direction

_MASKED_WARPS = "a reduction's masked-off lanes and warps take their turn like the others"


def table_bytes(layout: LinearLayout, axis: int, element_bits: Sequence[int]) -> int:
    """Return the bytes of the tables of all operands, which are 0 unless warps share the axis."""
    if not _column_bits(layout, axis):
        return 0
    return sum(map(stored_bits, element_bits)) // 8 << _entry_bits(layout, axis)


def table_traffic(layout: LinearLayout, axis: int, element_bits: Sequence[int]) -> ScratchSteps:
    """Return the accesses and barriers of the three steps."""
    if not _column_bits(layout, axis):
        return ()
    entry_bits = _entry_bits(layout, axis)
    # The operands' tables lie side by side, widest first.
    order = sorted(range(len(element_bits)), key=lambda operand: -element_bits[operand])
    widths = [stored_bits(element_bits[operand]) for operand in order]
    starts = list(accumulate((bits // 8 << entry_bits for bits in widths), initial=0))

    def accesses(direction: Direction, *bases: Vectors, is_masked: bool = True) -> ScratchSteps:
        ins = tuple(zip(("register", "lane", "warp"), bases))
        cvt = LinearLayout(ins, (("offset", entry_bits),))
        common = ScratchAccess("write" if direction == "store" else "read", is_vectorised=False)
        if is_masked:
            idle = sum(1 << bit for bit, basis in enumerate(cvt.columns("warp")) if not basis)
            common = replace(common, assumption=_MASKED_WARPS, idle_warp_bits=idle)
        return tuple(
            replace(common, access=Access(direction, cvt, bits), start_bytes=start)
            for bits, start in zip(widths, starts)
        )

    registers, lanes, warps = _rows(layout, axis)
    columns = _columns(layout, axis)
    turns, entry_lanes, entry_warps = _entries_in_order(layout, entry_bits)
    first_lanes = tuple(basis & ~gf2.support(columns) for basis in entry_lanes)
    return (
        *accesses("store", registers, lanes, tuple(a | b for a, b in zip(warps, columns))),
        None,
        *accesses("load", turns, entry_lanes, entry_warps),
        *accesses("store", turns, first_lanes, entry_warps),
        None,
        *accesses("load", registers, lanes, warps, is_masked=False),
    )


def _column_bits(layout: LinearLayout, axis: int) -> int:
    return sum(1 for basis in layout.bases("warp") if basis[axis])


def _entry_bits(layout: LinearLayout, axis: int) -> int:
    """Return log2 of a table's entries. In a cluster, it has rows for every workgroup."""
    return layout.out_bits - layout.outs[axis][1] + _column_bits(layout, axis)


def _columns(layout: LinearLayout, axis: int) -> Vectors:
    """Return the column that each bit of the warp id selects."""
    new_bits = iter(gf2.units(_column_bits(layout, axis)))
    return tuple(next(new_bits) if basis[axis] else 0 for basis in layout.bases("warp"))


def _rows(layout: LinearLayout, axis: int) -> tuple[Vectors, Vectors, Vectors]:
    """Return the offset of the row that each distinct register, lane and warp bit selects.

    The dimensions that registers step along vary fastest, and then the others from the last.
    """
    stepped = [dim for basis in layout.bases("register") for dim, step in enumerate(basis) if step]
    order = dict.fromkeys([*stepped, *reversed(range(len(layout.outs)))])
    dims = [dim for dim in order if dim != axis]
    shifts = list(accumulate((layout.outs[d][1] for d in dims), initial=_column_bits(layout, axis)))
    registers, lanes, warps = (
        tuple(sum(basis[dim] << shift for dim, shift in zip(dims, shifts)) for basis in bases)
        for bases in map(layout.bases, ("register", "lane", "warp"))
    )
    return nonzero(registers), lanes, warps


def _entries_in_order(layout: LinearLayout, entry_bits: int) -> tuple[Vectors, Vectors, Vectors]:
    """Return the register, lane and warp bases with which the threads take the entries in turn."""
    lane_bits = len(layout.columns("lane"))
    thread_bits = lane_bits + len(layout.columns("warp"))
    bases = gf2.units(entry_bits) + (0,) * (thread_bits - entry_bits)
    return bases[thread_bits:], bases[:lane_bits], bases[lane_bits:thread_bits]
