"""Finds the global memory accesses of a program that may race, and shows them to the race check.

The happens-before model compares sets of bytes, which would be too large for global memory. So
this module first finds the pairs of accesses that overlap. It gives each pair fictitious bytes,
which the trace steps of both then touch, and the model decides whether anything orders them.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache, partial
from math import prod
from typing import Any, NamedTuple, cast

import numpy as np
from xdsl.dialects.builtin import TensorType
from xdsl.ir import Operation, SSAValue

from gfxlds.analysis.ir import flow
from gfxlds.analysis.ir.arrays import address_roots
from gfxlds.analysis.ir.global_accesses import (
    Replicas,
    is_copy_from_lds,
    is_copy_to_lds,
    is_plain_load,
    is_plain_store,
)
from gfxlds.analysis.kernel import LdsKernel
from gfxlds.analysis.races.happens_before.cluster import (
    has_ordering_atomics,
    race_across_workgroups,
)
from gfxlds.analysis.races.happens_before.faults import Moment, Race
from gfxlds.analysis.races.happens_before.trace import MemoryAccess, Mode, Queue, WarpTrace
from gfxlds.dialects.common import num_ctas
from gfxlds.dialects.traits import global_data
from gfxlds.execution.simulator.dtypes import Array
from gfxlds.execution.simulator.global_memory import Descriptor, GlobalMemory, LoggedAccess
from gfxlds.execution.simulator.spread import Spread
from gfxlds.layout.footprint import Footprint

_WORKGROUP_SHIFT = 32
"""A *holder mask* has a bit for each warp, and from this bit up, one for each workgroup."""
_ALL_WARPS = (1 << _WORKGROUP_SHIFT) - 1
_MAX_CACHED_STEPS = 1 << 12
_BLOCK_BITS = 7


class GlobalUse(NamedTuple):
    """A load or store of a watched global array, and the position of its step in a trace."""

    warp_trace: WarpTrace
    at: int
    access: LoggedAccess

    @property
    def moment(self) -> Moment:
        return Moment(self.warp_trace, self.at)

    @property
    def step(self) -> MemoryAccess:
        return cast(MemoryAccess, self.warp_trace.steps[self.at])

    @property
    def is_load(self) -> bool:
        """Whether this is a plain load or a copy to LDS, and so not atomic or volatile."""
        return not self.access.is_store and (self.step.is_copy or is_plain_load(self.step.op))


class _Conflict(NamedTuple):
    """Two uses of the same bytes, by their indices, with a mask of the warps of each."""

    store: int
    storing_warps: int
    other: int
    other_warps: int
    is_across_workgroups: bool = False


class GlobalRaces:
    """Chooses the arrays of a kernel to watch, and marks their conflicting accesses in a trace.

    Create it before the kernel is lowered.
    """

    def __init__(self, kernel: LdsKernel) -> None:
        ops = kernel.ops
        self._copied = address_roots(filter(is_copy_from_lds, ops))
        self._stored = address_roots(filter(is_plain_store, ops))
        self._loaded = address_roots(op for op in ops if is_plain_load(op) or is_copy_to_lds(op))
        self._workgroups = num_ctas(kernel.module)
        self._replicas = Replicas(kernel.module)
        self._holders_by_element = cache(self._find_holders)
        # Programs that behave alike then get equal traces, which are checked only once.
        self._marked = lru_cache(_MAX_CACHED_STEPS)(_marked)

    def watch(self, memory: GlobalMemory, arguments: dict[SSAValue, Any]) -> None:
        """Turn on logging for the arrays in which this launch may have a race."""

        def allocations(roots: set[SSAValue]) -> set[int]:
            values = (arguments[root] for root in roots if root in arguments)
            bases = (value.base if isinstance(value, Descriptor) else value for value in values)
            return {memory.allocation_at(int(base)) for base in bases}

        stored_and_loaded = allocations(self._stored) & allocations(self._loaded)
        memory.watched = allocations(self._copied) | stored_and_loaded
        roots = (*self._copied, *self._stored, *self._loaded)
        memory.watches_stored = not all(map(flow.is_function_argument, roots))

    def mark(self, uses: Sequence[GlobalUse]) -> Race | None:
        """Give the trace steps of each pair of conflicting accesses a byte in common.

        The model sees only one workgroup of a cluster. So this returns the first race between
        different workgroups, if there is one.
        """
        if len(uses) < 2:
            return None
        conflicts = dict.fromkeys(self._conflicts(uses))
        marks: dict[tuple[WarpTrace, int], tuple[GlobalUse, list[int]]] = {}
        for byte, conflict in enumerate(conflicts):
            sides = (conflict.store, conflict.storing_warps), (conflict.other, conflict.other_warps)
            for number, warps in sides:
                use = uses[number]
                _, by_warp = marks.setdefault(use[:2], (use, [0] * use.warp_trace.warps))
                for warp in range(len(by_warp)):
                    by_warp[warp] |= (warps >> warp & 1) << byte
        for use, by_warp in marks.values():
            access = use.access
            step = self._marked(use.step, access.array, access.is_store, tuple(by_warp))
            use.warp_trace.steps[use.at] = step
        for conflict in conflicts:
            store, load = uses[conflict.store].moment, uses[conflict.other].moment
            if conflict.is_across_workgroups and (race := race_across_workgroups(store, load)):
                return race
        return None

    def _conflicts(self, uses: Sequence[GlobalUse]) -> Iterator[_Conflict]:
        by_allocation = defaultdict[int, dict[int, GlobalUse]](dict)
        for number, use in enumerate(uses):
            by_allocation[use.access.allocation][number] = use
        for numbered in by_allocation.values():
            yield from _copy_conflicts(numbered)
            in_order = list(numbered.items())
            yield from self._read_backs(in_order)
            if len({use.warp_trace for use in numbered.values()}) > 1:
                # Partitions of a `warp_specialize` were simulated in just one of their orders.
                for conflict in self._read_backs(in_order[::-1]):
                    if uses[conflict.store].warp_trace is not uses[conflict.other].warp_trace:
                        yield conflict

    def _read_backs(self, numbered: Sequence[tuple[int, GlobalUse]]) -> Iterator[_Conflict]:
        """Pair each load with the latest plain stores to its bytes that other warps made."""
        relevant = _stores_and_later_loads(numbered)
        if not relevant:
            return
        cells = _Cells([use.access for use in relevant.values()])
        writers = _Writers(cells.count)
        traces = list(dict.fromkeys(use.warp_trace for use in relevant.values()))
        signalling = set(filter(has_ordering_atomics, traces if len(traces) > 1 else ()))
        trace_of = np.full(max(relevant) + 1, -1)
        for number, use in relevant.items():
            trace_of[number] = trace = traces.index(use.warp_trace)
            places = cells.of(use.access)
            holders = np.repeat(self._holders(use), len(places) // len(use.access.offsets))
            if use.access.is_store:
                writers.record(places, number, holders)
                continue
            for stores, storers in writers.of(places):
                strangers = holders & ~storers
                is_tdm = use.step.queue is Queue.TENSOR
                if len(traces) == 1 and not is_tdm and not strangers.any():
                    continue
                is_remote = strangers > _ALL_WARPS
                # A wave's own store and load stay in order, unless the load is TDM's.
                is_own = (trace_of[stores] == trace) & (not is_tdm)
                loaders = np.where(is_own & ~is_remote, strangers, _ALL_WARPS)
                found = np.stack([stores, storers & _ALL_WARPS, loaders, is_remote], axis=1)
                found = found[(stores >= 0) & (loaders != 0)]
                for store, storing, loading, remote in _distinct(found):
                    pair = {relevant[store].warp_trace, use.warp_trace}
                    # The model does not follow what partitions signal through atomics.
                    if len(pair) == 1 or not pair <= signalling:
                        yield _Conflict(store, storing, number, loading, bool(remote))

    def _holders(self, use: GlobalUse) -> Array:
        """Return the holder mask of the warps that access each of a use's offsets."""
        if use.step.is_copy:
            holders = _holder_masks(self._workgroups, use.warp_trace.warps).ravel()
        else:
            holders = self._holders_by_element(use.step.op, use.warp_trace.warps)
        access = use.access
        if access.mask is None and len(holders) == prod(access.shape):
            return holders[access.chosen]
        return holders[access.positions() // (prod(access.shape) // len(holders))]

    def _find_holders(self, op: Operation, warps: int) -> Array:
        """Return a holder mask for each element of a plain load or store."""
        data = cast(SSAValue, global_data(op))
        idle = self._replicas.idle_in(op)
        masks = _holder_masks(self._workgroups, warps)
        masks[(np.arange(self._workgroups) & idle.workgroup) != 0] = 0
        masks[:, (np.arange(warps) & idle.warp) != 0] = 0
        if not isinstance(data.type, TensorType):
            return np.bitwise_or.reduce(masks.ravel(), keepdims=True)
        spread = Spread.of(data.type, self._workgroups)
        holders = np.zeros(prod(spread.shape), np.int64)
        for workgroup, warp in np.ndindex(masks.shape):
            holders[spread.numbers[workgroup, warp]] |= masks[workgroup, warp]
        return holders


def _holder_masks(workgroups: int, warps: int) -> Array:
    """Return the holder mask of each [workgroup, warp]."""
    return 1 << np.arange(workgroups)[:, None] + _WORKGROUP_SHIFT | 1 << np.arange(warps)


def _marked(step: MemoryAccess, array: str, is_store: bool, by_warp: Sequence[int]) -> MemoryAccess:
    footprint = Footprint(0, max(by_warp).bit_length(), partial(list, by_warp))
    mode = Mode.WRITE if is_store else Mode.READ
    return MemoryAccess(step.op, step.queue, mode, footprint, array=array)


def _distinct(rows: Array) -> list[tuple[int, ...]]:
    """Return the distinct rows of a table in which equal rows are mostly neighbours."""
    is_new = np.ones(len(rows), np.bool_)
    is_new[1:] = (rows[1:] != rows[:-1]).any(axis=1)
    return sorted(set(map(tuple, rows[is_new].tolist())))


def _stores_and_later_loads(numbered: Sequence[tuple[int, GlobalUse]]) -> dict[int, GlobalUse]:
    """Return the loads within the range of earlier plain stores, and the stores before the last.

    An update in place has none, and so needs no comparison byte by byte.
    """
    kept: list[tuple[int, GlobalUse]] = []
    needed = 0
    start, end = np.inf, -np.inf
    for number, use in numbered:
        span = use.access.span
        if use.step.queue is Queue.GLOBAL_STORE:
            start, end = min(start, span.start), max(end, span.stop)
            kept.append((number, use))
        elif start < span.stop and span.start < end and use.is_load:
            kept.append((number, use))
            needed = len(kept)
    return dict(kept[:needed])


class _Cells:
    """Numbers the widest equal pieces of an array that no access touches only in part.

    Only the blocks of cells that some access touches get numbers, however far apart they lie.
    """

    def __init__(self, accesses: Sequence[LoggedAccess]) -> None:
        edges = 0
        for access in accesses:
            edges |= access.width_bytes | int(np.bitwise_or.reduce(access.offsets))
        self._bytes = edges & -edges
        blocks = [_runs_of(self._cells(access) >> _BLOCK_BITS)[0] for access in accesses]
        self._blocks = np.unique(np.concatenate(blocks))
        self.count = len(self._blocks) << _BLOCK_BITS

    def of(self, access: LoggedAccess) -> Array:
        cells = self._cells(access)
        blocks, lengths = _runs_of(cells >> _BLOCK_BITS)
        skipped_blocks = blocks - np.searchsorted(self._blocks, blocks)
        return cells - np.repeat(skipped_blocks << _BLOCK_BITS, lengths)

    def _cells(self, access: LoggedAccess) -> Array:
        firsts = access.offsets >> self._bytes.bit_length() - 1
        return (firsts[:, None] + np.arange(access.width_bytes // self._bytes)).ravel()


def _runs_of(values: Array) -> tuple[Array, Array]:
    """Return the value and the length of each run of equal neighbours."""
    ends = np.append(np.flatnonzero(values[1:] != values[:-1]) + 1, len(values))
    return values[ends - 1], ends - np.append(0, ends[:-1])


class _Writers:
    """For each cell of an array, its latest store, and the latest one by other warps than that.

    One of the two is the latest store that any given warp did not make itself.
    """

    def __init__(self, cells: int) -> None:
        # A store is recorded as its number plus 1, so that 0 means none.
        self._latest = np.zeros(cells, np.int32), np.zeros(cells, np.int64)
        self._earlier = np.zeros(cells, np.int32), np.zeros(cells, np.int64)

    def record(self, cells: Array, store: int, holders: Array) -> None:
        all_stores, all_holders = self._latest
        holders_before = all_holders[cells]
        all_holders[cells] = holders
        if (all_holders[cells] != holders).any():  # several warps store to one address
            np.bitwise_or.at(all_holders, cells, holders)
            holders = all_holders[cells]
        if (is_other := holders_before & ~holders != 0).any():
            earlier_stores, earlier_holders = self._earlier
            earlier_stores[cells[is_other]] = all_stores[cells[is_other]]
            earlier_holders[cells[is_other]] = holders_before[is_other]
        all_stores[cells] = store + 1

    def of(self, cells: Array) -> Iterator[tuple[Array, Array]]:
        """Yield the number of each cell's store, or -1, and its holder mask: the latest first."""
        for stores, holders in (self._latest, self._earlier):
            if (found := stores[cells]).any():
                yield found - 1, holders[cells]


def _copy_conflicts(numbered: dict[int, GlobalUse]) -> Iterator[_Conflict]:
    """Pair each access with the nearest earlier and later copies from LDS to each of its bytes."""
    copies = {n for n, use in numbered.items() if use.access.is_store and use.step.is_copy}
    if not copies or len({use[:2] for use in numbered.values()}) < 2:
        return
    cells = _Cells([use.access for use in numbered.values()])
    places = {number: cells.of(use.access) for number, use in numbered.items()}
    for order in (numbered, reversed(numbered)):
        writers = np.zeros(cells.count, np.int32)
        for number in order:
            for copy in (np.unique(writers[places[number]]) - 1).tolist():
                if copy >= 0 and numbered[copy][:2] != numbered[number][:2]:
                    yield _Conflict(copy, _ALL_WARPS, number, _ALL_WARPS)
            if number in copies:
                writers[places[number]] = number + 1
