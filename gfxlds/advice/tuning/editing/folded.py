"""The layouts of calls that left no op of their own in the dump.

Triton folds `gl.zeros` into a constant that has no location, merges equal ranges, and drops a
conversion to the same layout. The layout of such a tensor is read off the first op that uses it.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator

from xdsl.dialects.builtin import TensorType
from xdsl.ir import SSAValue

from gfxlds.advice.tuning.dot_classes import Dot
from gfxlds.advice.tuning.editing.program import Expression, Program
from gfxlds.advice.tuning.editing.sites import (
    WRAPPERS,
    LayoutCall,
    NewEncodings,
    Site,
    encoding_in,
    root_of,
    trace,
)
from gfxlds.advice.tuning.editing.sources import argument, callee, uses
from gfxlds.layout.registers import RegisterEncoding, Slice

MAKES_A_TENSOR = (
    "arange",
    "full",
    "zeros",
    "full_like",
    "zeros_like",
    "set_auto_layout",
    "convert_layout",
)
"""The functions whose op may be missing although the call was compiled."""


def folded_site(call: LayoutCall, program: Program, new: NewEncodings) -> Site | None:
    """Return the call's layouts, or None if the uses of its result do not tell them."""
    operands = next(_users(Expression(call.body, call.node), program, set()), [])
    pairs = {(old, new.get(value, old)) for value in operands if (old := encoding_in(value))}
    roots = {(root_of(before), root_of(after)) for before, after in pairs}
    if len(roots) != 1:
        return None
    rank = len(call.extents) or (1 if callee(call.node) == "arange" else None)
    alike = [pair for pair in pairs if rank in (None, pair[0].rank)]
    if len(alike) == 1:
        return Site(call, *alike[0])
    # The range was expanded by ops that were merged too. The source says which slice it is.
    before, after = roots.pop()
    wrappers = [node for _, node in trace(call.layout) if callee(node) in WRAPPERS]
    for wrapper in reversed(wrappers):
        assert isinstance(wrapper, ast.Call)
        assert isinstance(before, RegisterEncoding) and isinstance(after, RegisterEncoding)
        match callee(wrapper), argument(wrapper, 0, "dim"):
            case "SliceLayout", ast.Constant(value=int(dim)) if dim < before.rank > 1:
                before, after = Slice(dim, before), Slice(dim, after)
            case _:
                return None
    return Site(call, before, after) if before.rank == rank else None


def _users(tensor: Expression, program: Program, seen: set[Expression]) -> Iterator[list[SSAValue]]:
    """Yield the tensor operands of the ops that use it, or use an elementwise function of it."""
    if tensor in seen:
        return
    seen.add(tensor)
    body, node = tensor
    parent = body.file.parents[node]
    if isinstance(parent, ast.keyword):
        parent = body.file.parents[parent]
    following: list[Expression] = []
    match parent:
        case (
            ast.Assign(targets=[ast.Name() as target]) | ast.AugAssign(target=ast.Name() as target)
        ):
            following = _reads_after(Expression(body, target), parent)
        case ast.Return() if body.caller and body.call:
            following = [Expression(body.caller, body.call)]
        case ast.Call() if helpers := program.bodies_called_at(Expression(body, parent)):
            for helper in helpers:
                names = [name for name, given in helper.arguments.items() if given is node]
                reads = (read for name in names for read in uses(helper.function, name))
                following += [Expression(helper, read) for read in reads]
        case ast.Call() | ast.BinOp() | ast.Compare() | ast.UnaryOp() | ast.Subscript():
            if operands := _operands(Expression(body, parent), node):
                yield operands
            elif not isinstance(parent, ast.Call):
                following = [Expression(body, parent)]
        case _:
            pass
    for expression in following:
        yield from _users(expression, program, seen)


def _reads_after(variable: Expression, assignment: ast.stmt) -> list[Expression]:
    """Return the reads of the variable up to the next statement that assigns it."""
    body, node = variable
    assert isinstance(node, ast.Name)
    after = assignment.end_lineno or assignment.lineno
    stores = (store for store in uses(body.function, node.id, ast.Store) if store.lineno > after)
    store = next((store for store in stores if not body.is_skipped(store)), None)
    until = getattr(body.file.parents[store], "end_lineno", 0) if store else len(body.file.lines)
    reads = uses(body.function, node.id)
    return [Expression(body, read) for read in reads if after < read.lineno <= until]


def _operands(user: Expression, used: ast.expr) -> list[SSAValue]:
    ops = user.body.ops_at(user.node)
    if dots := [op for op in ops if isinstance(op, Dot)]:
        if not isinstance(user.node, ast.Call):
            return []
        accumulator = argument(user.node, 2 if len(dots[0].operands) == 3 else 6, "acc")
        return [dots[0].d] if used is accumulator else []
    return [value for op in ops for value in op.operands if isinstance(value.type, TensorType)]
