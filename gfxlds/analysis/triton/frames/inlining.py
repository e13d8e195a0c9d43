"""The calls that Triton's inliner removes before allocation, and the code that is then dead."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping
from graphlib import TopologicalSorter

from xdsl.dialects import arith
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation

from gfxlds.analysis.ir.call_graph import callee_of, is_private
from gfxlds.analysis.ir.control_flow import ops_in
from gfxlds.analysis.triton.attributes import is_flagged
from gfxlds.analysis.triton.frames.liveness import Timeline
from gfxlds.dialects import tt
from gfxlds.dialects.limits import Limit
from gfxlds.dialects.traits import must_be_kept

_MAX_INLINED_OPS = 2_000
"""The most ops that inlining may add to a function by making several copies of callees.

Without a limit, each level of nested calls could double the code.
"""


class CallGraph:
    """A module's functions that have a body, and their calls. The verifier rules out recursion."""

    def __init__(self, module: ModuleOp) -> None:
        declared: list[Operation] = [op for op in module.ops if isinstance(op, tt.FuncOp)]
        self.ops = {op: ops_in(op) for op in declared if op.regions[0].first_block}
        self.callees: dict[Operation, Operation] = {}
        self.calls: dict[Operation, list[Operation]] = {caller: [] for caller in self.ops}
        for function, ops in self.ops.items():
            for call in [op for op in ops if isinstance(op, tt.CallOp)]:
                callee = callee_of(call)
                if callee in self.ops:
                    self.callees[call] = callee
                    self.calls[function].append(call)
        needs = {op: [self.callees[call] for call in calls] for op, calls in self.calls.items()}
        self.callees_first = list(TopologicalSorter(needs).static_order())

    def calls_to_inline(self, takes_lds: Callable[[Operation], bool]) -> dict[Operation, Operation]:
        """Return the calls to inline, each with its callee.

        Triton inlines all but `noinline` functions. gfxlds records only one LDS offset on each op,
        so it inlines a function that allocates LDS only where that leaves a single copy of the
        function.
        """
        sites = Counter(self.callees.values())
        lds_users: set[Operation] = set()
        sizes: dict[Operation, int] = {}
        depths: Counter[Operation] = Counter()
        chosen: dict[Operation, Operation] = {}
        for function in self.callees_first:
            sizes[function] = len(self.ops[function])
            for call in self.calls[function]:
                callee = self.callees[call]
                if callee in lds_users:
                    lds_users.add(function)
                depth = _nesting(call) + depths[callee]
                if not is_inlinable(callee) or depth > Limit.REGION_DEPTH.maximum:
                    continue
                is_single = sites[callee] == 1 and is_private(callee)
                added = sizes[function] + sizes[callee] - len(self.ops[function])
                is_small = added <= _MAX_INLINED_OPS
                if is_single or (is_small and callee not in lds_users):
                    chosen[call] = callee
                    sizes[function] += sizes[callee]
                    depths[function] = max(depths[function], depth)
            if sites[function] and any(map(takes_lds, self.ops[function])):
                lds_users.add(function)
        return chosen


def is_inlinable(function: Operation) -> bool:
    return not is_flagged(function, "noinline")


def _nesting(op: Operation) -> int:
    """Return the number of regions around an op, counting its function's body."""
    parent = op.parent_op()
    return 1 if parent is None or isinstance(parent, tt.FuncOp) else 1 + _nesting(parent)


def unreachable_ops(
    graph: CallGraph,
    timelines: Mapping[Operation, Timeline],
    inlined: Mapping[Operation, Operation],
) -> list[Operation]:
    """Return the functions that no kernel calls, and the ops in branches that are never taken.

    The terminators of dead blocks are not listed. In a module with no public function, everything
    counts as reachable.
    """
    reached = {function for function in graph.ops if not is_private(function)}
    if not reached:
        return []
    surviving: set[Operation] = set()
    unreachable: list[Operation] = []
    for function in reversed(graph.callees_first):
        if function not in reached:
            unreachable.append(function)
            continue
        if function in timelines:
            surviving.update(timelines[function].surviving_ops)
        for call in graph.calls[function]:
            if call in inlined or call in surviving:
                surviving.add(call)
                reached.add(graph.callees[call])
        unreachable += _ops_in_dead_blocks(graph.ops[function], surviving)
    return unreachable


def _ops_in_dead_blocks(ops: list[Operation], surviving: set[Operation]) -> list[Operation]:
    # Simplification removes an op that has an effect only if nothing leads to its block.
    non_terminators = [op for op in ops if op.next_op is not None]
    dead: set[Block | None] = {
        op.parent
        for op in non_terminators
        if op not in surviving and not op.regions and must_be_kept(op)
    }
    # Constants are moved to the function's entry, so they say nothing about their block.
    dead -= {op.parent for op in ops if op in surviving and not isinstance(op, arith.ConstantOp)}
    return [op for op in non_terminators if op.parent in dead]
