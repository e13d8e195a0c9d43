"""Multicast: one read of global memory that fills the LDS of several workgroups."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from msgspec import Struct

from gfxlds.layout import gf2
from gfxlds.transfer import Finding

MAX_RECIPIENTS = 4
"""The most workgroups that one multicast serves.

The hardware drops a multicast to more than five workgroups. A layout always shares data among a
power of two of them, so the usable limit is four.
"""


class Multicast(Struct, frozen=True):
    """The groups of a cluster's workgroups that load the same data."""

    workgroups: int = 1
    sharing_bits: int = 0
    """A mask of workgroup id bits: workgroups that differ only in these need the same data."""

    @staticmethod
    def of(block_columns: Sequence[int]) -> Multicast:
        """Return which workgroups share a load's data, given its layout's `block` bases.

        Each basis has its tensor coordinates packed in one int.
        """
        return Multicast(1 << len(block_columns), gf2.redundant_bits(block_columns))

    @property
    def group_bits(self) -> int:
        """A mask of the workgroup id bits in which the recipients of one multicast differ.

        Workgroups that differ only in `sharing_bits` need the same data. This mask keeps the lowest
        of those bits, as many as `MAX_RECIPIENTS` allows.
        """
        bits = self.sharing_bits
        while 1 << bits.bit_count() > MAX_RECIPIENTS:
            bits ^= 1 << gf2.log2(bits)
        return bits

    @property
    def recipients(self) -> int:
        """The number of workgroups that one multicast reaches."""
        return 1 << self.group_bits.bit_count()

    def mask(self, workgroup: int) -> int:
        """Return a bit mask of the workgroups that receive what `workgroup` loads."""
        fixed = ~self.group_bits
        return sum(
            1 << other for other in range(self.workgroups) if not (other ^ workgroup) & fixed
        )

    @property
    def masks(self) -> tuple[int, ...]:
        """For each workgroup, a bit mask of the workgroups that receive the data it requests.

        The tuple is empty if no workgroups share data.
        """
        return tuple(map(self.mask, range(self.workgroups))) if self.sharing_bits else ()

    def saved_bytes(self, workgroup_bytes: int) -> int:
        """Return the global bytes that multicast saves if each workgroup gets `workgroup_bytes`."""
        return workgroup_bytes * (self.workgroups - self.workgroups // self.recipients)

    def problems(self) -> Iterator[Finding]:
        """Yield a remark if more workgroups share the data than one multicast can reach."""
        if self.group_bits != self.sharing_bits:
            sharers = 1 << self.sharing_bits.bit_count()
            yield Finding(
                "multicast-split",
                f"{sharers} workgroups load the same data, but one multicast reaches only "
                f"{self.recipients}, so it is read {sharers // self.recipients} times",
                severity="remark",
            )
