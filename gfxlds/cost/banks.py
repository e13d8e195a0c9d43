"""Bank conflicts: each lane group takes as long as its busiest bank."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from gfxlds.cost.traffic import Integers, Traffic
from gfxlds.target import Banking, Instruction, Target


@dataclass(frozen=True, slots=True)
class BankConflict:
    """The worst case: in one instruction of `warp`, `lanes` want `degree` dwords of `bank`."""

    degree: int
    bank: int
    lanes: tuple[int, ...]
    warp: int
    issue: int


def warp_cycles(traffic: Traffic, target: Target) -> Integers:
    """[issue, warp] -> cycles, summed over the warp's lane groups."""
    instruction = traffic.instruction
    # Moving all lanes by whole, aligned words only renames the banks.
    period = max(instruction.bytes, target.bank_bytes)
    addresses, pattern_of = traffic.held, traffic.registers
    if (shifts := traffic.immediates % period).any():
        patterns, pattern_of = np.unique(traffic.registers * period + shifts, return_inverse=True)
        addresses = addresses[patterns // period] + (patterns % period)[:, None, None]

    def total(banking: Banking) -> Integers:
        return bank_loads(addresses, instruction, banking, target).max(axis=-1).sum(axis=-1)

    cycles = total(instruction.banking)
    if instruction.misaligned_banking:
        misaligned = (addresses % instruction.bytes).any(axis=-1)
        if misaligned.any():
            cycles = np.where(misaligned, total(instruction.misaligned_banking), cycles)
    return cycles[pattern_of]


def bank_loads(
    addresses: Integers, instruction: Instruction, banking: Banking, target: Target
) -> Integers:
    """[..., lane] -> [..., group, bank]: how many distinct dwords each bank must deliver."""
    grouped = addresses[..., np.array(banking.groups)]
    if (addresses % instruction.bytes).any():
        words, together = touched_dwords(grouped, instruction, target), 1
    else:  # each lane wants one whole word, whose banks all fare alike
        together = instruction.dwords
        words = grouped // (together * target.bank_bytes)
    columns = banking.banks // together
    words = words.reshape(grouped.size // grouped.shape[-1], -1)
    words.sort(axis=-1)
    is_first = np.ones(words.shape, bool)
    is_first[:, 1:] = words[:, 1:] != words[:, :-1]
    cells = words % columns + columns * np.arange(len(words))[:, None]
    loads = np.bincount(cells[is_first], minlength=len(words) * columns)
    return loads.reshape(*grouped.shape[:-1], columns).repeat(together, axis=-1)


def touched_dwords(addresses: Integers, instruction: Instruction, target: Target) -> Integers:
    """[...] -> [..., word]. A lane that needs fewer words than another repeats its last."""
    first = addresses // target.bank_bytes
    last = (addresses + (instruction.bytes - 1)) // target.bank_bytes
    steps = np.arange((last - first).max() + 1)
    return np.minimum(first[..., None] + steps, last[..., None])


def banking_for(instruction: Instruction, addresses: Integers) -> Banking:
    """The lane groups of one warp's issue."""
    if instruction.misaligned_banking and (addresses % instruction.bytes).any():
        return instruction.misaligned_banking
    return instruction.banking


def is_serialised(traffic: Traffic, cycles: Integers) -> bool:
    """Whether its dearest issue is misaligned, on a chip that then serves lane after lane."""
    issue, warp = divmod(int(cycles.argmax()), cycles.shape[1])
    return len(banking_for(traffic.instruction, traffic.issue(issue)[warp]).groups[0]) == 1


def worst_conflict(traffic: Traffic, cycles: Integers, target: Target) -> BankConflict | None:
    instruction = traffic.instruction
    issue, warp = divmod(int(cycles.argmax()), cycles.shape[1])
    if cycles[issue, warp] == len(instruction.banking.groups):
        return None
    addresses = traffic.issue(issue)[warp]
    banking = banking_for(instruction, addresses)
    loads = bank_loads(addresses, instruction, banking, target)
    group, bank = divmod(int(loads.argmax()), banking.banks)
    if loads[group, bank] == 1:
        return None
    hits = (touched_dwords(addresses, instruction, target) % banking.banks == bank).any(axis=-1)
    lanes = tuple(lane for lane in banking.groups[group] if hits[lane])
    return BankConflict(int(loads[group, bank]), bank, lanes, warp, issue)
