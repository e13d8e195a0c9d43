"""Ops that gfxlds does not know, written in their own syntax: the text is kept as it is."""

from __future__ import annotations

import re

from xdsl.dialects.builtin import ArrayAttr, IntAttr, StringAttr
from xdsl.ir import Attribute, Operation, SSAValue

from gfxlds.dialects.attributes import UNKNOWN_TYPE, OpaqueAttr
from gfxlds.dialects.common import OpaqueOp
from gfxlds.syntax.scanner import STRING
from gfxlds.syntax.values import USE, ValueParser

# A line that ends or starts with one of these goes on from its neighbour.
_CONTINUATION = r"(?:->|[:,])\s*|\n\s*+(?=->|[:,])"
_MARK = re.compile(rf"{STRING}|{_CONTINUATION}|\bloc\(|\{{\s*\n|[][(){{}}<>\n^%\"]")
_CLOSERS = {"(": ")", "[": "]", "{": "}", "<": ">"}


def refuse_control_flow(parser: ValueParser, name: str, start: int) -> None:
    parser.fail(
        f"{name} is not an op that gfxlds knows, and has regions or successors",
        start,
        "unknown-op",
        "check the spelling, or dump the kernel with Triton 3.9",
    )


def parse_unknown_op(parser: ValueParser, name: str, start: int, results: int) -> Operation:
    """The op starts at `start`, with its name, and ends with its line."""
    text, rest = parser.text, start + len(name)
    pieces: list[Attribute] = []
    operands: list[SSAValue] = []
    expected: list[str] = []
    end = len(text)
    for mark in _MARK.finditer(text, rest):
        if not expected and mark[0] in ("\n", "loc(", "}"):
            end = mark.start()
            break
        if mark[0] == "^" or (mark[0][0] == "{" and len(mark[0]) > 1):
            refuse_control_flow(parser, name, start)
        elif mark[0] in _CLOSERS:
            expected.append(_CLOSERS[mark[0]])
        elif use := USE.match(text, mark.start()):
            pieces += [*parser.parse_pieces(rest, use.start()), IntAttr(len(operands))]
            operands.append(parser.use(use[1], int(use[2] or 0), None, use.start()))
            rest = max(use.end(1), use.end(2))
        elif mark[0] in ')]}>"%' and (not expected or expected.pop() != mark[0]):
            parser.fail(f"unexpected '{mark[0]}' in {name}", mark.start())
    pieces += parser.parse_pieces(rest, rest + len(text[rest:end].rstrip()))
    parser.skip_to(end)
    properties = {"op_name": StringAttr(name), "text": OpaqueAttr(ArrayAttr(pieces))}
    return OpaqueOp.create(
        operands=operands, result_types=[UNKNOWN_TYPE] * results, properties=properties
    )
