"""Direct-to-LDS loads, and the instructions that go with them."""

from __future__ import annotations

from typing import ClassVar

from xdsl.irdl import result_def

from gfxlds.dialects.definition import Op, define, operand, opt_operand
from gfxlds.dialects.gfx1250.lanes import PAIR, VGPR, VGPRS, member
from gfxlds.dialects.kinds import I32, POINTER, same_as
from gfxlds.target import TARGETS, Instruction
from gfxlds.target.copies import async_instructions

OUT_OF_RANGE = 1 << 31
"""An offset beyond any buffer. A lane that gives it loads zeros."""


class DirectLoadOp(Op):
    """Lane l's bytes land at `m0` + l * width."""

    INSTRUCTION: ClassVar[Instruction]


class GlobalLoadOp(DirectLoadOp):
    m0 = operand(I32)
    pointer = operand(PAIR)
    exec = opt_operand(VGPR)


class BufferLoadOp(DirectLoadOp):
    """`offset` counts bytes from `base`."""

    m0 = operand(I32)
    offset = operand(VGPR)
    base = operand(POINTER)
    exec = opt_operand(VGPR)


_FORMS: dict[str, tuple[type[DirectLoadOp], str]] = {
    "global": (GlobalLoadOp, "$m0, $pointer{ exec:$exec} attr-dict"),
    "buffer": (BufferLoadOp, "$m0, $offset, $base{ exec:$exec} attr-dict : type($base)"),
}
LOADS = {
    each.mnemonic: member(*_FORMS[each.mnemonic.partition("_")[0]], each.mnemonic, INSTRUCTION=each)
    for target in TARGETS.values()
    if target.direct_load_bytes
    for each in async_instructions(target)
}


@define("gfx1250.ds_bpermute_b32", "$address, $data attr-dict : type($data)")
class PermuteOp(Op):
    """Each lane takes the data of lane `address` / 4. It is one instruction for each dword."""

    address = operand(VGPR)
    data = operand(VGPRS)
    result = result_def(same_as("data"))


@define("gfx1250.asyncmark", "attr-dict")
class MarkOp(Op):
    """No instruction: it closes a group of loads, which LLVM's waits go by."""


OPS = (*LOADS.values(), PermuteOp, MarkOp)
