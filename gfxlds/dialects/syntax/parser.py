"""The parser's top layer: values, blocks, ops, regions and the module."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any, NoReturn, cast

from xdsl.context import Context
from xdsl.dialects.builtin import (
    UNKNOWN_LOC,
    ArrayAttr,
    DictionaryAttr,
    IntAttr,
    ModuleOp,
    StringAttr,
    UnitAttr,
)
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.irdl import IRDLOperation
from xdsl.parser import ForwardDeclaredValue, Parser, UnresolvedOperand
from xdsl.utils.exceptions import VerifyException
from xdsl.utils.lexer import Span

from gfxlds.dialects.assembly_format import format_of
from gfxlds.dialects.attributes import UNKNOWN_TYPE, OpaqueAttr
from gfxlds.dialects.common import (
    ISA,
    OpaqueOp,
    canonical_name,
    error_at,
    set_input_name,
    set_position,
)
from gfxlds.dialects.definition import STOCK_OPS, Op
from gfxlds.dialects.limits import Limit
from gfxlds.dialects.regions import parse_arguments
from gfxlds.dialects.syntax.attributes import AttributeParser
from gfxlds.dialects.syntax.scanner import NAME, STRING, WORD
from gfxlds.dialects.syntax.xdsl_internals import retype, set_arguments
from gfxlds.layout.linear import LayoutError

USE = re.compile(rf"%({NAME})(?:#([0-9]{{1,9}}))?\s*")
_BLOCK = re.compile(rf"\^({NAME})\s*")


class ValueParser(AttributeParser):
    """A parser that tracks the names of values and blocks.

    Unlike xDSL's, it lets a use give a type to the result of an unknown op, and enters a region
    without copying the table of names.
    """

    def __init__(self, ctx: Context, text: str, filename: str) -> None:
        super().__init__(ctx, text, filename)
        self._awaited: dict[str, dict[int, tuple[SSAValue, int]]] = {}
        """Placeholders for values that are used before their definition, by name and index.

        Each comes with the text offset of its first use.
        """
        self._labels: dict[str, tuple[Block, int | None]] = {}
        """The current region's blocks, by label.

        Each comes with the text offset of its first use, or None once the block is defined.
        """

    def use(self, name: str, index: int, type: Attribute, offset: int) -> SSAValue:
        """Return the value `%name#index`, which must have `type` unless that is UNKNOWN_TYPE."""
        if (values := self.ssa_values.get(name)) is None:
            stand_in = ForwardDeclaredValue(UNKNOWN_TYPE), offset
            value = self._awaited.setdefault(name, {}).setdefault(index, stand_in)[0]
        elif index < len(values):
            value = values[index]
        else:
            self.fail(f"%{name} has no result #{index}", offset)
        if value.type is not type and type is not UNKNOWN_TYPE:
            self._settle(value, type, name, offset)
        return value

    def define(self, name: str, values: tuple[SSAValue, ...], offset: int) -> None:
        if self.ssa_values.setdefault(name, values) is not values:
            self.fail(f"%{name} is defined twice", offset)
        # xDSL's printer numbers namesakes itself, and would repeat a name that kept its number.
        hint = None if name[0].isdigit() else name.rstrip("0123456789_") or None
        if hint:
            hint += name[len(hint) :].partition("_")[0]
        for value in values:
            value.name_hint = hint
            set_input_name(value, name)
        if name in self._awaited:
            for index, (stand_in, used_at) in self._awaited.pop(name).items():
                stand_in.replace_all_uses_with(self.use(name, index, stand_in.type, used_at))

    def require_all_defined(self) -> None:
        for name, uses in self._awaited.items():
            self.fail(f"%{name} is not defined", next(iter(uses.values()))[1])

    def _settle(self, value: SSAValue, type: Attribute, name: str, offset: int) -> None:
        if value.type is UNKNOWN_TYPE:
            retype(value, type)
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

    def parse_successor(self) -> Block:
        block = self.parse_optional_successor()
        return self.expected("the name of a block") if block is None else block

    def parse_label(self) -> Block:
        """Parse the label that starts a block, and return the block."""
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


# A line that ends or starts with one of these goes on from its neighbour.
_CONTINUATION = r"(?:->|[:,])\s*|\n\s*+(?=->|[:,])"
_MARK = re.compile(rf"{STRING}|{_CONTINUATION}|\bloc\(|[][(){{}}<>\n^%\"]")
# A dictionary stays on its line, and opens with a key.
_REGION = re.compile(r"\{[ \t]*[\n^%]")
_CLOSERS = {"(": ")", "[": "]", "{": "}", "<": ">"}


def refuse_branch(parser: ValueParser, name: str, start: int) -> NoReturn:
    parser.fail(
        f"{name} is not an op that gfxlds knows, and has successors",
        start,
        "unknown-op",
        "check the op's name, or dump the kernel with Triton 3.6 to 3.9",
    )


def parse_unknown_op(parser: ValueParser, name: str, start: int, results: int) -> Operation:
    """Parse an unknown op that is in custom syntax or has regions, and keep its text.

    The op starts with its name at `start`, and ends with the line that closes its brackets. Any
    value that its regions use from outside counts as an operand, and so is kept alive.
    """
    text = parser.text
    holes, end, has_regions = _scan(parser, name, start)
    line = text[text.rfind("\n", 0, start) + 1 : start] if has_regions else None
    margin = None if line is None else len(line) - len(line.lstrip())
    pieces: list[Attribute] = []
    operands: list[SSAValue] = []
    for hole in holes:
        if hole < start:
            continue
        if not (use := USE.match(text, hole)):
            pieces += parser.parse_pieces(start, hole, margin)
            parser.skip_to(hole)
            pieces.append(ArrayAttr([parser.parse_optional_location() or parser.expected("loc(")]))
            start = hole + len(text[hole : parser.cursor].rstrip())
        elif not has_regions or use[1] in parser.ssa_values:
            pieces += [*parser.parse_pieces(start, hole, margin), IntAttr(len(operands))]
            operands.append(parser.use(use[1], int(use[2] or 0), UNKNOWN_TYPE, hole))
            start = max(use.end(1), use.end(2))
    pieces += parser.parse_pieces(start, start + len(text[start:end].rstrip()), margin)
    parser.skip_to(end)
    properties: dict[str, Attribute] = {
        "op_name": StringAttr(name),
        "text": OpaqueAttr(ArrayAttr(pieces)),
    }
    if has_regions:
        properties["has_regions"] = UnitAttr()
    return OpaqueOp.create(
        operands=operands, result_types=[UNKNOWN_TYPE] * results, properties=properties
    )


def _scan(parser: ValueParser, name: str, start: int) -> tuple[list[int], int, bool]:
    """Scan the text of an unknown op by matching brackets, without parsing it.

    Return the offsets of its `%value` names and nested `loc(...)`s, the offset of its end, and
    whether it has regions.
    """
    text = parser.text
    has_regions = text[start] == '"'  # A generic op comes here only if it has some.
    holes: list[int] = []
    expected: list[str] = []
    for mark in _MARK.finditer(text, start):
        token, at = mark[0], mark.start()
        if not expected and token in ("\n", "loc(", "}"):
            return holes, at, has_regions
        if token == "^" and "}" not in expected:
            refuse_branch(parser, name, start)
        elif token == "loc(":
            holes.append(at)
            expected.append(")")
        elif token in _CLOSERS:
            has_regions = has_regions or bool(_REGION.match(text, at))
            expected.append(_CLOSERS[token])
        elif USE.match(text, at):
            holes.append(at)
        elif token in ')]}>"%' and (not expected or expected.pop() != token):
            parser.fail(f"unexpected '{token}' in {name}", at)
    return holes, len(text), has_regions


_COMMON_START = re.compile(rf"(?:%({NAME}) = )?({WORD})\s*")
_RESULT = re.compile(rf"%({NAME})\s*(?::\s*([0-9]{{1,9}})\s*)?")


class TtgirParser(ValueParser):
    """The parser of a whole file of TTGIR."""

    def __init__(self, ctx: Context, text: str, filename: str) -> None:
        super().__init__(ctx, text, filename)
        self._classes: dict[str, type[Operation] | None] = {"module": ModuleOp}
        self._region_depth = 0
        self._grouped_results = 0

    def parse_module(self, allow_implicit_module: bool = True) -> ModuleOp:
        """Parse the whole text. Functions that stand outside a module are put into a new one."""
        ops: list[Operation] = []
        while self.peek():
            if not self.parse_optional_alias_definition():
                ops.append(self.parse_optional_operation() or self.expected("an op or an alias"))
        self.require_all_defined()
        if not ops:
            self.expected("a module or a function")
        if len(ops) == 1 and isinstance(ops[0], ModuleOp):
            return ops[0]
        module = ModuleOp(ops)
        set_position(module, self.position_at(0))
        return module

    def parse_optional_operation(self) -> Operation | None:
        start = self.cursor
        results: Sequence[tuple[str, int]]
        if head := _COMMON_START.match(self.text, start):
            self.cursor = head.end()
            results = [(head[1], 1)] if head[1] else []
            name, name_start = head[2], head.start(2)
        elif self.text.startswith(("%", '"'), start):
            results = self._parse_results()
            name_start = self.cursor
            name = self.parse_optional_identifier()
        else:
            return None
        position = self.position_at(start)
        count = sum([size for _, size in results])
        op = self._parse_custom(name, name_start, count) if name else self._parse_generic(count)
        op.location = self.parse_optional_location() or UNKNOWN_LOC
        set_position(op, position)
        if results and count != len(op.results):
            raise error_at(op, f"the op has {len(op.results)} results, but {count} are named")
        values, first = tuple(op.results), 0
        if len(values) > 1:
            self._grouped_results += len(values)
            if self._grouped_results > Limit.RESULTS.maximum:
                self.fail(Limit.RESULTS.message, start)
        for result, size in results:
            self.define(result, values[first : first + size], start)
            first += size
        return op

    def _parse_results(self) -> list[tuple[str, int]]:
        def parse_result() -> tuple[str, int]:
            result = self.match(_RESULT) or self.expected("the name of a result")
            if (size := int(result[2] or 1)) == 0:
                self.fail("a name must stand for at least one result", result.start())
            return result[1], size

        if self.peek() != "%":
            return []
        results = self.parse_comma_separated_list(self.Delimiter.NONE, parse_result)
        if sum(size for _, size in results) > Limit.RESULTS.maximum:
            self.fail(Limit.RESULTS.message)
        self.parse_characters("=")
        return results

    def _class_of(self, name: str, start: int) -> type[Operation] | None:
        if name not in self._classes:
            cls = self.ctx.get_optional_op(canonical_name(name)) if "." in name else None
            is_well_formed = re.fullmatch(r"\w+(\.\w+)*", name)
            if cls is None and (not is_well_formed or f"{ISA}." in canonical_name(name)):
                self.fail(f"there is no op named {name[:60]!r}", start)
            self._classes[name] = cls
        return self._classes[name]

    def _parse_custom(self, name: str, start: int, results: int) -> Operation:
        if (cls := self._class_of(name, start)) is None:
            if "." not in name:
                self.fail(f"there is no op named {name[:60]!r}", start)
            return parse_unknown_op(self, name, start, results)
        if getattr(cls, "assembly_format", None) is None:
            return cls.parse(self)
        try:
            return (
                format_of(cls).parse(self, cast(Any, cls)) if cls in STOCK_OPS else cls.parse(self)
            )
        except (VerifyException, LayoutError) as error:  # from a type written without its name
            self.fail_invalid(error, start)

    def _parse_generic(self, results: int) -> Operation:
        start = self.cursor
        if (name := self.parse_optional_str_literal()) is None:
            self.expected("the name of an op")
        cls = self._class_of(name, start)
        names = self.parse_op_args_list()
        successors = self.parse_successors() if self.peek() == "[" else []
        properties: dict[str, Attribute] = {}
        if self.parse_optional_characters("<"):
            properties = self.parse_optional_attr_dict()
            self.parse_characters(">")
        if cls is None and successors:
            refuse_branch(self, name, start)
        if cls is None and self.peek() == "(":
            return parse_unknown_op(self, name, start, results)
        regions = self.parse_optional_comma_separated_list(self.Delimiter.PAREN, self.parse_region)
        attributes = self.parse_optional_attr_dict()
        self.parse_characters(":")
        inputs, outputs = self.parse_signature()
        if cls is None:
            cls = OpaqueOp
            properties = {"op_name": StringAttr(name), "inherent": DictionaryAttr(properties)}
        else:
            properties, attributes = _split_properties(cls, attributes | properties)
        return cls.create(
            operands=self.resolve_operands(names, inputs, start),
            result_types=outputs,
            properties=properties,
            attributes=attributes,
            successors=successors,
            regions=regions or (),
        )

    def parse_optional_region(
        self, arguments: Sequence[Parser.Argument] | None = None
    ) -> Region | None:
        if not self.parse_optional_characters("{"):
            return None
        self._region_depth += 1
        if self._region_depth > Limit.REGION_DEPTH.maximum:
            self.fail(Limit.REGION_DEPTH.message)
        outer, region = self.enter_region(), Region()
        if arguments or self.peek() not in ("^", "}"):
            region.add_block(self._parse_block_with(Block(), arguments or ()))
        block_count = len(region.blocks)
        while not self.parse_optional_characters("}"):
            block_count += 1
            if block_count > Limit.BLOCKS.maximum:
                self.fail(Limit.BLOCKS.message)
            block = self.parse_label()
            block_arguments = parse_arguments(self) if self.peek() == "(" else []
            self.parse_characters(":")
            region.add_block(self._parse_block_with(block, block_arguments))
        self.leave_region(outer)
        self._region_depth -= 1
        return region

    def parse_region(self, arguments: Sequence[Parser.Argument] | None = None) -> Region:
        region = self.parse_optional_region(arguments)
        return self.expected("'{'") if region is None else region

    def _parse_block_with(self, block: Block, arguments: Sequence[Parser.Argument]) -> Block:
        set_arguments(block, [argument.type for argument in arguments])
        for argument, value in zip(arguments, block.args):
            value.location = argument.location or UNKNOWN_LOC
            self.define(argument.name.text[1:], (value,), argument.name.start)
        while (op := self.parse_optional_operation()) is not None:
            block.add_op(op)
        return block


def _split_properties(
    cls: type[Operation], entries: dict[str, Attribute]
) -> tuple[dict[str, Attribute], dict[str, Attribute]]:
    """Split a generic op's entries into properties and attributes, dropping default values."""
    inherent = cast(type[IRDLOperation], cls).get_irdl_definition().properties
    defaults = cls.SIGNATURE.defaults if issubclass(cls, Op) else {}
    properties: dict[str, Attribute] = {}
    attributes: dict[str, Attribute] = {}
    for name, value in entries.items():
        if name not in inherent:
            attributes[name] = value
        elif value != defaults.get(name):
            properties[name] = value
    return properties, attributes
