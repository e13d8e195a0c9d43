"""Pricing DS instructions: `price` takes their addresses (`Traffic`) and returns a `Cost`.

An *issue* is one execution of an instruction by every warp. Array shapes are written as the
meaning of each axis, such as [issue, warp, lane].
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from msgspec import Struct
from numpy.typing import ArrayLike, NDArray

from gfxlds.layout import gf2
from gfxlds.target import Banking, Instruction, Target

Integers = NDArray[np.int64]


class Traffic(Struct, frozen=True):
    """The byte addresses of a sequence of issues of one DS instruction.

    As in the hardware, each address is a register's value plus an immediate. Many issues share a
    register, and hence a bank pattern, which is priced only once. A two-address instruction counts
    as two issues.
    """

    instruction: Instruction
    register_values: Integers
    """The contents of the address registers, as [register, warp, lane]."""
    registers: Integers
    """For each DS instruction issued, its address register's row in `register_values`."""
    immediates: Integers
    """For each DS instruction issued, the byte offset added to its address register."""

    @staticmethod
    def at(instruction: Instruction, addresses: ArrayLike) -> Traffic:
        """Create traffic from byte addresses given in full, as [issue, warp, lane]."""
        values = np.asarray(addresses, dtype=np.int64)
        issues = len(values)
        return Traffic(instruction, values, np.arange(issues), np.zeros(issues, np.int64))

    @property
    def addresses(self) -> Integers:
        """All the byte addresses, as [issue, warp, lane]."""
        return self.register_values[self.registers] + self.immediates[:, None, None]

    def issue(self, index: int) -> Integers:
        """Return the byte addresses of one issue, as [warp, lane]."""
        return self.register_values[self.registers[index]] + self.immediates[index]


@dataclass(frozen=True, slots=True)
class BankConflict:
    """A bank conflict: in one issue, `lanes` of `warp` need `degree` different dwords of `bank`."""

    degree: int
    bank: int
    lanes: tuple[int, ...]
    warp: int
    issue: int


@dataclass(frozen=True, slots=True)
class PartitionConflict:
    """A conflict in which two `warps` on different LDS ports touch one physical `partition`.

    The ports then take turns instead of working in parallel.
    """

    partition: int
    warps: tuple[int, int]
    cause: Literal["ctaLayout", "placement"]
    """What must change to remove the conflict.

    It is the WMMA encoding's `ctaLayout` if both warps access the same bytes, and otherwise the
    placement of the data in LDS.
    """
    issues: int
    """How many of the instructions issued for the access have a partition conflict."""


