"""Ops that gfxlds does not know, in their own syntax or with regions: the text is kept as it is."""

from __future__ import annotations

import re
from typing import NoReturn

from xdsl.dialects.builtin import ArrayAttr, IntAttr, StringAttr, UnitAttr
from xdsl.ir import Attribute, Operation, SSAValue

from gfxlds.dialects.attributes import UNKNOWN_TYPE, OpaqueAttr
from gfxlds.dialects.common import OpaqueOp
from gfxlds.dialects.syntax.scanner import STRING
from gfxlds.dialects.syntax.values import USE, ValueParser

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
        "check the spelling, or dump the kernel with Triton 3.9",
    )


def parse_unknown_op(parser: ValueParser, name: str, start: int, results: int) -> Operation:
    """The op starts at `start`, with its name, and ends with the line that closes its brackets.

    Whatever its regions use from outside counts as an operand, and so is kept alive.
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
            operands.append(parser.use(use[1], int(use[2] or 0), None, hole))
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
    """Where the op names values and inner locations, where it ends, and whether it has regions."""
    text = parser.text
    has_regions = text[start] == '"'  # A generic op comes here only if it has some.
    holes: list[int] = []
    expected: list[str] = []
    for mark in _MARK.finditer(text, start):
        found, at = mark[0], mark.start()
        if not expected and found in ("\n", "loc(", "}"):
            return holes, at, has_regions
        if found == "^" and "}" not in expected:
            refuse_branch(parser, name, start)
        elif found == "loc(":
            holes.append(at)
            expected.append(")")
        elif found in _CLOSERS:
            has_regions = has_regions or bool(_REGION.match(text, at))
            expected.append(_CLOSERS[found])
        elif USE.match(text, at):
            holes.append(at)
        elif found in ')]}>"%' and (not expected or expected.pop() != found):
            parser.fail(f"unexpected '{found}' in {name}", at)
    return holes, len(text), has_regions
