"""Assigns registers to the values of one access."""

from __future__ import annotations

import heapq
from typing import Literal

from msgspec import Struct, field
from xdsl.ir import OpResult, SSAValue

from gfxlds.dialects.common import name_of, position_of
from gfxlds.dialects.gfx1250.alu import FrameBaseOp
from gfxlds.dialects.gfx1250.attributes import VgprType
from gfxlds.dialects.gfx1250.bridge import FromTensorOp, UnpackOp
from gfxlds.target import Target

Pool = Literal["scalar", "address", "data"]
"""A class of registers: SGPRs, VGPRs that arithmetic fills, or VGPRs that hold a tensor."""


class Register(Struct, frozen=True):
    """One register, or a tuple of consecutive ones."""

    pool: Pool
    index: int
    """The number of the tuple's first register.

    SGPRs, address VGPRs and data VGPRs are each numbered separately.
    """
    dwords: int = 1


class _Pool(Struct):
    name: Pool
    size: int = 0
    free: list[int] = field(default_factory=list)

    def fresh(self, dwords: int) -> Register:
        """Return registers that are not yet used. A tuple is aligned to its size, up to four."""
        first = self.size + -self.size % min(1 << (dwords - 1).bit_length(), 4)
        self.size = first + dwords
        return Register(self.name, first, dwords)

    def lowest(self) -> Register:
        return Register(self.name, heapq.heappop(self.free)) if self.free else self.fresh(1)


class RegisterAllocator:
    """A linear-scan register allocator for the assembly listing of one LDS access.

    Registers for arithmetic results are reused after their last use. Those for tensor data, and for
    values that the rest of the kernel supplies, are never reused.
    """

    def __init__(self, target: Target) -> None:
        self.target = target
        self.pools = {name: _Pool(name) for name in ("scalar", "address", "data")}
        self.inputs: list[tuple[Register, str]] = []
        """The registers that the surrounding kernel must fill, each with a description."""
        self._of: dict[SSAValue | str, Register] = {}
        self._reusable: set[SSAValue] = set()

    def read(self, value: SSAValue) -> Register:
        """Return the register that holds `value`.

        A value computed outside the listing gets a new register, which is noted in `inputs`.
        """
        if value not in self._of:
            if isinstance(value.owner, FromTensorOp):
                return self.data(value)
            pool = "address" if isinstance(value.type, VgprType) else "scalar"
            return self.input(value, pool, _dwords(value), _meaning(value))
        return self._of[value]

    def input(self, value: SSAValue | str, pool: Pool, dwords: int, meaning: str) -> Register:
        """Return the register for a value that the rest of the kernel must supply.

        It is allocated on first use, and the listing's comments describe it as `meaning`.
        """
        if value not in self._of:
            self._of[value] = self.pools[pool].fresh(dwords)
            self.inputs.append((self._of[value], meaning))
        return self._of[value]

    def data(self, value: SSAValue) -> Register:
        self._of[value] = self.pools["data"].fresh(_dwords(value))
        return self._of[value]

    def fresh(self, value: SSAValue) -> Register:
        """Assign new address VGPRs to a result that is not a tensor's data."""
        self._of[value] = self.pools["address"].fresh(_dwords(value))
        return self._of[value]

    def define(self, value: SSAValue) -> Register:
        """Assign the lowest free register to a result of arithmetic, until `release`."""
        pool = "address" if isinstance(value.type, VgprType) else "scalar"
        self._of[value] = self.pools[pool].lowest()
        self._reusable.add(value)
        return self._of[value]

    def release(self, value: SSAValue) -> None:
        """Free the register of a value that has had its last use, if it may be reused."""
        if value in self._reusable:
            self._reusable.remove(value)
            register = self._of[value]
            heapq.heappush(self.pools[register.pool].free, register.index)


def _dwords(value: SSAValue) -> int:
    return value.type.data if isinstance(value.type, VgprType) else 1


def _meaning(value: SSAValue) -> str:
    if not isinstance(value, OpResult):
        return f"%{value.name_hint}" if value.name_hint else "an argument of the enclosing block"
    if isinstance(value.op, UnpackOp):
        return f"word {value.index} of a memdesc chosen at run time (base pointers, then origin)"
    if isinstance(value.op, FrameBaseOp):
        return "the first byte of this function's LDS frame"
    name = f"%{value.name_hint}, " if value.name_hint else ""
    return f"{name}from {name_of(value.op)} on line {position_of(value.op).line}"
