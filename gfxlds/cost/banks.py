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
    keys = traffic.registers * period + traffic.immediates % period
    patterns, pattern_of = np.unique(keys, return_inverse=True)
    addresses = traffic.held[patterns // period] + (patterns % period)[:, None, None]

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
    dwords = touched_dwords(addresses[..., np.array(banking.groups)], instruction, target)
    groups = dwords.shape[:-2]
    dwords = np.sort(dwords.reshape(-1, dwords.shape[-2] * dwords.shape[-1]), axis=-1)
    is_first = np.ones(dwords.shape, bool)
    is_first[:, 1:] = dwords[:, 1:] != dwords[:, :-1]
    cells = dwords % banking.banks + banking.banks * np.arange(len(dwords))[:, None]
    loads = np.bincount(cells[is_first], minlength=len(dwords) * banking.banks)
    return loads.reshape(*groups, banking.banks)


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
