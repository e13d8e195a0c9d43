"""How a convert_layout moves its data: within registers, by shuffles, or through LDS."""

from __future__ import annotations

from functools import lru_cache
from itertools import chain
from typing import Literal

from msgspec import Struct

from gfxlds.layout import gf2
from gfxlds.layout.linear import LayoutError, LinearLayout
from gfxlds.scratch.swizzle import PackedBases, Swizzle, Vectors, choose_swizzle, stored_bits
from gfxlds.selection.access import Access
from gfxlds.target import Target
from gfxlds.target.record import Direction

Path = Literal["registers", "shuffle", "lds"]


class Staging(Struct, frozen=True):
    """The plan of a layout conversion through LDS.

    Each round stores a part of the tensor in the scratch, and loads it back in the new layout.
    """

    element_bits: int
    """The width of an element in LDS."""
    layout: LinearLayout
    """The layout (offset, block, round) -> (dim0, dim1, ...) of the scratch's contents."""
    store: LinearLayout
    """The layout (register, lane, warp, block) -> (offset, block) of each round's store."""
    load: LinearLayout
    """The layout (register, lane, warp, block) -> (offset, block) of each round's load."""
    stored_from: LinearLayout
    """The map (register of the `store` layout, round) -> register of the source tensor.

    A conversion moves its tensor through scratch in parts, called rounds. This map says which
    registers each round stores.
    """
    loaded_from: LinearLayout
    """The map that says which load supplies each register of the result tensor.

    Its outputs are a register index of the `load` layout and the round's number. Result registers
    that hold the same element share one loaded register.
    """
    is_warp_local: bool = False
    """Whether each warp reads only what it alone wrote, so that no barrier is needed."""

    @property
    def rounds(self) -> int:
        return self.layout.in_size("round")

    @property
    def size_bytes(self) -> int:
        return self.layout.in_size("offset") * self.element_bits // 8

    @property
    def crosses_workgroups(self) -> bool:
        """Whether some lane must load what another workgroup of the cluster stored."""
        offset_bits = len(self.layout.columns("offset"))
        blocks = [column >> offset_bits for column in self.load.matrix]
        identity = gf2.units(len(self.load.columns("block")))
        return blocks != [0] * (len(blocks) - len(identity)) + list(identity)

    def access(self, direction: Direction) -> Access:
        """Return the store or the load that the conversion repeats for each part of the tensor.

        Raises LayoutError if a workgroup must load what another workgroup stored.
        """
        if self.crosses_workgroups:
            raise LayoutError(
                "a workgroup needs elements that another workgroup of the cluster holds"
            )
        cvt = self.store if direction == "store" else self.load
        return Access(direction, cvt.with_outs(cvt.outs[:1]), self.element_bits)


class Conversion(Struct, frozen=True):
    """The way in which a `convert_layout` moves its data."""

    path: Path
    staging: Staging | None = None
    """The plan of the stores and loads if the path is "lds", and None otherwise."""
    triton_abort: str | None = None
    """The reason that Triton aborts on this conversion, or None if it compiles it."""

    @property
    def scratch_bytes(self) -> int:
        return self.staging.size_bytes if self.staging else 0


class ScratchAccess(Struct, frozen=True, eq=False):
    """One write, read or atomic update that an op makes to its scratch."""

    kind: Literal["write", "read", "update"]
    access: Access | None = None
    """The layout of the addresses, or None if they are unknown and may be anywhere in scratch."""
    start_bytes: int = 0
    """The offset within the op's scratch from which the addresses count."""
    is_vectorised: bool = True
    """Whether Triton uses the widest instruction that fits, rather than one for each element."""
    assumption: str | None = None
    """A sentence for the report that says what the model assumes about the addresses."""
    issues: tuple[int, int] | None = None
    """The number of instructions that a warp issues, and their width in bytes.

    It is set only where these are known although the addresses (`access`) are not.
    """
    idle_warp_bits: int = 0
    """A warp skips the access if its id has any of these bits set."""


ScratchSteps = tuple[ScratchAccess | None, ...]
"""An op's scratch accesses in program order, with None for each workgroup barrier."""


