"""Direct-to-LDS loads: a warp names one LDS address, and lane l lands l runs after it.

So a warp must fill one contiguous stretch, in lane order. A swizzle cannot move a lane's
destination; instead the lanes trade their pointers, each taking that of the run which belongs
where it lands.
"""

from __future__ import annotations

import operator
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from gfxlds.layout import gf2
from gfxlds.layout.linear import Bases, LinearLayout
from gfxlds.layout.memdesc import MemDesc
from gfxlds.layout.registers import Blocked, Linear, register_layout
from gfxlds.layout.shared import Swizzled
from gfxlds.layout.tiling import Shape
from gfxlds.selection.access import Access
from gfxlds.target import Target
from gfxlds.transfer.finding import Finding


def trades_pointers(memdesc: MemDesc) -> bool:
    """Triton moves only a plain swizzle to the global side."""
    encoding = memdesc.encoding
    return isinstance(encoding, Swizzled) and not encoding.rotating and encoding.max_phase > 1


def unswizzled(memdesc: MemDesc) -> MemDesc:
    """The buffer as the lanes land in it."""
    if not trades_pointers(memdesc):
        return memdesc
    return replace(memdesc, encoding=replace(memdesc.encoding, per_phase=1, max_phase=1))


def coalesced_pointers(memdesc: MemDesc, run: int, lanes: int, warps: int) -> Linear | None:
    """A layout of pointers that fills the buffer `run` elements a lane, if there is one."""
    layout, shape = unswizzled(memdesc).layout, memdesc.shape[-memdesc.encoding.rank :]
    every = layout.bases("offset")
    bases = tuple(basis for basis in every if all(map(operator.lt, basis, shape)))
    first, second, third = map(gf2.log2, (run, run * lanes, run * lanes * warps))
    is_whole = second <= len(bases) and bases[:second] == every[:second]
    if not is_whole or not all(map(gf2.is_power_of_two, layout.columns("offset"))):
        return None
    warp = (bases + ((0,) * len(shape),) * third)[second:third]
    return Linear(bases[:first] + bases[third:], bases[first:second], warp, ())


def _as_blocked(linear: Linear, memdesc: MemDesc, run: int) -> Blocked | None:
    """A blocked encoding with the same runs and lanes, where the rows lie in order."""

    def counts(bases: Bases) -> Shape:
        return tuple(1 << sum(bool(b[dim]) for b in bases) for dim in range(len(memdesc.shape)))

    order, held = memdesc.encoding.order, linear.register[: gf2.log2(run)]
    spare = 1 << sum(not any(basis) for basis in linear.warp)
    warps = tuple(n * spare ** (dim == order[-1]) for dim, n in enumerate(counts(linear.warp)))
    blocked = Blocked(counts(held), counts(linear.lane), warps, order)
    return blocked if register_layout(blocked, memdesc.shape).bases("lane") == linear.lane else None


