"""The calls in the source that are given a layout, and where each layout comes from."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import NamedTuple

from xdsl.dialects.builtin import TensorType
from xdsl.ir import Operation, SSAValue

from gfxlds.advice.tuning.editing.program import Body, Expression, Program
from gfxlds.advice.tuning.editing.sources import argument, callee
from gfxlds.dialects.encodings import RegisterEncodingAttr, SharedEncodingAttr
from gfxlds.dialects.types import MemDescType, TensorDescType
from gfxlds.layout.registers import DotOperand, RegisterEncoding, Slice
from gfxlds.layout.shared import SharedEncoding

Encoding = RegisterEncoding | SharedEncoding
NewEncodings = Mapping[SSAValue, Encoding]
"""The tuned encoding of each value. One that is left out keeps its own."""


class _Signature(NamedTuple):
    layout_index: int
    op: str | None
    """The op that a call makes. None if it makes a constant, which loses its location."""
    shape: tuple[int, str] | None = None
    """The position and keyword of the argument that gives the result's shape."""


_SIGNATURES = {
    "allocate_shared_memory": _Signature(2, "ttg.local_alloc", (1, "shape")),
    "make_tensor_descriptor": _Signature(4, "tt.make_tensor_descriptor", (3, "block_shape")),
    "load": _Signature(0, "ttg.local_load"),
    "load_shared_relaxed": _Signature(1, "ttg.local_load"),
    "load_shared_fp4_repacked": _Signature(1, "amdg.local_load_packed_transposed"),
    "convert_layout": _Signature(1, "ttg.convert_layout"),
    "arange": _Signature(2, "tt.make_range"),
    "full": _Signature(3, "tt.splat", (0, "shape")),
    "zeros": _Signature(2, None, (0, "shape")),
    "full_like": _Signature(4, None, (2, "shape")),
    "zeros_like": _Signature(3, None, (1, "shape")),
    "set_auto_layout": _Signature(1, None),
}
"""Gluon's functions that have a `layout` parameter."""

WRAPPERS: dict[str | None, type[Slice | DotOperand]] = {
    "SliceLayout": Slice,
    "DotOperandLayout": DotOperand,
}
"""The layouts that are made from a parent, which is their second argument."""


class Link(NamedTuple):
    """An expression that a layout passes through, with its value before and after tuning."""

    expression: Expression
    old: Encoding
    new: Encoding


@dataclass(frozen=True, eq=False)
class LayoutCall:
    """A call that is given a layout. It may have made no op that the dump still locates there."""

    body: Body
    node: ast.Call
    layout: Expression
    op: Operation | None

    @property
    def extents(self) -> list[ast.expr]:
        """The sizes of the result's last dimensions, as far as the source lists them."""
        if callee(self.node) == "arange":
            start, end = argument(self.node, 0, "start"), argument(self.node, 1, "end")
            return [end] if end and isinstance(start, ast.Constant) and start.value == 0 else []
        where = _SIGNATURES[callee(self.node) or ""].shape
        shape = argument(self.node, *where) if where else None
        if isinstance(shape, ast.Name):
            shape = self.body.file.definition(self.body.function, shape.id)
        while isinstance(shape, ast.BinOp) and isinstance(shape.op, ast.Add):  # [SLOTS] + [M, K]
            shape = shape.right
        return shape.elts if isinstance(shape, ast.List | ast.Tuple) else []


@dataclass(frozen=True, eq=False)
class Site:
    """A call whose layout is known, before and after tuning."""

    call: LayoutCall
    old: Encoding
    new: Encoding

    @cached_property
    def links(self) -> list[Link]:
        """The call's argument, then each expression that it comes from, outwards."""
        old, new = self.old, self.new
        found: list[Link] = []
        for expression in trace(self.call.layout):
            found.append(Link(expression, old, new))
            if kind := WRAPPERS.get(callee(expression.node)):
                if not (isinstance(old, kind) and isinstance(new, kind)):
                    break
                old, new = old.parent, new.parent
        return found


def layout_calls(program: Program) -> Iterator[LayoutCall]:
    """Yield one for each op that a call made, and one for each call that made none."""
    for body in program.bodies:
        for node in chain.from_iterable(body.calls.values()):
            signature = _SIGNATURES.get(callee(node) or "")
            layout = signature and argument(node, signature.layout_index, "layout")
            if not signature or not layout or _is_global_load(body, node):
                continue
            ops = [op for op in body.ops_at(node) if op.name == signature.op]
            for op in ops or [None]:
                yield LayoutCall(body, node, Expression(body, layout), op)


def must_have_site(op: Operation) -> bool:
    """Whether only a call that is given the layout can have made this op."""
    explicit = ("ttg.local_alloc", "tt.make_tensor_descriptor", "ttg.local_load")
    return op.name in (*explicit, "amdg.local_load_packed_transposed")


def trace(layout: Expression) -> Iterator[Expression]:
    """Yield the expression, then its definition, argument or parent layout, and so on."""
    current: Expression | None = layout
    while current:
        yield current
        body, node = current
        if isinstance(node, ast.Call) and callee(node) in WRAPPERS:
            parent = argument(node, 1, "parent")
            current = Expression(body, parent) if parent else None
        else:
            current = current.resolved()


def encoding_in(value: SSAValue) -> Encoding | None:
    """Return the encoding of a tensor, a buffer or a descriptor."""
    if isinstance(value.type, TensorType | MemDescType | TensorDescType):
        attribute = value.type.encoding
        if isinstance(attribute, RegisterEncodingAttr | SharedEncodingAttr):
            return attribute.data
    return None


def shape_in(op: Operation) -> tuple[int, ...]:
    made = op.results[0].type
    assert isinstance(made, TensorType | MemDescType | TensorDescType)
    return made.get_shape()


def root_of(encoding: Encoding) -> Encoding:
    """Return the layout that a slice or a dot operand is made from."""
    while isinstance(encoding, Slice | DotOperand):
        encoding = encoding.parent
    return encoding


def _is_global_load(body: Body, call: ast.Call) -> bool:
    """`gl.load(pointer)` has the same name as `buffer.load(layout)`."""
    return ast.unparse(call.func) in (f"{body.file.gluon_alias}.load", "tl.load", "load")
