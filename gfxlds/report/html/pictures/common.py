"""What the pictures' data share."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterable
from typing import Any

from xdsl.ir import Operation

from gfxlds.analysis.ir.points_to import Location
from gfxlds.analysis.kernel import LdsKernel
from gfxlds.dialects.common import position_of, source_of
from gfxlds.dialects.ttg import LocalAllocOp
from gfxlds.layout.shared import Padding
from gfxlds.support.escapes import one_line

Data = dict[str, Any]
MOST_BITS = 30
"""Of a place or a packed element: JavaScript XORs signed 32-bit integers."""


class Pool:
    """Stores equal records once, since an unrolled loop repeats them."""

    def __init__(self) -> None:
        self.records: list[Any] = []
        self._numbers: dict[str, int] = {}

    def number(self, record: Any) -> int:
        number = self._numbers.setdefault(json.dumps(record), len(self.records))
        if number == len(self.records):
            self.records.append(record)
        return number


class LineIds:
    """Names for a link: `52`, and then `52.2` if that line has more."""

    def __init__(self) -> None:
        self._counts = Counter[int]()

    def next(self, line: int) -> str:
        self._counts[line] += 1
        return f"{line}.{self._counts[line]}" if self._counts[line] > 1 else str(line)


def variable_of(op: Operation) -> str:
    return one_line(source_of(op).variable or "")


def memory(offset_bits: int, element_bytes: int, padding: Padding) -> Data:
    """What turns a place into an address, given a view."""
    return {"offset_bits": offset_bits, "element_bytes": element_bytes, "padding": padding}


class BufferNames:
    """A buffer's variable, with its line where several have that one."""

    def __init__(self, kernel: LdsKernel) -> None:
        self._uses = Counter(variable_of(op) for op in kernel.ops if isinstance(op, LocalAllocOp))

    def of(self, alloc: Operation) -> str:
        variable, line = variable_of(alloc), position_of(alloc).line
        is_unique = variable and self._uses[variable] == 1
        return variable if is_unique else f"{variable or 'buffer'} {line}"

    def views(self, locations: Iterable[Location]) -> Data:
        """In ring order, and which of them was given first."""
        given = list(dict.fromkeys(locations))
        ordered = sorted(given, key=lambda each: (_line(each), each.slot or 0))
        found = [
            {"name": self._view(each), "bases": each.view.bases_bytes, "origin": each.view.origin}
            for each in ordered
        ]
        return {"each": found, "first": ordered.index(given[0])}

    def _view(self, location: Location) -> str:
        name = self.of(location.allocation) if location.allocation else "an unknown buffer"
        return name if location.slot is None else f"slot {location.slot} of {name}"


def _line(location: Location) -> int:
    return position_of(location.allocation).line if location.allocation else 0
