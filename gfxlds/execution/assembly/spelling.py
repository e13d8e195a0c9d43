"""The instructions that each op of the pseudo-ISA stands for."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from xdsl.ir import Operation, SSAValue

from gfxlds.dialects import ttg
from gfxlds.dialects.common import num_warps
from gfxlds.dialects.gfx1250 import alu, ds
from gfxlds.execution.assembly.registers import Register, Registers
from gfxlds.layout import gf2

Operand = Register | int | str


@dataclass(frozen=True, slots=True)
class Line:
    """One instruction."""

    mnemonic: str
    result: Register | str | None = None
    sources: Sequence[Operand] = ()
    modifiers: str = ""
    comment: str = ""


Spellings = dict[type[Operation], Callable[[Any, Registers], Sequence[Line]]]
"""By op class, or by a base class of several. An op with no entry is not an instruction."""


def mnemonic_of(op: Operation) -> str:
    return op.name.removeprefix("gfx1250.")


def _arithmetic(op: alu.AluOp, registers: Registers) -> list[Line]:
    sources = [each if isinstance(each, int) else registers.read(each) for each in op.sources]
    return [Line(mnemonic_of(op), registers.define(op.result), sources)]


def _lane_id(op: alu.LaneIdOp, registers: Registers) -> list[Line]:
    result = registers.define(op.result)
    low = Line("v_mbcnt_lo_u32_b32", result, (-1, 0), comment="lane id")
    return [
        low,
        *[Line("v_mbcnt_hi_u32_b32", result, (-1, result))] * (registers.target.lanes > 32),
    ]


def _warp_id(op: alu.WarpIdOp, registers: Registers) -> list[Line]:
    """Where the hardware numbers a wave, that is in bits 25 to 29 of ttmp8."""
    result = registers.define(op.result)
    if not registers.target.isa.has_warp_id:
        thread = registers.given("thread", "address", 1, "the thread's id in its workgroup")
        lane_bits = gf2.log2(registers.target.lanes)
        return [
            Line("v_readfirstlane_b32", result, [thread]),
            Line("s_lshr_b32", result, (result, lane_bits), comment="warp id"),
        ]
    lines = [Line("s_bfe_u32", result, ("ttmp8", 5 << 16 | 25), comment="warp id")]
    if first := _first_warp(op):
        lines.append(Line("s_sub_co_i32", result, (result, first), comment="within its partition"))
    return lines


def _workgroup_id(op: alu.WorkgroupIdOp, registers: Registers) -> list[Line]:
    comment = "workgroup id within the cluster"
    return [Line("s_and_b32", registers.define(op.result), ("ttmp6", 15), comment=comment)]


def _first_warp(op: Operation) -> int:
    """Worker partitions follow the default warps, the largest first, unless the op says."""
    while (parent := op.parent_op()) is not None:
        fork = parent.parent_op()
        if isinstance(fork, ttg.WarpSpecializeOp) and parent is fork.partitions:
            index = [region is op.parent_region() for region in parent.regions].index(True)
            if fork.warpGroupStartIds is not None:
                return fork.warpGroupStartIds.get_values()[index]
            counts = fork.partitionNumWarps.get_values()
            order = sorted(range(len(counts)), key=lambda each: -counts[each])
            return num_warps(fork) + sum(counts[each] for each in order[: order.index(index)])
        op = parent
    return 0


def _offset_fields(op: ds.DsOp) -> str:
    fields = zip(op.field_names(), op.offsets.numbers)
    return " ".join(f"{name}:{field}" for name, field in fields if field)


def _load(op: ds.DsLoadOp, registers: Registers) -> list[Line]:
    address = registers.read(op.address)
    return [Line(mnemonic_of(op), registers.data(op.result), [address], _offset_fields(op))]


def _store(op: ds.DsStoreOp, registers: Registers) -> list[Line]:
    sources = [registers.read(operand) for operand in (op.address, *op.data)]
    return under(op.exec, registers, Line(mnemonic_of(op), None, sources, _offset_fields(op)))


def under(on: SSAValue | None, registers: Registers, *lines: Line) -> list[Line]:
    """With only the lanes in which `on` is not 0. Every lane is on before and after."""
    if on is None:
        return list(lines)
    half = "_lo" * (registers.target.lanes == 32)
    move, flags, mask = f"s_mov_b{registers.target.lanes}", f"vcc{half}", f"exec{half}"
    return [
        Line("v_cmp_ne_u32", flags, [0, registers.read(on)]),
        Line(move, mask, [flags], comment="only these lanes"),
        *lines,
        Line(move, mask, [-1]),
    ]


def _wait(op: ds.WaitOp, registers: Registers) -> list[Line]:
    """`s_waitcnt` serves several counters, and so names the one."""
    if mnemonic_of(op).startswith("s_waitcnt"):
        return [Line("s_waitcnt", None, [f"{op.COUNTER}({op.count.data})"])]
    return [Line(mnemonic_of(op), None, [op.count.data])]


def _barrier(op: ds.BarrierOp, registers: Registers) -> list[Line]:
    if registers.target.isa.has_split_barrier:
        return [Line("s_barrier_signal", None, [-1]), Line("s_barrier_wait", None, [-1])]
    return [Line("s_barrier")]


SPELLINGS: Spellings = {
    alu.AluOp: _arithmetic,
    alu.LaneIdOp: _lane_id,
    alu.WarpIdOp: _warp_id,
    alu.WorkgroupIdOp: _workgroup_id,
    ds.DsLoadOp: _load,
    ds.DsStoreOp: _store,
    ds.WaitOp: _wait,
    ds.BarrierOp: _barrier,
}