@dataclass(frozen=True)
class DirectLoad:
    pointers: LinearLayout
    memdesc: MemDesc
    contiguity: int
    """How many of a lane's first elements are known to lie together, aligned, under one mask."""
    target: Target
    is_offset: bool = True
    """Whether a subslice may start anywhere but at its buffer's first element."""

    @cached_property
    def landing(self) -> Access:
        """Where each lane's load lands, whichever pointer it ends up with."""
        return Access.between("store", self.pointers, unswizzled(self.memdesc))

    @cached_property
    def run(self) -> int:
        """The elements that a lane has side by side in LDS. One instruction must move them all."""
        cvt = self.landing.cvt
        bits = gf2.consecutive_bits(cvt.columns("register"))
        others = gf2.support(cvt.matrix[bits:])
        return min(1 << bits, others & -others or 1 << bits)

    @property
    def run_bytes(self) -> int:
        return self.run * self.memdesc.element_bytes

    @cached_property
    def swizzle(self) -> LinearLayout:
        """(register, lane, warp) -> what the swizzle XORs into the offset where it would land."""
        flat, wanted = self.landing.cvt, Access.between("store", self.pointers, self.memdesc).cvt
        ins = tuple(
            (name, tuple([a ^ b for a, b in zip(columns, wanted.columns(name))]))
            for name, columns in flat.ins
        )
        return LinearLayout(ins, flat.outs)

    def problems(self) -> Iterator[Finding]:
        """The first rule that Triton refuses the load for; else those that it does not check."""
        refusals = (self._scattered, self._unsupported_width, self._padded, self._narrow)
        if refusal := next(filter(None, (rule() for rule in refusals)), None):
            yield refusal
        elif trades_pointers(self.memdesc):
            yield from self._swizzled()
        elif any(pad * self.memdesc.element_bytes % 4 for _, pad in self.memdesc.padding):
            message = "a pad makes this direct-to-LDS load land off a dword boundary"
            yield Finding("misaligned-access", message, "pad by a multiple of 4 bytes", "warning")

    def overheads(self, is_buffer: bool, has_other: bool) -> Iterator[Finding]:
        """The DS instructions that come with each load."""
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

    def _scattered(self) -> Finding | None:
        cvt, lanes = self.landing.cvt, self.target.lanes
        stretch = LinearLayout.identity(self.run, "register", "offset") * LinearLayout.identity(
            lanes, "lane", "offset"
        )
        if isinstance(cvt.divide_left(stretch), LinearLayout):
            return None
        bit = gf2.consecutive_bits(cvt.columns("lane"), self.run)
        if bit < gf2.log2(lanes):
            found = cvt.columns("lane")[bit]
            reason = f"lane {1 << bit} belongs at offset {found}, not {self.run << bit}"
        else:
            reason = "the layout XORs a later register or warp into the stretch"
        return Finding(
            "direct-load-not-coalesced",
            f"a direct-to-LDS load fills one stretch of LDS for each warp, in lane order, "
            f"but {reason}",
            self._other_pointers(),
        )

    def _unsupported_width(self) -> Finding | None:
        if self.run_bytes in (widths := self.target.direct_load_bytes):
            return None
        return Finding(
            "direct-load-width",
            f"{self.target.name} loads {' or '.join(map(str, widths[::-1]))} bytes a lane "
            f"directly to LDS, but each lane has a run of {self.run_bytes}",
            self._other_pointers(),
        )

    def _padded(self) -> Finding | None:
        stretch, padding = self.run * self.target.lanes, self.memdesc.padding
        if not padding or (interval := min(padding)[0]) >= stretch:
            return None
        return Finding(
            "direct-load-pad-interval",
            f"each warp of this direct-to-LDS load fills {stretch} elements in a row, "
            f"but the buffer has a pad after every {interval}",
            f"use an interval of at least {stretch}, and permute the rows to avoid bank conflicts",
        )

    def _narrow(self) -> Finding | None:
        if self.contiguity >= self.run:
            return None
        known = self.contiguity * self.memdesc.element_bytes
        return Finding(
            "async-copy-narrow",
            f"each lane must load its {self.run_bytes} bytes at once, "
            f"but its pointers and mask hold together for only {known}",
            "state the alignment with multiple_of and max_contiguous, and align the mask",
        )

    def _swizzled(self) -> Iterator[Finding]:
        moved, stretch = gf2.support(self.swizzle.matrix), self.run * self.target.lanes
        unchecked = "Triton 3.9.0 compiles this direct-to-LDS load, but its data lands wrongly"
        if self._leaves_its_slice:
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
    def _leaves_its_slice(self) -> bool:
        memdesc = self.memdesc
        if not memdesc.is_subslice:
            return False
        alone = unswizzled(replace(memdesc, alloc_shape=()))
        apart = Access.between("store", self.pointers, alone).cvt.matrix
        return self.is_offset or apart != self.landing.cvt.matrix

    def _other_pointers(self) -> str:
        """The widest load that would do, where the pointers allow it."""
        size, lanes = self.memdesc.element_bytes, self.target.lanes
        interval = min(self.memdesc.padding)[0] if self.memdesc.padding else None
        runs = [width // size for width in self.target.direct_load_bytes if width >= size]
        for run in runs:
            if (run > self.contiguity and run != runs[-1]) or (interval and interval < run * lanes):
                continue
            if layout := coalesced_pointers(
                self.memdesc, run, lanes, self.pointers.in_size("warp")
            ):
                plainest = _as_blocked(layout, self.memdesc, run) or layout
                return f"load {run} elements a lane, with the pointers in {plainest}"
        return "load into registers and store from there, or give the buffer another layout"
