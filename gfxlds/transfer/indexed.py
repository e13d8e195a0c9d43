"""Gathers, scatters and atomics in LDS: one coordinate of each element comes from a register."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from gfxlds.layout import gf2, tiling
from gfxlds.layout.linear import LayoutError, LinearLayout
from gfxlds.layout.memdesc import MemDesc
from gfxlds.layout.shared import Partitioned
from gfxlds.selection.access import Access
from gfxlds.transfer.finding import Finding


@dataclass(frozen=True)
class IndexedPlan:
    """An element's place is that of its other coordinates, XOR that of its index."""

    indices: LinearLayout
    access: Access
    """For an index of 0."""
    index_places: tuple[int, ...]
    """For each bit of the index."""

    @property
    def registers(self) -> tuple[int, ...]:
        """The register bases that are not copies. Each register takes one instruction."""
        columns = self.indices.columns("register")
        return tuple(1 << bit for bit, column in enumerate(columns) if column)

    @property
    def count(self) -> int:
        return 1 << len(self.registers)

    @property
    def sources(self) -> tuple[int, ...]:
        """Tensor register -> the instruction that serves it."""
        served = gf2.Span(self.registers)
        registers = gf2.units(len(self.indices.columns("register")))
        return tuple(served.solve(register) or 0 for register in registers)

    @property
    def idle_bits(self) -> tuple[int, int]:
        """The bits of a lane id and of a warp id that only repeat another thread."""
        register, lane, warp = map(self.indices.columns, ("register", "lane", "warp"))
        return gf2.redundant_bits(lane, register), gf2.redundant_bits(warp, register + lane)


def indexed_problems(memdesc: MemDesc) -> Iterator[Finding]:
    if isinstance(memdesc.encoding, Partitioned):
        yield Finding(
            "indexed-partitioned",
            "Triton cannot gather from, scatter to or update a partitioned buffer",
            "give this buffer the layout of its pieces, with no partitions",
        )


def plan_indexed(indices: LinearLayout, memdesc: MemDesc, axis: int) -> IndexedPlan:
    """Raises LayoutError where a workgroup may need another's LDS."""
    steps = gf2.units(gf2.log2(memdesc.shape[axis]))
    places = [memdesc.place_along(axis, step) for step in steps]
    if None in places:
        raise LayoutError(
            f"the cluster splits dimension {axis}, so an index may name an element in another "
            "workgroup's LDS, which no DS instruction can reach"
        )
    others = {name: tiling.flattened(indices.bases(name), axis) for name in indices.in_dims}
    access = Access.between("load", tiling.onto_shape(others, memdesc.shape), memdesc)
    return IndexedPlan(indices, access, tuple(place or 0 for place in places))
