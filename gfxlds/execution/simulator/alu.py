"""Address arithmetic, the ids that it starts from, and SGPR tuples."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gfxlds.dialects.gfx1250 import alu, bridge
from gfxlds.execution.simulator.machine import Handlers, Machine
from gfxlds.execution.simulator.warps import WORD_MASK, Warps, word

# Shifts heed only the low five bits of the amount.
_FORMULAS: dict[str, Callable[..., Any]] = {
    f"gfx1250.{mnemonic}": formula
    for mnemonics, formula in {
        "v_mov_b32 s_mov_b32": operator.pos,
        "v_add_nc_u32 v_add_u32 s_add_co_i32 s_add_i32": operator.add,
        "v_mul_lo_u32 s_mul_i32": operator.mul,
        "v_and_b32 s_and_b32": operator.and_,
        "v_xor_b32 s_xor_b32": operator.xor,
        "v_lshlrev_b32": lambda amount, value: value << (amount & 31),
        "v_lshrrev_b32": lambda amount, value: value >> (amount & 31),
        "s_lshl_b32": lambda value, amount: value << (amount & 31),
        "s_lshr_b32": lambda value, amount: value >> (amount & 31),
    }.items()
    for mnemonic in mnemonics.split()
}


def _compute(machine: Machine, op: alu.AluOp, operands: Sequence[Any], warps: Warps) -> list[Any]:
    values = iter(operands)
    sources = [word(next(values) if number is None else number) for number in op.literals.data]
    return [_FORMULAS[op.name](*sources) & WORD_MASK]


HANDLERS: Handlers = {
    alu.AluOp: _compute,
    alu.LaneIdOp: lambda machine, op, operands, warps: [
        np.arange(machine.target.lanes).reshape(1, 1, -1)
    ],
    alu.WarpIdOp: lambda machine, op, operands, warps: [np.arange(warps.count).reshape(1, -1, 1)],
    alu.WorkgroupIdOp: lambda machine, op, operands, warps: [
        np.arange(machine.workgroups).reshape(-1, 1, 1)
    ],
    alu.FrameBaseOp: lambda machine, op, operands, warps: [warps.frame_base_bytes],
    bridge.PackOp: lambda machine, op, operands, warps: [tuple(operands)],
    bridge.UnpackOp: lambda machine, op, operands, warps: operands[0],
    bridge.CastOp: lambda machine, op, operands, warps: operands,
}
