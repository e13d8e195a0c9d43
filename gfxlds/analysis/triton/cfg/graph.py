"""The control-flow graph's parts. They are mutable, and compare by identity."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from xdsl.ir import Attribute, Operation

BEFORE, AFTER = "pipeline.before", "pipeline.after"
"""The names of nodes that mark where a warp pipeline may have barriers. They take no time."""


@dataclass(eq=False, slots=True)
class Value:
    type: Attribute
    definer: Node | Block | None = None
    constant: int | None = None
    """The bits of an integer, or of every element of a tensor of them, where they are known."""
    replacement: Value | None = None
    """Set when all uses are replaced; they catch up through `resolved`."""

    def resolved(self) -> Value:
        value = self
        while value.replacement is not None:
            value = value.replacement
        if value is not self:
            self.replacement = value
        return value


@dataclass(eq=False, slots=True)
class Node:
    """An op. One that lowering made up has a name of its own, and the `op` that it came from."""

    name: str
    op: Operation
    operands: list[Value]
    has_effect: bool = False
    """Whether it stays though its results are unused."""
    results: Sequence[Value] = ()
    regions: Sequence[Region] = ()
    edges: Sequence[Edge] = ()
    merged: Sequence[Operation] = ()
    """The like ops of other blocks, which Triton merges into this one."""
    copies: Sequence[Operation] = ()
    """Allocations that Triton drops, since they would only hold what this one holds."""
    is_unused: bool = False
    """Whether it stays only for its effect: it has results, but no live code reads them."""

    def define(self, type: Attribute) -> Value:
        self.results = (*self.results, Value(type, self))
        return self.results[-1]


@dataclass(eq=False, slots=True)
class Edge:
    source: Block
    target: Block
    operands: list[Value]
    case: int | None = None
    """The value on which a switch takes this edge; None for its default."""


@dataclass(eq=False, slots=True)
class Block:
    arguments: list[Value] = field(default_factory=list[Value])
    nodes: list[Node] = field(default_factory=list[Node])
    """The last is the terminator."""
    incoming: dict[Edge, None] = field(default_factory=dict[Edge, None])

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
        """End the block. A selector makes the branch conditional, and cases make it a switch."""
        edges = [Edge(self, target, list(operands)) for target, operands in targets]
        name = "cf.br" if selector is None else "cf.cond_br" if cases is None else "cf.switch"
        self.nodes.append(Node(name, op, [selector] if selector else [], edges=edges))
        for edge, case in zip(edges[1:], cases or ()):
            edge.case = case
        for edge in edges:
            edge.target.incoming[edge] = None

    def unbranch(self) -> Node:
        """Take the terminator off."""
        terminator = self.nodes.pop()
        for edge in terminator.edges:
            del edge.target.incoming[edge]
        return terminator

    def keep_arguments(self, indices: Sequence[int]) -> None:
        self.arguments = [self.arguments[index] for index in indices]
        for edge in self.incoming:
            edge.operands = [edge.operands[index] for index in indices]


Region = list[Block]
"""Blocks in the order that Triton numbers them; the first is the entry."""
