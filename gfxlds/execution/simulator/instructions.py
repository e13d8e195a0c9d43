"""Handlers of the instructions that are not copies: arithmetic, DS accesses and waits."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from xdsl.ir import Operation

from gfxlds.dialects.gfx1250 import alu, bridge, direct, ds, lanes
from gfxlds.execution.simulator.dtypes import Array, dtype_named, unsigned
from gfxlds.execution.simulator.exchange import SHUFFLES
from gfxlds.execution.simulator.faults import Fault, LaneFault
from gfxlds.execution.simulator.lds import NEVER_WRITTEN
from gfxlds.execution.simulator.machine import (
    WORD_MASK,
    ByteRuns,
    Handlers,
    Machine,
    Vgprs,
    Warps,
    word,
)
from gfxlds.execution.simulator.spread import enumerated

DS_OPS = ds.DsOp | lanes.AtomicOp | lanes.ArriveOp | lanes.AsyncArriveOp | direct.PermuteOp
"""The ops that are DS instructions."""

# Shifts use only the low five bits of the amount.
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


def arithmetic_of(op: Operation) -> Callable[..., Any] | None:
    """Return the function from an op's operands to its result, if it needs no machine."""
    if isinstance(op, alu.AluOp):
        return partial(_compute, _FORMULAS[op.name], op.literals.data)
    return _pack if isinstance(op, bridge.PackOp) else None


def _compute(formula: Callable[..., Any], literals: Sequence[int | None], *operands: Any) -> Any:
    values = iter(operands)
    sources = [word(next(values)) if number is None else number & WORD_MASK for number in literals]
    return formula(*sources) & WORD_MASK


def _pack(*parts: Any) -> tuple[Any, ...]:
    return parts


_ARITHMETIC: Handlers = {
    alu.AluOp: lambda machine, op, operands, warps: [
        _compute(_FORMULAS[op.name], op.literals.data, *operands)
    ],
    alu.LaneIdOp: lambda machine, op, operands, warps: [
        np.arange(machine.target.lanes).reshape(1, 1, -1)
    ],
    alu.WarpIdOp: lambda machine, op, operands, warps: [np.arange(warps.count).reshape(1, -1, 1)],
    alu.WorkgroupIdOp: lambda machine, op, operands, warps: [
        np.arange(machine.workgroups).reshape(-1, 1, 1)
    ],
    alu.FrameBaseOp: lambda machine, op, operands, warps: [warps.frame_base_bytes],
    bridge.PackOp: lambda machine, op, operands, warps: [_pack(*operands)],
    bridge.UnpackOp: lambda machine, op, operands, warps: operands[0],
    bridge.CastOp: lambda machine, op, operands, warps: operands,
}


def _to_tensor(
    machine: Machine, op: bridge.ToTensorOp, operands: Sequence[Any], warps: Warps
) -> list[Any]:
    spread = machine.spread(op.result)
    tuple_bytes = op.elements.data * spread.element_bytes
    cells = np.concatenate([machine.cells_of(vgprs, tuple_bytes, warps) for vgprs in operands], -1)
    elements = cells.reshape(*cells.shape[:3], -1, spread.element_bytes)
    return [machine.collect(elements.take(enumerated(op.registers.numbers), axis=3), spread)]


def _from_tensor(
    machine: Machine, op: bridge.FromTensorOp, operands: Sequence[Any], warps: Warps
) -> list[Any]:
    held = machine.distribute(operands[0], machine.spread(op.tensor))
    elements = held.take(enumerated(op.registers.numbers), axis=3)
    cells = elements.reshape(*elements.shape[:3], len(op.results), -1)
    return [Vgprs(cells[:, :, :, index]) for index in range(len(op.results))]


def lanes_on(machine: Machine, op: Any, operands: Sequence[Any], warps: Warps) -> Array | None:
    """Return which lanes execute `op`, as [workgroup, warp, lane], or None if all do.

    The op's `exec` mask is its last operand.
    """
    if op.exec is None:
        return None
    on = machine.per_lane(word(operands[-1]), warps) != 0
    return None if on.all() else on


def _addresses(machine: Machine, op: ds.DsOp, address: Any, warps: Warps) -> list[Array]:
    """Return a [workgroup, warp, lane] array for each address that the instruction accesses."""
    base = machine.per_lane(word(address), warps)
    return [base + offset_bytes for offset_bytes in op.offsets_bytes]


