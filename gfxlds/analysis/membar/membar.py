"""Triton's barrier analysis: a forward dataflow of the accesses since the last barrier.

A barrier, once placed, stays. So the result depends on the order in which blocks are visited,
which is first in, first out.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import chain

from xdsl.ir import Operation
from xdsl.traits import Pure

from gfxlds.analysis.ir import offsets
from gfxlds.analysis.ir.calls import callee_of
from gfxlds.analysis.ir.warp_roles import is_pipelined_loop, is_stage
from gfxlds.analysis.kernel import LdsKernel
from gfxlds.analysis.membar.own import meets_halfway, own_barriers
from gfxlds.analysis.membar.pipelines import place_pipeline_barriers
from gfxlds.analysis.membar.records import Barrier, Barriers, Hazard
from gfxlds.analysis.membar.uses import Use, UseFinder, hazard_between, is_wait, scratch_use
from gfxlds.analysis.triton.cfg.graph import AFTER, BEFORE, Block, Edge, Node, Region
from gfxlds.dialects import tt, ttg
from gfxlds.dialects.effects import effects_of
from gfxlds.layout.footprint import Footprint


@dataclass(frozen=True, slots=True)
class _State:
    pending: tuple[Use, ...] = ()
    exposed: tuple[Use, ...] = ()
    """Those that no barrier separates from the function's entry, which a caller must check."""
    has_met: bool = False
    """Whether every path from the entry has a barrier."""

    def joined(self, other: _State) -> _State:
        pending, exposed = self.pending + other.pending, self.exposed + other.exposed
        return _State(_distinct(pending), _distinct(exposed), self.has_met and other.has_met)

    def carried(self) -> _State:
        pending, exposed = (_distinct(map(Use.carried, x)) for x in (self.pending, self.exposed))
        return _State(pending, exposed, self.has_met)

    def is_like(self, other: _State) -> bool:
        return (self.has_met, {*self.pending}, {*self.exposed}) == (
            other.has_met, {*other.pending}, {*other.exposed}
        )  # fmt: skip


class _Flow:
    """The state on its way through one block."""

    def __init__(self, state: _State) -> None:
        self.reads = [use for use in state.pending if not use.writes]
        self.writes = [use for use in state.pending if use.writes]
        self.exposed, self.has_met = list(state.exposed), state.has_met

    def meet(self) -> None:
        self.reads, self.writes, self.has_met = [], [], True

    def add(self, uses: Iterable[Use], is_exposed: bool = True) -> None:
        for use in uses:
            (self.writes if use.writes else self.reads).append(use)
            if is_exposed and not self.has_met:
                self.exposed.append(use)

    def hazard(self, uses: Iterable[Use]) -> Hazard | None:
        """With the latest access that has one."""
        for use in uses:
            for earlier in chain(reversed(self.writes), reversed(self.reads) if use.writes else ()):
                if found := hazard_between(earlier, use):
                    return found
        return None

    @property
    def state(self) -> _State:
        return _State(_distinct(self.reads + self.writes), _distinct(self.exposed), self.has_met)


def place_barriers(kernel: LdsKernel) -> Barriers:
    """Allocation must have run."""
    barriers, summaries = Barriers(), dict[Operation, _State]()
    marked = [op for op in kernel.ops if op.regions and (is_stage(op) or is_pipelined_loop(op))]
    stage_waits = place_pipeline_barriers(marked, barriers)
    analyses: list[_Membar] = []
    for frame in kernel.buffers.frames:
        if offsets.is_unreachable(frame.function):
            continue
        analyses.append(membar := _Membar(kernel, barriers, stage_waits, summaries))
        summaries[frame.function] = membar.solve(frame.body, _State(), is_nested=False).carried()
    for membar in analyses:
        membar.record()
    # These appear only as the dots are lowered, so the analysis does not see them.
    halfway = filter(meets_halfway, kernel.ops)
    barriers.every.extend(Barrier(op, "ping-pong", op, drains=False) for op in halfway)
    if not kernel.executes_barriers:
        barriers.every.clear()
    return barriers


