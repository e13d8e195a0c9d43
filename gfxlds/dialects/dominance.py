"""Dominance between blocks: which blocks every path to a given block must pass through."""

from __future__ import annotations

from collections import defaultdict

from xdsl.ir import Block, Region


class Dominators:
    """The dominator tree of a region.

    The algorithm is Cooper, Harvey and Kennedy's, from "A Simple, Fast Dominance Algorithm".
    """

    def __init__(self, region: Region) -> None:
        reachable = reverse_post_order(region.blocks[0])
        self._number = {block: number for number, block in enumerate(reachable)}
        self.order = reachable + [block for block in region.blocks if block not in self._number]
        """All the region's blocks, each after the blocks that dominate it."""
        self._subtrees = _subtrees(self._immediate(reachable))

    def dominates(self, a: Block, b: Block) -> bool:
        """Return whether `a` dominates `b`. As in MLIR, any block dominates an unreachable one."""
        if b not in self._number or a not in self._number:
            return b not in self._number
        return self._subtrees[self._number[b]].start in self._subtrees[self._number[a]]

    def _immediate(self, reachable: list[Block]) -> list[int]:
        predecessors: dict[int, list[int]] = defaultdict(list)
        for number, block in enumerate(reachable):
            for successor in successors(block):
                predecessors[self._number[successor]].append(number)
        # In reverse post-order the first predecessor comes earlier, so it is a safe start.
        parent = [0] + [predecessors[number][0] for number in range(1, len(reachable))]
        changed = True
        while changed:
            changed = False
            for number in range(1, len(reachable)):
                # Starting from the deepest keeps each climb short.
                common = predecessors[number][-1]
                for other in reversed(predecessors[number]):
                    while common != other:
                        common, other = min(common, other), parent[max(common, other)]
                changed |= common != parent[number]
                parent[number] = common
        return parent


def _subtrees(parent: list[int]) -> list[range]:
    """Return the pre-order numbers of each node's subtree. Parents must precede their children."""
    sizes = [1] * len(parent)
    for node in range(len(parent) - 1, 0, -1):
        sizes[parent[node]] += sizes[node]
    subtrees, next_free = [range(sizes[0])], [1] * len(parent)
    for node in range(1, len(parent)):
        start = next_free[parent[node]]
        next_free[parent[node]], next_free[node] = start + sizes[node], start + 1
        subtrees.append(range(start, start + sizes[node]))
    return subtrees


def successors(block: Block) -> list[Block]:
    return [] if block.last_op is None else list(block.last_op.successors)


def reverse_post_order(entry: Block) -> list[Block]:
    finished: list[Block] = []
    seen, stack = {entry}, [(entry, successors(entry))]
    while stack:
        if not (pending := stack[-1][1]):
            finished.append(stack.pop()[0])
        elif (successor := pending.pop()) not in seen:
            seen.add(successor)
            stack.append((successor, successors(successor)))
    return finished[::-1]
