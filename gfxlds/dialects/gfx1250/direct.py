"""Direct-to-LDS loads, and the instructions that go with them."""

from __future__ import annotations

from typing import ClassVar

from xdsl.irdl import result_def

from gfxlds.dialects.constraints import I32, POINTER, same_as
from gfxlds.dialects.definition import Op, define, operand, opt_operand, variant
from gfxlds.dialects.gfx1250.lanes import PAIR, VGPR, VGPRS, copy_instructions, modifier
from gfxlds.target import Instruction

OUT_OF_RANGE = 1 << 31
"""An offset beyond any buffer. A lane with this offset loads zeros."""


class DirectLoadOp(Op):
    """A load from global memory straight into LDS. Lane l's bytes land at `m0` + l * width."""

    INSTRUCTION: ClassVar[Instruction]


class GlobalLoadOp(DirectLoadOp):
    m0 = operand(I32)
    pointer = operand(PAIR)
    exec = opt_operand(VGPR)

    assembly_format = f"$m0 `,` $pointer {modifier('exec')} attr-dict"


class BufferLoadOp(DirectLoadOp):
    """A direct load whose global address is `offset` bytes from `base`."""

    m0 = operand(I32)
    offset = operand(VGPR)
    base = operand(POINTER)
    exec = opt_operand(VGPR)

    assembly_format = f"$m0 `,` $offset `,` $base {modifier('exec')} attr-dict `:` type($base)"


LOADS = {
    mnemonic: variant(
        BufferLoadOp if mnemonic.startswith("buffer") else GlobalLoadOp,
        f"gfx1250.{mnemonic}",
        INSTRUCTION=instruction,
    )
    for mnemonic, instruction in copy_instructions("direct").items()
}


@define("gfx1250.ds_bpermute_b32")
class PermuteOp(Op):
    """A shuffle in which each lane takes the data of lane `address` / 4, a dword at a time."""

    address = operand(VGPR)
    data = operand(VGPRS)
    result = result_def(same_as("data"))

    assembly_format = "$address `,` $data attr-dict `:` type($data)"


@define("gfx1250.asyncmark")
class MarkOp(Op):
    """A marker that ends a group of direct-to-LDS loads, so that they can be waited for.

    LLVM uses it to compute wait counts. It is not an instruction.
    """

    assembly_format = "attr-dict"