@lru_cache(maxsize=256)  # each pass asks, and an unrolled loop repeats its conversions
def plan_conversion(
    source: LinearLayout,
    result: LinearLayout,
    element_bits: int,
    target: Target,
    force_shuffle: bool = False,
) -> Conversion:
    """Return how Triton converts a tensor from one register layout to another.

    It tries registers alone, then lane shuffles, and then LDS.
    """
    before, after = PackedBases.of(source), PackedBases.of(result)
    same_threads = list(map(len, before.threads)) == list(map(len, after.threads))
    if source.outs != result.outs or not same_threads:
        raise LayoutError("both layouts must have the same shape, lanes, warps and workgroups")
    if _stays_in_lanes(before, after, target):
        return Conversion("registers")
    held = gf2.Span(source.matrix)
    if not all(basis in held for basis in result.matrix):
        raise LayoutError(
            "no lane of the source holds some of the elements: a swizzled basis of its ctaLayout "
            "reaches past a tensor this small"
        )
    can_shuffle = _stays_in_warps(before, after, target)
    if can_shuffle and (force_shuffle or _exchanges(before, after) < 2):
        return Conversion("shuffle")
    if force_shuffle:
        raise LayoutError("force_warp_shuffle is set, but shuffles cannot do this conversion")
    bits = stored_bits(element_bits)
    chosen = choose_swizzle(before, after, bits, target)
    swizzle = _with_whole_rounds(chosen, before, after)
    staging = _staging(source, result, swizzle, bits)
    if before.block != after.block and not target.triton.splits_scratch_in_cluster:
        return Conversion("lds", staging, "it changes which workgroup holds an element")
    if swizzle != chosen:
        return Conversion("lds", staging, "a swizzled warp basis crosses its rounds")
    if gf2.Span(result.matrix).rank < result.out_bits:
        return Conversion("lds", staging, "no lane of the result holds some of the elements")
    if staging.crosses_workgroups:
        return Conversion("lds", staging, "it would read the LDS of another workgroup")
    return Conversion("lds", staging)


def conversion_traffic(staging: Staging, start_bytes: int = 0) -> ScratchSteps:
    """Return the stores, loads and barriers of a conversion through LDS."""
    is_local = not staging.crosses_workgroups
    store = ScratchAccess("write", staging.access("store") if is_local else None, start_bytes)
    load = ScratchAccess("read", staging.access("load") if is_local else None, start_bytes)
    if staging.is_warp_local:
        return (store, load) * staging.rounds
    # Each later round waits until the loads of the round before have finished.
    return (store, None, load) + (None, store, None, load) * (staging.rounds - 1)


def _stays_in_lanes(before: PackedBases, after: PackedBases, target: Target) -> bool:
    """Return whether Triton finds that each lane already holds all the elements it needs.

    Like Triton, this returns False if the lane, warp or block bases are linearly dependent (they
    broadcast) and also overlap other bases in some index bit, though no data would have to move.
    A release that cannot convert swizzled warp bases lacks this quirk.
    """
    if before.threads != after.threads:
        return False
    held = gf2.Span(before.register)
    if not all(basis in held for basis in after.register):
        return False
    if not target.triton.converts_swizzled_warps:
        return True
    for level, bases in enumerate(before.threads, 1):
        others = gf2.support(chain(after.register, *before[:level], *before[level + 1 :]))
        rank = held.rank
        for basis in bases:
            held.add(basis)
        if held.rank < rank + len(bases) and gf2.support(bases) & others:
            return False
    return True


def _stays_in_warps(before: PackedBases, after: PackedBases, target: Target) -> bool:
    """Return whether a layout conversion can be done by lane shuffles within each warp.

    Each warp must already hold all the elements it needs, at register indices that are the same in
    every warp. An older release only asks that the warp and block bases stay as they are.
    """
    if not target.triton.shuffles_from_copies:
        return (before.warp, before.block) == (after.warp, after.block)
    kept_or_copied = all(
        old == new or (old == 0 and new in before.lane)
        for old, new in zip(before.warp + before.block, after.warp + after.block)
    )
    return kept_or_copied and before.is_permutation and after.is_permutation


