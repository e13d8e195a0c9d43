"""From plans to the priced row of an access."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from xdsl.ir import Operation

from gfxlds.analysis.routes import Pointee
from gfxlds.cost.model import Cost, price
from gfxlds.dialects.common import name_of, position_of, source_of
from gfxlds.report.records import AccessRow, Rejected, SlotCost
from gfxlds.selection.addressing import split_addresses, traffic_of
from gfxlds.selection.plan import Plan
from gfxlds.target import Target


@dataclass(frozen=True)
class Priced:
    """An op's plans, which run `rounds` times, priced through each place it may point at."""

    op: Operation
    plans: Sequence[Plan]
    rounds: int
    pointees: Sequence[Pointee]
    """The first iteration's comes first."""
    costs: Sequence[Sequence[Cost]]
    """[pointee][plan]."""

    @staticmethod
    def of(
        op: Operation,
        plans: Sequence[Plan],
        rounds: int,
        pointees: Sequence[Pointee],
        target: Target,
    ) -> Priced:
        costs = [[price(traffic_of(p, each.view), target) for p in plans] for each in pointees]
        return Priced(op, plans, rounds, pointees, costs)

    def row(self) -> AccessRow:
        first, slots = self.costs[0], tuple(map(self._slot, self.pointees, self.costs))
        instructions: Counter[str] = Counter()
        for plan in self.plans:
            instructions[plan.instruction.mnemonic] += plan.count * self.rounds
        banks = [conflict for costs in self.costs for c in costs if (conflict := c.bank_conflict)]
        addressings = [split_addresses(plan, self.pointees[0].view.origin) for plan in self.plans]
        return replace(
            bare_row(self.op, self.pointees),
            instructions=dict(instructions),
            bank_cycles=slots[0].bank_cycles,
            cycles=slots[0].cycles,
            ideal_cycles=self._ideal_cycles(first),
            worst_cycles=max(slot.cycles for slot in slots),
            slots=tuple(sorted(slots, key=lambda slot: (slot.buffer_line or 0, slot.slot or 0))),
            bank_conflict=max(banks, key=lambda conflict: conflict.degree, default=None),
            partition_conflict=slots[0].partition_conflict,
            rejected=tuple(
                Rejected(r.mnemonic, r.reason) for p in self.plans for r in p.rejections
            ),
            data_vgprs=max(plan.data_vgprs for plan in self.plans) * self.rounds,
            address_vgprs=sum(len(addressing.registers) for addressing in addressings),
            assumptions=tuple(dict.fromkeys(note for cost in first for note in cost.assumptions)),
        )

    def _ideal_cycles(self, costs: Sequence[Cost]) -> int:
        moved_bytes = self.rounds * sum(cost.moved_bytes for cost in costs)
        return -(-moved_bytes // costs[0].target.bytes_per_cycle)

    def _slot(self, pointee: Pointee, costs: Sequence[Cost]) -> SlotCost:
        conflicts = (cost.partition_conflict for cost in costs)
        return SlotCost(
            buffer_line=position_of(pointee.allocation).line if pointee.allocation else None,
            slot=pointee.slot,
            partitions=tuple(sorted({each for cost in costs for each in cost.partitions})),
            bank_cycles=self.rounds * sum(cost.bank_cycles for cost in costs),
            cycles=self.rounds * sum(cost.cycles for cost in costs),
            partition_conflict=next(filter(None, conflicts), None),
        )


def bare_row(op: Operation, pointees: Sequence[Pointee] = ()) -> AccessRow:
    """A row that says only which op it is about."""
    source = source_of(op)
    lines = {position_of(each.allocation).line for each in pointees if each.allocation}
    return AccessRow(
        line=position_of(op).line,
        op=name_of(op),
        name=source.variable,
        source_file=source.file,
        source_line=source.line,
        buffer_lines=tuple(sorted(lines)),
        operation=op,
    )
