"""Which values can flow, unchanged, into a block argument or a result."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TypeGuard

from xdsl.ir import Block, BlockArgument, Operation, OpResult, Region, SSAValue

from gfxlds.analysis.ir.calls import callee_of, calls_to
from gfxlds.analysis.ir.traversal import reachable_blocks
from gfxlds.dialects import tt

_EXITS = frozenset({"scf.yield", "ttg.warp_yield", "tt.return"})
_CARRIERS = ("scf.", "cf.", "ttg.warp_", "tt.call", "tt.return", "arith.select", "ub.poison")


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


def only_carries(op: Operation) -> bool:
    """Whether the op hands memdescs on without looking inside."""
    return op.name.startswith(_CARRIERS)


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


def is_function_argument(value: SSAValue) -> TypeGuard[BlockArgument]:
    if not isinstance(value, BlockArgument) or value.block.prev_block is not None:
        return False
    owner = value.block.parent_op()
    return isinstance(owner, tt.FuncOp)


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
    """This order of blocks meets a loop's entry edge before its back edges."""
    for block in reachable_blocks(region):
        for successor, operands in edges(block.last_op) if block.last_op else ():
            if successor is target:
                yield operands[index]
