"""The bytes that an op may touch, as far as Triton can tell, and the overlaps that it waives."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import starmap
from typing import NamedTuple, cast

from xdsl.ir import Operation, SSAValue

from gfxlds.analysis.ir import offsets
from gfxlds.analysis.ir.points_to import MAX_SLOTS, buffer_offsets, memdesc_of, through_view
from gfxlds.analysis.membar.records import Hazard
from gfxlds.analysis.membar.slots import SlotIndex, slot_index
from gfxlds.analysis.triton.cfg.effects import is_flagged
from gfxlds.analysis.triton.cfg.folding import signed
from gfxlds.analysis.triton.cfg.graph import Block, Node, Value
from gfxlds.analysis.triton.events import LdsEvent
from gfxlds.dialects import ttg
from gfxlds.dialects.effects import Mechanism, effects_of, mechanism_of
from gfxlds.dialects.ttg.memory import WaitOp
from gfxlds.layout import gf2
from gfxlds.layout.footprint import Footprint, view_bytes, view_span
from gfxlds.layout.memdesc import MemDesc, View
from gfxlds.target import Target

SYNCED = "ttg.amdg.syncedViaAsyncWait"
_Place = tuple[Operation, View]
"""An allocation, and where in its function's frame a view of it starts."""


class Window(NamedTuple):
    """A subslice, in the coordinates of its source."""

    source: Value
    spans: tuple[range, ...]

    def misses(self, other: Window) -> bool:
        pairs = zip(self.spans, other.spans)
        return self.source is other.source and any(
            a.stop <= b.start or b.stop <= a.start for a, b in pairs
        )


class Use(NamedTuple):
    """An access that no barrier has yet followed."""

    op: Operation
    writes: bool
    footprint: Footprint
    allocations: frozenset[Operation] = frozenset()
    is_awaited: bool = False
    """For a load: whether Triton takes it to follow the wait for its copy."""
    slot: SlotIndex | None = None
    window: Window | None = None
    is_carried: bool = False

    def carried(self) -> Use:
        """Round a loop, where the same values may mean another slot."""
        return self._replace(slot=None, window=None, is_carried=True)


def hazard_between(earlier: Use, later: Use) -> Hazard | None:
    if not (earlier.writes or later.writes):
        return None
    ours, theirs = earlier.footprint, later.footprint
    if ours.end <= theirs.start or theirs.end <= ours.start or _is_waived(earlier, later):
        return None
    if earlier.slot and later.slot and earlier.slot.differs_from(later.slot):
        return None
    if earlier.window and later.window and earlier.window.misses(later.window):
        return None
    if not (clash := ours.clash(theirs)):
        return None
    kinds = earlier.writes, later.writes
    return Hazard(earlier.op, later.op, *kinds, clash.start, clash.end, earlier.is_carried)


def _is_waived(earlier: Use, later: Use) -> bool:
    if mechanism_of(earlier.op) is mechanism_of(later.op) is Mechanism.MBARRIER:
        return True
    if not _is_copy_in(earlier.op):
        return False
    is_shared = not earlier.allocations.isdisjoint(later.allocations)
    return _is_copy_in(later.op) or (later.is_awaited and is_shared)


def _is_copy_in(op: Operation) -> bool:
    main = next(iter(effects_of(type(op))), None)
    return main is not None and main.kind == "write" and main.counter is not None


def scratch_use(op: Operation, writes: bool) -> Use:
    start = sum(offsets.offsets_of(op))
    return Use(op, writes, Footprint.span(start, start + offsets.recorded_size_bytes(op)))


