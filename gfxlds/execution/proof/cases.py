"""Every situation that an access can meet: which buffer, which ring slot, which call frame.

Cases are read off the source, before it is lowered.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import islice, product
from typing import Any, TypeVar

import numpy as np
from xdsl.ir import Operation, SSAValue

from gfxlds.allocation.problem import align_up
from gfxlds.analysis.ir import flow
from gfxlds.analysis.ir.calls import calls_to, enclosing_function, is_private
from gfxlds.analysis.ir.integers import constant_of
from gfxlds.analysis.ir.offsets import offsets_of, recorded_size_bytes
from gfxlds.analysis.ir.points_to import Route, buffer_offsets, memdesc_of, routes_of
from gfxlds.analysis.ir.workload import MAX_CASES
from gfxlds.dialects import ttg
from gfxlds.dialects.common import position_of
from gfxlds.execution.proof.places import Buffer, Places
from gfxlds.execution.proof.verdict import Refuted, Unprovable
from gfxlds.execution.simulator.spread import element_numbers
from gfxlds.layout.memdesc import MemDesc
from gfxlds.target import Target

_FOREIGN_BASE_BYTES = 1040
"""Where a buffer that the module does not allocate is tried: aligned to 16 bytes and no more."""

_Step = Callable[[Places], Places]
_Item = TypeVar("_Item")


@dataclass
class Choices:
    """What is known only at run time, fixed one way."""

    numbers: dict[SSAValue, int | tuple[int, ...]] = field(default_factory=dict)
    """Ring indices, and the registers of memdescs that come from outside."""
    merges: dict[SSAValue, int] = field(default_factory=dict)
    """Which of a value's `flow.sources` it ends up as."""
    frames: dict[Operation | None, int] = field(default_factory=dict)
    """The frame base of a function."""

    def joined(self, other: Choices) -> Choices | None:
        """None if the two disagree."""
        pairs: list[tuple[dict[Any, Any], dict[Any, Any]]] = list(
            zip(vars(self).values(), vars(other).values())
        )
        if any(
            theirs.get(key, value) != value for ours, theirs in pairs for key, value in ours.items()
        ):
            return None
        return Choices(*(ours | theirs for ours, theirs in pairs))


@dataclass(frozen=True, eq=False)
class Lineage:
    """One thing that a memdesc may be: a buffer, and the views taken of it."""

    root: Places
    steps: Sequence[_Step]
    choices: Choices
    description: str
    merges: Sequence[tuple[SSAValue, int]] = ()
    """In order of time. A loop argument can come twice: from the entry, then the back edge."""

    def places(self) -> Places:
        places = self.root
        for step in self.steps:
            places = step(places)
        return places


@dataclass(frozen=True, eq=False)
class Case:
    lineages: Sequence[Lineage]
    """One for each memdesc that the op touches, in the order of its operands."""
    choices: Choices


