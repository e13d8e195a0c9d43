"""The parts of a candidate shared layout: element order, partitioning, swizzle, pads.

An element order is a list of *steps*: basis vectors that each set one bit of one tensor coordinate.
`TileSteps` proposes orders and partitionings. Swizzles and pads are then computed from each
access's `Pattern`, which gives its lanes' addresses.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from itertools import islice, permutations, product
from typing import NamedTuple

import numpy as np
from msgspec import Struct, field

from gfxlds.advice.tuning.buffer_classes import BufferClass, Retyping
from gfxlds.advice.tuning.search_space import TensorTransfer
from gfxlds.analysis.triton import copies
from gfxlds.cost.model import bank_loads
from gfxlds.dialects.effects import Mechanism
from gfxlds.layout import gf2, tiling
from gfxlds.layout.linear import Bases, Basis, LinearLayout
from gfxlds.layout.shared import (
    Padded,
    Padding,
    Partitioned,
    SharedEncoding,
    SharedLinear,
    Swizzled,
    padded_offset,
    shared_layout,
)
from gfxlds.selection.access import local_cvt
from gfxlds.selection.plan import Plan
from gfxlds.support.structs import replace
from gfxlds.target import Target
from gfxlds.transfer.tdm import TdmCopy


class Partitioning(NamedTuple):
    """A split of a tile into bands of `size` elements along `dim`, dealt to partitions in turn."""

    dim: int
    size: int
    partitions: int = 2


class Arrangement(Struct, frozen=True):
    """A shared layout, described by the parts that the search varies."""

    order: Bases
    """The element order: the basis vector of each offset bit, lowest bit first.

    It covers one workgroup's share of the tile, before any swizzle.
    """
    block: Bases
    partitioning: Partitioning | None = None
    padding: Padding = ()
    shifts: Mapping[int, int] = field(default_factory=dict[int, int])
    """The swizzle, as a map from a bit of the offset to the mask that it XORs in.

    It is ignored if the arrangement has padding.
    """

    @property
    def piece_order(self) -> Bases:
        partitioning = self.partitioning
        return tuple(
            step
            for step in self.order
            if not partitioning or step[partitioning.dim] < partitioning.size
        )

    def encoding(self) -> SharedEncoding:
        """Return the simplest encoding with this layout. Raises LayoutError if there is none."""
        piece = _piece(self.piece_order, self.block, self.padding, tuple(self.shifts.items()))
        if not self.partitioning:
            return piece
        pieces = 1 << len(self.order) - len(self.piece_order)
        return Partitioned(
            self.partitioning.partitions,
            pieces // self.partitioning.partitions,
            self.partitioning.dim,
            piece,
        )


@lru_cache(maxsize=4096)  # the buffers of an unrolled loop all try the same ones
def _piece(
    order: Bases, block: Bases, padding: Padding, shifts: tuple[tuple[int, int], ...]
) -> Swizzled | Padded | SharedLinear:
    """Return the encoding of one partition's piece of an `Arrangement`."""
    rank, masks = len(order[0]), dict(shifts)
    if padding:
        return Padded(padding, order, block, rank)
    plain = tiling.onto_shape({"offset": order}, tiling.extents(order, rank))
    shifted = (bit ^ masks.get(bit, 0) for bit in gf2.units(len(order)))
    offset = tuple(plain.unpack(gf2.apply(plain.matrix, column)) for column in shifted)
    return _simplest_encoding(SharedLinear(offset, block), SharedLinear(order, block).order)


def _simplest_encoding(linear: SharedLinear, order: tuple[int, ...]) -> Swizzled | SharedLinear:
    swizzled = Swizzled(1, 1, 1, order, linear.cga)
    if shifted := [basis for basis in linear.offset if _dimensions(basis) > 1]:
        vec, per_phase = (max(shifted[0][dim], 1) for dim in order[:2])
        if not gf2.is_power_of_two(vec) or not gf2.is_power_of_two(per_phase):
            return linear
        swizzled = Swizzled(vec, per_phase, 1 << len(shifted), order, linear.cga)
    is_same = shared_layout(swizzled, linear.shape) == shared_layout(linear, linear.shape)
    return swizzled if is_same else linear


