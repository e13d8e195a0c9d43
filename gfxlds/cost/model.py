"""Cycles, under the assumption that all warps issue each instruction together."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from gfxlds.cost import banks, partitions
from gfxlds.cost.traffic import Integers, Traffic
from gfxlds.target import Target


@dataclass(frozen=True, eq=False)
class Cost:
    """The modelled price of some traffic. The examples of conflicts are found on demand."""

    bank_cycles: int
    """Summed over instructions and warps."""
    cycles: int
    """The same, with the ports working side by side wherever they share no partition."""
    traffic: Traffic
    target: Target
    _warp_cycles: Integers
    _touched: Integers
    _clashes: NDArray[np.bool_]

    @property
    def moved_bytes(self) -> int:
        return self._warp_cycles.size * self.traffic.held.shape[-1] * self.traffic.instruction.bytes

    @property
    def ideal_cycles(self) -> int:
        """What the bytes alone would take."""
        return -(-self.moved_bytes // self.bytes_per_cycle)

    @property
    def bytes_per_cycle(self) -> int:
        """With every port busy that has a warp."""
        warps = self._warp_cycles.shape[1]
        rate = self.target.port_rate(self.traffic.instruction.direction)
        return min(warps, self.target.ports) * rate

    @property
    def assumptions(self) -> list[str]:
        """What these figures rest on that AMD does not document."""
        instruction, found = self.traffic.instruction, list[str]()
        if instruction.banking.evidence == "assumed":
            lanes = len(instruction.banking.groups[0])
            found.append(f"{instruction.mnemonic} serves {lanes} lanes at a time")
        if banks.is_serialised(self.traffic, self._warp_cycles):
            found.append(f"a misaligned {instruction.mnemonic} serves one lane at a time")
        dwords = (self.traffic.issue(0)[0] // self.target.bank_bytes).tolist()
        if len(set(dwords)) < len(dwords):
            found.append("lanes that want the same dword are served at once")
        return found

    @property
    def conflict_free_bank_cycles(self) -> int:
        """One cycle for each lane group."""
        return self._warp_cycles.size * len(self.traffic.instruction.banking.groups)

    @property
    def partitions(self) -> tuple[int, ...]:
        """The physical partitions that are touched."""
        mask = int(np.bitwise_or.reduce(self._touched, axis=None))
        return tuple(bit for bit in range(mask.bit_length()) if mask >> bit & 1)

    @cached_property
    def bank_conflict(self) -> banks.BankConflict | None:
        return banks.worst_conflict(self.traffic, self._warp_cycles, self.target)

    @cached_property
    def partition_conflict(self) -> partitions.PartitionConflict | None:
        return partitions.first_conflict(self.traffic, self._touched, self._clashes, self.target)


def price(traffic: Traffic, target: Target) -> Cost:
    per_warp = banks.warp_cycles(traffic, target)
    touched = partitions.partitions_touched(traffic, target)
    clashes = partitions.contended(touched, target)
    per_port = np.array([per_warp[:, p :: target.ports].sum(axis=1) for p in range(target.ports)])
    cycles = np.where(clashes, per_port.sum(axis=0), per_port.max(axis=0))
    return Cost(int(per_warp.sum()), int(cycles.sum()), traffic, target, per_warp, touched, clashes)
