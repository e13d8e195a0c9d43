"""The plan for each mechanism that has lanes: as Triton would make it, and as it was recorded."""

from __future__ import annotations

from typing import cast

from xdsl.ir import Operation

from gfxlds.analysis.ir import choices
from gfxlds.dialects.effects import Mechanism
from gfxlds.dialects.gfx1250.plan import Choice
from gfxlds.layout import gf2
from gfxlds.layout.linear import LayoutError, LinearLayout
from gfxlds.layout.memdesc import MemDesc
from gfxlds.selection.access import Access
from gfxlds.selection.plan import Plan, Rejection, distinct_registers, plan_with
from gfxlds.selection.triton import plan_repack, select, select_plain
from gfxlds.target import Target
from gfxlds.target.record import Direction
from gfxlds.transfer.async_copy import AsyncCopy, plan_async


def triton_plan(
    mechanism: Mechanism,
    direction: Direction,
    registers: LinearLayout,
    memdesc: MemDesc,
    target: Target,
    contiguity: int = 1,
    transposed_loads: bool = True,
) -> Plan:
    """Under any layouts. Raises LayoutError if no instruction can make the transfer."""
    if mechanism is Mechanism.ASYNC:
        copy = AsyncCopy(direction == "store", registers, memdesc, contiguity)
        return plan_async(copy, target).plan
    if mechanism is Mechanism.PACKED:
        if isinstance(plan := plan_repack(registers, memdesc, target), Rejection):
            raise LayoutError(plan.reason)
        return plan
    return select(Access.between(direction, registers, memdesc), target, transposed_loads)


def scratch_plan(access: Access, is_vectorised: bool, target: Target) -> Plan:
    if is_vectorised:
        return select_plain(access, target)
    single = target.plain_of(access.direction, access.element_bits // 8)
    return cast(Plan, plan_with(access, single, distinct_registers(access)))


def recorded_plan(op: Operation, access: Access, target: Target) -> Plan:
    """That of a load or store by plain DS instructions."""
    choice = choices.recorded(op, choices.attribute_for(access.direction))
    return choices.restored(op, choice, _derive(access, choice, target))


def _derive(access: Access, choice: Choice, target: Target) -> Plan | Rejection:
    instruction = target.by_mnemonic.get(choice.mnemonic)
    if instruction is None or instruction.direction != access.direction:
        return Rejection(choice.mnemonic, f"{target.name} has no such {access.direction}")
    columns, registers = access.cvt.columns("register"), choice.registers
    if (
        len(registers) > max(len(columns), 4)
        or not all(0 <= register < 1 << len(columns) for register in registers)
        or gf2.rank(gf2.apply(columns, register) for register in registers) != gf2.rank(columns)
    ):
        return Rejection(choice.mnemonic, "its registers do not cover the tensor's")
    return plan_with(access, instruction, registers)