class Cost(Struct, frozen=True, eq=False, dict=True):
    """The modelled cycles of a sequence of executions of one DS instruction.

    Examples of its bank and partition conflicts are computed on demand.
    """

    bank_cycles: int
    """The cycles for which the banks are busy, summed over all issues and warps."""
    cycles: int
    """The elapsed cycles, with the ports working in parallel whenever they share no partition."""
    traffic: Traffic
    target: Target
    _warp_cycles: Integers
    _partition_masks: Integers
    _conflicting: NDArray[np.bool_]

    @property
    def moved_bytes(self) -> int:
        """The bytes that all lanes move, over all issues and warps."""
        lanes = self.traffic.register_values.shape[-1]
        return self._warp_cycles.size * lanes * self.traffic.instruction.bytes

    @property
    def ideal_cycles(self) -> int:
        """The cycles that moving the bytes would take at the peak rate."""
        return -(-self.moved_bytes // self.bytes_per_cycle)

    @property
    def bytes_per_cycle(self) -> int:
        """The peak rate of all the ports that the workgroup's warps use."""
        warps = self._warp_cycles.shape[1]
        rate = self.target.port_rate(self.traffic.instruction.direction)
        return min(warps, self.target.ports) * rate

    @property
    def assumptions(self) -> list[str]:
        """The hardware behaviours that this cost relies on and that AMD does not document."""
        instruction = self.traffic.instruction
        assumptions: list[str] = []
        if instruction.banking.evidence == "assumed":
            lanes = len(instruction.banking.groups[0])
            assumptions.append(f"{instruction.mnemonic} serves {lanes} lanes at a time")
        issue, warp = self._slowest
        if len(_banking_for(instruction, self.traffic.issue(issue)[warp]).groups[0]) == 1:
            assumptions.append(f"a misaligned {instruction.mnemonic} serves one lane at a time")
        dwords = (self.traffic.issue(0)[0] // self.target.bank_bytes).tolist()
        if len(set(dwords)) < len(dwords):
            assumptions.append("lanes that want the same dword are served at once")
        return assumptions

    @property
    def conflict_free_bank_cycles(self) -> int:
        """The value that `bank_cycles` would have if there were no bank conflicts.

        Each group of lanes that LDS serves together would then take one cycle.
        """
        return self._warp_cycles.size * len(self.traffic.instruction.banking.groups)

    @property
    def partitions(self) -> tuple[int, ...]:
        """The physical partitions that the traffic touches."""
        mask = int(np.bitwise_or.reduce(self._partition_masks, axis=None))
        return tuple(bit for bit in range(mask.bit_length()) if mask >> bit & 1)

    @cached_property
    def bank_conflict(self) -> BankConflict | None:
        """The worst bank conflict in the slowest issue, or None if there is no conflict."""
        instruction = self.traffic.instruction
        issue, warp = self._slowest
        if self._warp_cycles[issue, warp] == len(instruction.banking.groups):
            return None
        addresses = self.traffic.issue(issue)[warp]
        banking = _banking_for(instruction, addresses)
        loads = bank_loads(addresses, instruction, banking, self.target)
        group, bank = divmod(int(loads.argmax()), banking.banks)
        if loads[group, bank] == 1:
            return None
        banks = _touched_dwords(addresses, instruction, self.target) % banking.banks
        hits_bank = (banks == bank).any(axis=-1)
        lanes = tuple(lane for lane in banking.groups[group] if hits_bank[lane])
        return BankConflict(int(loads[group, bank]), bank, lanes, warp, issue)

    @cached_property
    def partition_conflict(self) -> PartitionConflict | None:
        """A partition conflict from the first issue that has one, or None if no issue does."""
        if not self._conflicting.any():
            return None
        issue = int(self._conflicting.argmax())
        masks: list[int] = self._partition_masks[issue].tolist()
        addresses = [set(lanes) for lanes in self.traffic.issue(issue).tolist()]
        pairs = [
            (first, second)
            for second in range(len(masks))
            for first in range(second)
            if (second - first) % self.target.ports and masks[first] & masks[second]
        ]
        same_bytes = next(((a, b) for a, b in pairs if addresses[a] & addresses[b]), None)
        first, second = same_bytes or pairs[0]
        partition = gf2.log2(gf2.lowest_bit(masks[first] & masks[second]))
        cause = "ctaLayout" if same_bytes else "placement"
        return PartitionConflict(partition, (first, second), cause, int(self._conflicting.sum()))

    @property
    def _slowest(self) -> tuple[int, int]:
        """The issue and the warp that take the most bank cycles."""
        return divmod(int(self._warp_cycles.argmax()), self._warp_cycles.shape[1])


def price(traffic: Traffic, target: Target) -> Cost:
    """Return the modelled LDS cycles and conflicts of the accesses in `traffic` on a chip."""
    per_warp = _warp_cycles(traffic, target)
    masks = partition_masks(traffic, target)
    conflicting = has_partition_conflict(masks, target)
    ports = target.ports
    per_port = np.array([per_warp[:, port::ports].sum(axis=1) for port in range(ports)])
    cycles = np.where(conflicting, per_port.sum(axis=0), per_port.max(axis=0))
    bank_cycles = int(per_warp.sum())
    return Cost(bank_cycles, int(cycles.sum()), traffic, target, per_warp, masks, conflicting)


def _warp_cycles(traffic: Traffic, target: Target) -> Integers:
    """Return the bank cycles of each [issue, warp], summed over the warp's lane groups."""
    instruction = traffic.instruction
    # An immediate that is a multiple of this only renames the banks, so it changes no cost.
    period = max(instruction.bytes, target.bank_bytes)
    addresses = traffic.register_values
    pattern_of_issue = traffic.registers
    shifts = traffic.immediates % period
    if shifts.any():
        keys = traffic.registers * period + shifts
        patterns, pattern_of_issue = np.unique(keys, return_inverse=True)
        addresses = addresses[patterns // period] + (patterns % period)[:, None, None]

    def total(banking: Banking) -> Integers:
        return bank_loads(addresses, instruction, banking, target).max(axis=-1).sum(axis=-1)

    cycles = total(instruction.banking)
    if instruction.misaligned_banking:
        misaligned = (addresses % instruction.bytes).any(axis=-1)
        if misaligned.any():
            cycles = np.where(misaligned, total(instruction.misaligned_banking), cycles)
    return cycles[pattern_of_issue]


def bank_loads(
    addresses: Integers, instruction: Instruction, banking: Banking, target: Target
) -> Integers:
    """Count the distinct dwords that each bank delivers to each lane group.

    `addresses` is [..., lane], and the result is [..., group, bank].
    """
    grouped = addresses[..., np.array(banking.groups)]
    if (addresses % instruction.bytes).any():
        banks_per_word = 1
        words = _touched_dwords(grouped, instruction, target)
    else:
        # Each lane reads one aligned word. Its banks all have the same load, so count it once.
        banks_per_word = instruction.dwords
        words = grouped // (banks_per_word * target.bank_bytes)
    columns = banking.banks // banks_per_word
    words = words.reshape(grouped.size // grouped.shape[-1], -1)
    words.sort(axis=-1)
    is_first = np.ones(words.shape, bool)
    is_first[:, 1:] = words[:, 1:] != words[:, :-1]
    cells = words % columns + columns * np.arange(len(words))[:, None]
    loads = np.bincount(cells[is_first], minlength=len(words) * columns)
    return loads.reshape(*grouped.shape[:-1], columns).repeat(banks_per_word, axis=-1)


def _touched_dwords(addresses: Integers, instruction: Instruction, target: Target) -> Integers:
    """Return the dwords that the access at each address touches, along a new last axis.

    An access that touches fewer dwords than the others repeats its last one.
    """
    first = addresses // target.bank_bytes
    last = (addresses + (instruction.bytes - 1)) // target.bank_bytes
    steps = np.arange((last - first).max() + 1)
    return np.minimum(first[..., None] + steps, last[..., None])


def _banking_for(instruction: Instruction, addresses: Integers) -> Banking:
    """Return the lane groups in which LDS serves a warp that issues these addresses."""
    if instruction.misaligned_banking and (addresses % instruction.bytes).any():
        return instruction.misaligned_banking
    return instruction.banking


def partition_masks(traffic: Traffic, target: Target) -> Integers:
    """Return bit masks of the physical LDS partitions that the warps touch.

    The array has a row for each instruction issued, and a column for each warp.
    """
    size = target.partition_bytes
    last_byte = traffic.instruction.bytes - 1
    immediates = traffic.immediates[:, None]
    lowest = traffic.register_values.min(axis=-1)[traffic.registers] + immediates
    highest = traffic.register_values.max(axis=-1)[traffic.registers] + immediates + last_byte
    first, last = lowest // size, highest // size
    if (last - first).max() <= 1:
        return _partition_bit(first) | _partition_bit(last)
    addresses = traffic.addresses
    masks = _partition_bit(addresses // size) | _partition_bit((addresses + last_byte) // size)
    return np.bitwise_or.reduce(masks, axis=-1)


def _partition_bit(partition: Integers) -> Integers:
    # An address outside LDS, negative or huge, still needs a bit.
    return 1 << partition % 63


def has_partition_conflict(masks: Integers, target: Target) -> NDArray[np.bool_]:
    """Return, for each issue, whether two ports share a partition, given `partition_masks`."""
    seen = shared = np.zeros(len(masks), np.int64)
    for port in range(target.ports):
        mask = np.bitwise_or.reduce(masks[:, port :: target.ports], axis=1)
        shared = shared | seen & mask
        seen = seen | mask
    return shared != 0
