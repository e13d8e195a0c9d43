"""Finds the Gluon calls that take a layout argument, and where each layout is defined."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import chain
from typing import NamedTuple

from msgspec import Struct
from xdsl.dialects.builtin import TensorType
from xdsl.ir import Operation, SSAValue

from gfxlds.advice.tuning.dot_classes import Dot
from gfxlds.advice.tuning.editing.source import (
    Body,
    Expression,
    KernelSource,
    argument,
    callee,
    is_call_to,
    last_line,
    reads,
    writes,
)
from gfxlds.dialects.encodings import RegisterEncodingAttr, SharedEncodingAttr
from gfxlds.dialects.types import MemDescType, TensorDescType
from gfxlds.layout.registers import DotOperand, RegisterEncoding, Slice, root_of
from gfxlds.layout.shared import SharedEncoding

Encoding = RegisterEncoding | SharedEncoding
NewEncodings = Mapping[SSAValue, Encoding]
"""The tuned encoding of each value. A value that is left out keeps its encoding."""


class _Signature(NamedTuple):
    """Where a Gluon function takes its layout and shape, and which op it makes."""

    layout_index: int
    op: str | None
    """The name of the op that a call of the function makes.

    None if the call leaves no op with its location, as when it becomes a constant.
    """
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

NEVER_FOLDED = (
    "ttg.local_alloc",
    "tt.make_tensor_descriptor",
    "ttg.local_load",
    "amdg.local_load_packed_transposed",
)
"""The ops that can always be matched with a Gluon call that has a layout argument.

