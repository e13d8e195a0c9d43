"""Enumerates the run-time cases of an LDS access, and runs its lowered code in each.

A case fixes which buffer and ring slot the access uses, and where its function's LDS starts. Cases
are found before lowering.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice, product
from typing import Any

import numpy as np
from msgspec import Struct, field
from xdsl.ir import Operation, OpResult, SSAValue

from gfxlds.allocation.problem import align_up
from gfxlds.analysis.ir import flow
from gfxlds.analysis.ir.call_graph import calls_to, enclosing_function, is_private
from gfxlds.analysis.ir.decisions import offsets_of, recorded_size_bytes
from gfxlds.analysis.ir.integers import constant_of
from gfxlds.analysis.ir.memdesc import MAX_CASES, Route, buffer_offsets, memdesc_of, routes_of
from gfxlds.dialects import ttg
from gfxlds.dialects.common import name_of, num_warps, position_of
from gfxlds.dialects.gfx1250.alu import FrameBaseOp
from gfxlds.dialects.types import AsyncTokenType
from gfxlds.execution.proof.places import BufferExtent, Places
from gfxlds.execution.proof.tags import TagMachine
from gfxlds.execution.proof.verdict import Refuted, Unprovable
from gfxlds.execution.simulator.dispatch import execute, handler_of
from gfxlds.execution.simulator.spread import element_numbers
from gfxlds.layout.memdesc import MemDesc
from gfxlds.passes.lowering import Lowered
from gfxlds.target import Target

_FOREIGN_BASE_BYTES = 1040
"""The LDS address assumed for a buffer that the module does not allocate itself.

It is aligned to only 16 bytes, so that code which relies on more alignment fails the proof.
"""

_View = Callable[[Places], Places]


class RuntimeChoices(Struct):
    """Concrete values for the ring indices, branches and call frames behind an LDS access."""

    numbers: dict[SSAValue, int | tuple[int, ...]] = field(default_factory=dict)
    """The value chosen for each ring index, and for each memdesc that is passed in.

    A memdesc's value is a tuple: its buffer's base addresses in LDS, then the offset of its
    subslice within that buffer.
    """
    merges: dict[SSAValue, int] = field(default_factory=dict)
    """For each value that control flow merges, which of its incoming values is chosen.

    The choice is an index into `flow.sources(value)`.
    """
    frames: dict[Operation | None, int] = field(default_factory=dict)
    """The LDS address at which each function's buffers start."""

    def joined(self, other: RuntimeChoices) -> RuntimeChoices | None:
        """Return the union of these choices and `other`, or None if they contradict each other."""
        both = self._overridden_by(other)
        return both if both == other._overridden_by(self) else None

    def _overridden_by(self, other: RuntimeChoices) -> RuntimeChoices:
        return RuntimeChoices(
            self.numbers | other.numbers, self.merges | other.merges, self.frames | other.frames
        )


class ViewChain(Struct, frozen=True, eq=False):
    """One value that a memdesc may have: a buffer, and the views taken of it."""

    root: Places
    views: Sequence[_View]
    choices: RuntimeChoices
    description: str
    merges: Sequence[tuple[SSAValue, int]] = ()
    """The block arguments and other merged values that the memdesc flows through, in order.

    Each comes with the index of the incoming value taken. A loop argument can appear twice.
    """

    def places(self) -> Places:
        places = self.root
        for view in self.views:
            places = view(places)
        return places


class Case(Struct, frozen=True, eq=False):
    """One choice of buffers, ring slots and call frames with which an op may run."""

    chains: Sequence[ViewChain]
    """The buffer and views that each memdesc operand of the op stands for, in order."""
    choices: RuntimeChoices


