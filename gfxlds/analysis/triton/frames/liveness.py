"""The lifetime of each allocation, as `resolveLiveness` of Triton's allocator computes it.

Ops are numbered in the order of the simplified graph, each after the ops in its regions. A
lifetime is one interval that covers every op at which the allocation or an alias of it is live.
So a buffer that a loop uses lives throughout the loop, and a `local_dealloc` is merely a use.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from msgspec import Struct
from xdsl.ir import Operation

from gfxlds.allocation import ConcurrentRegion
from gfxlds.allocation.bitsets import members
from gfxlds.analysis.ir.call_graph import callee_name
from gfxlds.analysis.ir.memdesc import AliasAnalysis
from gfxlds.analysis.triton.cfg.graph import MARKERS, Block, Node, Region, Value, reachable
from gfxlds.dialects import tt, ttg
from gfxlds.dialects.attributes import UnknownType
from gfxlds.dialects.ttg import MemDescType

_MEMDESC_TYPES = frozenset({MemDescType, UnknownType})
"""The types that liveness treats as memdescs.

Unknown types are included, since unrecognised ops may use one to pass a memdesc to each other.
"""


class Timeline(Struct, frozen=True):
    """The ops of one function, numbered in order, and the lifetimes of its allocations.

    An op's number is called its time.
    """

    body: Region
    ops: Sequence[Operation]
    """The function's ops, indexed by the numbers in which lifetimes are expressed."""
    times: dict[Node, int]
    """The index in `ops` of each node of the function's control-flow graph.

    The keys are in source order, and a node comes before those nested in its regions.
    """
    concurrent: dict[Node, ConcurrentRegion]
    """The region of a `warp_specialize` that holds each node, for the nodes that are in one."""
    lifetimes: dict[Node, tuple[int, int]]
    """The half-open interval of times in which each `local_alloc` is live."""

    @property
    def surviving_ops(self) -> list[Operation]:
        """The ops that are left after simplification, and the ops that were merged into them."""
        return [*self.ops, *(op for node in self.times for op in node.merged)]


def timeline_of(body: Region) -> Timeline:
    """Number the ops of a simplified function, and compute the lifetimes of its allocations."""
    liveness = _Liveness()
    liveness.scan_region(body, None)
    starts = liveness.extend_to_sources(sorted(liveness.first.items(), key=lambda item: item[1]))
    ends = liveness.extend_to_sources(sorted(liveness.last.items(), key=lambda item: -item[1]))
    lifetimes = {
        node: (starts[node.results[0]], ends[node.results[0]] + 1)
        for node in liveness.times
        if node.kind is ttg.LocalAllocOp
    }
    return Timeline(body, liveness.ops, liveness.times, liveness.concurrent, lifetimes)


class _BlockLiveness(Struct):
    """The numbers of a block's first and last ops, and the memdescs defined or live in it.

    Each set of memdescs is a bit mask.
    """

    first_time: int = 0
    last_time: int = 0
    defined: int = 0
    live_in: int = 0
    live_out: int = 0


