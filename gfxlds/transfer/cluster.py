"""Multicast: one read of global memory that fills the LDS of several workgroups."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from gfxlds.layout import gf2
from gfxlds.transfer.finding import Finding

MAX_RECIPIENTS = 4
"""The hardware drops a multicast to more than five, and groups are powers of two."""


@dataclass(frozen=True, slots=True)
class Multicast:
    """Which workgroups of a cluster load the same data."""

    workgroups: int = 1
    sharing_bits: int = 0
    """Workgroups whose ids differ only in these bits want the same elements."""

    @staticmethod
    def of(block_columns: Sequence[int]) -> Multicast:
        return Multicast(1 << len(block_columns), gf2.redundant_bits(block_columns))

    @property
    def group_bits(self) -> int:
        """The lowest of the sharing bits, as many as one request can serve."""
        bits = self.sharing_bits
        while 1 << bits.bit_count() > MAX_RECIPIENTS:
            bits ^= 1 << gf2.log2(bits)
        return bits

    @property
    def recipients(self) -> int:
        return 1 << self.group_bits.bit_count()

    def mask(self, workgroup: int) -> int:
        """One bit for each workgroup that receives what this one asks for."""
        fixed = ~self.group_bits
        return sum(
            1 << other for other in range(self.workgroups) if not (other ^ workgroup) & fixed
        )

    @property
    def masks(self) -> tuple[int, ...]:
        """By workgroup; none if nothing is shared."""
        return tuple(map(self.mask, range(self.workgroups))) if self.sharing_bits else ()

    def saved_bytes(self, workgroup_bytes: int) -> int:
        """What the cluster does not read, when each workgroup receives `workgroup_bytes`."""
        return workgroup_bytes * (self.workgroups - self.workgroups // self.recipients)

    def problems(self) -> Iterator[Finding]:
        if self.group_bits != self.sharing_bits:
            sharers = 1 << self.sharing_bits.bit_count()
            yield Finding(
                "multicast-split",
                f"{sharers} workgroups load the same data, but one multicast reaches only "
                f"{self.recipients}, so it is read {sharers // self.recipients} times",
                severity="remark",
            )