class CaseFinder:
    """Enumerates the buffers, ring slots and call frames with which each op may run."""

    def __init__(self, workgroups: int, target: Target) -> None:
        self._workgroups, self._lds_bytes = workgroups, target.lds_bytes
        self._frames: dict[Operation | None, list[int]] = {None: [0]}
        self._roots: dict[tuple[SSAValue, int], Places] = {}
        self._foreign_spans: dict[SSAValue, range] = {}
        """The made-up LDS address range of each buffer that the module does not allocate.

        It is cleared for each op.
        """

    def cases_of(self, op: Operation) -> list[Case]:
        """Return the choices of buffers, ring slots and call frames to test `op` with.

        Each possible value of each of its memdescs is tried, but not every combination of them.
        """
        values = op.results if isinstance(op, ttg.LocalAllocOp) else op.operands
        memdescs = [value for value in values if isinstance(value.type, ttg.MemDescType)]
        if not memdescs:
            function = enclosing_function(op)
            return [
                Case((), RuntimeChoices(frames={function: at})) for at in self._frames_of(function)
            ]
        self._foreign_spans.clear()
        options = [_limited(self._chains(memdesc)) for memdesc in memdescs]
        if not all(options):
            raise Unprovable("no buffer reaches it")
        cases: dict[tuple[ViewChain, ...], Case] = {}
        for index, chains in enumerate(options):
            for chain in chains:
                if case := _completed(options, index, chain):
                    cases[tuple(case.chains)] = case
        if not cases:
            raise Unprovable("no case gives each of its memdescs bytes of its own")
        return list(cases.values())

    def _chains(self, memdesc: SSAValue) -> Iterator[ViewChain]:
        for route in routes_of(memdesc):
            merges = [(to, flow.sources(to).index(source)) for to, source in reversed(route.merges)]
            for start in self._starts(route.root):
                for slots in _slot_choices(route):
                    views = [*start.views, *(_view_function(view, slots) for view in route.views)]
                    numbers = start.choices.numbers | slots
                    words = [start.description, *(f"slot {slot}" for slot in slots.values())]
                    choices = RuntimeChoices(numbers, dict(merges), start.choices.frames)
                    yield ViewChain(start.root, views, choices, ", ".join(words), merges)

    def _starts(self, root: SSAValue) -> Iterator[ViewChain]:
        alloc, memdesc = root.owner, memdesc_of(root)
        if not isinstance(alloc, ttg.LocalAllocOp):
            yield from self._foreign(root, memdesc)
            return
        offsets = buffer_offsets(alloc)
        size_bytes = recorded_size_bytes(alloc) or memdesc.buffer_bytes
        function = enclosing_function(alloc)
        name = f"the buffer of line {position_of(alloc).line}"
        for frame in self._frames_of(function):
            if (root, frame) not in self._roots:
                buffer = self._buffer(name, tuple(frame + at for at in offsets), size_bytes)
                self._roots[root, frame] = Places.of(memdesc, buffer, self._workgroups)
            places = self._roots[root, frame]
            yield ViewChain(
                places, (), RuntimeChoices(frames={function: frame}), str(places.buffer)
            )

    def _buffer(self, name: str, offsets_bytes: tuple[int, ...], size_bytes: int) -> BufferExtent:
        return BufferExtent(name, offsets_bytes, size_bytes).within(self._lds_bytes)

    def _foreign(self, root: SSAValue, memdesc: MemDesc) -> Iterator[ViewChain]:
        """Yield the possible values of a memdesc that the module does not allocate.

        It is given a buffer at a made-up address, and may be any subslice of that buffer that has
        its shape.
        """
        size_bytes, rank = memdesc.needed_bytes, memdesc.encoding.rank
        bases = [index * align_up(size_bytes, 16) for index in reversed(range(memdesc.partitions))]
        start = self._foreign_start(root, bases[0] + size_bytes)
        bases = tuple(start + base for base in bases)
        places = Places.of(
            memdesc, self._buffer("the buffer passed in", bases, size_bytes), self._workgroups
        )
        held = element_numbers(memdesc.layout, ("partition", "offset")).ravel()
        sizes = zip(memdesc.tile_shape, memdesc.shape[-rank:])
        for corner in product(*(range(0, whole, size) for whole, size in sizes)):
            offsets = (*[0] * (len(memdesc.shape) - rank), *corner)
            view = partial(Places.sliced, offsets=offsets, shape=memdesc.shape)
            description = str(places.buffer)
            if any(corner):
                description += f", from element {list(corner)}"
            # A subslice cannot start in another workgroup, so such a corner has no origin.
            origins = np.flatnonzero(held == np.ravel_multi_index(corner, memdesc.layout_shape))
            for origin in origins[:1].tolist():
                yield ViewChain(
                    places, [view], RuntimeChoices({root: (*bases, origin)}), description
                )

    def _foreign_start(self, root: SSAValue, size_bytes: int) -> int:
        spans = self._foreign_spans
        if root not in spans:
            start = max((align_up(span.stop, 16) for span in spans.values()), default=0)
            if start + size_bytes + _FOREIGN_BASE_BYTES <= self._lds_bytes:
                start += _FOREIGN_BASE_BYTES
            spans[root] = range(start, start + size_bytes)
        return spans[root].start

    def _frames_of(self, function: Operation | None) -> list[int]:
        """Return every LDS address at which a function's buffers may start, over all its calls."""
        if function is not None and function not in self._frames:
            calls = calls_to(function)
            # Frames past the end of LDS count as one: there can be exponentially many.
            bases = {
                min(outer + sum(offsets_of(call)), self._lds_bytes)
                for call in calls
                for outer in self._frames_of(enclosing_function(call))
            }
            self._frames[function] = sorted(
                bases if calls and is_private(function) else bases | {0}
            )
        return self._frames[function]


