"""DS loads and stores, and the wait and barrier instructions.

There is one op for each DS mnemonic that any target has.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar, Self, TypeVar

from xdsl.ir import SSAValue
from xdsl.irdl import (
    operand_def,
    prop_def,
    result_def,
    var_operand_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from gfxlds.dialects.common import target_of
from gfxlds.dialects.definition import BaseOp, define, variant
from gfxlds.dialects.gfx1250.attributes import (
    NumberAttr,
    NumbersAttr,
    VgprType,
    numbers_attr,
    parse_field,
    parse_number,
    parse_operands,
    vgpr,
)
from gfxlds.target import Instruction, every_instruction


class DsOp(BaseOp):
    """A DS instruction. Each lane accesses `address` plus each of the offset fields."""

    INSTRUCTION: ClassVar[Instruction]
    """The description of the instruction, such as its width and its offset fields.

    How its lanes share the banks varies by chip, so look that up in the module's target.
    """

    address = operand_def(vgpr())
    offsets = prop_def(NumbersAttr)

    @property
    def offsets_bytes(self) -> list[int]:
        return [field * self.INSTRUCTION.offset_unit_bytes for field in self.offsets.numbers]

    @classmethod
    def field_names(cls) -> tuple[str, ...]:
        return ("offset",) if cls.INSTRUCTION.addresses == 1 else ("offset0", "offset1")

    @classmethod
    def _parse_offsets(cls, parser: Parser) -> tuple[int, ...]:
        return tuple(parse_field(parser, name, default=0) for name in cls.field_names())

    def print(self, printer: Printer) -> None:
        self._print(printer, self.operands)

    def _print(self, printer: Printer, operands: Sequence[SSAValue]) -> None:
        printer.print_string(" ")
        printer.print_list(operands, printer.print_ssa_value)
        for name, field in zip(self.field_names(), self.offsets.numbers):
            printer.print_string(f" {name}:{field}")

    def verify_(self) -> None:
        mnemonic, target = self.INSTRUCTION.mnemonic, target_of(self)
        if mnemonic not in target.by_mnemonic:
            raise VerifyException(f"{target.name} has no {mnemonic}")
        fields, limit = self.offsets.numbers, self.INSTRUCTION.max_offset
        if len(fields) != self.INSTRUCTION.addresses or not all(0 <= f <= limit for f in fields):
            raise VerifyException(f"{' and '.join(self.field_names())} must be from 0 to {limit}")


class DsLoadOp(DsOp):
    """A DS load. Its result is not ready until a wait has covered it."""

    result = result_def(VgprType)

    @classmethod
    def result_type(cls) -> VgprType:
        return vgpr(cls.INSTRUCTION.dwords * cls.INSTRUCTION.addresses)

    @classmethod
    def of(cls, address: SSAValue, offsets: tuple[int, ...]) -> Self:
        properties = {"offsets": numbers_attr(offsets)}
        return cls.create(
            operands=[address], result_types=[cls.result_type()], properties=properties
        )

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        address = parser.resolve_operand(parser.parse_unresolved_operand(), vgpr())
        return cls.of(address, cls._parse_offsets(parser))

    def verify_(self) -> None:
        super().verify_()
        if self.result.type != self.result_type():
            raise VerifyException(f"{self.name} gives {self.result_type()}")


class DsStoreOp(DsOp):
    """A DS store of one tuple of `data` for each address, in the lanes where `exec` is not 0."""

    address = operand_def(vgpr())  # IRDL numbers a class's own operands before inherited ones
    sources = var_operand_def(VgprType)

    @property
    def data(self) -> Sequence[SSAValue]:
        return self.sources[: self.INSTRUCTION.addresses]

    @property
    def exec(self) -> SSAValue | None:
        return next(iter(self.sources[self.INSTRUCTION.addresses :]), None)

    @classmethod
    def of(
        cls,
        address: SSAValue,
        data: Sequence[SSAValue],
        offsets: tuple[int, ...],
        on: SSAValue | None = None,
    ) -> Self:
        operands = [address, *data] if on is None else [address, *data, on]
        return cls.create(operands=operands, properties={"offsets": numbers_attr(offsets)})

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        address, *written = parse_operands(parser)
        data = [parser.resolve_operand(name, vgpr(cls.INSTRUCTION.dwords)) for name in written]
        if len(data) > cls.INSTRUCTION.addresses:  # it would pass for `exec`
            parser.raise_error(cls._stores())
        offsets, on = cls._parse_offsets(parser), None
        if parser.parse_optional_keyword("exec"):
            parser.parse_punctuation(":")
            on = parser.resolve_operand(parser.parse_unresolved_operand(), vgpr())
        return cls.of(parser.resolve_operand(address, vgpr()), data, offsets, on)

    def print(self, printer: Printer) -> None:
        self._print(printer, [self.address, *self.data])
        if self.exec:
            printer.print_string(" exec:")
            printer.print_ssa_value(self.exec)

    def verify_(self) -> None:
        super().verify_()
        wanted = (vgpr(self.INSTRUCTION.dwords),) * self.INSTRUCTION.addresses
        if self.sources.types not in (wanted, (*wanted, vgpr())):
            raise VerifyException(self._stores())

    @classmethod
    def _stores(cls) -> str:
        tuples = [str(vgpr(cls.INSTRUCTION.dwords))] * cls.INSTRUCTION.addresses
        return f"{cls.name} stores {', '.join(tuples)}"


_Op = TypeVar("_Op", bound=DsOp)


def _define(base: type[_Op], direction: str) -> dict[str, type[_Op]]:
    return {
        instruction.mnemonic: variant(
            base, f"gfx1250.{instruction.mnemonic}", INSTRUCTION=instruction
        )
        for instruction in every_instruction()
        if instruction.direction == direction
    }


LOADS = _define(DsLoadOp, "load")
STORES = _define(DsStoreOp, "store")


class WaitOp(BaseOp):
    """A wait until at most `count` of the warp's instructions of one kind are outstanding."""

    COUNTER: ClassVar[str]

    count = prop_def(NumberAttr)

    @classmethod
    def of(cls, count: int) -> Self:
        return cls.create(properties={"count": NumberAttr(count)})

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return cls.of(parse_number(parser))

    def print(self, printer: Printer) -> None:
        printer.print_string(f" {self.count.data}")

    def verify_(self) -> None:
        most = target_of(self).max_wait_count
        if not 0 <= self.count.data <= most:
            raise VerifyException(f"the count must be from 0 to {most}")


class DsWaitOp(WaitOp):
    """A wait on the counter of DS instructions."""


WAITS = {
    counter: variant(base, f"gfx1250.{prefix}_{counter}", COUNTER=counter)
    for base, prefix, counter in (
        (DsWaitOp, "s_wait", "dscnt"),
        (WaitOp, "s_wait", "asynccnt"),
        (WaitOp, "s_wait", "tensorcnt"),
        (DsWaitOp, "s_waitcnt", "lgkmcnt"),
        (WaitOp, "s_waitcnt", "vmcnt"),
    )
}


@define("gfx1250.s_barrier")
class BarrierOp(BaseOp):
    """A barrier for all the warps of the workgroup."""

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return cls.create()

    def print(self, printer: Printer) -> None:
        pass
