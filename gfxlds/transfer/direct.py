"""Direct-to-LDS loads, the asynchronous copies of CDNA chips.

Each lane loads a *run* of contiguous elements. The warp supplies a single LDS address, and lane l's
run lands l runs after it. So a warp must fill one contiguous stretch of LDS, in lane order. A
swizzle cannot change where a lane's data lands. Instead, the lanes trade their global pointers, so
that each loads the run that belongs at its destination.
"""

from __future__ import annotations

import operator
from collections.abc import Iterator
from functools import cached_property

from msgspec import Struct

from gfxlds.layout import gf2
from gfxlds.layout.linear import Bases, LinearLayout
from gfxlds.layout.memdesc import MemDesc
from gfxlds.layout.registers import Blocked, Linear, register_layout
from gfxlds.layout.shared import Swizzled, shortest_interval
from gfxlds.layout.tiling import Shape
from gfxlds.selection.access import Access
from gfxlds.support.structs import replace
from gfxlds.target import Target
from gfxlds.transfer import Finding


def trades_pointers(memdesc: MemDesc) -> bool:
    """Return whether Triton applies the buffer's swizzle by exchanging pointers between lanes.

    It does so only for a `swizzled_shared` encoding with more than one phase.
    """
    encoding = memdesc.encoding
    return isinstance(encoding, Swizzled) and not encoding.rotating and encoding.max_phase > 1


def unswizzled(memdesc: MemDesc) -> MemDesc:
    """Return the memdesc without any swizzle that Triton applies by exchanging pointers."""
    if not trades_pointers(memdesc):
        return memdesc
    return replace(memdesc, encoding=replace(memdesc.encoding, per_phase=1, max_phase=1))


def consecutive_registers(cvt: LinearLayout) -> int:
    """Return how many of a lane's first registers map to consecutive, aligned LDS offsets."""
    bits = gf2.consecutive_bits(cvt.columns("register"))
    others = gf2.support(cvt.matrix[bits:])
    return min(1 << bits, gf2.lowest_bit(others)) if others else 1 << bits


def coalesced_pointers(memdesc: MemDesc, run: int, lanes: int, warps: int) -> Linear | None:
    """Return a pointer layout that fills the buffer in lane order, with `run` elements a lane.

    Return None if the buffer's layout allows none.
    """
    layout = unswizzled(memdesc).layout
    shape = memdesc.shape[-memdesc.encoding.rank :]
    offset_bases = layout.bases("offset")
    # A subslice has only some of its buffer's bases. They go to registers, lanes, then warps.
    bases = tuple(basis for basis in offset_bases if all(map(operator.lt, basis, shape)))
    run_end = gf2.log2(run)
    lane_end = gf2.log2(run * lanes)
    warp_end = gf2.log2(run * lanes * warps)
    is_contiguous = lane_end <= len(bases) and bases[:lane_end] == offset_bases[:lane_end]
    if not is_contiguous or not all(map(gf2.is_power_of_two, layout.columns("offset"))):
        return None
    zero = (0,) * len(shape)
    warp = (bases + (zero,) * warp_end)[lane_end:warp_end]
    return Linear(bases[:run_end] + bases[warp_end:], bases[run_end:lane_end], warp, ())


def _as_blocked(linear: Linear, memdesc: MemDesc, run: int) -> Blocked | None:
    """Return a blocked encoding with `linear`'s lane bases and `run` elements per thread.

    Return None if there is no such encoding.
    """

    def counts(bases: Bases) -> Shape:
        return tuple(1 << sum(bool(b[dim]) for b in bases) for dim in range(len(memdesc.shape)))

    order = memdesc.encoding.order
    warps = list(counts(linear.warp))
    # Warps that only hold copies go along the slowest dimension.
    warps[order[-1]] *= 1 << sum(not any(basis) for basis in linear.warp)
    size_per_thread = counts(linear.register[: gf2.log2(run)])
    blocked = Blocked(size_per_thread, counts(linear.lane), tuple(warps), order)
    return blocked if register_layout(blocked, memdesc.shape).bases("lane") == linear.lane else None


