"""What loads, stores and layout conversions must do.

Each function reads a source op before it is lowered, and returns the test of one trial.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import prod
from typing import Any

import numpy as np
from xdsl.dialects.builtin import TensorType
from xdsl.ir import Operation, SSAValue

from gfxlds.analysis.ir.offsets import offsets_of, recorded_size_bytes
from gfxlds.dialects import amdg, ttg
from gfxlds.dialects.common import tensor_layout
from gfxlds.dialects.effects import Mechanism, sides_of
from gfxlds.dialects.gfx1250.ds import BarrierOp, DsOp
from gfxlds.dialects.types import element_bits
from gfxlds.execution.proof import compare
from gfxlds.execution.proof.compare import Tagged
from gfxlds.execution.proof.places import MAX_CELLS, Buffer
from gfxlds.execution.proof.tags import Held, element_tags
from gfxlds.execution.proof.trial import Trial
from gfxlds.execution.proof.verdict import Refuted, Unprovable
from gfxlds.execution.simulator.dtypes import Array
from gfxlds.execution.simulator.exchange import join_nibbles, split_nibbles
from gfxlds.execution.simulator.spread import Spread

Test = Callable[[Trial], None]
"""Runs the trial, and raises `Refuted` if it went wrong."""
Checks = dict[Mechanism, Callable[[Any], Test]]


def _transfer(op: Operation) -> Test:
    tensor, _ = sides_of(op)
    return _loads(tensor, _own_tags) if tensor in op.results else _store(tensor)


def _repacking_load(op: amdg.LocalLoadPackedTransposedOp) -> Test:
    """Bytes that pair nibbles along one dimension come back paired along the other."""
    shape = op.src.type.get_shape()

    def expected(spread: Spread) -> Array:
        unpacked, packed = (-2, -1) if spread.shape[-2] > shape[-2] else (-1, -2)
        tags = element_tags(np.arange(prod(shape)), 1).reshape(shape)
        nibbles = split_nibbles(tags.swapaxes(unpacked, -1)).swapaxes(unpacked, -1)
        repacked = join_nibbles(nibbles.swapaxes(packed, -1)).swapaxes(packed, -1)
        return repacked.ravel()[spread.numbers][..., None]

    return _loads(op.result, expected)


def _loads(result: SSAValue, expected: Callable[[Spread], Array]) -> Test:
    _require_modest(result)

    def test(trial: Trial) -> None:
        (places,) = trial.places
        compare.fill(trial.machine.tagged, places)
        trial.run()
        if trial.machine.tagged.writes:
            raise Refuted("verify-stray-store", "the code of a load writes to LDS")
        wanted = expected(trial.machine.spread(trial.counterpart(result)))
        compare.require_registers(trial.result(result).cells, wanted, Tagged.at(places))

    return test


def _store(source: SSAValue) -> Test:
    _require_modest(source)

    def test(trial: Trial) -> None:
        (places,), lds = trial.places, trial.machine.tagged
        spread = trial.machine.spread(source)
        compare.fill(lds, places)
        image = lds.cells.copy()
        trial.pin(source, Held(_own_tags(spread)))
        trial.run()
        compare.require_writes(lds.writes, image, spread, Tagged.at(places))
        compare.require_stored(lds.writes, places, spread, lds.size_bytes)

    return test


def _scratch(op: Operation) -> Test:
    if not isinstance(op, ttg.ConvertLayoutOp):
        raise Unprovable("its traffic through scratch is not lowered")
    return _conversion(op)


def _conversion(op: ttg.ConvertLayoutOp) -> Test:
    """End to end: any arrangement within the scratch bytes will do."""
    source, result = op.operands[0], op.results[0]
    offset_bytes, size_bytes = sum(offsets_of(op)), recorded_size_bytes(op)
    _require_modest(source)
    _require_modest(result)

    def test(trial: Trial) -> None:
        scratch = Buffer("its scratch", (trial.warps.frame_base_bytes + offset_bytes,), size_bytes)
        scratch.within(trial.machine.target.lds_bytes)

        def describe(_: int, address: int) -> tuple[str, str]:
            if scratch.holds(address):
                return "verify-wrong-element", f"byte {address}, which no lane has stored to"
            return "verify-out-of-buffer", f"byte {address}, outside {scratch}"

        before = trial.machine.spread(source)
        after = trial.machine.spread(trial.counterpart(result))
        trial.pin(source, Held(_own_tags(before)))
        trial.run()
        _require_within(scratch, trial)
        tagged = Tagged(before.shape, before.element_bytes, describe)
        compare.require_registers(trial.result(result).cells, _own_tags(after), tagged)
        if _crosses_warps(before, after):
            _require_barriers(trial.ops)

    return test


def _require_within(scratch: Buffer, trial: Trial) -> None:
    for write, addresses in compare.written_bytes(trial.machine.tagged.writes):
        outside = ~scratch.holds(addresses) & write.mask[..., None]
        if outside.any():
            at = np.argwhere(outside)[0].tolist()
            message = (
                f"warp {at[1]}, lane {at[2]}: stores to byte {addresses[*at]}, outside {scratch}"
            )
            raise Refuted("verify-out-of-buffer", message, thread=at[:3])


def _crosses_warps(before: Spread, after: Spread) -> bool:
    """Whether some element is not held by one and the same warp on both sides."""
    held = [np.unique(np.append(a, b)) for a, b in zip(before.numbers[0], after.numbers[0])]
    return sum(map(len, held)) > len(np.unique(np.concatenate(held)))


def _require_barriers(ops: Sequence[Operation]) -> None:
    """Lockstep would hide a race between one warp's stores and another's loads."""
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


def _own_tags(spread: Spread) -> Array:
    return element_tags(spread.numbers, spread.element_bytes)


def _require_modest(tensor: SSAValue) -> None:
    assert isinstance(tensor.type, TensorType)
    element_bytes = max(element_bits(tensor.type.element_type) // 8, 1)
    if element_bytes << len(tensor_layout(tensor.type).matrix) > MAX_CELLS:
        raise Unprovable(f"its registers hold over {MAX_CELLS} bytes in the cluster")


CHECKS: Checks = {
    Mechanism.DS: _transfer,
    Mechanism.PACKED: _repacking_load,
    Mechanism.SCRATCH: _scratch,
}
