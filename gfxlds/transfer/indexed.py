"""Gathers, scatters and atomics in LDS: one coordinate of each element comes from a register."""

from __future__ import annotations

from collections.abc import Iterator

from msgspec import Struct

from gfxlds.layout import gf2, tiling
from gfxlds.layout.linear import LayoutError, LinearLayout
from gfxlds.layout.memdesc import MemDesc
from gfxlds.layout.shared import Partitioned
from gfxlds.selection.access import Access
from gfxlds.transfer import Finding


class IndexedPlan(Struct, frozen=True):
    """The instructions and addresses of a gather, scatter or atomic in LDS.

    An element's LDS offset is the offset that it would have with an index of 0, XORed with the
    offset that its run-time index contributes.
    """

    indices: LinearLayout
    """The register layout of the tensor of indices."""
    access: Access
    """The plain LDS access that this gather or scatter would be if every index were 0."""
    index_places: tuple[int, ...]
    """For each bit of a gather or scatter index, what it XORs into the LDS offset."""

    @property
    def registers(self) -> tuple[int, ...]:
        """The registers among 1, 2, 4, ... that have a nonzero basis in the indices' layout.

        A zero basis is a broadcast, which only repeats an element.
        """
        return gf2.nonzero_inputs(self.indices.columns("register"))

    @property
    def count(self) -> int:
        """The number of instructions that one warp issues: one for each distinct register."""
        return 1 << len(self.registers)

    @property
    def sources(self) -> tuple[int, ...]:
        """For each bit of a register index, the number of the instruction that accesses it.

        These are the bases of a linear map over GF(2), from a register of the index tensor to the
        instruction that accesses that register's element in LDS.
        """
        served = gf2.Span(self.registers)
        registers = gf2.units(len(self.indices.columns("register")))
        return tuple(served.solve(register) or 0 for register in registers)

    @property
    def idle_bits(self) -> tuple[int, int]:
        """Masks of the lane id bits and the warp id bits that the index tensor broadcasts over.

        A thread with one of these bits set holds the same elements as another thread.
        """
        register, lane, warp = map(self.indices.columns, ("register", "lane", "warp"))
        return gf2.redundant_bits(lane, register), gf2.redundant_bits(warp, register + lane)


def indexed_problems(memdesc: MemDesc) -> Iterator[Finding]:
    """Yield an error if Triton cannot gather from, scatter to or update this buffer."""
    if isinstance(memdesc.encoding, Partitioned):
        yield Finding(
            "indexed-partitioned",
            "Triton cannot gather from, scatter to or update a partitioned buffer",
            "give this buffer the layout of its pieces, with no partitions",
        )


def plan_indexed(indices: LinearLayout, memdesc: MemDesc, axis: int) -> IndexedPlan:
    """Plan a gather, scatter or atomic whose coordinate along `axis` comes from `indices`.

    Raises LayoutError if a workgroup may need another workgroup's LDS.
    """
    steps = gf2.units(gf2.log2(memdesc.shape[axis]))
    places = [memdesc.place_along(axis, step) for step in steps]
    if None in places:
        raise LayoutError(
            f"the cluster splits dimension {axis}, so an index may name an element in another "
            "workgroup's LDS, which no DS instruction can reach"
        )
    others = {name: tiling.zero_dim(indices.bases(name), axis) for name in indices.in_dims}
    access = Access.between("load", tiling.onto_shape(others, memdesc.shape), memdesc)
    return IndexedPlan(indices, access, tuple(place or 0 for place in places))
