"""The scratch of ops in which warps pool data: reductions, scans, gathers, histograms, atomics."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from itertools import count

from gfxlds.layout import gf2
from gfxlds.layout.linear import LinearLayout
from gfxlds.scratch.bases import PackedBases, nonzero, stored_bits
from gfxlds.scratch.swizzle import choose_swizzle
from gfxlds.target import Target

_MAX_BALLOT_BINS = 2


def reduction_bytes(
    layout: LinearLayout, axis: int, element_bits: Sequence[int], target: Target
) -> int:
    """The partial results of all operands, on their way from several warps into one."""
    sizes = (
        sum(
            bits // 8 << len(choose_swizzle(partial, gathered, bits, target).offset)
            for bits in map(stored_bits, element_bits)
        )
        for partial, gathered in _gatherings(PackedBases.of(layout), axis_bits(layout, axis))
    )
    return max(sizes, default=0)


def reduction_exchanges(layout: LinearLayout, axis: int) -> list[tuple[LinearLayout, LinearLayout]]:
    """The layouts before and after each conversion. The last may only restore the result's."""
    along, held = axis_bits(layout, axis), PackedBases.of(layout)
    pairs = list(_gatherings(held, along))
    result = PackedBases(*(tuple(basis & ~along for basis in bases) for bases in held))
    if pairs and (last := _reduced_in_warps(pairs[-1][1], along))[1:] != result[1:]:
        pairs.append((last, result._replace(register=nonzero(result.register))))
    return [(_packed_tightly(before), _packed_tightly(after)) for before, after in pairs]


def _gatherings(held: PackedBases, along: int) -> Iterator[tuple[PackedBases, PackedBases]]:
    """Registers and lanes reduce without LDS. While warps or workgroups still differ along the
    axis, a layout conversion moves that difference into the lanes, which then reduce it."""
    partial = _reduced_in_warps(held, along)
    while partial.lane and partial.index_bits & along:
        gathered = _moved_into_lanes(partial, along)
        yield partial, gathered
        partial = _reduced_in_warps(gathered, along)


def _packed_tightly(held: PackedBases) -> LinearLayout:
    """Without the bits of the index that have been reduced away."""
    kept, numbers = held.index_bits, (1 << bit for bit in count())
    moved = [next(numbers) if bit & kept else 0 for bit in gf2.units(kept.bit_length())]
    ins = (
        (name, tuple(gf2.apply(moved, b) for b in bases)) for name, bases in held._asdict().items()
    )
    return LinearLayout(tuple(ins), (("dim0", kept.bit_count()),))


def _reduced_in_warps(held: PackedBases, along: int) -> PackedBases:
    """What is left of the axis, renumbered so that warps hold its low bits, workgroups its high."""
    fresh = (bit for bit in gf2.units(along.bit_length()) if bit & along)
    register, lane = (tuple(b & ~along for b in bases) for bases in held[:2])
    warp, block = (
        tuple(b & ~along | next(fresh, 0) if b & along else b for b in bases) for bases in held[2:]
    )
    return PackedBases(nonzero(register), lane, warp, block)


def _moved_into_lanes(held: PackedBases, along: int) -> PackedBases:
    """Swap the warp and block bases on the axis with lane bases: copies, if there are enough."""
    lanes, others = list(held.lane), list(held.warp + held.block)
    warp_bits = len(held.warp)
    moving = [place for place, basis in enumerate(others) if basis & along]
    copies = [place for place, basis in enumerate(lanes) if not basis]
    takers = copies if len(copies) >= len(moving) else range(len(lanes))
    if len(moving) > len(lanes) and moving[0] < warp_bits:
        moving = [place for place in moving if place < warp_bits]  # Workgroups take a later step.
    for lane, other in zip(takers, moving):
        lanes[lane], others[other] = others[other], lanes[lane]
    return PackedBases(
        held.register, tuple(lanes), tuple(others[:warp_bits]), tuple(others[warp_bits:])
    )


def scan_bytes(layout: LinearLayout, axis: int, element_bits: Sequence[int]) -> int:
    """A total for each unbroken run of the axis that one warp holds, if warps share the axis.

    Triton cannot scan across workgroups, and reserves nothing for it.
    """
    along = axis_bits(layout, axis)
    between_warps = gf2.support(layout.columns("warp")) & along
    if not between_warps or gf2.support(layout.columns("block")) & along:
        return 0
    run_elements = (between_warps & -between_warps) // (along & -along)
    return _workgroup_elements(layout) // run_elements * sum(map(stored_bits, element_bits)) // 8


def gather_bytes(source: LinearLayout, indices: LinearLayout, axis: int, element_bits: int) -> int:
    """The whole source, unless a shuffle can fetch whatever an index may name."""

    def off_axis(layout: LinearLayout) -> LinearLayout:
        others = [name for dim, name in enumerate(layout.out_dims) if dim != axis]
        return layout.sublayout(("lane", "warp", "block"), others)

    def spans_warps(layout: LinearLayout) -> bool:
        between = gf2.support(layout.columns("warp") + layout.columns("block"))
        return bool(between & axis_bits(layout, axis))

    if spans_warps(source) or spans_warps(indices) or off_axis(source) != off_axis(indices):
        return stored_bits(element_bits) // 8 << source.out_bits
    return 0


def histogram_bytes(source: LinearLayout, bins: int, counter_bits: int, target: Target) -> int:
    """A counter for each bin, and at least one a lane. A lone warp counts two bins by ballot."""
    is_lone_warp = not source.columns("warp") and not any(source.columns("block"))
    if is_lone_warp and bins <= _MAX_BALLOT_BINS:
        return 0
    return max(bins, target.lanes) * stored_bits(counter_bits) // 8


def replicated_result_bytes(
    layout: LinearLayout, element_bits: int, through_lds: Collection[str]
) -> int:
    """A workgroup's share of an atomic's result, if any of the levels `through_lds` has copies.

    Only one holder of an element performs the atomic; the others must be told what it returned.
    """
    seen = gf2.Span()
    copies = {name for name, bases in layout.ins for basis in bases if not seen.add(basis)}
    if copies.isdisjoint(through_lds):
        return 0
    return _workgroup_elements(layout) * stored_bits(element_bits) // 8


def _workgroup_elements(layout: LinearLayout) -> int:
    return 1 << layout.out_bits - gf2.rank(layout.columns("block"))


def axis_bits(layout: LinearLayout, axis: int) -> int:
    """The bits of a packed index that hold the coordinate along `axis`."""
    below = sum(bits for _, bits in layout.outs[:axis])
    return (1 << layout.outs[axis][1]) - 1 << below
