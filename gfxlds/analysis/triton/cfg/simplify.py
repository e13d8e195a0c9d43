"""MLIR's canonicalizer, as far as it can change a lifetime or a barrier.

It removes dead code, folds the ops that can decide a branch or remove a buffer, and applies the
patterns of `branches`, until nothing changes.
"""

from __future__ import annotations

from collections.abc import Callable

from xdsl.dialects import arith
from xdsl.ir import Operation
from xdsl.traits import RecursiveMemoryEffect

from gfxlds.analysis.ir import integers
from gfxlds.analysis.triton.cfg.branches import merge_identical_blocks, simplify_branches
from gfxlds.analysis.triton.cfg.graph import Block, Node, Region, UseCounts, Value, reachable
from gfxlds.dialects import ttg
from gfxlds.dialects.traits import is_a
from gfxlds.dialects.types import MemDescType

# Real kernels settle in one to three rounds. Triton gives up too, and stopping early is safe.
_MAX_ROUNDS = 40

_IDENTITY: dict[type[Operation], int] = {
    arith.AddiOp: 0,
    arith.MuliOp: 1,
    arith.AndIOp: -1,
    arith.OrIOp: 0,
    arith.XOrIOp: 0,
}
_ABSORBING: dict[type[Operation], int] = {arith.MuliOp: 0, arith.AndIOp: 0, arith.OrIOp: -1}


def simplify(body: Region) -> None:
    """Canonicalize a function's graph in place."""
    regions, uses = _remove_dead_code(body)
    for _ in range(_MAX_ROUNDS):
        branching = [region for region in regions if len(region) > 1]
        changed = (
            sum(map(_fold_region, regions))
            or sum(simplify_branches(region, uses) for region in branching)
            or sum(merge_identical_blocks(region, uses) for region in branching)
        )
        if not changed:
            return
        regions, uses = _remove_dead_code(body)


def _remove_dead_code(body: Region) -> tuple[list[Region], UseCounts]:
    """Remove unreachable blocks, dead ops (nodes) and unused block arguments.

    Return the regions that remain, and the number of uses of each live value.
    """
    live = _LiveCode()
    live.enter(body)
    live.follow_operands()
    for node in live.effects:
        node.is_unused = bool(node.results) and not any(r in live.uses for r in node.results)
    for region in live.regions:
        for block in region:
            block.nodes = [node for node in block.nodes if node in live.kept]
        for block in region[1:]:
            used = [i for i, argument in enumerate(block.arguments) if argument in live.uses]
            block.keep_arguments(used)
    return live.regions, live.uses


class _LiveCode:
    """Marks the nodes and values that a side effect or a terminator depends on.

    Values that only feed each other stay unmarked. It also updates each operand that folding has
    replaced.
    """

    def __init__(self) -> None:
        self.regions: list[Region] = []
        self.effects: list[Node] = []
        self.kept: set[Node] = set()
        self.uses: UseCounts = {}
        self.pending: list[Value] = []

    def enter(self, region: Region) -> None:
        _remove_unreachable(region)
        self.regions.append(region)
        for block in region:
            for node in block.nodes[:-1]:
                if node.has_effect or (node.regions and _has_effect_inside(node)):
                    self.effects.append(node)
                    self.keep(node)
            self.keep(block.terminator)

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
    return is_a(node.op, RecursiveMemoryEffect) and any(
        inner.has_effect or _has_effect_inside(inner)
        for region in node.regions
        for block in region
        for inner in block.nodes
    )


def _remove_unreachable(region: Region) -> None:
    reached = set(reachable(region[:1], Block.successors))
    for block in region:
        if block not in reached and block.nodes:
            block.pop_terminator()
    region[:] = [block for block in region if block in reached]


def _fold_region(region: Region) -> bool:
    """Fold every node that can be folded, and return whether there was one."""
    changed = False
    for block in region:
        for node in block.nodes:
            folder = _FOLDERS.get(node.kind)
            if folder is None or node.results[0].replacement is not None:
                continue
            result, simpler = node.results[0], folder(node, node.inputs())
            if isinstance(simpler, int):
                bits = integers.width(result.type)
                simpler = Value(result.type, constant=integers.unsigned(simpler, bits))
            if simpler is not None and simpler is not result:
                result.replacement = simpler
                changed = True
    return changed


def _fold_arithmetic(node: Node, operands: list[Value]) -> Value | int | None:
    constants = [operand.constant for operand in operands if operand.constant is not None]
    if len(constants) == len(operands):
        return integers.evaluate(node.op, constants)
    if len(operands) == 1:
        return None
    left, right = operands
    if constants:
        unknown, known = (left, right) if left.constant is None else (right, left)
        if known.signed_constant == _IDENTITY.get(node.kind):
            return unknown
        return known if known.signed_constant == _ABSORBING.get(node.kind) else None
    if left is not right:
        return None
    if node.kind in (arith.SubiOp, arith.XOrIOp, arith.CmpiOp):  # x op x is the same for every x
        return integers.evaluate(node.op, (0, 0))
    return left if node.kind in (arith.AndIOp, arith.OrIOp) else None


def _fold_select(_: Node, operands: list[Value]) -> Value | None:
    condition, if_true, if_false = operands
    if condition.constant is not None:
        return if_true if condition.constant else if_false
    if if_true.constant is not None and if_true.constant == if_false.constant:
        return if_true
    if (if_true.constant, if_false.constant) == (1, 0) and if_true.type == condition.type:
        return condition
    return if_true if if_true is if_false else None


def _fold_copy_of_buffer(node: Node, operands: list[Value]) -> Value | None:
    """Fold `local_alloc(local_load(x))` to the allocation `x`, and return `x` or None.

    Both buffers must be immutable and have the same type.
    """
    load = operands[0].defined_by(ttg.LocalLoadOp) if operands else None
    if load is None:
        return None
    source, type = load.operands[0].resolved(), node.results[0].type
    original = source.defined_by(ttg.LocalAllocOp)
    if original is None or not isinstance(type, MemDescType) or type.mutable or source.type != type:
        return None
    original.copies = (*original.copies, node.op)
    return source


_FOLDERS: dict[type[Operation], Callable[[Node, list[Value]], Value | int | None]] = {
    **dict.fromkeys(integers.INTEGER_OPS, _fold_arithmetic),
    arith.SelectOp: _fold_select,
    ttg.LocalAllocOp: _fold_copy_of_buffer,
}
"""For each op class, a function that returns a simpler value or a constant for its result."""
