"""Whether an instruction can carry out an access: a left division by the instruction's tile."""

from __future__ import annotations

from gfxlds.layout import gf2
from gfxlds.layout.linear import DivisionFailure, LinearLayout
from gfxlds.selection.access import Access
from gfxlds.selection.plan import Derivation, Plan, Rejection, thread_bits
from gfxlds.target import Instruction

_THREAD = ("lane", "warp", "block")


def plan_with(
    access: Access, instruction: Instruction, registers: tuple[int, ...]
) -> Plan | Rejection:
    """Plan `access` with this instruction, taking the tensor's registers in the given order."""
    exchange, name = instruction.exchange, instruction.mnemonic
    run = instruction.run_elements(access.element_bits)
    if not run or (exchange and exchange.element_bits != access.element_bits):
        return Rejection(name, f"it does not move {access.element_bits}-bit elements")
    if 1 << len(registers) < run * instruction.addresses:
        held = 1 << len(registers)
        return Rejection(name, f"it moves {run} elements a lane, but each lane holds only {held}")

    columns = access.cvt.columns("register")
    ordered = tuple([gf2.apply(columns, register) for register in registers])
    threads = tuple((dim, access.cvt.columns(dim)) for dim in _THREAD)
    cvt = LinearLayout((("register", ordered), *threads), access.cvt.outs)
    tile = exchange.tile if exchange else LinearLayout.identity(run, "register", "offset")
    quotient = cvt.divide_left(tile)
    if isinstance(quotient, DivisionFailure):
        along = "lanes" if exchange else "registers"
        reason = f"it needs {run} {along} on consecutive offsets: {quotient}"
        return Rejection(name, reason, quotient)
    if access.padding and (interval := min(access.padding)[0]) < run:
        return Rejection(name, f"a pad after every {interval} elements cuts its run of {run}")
    if access.origin_mask & run - 1:
        return Rejection(name, f"the subslice can start inside its run of {run} elements")

    reps = tile.zeros_like() * quotient
    lanes = reps.columns("lane")
    if exchange:
        # The lane that gives an address is not the one that receives the data.
        lanes = exchange.inverse.compose(reps).columns("addr")
    issues = reps.columns("register")[gf2.log2(run) :]
    addr_layout = LinearLayout((("issue", issues), ("lane", lanes), *threads[1:]), cvt.outs)
    if instruction.addresses == 2 and not _is_pair_step(access, instruction, addr_layout):
        return Rejection(name, "its two addresses are not a small constant apart")
    full_tile = exchange.full_tile if exchange else None
    derivation = Derivation(tile, quotient, reps, full_tile, addr_layout)
    return Plan(access, instruction, registers, derivation)


def _is_pair_step(access: Access, instruction: Instruction, addr_layout: LinearLayout) -> bool:
    """Whether the first `issue` basis can be the difference of the two offset fields."""
    step = addr_layout.columns("issue")[0]
    varying = access.origin_mask | thread_bits(addr_layout)
    if not gf2.is_power_of_two(step) or step & varying or step >> access.offset_bits:
        return False
    units, rest = divmod(access.byte_offset(step), instruction.offset_unit_bytes)
    return not rest and units <= instruction.max_offset


def distinct_registers(access: Access) -> tuple[int, ...]:
    """The register bases that are not copies."""
    return tuple(1 << bit for bit, place in enumerate(access.cvt.columns("register")) if place)


def contiguous_first(access: Access, registers: tuple[int, ...], run: int) -> tuple[int, ...]:
    """`registers`, with those at offsets 1, 2, 4, ... below `run` moved to the front."""
    columns = access.cvt.columns("register")
    at = {gf2.apply(columns, register): register for register in reversed(registers)}
    front: list[int] = []
    while 1 << len(front) < run and (register := at.get(1 << len(front))):
        front.append(register)
    return (*front, *(register for register in registers if register not in front))
