"""The assembly instructions that each op of the pseudo-ISA stands for."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any

from msgspec import Struct
from xdsl.ir import Operation, SSAValue

from gfxlds.analysis.ir.warp_roles import first_warps
from gfxlds.dialects import ttg
from gfxlds.dialects.gfx1250 import alu, direct, ds, lanes, tdm
from gfxlds.execution.assembly.registers import Register, RegisterAllocator
from gfxlds.layout import gf2
from gfxlds.support.phrases import shape_text

Operand = Register | int | str


class Line(Struct, frozen=True):
    """One line of assembly."""

    mnemonic: str
    result: Register | str | None = None
    sources: Sequence[Operand] = ()
    modifiers: str = ""
    comment: str = ""


def _mnemonic_of(op: Operation) -> str:
    return op.name.removeprefix("gfx1250.")


def _arithmetic(op: alu.AluOp, registers: RegisterAllocator) -> list[Line]:
    sources = [
        source if isinstance(source, int) else registers.read(source) for source in op.sources
    ]
    return [Line(_mnemonic_of(op), registers.define(op.result), sources)]


def _lane_id(op: alu.LaneIdOp, registers: RegisterAllocator) -> list[Line]:
    result = registers.define(op.result)
    lines = [Line("v_mbcnt_lo_u32_b32", result, (-1, 0), comment="lane id")]
    if registers.target.lanes > 32:
        lines.append(Line("v_mbcnt_hi_u32_b32", result, (-1, result)))
    return lines


def _warp_id(op: alu.WarpIdOp, registers: RegisterAllocator) -> list[Line]:
    """Return the assembly that puts the warp's id in an SGPR.

    It reads bits 25 to 29 of ttmp8 on chips that keep the id there, and otherwise derives it from
    the thread's id.
    """
    result = registers.define(op.result)
    if not registers.target.isa.has_warp_id:
        thread = registers.input("thread", "address", 1, "the thread's id in its workgroup")
        lane_bits = gf2.log2(registers.target.lanes)
        return [
            Line("v_readfirstlane_b32", result, [thread]),
            Line("s_lshr_b32", result, (result, lane_bits), comment="warp id"),
        ]
    lines = [Line("s_bfe_u32", result, ("ttmp8", 5 << 16 | 25), comment="warp id")]
    if first := _first_warp(op):
        lines.append(Line("s_sub_co_i32", result, (result, first), comment="within its partition"))
    return lines


def _workgroup_id(op: alu.WorkgroupIdOp, registers: RegisterAllocator) -> list[Line]:
    comment = "workgroup id within the cluster"
    return [Line("s_and_b32", registers.define(op.result), ("ttmp6", 15), comment=comment)]


def _first_warp(op: Operation) -> int:
    """Return the id of the first warp of the `warp_specialize` partition around `op`, or 0."""
    while (parent := op.parent_op()) is not None:
        fork = parent.parent_op()
        if isinstance(fork, ttg.WarpSpecializeOp) and parent is fork.partitions:
            return first_warps(fork)[parent.regions.index(op.parent_region())]
        op = parent
    return 0


def _offset_fields(op: ds.DsOp) -> str:
    fields = zip(op.field_names(), op.offsets.numbers)
    return " ".join(f"{name}:{field}" for name, field in fields if field)


def _load(op: ds.DsLoadOp, registers: RegisterAllocator) -> list[Line]:
    address = registers.read(op.address)
    return [Line(_mnemonic_of(op), registers.data(op.result), [address], _offset_fields(op))]


def _store(op: ds.DsStoreOp, registers: RegisterAllocator) -> list[Line]:
    sources = [registers.read(operand) for operand in (op.address, *op.data)]
    return _masked(op.exec, registers, Line(_mnemonic_of(op), None, sources, _offset_fields(op)))


def _masked(on: SSAValue | None, registers: RegisterAllocator, *lines: Line) -> list[Line]:
    """Wrap `lines` so that only the lanes in which `on` is not 0 execute them."""
    if on is None:
        return list(lines)
    half = "_lo" if registers.target.lanes == 32 else ""
    move, flags, mask = f"s_mov_b{registers.target.lanes}", f"vcc{half}", f"exec{half}"
    return [
        Line("v_cmp_ne_u32", flags, [0, registers.read(on)]),
        Line(move, mask, [flags], comment="only these lanes"),
        *lines,
        Line(move, mask, [-1]),
    ]


def _wait(op: ds.WaitOp, registers: RegisterAllocator) -> list[Line]:
    """Return the assembly of a wait.

    `s_waitcnt` serves several counters, so its operand names the counter, as in `vmcnt(0)`.
    """
    if _mnemonic_of(op).startswith("s_waitcnt"):
        return [Line("s_waitcnt", None, [f"{op.COUNTER}({op.count.data})"])]
    return [Line(_mnemonic_of(op), None, [op.count.data])]


def _barrier(op: ds.BarrierOp, registers: RegisterAllocator) -> list[Line]:
    if registers.target.isa.has_split_barrier:
        return [Line("s_barrier_signal", None, [-1]), Line("s_barrier_wait", None, [-1])]
    return [Line("s_barrier")]


_GROUPS = (0, 4), (4, 8), (12, 4), (16, 4)
"""The operands of a TDM instruction, as (first SGPR, count) within its descriptor."""
_PREDICATE, _LDS_ADDRESS, _CONTROL, _BARRIER_ADDRESS, _INDICES = 0, 1, 4, 5, 12
_SIGNALS, _PADS, _INTERVAL_SHIFT, _PAD_SHIFT = 1 << 18, 1 << 20, 22, 25


def _part(whole: Register, first: int, dwords: int = 1) -> Register:
    return Register(whole.pool, whole.index + first, dwords)


def _descriptor(tile: SSAValue, registers: RegisterAllocator) -> Register:
    """Return the SGPRs that hold the TDM descriptor of a tile.

    Tiles of the same tensor reuse one set of SGPRs. In a fused copy, where one instruction chooses
    between several tiles, each has its own.
    """
    op = tile.owner
    assert isinstance(op, tdm.DescribeTileOp)
    is_fused = any(len(use.operation.operands) > 1 for use in tile.uses)
    dwords = 20 if op.rows or len(op.start) > 2 else 12
    meaning = (
        "the tensor's descriptor; its global address, bounds and extents are the kernel's work"
    )
    return registers.input(tile if is_fused else op.tensor, "scalar", dwords, meaning)


def _describe(op: tdm.DescribeTileOp, registers: RegisterAllocator) -> list[Line]:
    return list(_descriptor_fields(op, _descriptor(op.result, registers), registers))


def _descriptor_fields(
    op: tdm.DescribeTileOp, whole: Register, registers: RegisterAllocator
) -> Iterator[Line]:
    control = _part(whole, _CONTROL)
    comment = f"LDS address of this warp's {shape_text(op.shape.get_values())} tile"
    yield Line("s_mov_b32", _part(whole, _LDS_ADDRESS), [registers.read(op.lds)], comment=comment)
    if op.idle:
        predicate = _part(whole, _PREDICATE)
        yield Line("s_cmp_eq_u32", None, [registers.read(op.idle), 0])
        yield Line("s_cselect_b32", predicate, [predicate, 0], comment="idle warps move nothing")
    interval, pad = op.pad_bytes
    if pad and any(isinstance(use.operation, tdm.TensorLoadOp) for use in op.result.uses):
        rule = _PADS | gf2.log2(interval // 8) << _INTERVAL_SHIFT | pad // 4 - 1 << _PAD_SHIFT
        yield Line("s_or_b32", control, [control, rule], comment=f"pad {pad} B per {interval} B")
    if op.multicast:
        sources = [control, registers.read(op.multicast)]
        yield Line("s_or_b32", control, sources, comment="multicast mask")
    if op.barrier:
        field = _part(whole, _BARRIER_ADDRESS)
        yield Line("s_lshr_b32", None, ["vcc_lo", registers.read(op.barrier), 3])
        yield Line("s_pack_lh_b32_b16", field, ["vcc_lo", field], comment="mbarrier address")
        yield Line("s_or_b32", control, [control, _SIGNALS])
    if op.rows:
        rows = registers.read(op.rows)
        for dword in range(rows.dwords):
            yield Line("v_readfirstlane_b32", _part(whole, _INDICES + dword), [_part(rows, dword)])


def _tensor(op: tdm.TensorOp, registers: RegisterAllocator) -> list[Line]:
    first, *others = (_descriptor(tile, registers) for tile in op.tiles)
    lines: list[Line] = []
    for other in others:
        comment = "a warp takes the copy in which it is not idle"
        lines.append(Line("s_cmp_lg_u32", None, [_part(other, _PREDICATE), 0], comment=comment))
        for at in range(0, first.dwords, 2):
            pair = _part(first, at, 2)
            lines.append(Line("s_cselect_b64", pair, [_part(other, at, 2), pair]))
    groups = [_part(first, at, size) for at, size in _GROUPS if at < first.dwords]
    return [*lines, Line(_mnemonic_of(op), None, groups)]


def _offset(op: lanes.AsyncOp) -> str:
    return f"offset:{op.offset.value.data}" if op.offset else ""


def _async_load(op: lanes.AsyncLoadOp, registers: RegisterAllocator) -> list[Line]:
    lds, pointer = registers.read(op.lds), registers.read(op.pointer)
    masks = [Line("s_mov_b32", None, ["m0", registers.read(op.multicast)])] if op.multicast else []
    return [*masks, Line(_mnemonic_of(op), lds, [pointer, "off"], _offset(op))]


def _async_store(op: lanes.AsyncStoreOp, registers: RegisterAllocator) -> list[Line]:
    sources = [registers.read(op.pointer), registers.read(op.lds), "off"]
    return _masked(op.exec, registers, Line(_mnemonic_of(op), None, sources, _offset(op)))


def _direct_load(
    op: direct.GlobalLoadOp | direct.BufferLoadOp, registers: RegisterAllocator
) -> list[Line]:
    if isinstance(op, direct.GlobalLoadOp):
        load = Line(_mnemonic_of(op), None, [registers.read(op.pointer), "off"])
    else:
        resource = registers.input(op.base, "scalar", 4, "the buffer resource of the base pointer")
        sources = [registers.read(op.offset), resource, 0]
        load = Line(_mnemonic_of(op).removesuffix("_lds"), None, sources, "offen lds")
    start = Line("s_mov_b32", "m0", [registers.read(op.m0)], comment="where lane 0 lands")
    return [start, *_masked(op.exec, registers, Line("s_nop", None, [0]), load)]


def _permute(op: direct.PermuteOp, registers: RegisterAllocator) -> list[Line]:
    address, data = registers.read(op.address), registers.read(op.data)
    result = registers.fresh(op.result)
    return [
        Line(_mnemonic_of(op), _part(result, dword), [address, _part(data, dword)])
        for dword in range(data.dwords)
    ]


def _atomic(op: lanes.AtomicOp, registers: RegisterAllocator) -> list[Line]:
    sources = [registers.read(op.address), registers.read(op.data)]
    old = registers.data(op.old) if op.old else None
    comment = ""
    if old and _mnemonic_of(op) == registers.target.isa.compare_and_swap:
        sources.append(old)
        comment = f"in a retry loop, for an {op.keyword('element')} {op.keyword('operation')}"
    return _masked(op.exec, registers, Line(_mnemonic_of(op), old, sources, comment=comment))


def _parity(state: Register, into: Register | str) -> list[Line]:
    return [
        Line("s_wait_dscnt", None, [0]),
        Line("v_readfirstlane_b32", None, ["vcc_lo", _part(state, 0)]),
        Line("s_bfe_u32", None, [into, "vcc_lo", 1 << 16 | lanes.PHASE_SHIFT], comment="parity"),
    ]


def _arrive(op: lanes.ArriveOp, registers: RegisterAllocator) -> list[Line]:
    address, state = registers.read(op.address), registers.pools["data"].fresh(2)
    return [
        Line("v_mov_b64", state, [op.count.value.data]),
        Line(_mnemonic_of(op), state, [address, state]),
        *_parity(state, registers.define(op.parity)),
    ]


def _poll(op: lanes.PollOp, registers: RegisterAllocator) -> list[Line]:
    state = registers.pools["data"].fresh(2)
    return [
        Line("1:"),
        Line("s_sleep", None, [1]),
        Line("ds_load_b64", state, [registers.read(op.address)]),
        *_parity(state, "vcc_lo"),
        Line("s_cmp_eq_u32", None, ["vcc_lo", registers.read(op.parity)]),
        Line("s_cbranch_scc1", None, ["1b"]),
    ]


Formatter = Callable[[Any, RegisterAllocator], Sequence[Line]]
"""A function that returns the assembly of an op."""

_FORMATTERS: dict[type[Operation], Formatter] = {
    alu.AluOp: _arithmetic,
    alu.LaneIdOp: _lane_id,
    alu.WarpIdOp: _warp_id,
    alu.WorkgroupIdOp: _workgroup_id,
    ds.DsLoadOp: _load,
    ds.DsStoreOp: _store,
    ds.WaitOp: _wait,
    ds.BarrierOp: _barrier,
    tdm.DescribeTileOp: _describe,
    tdm.TensorOp: _tensor,
    lanes.AsyncLoadOp: _async_load,
    lanes.AsyncStoreOp: _async_store,
    direct.DirectLoadOp: _direct_load,
    direct.PermuteOp: _permute,
    lanes.AtomicOp: _atomic,
    lanes.ArriveOp: _arrive,
    lanes.PollOp: _poll,
    lanes.AsyncArriveOp: lambda op, registers: [
        Line(_mnemonic_of(op), None, [registers.read(op.address)])
    ],
    lanes.MovePairOp: lambda op, registers: [
        Line("v_mov_b64", registers.data(op.result), [hex(op.value.value.data)])
    ],
}


@cache
def formatter_of(kind: type[Operation]) -> Formatter | None:
    """Return the function that gives an op class's assembly, or None if it has no assembly."""
    return next((_FORMATTERS[base] for base in kind.__mro__ if base in _FORMATTERS), None)
