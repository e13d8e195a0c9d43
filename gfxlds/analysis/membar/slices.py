"""The bytes that an access may touch, according to Triton's barrier analysis.

This mirrors Triton's AllocationSlice and BufferIndexAnalysis, and the AMD backend's membar filter,
which exempts some hazards from needing a barrier.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import starmap
from typing import NamedTuple, cast

from xdsl.dialects import arith
from xdsl.ir import Operation, SSAValue

from gfxlds.analysis.ir.decisions import offsets_of, recorded_size_bytes
from gfxlds.analysis.ir.memdesc import (
    MAX_SLOTS,
    allocated_bytes,
    buffer_offsets,
    memdesc_of,
    through_view,
)
from gfxlds.analysis.membar.barriers import Hazard
from gfxlds.analysis.triton.attributes import is_flagged
from gfxlds.analysis.triton.cfg.graph import Block, Node, Value, reachable
from gfxlds.analysis.triton.events import LdsEvent
from gfxlds.dialects import tt, ttg
from gfxlds.dialects.arith import predicate_of
from gfxlds.dialects.effects import Mechanism, effects_of, mechanism_of
from gfxlds.dialects.intrinsics import PoisonOp
from gfxlds.layout import gf2
from gfxlds.layout.footprint import Footprint, byte_run, view_bytes, view_span
from gfxlds.layout.memdesc import MemDesc, View
from gfxlds.layout.shared import SharedEncoding
from gfxlds.target import Target
from gfxlds.target.releases import Release

SYNCED = "ttg.amdg.syncedViaAsyncWait"
_Place = tuple[Operation, View]
"""An allocation, and the address of a view of it, relative to its function's LDS."""
_Trace = tuple[Value, tuple[Node, ...]]
"""A state of the backward search from an accessed memdesc to its allocation.

It holds the memdesc reached so far, and the view ops from there to the accessed one.
"""


class SlotIndex(NamedTuple):
    """An index into a multi-buffered memdesc, in the form `(base + offset) % modulus`."""

    ring: Value
    base: Value | None
    offset: int
    modulus: int | None = None

    def differs_from(self, other: SlotIndex) -> bool:
        """Return whether two indices provably select different slots within one iteration."""
        is_alike = (self.ring, self.base, self.modulus) == (other.ring, other.base, other.modulus)
        return is_alike and self.offset != other.offset


class Window(NamedTuple):
    """The range that a `memdesc_subslice` takes of each dimension of its source."""

    source: Value | SharedEncoding
    """The memdesc that is sliced or, if the release compares no more than that, its encoding."""
    spans: tuple[range, ...]

    def is_disjoint(self, other: Window) -> bool:
        pairs = zip(self.spans, other.spans)
        return self.source == other.source and any(
            a.stop <= b.start or b.stop <= a.start for a, b in pairs
        )


class AllocationSlice(NamedTuple):
    """One op's read or write of LDS, with all that Triton knows of the bytes that it touches."""

    op: Operation
    writes: bool
    footprint: Footprint
    allocations: frozenset[Operation] = frozenset()
    is_awaited: bool = False
    """Whether this is a load that Triton assumes to come after the wait for its async copy."""
    slot: SlotIndex | None = None
    window: Window | None = None
    is_carried: bool = False
    is_callees: bool = False
    """Whether the access is a callee's, and Triton no longer knows which buffers it is to."""

    def carried(self) -> AllocationSlice:
        """Return the access as a later loop iteration sees it, with no known slot or subslice."""
        window = None if self.window and isinstance(self.window.source, Value) else self.window
        return self._replace(slot=None, window=window, is_carried=True)