def _limited(chains: Iterable[ViewChain]) -> list[ViewChain]:
    first = list(islice(chains, MAX_CASES + 1))
    if len(first) > MAX_CASES:
        raise Unprovable(f"it can meet over {MAX_CASES} combinations of buffer and slot")
    return first


def _completed(
    options: Sequence[Sequence[ViewChain]], index: int, wanted: ViewChain
) -> Case | None:
    """Return a test case in which the op's memdesc number `index` has the value `wanted`.

    Each other memdesc takes the first of its `options` that neither contradicts nor overlaps those
    chosen so far. Return None if one has no such option.
    """
    choices, chosen = wanted.choices, {index: wanted}
    for other, chains in enumerate(options):
        if other == index:
            continue
        for chain in chains:
            joined = choices.joined(chain.choices)
            if joined and not any(_share_bytes(chain, taken) for taken in chosen.values()):
                choices, chosen[other] = joined, chain
                break
        else:
            return None
    return Case([chosen[at] for at in sorted(chosen)], choices)


def _share_bytes(one: ViewChain, other: ViewChain) -> bool:
    try:
        return one.places().overlaps(other.places())
    except Refuted:  # a view leaves its buffer, which running the case will report
        return False


def _slot_choices(route: Route) -> Iterator[dict[SSAValue, int]]:
    """Yield every combination of the run-time ring indices that is in range."""
    counts: dict[SSAValue, int] = {}
    for view in route.views:
        if isinstance(view, ttg.MemDescIndexOp) and constant_of(view.index) is None:
            count = memdesc_of(view.src).shape[0]
            counts[view.index] = min(count, counts.get(view.index, count))
    return (dict(zip(counts, slots)) for slots in product(*map(range, counts.values())))


def _view_function(view: Operation, slots: dict[SSAValue, int]) -> _View:
    result = memdesc_of(view.results[0])
    match view:
        case ttg.MemDescIndexOp():
            return partial(Places.indexed, slot=slots.get(view.index, constant_of(view.index) or 0))
        case ttg.MemDescSubsliceOp():
            return partial(Places.sliced, offsets=view.offsets.get_values(), shape=result.shape)
        case ttg.MemDescTransOp():
            return partial(Places.transposed, order=view.order.get_values())
        case ttg.MemDescReshapeOp():
            return partial(Places.reshaped, shape=result.shape)
        case ttg.MemDescReinterpretOp():
            return partial(Places.reinterpreted, memdesc=result)
        case _:
            raise Unprovable(f"it goes through {view.name}, a view of unknown meaning")


