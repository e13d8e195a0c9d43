"""The barrier analysis of the releases that do not know where an op has barriers of its own.

It assumes one in each op that has scratch. It knows of none in a callee, or at the ends of a
`warp_specialize`'s default region.
"""

from __future__ import annotations

from collections.abc import Iterable

from xdsl.ir import Operation

from gfxlds.analysis.ir.call_graph import callee_of
from gfxlds.analysis.ir.decisions import offsets_of
from gfxlds.analysis.membar.barriers import builtin_barriers, drains
from gfxlds.analysis.membar.dataflow import BlockInfo, FunctionMembar, in_caller, is_pure
from gfxlds.analysis.membar.slices import scratch_slices
from gfxlds.analysis.triton.cfg.graph import MARKERS, Node, Region
from gfxlds.dialects import amdg, ttg


class CoarseMembar(FunctionMembar):
    """Predicts the barriers of one function, for a release without `knows_inner_barriers`."""

    def summarize(self, body: Region) -> BlockInfo:
        # Starting as if after a barrier keeps every access from being exposed to the callers.
        return self.solve(body, BlockInfo(is_synced=True), is_nested=False)

    def _is_unchanged(self, old: BlockInfo, new: BlockInfo) -> bool:
        return new.carried().has_same_accesses(old.carried())

    def _needs_barrier(self, wait: Operation, following: Iterable[Node]) -> bool:
        if isinstance(wait, amdg.AsyncTDMWaitOp) and not self._release.barrier_after_tdm_wait:
            return False
        return super()._needs_barrier(wait, following)

    def _syncs_before_access(self, nodes: Iterable[Node]) -> bool:
        looks_ahead = self._release.defers_wait_barriers
        for node in nodes:
            op = node.op
            if node.kind in MARKERS:
                if boundary := self._barriers_at(node):
                    return boundary[0].drains and boundary[0].site is boundary[0].op
            elif drains(op) or (looks_ahead and isinstance(op, ttg.WaitOp)):
                return True
            elif not (looks_ahead and (node.is_synthetic or is_pure(node))):
                return False
        return False

    def _visit_access(self, node: Node, info: BlockInfo) -> None:
        op = node.op
        builtin = builtin_barriers(self._kernel, op)
        self._existing[node] = builtin.barriers
        if drains(op):
            info.sync()
        accesses = self._accesses_of(node)
        self._sync_on_hazard(node, accesses, info)
        stays_in_warps = isinstance(op, ttg.ConvertLayoutOp) and not builtin.inside
        if scratch_slices(op) and not stays_in_warps:
            info.sync()
        info.add(accesses)
        if node.kind is ttg.WarpSpecializeOp:
            after = self.solve(node.regions[0], info.copy(), is_nested=False)
            self._solve_partitions(node)
            info.reads, info.writes = after.reads, after.writes

    def _visit_call(self, node: Node, info: BlockInfo) -> None:
        summary = self._summaries.get(callee_of(node.op))
        if summary is None:
            return
        if node not in self._accesses:
            offset = sum(offsets_of(node.op)) if self._release.shifts_callee_accesses else 0
            callee = in_caller(summary, offset)
            pending = callee.reads + callee.writes
            self._accesses[node] = [access._replace(is_callees=True) for access in pending]
        self._sync_on_hazard(node, self._accesses[node], info)
        info.add(self._accesses[node])
