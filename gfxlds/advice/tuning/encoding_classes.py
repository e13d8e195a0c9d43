"""Equivalence classes of values whose encodings must change together.

Classes follow the data flow. Using the same attribute alias, such as `#shared`, does not put values
in one class, since one alias may serve unrelated buffers.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Generic, TypeVar

from msgspec import Struct
from xdsl.ir import Operation, SSAValue
from xdsl.utils.disjoint_set import DisjointSet

from gfxlds.analysis.ir import flow
from gfxlds.dialects.traits import ControlFlow, is_a
from gfxlds.layout.linear import LayoutError

Encoding = TypeVar("Encoding")


class Link(Struct, Generic[Encoding], frozen=True):
    """A rule that derives one value's encoding from another's, such as across a transpose."""

    source: SSAValue
    target: SSAValue
    forward: Callable[[Encoding], Encoding]
    backward: Callable[[Encoding], Encoding] | None = None


class EncodingClass(Struct, Generic[Encoding], frozen=True, eq=False):
    """A group of IR values in which choosing one encoding determines all the others."""

    leaders: Mapping[SSAValue, SSAValue]
    """A map from each value to the one that represents its set, as in union-find.

    Values with the same representative must have identical encodings.
    """
    links: Sequence[Link[Encoding]]
    ops: Sequence[Operation]
    """The ops that define or use the values, in program order, except control-flow ops."""

    def spread(
        self,
        seeds: Mapping[SSAValue, Encoding],
        agree: Callable[[SSAValue, Encoding, Encoding], bool] = lambda _, a, b: a == b,
    ) -> dict[SSAValue, Encoding]:
        """Derive the encodings of the whole group of values from those given in `seeds`.

        Values that must have equal encodings share one representative, which is the key in `seeds`
        and in the result. Raises LayoutError if an encoding stays undetermined, or if `agree`
        rejects two encodings derived for one value.
        """
        known = dict(seeds)
        count = 0
        ends = [(self.leaders[link.source], self.leaders[link.target], link) for link in self.links]
        while count < len(known):
            count = len(known)
            for source, target, link in ends:
                if source in known and target not in known:
                    known[target] = link.forward(known[source])
                elif target in known and source not in known and link.backward:
                    known[source] = link.backward(known[target])
        if any(source not in known or target not in known for source, target, _ in ends):
            raise LayoutError("some layouts do not follow from the others")
        for source, target, link in ends:
            if not agree(link.target, link.forward(known[source]), known[target]):
                raise LayoutError("two views need different layouts")
        return known

    def first(self, is_wanted: Callable[[Operation], bool]) -> Operation | None:
        return next(filter(is_wanted, self.ops), None)

    def outside_argument(self) -> SSAValue | None:
        """Return a value of the class that is an argument of the kernel, if there is one."""
        arguments = filter(flow.is_function_argument, self.leaders)
        return next((value for value in arguments if not flow.sources(value)), None)


class EncodingClassBuilder(Generic[Encoding]):
    """Groups the values that `is_wanted` accepts into classes that change encoding together.

    Values that are connected through control flow, selects or calls are grouped automatically. The
    caller adds every other constraint.
    """

    def __init__(self, ops: Sequence[Operation], is_wanted: Callable[[SSAValue], bool]) -> None:
        self._values = dict.fromkeys(filter(is_wanted, values_in(ops)))
        self._same = DisjointSet(list(self._values))
        self._related = DisjointSet(list(self._values))
        self._links: list[Link[Encoding]] = []
        self.touching = [
            (op, touched)
            for op in ops
            if not is_a(op, ControlFlow)
            and (touched := [v for v in (*op.operands, *op.results) if v in self._values])
        ]
        for value in self._values:
            self.same([value, *(v for v in flow.sources(value) if v in self._values)])

    def same(self, values: Sequence[SSAValue]) -> None:
        """Record that the values must have the same encoding."""
        for first, second in pairwise(values):
            self._same.union_left(first, second)
        self.related(values)

    def related(self, values: Sequence[SSAValue]) -> None:
        """Record that the values must change layout together, though not to one encoding."""
        for first, second in pairwise(values):
            self._related.union_left(first, second)

    def link(self, link: Link[Encoding]) -> None:
        self._links.append(link)
        self.related([link.source, link.target])

    def classes(self) -> Iterator[EncodingClass[Encoding]]:
        find = self._related.find
        leaders: dict[SSAValue, dict[SSAValue, SSAValue]] = defaultdict(dict)
        links: dict[SSAValue, list[Link[Encoding]]] = defaultdict(list)
        ops: dict[SSAValue, list[Operation]] = defaultdict(list)
        for value in self._values:
            leaders[find(value)][value] = self._same.find(value)
        for link in self._links:
            links[find(link.source)].append(link)
        for op, touched in self.touching:
            for root in dict.fromkeys(map(find, touched)):
                ops[root].append(op)
        return (EncodingClass(members, links[root], ops[root]) for root, members in leaders.items())


def values_in(ops: Iterable[Operation]) -> Iterator[SSAValue]:
    for op in ops:
        yield from op.results
        for region in op.regions:
            for block in region.blocks:
                yield from block.args