class CaseRun:
    """One simulation of the code that a TTGIR op was lowered to, with fixed buffers and slots.

    The ops that compute its operands are run on demand.
    """

    def __init__(
        self, source: Operation, case: Case, lowered: Lowered, machine: TagMachine
    ) -> None:
        machine.reset()
        self.ops = lowered.ops_of[source]
        self.machine = machine
        self.places = [chain.places() for chain in case.chains]
        """The LDS address of every element, for each memdesc of the op, in operand order."""
        self._lowered = lowered
        self._frames = case.choices.frames
        frame_base = self._frames.get(enclosing_function(self.ops[0]), 0)
        self.warps = machine.warps(num_warps(self.ops[0]), frame_base)
        self._values: dict[SSAValue, Any] = {}
        for value, number in case.choices.numbers.items():
            self.pin(value, number)
        for chain in case.chains:
            self._follow(chain.merges)
        for places in self.places:
            places.require_inside()

    def counterpart(self, value: SSAValue) -> SSAValue:
        """Return the value in the lowered module that replaced `value` of the original TTGIR."""
        if value in self._lowered.renamed:
            return self._lowered.renamed[value]
        ops = self._lowered.ops_of.get(value.op, ()) if isinstance(value, OpResult) else ()
        results = (
            result for op in reversed(ops) for result in op.results if result.type == value.type
        )
        return next(results, value)

    def pin(self, value: SSAValue, to: Any) -> None:
        """Set what a value of the original TTGIR holds in this simulation.

        An example is the tensor to be stored.
        """
        self._values[self.counterpart(value)] = to

    def result(self, value: SSAValue) -> Any:
        """Return what a value of the original TTGIR holds once `run` has been called."""
        return self._value(self.counterpart(value))

    def run(self) -> None:
        for op in self.ops:
            if handler_of(type(op)):
                self._execute(op, [self._value(operand) for operand in op.operands])

    def _execute(self, op: Operation, operands: Sequence[Any]) -> None:
        if isinstance(op, FrameBaseOp):
            results = [self._frames.get(enclosing_function(op), 0)]
        else:
            results = execute(self.machine, op, operands, self.warps)
        self._values.update(zip(op.results, results))

    def _follow(self, merges: Sequence[tuple[SSAValue, int]]) -> None:
        """Propagate a memdesc through the control-flow merges that this test case takes.

        Each entry of `merges` is a merged value, such as a block argument, and the index of the
        incoming value that it takes.
        """
        for value, choice in merges:
            merged = self.counterpart(value)
            arriving = self._value(flow.sources(merged)[choice])
            if merged in self._values:  # the loop goes round, so what it computed is stale
                self._values = {k: v for k, v in self._values.items() if not _is_computed(k)}
            self._values[merged] = arriving

    def _value(self, wanted: SSAValue) -> Any:
        values, pending = self._values, [wanted]
        while wanted not in values:
            value = pending[-1]
            if not (isinstance(value, OpResult) and _is_computed(value)):
                values[pending.pop()] = _unpinned_value(value)
            elif missing := [operand for operand in value.op.operands if operand not in values]:
                pending.append(missing[0])
            else:
                self._execute(value.op, [values[operand] for operand in value.op.operands])
                pending.pop()
        return values[wanted]


def _is_computed(value: SSAValue) -> bool:
    return isinstance(value, OpResult) and handler_of(type(value.op)) is not None


def _unpinned_value(value: SSAValue) -> int | None:
    """Return the value of an operand that is neither set by the test nor simulated.

    A constant gives its number, and an async token gives None. Anything else raises `Refuted`,
    since the lowered code then depends on a value that the original op did not.
    """
    constant = constant_of(value)
    if constant is None and not isinstance(value.type, AsyncTokenType):
        what = f"a result of {name_of(value.op)}" if isinstance(value, OpResult) else "an argument"
        message = f"the lowered code depends on {what} that the source op does not depend on"
        raise Refuted("verify-wrong-operand", message)
    return constant