def _exchanges(before: PackedBases, after: PackedBases) -> int:
    """Count the register bits that trade places with lane bits in a layout conversion.

    If the conversion uses shuffles, each such swap costs select instructions on every register.
    """
    to_lanes = sum(basis in after.lane for basis in before.register)
    to_registers = sum(basis in before.lane for basis in after.register)
    return max(to_lanes, to_registers)


def _with_whole_rounds(swizzle: Swizzle, before: PackedBases, after: PackedBases) -> Swizzle:
    """Return `swizzle` with only the rounds that registers alone can select.

    A conversion moves its tensor through scratch in parts, called rounds. A bit of the round number
    is kept if just one register basis of each layout sets it, and otherwise becomes an offset bit.
    If a swizzled warp basis set it too, warps would have to store different registers in one round.
    """
    if not swizzle.round or (before.is_permutation and after.is_permutation):
        return swizzle
    places = gf2.Span(swizzle.round + swizzle.offset + swizzle.block)
    moves = [places.solve(basis) or 0 for basis in before.bases + after.bases]
    whole = [sum(move >> bit & 1 for move in moves) == 2 for bit in range(len(swizzle.round))]
    return Swizzle(
        swizzle.offset + tuple(basis for basis, keep in zip(swizzle.round, whole) if not keep),
        tuple(basis for basis, keep in zip(swizzle.round, whole) if keep),
        swizzle.block,
    )


def _staging(source: LinearLayout, result: LinearLayout, swizzle: Swizzle, bits: int) -> Staging:
    """Derive a conversion's stores, loads and register maps from the layout of its scratch."""
    ins = (("offset", swizzle.offset), ("block", swizzle.block), ("round", swizzle.round))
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
    store = _round_cvt(source, stored, layout, places)
    load = _round_cvt(result, loaded, layout, places)
    same_warps = all(source.columns(level) == result.columns(level) for level in ("warp", "block"))
    is_local = same_warps and not any(
        gf2.redundant_bits(side.columns("warp"), side.columns("register") + side.columns("lane"))
        for side in (source, result)
    )
    return Staging(bits, layout, store, load, stored_from, loaded_from, is_local)


def _split_registers(registers: LinearLayout, rounds: Vectors) -> tuple[Vectors, Vectors]:
    """Split a layout's register bits into those that vary within a round, and the others.

    A round is one part of the tensor that a conversion moves through scratch, and the other bits
    select it. Bits are given as 1, 2, 4, ..., and broadcast bits are left out.
    """
    bases = registers.columns("register")
    within = tuple(1 << bit for bit, basis in enumerate(bases) if basis and basis not in rounds)
    return within, tuple(1 << bases.index(basis) for basis in rounds)


def _round_cvt(
    registers: LinearLayout, moved: Vectors, scratch: LinearLayout, places: gf2.Span
) -> LinearLayout:
    """Return the layout (register, lane, warp, block) -> (offset, block) of a scratch access.

    The access is the store or load of one round, which moves one part of the tensor. `moved` lists
    the register bits that vary within a round. `places` is the span of `scratch`'s bases, and is
    used to find where each element lies in the scratch.
    """
    in_round = tuple(gf2.apply(registers.columns("register"), number) for number in moved)
    register, lane, warp, block = (
        tuple([places.solve(basis) or 0 for basis in bases])
        for bases in (in_round, *map(registers.columns, PackedBases._fields[1:]))
    )
    offset_bits = len(scratch.columns("offset"))
    splits = scratch.columns("block")
    # Where workgroups hold copies of the source, each uses the copy in its own LDS.
    id_bits = gf2.units(len(splits), offset_bits)
    block = tuple(
        place if split else place | id_bit for place, split, id_bit in zip(block, splits, id_bits)
    )
    return LinearLayout(
        tuple(zip(PackedBases._fields, (register, lane, warp, block))),
        (("offset", offset_bits), ("block", len(splits))),
    )
