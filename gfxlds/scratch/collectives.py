"""The sizes of, and accesses to, the scratch LDS of ops that combine data across threads.

These ops are reductions, scans, gathers, histograms and atomics.
"""

from __future__ import annotations

import operator
from collections.abc import Collection, Iterator, Sequence
from itertools import accumulate, count

from gfxlds.layout import gf2
from gfxlds.layout.linear import LinearLayout
from gfxlds.scratch.conversion import (
    ScratchAccess,
    ScratchSteps,
    conversion_traffic,
    plan_conversion,
)
from gfxlds.scratch.reduction_table import table_bytes, table_traffic
from gfxlds.scratch.swizzle import PackedBases, choose_swizzle, nonzero, stored_bits
from gfxlds.selection.access import Access
from gfxlds.target import Target
from gfxlds.target.record import Direction

BROADCAST: ScratchSteps = (ScratchAccess("write"), None, ScratchAccess("read"))
"""The steps by which one thread passes a value to the others: write, barrier, read."""

_MAX_BALLOT_BINS = 2
_MAX_BALLOT_COUNTS = 4


def reduction_bytes(
    layout: LinearLayout, axis: int, element_bits: Sequence[int], target: Target
) -> int:
    """Return the scratch bytes in which a reduction combines the partial results of its warps.

    `element_bits` has the width of each operand.
    """
    if not target.triton.reduces_by_conversion:
        return table_bytes(layout, axis, element_bits)
    sizes = (
        sum(
            bits // 8 << len(choose_swizzle(partial, gathered, bits, target).offset)
            for bits in map(stored_bits, element_bits)
        )
        for partial, gathered in _cross_warp_steps(PackedBases.of(layout), _axis_bits(layout, axis))
    )
    return max(sizes, default=0)


def reduction_traffic(
    layout: LinearLayout, axis: int, element_bits: Sequence[int], target: Target
) -> ScratchSteps:
    """Return the scratch accesses and barriers of a reduction.

    A reduction moves partial results between warps by layout conversions, so these are the accesses
    of those conversions, for each operand. Older releases use a table instead.
    """
    if not target.triton.reduces_by_conversion:
        return table_traffic(layout, axis, element_bits)
    steps: list[ScratchAccess | None] = []
    # The operands lie side by side in the scratch, widest first.
    order = sorted(range(len(element_bits)), key=lambda operand: -element_bits[operand])
    for number, (before, after) in enumerate(_reduction_conversions(layout, axis)):
        if number > 0:
            steps.append(None)
        conversions = [plan_conversion(before, after, bits, target) for bits in element_bits]
        sizes = [conversions[operand].scratch_bytes for operand in order]
        starts = dict(zip(order, accumulate(sizes, initial=0)))
        for operand, conversion in enumerate(conversions):
            if conversion.staging:
                steps += conversion_traffic(conversion.staging, starts[operand])
    return tuple(steps)


def _reduction_conversions(
    layout: LinearLayout, axis: int
) -> list[tuple[LinearLayout, LinearLayout]]:
    """Return the layouts before and after each conversion that a reduction makes.

    The last conversion may serve only to put the result into the layout of the op's result type.
    """
    axis_mask = _axis_bits(layout, axis)
    held = PackedBases.of(layout)
    pairs = list(_cross_warp_steps(held, axis_mask))
    if pairs:
        reduced = _reduced_in_warps(pairs[-1][1], axis_mask)
        result = PackedBases(*(tuple(basis & ~axis_mask for basis in bases) for bases in held))
        if reduced.threads != result.threads:
            pairs.append((reduced, result._replace(register=nonzero(result.register))))
    return [(_compacted(before), _compacted(after)) for before, after in pairs]


def _cross_warp_steps(
    held: PackedBases, axis_mask: int
) -> Iterator[tuple[PackedBases, PackedBases]]:
    """Yield the source and result layouts of each conversion in a cross-warp reduction.

    A warp reduces across its registers and lanes without LDS. As long as the reduced axis is still
    spread over warps or workgroups, a layout conversion spreads it over lanes instead, and the
    lanes then reduce it.
    """
    partial = _reduced_in_warps(held, axis_mask)
    while partial.lane and partial.index_bits & axis_mask:
        gathered = _moved_into_lanes(partial, axis_mask)
        yield partial, gathered
        partial = _reduced_in_warps(gathered, axis_mask)


def _compacted(held: PackedBases) -> LinearLayout:
    """Return `held` as a 1-D layout, dropping the tensor index bits that no basis sets.

    Those are the bits of the axis that a reduction has already removed.
    """
    kept = held.index_bits
    new_bits = (1 << bit for bit in count())
    renumbering = [next(new_bits) if bit & kept else 0 for bit in gf2.units(kept.bit_length())]
    ins = tuple(
        (name, tuple(gf2.apply(renumbering, basis) for basis in bases))
        for name, bases in held._asdict().items()
    )
    return LinearLayout(ins, (("dim0", kept.bit_count()),))