class _Liveness:
    """Numbers the ops, and finds the first and last time at which each memdesc is live."""

    def __init__(self) -> None:
        self.tracer = AliasAnalysis()
        self.ops: list[Operation] = []
        self.times: dict[Node, int] = {}
        self.concurrent: dict[Node, ConcurrentRegion] = {}
        self.memdescs: list[Value] = []
        self.numbers: dict[Value, int] = {}
        self.first: dict[Value, int] = {}
        self.last: dict[Value, int] = {}
        self.sources: dict[Value, list[Value]] = {}
        self.parameters: dict[tuple[str, int], Value] = {}

    def scan_region(self, region: Region, within: ConcurrentRegion | None) -> int:
        """Record when each memdesc is live in a region, and return those live on entry.

        The result has one bit for each memdesc.
        """
        blocks = {block: self.scan_block(block, within) for block in region}
        _solve(blocks)
        seen = 0
        for liveness in blocks.values():
            self.mark_all_live(liveness.live_in & ~seen, liveness.first_time)
            seen |= liveness.live_in
        seen = 0
        for liveness in reversed(blocks.values()):
            self.mark_all_live(liveness.live_out & ~seen, liveness.last_time)
            seen |= liveness.live_out
        return blocks[region[0]].live_in

    def scan_block(self, block: Block, within: ConcurrentRegion | None) -> _BlockLiveness:
        used = defined = 0
        nodes = [node for node in block.nodes if node.kind not in MARKERS]
        for node in nodes:
            self.times[node] = 0  # holds its place ahead of the nodes inside
            inside = self.scan_regions_of(node, within) if node.regions else 0
            self.times[node] = time = len(self.ops)
            self.ops.append(node.op)
            if within:
                self.concurrent[node] = within
            if inside:
                used |= self.mark_all_live(inside, time)
            for operand in node.operands:
                if type(operand.type) in _MEMDESC_TYPES:
                    used |= self.mark_live(operand, time)
            for result in node.results:
                if type(result.type) in _MEMDESC_TYPES:
                    defined |= self.mark_live(result, time)
                    self.sources[result] = self.sources_of(node, result)
        first_time, last_time = self.times[nodes[0]], len(self.ops) - 1
        for edge in block.terminator.edges:
            for operand in _memdescs(edge.operands):
                used |= self.mark_live(operand, last_time)
        for argument in _memdescs(block.arguments):
            defined |= self.mark_live(argument, first_time)
            self.sources[argument] = argument.incoming()
        return _BlockLiveness(first_time, last_time, defined, used & ~defined)

    def scan_regions_of(self, node: Node, within: ConcurrentRegion | None) -> int:
        # The default region of a `warp_specialize` and its partitions run at the same time.
        if node.kind is ttg.WarpSpecializeOp:
            within = ConcurrentRegion(len(self.times), 0)
        used = 0
        for number, region in enumerate(node.regions, 1):
            if within and node.kind is ttg.WarpSpecializePartitionsOp:
                within = ConcurrentRegion(within.fork, number)
            used |= self.scan_region(region, within)
        return used

    def sources_of(self, node: Node, result: Value) -> list[Value]:
        if node.kind is ttg.WarpSpecializeOp:
            return result.incoming()
        if node.kind is tt.CallOp:
            returned = self.tracer.returned_arguments(node.op.results[node.results.index(result)])
            return [self.parameter(node, number) for number in returned]
        return _memdescs(node.operands)

    def parameter(self, call: Node, number: int) -> Value:
        """Return a stand-in value for one parameter of the function that `call` calls.

        All calls of the function share it, and it aliases every operand that they pass for that
        parameter.
        """
        key = callee_name(call.op), number
        parameter = self.parameters.setdefault(key, Value(call.operands[number].type))
        self.sources.setdefault(parameter, []).append(call.operands[number])
        return parameter

    def mark_live(self, memdesc: Value, time: int) -> int:
        """Record that a memdesc is live at op number `time`, and return its one-bit mask."""
        if memdesc not in self.numbers:
            self.numbers[memdesc] = len(self.memdescs)
            self.memdescs.append(memdesc)
            self.first[memdesc] = self.last[memdesc] = time
        elif time > self.last[memdesc]:
            self.last[memdesc] = time
        elif time < self.first[memdesc]:
            self.first[memdesc] = time
        return 1 << self.numbers[memdesc]

    def mark_all_live(self, memdescs: int, time: int) -> int:
        for number in members(memdescs):
            self.mark_live(self.memdescs[number], time)
        return memdescs

    def extend_to_sources(self, times: list[tuple[Value, int]]) -> dict[Value, int]:
        """Map each memdesc to the first time listed for it or for a value derived from it.

        `times` holds (memdesc, op number) pairs. If they are sorted by op number, this extends an
        allocation's lifetime to cover those of its views.
        """
        seen: set[Value] = set()
        return {
            memdesc: time
            for alias, time in times
            for memdesc in reachable([alias], lambda value: self.sources.get(value, ()), seen)
        }


def _memdescs(values: Iterable[Value]) -> list[Value]:
    return [value for value in values if type(value.type) in _MEMDESC_TYPES]


def _solve(blocks: dict[Block, _BlockLiveness]) -> None:
    """Complete each block's `live_in` and `live_out` by backward dataflow."""
    pending = dict.fromkeys(blocks)
    while pending:
        block, _ = pending.popitem()
        current = blocks[block]
        current.live_in |= current.live_out & ~current.defined
        for edge in block.incoming:
            earlier = blocks[edge.source]
            if current.live_in & ~earlier.live_out:
                earlier.live_out |= current.live_in
                pending[edge.source] = None
