"""Finds the `scf` ops that Triton drops whole, before it lowers them.

Afterwards a loop's own test would keep it, and whatever the test reads, alive.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

from xdsl.ir import Block, BlockArgument, Operation, OpResult, SSAValue

from gfxlds.analysis.ir import flow
from gfxlds.analysis.triton.cfg.effects import has_effect


class IdleOps:
    """The ops of a function that have no effect, inside them or through their results."""

    def __init__(self, function: Operation) -> None:
        self._function = function

    def __contains__(self, op: Operation) -> bool:
        return not _acts(op) and op not in self._needed

    @cached_property
    def _needed(self) -> set[Operation]:
        needed: set[Operation] = set()
        seen: set[SSAValue] = set()
        pending: list[Operation | SSAValue] = [self._function]
        while pending:
            match pending.pop():
                case Operation() as op if op not in needed:
                    needed.add(op)
                    passed = sum(len(block.args) for block in op.successors)
                    pending += op.operands[: len(op.operands) - passed]
                    pending += [each for each in _children(op) if not each.next_op or _acts(each)]
                case OpResult(op=op):
                    pending.append(op)
                case BlockArgument() as argument if argument not in seen:
                    seen.add(argument)
                    pending += _passed_to(argument.block, argument.index)
                case _:
                    pass
        return needed


def _acts(op: Operation) -> bool:
    if not op.regions:
        return op.next_op is not None and has_effect(op)
    return (not op.name.startswith("scf.") and has_effect(op)) or any(map(_acts, _children(op)))


def _children(op: Operation) -> Iterator[Operation]:
    return (each for region in op.regions for block in region.blocks for each in block.ops)


def _passed_to(block: Block, index: int) -> list[SSAValue]:
    edges = (edge for use in block.uses for edge in flow.edges(use.operation))
    return [operands[index] for target, operands in edges if target is block]
