"""Tidies branches: decides them, skips empty blocks, and joins blocks that always run together."""

from __future__ import annotations

from collections.abc import Sequence

from gfxlds.analysis.triton.cfg.dead_code import Uses
from gfxlds.analysis.triton.cfg.folding import signed
from gfxlds.analysis.triton.cfg.graph import Block, Edge, Node, Region, Value


def tidy_branches(region: Region, uses: Uses) -> bool:
    """Whether anything changed. `uses` may count too many afterwards, but never too few."""
    changed = False
    for block in reversed(region):  # as Triton does; the order can decide which block moves
        while block.nodes and any(rule(block, uses) for rule in _RULES):
            changed = True
    region[:] = [block for block in region if block.nodes]
    return changed


def is_self_contained(block: Block, values: Sequence[Value], uses: Uses) -> bool:
    """Whether only this block uses these values."""
    left = {value: uses.get(value, 0) for value in values}
    for node in block.nodes:
        for operand in operands_of(node):
            if operand in left:
                left[operand] -= 1
    return not any(left.values())


def operands_of(node: Node) -> list[Value]:
    """With those that it passes along its edges."""
    passed = [operand for edge in node.edges for operand in edge.operands]
    return [operand.resolved() for operand in node.operands + passed]


def _replace(old: Value, new: Value, uses: Uses) -> None:
    new = new.resolved()
    if new is not old:
        old.replacement = new
        uses[new] = uses.get(new, 0) + uses.get(old, 0)


def _jump(block: Block, edge: Edge) -> None:
    block.branch(block.unbranch().op, [(edge.target, edge.operands)])


def _decide(block: Block, _: Uses) -> bool:
    """A branch on a constant takes one edge."""
    branch = block.nodes[-1]
    selector = signed(branch.operands[0].resolved()) if branch.edges and branch.operands else None
    if selector is None:
        return False
    if branch.name == "cf.cond_br":
        _jump(block, branch.edges[0 if selector else 1])
    else:
        _jump(block, next((e for e in branch.edges if e.case == selector), branch.edges[0]))
    return True


def _prune_cases(block: Block, _: Uses) -> bool:
    """A switch loses the cases that do as its default does, or that the one before it rules out."""
    switch = block.nodes[-1]
    if switch.name != "cf.switch":
        return False
    default, *cases = switch.edges
    possible = [e for e in cases if (e.target, e.operands) != (default.target, default.operands)]
    if len(block.incoming) == 1:
        (entry,) = block.incoming
        earlier = entry.source.nodes[-1]
        is_repeat = earlier.name == switch.name and earlier is not switch
        if is_repeat and earlier.operands[0].resolved() is switch.operands[0].resolved():
            if entry.case is not None:
                _jump(block, next((edge for edge in cases if edge.case == entry.case), default))
                return True
            taken = {edge.case for edge in earlier.edges}
            possible = [edge for edge in possible if edge.case not in taken]
    for edge in set(cases).difference(possible):
        del edge.target.incoming[edge]
    switch.edges = [default, *possible]
    return len(possible) < len(cases)


def _absorb_successor(block: Block, uses: Uses) -> bool:
    """A block that is reached only by one jump moves up to it."""
    if block.nodes[-1].name != "cf.br":
        return False
    (edge,) = block.nodes[-1].edges
    successor = edge.target
    if successor is block or len(successor.incoming) > 1:
        return False
    block.unbranch()
    for argument, passed in zip(successor.arguments, edge.operands):
        _replace(argument, passed, uses)
    block.nodes += successor.nodes
    successor.nodes = []
    for onward in block.nodes[-1].edges:
        onward.source = block
    return True


def _skip_empty_successors(block: Block, uses: Uses) -> bool:
    """An edge to a block that only jumps goes where that one does."""
    changed = False
    for edge in block.nodes[-1].edges:
        for empty in _empty_chain(edge.target, uses):
            (onward,) = empty.nodes[0].edges
            given = dict(zip(empty.arguments, edge.operands))
            edge.operands = [
                given.get(each, each).resolved() for each in operands_of(empty.nodes[0])
            ]
            for operand in edge.operands:
                uses[operand] = uses.get(operand, 0) + 1
            del empty.incoming[edge]
            edge.target = onward.target
            edge.target.incoming[edge] = None
            if not empty.incoming:
                empty.unbranch()
            changed = True
    return changed


def _empty_chain(block: Block, uses: Uses) -> list[Block]:
    """The blocks that only jump, from this one on; none if they go round in a circle."""
    chain: dict[Block, None] = {}
    while block.nodes[0].name == "cf.br" and is_self_contained(block, block.arguments, uses):
        if block in chain:
            return []
        chain[block] = None
        block = block.nodes[0].edges[0].target
    return list(chain)


def _unite_edges(block: Block, uses: Uses) -> bool:
    """A branch whose edges all lead to one block is a jump, selecting what it passes."""
    branch = block.nodes[-1]
    if branch.name == "cf.br" or len({edge.target for edge in branch.edges}) != 1:
        return False
    first = branch.edges[0]
    choices = [[v.resolved() for v in c] for c in zip(*(edge.operands for edge in branch.edges))]
    differing = [index for index, choice in enumerate(choices) if len(set(choice)) > 1]
    if differing and (branch.name != "cf.cond_br" or len(first.target.incoming) > 2):
        return False
    for index in differing:
        select = Node("arith.select", branch.op, [*branch.operands, *choices[index]])
        block.nodes.insert(-1, select)
        first.operands[index] = select.define(choices[index][0].type)
        uses[first.operands[index]] = 1
    _jump(block, first)
    return True


def _spread_condition(block: Block, uses: Uses) -> bool:
    """In a block that only one edge of a branch reaches, the condition is known."""
    branch = block.nodes[-1]
    if branch.name != "cf.cond_br" or uses.get(condition := branch.operands[0].resolved(), 0) < 2:
        return False
    changed = False
    for truth, edge in zip((1, 0), branch.edges):
        if len(edge.target.incoming) > 1 or edge.target is block:
            continue
        known = Value(condition.type, constant=truth)
        nodes = edge.target.nodes
        for user in (*nodes, *nodes[-1].edges):
            if any(operand.resolved() is condition for operand in user.operands):
                user.operands = [known if v.resolved() is condition else v for v in user.operands]
                changed = True
    return changed


def _drop_uniform_arguments(block: Block, uses: Uses) -> bool:
    """An argument to which every edge passes one value is that value."""
    if not block.arguments or not block.incoming:
        return False
    varying: list[int] = []
    for index, argument in enumerate(block.arguments):
        first, *others = (edge.operands[index].resolved() for edge in block.incoming)
        if first is argument or any(other is not first for other in others):
            varying.append(index)
        else:
            _replace(argument, first, uses)
    changed = len(varying) < len(block.arguments)
    block.keep_arguments(varying)
    return changed


_RULES = (
    _decide,
    _prune_cases,
    _absorb_successor,
    _skip_empty_successors,
    _unite_edges,
    _spread_condition,
    _drop_uniform_arguments,
)
