"""Removes unreachable blocks, and the ops and block arguments that no effect depends on."""

from __future__ import annotations

from gfxlds.analysis.triton.cfg.effects import HAS_EFFECTS_OF_BODY
from gfxlds.analysis.triton.cfg.graph import Block, Node, Region, Value

Uses = dict[Value, int]
"""How many operands each live value is."""


def sweep(body: Region) -> tuple[list[Region], Uses]:
    """Sweep a function, bringing its operands up to date. Also gives the regions that are left."""
    marker = _Marker()
    marker.enter(body)
    marker.follow_operands()
    for node in marker.effects:
        node.is_unused = bool(node.results) and not any(r in marker.uses for r in node.results)
    for region in marker.regions:
        for block in region:
            block.nodes = [node for node in block.nodes if node in marker.kept]
        for block in region[1:]:
            live = [i for i, argument in enumerate(block.arguments) if argument in marker.uses]
            block.keep_arguments(live)
    return marker.regions, marker.uses


class _Marker:
    """Starts from effects and terminators, so that values which only feed each other die."""

    def __init__(self) -> None:
        self.regions: list[Region] = []
        self.effects: list[Node] = []
        self.kept: set[Node] = set()
        self.uses: Uses = {}
        self.pending: list[Value] = []

    def enter(self, region: Region) -> None:
        _remove_unreachable(region)
        self.regions.append(region)
        for block in region:
            for node in block.nodes[:-1]:
                if node.has_effect or (node.regions and _has_effect_inside(node)):
                    self.effects.append(node)
                    self.keep(node)
            self.keep(block.nodes[-1])

    def keep(self, node: Node) -> None:
        self.kept.add(node)
        node.operands = [v.resolved() if v.replacement else v for v in node.operands]
        self.pending += node.operands
        for region in node.regions:
            self.enter(region)

    def follow_operands(self) -> None:
        pending, uses, kept = self.pending, self.uses, self.kept
        while pending:
            value = pending.pop()
            if value in uses:
                uses[value] += 1
                continue
            uses[value] = 1
            definer = value.definer
            if isinstance(definer, Block):
                index = definer.arguments.index(value)
                for edge in definer.incoming:
                    edge.operands[index] = edge.operands[index].resolved()
                    pending.append(edge.operands[index])
            elif definer is not None and definer not in kept:
                self.keep(definer)


def _has_effect_inside(node: Node) -> bool:
    return node.name in HAS_EFFECTS_OF_BODY and any(
        inner.has_effect or _has_effect_inside(inner)
        for region in node.regions
        for block in region
        for inner in block.nodes
    )


def _remove_unreachable(region: Region) -> None:
    reached, pending = {region[0]}, [region[0]]
    while pending:
        for edge in pending.pop().nodes[-1].edges:
            if edge.target not in reached:
                reached.add(edge.target)
                pending.append(edge.target)
    for block in region:
        if block not in reached and block.nodes:
            block.unbranch()
    region[:] = [block for block in region if block in reached]