def hazard_between(
    earlier: AllocationSlice, later: AllocationSlice, release: Release
) -> Hazard | None:
    """Return the hazard that makes Triton put a barrier between two accesses, if there is one."""
    if not (earlier.writes or later.writes):
        return None
    ours, theirs = earlier.footprint, later.footprint
    if ours.end <= theirs.start or theirs.end <= ours.start or _is_waived(earlier, later, release):
        return None
    if earlier.slot and later.slot and earlier.slot.differs_from(later.slot):
        return None
    if earlier.window and later.window and earlier.window.is_disjoint(later.window):
        return None
    overlap = ours.overlap(theirs)
    if not overlap:
        return None
    kinds = earlier.writes, later.writes
    return Hazard(earlier.op, later.op, *kinds, overlap.start, overlap.end, earlier.is_carried)


def _is_waived(earlier: AllocationSlice, later: AllocationSlice, release: Release) -> bool:
    """Return whether mbarriers or async waits order two accesses, so that they need no barrier."""
    if mechanism_of(earlier.op) is mechanism_of(later.op) is Mechanism.MBARRIER:
        return True
    is_shared = not earlier.allocations.isdisjoint(later.allocations)
    if release.copy_exemption == "after_copy":
        is_ordered = _is_copy_to_lds(later.op) or (later.is_awaited and is_shared)
        return _is_copy_to_lds(earlier.op) and is_ordered
    is_known = is_shared and not (earlier.is_callees or later.is_callees)
    if release.copy_exemption == "same_buffer" and not is_known:
        return False
    return any(
        load.is_awaited and _is_copy_to_lds(copy.op) and mechanism_of(copy.op) is Mechanism.ASYNC
        for copy, load in ((earlier, later), (later, earlier))
    )


def _is_copy_to_lds(op: Operation) -> bool:
    main = next(iter(effects_of(type(op))), None)
    return main is not None and main.kind == "write" and main.counter is not None


def scratch_slices(op: Operation) -> list[AllocationSlice]:
    """Return the write and the read that an op makes to its scratch, if it has any."""
    size = recorded_size_bytes(op)
    if not size or isinstance(op, ttg.LocalAllocOp):
        return []
    start = sum(offsets_of(op))
    footprint = Footprint.span(start, start + size)
    return [AllocationSlice(op, True, footprint), AllocationSlice(op, False, footprint)]


