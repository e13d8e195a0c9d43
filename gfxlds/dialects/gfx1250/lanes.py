"""Asynchronous copies, atomics and mbarriers: instructions in which each lane has an address.

`exec:%v` runs an instruction only in the lanes where %v is not 0. An asynchronous load instead
turns a lane off by giving it an address far beyond LDS, as Triton's code does.
"""

from __future__ import annotations

from typing import ClassVar, Self

from xdsl.dialects.builtin import IntegerAttr, i32
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import opt_prop_def, opt_result_def, prop_def, result_def

from gfxlds.dialects.common import target_of
from gfxlds.dialects.constraints import (
    ATOMIC_OP,
    I32,
    INT,
    INT64,
    INTEGER_TENSOR,
    Keywords,
    exactly,
    instance,
    mask_for,
    shaped_as,
)
from gfxlds.dialects.definition import Op, define, operand, opt_operand, require, variant
from gfxlds.dialects.gfx1250.attributes import VgprType, vgpr
from gfxlds.target import TARGETS, Instruction
from gfxlds.target.copies import async_instructions, atomic_mnemonic, atomic_mnemonics

MASKED_OFF, REDUNDANT = 1 << 31, 1 << 30
"""Amounts that disable a lane of an async load, by moving its address beyond LDS.

The first is for a masked lane, and the second for one whose data another lane already copies.
"""

PHASE_SHIFT, COUNT_SHIFT = 29, 32
"""The bit positions of the 3-bit phase and the initial count in an mbarrier's 64 bits.

The bits below the phase count the pending arrivals.
"""

ELEMENT = Keywords("i8 i16 i32 i64 f16 bf16 f32 f64")

VGPR, PAIR = exactly(vgpr(), "one VGPR"), exactly(vgpr(2), "two VGPRs")
VGPRS = instance(VgprType, "VGPRs")


def modifier(name: str, operand: str = "") -> str:
    """Return the assembly format of an optional `name:value`, the assembler's modifier syntax."""
    return f"(`{name}` `` `:` `` {operand or f'${name}^'})?"


def copy_instructions(mechanism: str) -> dict[str, Instruction]:
    """Return the asynchronous copy instructions of one kind, from all targets, by mnemonic.

    `mechanism` is a value of `Target.async_copy`: "direct" or "per_lane".
    """
    return {
        instruction.mnemonic: instruction
        for target in TARGETS.values()
        if target.async_copy == mechanism
        for instruction in async_instructions(target)
    }


class AsyncOp(Op):
    """An asynchronous copy between each lane's LDS address and its global pointer.

    The immediate `offset` is added to both addresses.
    """

    INSTRUCTION: ClassVar[Instruction]
    """The description of the instruction, whose direction is relative to LDS.

    A load from global memory writes LDS, so its direction is "store".
    """

    offset = opt_prop_def(INT)

    @classmethod
    def of(cls, lds: SSAValue, pointer: SSAValue, last: SSAValue | None, offset: int) -> Self:
        """Create an async copy between the LDS address `lds` and the global `pointer`.

        `last` is the optional last operand: a load's multicast mask, or a store's mask of active
        lanes (`exec`). `offset` is the instruction's immediate offset.
        """
        operands = [lds, pointer] if last is None else [lds, pointer, last]
        properties: dict[str, Attribute] = {"offset": IntegerAttr(offset, i32)} if offset else {}
        return cls.create(operands=operands, properties=properties)


class AsyncLoadOp(AsyncOp):
    lds = operand(VGPR)
    pointer = operand(PAIR)
    multicast = opt_operand(I32)

    assembly_format = f"$lds `,` $pointer {modifier('multicast')} {modifier('offset')} attr-dict"

    def check(self) -> None:
        require(
            (self.multicast is not None) == ("cluster" in self.name),
            "a cluster load takes a multicast mask, and no other copy does",
        )


class AsyncStoreOp(AsyncOp):
    lds = operand(VGPR)
    pointer = operand(PAIR)
    exec = opt_operand(VGPR)

    assembly_format = f"$lds `,` $pointer {modifier('offset')} {modifier('exec')} attr-dict"


ASYNC = {
    mnemonic: variant(
        AsyncLoadOp if instruction.direction == "store" else AsyncStoreOp,
        f"gfx1250.{mnemonic}",
        INSTRUCTION=instruction,
    )
    for mnemonic, instruction in copy_instructions("per_lane").items()
}


class AtomicOp(Op):
    """An atomic read-modify-write in LDS, of one element per lane.

    If the update needs a compare-and-swap, this one op stands for the whole retry loop.
    """

    address = operand(VGPR)
    data = operand(VGPRS)
    exec = opt_operand(VGPR)
    old = opt_result_def(VGPRS)
    operation = prop_def(ATOMIC_OP)
    element = prop_def(ELEMENT)

    assembly_format = (
        f"$address `,` $data ` ` `(` $operation $element `)` {modifier('exec')} attr-dict "
        "`:` type($data) (`->` type($old)^)?"
    )

    @property
    def element_bits(self) -> int:
        return int(self.keyword("element").lstrip("bfi"))

    def check(self) -> None:
        returns = "_rtn_" in self.name
        isa = target_of(self).isa
        mnemonic = atomic_mnemonic(self.keyword("operation"), self.element_bits, returns, isa)
        require(self.name == f"gfx1250.{mnemonic}", f"this update is a {mnemonic}")
        registers = vgpr(-(-self.element_bits // 32))
        expected_results = [registers] if returns else []
        require(
            self.data.type == registers and list(self.result_types) == expected_results,
            f"it takes {registers}, and gives {'the same' if returns else 'nothing'}",
        )


_ATOMIC_MNEMONICS = {name for chip in TARGETS.values() for name in atomic_mnemonics(chip.isa)}
ATOMICS = {name: variant(AtomicOp, f"gfx1250.{name}") for name in sorted(_ATOMIC_MNEMONICS)}


@define("gfx1250.bounded")
class BoundedOp(Op):
    """A cast of indices to i32, which asserts that the unmasked ones are below `bound`."""

    indices = operand(INTEGER_TENSOR)
    mask = opt_operand(mask_for("indices"))
    result = result_def(shaped_as("indices", i32))
    bound = prop_def(INT)

    assembly_format = "$indices (`,` $mask^)? `below` `` `:` `` $bound attr-dict `:` type($indices)"


@define("gfx1250.v_mov_b64")
class MovePairOp(Op):
    result = result_def(PAIR)
    value = prop_def(INT64)

    assembly_format = "$value attr-dict"


class _ArrivalOp(Op):
    address = operand(VGPR)


@define("gfx1250.ds_atomic_barrier_arrive_rtn_b64")
class ArriveOp(_ArrivalOp):
    """An instruction by which each lane arrives `count` times at an mbarrier.

    Its result is the parity of the mbarrier's phase before the arrival.
    """

    parity = result_def(I32)
    count = prop_def(INT)

    assembly_format = "$address `,` $count attr-dict"


@define("gfx1250.ds_atomic_async_barrier_arrive_b64")
class AsyncArriveOp(_ArrivalOp):
    """An arrival of each lane at an mbarrier, once its warp's earlier async copies are done."""

    assembly_format = "$address attr-dict"


@define("gfx1250.poll_barrier")
class PollOp(Op):
    """A loop of `s_sleep` and `ds_load_b64` until an mbarrier's parity is not `parity`."""

    address = operand(VGPR)
    parity = operand(I32)

    assembly_format = "$address `,` $parity attr-dict"
