"""Names for printing: a value keeps the name it had in the input wherever that is free."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from xdsl.ir import Operation, SSAValue

from gfxlds.dialects.syntax.values import spelling_of


def name_values(op: Operation) -> dict[int, str]:
    """By id, the text of each value inside an op, such as `%acc` or `%loop#1`."""
    namer = _Namer()
    namer.name_regions(op)
    return namer.names


def result_groups(op: Operation) -> list[Sequence[SSAValue]]:
    """Results that share a name, as in `%name:2`. Ones named apart stay apart."""
    results = op.results
    if len(results) > 1 and len({spelling_of(r) or r.name_hint for r in results}) == 1:
        return [results]
    return [(result,) for result in results]


class _Namer:
    def __init__(self) -> None:
        self.names: dict[int, str] = {}
        self._taken: set[str] = set()
        self._counts: dict[str, int] = defaultdict(int)

    def name_regions(self, owner: Operation) -> None:
        for region in owner.regions:
            if owner.name == "tt.func":
                self._counts.clear()
            groups: list[Sequence[SSAValue]] = []
            nesting: list[Operation] = []
            for block in region.blocks:
                groups += [(argument,) for argument in block.args]
                for op in block.ops:
                    groups += result_groups(op)
                    if op.regions:
                        nesting.append(op)
            # The names from the input are claimed first, so that no new name displaces one.
            kept = [self._claim(spelling_of(group[0])) for group in groups]
            names = [name or self._invent(g[0].name_hint) for name, g in zip(kept, groups)]
            for name, group in zip(names, groups):
                for index, value in enumerate(group):
                    self.names[id(value)] = f"%{name}#{index}" if len(group) > 1 else f"%{name}"
            for op in nesting:
                self.name_regions(op)
            self._taken.difference_update(names)

    def _claim(self, name: str | None) -> str | None:
        if name is None or name in self._taken:
            return None
        self._taken.add(name)
        return name

    def _invent(self, hint: str | None) -> str:
        prefix = f"{hint}_" if hint else ""
        name = self._claim(hint)
        while name is None:
            name = self._claim(f"{prefix}{self._counts[prefix]}")
            self._counts[prefix] += 1
        return name
