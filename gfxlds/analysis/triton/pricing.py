"""The modelled cost of one execution of an op, summed over its LDS accesses.

Unlike the rest of this package, it does not mirror any part of Triton.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import ceil

from msgspec import Struct
from xdsl.ir import Operation

from gfxlds.analysis.ir.memdesc import Location
from gfxlds.analysis.triton import copies
from gfxlds.analysis.triton.events import LdsEvent
from gfxlds.cost.model import BankConflict, PartitionConflict
from gfxlds.dialects.common import position_of
from gfxlds.dialects.effects import Mechanism
from gfxlds.selection.addressing import likely_instructions


@dataclass(frozen=True, slots=True)
class SlotCost:
    """The cost of an access when it goes to one particular buffer and ring slot."""

    buffer_line: int | None
    slot: int | None
    partitions: tuple[int, ...]
    bank_cycles: int
    cycles: int
    partition_conflict: PartitionConflict | None


class PricedOp(Struct, frozen=True, dict=True):
    """An op, with those of its LDS accesses that the cost model can price.

    The accesses all go to the same buffers and ring slots.
    """

    op: Operation
    events: Sequence[LdsEvent]

    @property
    def locations(self) -> Sequence[Location]:
        return self.events[0].locations

    @cached_property
    def slots(self) -> list[SlotCost]:
        """The op's cost for each buffer and ring slot that it may access.

        The one that it accesses the first time it runs comes first.
        """
        return [self._slot(index) for index in range(len(self.locations))]

    @property
    def instructions(self) -> dict[str, int]:
        counts = Counter[str]()
        for event in self.events:
            counts[event.plan.instruction.mnemonic] += event.plan.count * event.rounds
        return dict(counts)

    @property
    def likely_instructions(self) -> dict[str, int]:
        """The estimated count of each mnemonic after LLVM fuses pairs of DS instructions."""
        counts, origin = Counter[str](), self.locations[0].view.origin
        for event in self.events:
            for mnemonic, count in likely_instructions(event.plan, origin, event.target).items():
                counts[mnemonic] += count * event.rounds
        return dict(counts)

    @property
    def ideal_cycles(self) -> int:
        """The cycles that the op's bytes would take at the full rate of loads or of stores."""
        costs = ((event.rounds, event.costs[0]) for event in self.events)
        return ceil(sum(n * cost.moved_bytes / cost.bytes_per_cycle for n, cost in costs))

    @property
    def conflict_free_bank_cycles(self) -> int:
        return sum(event.rounds * event.costs[0].conflict_free_bank_cycles for event in self.events)

    @property
    def bank_conflict(self) -> BankConflict | None:
        """The worst bank conflict of any event at any location."""
        by_location = zip(*(event.costs for event in self.events))
        conflicts = (cost.bank_conflict for costs in by_location for cost in costs)
        return max(filter(None, conflicts), key=lambda conflict: conflict.degree, default=None)

    @cached_property
    def assumptions(self) -> tuple[str, ...]:
        notes = [note for event in self.events for note in event.costs[0].assumptions]
        accesses = [event.scratch for event in self.events if event.scratch]
        notes += [access.assumption for access in accesses if access.assumption]
        if self.events[0].mechanism is Mechanism.ASYNC and copies.fill_value(self.op):
            notes.append("each lane either copies or stores `other`, which costs the same")
        return tuple(dict.fromkeys(notes))

    def _slot(self, index: int) -> SlotCost:
        location = self.locations[index]
        costs = [event.costs[index] for event in self.events]
        rounds = [event.rounds for event in self.events]
        return SlotCost(
            buffer_line=position_of(location.allocation).line if location.allocation else None,
            slot=location.slot,
            partitions=tuple(sorted({number for cost in costs for number in cost.partitions})),
            bank_cycles=sum(n * cost.bank_cycles for n, cost in zip(rounds, costs)),
            cycles=sum(n * cost.cycles for n, cost in zip(rounds, costs)),
            partition_conflict=next(filter(None, (c.partition_conflict for c in costs)), None),
        )


def in_ring_order(slots: Iterable[SlotCost]) -> tuple[SlotCost, ...]:
    return tuple(sorted(slots, key=lambda slot: (slot.buffer_line or 0, slot.slot or 0)))
