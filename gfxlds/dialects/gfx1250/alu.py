"""Instructions for address arithmetic, and the lane, warp and workgroup ids that it starts from."""

from __future__ import annotations

from typing import ClassVar, Self

from xdsl.dialects.builtin import i32
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException

from gfxlds.dialects.definition import BaseOp, define, variant
from gfxlds.dialects.gfx1250.attributes import NumbersAttr, numbers_attr, parse_number, vgpr


class AluOp(BaseOp):
    """A 32-bit instruction, with the hardware's operand order: `v_lshlrev_b32 4, %x` is x << 4."""

    ARITY: ClassVar[int]
    RESULT_TYPE: ClassVar[Attribute]

    values = var_operand_def()
    result = result_def()
    literals = prop_def(NumbersAttr)
    traits = traits_def(Pure())

    @classmethod
    def of(cls, *sources: SSAValue | int) -> Self:
        literals = tuple([source if isinstance(source, int) else None for source in sources])
        return cls.create(
            operands=[source for source in sources if not isinstance(source, int)],
            result_types=[cls.RESULT_TYPE],
            properties={"literals": numbers_attr(literals)},
        )

    @property
    def sources(self) -> list[SSAValue | int]:
        """The instruction's operands and literals, in the order in which they are written."""
        operands = iter(self.operands)
        return [next(operands) if number is None else number for number in self.literals.data]

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        written = parser.parse_comma_separated_list(
            parser.Delimiter.NONE,
            lambda: parser.parse_optional_unresolved_operand() or parse_number(parser),
        )
        sources: list[SSAValue | int] = []
        separator = ":"
        for source in written:
            if not isinstance(source, int):
                parser.parse_characters(separator)
                source = parser.resolve_operand(source, parser.parse_type())
                separator = ","
            sources.append(source)
        return cls.of(*sources)

    def print(self, printer: Printer) -> None:
        for index, source in enumerate(self.sources):
            printer.print_string(", " if index else " ")
            if isinstance(source, int):
                printer.print_string(str(source))
            else:
                printer.print_ssa_value(source)
        if self.operands:
            printer.print_string(" : ")
            printer.print_list(self.operand_types, printer.print_attribute)

    def verify_(self) -> None:
        literals = self.literals.data
        if len(literals) != self.ARITY or literals.count(None) != len(self.operands):
            raise VerifyException(f"{self.name} takes {self.ARITY} sources")
        if not all(-(2**31) <= number < 2**32 for number in self.literals.numbers):
            raise VerifyException("a literal must fit in 32 bits")
        legal = (i32, self.RESULT_TYPE)
        if self.result.type != self.RESULT_TYPE or any(t not in legal for t in self.operand_types):
            raise VerifyException(f"{self.name} works on i32 and gives {self.RESULT_TYPE}")


def _alu(mnemonic: str, arity: int) -> type[AluOp]:
    result_type = i32 if mnemonic.startswith("s_") else vgpr()
    return variant(AluOp, f"gfx1250.{mnemonic}", ARITY=arity, RESULT_TYPE=result_type)


ALU: dict[str, type[AluOp]] = {
    mnemonic: _alu(mnemonic, arity)
    for arity, mnemonics in {
        1: "v_mov_b32 s_mov_b32",
        2: "v_add_nc_u32 v_add_u32 v_mul_lo_u32 v_and_b32 v_xor_b32 v_lshlrev_b32 v_lshrrev_b32 "
        "s_add_co_i32 s_add_i32 s_mul_i32 s_and_b32 s_xor_b32 s_lshl_b32 s_lshr_b32",
    }.items()
    for mnemonic in mnemonics.split()
}


class _QueryOp(BaseOp):
    """The base of ops that read a lane, warp or workgroup id, or the frame's LDS address."""

    result = result_def(i32)
    traits = traits_def(Pure())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return cls.make()

    def print(self, printer: Printer) -> None:
        pass

    @classmethod
    def make(cls) -> Self:
        return cls.create(result_types=[i32])


@define("gfx1250.lane_id")
class LaneIdOp(_QueryOp):
    result = result_def(vgpr())

    @classmethod
    def make(cls) -> Self:
        return cls.create(result_types=[vgpr()])


@define("gfx1250.warp_id")
class WarpIdOp(_QueryOp):
    """The warp's number, counted from the first warp of its `warp_specialize` partition, if any."""


@define("gfx1250.workgroup_id")
class WorkgroupIdOp(_QueryOp):
    """The workgroup's number within its cluster."""


@define("gfx1250.frame_base")
class FrameBaseOp(_QueryOp):
    """The LDS address at which the current function's buffers start.

    It is the sum of the LDS offsets of all the calls that led to the function.
    """
