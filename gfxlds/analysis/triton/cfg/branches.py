"""The canonicalization patterns of MLIR's `cf` dialect, and its merging of identical blocks.

Each pattern takes a block and the use counts, and returns whether it changed anything.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence

from xdsl.dialects import arith, cf
from xdsl.ir import Attribute

from gfxlds.analysis.triton.cfg.graph import (
    Block,
    Edge,
    LoopStep,
    LoopTest,
    Node,
    Region,
    UseCounts,
    Value,
)

_IGNORES_ATTRIBUTES = (
    cf.BranchOp,
    cf.ConditionalBranchOp,
    cf.SwitchOp,
    arith.SelectOp,
    LoopTest,
    LoopStep,
)
"""The kinds of node whose attributes are ignored when blocks are compared for merging.

Lowering may have created such a node from another op, whose attributes do not describe it.
"""


def simplify_branches(region: Region, uses: UseCounts) -> bool:
    """Apply the branch patterns to a region, and return whether anything changed.

    Afterwards `uses` may count too many uses, but never too few.
    """
    changed = False
    for block in reversed(region):  # as Triton does; the order can decide which block moves
        while block.nodes and any(pattern(block, uses) for pattern in _PATTERNS):
            changed = True
    region[:] = [block for block in region if block.nodes]
    return changed


def _is_only_user(block: Block, values: Sequence[Value], uses: UseCounts) -> bool:
    """Return whether all the uses of `values` are in `block`."""
    remaining = {value: uses.get(value, 0) for value in values}
    for node in block.nodes:
        for operand in node.inputs():
            if operand in remaining:
                remaining[operand] -= 1
    return not any(remaining.values())


def _replace(old: Value, new: Value, uses: UseCounts) -> None:
    new = new.resolved()
    if new is not old:
        old.replacement = new
        uses[new] = uses.get(new, 0) + uses.get(old, 0)


def _jump(block: Block, edge: Edge) -> None:
    """Replace a block's terminator with an unconditional branch along one of its edges."""
    block.branch(block.pop_terminator().op, [(edge.target, edge.operands)])


def _fold_constant_branch(block: Block, _: UseCounts) -> bool:
    """Replace a branch on a constant with a jump along the edge that it takes."""
    branch = block.terminator
    if not (branch.edges and branch.operands):
        return False
    selector = branch.operands[0].resolved().signed_constant
    if selector is None:
        return False
    if branch.kind is cf.ConditionalBranchOp:
        taken = branch.edges[0 if selector else 1]
    else:
        taken = next((edge for edge in branch.edges if edge.case == selector), branch.edges[0])
    _jump(block, taken)
    return True


def _prune_cases(block: Block, _: UseCounts) -> bool:
    """Drop the cases of a switch that match its default, or that a previous switch rules out."""
    switch = block.terminator
    if switch.kind is not cf.SwitchOp:
        return False
    default, *cases = switch.edges
    possible = [e for e in cases if (e.target, e.operands) != (default.target, default.operands)]
    if len(block.incoming) == 1:
        (entry,) = block.incoming
        earlier = entry.source.terminator
        is_repeat = earlier.kind is cf.SwitchOp and earlier is not switch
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


def _absorb_successor(block: Block, uses: UseCounts) -> bool:
    """Merge a block's successor into it, if the block's jump is the only way to reach it."""
    if block.terminator.kind is not cf.BranchOp:
        return False
    (edge,) = block.terminator.edges
    successor = edge.target
    if successor is block or len(successor.incoming) > 1:
        return False
    block.pop_terminator()
    for argument, passed in zip(successor.arguments, edge.operands):
        _replace(argument, passed, uses)
    block.nodes += successor.nodes
    successor.nodes = []
    for onward in block.terminator.edges:
        onward.source = block
    return True


def _skip_empty_successors(block: Block, uses: UseCounts) -> bool:
    """Redirect a block's edges past the blocks that do nothing but jump."""
    changed = False
    for edge in block.terminator.edges:
        for empty in _empty_chain(edge.target, uses):
            (onward,) = empty.nodes[0].edges
            passed = dict(zip(empty.arguments, edge.operands))
            edge.operands = [passed.get(v, v).resolved() for v in empty.terminator.inputs()]
            for operand in edge.operands:
                uses[operand] = uses.get(operand, 0) + 1
            del empty.incoming[edge]
            edge.target = onward.target
            edge.target.incoming[edge] = None
            if not empty.incoming:
                empty.pop_terminator()
            changed = True
    return changed


def _empty_chain(block: Block, uses: UseCounts) -> list[Block]:
    """Return the chain of blocks, starting at `block`, that contain nothing but a jump.

    Return an empty list if the chain is a cycle.
    """
    chain: dict[Block, None] = {}
    while block.nodes[0].kind is cf.BranchOp and _is_only_user(block, block.arguments, uses):
        if block in chain:
            return []
        chain[block] = None
        block = block.nodes[0].edges[0].target
    return list(chain)


