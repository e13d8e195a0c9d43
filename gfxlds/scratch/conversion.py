"""How a convert_layout moves its data: within registers, by shuffles, or through LDS."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from typing import Literal

from gfxlds.layout import gf2
from gfxlds.layout.linear import LayoutError, LinearLayout
from gfxlds.scratch.bases import PackedBases, Vectors, stored_bits
from gfxlds.scratch.swizzle import Swizzle, choose_swizzle
from gfxlds.selection.access import Access
from gfxlds.target import Target
from gfxlds.target.record import Direction

Path = Literal["registers", "shuffle", "lds"]


@dataclass(frozen=True, slots=True)
class Staging:
    """A conversion through LDS. Each round stores a piece of the tensor, then loads it back."""

    element_bits: int
    """The width of an element in LDS."""
    layout: LinearLayout
    """(offset, block, round) -> (dim0, dim1, ...): what the scratch holds."""
    store: LinearLayout
    """(register, lane, warp, block) -> (offset, block), in elements, for any one round."""
    load: LinearLayout
    """As `store`."""
    stored_from: LinearLayout
    """(register of `store`, round) -> the source's register."""
    loaded_from: LinearLayout
    """The result's register -> (register of `load`, round). Copies share one loaded register."""
    is_warp_local: bool = False
    """Whether each warp has elements of its own and keeps them, and so waits for no other."""

    @property
    def rounds(self) -> int:
        return self.layout.in_size("round")

    @property
    def size_bytes(self) -> int:
        return self.layout.in_size("offset") * self.element_bits // 8

    @property
    def crosses_workgroups(self) -> bool:
        """Whether some lane needs what another workgroup of the cluster stored."""
        offset_bits = len(self.layout.columns("offset"))
        blocks = [column >> offset_bits for column in self.load.matrix]
        own = gf2.units(len(self.load.columns("block")))
        return blocks != [0] * (len(blocks) - len(own)) + list(own)

    def access(self, direction: Direction) -> Access:
        """One round's store or load. Raises LayoutError if no DS instruction can make it."""
        if self.crosses_workgroups:
            raise LayoutError(
                "a workgroup needs elements that another workgroup of the cluster holds"
            )
        cvt = self.store if direction == "store" else self.load
        return Access(direction, cvt.with_outs(cvt.outs[:1]), self.element_bits)


@dataclass(frozen=True, slots=True)
class Conversion:
    path: Path
    staging: Staging | None = None
    """Present on the "lds" path only."""
    triton_abort: str | None = None
    """Why Triton 3.9.0 aborts on this conversion, if it does."""

    @property
    def scratch_bytes(self) -> int:
        return self.staging.size_bytes if self.staging else 0


@lru_cache(maxsize=256)  # each pass asks, and an unrolled loop repeats its conversions
def plan_conversion(
    source: LinearLayout,
    result: LinearLayout,
    element_bits: int,
    target: Target,
    force_shuffle: bool = False,
) -> Conversion:
    """What Triton 3.9.0 does to turn one register layout of a tensor into another."""
    before, after = PackedBases.of(source), PackedBases.of(result)
    if source.outs != result.outs or list(map(len, before[1:])) != list(map(len, after[1:])):
        raise LayoutError("both layouts must have the same shape, lanes, warps and workgroups")
    if _stays_in_lanes(before, after):
        return Conversion("registers")
    held = gf2.Span(source.matrix)
    if not all(basis in held for basis in result.matrix):
        raise LayoutError(
            "no lane of the source holds some of the elements: a swizzled basis of its ctaLayout "
            "reaches past a tensor this small"
        )
    if _stays_in_warps(before, after) and (force_shuffle or _exchanges(before, after) < 2):
        return Conversion("shuffle")
    if force_shuffle:
        raise LayoutError("force_warp_shuffle is set, but shuffles cannot do this conversion")
    bits = stored_bits(element_bits)
    chosen = choose_swizzle(before, after, bits, target)
    swizzle = _with_whole_rounds(chosen, before, after)
    staging = _staging(source, result, swizzle, bits)
    if swizzle != chosen:
        return Conversion("lds", staging, "a swizzled warp basis crosses its rounds")
    if gf2.Span(result.matrix).rank < result.out_bits:
        return Conversion("lds", staging, "no lane of the result holds some of the elements")
    if staging.crosses_workgroups:
        return Conversion("lds", staging, "it would read the LDS of another workgroup")
    return Conversion("lds", staging)


