"""A light, mutable copy of MLIR's values, ops and blocks. Its objects compare by identity."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

from msgspec import Struct, field
from xdsl.dialects import cf
from xdsl.ir import Attribute, Operation

from gfxlds.analysis.ir import integers
from gfxlds.dialects import ttg
from gfxlds.dialects.definition import class_of

_T = TypeVar("_T")


class LoopTest(Operation):
    """The kind of node that compares a lowered `scf.for`'s counter with its upper bound."""


class LoopStep(Operation):
    """The kind of node that adds the step to a lowered `scf.for`'s counter."""


class MarkerBefore(Operation):
    """A placeholder node at the start of a warp-pipelined loop, or of one of its stages.

    It marks where the pipeline's barriers may go.
    """


class MarkerAfter(Operation):
    """The kind of placeholder node that follows a warp pipeline or one of its stages.

    It marks a position at which barriers may be inserted.
    """


MARKERS = (MarkerBefore, MarkerAfter)


class Value(Struct, eq=False):
    """An SSA value: a result of a node, or an argument of a block."""

    type: Attribute
    definer: Node | Block | None = None
    constant: int | None = None
    """The unsigned value of a constant integer, or of every element of a constant tensor."""
    replacement: Value | None = None
    """The value that has replaced this one, if any.

    Uses are not rewritten. They call `resolved` to find the current value.
    """

    def resolved(self) -> Value:
        """Return the value that now stands for this one, after all replacements."""
        value = self
        while value.replacement is not None:
            value = value.replacement
        if value is not self:
            self.replacement = value
        return value

    @property
    def signed_constant(self) -> int | None:
        if self.constant is None:
            return None
        return integers.signed(self.constant, integers.width(self.type))

    def defined_by(self, kind: type[Operation]) -> Node | None:
        """Return the node that defines this value, if that node is of the given kind."""
        node = self.definer
        return node if isinstance(node, Node) and node.kind is kind else None

    def incoming(self) -> list[Value]:
        """Return the values that a branch or a `warp_yield` may pass as this value."""
        if isinstance(self.definer, Block):
            index, senders = self.definer.arguments.index(self), self.definer.incoming
        elif node := self.defined_by(ttg.WarpSpecializeOp):
            index = node.results.index(self)
            senders = [block.terminator for block in node.regions[0] if not block.terminator.edges]
        else:
            return []
        return [sender.operands[index].resolved() for sender in senders]


class Node(Struct, eq=False):
    """An op in the control-flow graph that models Triton's IR after scf is lowered."""

    kind: type[Operation]
    """The class of op that the node stands for.

    It differs from `type(op)` if lowering created the node, as for the branches of an `scf.for`.
    """
    op: Operation
    """The op of the user's IR that the node copies, or from which it was lowered."""
    operands: list[Value]
    has_effect: bool = False
    """Whether the node must be kept even if its results are unused."""
    results: Sequence[Value] = ()
    regions: Sequence[Region] = ()
    edges: Sequence[Edge] = ()
    merged: Sequence[Operation] = ()
    """The matching ops of identical blocks, which Triton merges into this node."""
    copies: Sequence[Operation] = ()
    """The `local_alloc` ops that Triton folds into the allocation that this node makes.

    Each would only hold an immutable copy of this node's buffer.
    """
    is_unused: bool = False
    """Whether the node has results that no live code reads, and is kept only for its effect."""

    @property
    def is_synthetic(self) -> bool:
        """Whether the node was created by lowering its `op`, rather than copied from it."""
        return self.kind is not class_of(self.op)

    def inputs(self) -> list[Value]:
        """Return the node's operands, then the values that it passes to successor blocks.

        A value that has been replaced is returned as its replacement.
        """
        passed = [operand for edge in self.edges for operand in edge.operands]
        return [operand.resolved() for operand in self.operands + passed]

    def add_result(self, type: Attribute) -> Value:
        self.results = (*self.results, Value(type, self))
        return self.results[-1]


class Edge(Struct, eq=False):
    """A branch from one block to another, with the values passed as the target's arguments."""

    source: Block
    target: Block
    operands: list[Value]
    case: int | None = None
    """The value on which a switch takes this edge, or None for the default edge."""


class Block(Struct, eq=False):
    """A basic block, whose last node is its terminator."""

    arguments: list[Value] = field(default_factory=list[Value])
    nodes: list[Node] = field(default_factory=list[Node])
    incoming: dict[Edge, None] = field(default_factory=dict[Edge, None])

    @property
    def terminator(self) -> Node:
        return self.nodes[-1]

    def successors(self) -> list[Block]:
        return [edge.target for edge in self.terminator.edges]

    def add_argument(self, type: Attribute) -> Value:
        self.arguments.append(Value(type, self))
        return self.arguments[-1]

    def branch(
        self,
        op: Operation,
        targets: Sequence[tuple[Block, Sequence[Value]]],
        selector: Value | None = None,
        cases: Sequence[int] | None = None,
    ) -> None:
        """End the block with a branch to `targets`.

        With a `selector` the branch is conditional, and with `cases` as well it is a switch.
        """
        edges = [Edge(self, target, list(operands)) for target, operands in targets]
        if selector is None:
            self.nodes.append(Node(cf.BranchOp, op, [], edges=edges))
        else:
            kind = cf.ConditionalBranchOp if cases is None else cf.SwitchOp
            self.nodes.append(Node(kind, op, [selector], edges=edges))
        for edge, case in zip(edges[1:], cases or ()):
            edge.case = case
        for edge in edges:
            edge.target.incoming[edge] = None

    def pop_terminator(self) -> Node:
        terminator = self.nodes.pop()
        for edge in terminator.edges:
            del edge.target.incoming[edge]
        return terminator

    def keep_arguments(self, indices: Sequence[int]) -> None:
        self.arguments = [self.arguments[index] for index in indices]
        for edge in self.incoming:
            edge.operands = [edge.operands[index] for index in indices]


Region = list[Block]
"""A list of blocks in the order in which Triton numbers them. The first is the entry."""
UseCounts = dict[Value, int]
"""The number of uses of each live value."""


def reachable(
    starts: Iterable[_T], neighbours: Callable[[_T], Iterable[_T]], seen: set[_T] | None = None
) -> Iterator[_T]:
    """Yield `starts` and all that `neighbours` leads to from them, once each.

    The walk skips the items in `seen`, and adds to it those that it yields.
    """
    seen = set() if seen is None else seen
    pending = list(starts)
    while pending:
        item = pending.pop()
        if item not in seen:
            seen.add(item)
            yield item
            pending += neighbours(item)