Nothing else creates them, and Triton keeps that call's source location on them.
"""

_WRAPPERS: dict[str | None, type[Slice | DotOperand]] = {
    "SliceLayout": Slice,
    "DotOperandLayout": DotOperand,
}
"""The layouts that are made from a parent, which is their second argument."""


class TraceStep(NamedTuple):
    """One expression on the chain from a call's layout argument back to its definition.

    `old` and `new` are the encodings that the expression stands for before and after tuning.
    """

    expression: Expression
    old: Encoding
    new: Encoding


class LayoutCall(Struct, frozen=True, eq=False):
    """A call that is given a layout. `op` is None if the dump locates no op at the call."""

    body: Body
    node: ast.Call
    layout: Expression
    op: Operation | None

    @property
    def may_be_folded(self) -> bool:
        """Whether this Gluon call has no op in the TTGIR, but Triton may have folded one away."""
        return not self.op and _SIGNATURES[callee(self.node) or ""].op not in NEVER_FOLDED

    @property
    def extents(self) -> list[ast.expr]:
        """The source expressions for the sizes of the result's last dimensions.

        Dimensions that the call does not list one by one are left out.
        """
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

    @property
    def sized_extents(self) -> list[tuple[int, Expression]]:
        """A (size in the TTGIR, Python expression) pair for each dimension of the result.

        The last dimension comes first. Dimensions that the call does not spell out are left out.
        """
        if not self.op:
            return []
        result = self.op.results[0].type
        assert isinstance(result, TensorType | MemDescType | TensorDescType)
        extents = (Expression(self.body, extent) for extent in reversed(self.extents))
        return list(zip(reversed(result.get_shape()), extents))


class Site(Struct, frozen=True, eq=False, dict=True):
    """A source call that takes a layout argument, with that layout before and after tuning."""

    call: LayoutCall
    old: Encoding
    new: Encoding

    @cached_property
    def steps(self) -> list[TraceStep]:
        """The call's layout argument, then each expression that its value comes from.

        The chain follows variable definitions, callers' arguments and parent layouts.
        """
        old, new = self.old, self.new
        steps: list[TraceStep] = []
        for expression in trace(self.call.layout):
            steps.append(TraceStep(expression, old, new))
            if kind := _WRAPPERS.get(callee(expression.node)):
                if not (isinstance(old, kind) and isinstance(new, kind)):
                    break
                old, new = old.parent, new.parent
        return steps


def layout_calls(source: KernelSource) -> Iterator[LayoutCall]:
    """Yield each call that is given a layout: once for each op that it made, and at least once."""
    for body in source.bodies:
        global_loads = (f"{body.file.gluon_alias}.load", "tl.load", "load")
        for node in chain.from_iterable(body.calls.values()):
            signature = _SIGNATURES.get(callee(node) or "")
            # `gl.load(pointer)` has the same name as `buffer.load(layout)`.
            if not signature or ast.unparse(node.func) in global_loads:
                continue
            if layout := argument(node, signature.layout_index, "layout"):
                ops = [op for op in body.ops_at(node) if op.name == signature.op]
                for op in ops or [None]:
                    yield LayoutCall(body, node, Expression(body, layout), op)


def trace(layout: Expression) -> Iterator[Expression]:
    """Yield a layout expression, then each expression that its value comes from.

    The chain goes from a variable to its definition, from a helper's parameter to the caller's
    argument, and from a layout that has a `parent` to that parent.
    """
    current: Expression | None = layout
    while current:
        yield current
        body, node = current
        if is_call_to(node, _WRAPPERS):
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


def folded_site(call: LayoutCall, source: KernelSource, new: NewEncodings) -> Site | None:
    """Infer the old and new layout of a call that left no op in the dump.

    A call leaves none when Triton folds `gl.zeros` into a constant that has no location, merges
    equal ranges, or drops a conversion to the same layout. The layouts are read from the first op
    that uses the call's result. Return None if that op does not determine them.
    """
    operands = next(_users(Expression(call.body, call.node), source, set()), [])
    pairs: set[tuple[RegisterEncoding, RegisterEncoding]] = set()
    for value in operands:
        before = encoding_in(value)
        after = new.get(value, before)
        if isinstance(before, RegisterEncoding) and isinstance(after, RegisterEncoding):
            pairs.add((before, after))
    roots = {(root_of(before), root_of(after)) for before, after in pairs}
    if len(roots) != 1:
        return None
    rank = len(call.extents) or (1 if callee(call.node) == "arange" else None)
    alike = [pair for pair in pairs if rank in (None, pair[0].rank)]
    if len(alike) == 1:
        return Site(call, *alike[0])
    # The range was expanded by ops that were merged too. The source says which slice it is.
    before, after = roots.pop()
    wrappers = [node for _, node in trace(call.layout) if is_call_to(node, _WRAPPERS)]
    for wrapper in reversed(wrappers):
        match callee(wrapper), argument(wrapper, 0, "dim"):
            case "SliceLayout", ast.Constant(value=int(dim)) if before.rank > max(dim, 1):
                before, after = Slice(dim, before), Slice(dim, after)
            case _:
                return None
    return Site(call, before, after) if before.rank == rank else None


def _users(
    tensor: Expression, source: KernelSource, seen: set[Expression]
) -> Iterator[list[SSAValue]]:
    """Yield the tensor operands of each op that uses the tensor, or an elementwise result of it."""
    if tensor in seen:
        return
    seen.add(tensor)
    body, node = tensor
    parent = tensor.parent
    if isinstance(parent, ast.keyword):
        parent = body.file.parents[parent]
    following: list[Expression] = []
    match parent:
        case (
            ast.Assign(targets=[ast.Name() as target]) | ast.AugAssign(target=ast.Name() as target)
        ):
            following = _reads_after(body, target.id, parent)
        case ast.Return() if body.caller and body.call:
            following = [Expression(body.caller, body.call)]
        case ast.Call() if helpers := source.bodies_called_at(Expression(body, parent)):
            for helper in helpers:
                names = [name for name, passed in helper.arguments.items() if passed is node]
                for name in names:
                    following += [Expression(helper, read) for read in reads(helper.function, name)]
        case ast.Call() | ast.BinOp() | ast.Compare() | ast.UnaryOp() | ast.Subscript():
            if operands := _operands(Expression(body, parent), node):
                yield operands
            elif not isinstance(parent, ast.Call):
                following = [Expression(body, parent)]
        case _:
            pass
    for expression in following:
        yield from _users(expression, source, seen)


def _reads_after(body: Body, name: str, assignment: ast.stmt) -> list[Expression]:
    """Return the reads of the variable up to the next statement that assigns it."""
    after = last_line(assignment)
    stores = (store for store in writes(body.function, name) if store.lineno > after)
    store = next((store for store in stores if not body.is_skipped(store)), None)
    until = getattr(body.file.parents[store], "end_lineno", 0) if store else len(body.file.lines)
    nodes = reads(body.function, name)
    return [Expression(body, node) for node in nodes if after < node.lineno <= until]


def _operands(user: Expression, used: ast.expr) -> list[SSAValue]:
    """Return the IR values that reveal the layout of the Python subexpression `used`.

    They are the tensor operands of the ops that the enclosing expression, `user`, compiled to. If
    `user` is a dot, only its accumulator can be identified: return the dot's result if `used` is
    the accumulator, and nothing otherwise.
    """
    ops = user.body.ops_at(user.node)
    if dots := [op for op in ops if isinstance(op, Dot)]:
        if not isinstance(user.node, ast.Call):
            return []
        accumulator = argument(user.node, 2 if len(dots[0].operands) == 3 else 6, "acc")
        return [dots[0].d] if used is accumulator else []
    return [value for op in ops for value in op.operands if isinstance(value.type, TensorType)]