def _stays_in_lanes(before: PackedBases, after: PackedBases) -> bool:
    """Whether each lane holds all that it needs, and Triton can tell.

    It cannot where a level both holds copies and shares index bits with another level.
    """
    if before[1:] != after[1:]:
        return False
    held = gf2.Span(before.register)
    if not all(basis in held for basis in after.register):
        return False
    for level, bases in enumerate(before[1:], 1):
        others = gf2.support(chain(after.register, *before[:level], *before[level + 1 :]))
        rank = held.rank
        for basis in bases:
            held.add(basis)
        if held.rank < rank + len(bases) and gf2.support(bases) & others:
            return False
    return True


def _stays_in_warps(before: PackedBases, after: PackedBases) -> bool:
    """Whether each warp holds all that it needs, in registers that do not vary with the warp."""
    kept_or_copied = all(
        old == new or (old == 0 and new in before.lane)
        for old, new in zip(before.warp + before.block, after.warp + after.block)
    )
    return kept_or_copied and before.is_permutation and after.is_permutation


def _exchanges(before: PackedBases, after: PackedBases) -> int:
    """How many register bits trade places with lane bits. Each costs selects on every register."""
    to_lanes = sum(basis in after.lane for basis in before.register)
    to_registers = sum(basis in before.lane for basis in after.register)
    return max(to_lanes, to_registers)


def _with_whole_rounds(swizzle: Swizzle, before: PackedBases, after: PackedBases) -> Swizzle:
    """Give up each round bit that anything but one register moves along.

    A swizzled warp basis may: warps would then store different registers in the same round.
    """
    if not swizzle.round or (before.is_permutation and after.is_permutation):
        return swizzle
    places = gf2.Span(swizzle.round + swizzle.offset + before.block)
    moves = [places.solve(basis) or 0 for basis in before.bases + after.bases]
    whole = [sum(move >> bit & 1 for move in moves) == 2 for bit in range(len(swizzle.round))]
    return Swizzle(
        swizzle.offset + tuple(basis for basis, keep in zip(swizzle.round, whole) if not keep),
        tuple(basis for basis, keep in zip(swizzle.round, whole) if keep),
    )


def _staging(source: LinearLayout, result: LinearLayout, swizzle: Swizzle, bits: int) -> Staging:
    ins = (("offset", swizzle.offset), ("block", source.columns("block")), ("round", swizzle.round))
    layout = LinearLayout(ins, source.outs)
    places = gf2.Span(layout.matrix)
    stored, stored_rounds = _split_registers(source, swizzle.round)
    loaded, loaded_rounds = _split_registers(result, swizzle.round)

    register_bits = len(source.columns("register"))
    stored_from = LinearLayout(
        (("register", stored), ("round", stored_rounds)), (("register", register_bits),)
    )
    numbers = dict(zip(loaded + loaded_rounds, gf2.units(len(loaded + loaded_rounds))))
    origins = tuple(numbers.get(bit, 0) for bit in gf2.units(len(result.columns("register"))))
    loaded_from = LinearLayout(
        (("register", origins),), (("register", len(loaded)), ("round", len(loaded_rounds)))
    )
    store, load = _access(source, stored, layout, places), _access(result, loaded, layout, places)
    is_local = all(source.columns(level) == result.columns(level) for level in ("warp", "block"))
    is_local = is_local and not any(
        gf2.redundant_bits(side.columns("warp"), side.columns("register") + side.columns("lane"))
        for side in (source, result)
    )
    return Staging(bits, layout, store, load, stored_from, loaded_from, is_local)


def _split_registers(registers: LinearLayout, rounds: Vectors) -> tuple[Vectors, Vectors]:
    """The register numbers 1, 2, 4, ... that vary within a round, and those that count rounds."""
    bases = registers.columns("register")
    within = tuple(1 << bit for bit, basis in enumerate(bases) if basis and basis not in rounds)
    return within, tuple(1 << bases.index(basis) for basis in rounds)


def _access(
    registers: LinearLayout, moved: Vectors, scratch: LinearLayout, places: gf2.Span
) -> LinearLayout:
    """Where the `moved` registers of each lane lie in `scratch`, whose columns `places` spans."""
    in_round = tuple(gf2.apply(registers.columns("register"), number) for number in moved)
    register, lane, warp, block = (
        tuple([places.solve(basis) or 0 for basis in bases])
        for bases in (in_round, *map(registers.columns, PackedBases._fields[1:]))
    )
    offset_bits, splits = len(scratch.columns("offset")), scratch.columns("block")
    # Where workgroups hold copies of the source, each uses its own.
    own = gf2.units(len(splits), offset_bits)
    block = tuple(place if split else place | me for place, split, me in zip(block, splits, own))
    return LinearLayout(
        tuple(zip(PackedBases._fields, (register, lane, warp, block))),
        (("offset", offset_bits), ("block", len(splits))),
    )
