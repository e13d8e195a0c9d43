"""Ops that connect registers to the kernel's memdescs and tensors. They are not instructions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Self

from xdsl.dialects.builtin import TensorType, i32
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    operand_def,
    prop_def,
    result_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from gfxlds.dialects.common import tensor_layout
from gfxlds.dialects.definition import BaseOp, define
from gfxlds.dialects.gfx1250.attributes import (
    NumberAttr,
    NumbersAttr,
    SgprType,
    VgprType,
    numbers_attr,
    parse_arrow,
    parse_field,
    parse_number,
    parse_operands,
    print_arrow,
)
from gfxlds.dialects.types import element_bits

_MAX_TUPLES = 1 << 16


@define("gfx1250.lds_reserve")
class ReserveOp(BaseOp):
    """A marker for the start of an LDS buffer's lifetime, when its contents are undefined.

    The buffer lies `offset` bytes into the LDS that belongs to the enclosing function.
    """

    offset = prop_def(NumberAttr)
    size = prop_def(NumberAttr)

    @classmethod
    def of(cls, offset_bytes: int, size_bytes: int) -> Self:
        return cls.create(
            properties={"offset": NumberAttr(offset_bytes), "size": NumberAttr(size_bytes)}
        )

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return cls.of(parse_field(parser, "offset"), parse_field(parser, "size"))

    def print(self, printer: Printer) -> None:
        printer.print_string(f" offset:{self.offset.data} size:{self.size.data}")


@define("gfx1250.s_pack")
class PackOp(BaseOp):
    """An op that packs a memdesc's base pointers, and a subslice's origin, into one SGPR tuple."""

    parts = var_operand_def(i32)
    result = result_def(SgprType)

    @classmethod
    def of(cls, parts: Sequence[SSAValue]) -> Self:
        return cls.create(operands=parts, result_types=[SgprType(len(parts))])

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return cls.of([parser.resolve_operand(part, i32) for part in parse_operands(parser)])

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_list(self.operands, printer.print_ssa_value)

    def verify_(self) -> None:
        if self.result.type.data != len(self.operands):
            raise VerifyException("the tuple must have one SGPR for each operand")


@define("gfx1250.s_unpack")
class UnpackOp(BaseOp):
    """An op that splits an SGPR tuple into its SGPRs."""

    packed = operand_def(SgprType)
    parts = var_result_def(i32)

    @classmethod
    def of(cls, packed: SSAValue, count: int) -> Self:
        return cls.create(operands=[packed], result_types=[i32] * count)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        packed = parser.parse_unresolved_operand()
        parser.parse_punctuation(":")
        tuple_type = parser.parse_type()
        if not isinstance(tuple_type, SgprType) or tuple_type.data > _MAX_TUPLES:
            parser.raise_error("expected a !gfx1250.sgpr type")
        return cls.of(parser.resolve_operand(packed, tuple_type), tuple_type.data)

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_ssa_value(self.packed)
        printer.print_string(" : ")
        printer.print_attribute(self.packed.type)

    def verify_(self) -> None:
        if self.packed.type != SgprType(len(self.results)):
            raise VerifyException("there must be one result for each SGPR of the tuple")


@define("gfx1250.cast")
class CastOp(BaseOp):
    """A cast between a memdesc and the SGPR tuple that represents it after lowering.

    It lets an op that gfxlds cannot lower keep its memdesc operands and results.
    """

    source = operand_def()
    result = result_def()

    @classmethod
    def of(cls, source: SSAValue, to: Attribute) -> Self:
        return cls.create(operands=[source], result_types=[to])

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        source = parser.parse_unresolved_operand()
        before, after = parse_arrow(parser)
        return cls.of(parser.resolve_operand(source, before), after)

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_ssa_value(self.source)
        print_arrow(printer, self.source.type, self.result.type)


class _RegroupOp(BaseOp):
    """The base of the ops that view VGPR tuples as a tensor, or the reverse. No data moves.

    Each tuple holds `elements` elements, lowest bits first, and a lane's elements are numbered
    consecutively across the tuples. `registers` is the linear map over GF(2) between those numbers
    and the register indices of the tensor's layout.
    """

    elements = prop_def(NumberAttr)
    registers = prop_def(NumbersAttr)

    @staticmethod
    def _properties(elements: int, registers: Sequence[int]) -> dict[str, Attribute]:
        return {"elements": NumberAttr(elements), "registers": numbers_attr(tuple(registers))}

    @staticmethod
    def _parse_fields(parser: Parser) -> tuple[int, list[int]]:
        elements = parse_field(parser, "elements")
        parser.parse_keyword("registers")
        parser.parse_punctuation(":")
        square = parser.Delimiter.SQUARE
        return elements, parser.parse_comma_separated_list(square, lambda: parse_number(parser))

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_list(self.operands, printer.print_ssa_value)
        printer.print_string(
            f" elements:{self.elements.data} registers:{list(self.registers.numbers)}"
        )
        print_arrow(printer, self.operands[0].type, self.results[0].type)

    def _verify_sides(self, tensor: SSAValue, tuples: Sequence[SSAValue], to_tensor: bool) -> None:
        assert isinstance(tensor.type, TensorType)
        dwords = -(-self.elements.data * max(element_bits(tensor.type.element_type), 8) // 32)
        if not tuples or any(value.type != VgprType(dwords) for value in tuples):
            raise VerifyException(f"{self.elements.data} elements take {VgprType(dwords)}")
        sizes = len(tuples) * self.elements.data, tensor_layout(tensor.type).in_size("register")
        reached, numbered = sizes if to_tensor else sizes[::-1]
        columns = self.registers.numbers
        if 1 << len(columns) != numbered or not all(0 <= column < reached for column in columns):
            raise VerifyException(f"registers must map {numbered} numbers to ones below {reached}")


@define("gfx1250.to_tensor")
class ToTensorOp(_RegroupOp):
    """An op that views tuples of VGPRs as a tensor, without moving any data.

    A lane's elements are numbered consecutively across the tuples. The linear map `registers` takes
    a register index of the tensor's layout to that number.
    """

    tuples = var_operand_def(VgprType)
    result = result_def(TensorType)

    @classmethod
    def of(
        cls, tuples: Sequence[SSAValue], elements: int, registers: Sequence[int], tensor: Attribute
    ) -> Self:
        properties = cls._properties(elements, registers)
        return cls.create(operands=tuples, result_types=[tensor], properties=properties)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        tuples, fields = parse_operands(parser), cls._parse_fields(parser)
        tuple_type, tensor = parse_arrow(parser)
        return cls.of(
            [parser.resolve_operand(name, tuple_type) for name in tuples], *fields, tensor
        )

    def verify_(self) -> None:
        self._verify_sides(self.result, self.tuples, to_tensor=True)


@define("gfx1250.from_tensor")
class FromTensorOp(_RegroupOp):
    """An op that views a tensor's registers as VGPR tuples, without moving data.

    A lane's elements are numbered consecutively across the tuples. The linear map `registers` takes
    each number to a register index of the tensor's layout.
    """

    tensor = operand_def(TensorType)
    tuples = var_result_def(VgprType)

    @classmethod
    def of(
        cls, tensor: SSAValue, elements: int, registers: Sequence[int], tuple_type: Attribute
    ) -> Self:
        return cls.create(
            operands=[tensor],
            result_types=[tuple_type] * ((1 << len(registers)) // elements),
            properties=cls._properties(elements, registers),
        )

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        tensor, (elements, registers) = parser.parse_unresolved_operand(), cls._parse_fields(parser)
        if elements < 1 or 1 << len(registers) > elements * _MAX_TUPLES:
            parser.raise_error(f"expected from 1 to {_MAX_TUPLES} tuples")
        tensor_type, tuple_type = parse_arrow(parser)
        return cls.of(parser.resolve_operand(tensor, tensor_type), elements, registers, tuple_type)

    def verify_(self) -> None:
        self._verify_sides(self.tensor, self.tuples, to_tensor=False)
