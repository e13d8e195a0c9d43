"""What an op does with its scratch, step by step: accesses, and the barriers between them."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, count
from typing import Literal

from gfxlds.layout import gf2
from gfxlds.layout.linear import LinearLayout
from gfxlds.scratch.bases import nonzero, stored_bits
from gfxlds.scratch.collectives import axis_bits, reduction_exchanges
from gfxlds.scratch.conversion import Staging, plan_conversion
from gfxlds.selection.access import Access
from gfxlds.target import Target
from gfxlds.target.record import Direction


@dataclass(frozen=True, eq=False, slots=True)
class ScratchAccess:
    kind: Literal["write", "read", "update"]
    access: Access | None = None
    """None where its addresses depend on data, so that it may touch any of the scratch."""
    start_bytes: int = 0
    is_vectorised: bool = True
    assumption: str | None = None
    issues: tuple[int, int] | None = None
    """Without an `access`: how many instructions a warp issues, and their bytes, if known."""


ScratchSteps = tuple[ScratchAccess | None, ...]
"""In order of time. None is a workgroup barrier."""

BROADCAST: ScratchSteps = (ScratchAccess("write"), None, ScratchAccess("read"))
_MOST_BALLOT_COUNTS = 4


def conversion_traffic(staging: Staging, start_bytes: int = 0) -> ScratchSteps:
    """Each round but the first waits for the loads of the one before."""
    sides = (None, None) if staging.crosses_workgroups else map(staging.access, ("store", "load"))
    store, load = map(ScratchAccess, ("write", "read"), sides, (start_bytes, start_bytes))
    if staging.is_warp_local:
        return (store, load) * staging.rounds
    return ((None, store, None, load) * staging.rounds)[1:]


def reduction_traffic(
    layout: LinearLayout, axis: int, element_bits: Sequence[int], target: Target
) -> ScratchSteps:
    """Each exchange is a conversion for each operand. The widest operands lie first."""
    steps: list[ScratchAccess | None] = []
    for number, (before, after) in enumerate(reduction_exchanges(layout, axis)):
        steps += [None] * bool(number)
        conversions = [plan_conversion(before, after, bits, target) for bits in element_bits]
        order = sorted(range(len(conversions)), key=lambda index: -element_bits[index])
        starts = dict(
            zip(order, accumulate((conversions[i].scratch_bytes for i in order), initial=0))
        )
        for index, conversion in enumerate(conversions):
            if conversion.staging:
                steps += conversion_traffic(conversion.staging, starts[index])
    return tuple(steps)


def scan_traffic(layout: LinearLayout, axis: int, element_bits: Sequence[int]) -> ScratchSteps:
    """A warp stores the total of each of its runs, and then loads those of all warps.

    The scratch counts the threads across the axis fastest, then the warps along it, then the runs.
    """
    along = axis_bits(layout, axis)
    lanes, warps = layout.columns("lane"), layout.columns("warp")
    between = gf2.support(warps) & along
    fresh = (1 << bit for bit in count())
    lane = tuple(0 if basis & along or not basis else next(fresh) for basis in lanes)
    across = tuple(0 if basis & along or not basis else next(fresh) for basis in warps)
    turns = tuple(next(fresh) if basis & along else 0 for basis in warps)
    runs = [basis for basis in layout.columns("register") if basis & ~along or basis > between]
    chunks = tuple(next(fresh) for _ in runs)
    outs = (("offset", gf2.log2(next(fresh))),)
    own = tuple(map(operator.or_, across, turns))
    stored = LinearLayout((("register", chunks), ("lane", lane), ("warp", own)), outs)
    every = (*nonzero(turns), *chunks)
    loaded = LinearLayout((("register", every), ("lane", lane), ("warp", across)), outs)
    widths = list(map(stored_bits, element_bits))
    starts = list(accumulate((bits << outs[0][1] >> 3 for bits in widths), initial=0))
    parts = list(zip(widths, starts))
    stores = [
        ScratchAccess("write", Access("store", stored, bits), at, False) for bits, at in parts
    ]
    loads = [ScratchAccess("read", Access("load", loaded, bits), at, False) for bits, at in parts]
    return (*stores, None, *loads)


def histogram_traffic(result: LinearLayout) -> ScratchSteps:
    """The counters are zeroed, added to and read. A few are counted by ballot, warp by warp."""
    bins, warps = 1 << result.out_bits, result.in_size("warp")
    if bins * warps <= _MOST_BALLOT_COUNTS:
        store, load = (ScratchAccess(kind, issues=(1, 4 * bins)) for kind in ("write", "read"))
        return store, None, load
    zeroing = ScratchAccess("write", issues=(max(bins // (warps * result.in_size("lane")), 1), 4))
    reading = ScratchAccess("read", issues=(1 << len(nonzero(result.columns("register"))), 4))
    return zeroing, None, ScratchAccess("update"), None, reading


def gather_traffic(source: LinearLayout, indices: LinearLayout, element_bits: int) -> ScratchSteps:
    """The source is stored row by row, and each lane then loads what its indices name."""

    def access(direction: Direction, layout: LinearLayout) -> Access:
        row_major = layout.with_outs(source.outs[::-1])
        cvt = LinearLayout(row_major.ins, (("offset", source.out_bits),))
        return Access(direction, cvt, stored_bits(element_bits))

    assumption = "a gather's indices conflict as little as its own coordinates would"
    store = ScratchAccess("write", access("store", source), is_vectorised=False)
    loaded = access("load", indices)
    # Indices that are longer than the source along the axis wrap round it.
    held, apart = (len(nonzero(each.columns("register"))) for each in (indices, loaded.cvt))
    return (
        store,
        None,
        *(ScratchAccess("read", loaded, 0, False, assumption),) * (1 << held - apart),
    )
