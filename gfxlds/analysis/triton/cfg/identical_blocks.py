"""Merges blocks that do the same to different values and go on to the same place.

The two arms of an `if` that each convert a layout so come to share one scratch buffer.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable

from xdsl.ir import Attribute

from gfxlds.analysis.triton.cfg.branches import is_self_contained, operands_of
from gfxlds.analysis.triton.cfg.dead_code import Uses
from gfxlds.analysis.triton.cfg.graph import Block, Node, Region, Value

_MADE_UP = ("cf.br", "cf.cond_br", "cf.switch", "arith.select", "loop.")
"""Their attributes do not matter, and their `op` may be one that they were lowered from."""


def merge_identical_blocks(region: Region, uses: Uses) -> bool:
    """Whether anything changed. Each set of identical blocks merges into its first block."""
    alike: defaultdict[Hashable, list[Block]] = defaultdict(list)
    for block in region[1:]:
        successors = tuple((edge.target, edge.case) for edge in block.nodes[-1].edges)
        alike[successors, len(block.nodes)].append(block)
    same: defaultdict[Hashable, list[Block]] = defaultdict(list)
    for key, blocks in alike.items():
        for block in blocks if len(blocks) > 1 else ():
            if _can_merge(block, uses):
                same[key, _shape(block)].append(block)
    merges = [blocks for blocks in same.values() if len(blocks) > 1]
    for blocks in merges:
        _merge(blocks)
    return bool(merges)


def _defined(block: Block) -> list[Value]:
    return block.arguments + [result for node in block.nodes for result in node.results]


def _can_merge(block: Block, uses: Uses) -> bool:
    has_regions = any(node.regions for node in block.nodes)
    return not has_regions and is_self_contained(block, _defined(block), uses)


def _shape(block: Block) -> Hashable:
    """All that there is to a block, but for which outside values it uses."""
    defined = _defined(block)
    local = {value: index for index, value in enumerate(defined)}
    nodes = tuple(
        (node.name, _attributes(node), tuple(local.get(v, v.type) for v in operands_of(node)))
        for node in block.nodes
    )
    return len(block.arguments), tuple(value.type for value in defined), nodes


def _attributes(node: Node) -> frozenset[tuple[str, Attribute]]:
    if node.name.startswith(_MADE_UP):
        return frozenset()
    given = node.op.attributes | node.op.properties
    return frozenset(item for item in given.items() if not item[0].startswith("allocation."))


def _merge(blocks: list[Block]) -> None:
    """Operands that differ become arguments of the first block, which takes the others' edges."""
    leader = blocks[0]
    local = set(_defined(leader))
    arguments: dict[tuple[Value, ...], Value] = {}
    users = [[*block.nodes, *block.nodes[-1].edges] for block in blocks]
    for like in zip(*users):
        for index, choices in enumerate(zip(*(user.operands for user in like))):
            if choices[0] not in local and len(set(choices)) > 1:
                if choices not in arguments:
                    arguments[choices] = leader.add_argument(choices[0].type)
                like[0].operands[index] = arguments[choices]
    for node, *merged in zip(*(block.nodes for block in blocks)):
        node.merged = [*node.merged, *(op for other in merged for op in (other.op, *other.merged))]
        node.copies = [*node.copies, *(op for other in merged for op in other.copies)]
    for number, block in enumerate(blocks):
        for edge in block.incoming:
            edge.operands += [choices[number] for choices in arguments]
            edge.target = leader
        leader.incoming |= block.incoming