class _Membar:
    """For one function."""

    def __init__(
        self,
        kernel: LdsKernel,
        barriers: Barriers,
        stage_waits: set[Operation],
        summaries: Mapping[Operation, _State],
    ) -> None:
        self._kernel, self._barriers = kernel, barriers
        self._stage_waits, self._summaries = stage_waits, summaries
        self._finder = UseFinder(kernel.target)
        self._uses: dict[Node, list[Use]] = {}
        self._added: dict[Node, Barrier] = {}
        self._own: dict[Node, Sequence[Barrier]] = {}

    def solve(self, region: Region, start: _State, is_nested: bool = True) -> _State:
        """The state where the region is left. In a nested one, every edge forgets the slots."""
        inputs, outputs = {region[0]: start}, dict[Block, _State]()
        back_edges, queue = _back_edges(region), deque(region[:1])
        while queue:
            block = queue.popleft()
            state = self._through(block, inputs[block])
            if block in outputs and state.is_like(outputs[block]):
                continue
            outputs[block] = state
            for edge in block.nodes[-1].edges:
                target = edge.target
                arriving = inputs[target].joined(state) if target in inputs else state
                inputs[target] = arriving.carried() if is_nested or edge in back_edges else arriving
                queue.append(target)
        exits = [state for block, state in outputs.items() if not block.nodes[-1].edges]
        return reduce(_State.joined, exits) if exits else _State()

    def record(self) -> None:
        """Ops that Triton merges share one barrier, which each of them needs here."""
        barriers = self._barriers
        barriers.every.extend(each for own in self._own.values() for each in own)
        for node, barrier in self._added.items():
            barriers.every.append(barrier)
            for op in (node.op, *node.merged):
                beside = (barriers.after if barrier.cause == "wait" else barriers.before)[op]
                beside[:] = [barrier]

    def _through(self, block: Block, state: _State) -> _State:
        flow = _Flow(state)
        nodes = [node for node in block.nodes if node.op not in self._barriers.removed]
        for index, node in enumerate(nodes):
            if node.name in (BEFORE, AFTER):
                self._pass(node, self._boundary(node), flow)
            elif not (node.has_effect or effects_of(type(node.op))) or node.name != node.op.name:
                continue
            elif is_wait(node.op):
                if node.op in self._stage_waits or not self._meets_soon(nodes, index + 1):
                    self._added.setdefault(node, Barrier(node.op, "wait", node.op))
                    flow.meet()
            elif isinstance(node.op, tt.CallOp):
                self._call(node, flow)
            else:
                self._access(node, flow)
        return flow.state

    def _boundary(self, marker: Node) -> Sequence[Barrier]:
        side = self._barriers.before if marker.name == BEFORE else self._barriers.after
        return side.get(marker.op, ())

    def _pass(self, node: Node, barriers: Sequence[Barrier], flow: _Flow) -> None:
        self._own[node] = barriers
        if any(barrier.drains for barrier in barriers):
            flow.meet()

    def _meets_soon(self, nodes: Sequence[Node], start: int) -> bool:
        """Whether another wait or a barrier comes before anything that touches memory."""
        for node in map(nodes.__getitem__, range(start, len(nodes))):
            op = node.op
            if node.name in (BEFORE, AFTER):
                if boundary := self._boundary(node):
                    return boundary[0].drains and boundary[0].site is boundary[0].op
            elif node.name == op.name:
                own = own_barriers(self._kernel, op)
                if is_wait(op) or own.leads or isinstance(op, ttg.WarpYieldOp | ttg.WarpReturnOp):
                    return True
                if own.inside or own.trails or not _is_free_of_effects(node):
                    return own.trails and not own.inside
        return False

    def _access(self, node: Node, flow: _Flow) -> None:
        op, own = node.op, own_barriers(self._kernel, node.op)
        if node not in self._uses:
            events = (each for each in self._kernel.events_of(op) if each.memdesc)
            uses = self._uses[node] = [self._finder.of_event(node, each) for each in events]
            uses += [scratch_use(op, True), scratch_use(op, False)] * _has_scratch(op)
            self._own[node] = own.counted
        uses = self._uses[node]
        if own.leads:
            flow.meet()
        self._guard(node, uses, flow)
        flow.add(uses)
        if own.inside:
            flow.meet()
            flow.add(uses[-1:])
        if own.trails:
            flow.meet()
        if isinstance(op, ttg.WarpSpecializeOp):
            self._fork(node, flow)

    def _guard(self, node: Node, uses: Sequence[Use], flow: _Flow) -> None:
        if node not in self._added and (hazard := flow.hazard(uses)):
            self._added[node] = Barrier(node.op, "hazard", node.op, hazard=hazard)
        if node in self._added:
            flow.meet()

    def _fork(self, node: Node, flow: _Flow) -> None:
        default, (holder,) = node.regions
        self.solve(default, _State(has_met=True))
        partitions = holder.nodes[-1]
        for region in partitions.regions:
            self._finder.captured.update(zip(region[0].arguments, partitions.operands))
            self.solve(region, _State(has_met=True))
        flow.meet()

    def _call(self, node: Node, flow: _Flow) -> None:
        if (summary := self._summaries.get(callee_of(node.op))) is None:
            return
        if node not in self._uses:
            start = sum(offsets.offsets_of(node.op))
            self._uses[node] = [_shifted(use, start) for use in summary.exposed + summary.pending]
        exposed, pending = (
            self._uses[node][: len(summary.exposed)],
            self._uses[node][len(summary.exposed) :],
        )
        self._guard(node, exposed, flow)
        if not flow.has_met:
            flow.exposed += exposed
        if summary.has_met:
            flow.meet()
        flow.add(pending, is_exposed=False)


def _shifted(use: Use, start_bytes: int) -> Use:
    """From a callee's frame into its caller's."""
    old = use.footprint
    if use.allocations or offsets.recorded_size_bytes(use.op):
        span = old.start + start_bytes, old.end + start_bytes
        use = use._replace(footprint=Footprint(*span, lambda: [old.by_warp[0] << start_bytes]))
    return use._replace(is_carried=False)


def _has_scratch(op: Operation) -> bool:
    return offsets.recorded_size_bytes(op) > 0 and not isinstance(op, ttg.LocalAllocOp)


def _is_free_of_effects(node: Node) -> bool:
    return not node.has_effect and (node.op.has_trait(Pure) or "pure" in node.op.properties)


def _distinct(uses: Iterable[Use]) -> tuple[Use, ...]:
    return tuple(dict.fromkeys(uses))


def _back_edges(region: Region) -> set[Edge]:
    """Those that return to a block on the path of a depth-first search."""
    found: set[Edge] = set()
    path, seen = {region[0]: iter(region[0].nodes[-1].edges)}, {region[0]}
    while path:
        edge = next(path[next(reversed(path))], None)
        if edge is None:
            path.popitem()
        elif edge.target in path:
            found.add(edge)
        elif edge.target not in seen:
            seen.add(edge.target)
            path[edge.target] = iter(edge.target.nodes[-1].edges)
    return found
