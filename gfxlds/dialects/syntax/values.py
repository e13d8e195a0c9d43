"""The names of values and blocks while parsing: definitions, uses and scopes."""

# pyright: reportPrivateUsage=false

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any, cast

from xdsl.context import Context
from xdsl.ir import Attribute, Block, Operation, OpResult, SSAValue, SSAValues, Use
from xdsl.parser import ForwardDeclaredValue, UnresolvedOperand
from xdsl.utils.lexer import Span

from gfxlds.dialects.attributes import UNKNOWN_TYPE
from gfxlds.dialects.syntax.attributes import AttributeParser
from gfxlds.dialects.syntax.scanner import NAME

USE = re.compile(rf"%({NAME})(?:#([0-9]{{1,9}}))?\s*")
_BLOCK = re.compile(rf"\^({NAME})\s*")


def spelling_of(value: SSAValue) -> str | None:
    """The value's name in the input, with the numbers that its `name_hint` lacks."""
    return getattr(value, "spelling", None)


def create(
    cls: type[Operation],
    operands: Sequence[SSAValue],
    result_types: Sequence[Attribute],
    properties: dict[str, Attribute],
    attributes: dict[str, Attribute],
) -> Operation:
    """`cls.create` for an op without regions, in a third of the time, and with no location."""
    op = object.__new__(cls)
    uses: list[Use] = []
    for index, operand in enumerate(operands):
        uses.append(use := Use(op, index))
        operand.add_use(use)
    op._operands, op._operand_uses = SSAValues(operands), tuple(uses)
    op.results = SSAValues([OpResult(type, op, i) for i, type in enumerate(result_types)])
    op.properties, op.attributes = properties, attributes
    return op


class ValueParser(AttributeParser):
    def __init__(self, ctx: Context, text: str, filename: str) -> None:
        super().__init__(ctx, text, filename)
        self._awaited: dict[str, dict[int, tuple[SSAValue, int]]] = {}
        """Stand-ins for values used before their definition, with the offset of the first use."""
        self._labels: dict[str, tuple[Block, int | None]] = {}
        """The region's blocks; for one not yet defined, with the offset of its first use."""

    def use(self, name: str, index: int, type: Attribute | None, offset: int) -> SSAValue:
        """The value `%name#index`, which must have the type if one is given."""
        if (values := self.ssa_values.get(name)) is None:
            stand_in = ForwardDeclaredValue(UNKNOWN_TYPE), offset
            value = self._awaited.setdefault(name, {}).setdefault(index, stand_in)[0]
        elif index < len(values):
            value = values[index]
        else:
            self.fail(f"%{name} has no result #{index}", offset)
        if value._type is not type and type is not None:
            self._settle(value, type, name, offset)
        return value

    def define(self, name: str, values: tuple[SSAValue, ...], offset: int) -> None:
        if self.ssa_values.setdefault(name, values) is not values:
            self.fail(f"%{name} is defined twice", offset)
        # xDSL's printer numbers namesakes itself, and would repeat a name that kept its number.
        hint = None if name[0].isdigit() else name.rstrip("0123456789_") or None
        if hint and (digits := name[len(hint) :].partition("_")[0]):
            hint += digits
        for value in cast(Any, values):
            value._name, value.spelling = hint, name
        if name in self._awaited:
            for index, (stand_in, used_at) in self._awaited.pop(name).items():
                known = None if stand_in.type is UNKNOWN_TYPE else stand_in.type
                stand_in.replace_all_uses_with(self.use(name, index, known, used_at))

    def require_all_defined(self) -> None:
        for name, uses in self._awaited.items():
            self.fail(f"%{name} is not defined", next(iter(uses.values()))[1])

    def _settle(self, value: SSAValue, type: Attribute, name: str, offset: int) -> None:
        if value.type is UNKNOWN_TYPE:
            cast(Any, value)._type = type
        elif value.type != type:
            message = f"%{name} has the type {value.type}, but is used as {type}"
            self.fail(message, offset, "invalid-ir")

    def parse_optional_unresolved_operand(self) -> UnresolvedOperand | None:
        if not (use := self.match(USE)):
            return None
        return UnresolvedOperand(Span(use.start(), use.end(1), self.input), int(use[2] or 0))

    def parse_unresolved_operand(self, msg: str = "") -> UnresolvedOperand:
        return self.parse_optional_unresolved_operand() or self.expected("a value")

    def resolve_operand(self, operand: UnresolvedOperand, type: Any) -> Any:
        return self.use(operand.operand_name, operand.index, type, operand.span.start)

    def parse_optional_argument(self, expect_type: bool = True) -> Any:
        if (operand := self.parse_optional_unresolved_operand()) is None:
            return None
        if not expect_type:
            return self.UnresolvedArgument(operand.span)
        self.parse_characters(":")
        return self.Argument(operand.span, self.parse_type())

    def parse_optional_successor(self) -> Block | None:
        if not (label := self.match(_BLOCK)):
            return None
        return self._labels.setdefault(label[1], (Block(), label.start()))[0]

    def parse_label(self) -> Block:
        """The name that starts a block."""
        label = self.match(_BLOCK) or self.expected("an op, a block or '}'")
        block, awaited_at = self._labels.get(label[1], (Block(), 0))
        if awaited_at is None:
            self.fail(f"^{label[1]} is defined twice", label.start())
        self._labels[label[1]] = block, None
        return block

    def enter_region(self) -> tuple[int, dict[str, tuple[Block, int | None]]]:
        outer = len(self.ssa_values), self._labels
        self._labels = {}
        return outer

    def leave_region(self, outer: tuple[int, dict[str, tuple[Block, int | None]]]) -> None:
        for name, (_, awaited_at) in self._labels.items():
            if awaited_at is not None:
                self.fail(f"^{name} is not defined in this region", awaited_at)
        visible, self._labels = outer
        while len(self.ssa_values) > visible:
            self.ssa_values.popitem()
