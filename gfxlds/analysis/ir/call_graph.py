"""Functions and their calls. The calls are indexed once, and the index is kept on the module."""

from __future__ import annotations

from functools import cached_property

from xdsl.dialects.builtin import StringAttr, SymbolRefAttr
from xdsl.ir import Operation

from gfxlds.analysis.ir.control_flow import ops_in_order, without_unreachable
from gfxlds.dialects import tt
from gfxlds.dialects.common import error_at

_INDEX = "call_index"


def function_name(function: Operation) -> str:
    name = function.get_attr_or_prop("sym_name")
    return name.data if isinstance(name, StringAttr) else ""


def is_private(function: Operation) -> bool:
    return function.get_attr_or_prop("sym_visibility") == StringAttr("private")


def callee_name(call: Operation) -> str:
    callee = call.get_attr_or_prop("callee")
    return callee.root_reference.data if isinstance(callee, SymbolRefAttr) else ""


def enclosing_function(op: Operation) -> Operation | None:
    parent = op.parent_op()
    while parent is not None and not isinstance(parent, tt.FuncOp):
        parent = parent.parent_op()
    return parent


def enclosing_ops(op: Operation) -> list[Operation]:
    """Return `op` and its ancestors, innermost first, continuing through callers.

    After a function comes the first call of that function, and then the ancestors of that call.
    """
    ops: list[Operation] = []
    outer: Operation | None = op
    while outer is not None and outer not in ops:
        ops.append(outer)
        if isinstance(outer, tt.FuncOp):
            outer = next(iter(calls_to(outer)), None)
        else:
            outer = outer.parent_op()
    return ops


def callee_of(call: Operation) -> Operation:
    """Return the `tt.func` that a `tt.call` names."""
    name = callee_name(call)
    if callee := _index_of(call).functions.get(name):
        return callee
    raise error_at(call, f"this module has no function @{name}", code="unknown-function")


def calls_to(function: Operation) -> list[Operation]:
    """Return the reachable calls of a function, in the order of the text."""
    if function.prev_op is None and function.next_op is None:
        return []
    return _index_of(function).calls.get(function_name(function), [])


def forget_calls(module: Operation) -> None:
    """Discard a module's index of calls, after some were added, removed or marked unreachable."""
    vars(module).pop(_INDEX, None)


class _CallIndex:
    def __init__(self, module: Operation) -> None:
        self._module = module
        top = (op for region in module.regions for block in region.blocks for op in block.ops)
        self.functions = {function_name(op): op for op in top if isinstance(op, tt.FuncOp)}

    @cached_property
    def calls(self) -> dict[str, list[Operation]]:
        calls: dict[str, list[Operation]] = {}
        for op in without_unreachable(ops_in_order(self._module)):
            if isinstance(op, tt.CallOp):
                calls.setdefault(callee_name(op), []).append(op)
        return calls


def _index_of(op: Operation) -> _CallIndex:
    while (parent := op.parent_op()) is not None:
        op = parent
    if _INDEX not in vars(op):
        vars(op)[_INDEX] = _CallIndex(op)
    return vars(op)[_INDEX]
