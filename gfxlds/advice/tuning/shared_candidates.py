"""The orders and cuts that are worth a look for a buffer, read off its accesses' layouts."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from gfxlds.advice.tuning.arrangement import Cut
from gfxlds.advice.tuning.buffer_classes import BufferClass, Retyping
from gfxlds.advice.tuning.search_space import Transfer
from gfxlds.analysis.triton import copies
from gfxlds.dialects.effects import Mechanism
from gfxlds.layout import gf2
from gfxlds.layout.linear import Bases, Basis, LinearLayout
from gfxlds.layout.shared import SharedLinear
from gfxlds.selection.access import local_cvt
from gfxlds.target import Target
from gfxlds.transfer.tdm import TdmCopy


@dataclass(frozen=True)
class Holding:
    """A tensor's register layout, in the coordinates of the buffer rather than of its view."""

    register: Bases
    lane: Bases
    warp: Bases
    may_transpose: bool


class Steps:
    """The steps of a buffer's tile: the bits of its coordinates that one workgroup holds.

    Views keep offsets and rename only elements. So under a probe, an encoding that lays out the
    steps in a known order, an offset in any view tells which steps of the buffer it stands for.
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
        return self._buffers.laid_out(SharedLinear(self.row_major, self.block))

    def holding(self, transfer: Transfer, registers: LinearLayout) -> Holding:
        cvt = local_cvt(registers, self._probe.memdesc(transfer.memdesc).layout)
        levels = (tuple(map(self._at, cvt.columns(name))) for name in ("register", "lane", "warp"))
        return Holding(
            *levels,
            may_transpose=transfer.event.kind == "read"
            and transfer.event.mechanism is Mechanism.DS,
        )

    def orders(self, holdings: Sequence[Holding]) -> list[Bases]:
        """Each starts with a run that some access can move in one instruction."""
        if self._buffers.tdm:
            return [self._streamed(self._buffers.tdm[0][1])]
        kept = self.by_dimensions(self._buffers.memdesc.encoding.order)
        fastest = [self._led_by([step]) for step in self.row_major if max(step) == 1]
        return list(dict.fromkeys([kept, *fastest, *map(self._led_by, self._runs(holdings))]))

    def partings(self, holdings: Iterable[Holding]) -> list[Basis]:
        """The steps on which, in some access, the SIMD pairs differ but no two warps of one do."""
        found = (
            step
            for each in holdings
            for step in self.row_major
            if each.warp and _has(each.warp[0], step)
            if not any(_has(other, step) for other in each.lane + each.warp[1:])
        )
        return list(dict.fromkeys(found))

    def cuts(self, partings: Sequence[Basis]) -> Iterator[Cut]:
        """Four partitions serve two accesses whose pairs part on neighbouring steps."""
        for step in partings:
            dim = _dim_of(step)
            if not any(basis[dim] for basis in self.block):
                yield Cut(dim, step[dim])
                if tuple(2 * size for size in step) in partings:
                    yield Cut(dim, step[dim], partitions=4)

    def narrowing_cuts(self, order: Bases) -> Iterator[Cut]:
        """Shorter rows bring other lanes into reach of the one pad rule that TDM has."""
        size = self._buffers.memdesc.element_bytes
        steps = [step for step in order if _dim_of(step) == _dim_of(order[0])]
        widest = self._target.plain("load")[0].bytes
        wide = [step for step in steps if max(step) * size >= widest]
        return (cut for step in wide for cut in self.cuts([step]))

    def _runs(self, holdings: Sequence[Holding]) -> Iterator[Bases]:
        memdesc = self._buffers.memdesc
        bits = gf2.log2(self._target.plain("load")[0].bytes // memdesc.element_bytes)
        transposed = self._target.transposed(memdesc.element_bits)
        for each in holdings:
            own = [step for step in dict.fromkeys(each.register) if step in self.row_major]
            yield tuple(own[:bits])
            # Registers that others hold too make those accesses wider as well.
            own.sort(key=lambda step: -sum(step in other.register for other in holdings))
            yield tuple(own[:bits])
            if each.may_transpose and transposed and transposed.exchange:
                lanes = each.lane[: len(transposed.exchange.element)]
                yield tuple(step for step in dict.fromkeys(lanes) if step in self.row_major)

    def _led_by(self, run: Sequence[Basis]) -> Bases:
        dims = dict.fromkeys([*map(_dim_of, run), *reversed(range(self.rank))])
        return tuple(dict.fromkeys([*run, *self.by_dimensions(list(dims))]))

    def by_dimensions(self, dims: Sequence[int]) -> Bases:
        return tuple(sorted(self.row_major, key=lambda step: dims.index(_dim_of(step))))

    def _streamed(self, member: copies.TdmMember) -> Bases:
        """Row-major in the view that TDM copies."""
        places = TdmCopy("load", self._probe.memdesc(member.memdesc), warps=1).places
        return tuple(map(self._at, places.values()))

    def _at(self, offset: int) -> Basis:
        layout = self._probe.root.layout
        return layout.unpack(gf2.apply(layout.columns("offset"), offset))


def _dim_of(step: Basis) -> int:
    return step.index(max(step))


def _has(basis: Basis, step: Basis) -> bool:
    return any(coordinate & size for coordinate, size in zip(basis, step))