def _dimensions(basis: Basis) -> int:
    return len(basis) - basis.count(0)


class AccessBases(Struct, frozen=True):
    """The register layout of an access, in the coordinates of the buffer instead of its view."""

    register: Bases
    lane: Bases
    warp: Bases
    may_transpose: bool


class TileSteps:
    """Proposes element orders and partitionings for a buffer, from its accesses' layouts.

    A step is a basis vector that sets one bit of one coordinate of the tile. An access may go
    through a view, such as a transpose, which changes coordinates but keeps offsets. To translate
    such an access to the buffer's coordinates, the buffer is given a row-major "probe" encoding, in
    which each offset bit is a known step.
    """

    def __init__(self, buffers: BufferClass, target: Target) -> None:
        tile, self.block = buffers.memdesc.tile_shape, buffers.memdesc.layout.bases("block")
        self._buffers, self._target, self.rank = buffers, target, len(tile)
        self.row_major: Bases = tuple(
            step
            for dim in reversed(range(self.rank))
            for size in gf2.units(gf2.log2(tile[dim]))
            if (step := tuple(size * (d == dim) for d in range(self.rank))) not in self.block
        )

    @cached_property
    def _probe(self) -> Retyping:
        return self._buffers.with_encoding(SharedLinear(self.row_major, self.block))

    def access_bases(self, transfer: TensorTransfer, registers: LinearLayout) -> AccessBases:
        cvt = local_cvt(registers, self._probe.memdesc(transfer.memdesc).layout)
        levels = (tuple(map(self._at, cvt.columns(name))) for name in ("register", "lane", "warp"))
        return AccessBases(
            *levels,
            may_transpose=transfer.event.kind == "read"
            and transfer.event.mechanism is Mechanism.DS,
        )

    def orders(self, accesses: Sequence[AccessBases]) -> list[Bases]:
        """Return the element orders to try for the buffer.

        They are the current order of dimensions, one order with each dimension fastest, and orders
        that make contiguous what some access could move in one instruction. A buffer that TDM
        copies has only TDM's order.
        """
        if self._buffers.tdm:
            return [self._tdm_order(self._buffers.tdm[0][1])]
        kept = self.by_dimensions(self._buffers.memdesc.encoding.order)
        fastest = [self._starting_with([step]) for step in self.row_major if max(step) == 1]
        return list(
            dict.fromkeys([kept, *fastest, *map(self._starting_with, self._runs(accesses))])
        )

    def separating_steps(self, accesses: Iterable[AccessBases]) -> list[Basis]:
        """Return the coordinate bits that split an access's data between the two SIMD pairs.

        Such a bit changes with bit 0 of the warp id, which selects the pair, and with no other warp
        bit or lane bit. Each is returned as a basis vector.
        """
        steps = (
            step
            for access in accesses
            for step in self.row_major
            if access.warp and _has(access.warp[0], step)
            if not any(_has(other, step) for other in access.lane + access.warp[1:])
        )
        return list(dict.fromkeys(steps))

    def partitionings(self, separating_steps: Sequence[Basis]) -> Iterator[Partitioning]:
        """Yield the ways to split a tile across LDS partitions at given coordinate bits.

        Each basis in `separating_steps` names one bit of one coordinate. It gives a two-way split,
        and also a four-way split if the next higher bit is given too. Dimensions that are divided
        among workgroups are skipped.
        """
        for step in separating_steps:
            dim = _dim_of(step)
            if not any(basis[dim] for basis in self.block):
                yield Partitioning(dim, step[dim])
                if tuple(2 * size for size in step) in separating_steps:
                    yield Partitioning(dim, step[dim], partitions=4)

    def narrowing_partitionings(self, order: Bases) -> Iterator[Partitioning]:
        """Yield the ways to split a tile across LDS partitions that shorten its rows.

        A TDM copy can pad at only one fixed interval. With shorter rows, that padding can move more
        of the lanes to different banks.
        """
        size = self._buffers.memdesc.element_bytes
        steps = [step for step in order if _dim_of(step) == _dim_of(order[0])]
        widest = self._target.plain("load")[0].bytes
        wide = [step for step in steps if max(step) * size >= widest]
        return (partitioning for step in wide for partitioning in self.partitionings([step]))

    def _runs(self, accesses: Sequence[AccessBases]) -> Iterator[Bases]:
        memdesc = self._buffers.memdesc
        bits = gf2.log2(self._target.plain("load")[0].bytes // memdesc.element_bytes)
        transposed = self._target.transposed(memdesc.element_bits)
        for access in accesses:
            held = [step for step in dict.fromkeys(access.register) if step in self.row_major]
            yield tuple(held[:bits])
            # Registers that others hold too make those accesses wider as well.
            held.sort(key=lambda step: -sum(step in other.register for other in accesses))
            yield tuple(held[:bits])
            if access.may_transpose and transposed and transposed.exchange:
                lanes = access.lane[: len(transposed.exchange.element)]
                yield tuple(step for step in dict.fromkeys(lanes) if step in self.row_major)

    def _starting_with(self, run: Sequence[Basis]) -> Bases:
        dims = dict.fromkeys([*map(_dim_of, run), *reversed(range(self.rank))])
        return tuple(dict.fromkeys([*run, *self.by_dimensions(list(dims))]))

    def by_dimensions(self, dims: Sequence[int]) -> Bases:
        return tuple(sorted(self.row_major, key=lambda step: dims.index(_dim_of(step))))

    def _tdm_order(self, member: copies.TdmMember) -> Bases:
        """Return the element order of a buffer that is row-major as this TDM copy sees it.

        The copy may go through a view of the buffer, such as a transpose.
        """
        places = TdmCopy("load", self._probe.memdesc(member.memdesc), warps=1).places
        return tuple(map(self._at, places.values()))

    def _at(self, offset: int) -> Basis:
        layout = self._probe.root.layout
        return layout.unpack(gf2.apply(layout.columns("offset"), offset))


def _dim_of(step: Basis) -> int:
    return step.index(max(step))


def _has(basis: Basis, step: Basis) -> bool:
    return any(coordinate & size for coordinate, size in zip(basis, step))


class Pattern(Struct, frozen=True):
    """The offsets that a warp's lanes address in one instruction of an access.

    The access's other instructions repeat this pattern at other base offsets.
    """

    plan: Plan
    weight: int
    """How many instructions with this pattern one warp issues over the whole kernel."""
    lanes: Sequence[int]
    """For each bit of the lane id, the element offset that it XORs into a lane's address."""

    @staticmethod
    def of(plan: Plan, weight: int) -> Pattern:
        lanes = [plan.access.split(lane)[0] for lane in plan.addr_layout.columns("lane")]
        return Pattern(plan, weight, lanes)

    @property
    def least_cycles(self) -> int:
        return self.weight * len(self.plan.instruction.banking.groups)

    @property
    def element_bytes(self) -> int:
        return self.plan.access.element_bits // 8

    @property
    def run_elements(self) -> int:
        return self.plan.instruction.bytes // self.element_bytes

    @property
    def together(self) -> list[int]:
        """A basis of the XOR differences between the offsets of lanes in one lane group.

        LDS serves the lanes of a group at the same time, so only they can have a bank conflict.
        """
        return [gf2.apply(self.lanes, step) for step in self.plan.instruction.banking.steps]

    def row_elements(self, target: Target) -> int:
        """Return the number of elements in one row of the LDS banks that this access uses."""
        return self.plan.instruction.banking.banks * target.bank_bytes // self.element_bytes

    def moved(self, matrix: Sequence[int]) -> Pattern:
        return replace(self, lanes=[gf2.apply(matrix, lane) for lane in self.lanes])


def conflict_free_shifts(
    patterns: Sequence[Pattern], offset_bits: int, unshifted: int, target: Target
) -> dict[int, int]:
    """Return an XOR swizzle that avoids the bank conflicts of the accesses in `patterns`.

    It maps each high bit of the LDS offset to a mask that the bit XORs into the offset. The bits in
    `unshifted` get no mask. Two offsets share a bank when they differ by an XOR of swizzled high
    bits, so the offsets of lanes that are served together must never differ by such a value. Each
    bit in turn takes the simplest mask that keeps this true for the most traffic. Masks are
    multiples of the widest access's vector length, so that no access becomes narrower.
    """
    word = max(target.bank_bytes // patterns[0].element_bytes, 1)
    step = max(word, *(pattern.run_elements for pattern in patterns))
    rows = [pattern.row_elements(target) for pattern in patterns]
    spans = [
        gf2.Span([*gf2.units(gf2.log2(max(word, pattern.run_elements))), *pattern.together])
        for pattern in patterns
    ]
    shifts: dict[int, int] = {}
    high = gf2.units(offset_bits)[gf2.log2(min(rows)) :]
    for bit in sorted(high, key=lambda bit: not bit & unshifted):
        affected = [(p.weight, span) for p, span, row in zip(patterns, spans, rows) if row <= bit]
        shifts_by_weight = sorted(range(0, min(bit, max(rows)), step), key=int.bit_count)
        choices = [0] if bit & unshifted else shifts_by_weight
        clashes = [sum(weight for weight, span in affected if bit ^ c in span) for c in choices]
        shifts[bit] = choices[clashes.index(min(clashes))]
        for _, span in affected:
            span.add(bit ^ shifts[bit])
    return {bit: shift for bit, shift in shifts.items() if shift}


def ranked_pads(
    patterns: Sequence[Pattern], intervals: Iterable[int], padding: Padding, target: Target
) -> list[tuple[tuple[int, int], int]]:
    """Return each (interval, pad) that saves bank cycles when added to `padding`.

    Each pair comes with the resulting cycles. All sizes are in bytes. The pairs that add the fewest
    bytes come first.
    """
    pads = aligned_pads(patterns, target)
    pairs = [(interval, pad) for interval in intervals if interval >= pads[0] for pad in pads]
    pairs.sort(key=lambda pair: (pair[1] / pair[0], pair))
    unpadded, *totals = padded_cycles(patterns, [(1, 0), *pairs], padding, target)
    return [(pair, total) for pair, total in zip(pairs, totals) if total < unpadded]


def padded_cycles(
    patterns: Sequence[Pattern], pairs: Sequence[tuple[int, int]], padding: Padding, target: Target
) -> list[int]:
    """Return the weighted bank cycles under each (interval, pad) pair, on top of `padding`."""
    intervals, pads = np.array(pairs).T[:, :, None]
    cycles = np.zeros(len(intervals), np.int64)
    for pattern in patterns:
        instruction = pattern.plan.instruction
        offsets = [offset * pattern.element_bytes for offset in gf2.images(pattern.lanes)]
        padded = np.array([padded_offset(offset, padding) for offset in offsets])
        addresses = padded + np.array(offsets) // intervals * pads
        loads = bank_loads(addresses, instruction, instruction.banking, target)
        cycles += pattern.weight * loads.max(axis=-1).sum(axis=-1)
    return cycles.tolist()


def aligned_pads(patterns: Sequence[Pattern], target: Target) -> Sequence[int]:
    """Return the padding sizes to try, in bytes.

    They are the powers of two that keep every access aligned and are smaller than one row of all
    the LDS banks.
    """
    run = max(pattern.plan.instruction.bytes for pattern in patterns)
    return gf2.units(gf2.log2(target.banks * target.bank_bytes))[gf2.log2(run) :]


_MOST_ORDERS = 120
"""The most permutations of a tile's row-index bits that are tried.

This is 5!, since the lanes that LDS serves together differ in at most five such bits.
"""


def direct_arrangements(
    plain: Arrangement, patterns: Sequence[Pattern], run: int, target: Target
) -> Iterator[Arrangement]:
    """Yield the least conflicted layouts of a buffer that direct-to-LDS loads must fill.

    There are up to three variants of the arrangement `plain`: swizzled, padded, and padded with
    permuted rows. `patterns` gives the addresses of the buffer's other accesses, and `run` is the
    number of elements that one lane loads.

    One warp's load fills a contiguous range that no pad may interrupt. A pad can therefore separate
    rows that are read together only if they are in different ranges. A swizzle must be a
    `swizzled_shared` one, which Triton applies by exchanging global pointers between lanes.
    """
    fast = plain.order[0].index(max(plain.order[0]))
    row_bits = next((n for n, step in enumerate(plain.order) if not step[fast]), len(plain.order))
    if swizzles := list(_swizzles(len(plain.order), row_bits, run, patterns, target)):
        yield replace(plain, shifts=min(swizzles, key=lambda pair: pair[0])[1])
    stretch, size = run * target.lanes, patterns[0].element_bytes
    pairs = [(stretch * size, pad) for pad in aligned_pads(patterns, target)]
    kept = [list(range(len(plain.order)))]
    for orders in (kept, _row_orders(len(plain.order), row_bits, stretch, patterns, target)):
        priced: list[tuple[int, int, list[int]]] = []
        for order in orders:
            matrix = [1 << order.index(bit) for bit in range(len(order))]
            cycles = padded_cycles(
                [pattern.moved(matrix) for pattern in patterns], pairs, (), target
            )
            priced += [(total, pad, order) for total, (_, pad) in zip(cycles, pairs)]
        _, pad, order = min(priced)
        steps = tuple(plain.order[bit] for bit in order)
        yield replace(plain, order=steps, padding=((stretch, pad // size),))


def _swizzles(
    bits: int, row_bits: int, run: int, patterns: Sequence[Pattern], target: Target
) -> Iterator[tuple[int, dict[int, int]]]:
    """Yield each swizzle that vec, perPhase and maxPhase can express, with its cost.

    Each item is the LDS cycles of the accesses in `patterns`, and the swizzle as a map from a bit
    of the offset to the mask that it XORs in.
    """
    least = gf2.log2(max(run, *(pattern.run_elements for pattern in patterns)))
    for vec, first in product(range(least, row_bits), range(row_bits, bits)):
        for phases in range(1, min(row_bits - vec, bits - first) + 1):
            shifts = {1 << first + n: 1 << vec + n for n in range(phases)}
            matrix = [bit ^ shifts.get(bit, 0) for bit in gf2.units(bits)]
            moved = [pattern.moved(matrix) for pattern in patterns]
            yield padded_cycles(moved, [(1, 0)], (), target)[0], shifts


def _row_orders(
    bits: int, row_bits: int, stretch: int, patterns: Sequence[Pattern], target: Target
) -> Iterator[list[int]]:
    """Yield permutations of an LDS offset's bits that reorder a tile's rows.

    The lowest `row_bits` bits, which index within a row, stay in place. `stretch` is the number of
    elements between two pads.
    """
    read = gf2.support(step for pattern in patterns for step in pattern.together)
    wanted = [bit for bit in range(row_bits, bits) if read >> bit & 1]
    others = [bit for bit in range(row_bits, bits) if bit not in wanted]
    # Rows that fit beside each other in the banks need no pad. The others fill up the stretch.
    beside = max(gf2.log2(min(pattern.row_elements(target) for pattern in patterns)) - row_bits, 0)
    filling = max(gf2.log2(stretch) - row_bits - beside, 0)
    for rows in islice(permutations(wanted), _MOST_ORDERS):
        yield [
            *range(row_bits),
            *rows[:beside],
            *others[:filling],
            *rows[beside:],
            *others[filling:],
        ]
