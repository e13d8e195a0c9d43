"""The loops around each op, whether written with `scf` or with branches."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.ir import Block, Operation, Region

from gfxlds.analysis.ir.integers import constant_of, unsigned, width
from gfxlds.analysis.ir.traversal import dominators_first
from gfxlds.dialects import scf
from gfxlds.dialects.dominance import successors

ASSUMED_TRIPS = 32
"""For a loop whose bounds are run-time values."""


@dataclass(frozen=True, eq=False)
class Loop:
    head: Operation
    """The `scf` op, or the first op of the block that the branches return to."""
    parent: Loop | None
    trips: int | None
    """Where the bounds are constants."""

    @property
    def depth(self) -> int:
        return 1 + (self.parent.depth if self.parent else 0)

    @property
    def weight(self) -> int:
        """How often the body counts as running in one call of its function; at least once."""
        trips = ASSUMED_TRIPS if self.trips is None else max(self.trips, 1)
        return trips * (self.parent.weight if self.parent else 1)


def constant_trips(loop: Operation) -> int | None:
    """How often a loop runs, if it is an `scf.for` with constant bounds."""
    if not isinstance(loop, scf.ForOp):
        return None
    lower, upper, step = map(constant_of, loop.operands[:3])
    if lower is None or upper is None or step is None:
        return None
    if loop.unsigned:
        lower, upper, step = (unsigned(n, width(loop.step.type)) for n in (lower, upper, step))
    return max(-((lower - upper) // step), 0) if step > 0 else None


class Loops:
    """Finds the innermost loop around an op, within its function."""

    def __init__(self) -> None:
        self._of_block: dict[Block, Loop | None] = {}
        self._of_op: dict[Operation, Loop] = {}

    def around(self, op: Operation) -> Loop | None:
        block = op.parent
        if block is None or block.parent is None:
            return None
        if block not in self._of_block:
            self._map(block.parent)
        return self._of_block[block]

    def _map(self, region: Region) -> None:
        owner = region.parent
        outer = self.around(owner) if owner else None
        if owner and owner.name in ("scf.for", "scf.while"):
            outer = self._of_op.setdefault(owner, Loop(owner, outer, constant_trips(owner)))
        blocks = dominators_first(region)
        self._of_block.update(dict.fromkeys(blocks, outer))
        # A header dominates its body, so outer loops come first and inner ones overwrite them.
        for header, body in _natural_loops(blocks):
            assert header.first_op is not None
            loop = Loop(header.first_op, self._of_block[header], None)
            self._of_block.update(dict.fromkeys(body, loop))


def _natural_loops(blocks: list[Block]) -> list[tuple[Block, set[Block]]]:
    """Each header, with the blocks that can return to it without passing the entry."""
    rank = {block: index for index, block in enumerate(blocks)}
    before: dict[Block, list[Block]] = {block: [] for block in blocks}
    for block in blocks:
        for successor in successors(block):
            before[successor].append(block)
    found: list[tuple[Block, set[Block]]] = []
    for header in blocks:
        body: set[Block] = set()
        for latch in before[header]:
            body |= _dominated_from(header, latch, before, rank)
        if body:
            found.append((header, body))
    return found


def _dominated_from(
    header: Block, latch: Block, before: dict[Block, list[Block]], rank: dict[Block, int]
) -> set[Block]:
    """The blocks between `header` and `latch`; none if `latch` can be reached another way."""
    body, pending = {header}, [latch]
    while pending:
        block = pending.pop()
        if rank[block] < rank[header]:
            return set()
        if block not in body:
            body.add(block)
            pending += before[block]
    return body
