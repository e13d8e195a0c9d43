"""Which values can flow, unchanged, into a block argument or a result."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TypeGuard

from xdsl.dialects.builtin import StringAttr, SymbolRefAttr
from xdsl.ir import Block, BlockArgument, Operation, OpResult, Region, SSAValue

from gfxlds.dialects.common import error_at

_INDEX = "call_index"
_EXITS = frozenset({"scf.yield", "ttg.warp_yield", "tt.return"})


def sources(value: SSAValue) -> tuple[SSAValue, ...]:
    """The values that control flow, a select or a call can hand over as `value`.

    For a loop, the one from the entry edge comes first. There are none for a value that an op
    computes (a view is one), for an induction variable, or for an argument that no call passes.
    """
    if isinstance(value, BlockArgument):
        return tuple(_argument_sources(value.block, value.index))
    if isinstance(value, OpResult):
        return tuple(_result_sources(value.op, value.index))
    return ()


def edges(branch: Operation) -> list[tuple[Block, Sequence[SSAValue]]]:
    """Each successor of a `cf` op, with the values passed to it. A switch's default is first."""
    passed = sum(len(block.args) for block in branch.successors)
    operands = tuple(branch.operands)
    at = len(operands) - passed
    found: list[tuple[Block, Sequence[SSAValue]]] = []
    for block in branch.successors:
        found.append((block, operands[at : at + len(block.args)]))
        at += len(block.args)
    return found


def function_name(function: Operation) -> str:
    name = function.get_attr_or_prop("sym_name")
    return name.data if isinstance(name, StringAttr) else ""


def callee_name(call: Operation) -> str:
    callee = call.get_attr_or_prop("callee")
    return callee.root_reference.data if isinstance(callee, SymbolRefAttr) else ""


def enclosing_function(op: Operation) -> Operation | None:
    parent = op.parent_op()
    while parent is not None and parent.name != "tt.func":
        parent = parent.parent_op()
    return parent


def callee_of(call: Operation) -> Operation:
    """The `tt.func` that a `tt.call` names."""
    name = callee_name(call)
    if callee := _index_of(call).functions.get(name):
        return callee
    raise error_at(call, f"this module has no function @{name}", code="unknown-function")


def calls_to(function: Operation) -> list[Operation]:
    if function.prev_op is None and function.next_op is None:
        return []
    return _index_of(function).calls.get(function_name(function), [])


def forget_calls(module: Operation) -> None:
    """Our passes add and remove no call, but another pass may have done so before them."""
    vars(module).pop(_INDEX, None)


class _CallIndex:
    def __init__(self, module: Operation) -> None:
        self.functions: dict[str, Operation] = {}
        self.calls: dict[str, list[Operation]] = {}
        for op in module.walk():
            if op.name == "tt.func":
                self.functions[function_name(op)] = op
            elif op.name == "tt.call":
                self.calls.setdefault(callee_name(op), []).append(op)


def _index_of(op: Operation) -> _CallIndex:
    while (parent := op.parent_op()) is not None:
        op = parent
    if _INDEX not in vars(op):
        vars(op)[_INDEX] = _CallIndex(op)
    return vars(op)[_INDEX]


def is_function_argument(value: SSAValue) -> TypeGuard[BlockArgument]:
    if not isinstance(value, BlockArgument) or value.block.prev_block is not None:
        return False
    owner = value.block.parent_op()
    return owner is not None and owner.name == "tt.func"


def _result_sources(op: Operation, index: int) -> Iterator[SSAValue]:
    match op.name:
        case "arith.select":
            yield from op.operands[1:]
        case "scf.for":
            yield op.operands[3 + index]
            yield from _exits(op.regions, index)
        case "scf.while":
            yield from _conditions(op, index)
        case "scf.if" | "scf.execute_region" | "scf.index_switch" | "ttg.warp_specialize":
            yield from _exits(op.regions, index)
        case "tt.call":
            yield from _exits(callee_of(op).regions, index)
        case _:
            pass


def _argument_sources(block: Block, index: int) -> Iterator[SSAValue]:
    region, op = block.parent, block.parent_op()
    if region is None or op is None:
        return
    if block.prev_block is not None:
        yield from _branched(region, block, index)
        return
    match op.name:
        case "scf.for" if index > 0:
            yield op.operands[2 + index]
            yield from _exits(op.regions, index - 1)
        case "scf.while" if region is op.regions[0]:
            yield op.operands[index]
            yield from _exits(op.regions[1:], index)
        case "scf.while":
            yield from _conditions(op, index)
        case "ttg.warp_specialize.partitions":
            yield op.operands[index]
        case "tt.func":
            yield from (call.operands[index] for call in calls_to(op))
        case _:
            pass


def _exits(regions: Sequence[Region], index: int) -> Iterator[SSAValue]:
    for region in regions:
        for block in region.blocks:
            if block.last_op is not None and block.last_op.name in _EXITS:
                yield block.last_op.operands[index]


def _conditions(loop: Operation, index: int) -> Iterator[SSAValue]:
    for block in loop.regions[0].blocks:
        if block.last_op is not None and block.last_op.name == "scf.condition":
            yield block.last_op.operands[1 + index]


def _branched(region: Region, target: Block, index: int) -> Iterator[SSAValue]:
    """Breadth first from the entry, which meets a loop's entry edge before its back edges."""
    order = [region.blocks[0]]
    seen = set(order)
    for block in order:
        for successor, operands in edges(block.last_op) if block.last_op else ():
            if successor is target:
                yield operands[index]
            if successor not in seen:
                seen.add(successor)
                order.append(successor)
