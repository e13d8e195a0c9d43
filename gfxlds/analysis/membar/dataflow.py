"""The core of Triton's MembarAnalysis: a dataflow of accesses since the last barrier.

The analysis runs forwards and never removes a barrier that it has placed. So the result depends on
the order in which blocks are visited, which is first in, first out.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from itertools import chain, islice

from msgspec import Struct, field
from xdsl.ir import Operation
from xdsl.traits import NoMemoryEffect

from gfxlds.analysis.ir.call_graph import callee_of
from gfxlds.analysis.ir.control_flow import back_edges
from gfxlds.analysis.ir.decisions import offsets_of, recorded_size_bytes
from gfxlds.analysis.kernel import LdsKernel
from gfxlds.analysis.membar.barriers import (
    Barrier,
    Barriers,
    Hazard,
    builtin_barriers,
)
from gfxlds.analysis.membar.slices import (
    AllocationSlice,
    SliceFinder,
    hazard_between,
    scratch_slices,
)
from gfxlds.analysis.triton.cfg.graph import MARKERS, Block, MarkerBefore, Node, Region
from gfxlds.dialects import tt, ttg
from gfxlds.dialects.effects import Mechanism, effects_of, mechanism_of
from gfxlds.dialects.traits import PureIfMarked, is_a
from gfxlds.layout.footprint import Footprint
from gfxlds.target.releases import Release


class BlockInfo(Struct):
    """The reads and writes that no barrier has yet followed, at one point of a function."""

    reads: list[AllocationSlice] = field(default_factory=list[AllocationSlice])
    writes: list[AllocationSlice] = field(default_factory=list[AllocationSlice])
    exposed: list[AllocationSlice] = field(default_factory=list[AllocationSlice])
    """The accesses that the function may make before its first barrier.

    At each call, they are checked for hazards with the caller's pending accesses.
    """
    is_synced: bool = False
    """Whether every path from the function's entry has a barrier."""

    @property
    def _lists(self) -> tuple[list[AllocationSlice], ...]:
        return self.reads, self.writes, self.exposed

    def copy(self) -> BlockInfo:
        """Return a copy without repeated accesses."""
        reads, writes, exposed = (list(dict.fromkeys(accesses)) for accesses in self._lists)
        return BlockInfo(reads, writes, exposed, self.is_synced)

    def join(self, other: BlockInfo) -> BlockInfo:
        """Return the merge of two states, for a point that control may reach from either."""
        reads, writes, exposed = (a + b for a, b in zip(self._lists, other._lists))
        return BlockInfo(reads, writes, exposed, self.is_synced and other.is_synced).copy()

    def carried(self) -> BlockInfo:
        """Return these pending LDS accesses as the next iteration of a loop sees them.

        Their ring slots and subslices become unknown.
        """
        reads, writes, exposed = ([a.carried() for a in accesses] for accesses in self._lists)
        return BlockInfo(reads, writes, exposed, self.is_synced).copy()

    def has_same_accesses(self, other: BlockInfo) -> bool:
        pairs = zip(self._lists, other._lists)
        return self.is_synced == other.is_synced and all(set(a) == set(b) for a, b in pairs)

    def sync(self) -> None:
        """Pass a barrier, which ends all pending accesses."""
        self.reads, self.writes, self.is_synced = [], [], True

    def add(self, accesses: Iterable[AllocationSlice], is_exposed: bool = True) -> None:
        for access in accesses:
            (self.writes if access.writes else self.reads).append(access)
            if is_exposed and not self.is_synced:
                self.exposed.append(access)

    def hazard_with(self, accesses: Iterable[AllocationSlice], release: Release) -> Hazard | None:
        """Return a hazard between a pending access and a new one, preferring the latest write."""
        for access in accesses:
            reads = reversed(self.reads) if access.writes else ()
            for earlier in chain(reversed(self.writes), reads):
                if hazard := hazard_between(earlier, access, release):
                    return hazard
        return None