def observe(machine: Machine, op: Any, addresses: Sequence[Array], on: Array | None = None) -> None:
    """Pass an instruction's LDS addresses to the callback that counts cycles, if there is one.

    Nothing is passed if no lane is active.
    """
    if machine.observer and (on is None or on.any()):
        machine.observer(op, addresses)


def _load(machine: Machine, op: ds.DsLoadOp, operands: Sequence[Any], warps: Warps) -> list[Any]:
    mnemonic, width_bytes = op.INSTRUCTION.mnemonic, op.INSTRUCTION.bytes
    addresses = _addresses(machine, op, operands[0], warps)
    observe(machine, op, addresses)
    shuffle = SHUFFLES.get(mnemonic)
    if shuffle and (fault := _misalignment(addresses[0], mnemonic, shuffle.alignment_bytes)):
        machine.misaligned(fault)
        shuffle = None  # the hardware is reported to return the data untransposed, with no fault
    warps.tracer.moves(op, *(ByteRuns(starts, width_bytes) for starts in addresses))
    reads = [machine.lds.read(starts, width_bytes) for starts in addresses]
    cells = reads[0] if len(reads) == 1 else np.concatenate(reads, axis=-1)
    counter = warps.counters[machine.target.isa.ds_counter]
    return [Vgprs(shuffle.apply(cells) if shuffle else cells, counter, counter.issue())]


def load_with_flags(
    machine: Machine, op: ds.DsLoadOp, address: Any, warps: Warps
) -> tuple[Vgprs, Array]:
    """Finish a DS load that faulted on meaningless bytes. Return its result and their flags."""
    addresses = _addresses(machine, op, address, warps)
    reads = [machine.lds.read_with_flags(starts, op.INSTRUCTION.bytes) for starts in addresses]
    cells, flags = (np.concatenate(side, axis=-1) for side in zip(*reads))
    if shuffle := SHUFFLES.get(op.INSTRUCTION.mnemonic):
        # A shuffle may part a byte's nibbles, so each takes the flags with it.
        cells, flags = shuffle.apply(cells), shuffle.apply(flags | flags << 4)
        flags = (flags | flags >> 4) & 0xF
    counter = warps.counters[machine.target.isa.ds_counter]
    return Vgprs(cells, counter, counter.issue()), flags


def _misalignment(addresses: Array, mnemonic: str, width_bytes: int) -> Fault | None:
    remainders = addresses & width_bytes - 1
    if not np.count_nonzero(remainders):
        return None
    at = np.argwhere(remainders)[0].tolist()
    return LaneFault.at(
        at,
        "misaligned-transposed-load",
        f"gives {mnemonic} the misaligned address {addresses[tuple(at)]}, "
        f"which is not a multiple of {width_bytes}",
        f"make each pad a multiple of {width_bytes} bytes",
    )


def _store(machine: Machine, op: ds.DsStoreOp, operands: Sequence[Any], warps: Warps) -> list[Any]:
    address, *data = operands
    addresses = _addresses(machine, op, address, warps)
    on = lanes_on(machine, op, operands, warps)
    observe(machine, op, addresses, on)
    width_bytes = op.INSTRUCTION.bytes
    for starts, vgprs in zip(addresses, data):
        machine.lds.write(starts, machine.cells_of(vgprs, width_bytes, warps), on)
    warps.tracer.moves(op, *(ByteRuns(starts, width_bytes, on) for starts in addresses))
    warps.counters[machine.target.isa.ds_counter].issue()
    return []


def store_flags(
    machine: Machine,
    op: ds.DsStoreOp,
    operands: Sequence[Any],
    flags: Sequence[Array | None],
    warps: Warps,
) -> None:
    """Pass the flags of a store's poisoned operands to the LDS bytes that it wrote."""
    width_bytes, on = op.INSTRUCTION.bytes, lanes_on(machine, op, operands, warps)
    address_flags, *data_flags = flags
    for starts, held in zip(_addresses(machine, op, operands[0], warps), data_flags):
        if address_flags is not None:
            held = np.full((*starts.shape, width_bytes), NEVER_WRITTEN, np.uint8)
        if held is not None:
            machine.lds.poison(starts, Vgprs(held).read(width_bytes), on)


def _wait(machine: Machine, op: ds.WaitOp, operands: Sequence[Any], warps: Warps) -> list[Any]:
    warps.counters[op.COUNTER].wait(op.count.data)
    warps.tracer.passes(op)
    return []


