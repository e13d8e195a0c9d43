"""The top layer of the parser: ops, regions and the module."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any, cast

from xdsl.context import Context
from xdsl.dialects.builtin import UNKNOWN_LOC, DictionaryAttr, ModuleOp, StringAttr
from xdsl.ir import Attribute, Block, BlockArgument, Operation, Region
from xdsl.irdl import IRDLOperation
from xdsl.parser import Parser

from gfxlds.dialects.common import OpaqueOp, error_at, set_position
from gfxlds.dialects.definition import Op
from gfxlds.dialects.limits import Limit
from gfxlds.dialects.namespace import ISA, canonical
from gfxlds.dialects.regions import parse_arguments
from gfxlds.dialects.syntax.formats import format_of
from gfxlds.dialects.syntax.scanner import NAME, WORD
from gfxlds.dialects.syntax.unknown import parse_unknown_op, refuse_branch
from gfxlds.dialects.syntax.values import ValueParser
from gfxlds.dialects.syntax.watching import Watcher

_COMMON_START = re.compile(rf"(?:%({NAME}) = )?({WORD})\s*")
_RESULT = re.compile(rf"%({NAME})\s*(?::\s*([0-9]{{1,9}})\s*)?")
_OP_NAME = re.compile(rf"({WORD})\s*")


class TtgirParser(ValueParser):
    def __init__(self, ctx: Context, text: str, filename: str) -> None:
        super().__init__(ctx, text, filename)
        self._classes: dict[str, type[Operation] | None] = {"module": ModuleOp}
        self._region_depth = 0
        self._grouped_results = 0
        self.watchers: list[Watcher] = []

    def parse_module(self, allow_implicit_module: bool = True) -> ModuleOp:
        """Functions that stand outside any module get one."""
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
            results, name, name_start = ((head[1], 1),) if head[1] else (), head[2], head.start(2)
        elif self.text.startswith(("%", '"'), start):
            results = self._parse_results()
            name_start = self.cursor
            name = word[1] if (word := self.match(_OP_NAME)) else None
        else:
            return None
        position = self.position_at(start)
        count = len(results) if head else sum([size for _, size in results])
        op = self._parse_custom(name, name_start, count) if name else self._parse_generic(count)
        op.location = self.parse_optional_location() or UNKNOWN_LOC
        set_position(op, position)
        if results and count != len(op.results):
            raise error_at(op, f"the op has {len(op.results)} results, but {count} are named")
        values, first = tuple(op.results), 0
        if len(values) > 1:
            self._grouped_results += len(values)
            if self._grouped_results > Limit.RESULTS.most:
                self.fail(Limit.RESULTS.refusal, start)
        for result, size in results:
            self.define(result, values[first : first + size], start)
            first += size
        for watch in self.watchers:
            watch(op)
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
        if sum(size for _, size in results) > Limit.RESULTS.most:
            self.fail(Limit.RESULTS.refusal)
        self.parse_characters("=")
        return results

    def _class_of(self, name: str, start: int) -> type[Operation] | None:
        if name not in self._classes:
            cls = self.ctx.get_optional_op(canonical(name)) if "." in name else None
            if cls is None and (
                not re.fullmatch(r"\w+(\.\w+)*", name) or f"{ISA}." in canonical(name)
            ):
                self.fail(f"there is no op named {name[:60]!r}", start)
            self._classes[name] = cls
        return self._classes[name]

    def _parse_custom(self, name: str, start: int, results: int) -> Operation:
        if (cls := self._class_of(name, start)) is None:
            if "." not in name:
                self.fail(f"there is no op named {name[:60]!r}", start)
            return parse_unknown_op(self, name, start, results)
        format = format_of(cls)
        return cls.parse(self) if format is None else format.parse(self)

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
            properties, attributes = _sort_out(cls, attributes | properties)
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
        if self._region_depth > Limit.REGION_DEPTH.most:
            self.fail(Limit.REGION_DEPTH.refusal)
        outer, region = self.enter_region(), Region()
        if arguments or self.peek() not in ("^", "}"):
            region.add_block(self._parse_block_with(Block(), arguments or ()))
        blocks = len(region.blocks)
        while not self.parse_optional_characters("}"):
            if (blocks := blocks + 1) > Limit.BLOCKS.most:
                self.fail(Limit.BLOCKS.refusal)
            block, stated = self.parse_label(), []
            if self.peek() == "(":
                stated = parse_arguments(self)
            self.parse_characters(":")
            region.add_block(self._parse_block_with(block, stated))
        self.leave_region(outer)
        self._region_depth -= 1
        return region

    def parse_region(self, arguments: Sequence[Parser.Argument] | None = None) -> Region:
        region = self.parse_optional_region(arguments)
        return self.expected("'{'") if region is None else region

    def _parse_block_with(self, block: Block, arguments: Sequence[Parser.Argument]) -> Block:
        values = [BlockArgument(a.type, block, index) for index, a in enumerate(arguments)]
        cast(Any, block)._args = tuple(values)
        for argument, value in zip(arguments, values):
            value.location = argument.location or UNKNOWN_LOC
            self.define(argument.name.text[1:], (value,), argument.name.start)
        while (op := self.parse_optional_operation()) is not None:
            block.add_op(op)
        return block


def _sort_out(
    cls: type[Operation], given: dict[str, Attribute]
) -> tuple[dict[str, Attribute], dict[str, Attribute]]:
    """Properties and attributes. The generic form spells out defaults, which the other omits."""
    inherent = cast(type[IRDLOperation], cls).get_irdl_definition().properties
    defaults = cls.SIGNATURE.defaults if issubclass(cls, Op) else {}
    properties = {n: v for n, v in given.items() if n in inherent and v != defaults.get(n)}
    return properties, {name: value for name, value in given.items() if name not in inherent}