def _reduced_in_warps(held: PackedBases, axis_mask: int) -> PackedBases:
    """Return the layout of the partial results once each warp has reduced its own data.

    What remains of the reduced axis is renumbered: the warp id selects its low bits, and the
    workgroup id selects its high bits.
    """
    free_bits = (bit for bit in gf2.units(axis_mask.bit_length()) if bit & axis_mask)

    def renumbered(basis: int) -> int:
        return (basis & ~axis_mask) | next(free_bits, 0) if basis & axis_mask else basis

    return PackedBases(
        register=nonzero(tuple(basis & ~axis_mask for basis in held.register)),
        lane=tuple(basis & ~axis_mask for basis in held.lane),
        warp=tuple(map(renumbered, held.warp)),
        block=tuple(map(renumbered, held.block)),
    )


def _moved_into_lanes(held: PackedBases, axis_mask: int) -> PackedBases:
    """Return a layout that spreads the reduced axis over lanes, not warps or workgroups.

    The warp and block bases along the axis are swapped with lane bases. Zero (broadcast) lane bases
    are chosen if there are enough of them.
    """
    lanes, others = list(held.lane), list(held.warp + held.block)
    warp_bits = len(held.warp)
    moving = [index for index, basis in enumerate(others) if basis & axis_mask]
    copies = [index for index, basis in enumerate(lanes) if not basis]
    receivers = copies if len(copies) >= len(moving) else range(len(lanes))
    if len(moving) > len(lanes) and moving[0] < warp_bits:
        moving = [index for index in moving if index < warp_bits]  # Workgroups take a later step.
    for lane, other in zip(receivers, moving):
        lanes[lane], others[other] = others[other], lanes[lane]
    return PackedBases(
        held.register, tuple(lanes), tuple(others[:warp_bits]), tuple(others[warp_bits:])
    )


def scan_bytes(layout: LinearLayout, axis: int, element_bits: Sequence[int]) -> int:
    """Return the scratch bytes of a scan, which are 0 unless its axis spans several warps.

    The scratch holds one partial sum for each contiguous stretch of the axis that a warp owns.
    Triton cannot scan across workgroups, and reserves nothing for that case.
    """
    axis_mask = _axis_bits(layout, axis)
    between_warps = gf2.support(layout.columns("warp")) & axis_mask
    if not between_warps or gf2.support(layout.columns("block")) & axis_mask:
        return 0
    run_elements = gf2.lowest_bit(between_warps) // gf2.lowest_bit(axis_mask)
    return _workgroup_elements(layout) // run_elements * sum(map(stored_bits, element_bits)) // 8


