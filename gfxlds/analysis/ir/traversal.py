"""Orders in which to visit ops and blocks."""

from __future__ import annotations

from itertools import islice

from xdsl.ir import Block, Operation, Region

from gfxlds.analysis.ir.offsets import is_unreachable
from gfxlds.dialects.dominance import successors


def ops_in(parent: Operation) -> list[Operation]:
    """Every op inside, outer ones first. Several times quicker than xDSL's `walk`."""
    found: list[Operation] = []
    parents = [parent]
    for each in parents:
        for region in each.regions:
            for block in region.blocks:
                op = block.first_op
                while op is not None:
                    found.append(op)
                    if op.regions:
                        parents.append(op)
                    op = op.next_op
    return found


def ops_in_order(parent: Operation) -> list[Operation]:
    """As `ops_in`, but in the order of the text."""
    found: list[Operation] = []
    for region in parent.regions:
        for block in region.blocks:
            op = block.first_op
            while op is not None:
                found.append(op)
                if op.regions:
                    found += ops_in_order(op)
                op = op.next_op
    return found


def without_unreachable(ops: list[Operation]) -> list[Operation]:
    """These ops, less the unreachable ones and all that those hold."""
    marked = [op for op in ops if is_unreachable(op)]
    if not marked:
        return ops
    hidden = {*marked, *(inner for op in marked for inner in ops_in(op))}
    return [op for op in ops if op not in hidden]


def reachable_blocks(region: Region) -> list[Block]:
    """Breadth first from the entry, so each block follows those that dominate it."""
    reached = list(islice(region.blocks, 1))
    seen = set(reached)
    for block in reached:
        for successor in successors(block):
            if successor not in seen:
                seen.add(successor)
                reached.append(successor)
    return reached


def dominators_first(region: Region) -> list[Block]:
    """The reachable blocks, then the rest."""
    return list(dict.fromkeys([*reachable_blocks(region), *region.blocks]))
