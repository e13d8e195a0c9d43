"""The instructions that copies, atomics and mbarrier ops stand for."""

from __future__ import annotations

from collections.abc import Iterator

from xdsl.ir import SSAValue

from gfxlds.dialects.gfx1250 import direct, lanes, tdm
from gfxlds.execution.assembly.registers import Register, Registers
from gfxlds.execution.assembly.spelling import Line, Spellings, mnemonic_of, under
from gfxlds.layout import gf2
from gfxlds.support.phrases import shape_text

_GROUPS = (0, 4), (4, 8), (12, 4), (16, 4)
"""The first SGPR and the size of each operand of a tensor instruction."""
_PREDICATE, _LDS_ADDRESS, _CONTROL, _BARRIER_ADDRESS, _INDICES = 0, 1, 4, 5, 12
_SIGNALS, _PADS, _INTERVAL_SHIFT, _PAD_SHIFT = 1 << 18, 1 << 20, 22, 25


def _part(whole: Register, first: int, dwords: int = 1) -> Register:
    return Register(whole.pool, whole.index + first, dwords)


def _descriptor(tile: SSAValue, registers: Registers) -> Register:
    """The members of a fused load each have their own; the tiles of one copy take turns."""
    op = tile.owner
    assert isinstance(op, tdm.DescribeTileOp)
    is_fused = any(len(use.operation.operands) > 1 for use in tile.uses)
    dwords = 20 if op.rows or len(op.start) > 2 else 12
    meaning = (
        "the tensor's descriptor; its global address, bounds and extents are the kernel's work"
    )
    return registers.given(tile if is_fused else op.tensor, "scalar", dwords, meaning)


def _describe(op: tdm.DescribeTileOp, registers: Registers) -> list[Line]:
    return list(_fields(op, _descriptor(op.result, registers), registers))


def _fields(op: tdm.DescribeTileOp, whole: Register, registers: Registers) -> Iterator[Line]:
    shape, control = shape_text(op.shape.get_values()), _part(whole, _CONTROL)
    comment = f"LDS address of this warp's {shape} tile"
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
        for each in range(rows.dwords):
            yield Line("v_readfirstlane_b32", _part(whole, _INDICES + each), [_part(rows, each)])


def _tensor(op: tdm.TensorOp, registers: Registers) -> list[Line]:
    first, *others = (_descriptor(tile, registers) for tile in op.tiles)
    lines: list[Line] = []
    for other in others:
        comment = "a warp takes the copy in which it is not idle"
        lines.append(Line("s_cmp_lg_u32", None, [_part(other, _PREDICATE), 0], comment=comment))
        for at in range(0, first.dwords, 2):
            pair = _part(first, at, 2)
            lines.append(Line("s_cselect_b64", pair, [_part(other, at, 2), pair]))
    groups = [_part(first, at, size) for at, size in _GROUPS if at < first.dwords]
    return [*lines, Line(mnemonic_of(op), None, groups)]


def _offset(op: lanes.AsyncOp) -> str:
    return f"offset:{op.offset.value.data}" if op.offset else ""


def _load(op: lanes.AsyncLoadOp, registers: Registers) -> list[Line]:
    lds, pointer = registers.read(op.lds), registers.read(op.pointer)
    masks = [Line("s_mov_b32", None, ["m0", registers.read(op.multicast)])] if op.multicast else []
    return [*masks, Line(mnemonic_of(op), lds, [pointer, "off"], _offset(op))]


def _store(op: lanes.AsyncStoreOp, registers: Registers) -> list[Line]:
    sources = [registers.read(op.pointer), registers.read(op.lds), "off"]
    return under(op.exec, registers, Line(mnemonic_of(op), None, sources, _offset(op)))


def _direct_load(op: direct.GlobalLoadOp | direct.BufferLoadOp, registers: Registers) -> list[Line]:
    if isinstance(op, direct.GlobalLoadOp):
        load = Line(mnemonic_of(op), None, [registers.read(op.pointer), "off"])
    else:
        resource = registers.given(op.base, "scalar", 4, "the buffer resource of the base pointer")
        sources = [registers.read(op.offset), resource, 0]
        load = Line(mnemonic_of(op).removesuffix("_lds"), None, sources, "offen lds")
    start = Line("s_mov_b32", "m0", [registers.read(op.m0)], comment="where lane 0 lands")
    return [start, *under(op.exec, registers, Line("s_nop", None, [0]), load)]


def _permute(op: direct.PermuteOp, registers: Registers) -> list[Line]:
    address, data = registers.read(op.address), registers.read(op.data)
    result = registers.fresh(op.result)
    return [
        Line(mnemonic_of(op), _part(result, each), [address, _part(data, each)])
        for each in range(data.dwords)
    ]


def _atomic(op: lanes.AtomicOp, registers: Registers) -> list[Line]:
    sources = [registers.read(op.address), registers.read(op.data)]
    old, comment = registers.data(op.old) if op.old else None, ""
    if old and mnemonic_of(op) == registers.target.isa.compare_and_swap:
        sources.append(old)
        comment = f"in a retry loop, for an {op.keyword('element')} {op.keyword('operation')}"
    return under(op.exec, registers, Line(mnemonic_of(op), old, sources, comment=comment))


def _parity(state: Register, into: Register | str) -> list[Line]:
    return [
        Line("s_wait_dscnt", None, [0]),
        Line("v_readfirstlane_b32", None, ["vcc_lo", _part(state, 0)]),
        Line("s_bfe_u32", None, [into, "vcc_lo", 1 << 16 | lanes.PHASE_SHIFT], comment="parity"),
    ]


def _arrive(op: lanes.ArriveOp, registers: Registers) -> list[Line]:
    address, state = registers.read(op.address), registers.pools["data"].fresh(2)
    return [
        Line("v_mov_b64", state, [op.count.value.data]),
        Line(mnemonic_of(op), state, [address, state]),
        *_parity(state, registers.define(op.parity)),
    ]


def _poll(op: lanes.PollOp, registers: Registers) -> list[Line]:
    state = registers.pools["data"].fresh(2)
    return [
        Line("1:"),
        Line("s_sleep", None, [1]),
        Line("ds_load_b64", state, [registers.read(op.address)]),
        *_parity(state, "vcc_lo"),
        Line("s_cmp_eq_u32", None, ["vcc_lo", registers.read(op.parity)]),
        Line("s_cbranch_scc1", None, ["1b"]),
    ]


SPELLINGS: Spellings = {
    tdm.DescribeTileOp: _describe,
    tdm.TensorOp: _tensor,
    lanes.AsyncLoadOp: _load,
    lanes.AsyncStoreOp: _store,
    direct.DirectLoadOp: _direct_load,
    direct.PermuteOp: _permute,
    lanes.AtomicOp: _atomic,
    lanes.ArriveOp: _arrive,
    lanes.PollOp: _poll,
    lanes.AsyncArriveOp: lambda op, registers: [
        Line(mnemonic_of(op), None, [registers.read(op.address)])
    ],
    lanes.MovePairOp: lambda op, registers: [
        Line("v_mov_b64", registers.data(op.result), [hex(op.value.value.data)])
    ],
}
