"""The tests that the lowered code of loads, stores and layout conversions must pass.

Each function in `CHECKS` takes a TTGIR op before it is lowered, and returns a test function. The
test is then called for each buffer and ring slot that the op may use.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import prod
from typing import Any

import numpy as np
from xdsl.dialects.builtin import TensorType
from xdsl.ir import Operation, SSAValue

from gfxlds.analysis.ir.decisions import offsets_of, recorded_size_bytes
from gfxlds.dialects import amdg, ttg
from gfxlds.dialects.common import tensor_layout
from gfxlds.dialects.effects import Mechanism, sides_of
from gfxlds.dialects.gfx1250.ds import BarrierOp, DsOp
from gfxlds.dialects.types import element_bits
from gfxlds.execution.proof.cases import CaseRun
from gfxlds.execution.proof.places import MAX_CELLS, BufferExtent
from gfxlds.execution.proof.tags import (
    RegisterTags,
    TaggedTensor,
    element_tags,
    fill,
    require_registers,
    require_stored,
    require_writes,
    stacked,
)
from gfxlds.execution.proof.verdict import Refuted, Unprovable
from gfxlds.execution.simulator.dtypes import Array
from gfxlds.execution.simulator.exchange import join_nibbles, split_nibbles
from gfxlds.execution.simulator.spread import Spread

Test = Callable[[CaseRun], None]
"""A function that checks an op's lowered code for one choice of buffers and ring slots.

It simulates the code, and raises `Refuted` if the code is wrong.
"""
Checks = dict[Mechanism, Callable[[Any], Test]]


def _transfer(op: Operation) -> Test:
    tensor, _ = sides_of(op)
    return _load(tensor, _register_tags) if tensor in op.results else _store(tensor)


def _repacking_load(op: amdg.LocalLoadPackedTransposedOp) -> Test:
    """Return the test of a load that repacks 4-bit numbers along the other dimension."""
    shape = op.src.type.get_shape()

    def expected(spread: Spread) -> Array:
        unpacked, packed = (-2, -1) if spread.shape[-2] > shape[-2] else (-1, -2)
        tags = element_tags(np.arange(prod(shape)), 1).reshape(shape)
        nibbles = split_nibbles(tags.swapaxes(unpacked, -1)).swapaxes(unpacked, -1)
        repacked = join_nibbles(nibbles.swapaxes(packed, -1)).swapaxes(packed, -1)
        return repacked.ravel()[spread.numbers][..., None]

    return _load(op.result, expected)


def _load(result: SSAValue, expected: Callable[[Spread], Array]) -> Test:
    _require_small(result)

    def test(case: CaseRun) -> None:
        (places,) = case.places
        fill(case.machine.tagged, places)
        case.run()
        if case.machine.tagged.writes:
            raise Refuted("verify-stray-store", "the code of a load writes to LDS")
        wanted = expected(case.machine.spread(case.counterpart(result)))
        require_registers(case.result(result).cells, wanted, TaggedTensor.at(places))

    return test


def _store(source: SSAValue) -> Test:
    _require_small(source)

    def test(case: CaseRun) -> None:
        (places,) = case.places
        lds = case.machine.tagged
        spread = case.machine.spread(source)
        fill(lds, places)
        image = lds.cells.copy()
        case.pin(source, RegisterTags(_register_tags(spread)))
        case.run()
        require_writes(lds.writes, image, spread, TaggedTensor.at(places))
        require_stored(lds.writes, places, spread, lds.size_bytes)

    return test


def _scratch(op: Operation) -> Test:
    if not isinstance(op, ttg.ConvertLayoutOp):
        raise Unprovable("its traffic through scratch is not lowered")
    return _conversion(op)


def _conversion(op: ttg.ConvertLayoutOp) -> Test:
    """Return the test of a `convert_layout` that goes through temporary LDS (scratch).

    The resulting registers, the scratch's bounds and the barriers are checked. The data may be
    arranged in any way within the scratch.
    """
    source, result = op.operands[0], op.results[0]
    offset_bytes, size_bytes = sum(offsets_of(op)), recorded_size_bytes(op)
    _require_small(source)
    _require_small(result)

    def test(case: CaseRun) -> None:
        scratch = BufferExtent(
            "its scratch", (case.warps.frame_base_bytes + offset_bytes,), size_bytes
        )
        scratch.within(case.machine.target.lds_bytes)

        def describe(_: int, address: int) -> tuple[str, str]:
            if scratch.holds(address):
                return "verify-wrong-element", f"byte {address}, which no lane has stored to"
            return "verify-out-of-buffer", f"byte {address}, outside {scratch}"

        before = case.machine.spread(source)
        after = case.machine.spread(case.counterpart(result))
        case.pin(source, RegisterTags(_register_tags(before)))
        case.run()
        _require_within(scratch, case)
        tagged = TaggedTensor(before.shape, before.element_bytes, describe)
        require_registers(case.result(result).cells, _register_tags(after), tagged)
        if _crosses_warps(before, after):
            _require_barriers(case.ops)

    return test


def _require_within(scratch: BufferExtent, case: CaseRun) -> None:
    for write in stacked(case.machine.tagged.writes):
        addresses = write.byte_addresses
        outside = ~scratch.holds(addresses) & write.mask[..., None]
        if outside.any():
            at = np.argwhere(outside)[0].tolist()
            message = (
                f"warp {at[1]}, lane {at[2]}: stores to byte {addresses[*at]}, outside {scratch}"
            )
            raise Refuted("verify-out-of-buffer", message, thread=at[:3])


def _crosses_warps(before: Spread, after: Spread) -> bool:
    """Return whether a conversion between two layouts may need data from another warp.

    That is so unless each element belongs to just one warp, the same in both layouts.
    """
    held = [np.unique(np.append(a, b)) for a, b in zip(before.numbers[0], after.numbers[0])]
    return sum(map(len, held)) > len(np.unique(np.concatenate(held)))


def _require_barriers(ops: Sequence[Operation]) -> None:
    """Require a barrier wherever `ops` switch between DS stores and DS loads.

    The simulator runs all warps in lockstep, so running the code would not reveal that race.
    """
    last: DsOp | None = None
    for op in ops:
        if isinstance(op, BarrierOp):
            last = None
        elif isinstance(op, DsOp):
            if last is not None and last.INSTRUCTION.direction != op.INSTRUCTION.direction:
                pair = f"{last.INSTRUCTION.mnemonic} from {op.INSTRUCTION.mnemonic}"
                message = f"no barrier separates {pair}, so the warps race"
                raise Refuted("verify-missing-barrier", message)
            last = op


def _register_tags(spread: Spread) -> Array:
    return element_tags(spread.numbers, spread.element_bytes)


def _require_small(tensor: SSAValue) -> None:
    assert isinstance(tensor.type, TensorType)
    element_bytes = max(element_bits(tensor.type.element_type) // 8, 1)
    if element_bytes << len(tensor_layout(tensor.type).matrix) > MAX_CELLS:
        raise Unprovable(f"its registers hold over {MAX_CELLS} bytes in the cluster")


CHECKS: Checks = {
    Mechanism.DS: _transfer,
    Mechanism.PACKED: _repacking_load,
    Mechanism.SCRATCH: _scratch,
}