class SliceFinder:
    """Computes the `AllocationSlice` of each access in one function's graph."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._all_of_lds = Footprint.span(0, target.lds_bytes)
        self._footprints: dict[object, Footprint] = {}
        self.captured: dict[Value, Value] = {}
        """The captured value that each argument of a worker partition stands for."""

    def slice_of(self, node: Node, event: LdsEvent) -> AllocationSlice:
        op, memdesc = event.op, cast(SSAValue, event.memdesc)
        if node.kind is ttg.LocalAllocOp:
            value = node.results[0].resolved()
        else:
            value = node.inputs()[op.operands.index(memdesc)]
        writes = event.kind != "read"
        is_awaited = isinstance(op, ttg.LocalLoadOp) and self._is_awaited(node)
        release = self._target.triton
        if not release.compares_accessed_bytes:
            allocs = self._allocations(value)
            view = _view_node(value)
            window = encoded_window(view.op, release) if view else None
            return AllocationSlice(op, writes, whole(allocs), allocs, is_awaited, window=window)
        places = self._places(value)
        footprint = self._footprint(memdesc_of(memdesc), places)
        allocs = frozenset(alloc for alloc, _ in places)
        slot, window = _slot_index(value), _window(value)
        return AllocationSlice(op, writes, footprint, allocs, is_awaited, slot, window)

    def _allocations(self, memdesc: Value) -> frozenset[Operation]:
        """Return the function's own allocations that a memdesc may be a view of.

        The releases that compare whole buffers do not trace the result of a call.
        """

        def sources(value: Value) -> list[Value]:
            if view := _view_node(value):
                return [view.operands[0].resolved()]
            return [] if value.defined_by(tt.CallOp) else self._sources(value)

        nodes = (value.defined_by(ttg.LocalAllocOp) for value in reachable([memdesc], sources))
        return frozenset(node.op for node in nodes if node)

    def _footprint(self, memdesc: MemDesc, places: Sequence[_Place]) -> Footprint:
        if not places:
            return self._all_of_lds
        views = [view for _, view in places]
        key = (id(memdesc), *views)
        if key not in self._footprints:
            self._footprints[key] = _union(memdesc, views)
        return self._footprints[key]

    def _places(self, memdesc: Value) -> list[_Place]:
        """Return where a memdesc may point, or nothing if it may come from outside the function."""
        places: dict[_Place, None] = {}
        for value, views in reachable([(memdesc, ())], self._trace_back):
            if alloc := value.defined_by(ttg.LocalAllocOp):
                places |= dict.fromkeys((alloc.op, view) for view in _views(alloc.op, views))
            elif not (_view_node(value) or self._sources(value) or value.defined_by(PoisonOp)):
                return []
        return list(places)

    def _trace_back(self, trace: _Trace) -> list[_Trace]:
        value, views = trace
        if view := _view_node(value):
            return [] if view in views else [(view.operands[0].resolved(), (view, *views))]
        return [(source, views) for source in self._sources(value)]

    def _sources(self, value: Value) -> list[Value]:
        """Return the values that control flow, a select or a call may pass on as `value`."""
        if value in self.captured:
            return [self.captured[value].resolved()]
        if select := value.defined_by(arith.SelectOp):
            return select.inputs()[1:]
        if call := value.defined_by(tt.CallOp):  # A callee's own buffers end with it.
            arguments = zip(call.inputs(), call.op.operand_types)
            return [argument for argument, type in arguments if type == value.type]
        return value.incoming()

    def _is_awaited(self, load: Node) -> bool:
        """Return whether Triton assumes that a `local_load` follows the wait for its async copy.

        It does if the load is marked `syncedViaAsyncWait` or, on some targets, if all its tokens
        come from waits.
        """
        if is_flagged(load.op, SYNCED):
            return True
        tokens = load.inputs()[1:]
        if SYNCED in load.op.attributes or not self._target.infers_awaited_loads or not tokens:
            return False
        for token in reachable(tokens, Value.incoming):
            definer = token.definer
            is_passed = isinstance(definer, Block) and bool(definer.incoming)
            is_from_wait = isinstance(definer, Node) and isinstance(definer.op, ttg.WaitOp)
            if not (is_passed or is_from_wait):
                return False
        return True


def _view_node(memdesc: Value) -> Node | None:
    node = memdesc.definer
    return node if isinstance(node, Node) and isinstance(node.op, ttg.ViewOp) else None


def _views(alloc: Operation, nodes: Sequence[Node]) -> list[View]:
    """Return the views of an allocation that a chain of view ops may give, one for each slot."""
    views = [View(buffer_offsets(alloc))]
    for node in nodes:
        slots = [0]
        if isinstance(node.op, ttg.MemDescIndexOp):
            constant = node.inputs()[1].signed_constant
            all_slots = range(min(memdesc_of(node.op.src).shape[0], MAX_SLOTS))
            slots = all_slots if constant is None else [constant]
        views = [through_view(view, node.op, slot) for view in views for slot in slots]
    return views


def _union(memdesc: MemDesc, views: Sequence[View]) -> Footprint:
    valid = [(memdesc, view) for view in views if min(view.bases_bytes) >= 0]
    starts, ends = zip(*list(starmap(view_span, valid)) or [(0, 0)])
    return Footprint(min(starts), max(ends), lambda: [gf2.support(starmap(view_bytes, valid))])


def _window(memdesc: Value) -> Window | None:
    node = _view_node(memdesc)
    if node is None or not isinstance(node.op, ttg.MemDescSubsliceOp):
        return None
    return Window(node.operands[0].resolved(), _spans(node.op))


def encoded_window(view: object, release: Release) -> Window | None:
    """Return the window of a subslice, for a release that compares those of equal encodings."""
    if not isinstance(view, ttg.MemDescSubsliceOp) or not release.compares_subslices:
        return None
    source = memdesc_of(view.src)
    return None if source.is_subslice else Window(source.encoding, _spans(view))


def _spans(subslice: ttg.MemDescSubsliceOp) -> tuple[range, ...]:
    spans = zip(subslice.offsets.get_values(), subslice.result.type.get_shape())
    return tuple(range(at, at + size) for at, size in spans)


def whole(allocs: Iterable[Operation]) -> Footprint:
    """Return the footprint of every byte of some allocations."""
    spans = [(at, at + allocated_bytes(op)) for op in allocs for at in buffer_offsets(op)]
    starts, ends = zip(*spans or [(0, 0)])
    return Footprint(min(starts), max(ends), lambda: [gf2.support(starmap(byte_run, spans))])


def _slot_index(memdesc: Value) -> SlotIndex | None:
    """Return the index of the last `memdesc_index` among the views that produce a memdesc.

    Return None if there is none. The search does not look through control flow.
    """
    while node := _view_node(memdesc):
        memdesc, *index = node.inputs()
        if index:
            slot = _match_index(memdesc, index[0])
            return slot._replace(offset=slot.offset % slot.modulus) if slot.modulus else slot
    return None


def _match_index(ring: Value, index: Value) -> SlotIndex:
    if index.signed_constant is not None:
        return SlotIndex(ring, None, index.signed_constant)
    if remainder := _match_positive_operand(index, arith.RemSIOp):
        dividend, modulus = remainder
        base, offset = _split_offset(dividend)
        if not _is_wrapped(base):
            return SlotIndex(ring, base, offset, modulus)
    elif wrapping := _match_wrapping_counter(index):
        counter, modulus = wrapping
        return SlotIndex(ring, counter, 1, modulus)
    base, offset = _split_offset(index)
    return SlotIndex(ring, index, 0) if _is_wrapped(base) else SlotIndex(ring, base, offset)


def _split_offset(value: Value) -> tuple[Value, int]:
    """Return `(x, c)` such that `value` is `x + c`, with every added constant gathered in `c`."""
    offset = 0
    while addition := _match_added_constant(value):
        value, constant = addition
        offset += constant
    return value, offset


def _is_wrapped(value: Value) -> bool:
    return bool(_match_positive_operand(value, arith.RemSIOp) or _match_wrapping_counter(value))


def _match_added_constant(value: Value) -> tuple[Value, int] | None:
    """Return `(x, c)` if `value` is `x + c` or `c + x` for a constant `c`."""
    if node := value.defined_by(arith.AddiOp):
        for rest, term in (node.inputs(), node.inputs()[::-1]):
            if term.signed_constant is not None:
                return rest, term.signed_constant
    return None


def _match_positive_operand(value: Value, kind: type[Operation]) -> tuple[Value, int] | None:
    """Return `(x, n)` if an op of this kind computes `value` from `x` and a positive constant."""
    if node := value.defined_by(kind):
        left, right = node.inputs()
        if right.signed_constant is not None and right.signed_constant > 0:
            return left, right.signed_constant
    return None


def _match_wrapping_counter(value: Value) -> tuple[Value, int] | None:
    """Return `(x, n)` if `value` is `select(x + 1 < n, x + 1, 0)` and x stays in -1 to n - 1."""
    select = value.defined_by(arith.SelectOp)
    if select is None:
        return None
    test, *arms = select.inputs()
    comparison = _match_positive_operand(test, arith.CmpiOp)
    if comparison is None:
        return None
    compared, limit = comparison
    predicate = predicate_of(cast(arith.CmpiOp, cast(Node, test.definer).op))
    successor, zero = arms if predicate == "slt" else arms[::-1]
    if predicate not in ("slt", "sge") or compared is not successor or zero.signed_constant != 0:
        return None
    counter, step = _match_added_constant(successor) or (value, 0)
    if step != 1 or not isinstance(counter.definer, Block) or not counter.definer.incoming:
        return None
    starts = [source.signed_constant for source in counter.incoming() if source is not value]
    stays_in_range = all(start is not None and -1 <= start < limit for start in starts)
    return (counter, limit) if stays_in_range else None
