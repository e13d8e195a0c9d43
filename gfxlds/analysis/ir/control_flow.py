"""Orders in which to visit ops and blocks, and the loops around each op."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from msgspec import Struct
from xdsl.ir import Block, Operation, Region

from gfxlds.analysis.ir.decisions import is_unreachable
from gfxlds.analysis.ir.integers import constant_of, unsigned, width
from gfxlds.dialects import scf
from gfxlds.dialects.dominance import successors

ASSUMED_TRIPS = 32
"""The trip count assumed for a loop whose bounds are known only at run time."""

_Node = TypeVar("_Node")


def ops_in(parent: Operation) -> list[Operation]:
    """Return every op inside `parent`, outer ones first. This is much faster than `walk`."""
    ops: list[Operation] = []
    parents = [parent]
    for owner in parents:
        for region in owner.regions:
            for block in region.blocks:
                op = block.first_op
                while op is not None:
                    ops.append(op)
                    if op.regions:
                        parents.append(op)
                    op = op.next_op
    return ops


def ops_in_order(parent: Operation) -> list[Operation]:
    """Return every op inside `parent`, in the order of the text."""
    ops: list[Operation] = []
    for region in parent.regions:
        for block in region.blocks:
            op = block.first_op
            while op is not None:
                ops.append(op)
                if op.regions:
                    ops += ops_in_order(op)
                op = op.next_op
    return ops


def without_unreachable(ops: list[Operation]) -> list[Operation]:
    """Return `ops` without those that are marked unreachable, or lie inside one that is."""
    marked = [op for op in ops if is_unreachable(op)]
    if not marked:
        return ops
    hidden = {*marked, *(inner for op in marked for inner in ops_in(op))}
    return [op for op in ops if op not in hidden]


def reachable_blocks(region: Region) -> list[Block]:
    """Return a region's reachable blocks, breadth first, so that each follows its dominators."""
    reached = [region.first_block] if region.first_block else []
    seen = set(reached)
    for block in reached:
        for successor in successors(block):
            if successor not in seen:
                seen.add(successor)
                reached.append(successor)
    return reached


def dominators_first(region: Region) -> list[Block]:
    """Return a region's reachable blocks, each after its dominators, and then its other blocks."""
    return list(dict.fromkeys([*reachable_blocks(region), *region.blocks]))


def back_edges(
    entry: _Node, successors_of: Callable[[_Node], Iterable[_Node]]
) -> Iterator[tuple[_Node, _Node]]:
    """Yield each edge (source, target) that returns to a node on a depth-first search's path."""
    path = {entry: iter(successors_of(entry))}
    seen = {entry}
    while path:
        source = next(reversed(path))
        target = next(path[source], None)
        if target is None:
            path.popitem()
        elif target in path:
            yield source, target
        elif target not in seen:
            seen.add(target)
            path[target] = iter(successors_of(target))


class Loop(Struct, frozen=True, eq=False):
    """A loop, written either with `scf` or with branches."""

    head: Operation
    """The `scf` op, or the first op of the block that the branches return to."""
    parent: Loop | None
    trips: int | None
    """The trip count, if the bounds are constants."""
    body: Block
    """The block that runs once in each iteration."""

    @property
    def depth(self) -> int:
        return 1 + (self.parent.depth if self.parent else 0)


def constant_trips(loop: Operation) -> int | None:
    """Return the trip count of an `scf.for` with constant bounds, and None for any other op."""
    if not isinstance(loop, scf.ForOp):
        return None
    return count_trips(loop, *map(constant_of, loop.operands[:3]))


def count_trips(
    loop: scf.ForOp, lower: int | None, upper: int | None, step: int | None
) -> int | None:
    """Return a loop's trip count for these bounds, or None if one of them is not known."""
    if lower is None or upper is None or step is None:
        return None
    if loop.unsigned:
        lower, upper, step = (unsigned(n, width(loop.step.type)) for n in (lower, upper, step))
    return max(-((lower - upper) // step), 0) if step > 0 else None


class Loops:
    """The loops of a module, found one region at a time as they are asked for."""

    def __init__(self) -> None:
        self._of_block: dict[Block, Loop | None] = {}
        self._of_op: dict[Operation, Loop] = {}

    def around(self, op: Operation) -> Loop | None:
        """Return the innermost loop around `op`, within its function."""
        block = op.parent
        if block is None or block.parent is None:
            return None
        if block not in self._of_block:
            self._find_loops(block.parent)
        return self._of_block[block]

    def _find_loops(self, region: Region) -> None:
        owner = region.parent
        outer = self.around(owner) if owner else None
        if isinstance(owner, scf.ForOp | scf.WhileOp):
            loop = Loop(owner, outer, constant_trips(owner), owner.regions[-1].blocks[0])
            outer = self._of_op.setdefault(owner, loop)
        blocks = dominators_first(region)
        self._of_block.update(dict.fromkeys(blocks, outer))
        bodies = _natural_loops(blocks)
        # A header dominates its body, so outer loops come first and inner ones overwrite them.
        for header in filter(bodies.__contains__, blocks):
            assert header.first_op is not None
            loop = Loop(header.first_op, self._of_block[header], None, header)
            self._of_block.update(dict.fromkeys(bodies[header], loop))


def _natural_loops(blocks: list[Block]) -> dict[Block, set[Block]]:
    """Return the blocks of each natural loop, by header. `blocks` starts with the entry."""
    predecessors: dict[Block, list[Block]] = defaultdict(list)
    for block in blocks:
        for successor in successors(block):
            predecessors[successor].append(block)
    bodies: dict[Block, set[Block]] = {}
    for latch, header in back_edges(blocks[0], successors):
        body, pending = set(bodies.get(header, [header])), [latch]
        while pending:
            if (block := pending.pop()) not in body:
                body.add(block)
                pending += predecessors[block]
        # If the walk got back to the entry, the header does not dominate the latch.
        if header is blocks[0] or blocks[0] not in body:
            bodies[header] = body
    return bodies
