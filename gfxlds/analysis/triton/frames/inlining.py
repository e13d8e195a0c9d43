"""A module's call graph, and which of its calls are inlined before allocation."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from graphlib import TopologicalSorter

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from gfxlds.analysis.ir.calls import callee_of, is_private
from gfxlds.analysis.ir.traversal import ops_in
from gfxlds.analysis.triton.cfg.effects import is_flagged
from gfxlds.dialects import tt
from gfxlds.dialects.limits import Limit

_MAX_INLINED_OPS = 2_000
"""What repeated calls may add to a function: each level of them can double the code."""


class CallGraph:
    """The functions that have a body, and who calls whom. The verifier has ruled out recursion."""

    def __init__(self, module: ModuleOp) -> None:
        declared: list[Operation] = [op for op in module.ops if isinstance(op, tt.FuncOp)]
        self.ops = {each: ops_in(each) for each in declared if each.regions[0].first_block}
        self.callees: dict[Operation, Operation] = {}
        self.calls: dict[Operation, list[Operation]] = {each: [] for each in self.ops}
        for function, ops in self.ops.items():
            for call in [op for op in ops if isinstance(op, tt.CallOp)]:
                callee = callee_of(call)
                if callee in self.ops:
                    self.callees[call] = callee
                    self.calls[function].append(call)
        needs = {each: [self.callees[call] for call in calls] for each, calls in self.calls.items()}
        self.callees_first = list(TopologicalSorter(needs).static_order())

    def inlined(self, takes_lds: Callable[[Operation], bool]) -> dict[Operation, Operation]:
        """The calls to be inlined, with their callees.

        Triton inlines all but `noinline` functions. An op can carry only one offset, so a function
        that takes LDS is inlined here only where that leaves a single copy of it.
        """
        sites = Counter(self.callees.values())
        holders: set[Operation] = set()
        sizes: dict[Operation, int] = {}
        depths: Counter[Operation] = Counter()
        chosen: dict[Operation, Operation] = {}
        for function in self.callees_first:
            sizes[function] = len(self.ops[function])
            for call in self.calls[function]:
                callee = self.callees[call]
                if callee in holders:
                    holders.add(function)
                depth = _nesting(call) + depths[callee]
                if not is_inlinable(callee) or depth > Limit.REGION_DEPTH.most:
                    continue
                is_single = sites[callee] == 1 and is_private(callee)
                added = sizes[function] + sizes[callee] - len(self.ops[function])
                is_small = added <= _MAX_INLINED_OPS
                if is_single or (is_small and callee not in holders):
                    chosen[call] = callee
                    sizes[function] += sizes[callee]
                    depths[function] = max(depths[function], depth)
            if sites[function] and any(map(takes_lds, self.ops[function])):
                holders.add(function)
        return chosen


def is_inlinable(function: Operation) -> bool:
    return not is_flagged(function, "noinline")


def _nesting(op: Operation) -> int:
    """How many regions of its function an op is in."""
    parent = op.parent_op()
    return 1 if parent is None or isinstance(parent, tt.FuncOp) else 1 + _nesting(parent)