class DirectLoad(Struct, frozen=True, dict=True):
    """A direct-to-LDS load from global memory, with the rules that it must follow."""

    pointers: LinearLayout
    """The register layout of the tensor of global pointers."""
    memdesc: MemDesc
    contiguity: int
    """The most elements that a lane can load as one vector from global memory.

    They are known to be contiguous and aligned, and to have the same mask value.
    """
    target: Target
    is_offset: bool = True
    """Whether the memdesc may be a subslice that starts after its buffer's first element."""

    @cached_property
    def landing(self) -> Access:
        """The LDS write of this direct-to-LDS load, as an `Access`.

        The hardware ignores the buffer's swizzle when it writes, so this does too.
        """
        return Access.between("store", self.pointers, unswizzled(self.memdesc))

    @cached_property
    def run(self) -> int:
        """The number of a lane's elements that are contiguous in LDS.

        One instruction must move all of them.
        """
        return consecutive_registers(self.landing.cvt)

    @property
    def run_bytes(self) -> int:
        return self.run * self.memdesc.element_bytes

    @cached_property
    def swizzle(self) -> LinearLayout:
        """The map from (register, lane, warp) to what the swizzle XORs into the offset."""
        landing = self.landing.cvt
        wanted = Access.between("store", self.pointers, self.memdesc).cvt
        ins = tuple(
            (name, tuple([a ^ b for a, b in zip(columns, wanted.columns(name))]))
            for name, columns in landing.ins
        )
        return LinearLayout(ins, landing.outs)

    def problems(self) -> Iterator[Finding]:
        """Yield the first reason why Triton refuses to compile the load, if there is one.

        Otherwise yield the problems that Triton does not check for, such as data that lands at the
        wrong addresses.
        """
        refusal = (
            self._check_coalescing()
            or self._check_width()
            or self._check_padding()
            or self._check_contiguity()
        )
        if refusal:
            yield refusal
        elif trades_pointers(self.memdesc):
            yield from self._swizzle_problems()
        elif any(pad * self.memdesc.element_bytes % 4 for _, pad in self.memdesc.padding):
            message = "a pad makes this direct-to-LDS load land off a dword boundary"
            yield Finding("misaligned-access", message, "pad by a multiple of 4 bytes", "warning")

    def overheads(self, is_buffer: bool, has_other: bool) -> Iterator[Finding]:
        """Yield a remark for each kind of extra DS instruction that accompanies the load."""
        if gf2.support(self.swizzle.matrix):
            count = 1 if is_buffer else 2
            yield Finding(
                "direct-load-overhead",
                f"for the swizzle, the lanes trade pointers with {count} ds_bpermute_b32 a load",
                "a padded layout with permuted rows needs none",
                "remark",
            )
        if has_other:
            store = self.target.plain_of("store", self.run_bytes).mnemonic
            yield Finding(
                "direct-load-overhead",
                f"each load is followed by a {store} of `other`, for the lanes that are masked",
                "a buffer load with no `other` gives them zeros for free",
                "remark",
            )

    def _check_coalescing(self) -> Finding | None:
        cvt = self.landing.cvt
        lanes = self.target.lanes
        run = LinearLayout.identity(self.run, "register", "offset")
        stretch = run * LinearLayout.identity(lanes, "lane", "offset")
        if isinstance(cvt.divide_left(stretch), LinearLayout):
            return None
        bit = gf2.consecutive_bits(cvt.columns("lane"), self.run)
        if bit < gf2.log2(lanes):
            actual = cvt.columns("lane")[bit]
            reason = f"lane {1 << bit} belongs at offset {actual}, not {self.run << bit}"
        else:
            reason = "the layout XORs a later register or warp into the stretch"
        return Finding(
            "direct-load-not-coalesced",
            f"a direct-to-LDS load fills one stretch of LDS for each warp, in lane order, "
            f"but {reason}",
            self._suggest_pointers(),
        )

    def _check_width(self) -> Finding | None:
        widths = self.target.direct_load_bytes
        if self.run_bytes in widths:
            return None
        return Finding(
            "direct-load-width",
            f"{self.target.name} loads {' or '.join(map(str, widths[::-1]))} bytes a lane "
            f"directly to LDS, but each lane has a run of {self.run_bytes}",
            self._suggest_pointers(),
        )

    def _check_padding(self) -> Finding | None:
        stretch = self.run * self.target.lanes
        interval = shortest_interval(self.memdesc.padding)
        if interval is None or interval >= stretch:
            return None
        return Finding(
            "direct-load-pad-interval",
            f"each warp of this direct-to-LDS load fills {stretch} elements in a row, "
            f"but the buffer has a pad after every {interval}",
            f"use an interval of at least {stretch}, and permute the rows to avoid bank conflicts",
        )

    def _check_contiguity(self) -> Finding | None:
        if self.contiguity >= self.run:
            return None
        known = self.contiguity * self.memdesc.element_bytes
        return Finding(
            "async-copy-narrow",
            f"each lane must load its {self.run_bytes} bytes at once, "
            f"but its pointers and mask hold together for only {known}",
            "state the alignment with multiple_of and max_contiguous, and align the mask",
        )

    def _swizzle_problems(self) -> Iterator[Finding]:
        moved = gf2.support(self.swizzle.matrix)
        stretch = self.run * self.target.lanes
        unchecked = "Triton compiles this direct-to-LDS load, but its data lands wrongly"
        if self._misplaces_subslice:
            yield Finding(
                "direct-load-subslice",
                f"{unchecked}: under a swizzle, it takes the subslice for a buffer of its own, "
                "at the start of the whole one",
                "take the part with index, from a buffer with one more dimension, or pad instead",
            )
        if moved % self.run:
            yield Finding(
                "direct-load-swizzle-vec",
                f"{unchecked}: the swizzle splits a lane's run of {self.run} elements",
                f"use a vec of at least {self.run}",
            )
        if moved >= stretch:
            yield Finding(
                "direct-load-swizzle-warps",
                f"{unchecked}: the swizzle moves elements out of the {stretch} that a warp loads "
                "at once, and lanes can trade pointers only among those",
                f"keep vec * maxPhase at {stretch} or less",
            )

    @property
    def _misplaces_subslice(self) -> bool:
        """Whether Triton writes the wrong bytes by treating a subslice as a buffer of its own."""
        memdesc = self.memdesc
        if not memdesc.is_subslice:
            return False
        alone = unswizzled(replace(memdesc, alloc_shape=()))
        columns_alone = Access.between("store", self.pointers, alone).cvt.matrix
        return self.is_offset or columns_alone != self.landing.cvt.matrix

    def _suggest_pointers(self) -> str:
        """Return advice that names a layout of the pointers which allows the widest legal load.

        If there is no such layout, the advice is to load through registers or change the buffer's
        layout.
        """
        size = self.memdesc.element_bytes
        lanes, warps = self.target.lanes, self.pointers.in_size("warp")
        interval = shortest_interval(self.memdesc.padding)
        runs = [width // size for width in self.target.direct_load_bytes if width >= size]
        for run in runs:
            if run > self.contiguity and run != runs[-1]:
                continue
            if interval and interval < run * lanes:
                continue
            if layout := coalesced_pointers(self.memdesc, run, lanes, warps):
                simplest = _as_blocked(layout, self.memdesc, run) or layout
                return f"load {run} elements a lane, with the pointers in {simplest}"
        return "load into registers and store from there, or give the buffer another layout"