def _fold_identical_successors(block: Block, uses: UseCounts) -> bool:
    """Replace a branch whose edges all lead to one block with an unconditional jump.

    Block arguments that differ between the edges are computed by selects.
    """
    branch = block.terminator
    if branch.kind is cf.BranchOp or len({edge.target for edge in branch.edges}) != 1:
        return False
    first = branch.edges[0]
    choices = [[v.resolved() for v in c] for c in zip(*(edge.operands for edge in branch.edges))]
    differing = [index for index, choice in enumerate(choices) if len(set(choice)) > 1]
    if differing and (branch.kind is not cf.ConditionalBranchOp or len(first.target.incoming) > 2):
        return False
    for index in differing:
        select = Node(arith.SelectOp, branch.op, [*branch.operands, *choices[index]])
        block.nodes.insert(-1, select)
        first.operands[index] = select.add_result(choices[index][0].type)
        uses[first.operands[index]] = 1
    _jump(block, first)
    return True


def _propagate_condition(block: Block, uses: UseCounts) -> bool:
    """Make a branch's condition a constant in each successor that only this branch reaches."""
    branch = block.terminator
    if branch.kind is not cf.ConditionalBranchOp:
        return False
    condition = branch.operands[0].resolved()
    if uses.get(condition, 0) < 2:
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


def _drop_uniform_arguments(block: Block, uses: UseCounts) -> bool:
    """Replace each block argument to which every edge passes the same value with that value."""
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


_PATTERNS = (
    _fold_constant_branch,
    _prune_cases,
    _absorb_successor,
    _skip_empty_successors,
    _fold_identical_successors,
    _propagate_condition,
    _drop_uniform_arguments,
)


def merge_identical_blocks(region: Region, uses: UseCounts) -> bool:
    """Merge blocks that run the same ops and have the same successors. Return whether any did.

    This is how the two arms of an `if` come to share one scratch buffer or one barrier.
    """
    similar: defaultdict[Hashable, list[Block]] = defaultdict(list)
    for block in region[1:]:
        successors = tuple((edge.target, edge.case) for edge in block.terminator.edges)
        similar[successors, len(block.nodes)].append(block)
    identical: defaultdict[Hashable, list[Block]] = defaultdict(list)
    for key, blocks in similar.items():
        for block in blocks:
            if len(blocks) > 1 and _can_merge(block, uses):
                identical[key, _structure(block)].append(block)
    merges = [blocks for blocks in identical.values() if len(blocks) > 1]
    for blocks in merges:
        _merge(blocks)
    return bool(merges)


def _defined_values(block: Block) -> list[Value]:
    return block.arguments + [result for node in block.nodes for result in node.results]


def _can_merge(block: Block, uses: UseCounts) -> bool:
    has_regions = any(node.regions for node in block.nodes)
    return not has_regions and _is_only_user(block, _defined_values(block), uses)


def _structure(block: Block) -> Hashable:
    """Return a key that is equal for blocks that run the same ops in the same way.

    Operands that are defined outside a block are compared only by their types.
    """
    defined = _defined_values(block)
    local = {value: index for index, value in enumerate(defined)}
    nodes = tuple(
        (node.kind, _attributes(node), tuple(local.get(v, v.type) for v in node.inputs()))
        for node in block.nodes
    )
    return len(block.arguments), tuple(value.type for value in defined), nodes


def _attributes(node: Node) -> frozenset[tuple[str, Attribute]]:
    if node.kind in _IGNORES_ATTRIBUTES:
        return frozenset()
    attributes = node.op.attributes | node.op.properties
    return frozenset(item for item in attributes.items() if not item[0].startswith("allocation."))


def _merge(blocks: list[Block]) -> None:
    """Merge identical blocks into the first. Operands that differ become its arguments."""
    leader = blocks[0]
    local = set(_defined_values(leader))
    arguments: dict[tuple[Value, ...], Value] = {}
    users = [[*block.nodes, *block.terminator.edges] for block in blocks]
    for matching in zip(*users):
        for index, choices in enumerate(zip(*(user.operands for user in matching))):
            if choices[0] not in local and len(set(choices)) > 1:
                if choices not in arguments:
                    arguments[choices] = leader.add_argument(choices[0].type)
                matching[0].operands[index] = arguments[choices]
    for node, *merged in zip(*(block.nodes for block in blocks)):
        node.merged = [*node.merged, *(op for other in merged for op in (other.op, *other.merged))]
        node.copies = [*node.copies, *(op for other in merged for op in other.copies)]
    for number, block in enumerate(blocks):
        for edge in block.incoming:
            edge.operands += [choices[number] for choices in arguments]
            edge.target = leader
        leader.incoming |= block.incoming
