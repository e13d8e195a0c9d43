"""When each allocation is live, on the clock that Triton's allocator uses.

Ops are numbered in the order of the simplified graph, each after the ops in its regions. A
lifetime is one interval that covers every op at which the allocation or an alias of it is live.
So a buffer that a loop uses lives throughout the loop, and a `local_dealloc` is merely a use.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from xdsl.ir import Operation

from gfxlds.allocation import ConcurrentRegion
from gfxlds.allocation.bitsets import members
from gfxlds.analysis.ir.aliases import Tracer
from gfxlds.analysis.ir.calls import callee_name
from gfxlds.analysis.triton.cfg import Block, Node, Region, Value
from gfxlds.analysis.triton.cfg.graph import AFTER, BEFORE
from gfxlds.dialects.attributes import UnknownType
from gfxlds.dialects.ttg import MemDescType

_FOLLOWED = frozenset({MemDescType, UnknownType})
"""What one unknown op hands to another may be a memdesc too."""


@dataclass(frozen=True, slots=True)
class Timeline:
    """The ops of one function in time."""

    body: Region
    ops: Sequence[Operation]
    """The op at each time."""
    times: dict[Node, int]
    """In the order of the text, each node before those in its regions."""
    concurrent: dict[Node, ConcurrentRegion]
    lifetimes: dict[Node, tuple[int, int]]
    """For each `local_alloc`, the half-open interval."""

    @property
    def surviving_ops(self) -> list[Operation]:
        """Those that simplification has left, and those that it has merged into them."""
        return [*self.ops, *(op for node in self.times for op in node.merged)]


def timeline(body: Region) -> Timeline:
    scan = _Scan()
    scan.region(body, None)
    starts = scan.spread(sorted(scan.first.items(), key=lambda item: item[1]))
    ends = scan.spread(sorted(scan.last.items(), key=lambda item: -item[1]))
    lifetimes = {
        node: (starts[node.results[0]], ends[node.results[0]] + 1)
        for node in scan.times
        if node.name == "ttg.local_alloc"
    }
    return Timeline(body, scan.ops, scan.times, scan.concurrent, lifetimes)


@dataclass(slots=True)
class _BlockFacts:
    """Sets of memdescs are bit masks."""

    first_time: int = 0
    last_time: int = 0
    defined: int = 0
    live_in: int = 0
    live_out: int = 0


class _Scan:
    """Numbers the ops, and finds the first and last time at which each memdesc is live."""

    def __init__(self) -> None:
        self.tracer = Tracer()
        self.ops: list[Operation] = []
        self.times: dict[Node, int] = {}
        self.concurrent: dict[Node, ConcurrentRegion] = {}
        self.memdescs: list[Value] = []
        self.numbers: dict[Value, int] = {}
        self.first: dict[Value, int] = {}
        self.last: dict[Value, int] = {}
        self.sources: dict[Value, list[Value]] = {}
        self.parameters: dict[tuple[str, int], Value] = {}

    def region(self, region: Region, within: ConcurrentRegion | None) -> int:
        """Gives the memdescs that the region takes from outside."""
        facts = {block: self.block(block, within) for block in region}
        _solve(facts)
        seen = 0
        for each in facts.values():
            self.touch_all(each.live_in & ~seen, each.first_time)
            seen |= each.live_in
        seen = 0
        for each in reversed(facts.values()):
            self.touch_all(each.live_out & ~seen, each.last_time)
            seen |= each.live_out
        return facts[region[0]].live_in

    def block(self, block: Block, within: ConcurrentRegion | None) -> _BlockFacts:
        used = defined = 0
        nodes = [node for node in block.nodes if node.name not in (BEFORE, AFTER)]
        for node in nodes:
            self.times[node] = 0  # holds its place ahead of the nodes inside
            inside = self.regions(node, within) if node.regions else 0
            self.times[node] = time = len(self.ops)
            self.ops.append(node.op)
            if within:
                self.concurrent[node] = within
            if inside:
                used |= self.touch_all(inside, time)
            for operand in node.operands:
                if type(operand.type) in _FOLLOWED:
                    used |= self.touch(operand, time)
            for result in node.results:
                if type(result.type) in _FOLLOWED:
                    defined |= self.touch(result, time)
                    self.sources[result] = self.aliased_by(node, result)
        first_time, last_time = self.times[nodes[0]], len(self.ops) - 1
        for edge in block.nodes[-1].edges:
            for operand in _memdescs(edge.operands):
                used |= self.touch(operand, last_time)
        for index, argument in enumerate(block.arguments):
            if type(argument.type) in _FOLLOWED:
                defined |= self.touch(argument, first_time)
                self.sources[argument] = [edge.operands[index] for edge in block.incoming]
        return _BlockFacts(first_time, last_time, defined, used & ~defined)

    def regions(self, node: Node, within: ConcurrentRegion | None) -> int:
        """The default region of a `warp_specialize` and its partitions run at the same time."""
        if node.name == "ttg.warp_specialize":
            within = ConcurrentRegion(len(self.times), 0)
        used = 0
        for number, region in enumerate(node.regions, 1):
            if within and node.name == "ttg.warp_specialize.partitions":
                within = ConcurrentRegion(within.fork, number)
            used |= self.region(region, within)
        return used

    def aliased_by(self, node: Node, result: Value) -> list[Value]:
        index = node.results.index(result)
        if node.name == "ttg.warp_specialize":
            exits = [block.nodes[-1] for block in node.regions[0]]
            return [each.operands[index] for each in exits if not each.edges]
        if node.name == "tt.call":
            returned = self.tracer.returned_arguments(node.op.results[index])
            return [self.parameter(node, number) for number in returned]
        return _memdescs(node.operands)

    def parameter(self, call: Node, number: int) -> Value:
        """An argument of a callee. Triton takes it to be whatever any call passes."""
        key = callee_name(call.op), number
        parameter = self.parameters.setdefault(key, Value(call.operands[number].type))
        self.sources.setdefault(parameter, []).append(call.operands[number])
        return parameter

    def touch(self, memdesc: Value, time: int) -> int:
        if memdesc not in self.numbers:
            self.numbers[memdesc] = len(self.memdescs)
            self.memdescs.append(memdesc)
            self.first[memdesc] = self.last[memdesc] = time
        elif time > self.last[memdesc]:
            self.last[memdesc] = time
        elif time < self.first[memdesc]:
            self.first[memdesc] = time
        return 1 << self.numbers[memdesc]

    def touch_all(self, memdescs: int, time: int) -> int:
        for number in members(memdescs):
            self.touch(self.memdescs[number], time)
        return memdescs

    def spread(self, times: list[tuple[Value, int]]) -> dict[Value, int]:
        """Give each memdesc the time of the first in the list that may be it or alias it."""
        reached: dict[Value, int] = {}
        for alias, time in times:
            pending = [alias]
            while pending:
                memdesc = pending.pop()
                if memdesc not in reached:
                    reached[memdesc] = time
                    pending += self.sources.get(memdesc, ())
        return reached


def _memdescs(values: Iterable[Value]) -> list[Value]:
    return [value for value in values if type(value.type) in _FOLLOWED]


def _solve(facts: dict[Block, _BlockFacts]) -> None:
    """The usual backward dataflow."""
    pending = dict.fromkeys(facts)
    while pending:
        block, _ = pending.popitem()
        own = facts[block]
        own.live_in |= own.live_out & ~own.defined
        for edge in block.incoming:
            earlier = facts[edge.source]
            if own.live_in & ~earlier.live_out:
                earlier.live_out |= own.live_in
                pending[edge.source] = None