class CaseFinder:
    """Finds the cases of one module's ops."""

    def __init__(self, workgroups: int, target: Target) -> None:
        self._workgroups, self._lds_bytes = workgroups, target.lds_bytes
        self._frames: dict[Operation | None, list[int]] = {None: [0]}
        self._roots: dict[tuple[SSAValue, int], Places] = {}
        self._foreign_spans: dict[SSAValue, range] = {}
        """The bytes given to each memdesc of unknown origin that the op in hand meets."""

    def cases_of(self, op: Operation) -> list[Case]:
        """With several memdescs, each takes all its values, but not in every combination."""
        values = op.results if isinstance(op, ttg.LocalAllocOp) else op.operands
        memdescs = [value for value in values if isinstance(value.type, ttg.MemDescType)]
        if not memdescs:
            function = enclosing_function(op)
            return [Case((), Choices(frames={function: at})) for at in self._frames_of(function)]
        self._foreign_spans.clear()
        options = [_limited(self._lineages(memdesc)) for memdesc in memdescs]
        if not all(options):
            raise Unprovable("no buffer reaches it")
        found: dict[tuple[Lineage, ...], Case] = {}
        for index, lineages in enumerate(options):
            for lineage in lineages:
                if case := _completed(options, index, lineage):
                    found[tuple(case.lineages)] = case
        if not found:
            raise Unprovable("no case gives each of its memdescs bytes of its own")
        return list(found.values())

    def _lineages(self, memdesc: SSAValue) -> Iterator[Lineage]:
        for route in routes_of(memdesc):
            merges = [(to, flow.sources(to).index(source)) for to, source in reversed(route.merges)]
            for start in self._starts(route.root):
                for slots in _slot_choices(route):
                    steps = [*start.steps, *(_step(view, slots) for view in route.views)]
                    numbers = start.choices.numbers | slots
                    words = [start.description, *(f"slot {slot}" for slot in slots.values())]
                    choices = Choices(numbers, dict(merges), start.choices.frames)
                    yield Lineage(start.root, steps, choices, ", ".join(words), merges)

    def _starts(self, root: SSAValue) -> Iterator[Lineage]:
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
            yield Lineage(places, (), Choices(frames={function: frame}), str(places.buffer))

    def _buffer(self, name: str, offsets_bytes: tuple[int, ...], size_bytes: int) -> Buffer:
        return Buffer(name, offsets_bytes, size_bytes).within(self._lds_bytes)

    def _foreign(self, root: SSAValue, memdesc: MemDesc) -> Iterator[Lineage]:
        """A memdesc of unknown origin is given a buffer, and tried as each subslice of it."""
        size_bytes, rank = memdesc.needed_bytes, memdesc.encoding.rank
        bases = _apart(memdesc.partitions, size_bytes)[::-1]
        start = self._foreign_start(root, bases[0] + size_bytes)
        bases = tuple(start + base for base in bases)
        places = Places.of(
            memdesc, self._buffer("the buffer passed in", bases, size_bytes), self._workgroups
        )
        held = element_numbers(memdesc.layout, ("partition", "offset")).ravel()
        sizes = zip(memdesc.tile_shape, memdesc.shape[-rank:])
        for corner in product(*(range(0, whole, size) for whole, size in sizes)):
            offsets = (*[0] * (len(memdesc.shape) - rank), *corner)
            step = partial(Places.sliced, offsets=offsets, shape=memdesc.shape)
            description = str(places.buffer) + f", from element {list(corner)}" * any(corner)
            # A subslice cannot start in another workgroup, so such a corner has no origin.
            origins = np.flatnonzero(held == np.ravel_multi_index(corner, memdesc.layout_shape))
            for origin in origins[:1].tolist():
                yield Lineage(places, [step], Choices({root: (*bases, origin)}), description)

    def _foreign_start(self, root: SSAValue, size_bytes: int) -> int:
        spans = self._foreign_spans
        if root not in spans:
            start = max((align_up(span.stop, 16) for span in spans.values()), default=0)
            if start + size_bytes + _FOREIGN_BASE_BYTES <= self._lds_bytes:
                start += _FOREIGN_BASE_BYTES
            spans[root] = range(start, start + size_bytes)
        return spans[root].start

    def _frames_of(self, function: Operation | None) -> list[int]:
        """Where the function's own buffers may start."""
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


def _apart(count: int, size_bytes: int) -> tuple[int, ...]:
    return tuple(index * align_up(size_bytes, 16) for index in range(count))


def _limited(items: Iterable[_Item]) -> list[_Item]:
    found = list(islice(items, MAX_CASES + 1))
    if len(found) > MAX_CASES:
        raise Unprovable(f"it can meet over {MAX_CASES} combinations of buffer and slot")
    return found


def _completed(options: Sequence[Sequence[Lineage]], index: int, wanted: Lineage) -> Case | None:
    """With `wanted` at `index`, the first option of each other memdesc that can go with it."""
    choices, chosen = wanted.choices, {index: wanted}
    for other, lineages in enumerate(options):
        if other == index:
            continue
        for lineage in lineages:
            joined = choices.joined(lineage.choices)
            if joined and not any(_share_bytes(lineage, each) for each in chosen.values()):
                choices, chosen[other] = joined, lineage
                break
        else:
            return None
    return Case([chosen[each] for each in sorted(chosen)], choices)


def _share_bytes(one: Lineage, other: Lineage) -> bool:
    try:
        return one.places().overlaps(other.places())
    except Refuted:  # a view leaves its buffer, which the trial will report
        return False


def _slot_choices(route: Route) -> Iterator[dict[SSAValue, int]]:
    """Every value of the run-time indices that stays within the rings."""
    counts: dict[SSAValue, int] = {}
    for view in route.views:
        if isinstance(view, ttg.MemDescIndexOp) and constant_of(view.index) is None:
            count = memdesc_of(view.src).shape[0]
            counts[view.index] = min(count, counts.get(view.index, count))
    return (dict(zip(counts, slots)) for slots in product(*map(range, counts.values())))


def _step(view: Operation, slots: dict[SSAValue, int]) -> _Step:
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