def _mark(machine: Machine, op: Any, operands: Sequence[Any], warps: Warps) -> list[Any]:
    """Record a barrier, or the marker that ends a group of direct loads, for the race check.

    The simulated warps run in lockstep, so none has to wait.
    """
    warps.tracer.passes(op)
    return []


def _reserve(
    machine: Machine, op: bridge.ReserveOp, operands: Sequence[Any], warps: Warps
) -> list[Any]:
    machine.lds.reserve(warps.frame_base_bytes + op.offset.data, op.size.data, op)
    warps.tracer.passes(op, warps.frame_base_bytes)
    return []


_FLOATS = {"f16": "float16", "bf16": "bfloat16", "f32": "float32", "f64": "float64"}
ATOMIC_UPDATES: dict[str, Callable[[Array, Array], Array]] = {
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "add": np.add,
    "fadd": np.add,
    "max": np.fmax,
    "min": np.fmin,
    "umax": lambda old, new: np.where(unsigned(new) > unsigned(old), new, old),
    "umin": lambda old, new: np.where(unsigned(new) < unsigned(old), new, old),
    "exch": lambda _, new: new,
}
"""The function (old value, operand) -> new value of each atomic, in LDS or global memory."""


def _atomic(
    machine: Machine, op: lanes.AtomicOp, operands: Sequence[Any], warps: Warps
) -> list[Any]:
    """Apply an LDS atomic. Lanes that share an address go in order of warp, then lane."""
    operation = op.keyword("operation")
    width = op.element_bits // 8
    integer = f"i{width}"
    name = _FLOATS.get(op.keyword("element"), integer) if operation == "fadd" else integer
    dtype = dtype_named(name)
    addresses = machine.per_lane(word(operands[0]), warps)
    on = lanes_on(machine, op, operands, warps)
    data = np.ascontiguousarray(machine.cells_of(operands[1], width, warps)).view(dtype)
    keys = addresses + (np.arange(machine.workgroups) << 32)[:, None, None]
    turns = turns_of(keys.ravel()).reshape(keys.shape)
    old = np.zeros_like(data)
    if on is not None:
        turns[~on] = -1
    for turn in range(turns.max() + 1):
        now = turns == turn
        before = machine.lds.read(addresses, width, now).view(dtype)
        with np.errstate(all="ignore"):
            after = ATOMIC_UPDATES[operation](before, data)
        machine.lds.write(addresses, after.view(np.uint8), now)
        old[now] = before[now]
    warps.tracer.moves(op, ByteRuns(addresses, width, on))
    counter = warps.counters[machine.target.isa.ds_counter]
    ticket = counter.issue()
    return [Vgprs(old.view(np.uint8), counter, ticket)] if op.results else []


def turns_of(keys: Array) -> Array:
    """Return, for each key, the number of earlier keys that equal it."""
    order = np.argsort(keys, kind="stable")
    turns = np.empty_like(order)
    turns[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    return turns


def _check_bounds(
    machine: Machine, op: lanes.BoundedOp, operands: Sequence[Any], warps: Warps
) -> list[Any]:
    indices = np.where(operands[1], operands[0], 0) if op.mask else np.asarray(operands[0])
    bound = op.bound.value.data
    outside = (indices < 0) | (indices.astype(np.int64) >= bound)
    if outside.any():
        message = (
            f"index {indices[outside].flat[0]} is outside the buffer's {bound} along that axis"
        )
        raise Fault("lds-index-out-of-range", message, "clamp or mask the indices")
    return [indices.astype(np.int32)]


def _permute(
    machine: Machine, op: direct.PermuteOp, operands: Sequence[Any], warps: Warps
) -> list[Any]:
    sources = machine.per_lane(word(operands[0]), warps) // 4 % machine.target.lanes
    cells = machine.cells_of(operands[1], 4 * op.data.type.data, warps)
    counter = warps.counters[machine.target.isa.ds_counter]
    return [Vgprs(np.take_along_axis(cells, sources[..., None], axis=2), counter, counter.issue())]


HANDLERS: Handlers = _ARITHMETIC | {
    bridge.ToTensorOp: _to_tensor,
    bridge.FromTensorOp: _from_tensor,
    bridge.ReserveOp: _reserve,
    ds.DsLoadOp: _load,
    ds.DsStoreOp: _store,
    ds.WaitOp: _wait,
    ds.BarrierOp: _mark,
    direct.MarkOp: _mark,
    direct.PermuteOp: _permute,
    lanes.AtomicOp: _atomic,
    lanes.BoundedOp: _check_bounds,
}
