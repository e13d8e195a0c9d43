"""Which lanes take part in an instruction: those under the mask that repeat no other thread."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import SSAValue

from gfxlds.dialects.gfx1250.bridge import FromTensorOp
from gfxlds.dialects.gfx1250.lanes import MASKED_OFF, REDUNDANT
from gfxlds.dialects.gfx1250.registers import vgpr
from gfxlds.layout import gf2
from gfxlds.passes.lowering.alu import Alu, Word
from gfxlds.passes.lowering.context import Lowering


def held(
    lowering: Lowering, tensor: SSAValue, registers: Sequence[int], dwords: int = 1
) -> Sequence[SSAValue]:
    """One element for each XOR of `registers`."""
    return lowering.emit(FromTensorOp.of(tensor, 1, registers, vgpr(dwords))).results


def mask_bits(
    lowering: Lowering, mask: SSAValue | None, registers: Sequence[int]
) -> Sequence[Word]:
    """1 where the mask is on, and otherwise 0."""
    return [1] * (1 << len(registers)) if mask is None else held(lowering, mask, registers)


def exec_mask(alu: Alu, on: Word, *idle_bits: int) -> SSAValue | None:
    """The lanes that are `on` and repeat no other thread. None if that is always all of them."""
    is_first = alu.shift(alu.add(_repeats(alu, *idle_bits), -1), -31) if any(idle_bits) else 1
    both = is_first if on == 1 else on if is_first == 1 else alu.both(on, is_first)
    return None if both == 1 else alu.in_vgpr(both)


def beyond_lds_if_off(alu: Alu, address: SSAValue, on: Word, idle_bits: Sequence[int]) -> SSAValue:
    terms = [address, alu.mask(alu.add(_repeats(alu, *idle_bits), REDUNDANT - 1), REDUNDANT)]
    if on != 1:  # the two wrap round to 0 where the mask is on
        terms += [MASKED_OFF, alu.shift(on, gf2.log2(MASKED_OFF))]
    return alu.in_vgpr(alu.add(*terms))


def _repeats(alu: Alu, lane_bits: int = 0, warp_bits: int = 0, workgroup_bits: int = 0) -> Word:
    """0 for a thread whose ids have none of these bits, and otherwise a small positive number."""
    ids = (alu.lane_id, lane_bits), (alu.warp_id, warp_bits), (alu.workgroup_id, workgroup_bits)
    return alu.add(*(alu.mask(source(), bits) for source, bits in ids if bits))
