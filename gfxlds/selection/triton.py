"""The choice that Triton 3.9.0 makes: a transposed load if one fits, else the widest plain one."""

from __future__ import annotations

from dataclasses import replace

from gfxlds.layout import gf2
from gfxlds.layout.linear import LayoutError
from gfxlds.selection.access import Access
from gfxlds.selection.divide import contiguous_first, distinct_registers, plan_with
from gfxlds.selection.plan import Plan, Rejection
from gfxlds.target import Instruction, Target


def select(access: Access, target: Target, transposed_loads: bool = True) -> Plan:
    """The first instruction that fits, with the reasons against those before it."""
    instruction = target.transposed(access.element_bits)
    if instruction is None or access.direction != "load":
        return select_plain(access, target)
    if not transposed_loads:
        outcome = Rejection(instruction.mnemonic, "transposed loads are turned off")
    elif isinstance(outcome := _transposed(access, instruction), Plan):
        return outcome
    return select_plain(access, target, (outcome,))


def select_plain(access: Access, target: Target, rejections: tuple[Rejection, ...] = ()) -> Plan:
    """The widest instruction that has no exchange. A conversion's scratch gets no other kind."""
    for instruction in target.plain(access.direction):
        outcome = _plain(access, instruction)
        if isinstance(outcome, Plan):
            return replace(outcome, rejections=rejections)
        rejections += (outcome,)
    raise LayoutError(f"no DS instruction moves {access.element_bits}-bit elements")


def _transposed(access: Access, instruction: Instruction) -> Plan | Rejection:
    """Triton neither reorders the registers of a transposed load nor drops their copies."""
    columns = access.cvt.columns("register")
    plan = plan_with(access, instruction, gf2.units(len(columns)))
    if isinstance(plan, Rejection):
        return plan
    if any(access.cvt.columns("block")):
        return Rejection(instruction.mnemonic, "the cluster's workgroups read different offsets")
    for bit, place in enumerate(columns[: gf2.log2(plan.elements)]):
        if place >> access.offset_bits:
            reason = f"register={1 << bit} picks the partition, so one load would span two buffers"
            return Rejection(instruction.mnemonic, reason)
    return plan


def _plain(access: Access, instruction: Instruction) -> Plan | Rejection:
    run = instruction.run_elements(access.element_bits)
    registers = distinct_registers(access)
    reordered = contiguous_first(access, registers, run)
    plan = plan_with(access, instruction, reordered)
    if access.padding and reordered != registers and isinstance(plan, Plan):
        reason = "its registers are out of order, and Triton does not reorder them under padding"
        return Rejection(instruction.mnemonic, reason)
    return plan