class UseFinder:
    """For the nodes of one function's graph."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._footprints: dict[object, Footprint] = {}
        self.captured: dict[Value, Value] = {}
        """What each argument of a worker partition stands for."""

    def of_event(self, node: Node, event: LdsEvent) -> Use:
        op, memdesc = event.op, cast(SSAValue, event.memdesc)
        is_own = isinstance(op, ttg.LocalAllocOp)
        value = (
            node.results[0] if is_own else node.operands[op.operands.index(memdesc)]
        ).resolved()
        places = self._places(value)
        return Use(
            op,
            event.kind != "read",
            self._footprint(memdesc_of(memdesc), places),
            frozenset(alloc for alloc, _ in places or ()),
            isinstance(op, ttg.LocalLoadOp) and self._is_awaited(node),
            slot_index(value),
            _window(value),
        )

    def _footprint(self, memdesc: MemDesc, places: Sequence[_Place] | None) -> Footprint:
        if not places:
            return self._anywhere()
        if (key := (id(memdesc), *(view for _, view in places))) not in self._footprints:
            self._footprints[key] = _union([(memdesc, view) for _, view in places])
        return self._footprints[key]

    def _anywhere(self) -> Footprint:
        return self._footprints.setdefault(None, Footprint.span(0, self._target.lds_bytes))

    def _places(self, memdesc: Value) -> list[_Place] | None:
        """None if it may come from outside the function."""
        found: dict[_Place, None] = {}
        pending: list[tuple[Value, tuple[Node, ...]]] = [(memdesc, ())]
        seen = set(pending)
        while pending:
            value, views = pending.pop()
            node = value.definer if isinstance(value.definer, Node) else None
            if node and node.name == ttg.LocalAllocOp.name:
                found |= dict.fromkeys((node.op, view) for view in _views(node.op, views))
                continue
            if node and isinstance(node.op, ttg.ViewOp) and node.name == node.op.name:
                earlier = [(node.operands[0].resolved(), (node, *views))] * (node not in views)
            elif (sources := self._sources(value)) is None:
                return None
            else:
                earlier = [(source.resolved(), views) for source in sources]
            pending += [each for each in earlier if each not in seen]
            seen.update(earlier)
        return list(found)

    def _sources(self, value: Value) -> Sequence[Value] | None:
        definer = value.definer
        if value in self.captured:
            return [self.captured[value]]
        if isinstance(definer, Block):
            index = definer.arguments.index(value)
            return [edge.operands[index] for edge in definer.incoming] or None
        if definer and definer.name == "ttg.warp_specialize":
            exits = [block.nodes[-1] for block in definer.regions[0] if not block.nodes[-1].edges]
            return [each.operands[definer.results.index(value)] for each in exits]
        if definer and definer.name == "tt.call":  # a callee's own buffers end with it
            given = zip(definer.operands, definer.op.operand_types)
            wanted = definer.op.result_types[definer.results.index(value)]
            return [operand for operand, kind in given if kind == wanted] or None
        if definer and definer.name in ("arith.select", "ub.poison"):
            return definer.operands[1:]
        return None

    def _is_awaited(self, load: Node) -> bool:
        if is_flagged(load.op, SYNCED):
            return True
        if SYNCED in load.op.attributes or not self._target.infers_awaited_loads:
            return False
        pending = [token.resolved() for token in load.operands[1:]]
        seen = set(pending)
        while pending:
            token = pending.pop()
            if isinstance(token.definer, Block) and token.definer.incoming:
                sources = {each.resolved() for each in self._sources(token) or ()} - seen
                pending += sources
                seen |= sources
            elif not (isinstance(token.definer, Node) and is_wait(token.definer.op)):
                return False
        return bool(seen)


def is_wait(op: Operation) -> bool:
    return isinstance(op, WaitOp)


def _views(alloc: Operation, nodes: Sequence[Node]) -> list[View]:
    """An index that is not a constant may be any."""
    views = [View(buffer_offsets(alloc))]
    for node in nodes:
        slots = [0]
        if isinstance(node.op, ttg.MemDescIndexOp):
            constant = signed(node.operands[1].resolved())
            every = range(min(memdesc_of(node.op.src).shape[0], MAX_SLOTS))
            slots = every if constant is None else [constant]
        views = [through_view(view, node.op, slot) for view in views for slot in slots]
    return views


def _union(views: Sequence[tuple[MemDesc, View]]) -> Footprint:
    views = [(memdesc, view) for memdesc, view in views if min(view.bases_bytes) >= 0]
    starts, ends = zip(*[view_span(*each) for each in views] or [(0, 0)])
    return Footprint(min(starts), max(ends), lambda: [gf2.support(starmap(view_bytes, views))])


def _window(memdesc: Value) -> Window | None:
    node = memdesc.definer
    if not isinstance(node, Node) or not isinstance(op := node.op, ttg.MemDescSubsliceOp):
        return None
    spans = zip(op.offsets.get_values(), op.result.type.get_shape())
    return Window(node.operands[0].resolved(), tuple(range(at, at + size) for at, size in spans))