class FunctionMembar:
    """The analysis that predicts where Triton inserts barriers in one function.

    `summaries` has, for each callee, the LDS accesses that no barrier has followed when it returns.
    """

    def __init__(
        self,
        kernel: LdsKernel,
        barriers: Barriers,
        stage_waits: set[Operation],
        summaries: Mapping[Operation, BlockInfo],
    ) -> None:
        self._kernel, self._barriers = kernel, barriers
        self._stage_waits, self._summaries = stage_waits, summaries
        self._release = kernel.target.triton
        self._finder = SliceFinder(kernel.target)
        self._accesses: dict[Node, list[AllocationSlice]] = {}
        self._callees: dict[Node, BlockInfo] = {}
        self._added: dict[Node, Barrier] = {}
        self._existing: dict[Node, Sequence[Barrier]] = {}

    def summarize(self, body: Region) -> BlockInfo:
        """Place the barriers of the function, and return its state when it returns."""
        return self.solve(body, BlockInfo(), is_nested=False).carried()

    def solve(self, region: Region, start: BlockInfo, is_nested: bool = True) -> BlockInfo:
        """Place the barriers of a region, and return the state at its exits.

        In a nested region, Triton treats every edge as a back edge.
        """
        inputs, outputs = {region[0]: start}, dict[Block, BlockInfo]()
        backward = set(back_edges(region[0], Block.successors))
        queue = deque(region[:1])
        while queue:
            block = queue.popleft()
            info = inputs[block].copy()
            self._visit_block(block, info)
            if block in outputs and self._is_unchanged(outputs[block], info):
                continue
            outputs[block] = info
            for target in block.successors():
                arriving = inputs[target].join(info) if target in inputs else info
                is_carried = is_nested or (block, target) in backward
                inputs[target] = arriving.carried() if is_carried else arriving
                queue.append(target)
        exits = [info for block, info in outputs.items() if not block.terminator.edges]
        return reduce(BlockInfo.join, exits) if exits else BlockInfo()

    def record(self) -> None:
        """Add the barriers found in this function to the kernel's `Barriers`."""
        barriers = self._barriers
        barriers.all.extend(chain.from_iterable(self._existing.values()))
        for node, barrier in self._added.items():
            barriers.all.append(barrier)
            side = barriers.after if barrier.cause == "wait" else barriers.before
            # Ops that Triton merges share one barrier, but in the user's IR each needs its own.
            for op in (node.op, *node.merged):
                side[op][:] = [barrier]

    def _is_unchanged(self, old: BlockInfo, new: BlockInfo) -> bool:
        return new.has_same_accesses(old)

    def _visit_block(self, block: Block, info: BlockInfo) -> None:
        nodes = [node for node in block.nodes if node.op not in self._barriers.removed]
        for index, node in enumerate(nodes):
            if node.kind in MARKERS:
                self._existing[node] = self._barriers_at(node)
                if any(barrier.drains for barrier in self._existing[node]):
                    info.sync()
            elif not (node.has_effect or effects_of(type(node.op))) or node.is_synthetic:
                continue
            elif isinstance(node.op, ttg.WaitOp):
                if self._needs_barrier(node.op, islice(nodes, index + 1, None)):
                    self._added.setdefault(node, Barrier(node.op, "wait", node.op))
                    info.sync()
            elif node.kind is tt.CallOp:
                self._visit_call(node, info)
            else:
                self._visit_access(node, info)

    def _barriers_at(self, marker: Node) -> Sequence[Barrier]:
        side = self._barriers.before if marker.kind is MarkerBefore else self._barriers.after
        return side.get(marker.op, ())

    def _needs_barrier(self, wait: Operation, following: Iterable[Node]) -> bool:
        return wait in self._stage_waits or not self._syncs_before_access(following)

    def _syncs_before_access(self, nodes: Iterable[Node]) -> bool:
        """Return whether `nodes` reach a wait or a barrier before any op that touches memory."""
        for node in nodes:
            op = node.op
            if node.kind in MARKERS:
                if boundary := self._barriers_at(node):
                    return boundary[0].drains and boundary[0].site is boundary[0].op
            elif not node.is_synthetic:
                builtin = builtin_barriers(self._kernel, op)
                if builtin.before or isinstance(
                    op, ttg.WaitOp | ttg.WarpYieldOp | ttg.WarpReturnOp
                ):
                    return True
                if builtin.inside or builtin.after or not is_pure(node):
                    return builtin.after and not builtin.inside
        return False

    def _visit_access(self, node: Node, info: BlockInfo) -> None:
        builtin = builtin_barriers(self._kernel, node.op)
        self._existing[node] = builtin.barriers
        accesses = self._accesses_of(node)
        if builtin.before:
            info.sync()
        self._sync_on_hazard(node, accesses, info)
        info.add(accesses)
        if builtin.inside:
            info.sync()
            info.add(accesses[-1:])
        if builtin.after:
            info.sync()
        if node.kind is ttg.WarpSpecializeOp:
            self.solve(node.regions[0], BlockInfo(is_synced=True))
            self._solve_partitions(node)
            info.sync()

    def _accesses_of(self, node: Node) -> list[AllocationSlice]:
        if node not in self._accesses:
            events = [event for event in self._kernel.events_of(node.op) if event.memdesc]
            if mechanism_of(node.op) is Mechanism.TDM and not self._release.sees_tdm_signals:
                events = [event for event in events if event.mechanism is Mechanism.TDM]
            explicit = [self._finder.slice_of(node, event) for event in events]
            self._accesses[node] = explicit + scratch_slices(node.op)
        return self._accesses[node]

    def _sync_on_hazard(
        self, node: Node, accesses: Sequence[AllocationSlice], info: BlockInfo
    ) -> None:
        if node not in self._added and (hazard := info.hazard_with(accesses, self._release)):
            self._added[node] = Barrier(node.op, "hazard", node.op, hazard=hazard)
        if node in self._added:
            info.sync()

    def _solve_partitions(self, specialize: Node) -> None:
        _, (holder,) = specialize.regions
        partitions = holder.terminator
        for region in partitions.regions:
            self._finder.captured.update(zip(region[0].arguments, partitions.operands))
            self.solve(region, BlockInfo(is_synced=True))

    def _visit_call(self, node: Node, info: BlockInfo) -> None:
        summary = self._summaries.get(callee_of(node.op))
        if summary is None:
            return
        if node not in self._callees:
            self._callees[node] = in_caller(summary, sum(offsets_of(node.op)))
        callee = self._callees[node]
        self._sync_on_hazard(node, callee.exposed, info)
        if not info.is_synced:
            info.exposed += callee.exposed
        if callee.is_synced:
            info.sync()
        info.add(callee.reads + callee.writes, is_exposed=False)


def is_pure(node: Node) -> bool:
    return not node.has_effect and (is_a(node.op, NoMemoryEffect) or is_a(node.op, PureIfMarked))


def in_caller(summary: BlockInfo, frame_offset: int) -> BlockInfo:
    """Return a callee's accesses with their addresses shifted into the caller's LDS.

    `frame_offset` is where the callee's buffers start within the caller's.
    """

    def moved(access: AllocationSlice) -> AllocationSlice:
        old = new = access.footprint
        if access.allocations or recorded_size_bytes(access.op):
            span = old.start + frame_offset, old.end + frame_offset
            new = Footprint(*span, lambda: [old.by_warp[0] << frame_offset])
        return access._replace(footprint=new, is_carried=False)

    lists = summary.reads, summary.writes, summary.exposed
    reads, writes, exposed = (list(map(moved, accesses)) for accesses in lists)
    return BlockInfo(reads, writes, exposed, summary.is_synced)
