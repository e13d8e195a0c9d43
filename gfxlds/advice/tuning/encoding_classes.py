"""Values whose encodings must change together, and how one's encoding gives the others'.

Ties follow the data flow and never an alias: one `#shared` may serve unrelated buffers.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from xdsl.ir import Operation, SSAValue

from gfxlds.analysis.ir import flow
from gfxlds.layout.linear import LayoutError

Encoding = TypeVar("Encoding")

_PASSING = ("scf.", "cf.", "ttg.warp_specialize", "ttg.warp_yield", "tt.call", "tt.return")


@dataclass(frozen=True)
class Link(Generic[Encoding]):
    """An op, such as a transpose, whose result's encoding is a function of its operand's."""

    source: SSAValue
    target: SSAValue
    forward: Callable[[Encoding], Encoding]
    backward: Callable[[Encoding], Encoding] | None = None


@dataclass(frozen=True, eq=False)
class EncodingClass(Generic[Encoding]):
    leaders: Mapping[SSAValue, SSAValue]
    """For each value, one that stands for all those that have the very same encoding."""
    links: Sequence[Link[Encoding]]
    ops: Sequence[Operation]
    """Those that make or use the values, in program order, but for plain control flow."""

    def spread(
        self,
        seeds: Mapping[SSAValue, Encoding],
        agree: Callable[[SSAValue, Encoding, Encoding], bool] = lambda _, a, b: a == b,
    ) -> dict[SSAValue, Encoding]:
        """Every leader's encoding, given some. Raises LayoutError if the links cannot all hold."""
        known, count = dict(seeds), 0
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
        """An argument that no call passes. Its type is part of the kernel's interface."""
        arguments = filter(flow.is_function_argument, self.leaders)
        return next((value for value in arguments if not flow.sources(value)), None)


class EncodingClassBuilder(Generic[Encoding]):
    """Collects the ties among the wanted values. Those of control flow it finds itself."""

    def __init__(self, ops: Sequence[Operation], is_wanted: Callable[[SSAValue], bool]) -> None:
        self._values = dict.fromkeys(filter(is_wanted, values_in(ops)))
        self._same, self._related = _Sets(), _Sets()
        self._links: list[Link[Encoding]] = []
        self.touching = [
            (op, touched)
            for op in ops
            if not op.name.startswith(_PASSING)
            and (touched := [v for v in (*op.operands, *op.results) if v in self._values])
        ]
        for value in self._values:
            self.same([value, *flow.sources(value)])

    def same(self, values: Sequence[SSAValue]) -> None:
        self._same.join(values)
        self._related.join(values)

    def related(self, values: Sequence[SSAValue]) -> None:
        self._related.join(values)

    def link(self, link: Link[Encoding]) -> None:
        self._links.append(link)
        self._related.join([link.source, link.target])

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
        return (EncodingClass(each, links[root], ops[root]) for root, each in leaders.items())


def values_in(ops: Iterable[Operation]) -> Iterator[SSAValue]:
    """The results of the ops, and the arguments of their blocks."""
    for op in ops:
        yield from op.results
        for region in op.regions:
            for block in region.blocks:
                yield from block.args


class _Sets:
    """Union-find."""

    def __init__(self) -> None:
        self._parents: dict[SSAValue, SSAValue] = {}

    def find(self, value: SSAValue) -> SSAValue:
        parents = self._parents
        while (parent := parents.get(value, value)) is not value:
            parents[value] = parents.get(parent, parent)
            value = parents[value]
        return value

    def join(self, values: Sequence[SSAValue]) -> None:
        for value in values[1:]:
            self._parents[self.find(value)] = self.find(values[0])
