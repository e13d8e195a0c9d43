"""The code that no launch can reach, and for which Triton therefore emits nothing."""

from __future__ import annotations

from collections.abc import Mapping

from xdsl.ir import Block, Operation

from gfxlds.analysis.ir.calls import is_private
from gfxlds.analysis.triton.cfg.effects import has_effect
from gfxlds.analysis.triton.frames.inlining import CallGraph
from gfxlds.analysis.triton.frames.liveness import Timeline
from gfxlds.dialects import arith


def unreachable_ops(
    graph: CallGraph,
    timelines: Mapping[Operation, Timeline],
    inlined: Mapping[Operation, Operation],
) -> list[Operation]:
    """The functions that no kernel reaches, and the ops of blocks behind a constant condition.

    A block keeps its terminator. In a module with no public function, everything is reachable.
    """
    reached = {function for function in graph.ops if not is_private(function)}
    if not reached:
        return []
    surviving: set[Operation] = set()
    found: list[Operation] = []
    for function in reversed(graph.callees_first):
        if function not in reached:
            found.append(function)
            continue
        if function in timelines:
            surviving.update(timelines[function].surviving_ops)
        for call in graph.calls[function]:
            if call in inlined or call in surviving:
                surviving.add(call)
                reached.add(graph.callees[call])
        found += _in_dead_blocks(graph.ops[function], surviving)
    return found


def _in_dead_blocks(ops: list[Operation], surviving: set[Operation]) -> list[Operation]:
    """Simplification removes an op that has an effect only if nothing leads to its block."""
    bodies = [op for op in ops if op.next_op is not None]
    dead: set[Block | None] = {
        op.parent for op in bodies if op not in surviving and not op.regions and has_effect(op)
    }
    # Constants are moved to the function's entry, so they say nothing about their block.
    dead -= {op.parent for op in ops if op in surviving and not isinstance(op, arith.ConstantOp)}
    return [op for op in bodies if op.parent in dead]