def scan_traffic(layout: LinearLayout, axis: int, element_bits: Sequence[int]) -> ScratchSteps:
    """Return the scratch accesses and the barrier of a scan.

    Each warp stores its partial sums, and then loads those of all the warps along the axis.
    """
    axis_mask = _axis_bits(layout, axis)
    lanes, warps = layout.columns("lane"), layout.columns("warp")
    between_warps = gf2.support(warps) & axis_mask
    # From the lowest bit, an offset counts the threads across the axis, then the warps along the
    # axis, then the runs of one thread.
    new_bits = (1 << bit for bit in count())

    def across_axis(bases: Sequence[int]) -> tuple[int, ...]:
        return tuple(next(new_bits) if basis and not basis & axis_mask else 0 for basis in bases)

    lanes_across = across_axis(lanes)
    warps_across = across_axis(warps)
    warps_along = tuple(next(new_bits) if basis & axis_mask else 0 for basis in warps)
    runs = tuple(
        next(new_bits)
        for basis in layout.columns("register")
        if basis & ~axis_mask or basis > between_warps
    )
    offset_bits = gf2.log2(next(new_bits))

    def cvt(register: tuple[int, ...], warp: tuple[int, ...]) -> LinearLayout:
        ins = (("register", register), ("lane", lanes_across), ("warp", warp))
        return LinearLayout(ins, (("offset", offset_bits),))

    stored = cvt(runs, tuple(map(operator.or_, warps_across, warps_along)))
    loaded = cvt(nonzero(warps_along) + runs, warps_across)
    stores: list[ScratchAccess] = []
    loads: list[ScratchAccess] = []
    start_bytes = 0
    for bits in map(stored_bits, element_bits):
        store, load = Access("store", stored, bits), Access("load", loaded, bits)
        stores.append(ScratchAccess("write", store, start_bytes, is_vectorised=False))
        loads.append(ScratchAccess("read", load, start_bytes, is_vectorised=False))
        start_bytes += (bits // 8) << offset_bits
    return (*stores, None, *loads)


def gather_bytes(source: LinearLayout, indices: LinearLayout, axis: int, element_bits: int) -> int:
    """Return a gather's scratch bytes: the whole source, or 0 if lane shuffles can do the work."""

    def off_axis(layout: LinearLayout) -> LinearLayout:
        others = [name for dim, name in enumerate(layout.out_dims) if dim != axis]
        return layout.sublayout(("lane", "warp", "block"), others)

    def spans_warps(layout: LinearLayout) -> bool:
        between = gf2.support(layout.columns("warp") + layout.columns("block"))
        return bool(between & _axis_bits(layout, axis))

    if spans_warps(source) or spans_warps(indices) or off_axis(source) != off_axis(indices):
        return stored_bits(element_bits) // 8 << source.out_bits
    return 0


def gather_traffic(source: LinearLayout, indices: LinearLayout, element_bits: int) -> ScratchSteps:
    """Return a gather's scratch accesses: a row-major store of the source, then indexed loads."""

    def access(direction: Direction, layout: LinearLayout) -> Access:
        row_major = layout.with_outs(source.outs[::-1])
        cvt = LinearLayout(row_major.ins, (("offset", source.out_bits),))
        return Access(direction, cvt, stored_bits(element_bits))

    assumption = "a gather's indices conflict as little as its own coordinates would"
    stored, loaded = access("store", source), access("load", indices)
    store = ScratchAccess("write", stored, is_vectorised=False)
    load = ScratchAccess("read", loaded, is_vectorised=False, assumption=assumption)
    # Duplicate registers repeat an access. So do indices that are longer than the source along the
    # axis, and wrap round it.
    stores = source.in_size("register") // _distinct_register_count(stored.cvt)
    loads = indices.in_size("register") // _distinct_register_count(loaded.cvt)
    return (store,) * stores + (None,) + (load,) * loads


def histogram_bytes(source: LinearLayout, bins: int, counter_bits: int, target: Target) -> int:
    """Return the scratch bytes that hold a histogram's counters.

    There is a counter for each bin, but never fewer counters than a warp has lanes. A single warp
    counts up to two bins by ballot, and needs no scratch.
    """
    is_lone_warp = not source.columns("warp") and not any(source.columns("block"))
    if target.triton.counts_few_bins_by_ballot and is_lone_warp and bins <= _MAX_BALLOT_BINS:
        return 0
    return max(bins, target.lanes) * stored_bits(counter_bits) // 8


def histogram_traffic(result: LinearLayout, target: Target) -> ScratchSteps:
    """Return a histogram's scratch accesses: zero the counters, add to them, and read them.

    With very few bins and warps, each warp counts by ballot and stores its counts instead.
    """
    bins = 1 << result.out_bits
    warps = result.in_size("warp")
    if target.triton.counts_few_bins_by_ballot and bins * warps <= _MAX_BALLOT_COUNTS:
        store, load = (ScratchAccess(kind, issues=(1, 4 * bins)) for kind in ("write", "read"))
        return store, None, load
    threads = warps * result.in_size("lane")
    zeroing = ScratchAccess("write", issues=(max(bins // threads, 1), 4))
    reading = ScratchAccess("read", issues=(result.in_size("register"), 4))
    return zeroing, None, ScratchAccess("update"), None, reading


def replicated_result_bytes(
    layout: LinearLayout, element_bits: int, through_lds: Collection[str]
) -> int:
    """Return the scratch bytes needed to broadcast an atomic's result, or 0 if none are.

    When several threads hold the same element, only one performs the atomic, and the others need
    its result. `through_lds` names the layout's input dimensions, such as "warp", across which that
    takes LDS. If the layout broadcasts along one of them, the workgroup's whole part of the result
    goes through LDS.
    """
    seen = gf2.Span()
    copies = {name for name, bases in layout.ins for basis in bases if not seen.add(basis)}
    if copies.isdisjoint(through_lds):
        return 0
    return _workgroup_elements(layout) * stored_bits(element_bits) // 8


def _workgroup_elements(layout: LinearLayout) -> int:
    return 1 << (layout.out_bits - gf2.rank(layout.columns("block")))


def _distinct_register_count(layout: LinearLayout) -> int:
    return 1 << len(nonzero(layout.columns("register")))


def _axis_bits(layout: LinearLayout, axis: int) -> int:
    """Return the mask of the bits that hold `axis` when coordinates are packed in one int."""
    below = sum(bits for _, bits in layout.outs[:axis])
    return ((1 << layout.outs[axis][1]) - 1) << below
