"""The helpers that all pictures share: links, ids, buffer names and a pool of repeated records."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple
from urllib.parse import urlencode

from xdsl.ir import Operation

from gfxlds.analysis.ir.memdesc import Location
from gfxlds.analysis.kernel import LdsKernel
from gfxlds.dialects.common import position_of, source_of
from gfxlds.dialects.ttg import LocalAllocOp
from gfxlds.layout.shared import Padding
from gfxlds.support.escapes import one_line

JsonObject = dict[str, Any]

_PICTURES_BY_PREFERENCE = ("access", "dot", "map", "timeline")
_PICTURE_OF_TABLE = {"LDS map": "map", "Barriers": "timeline", "Loops": ""}
"""A map from a table's title to the picture that its rows link to, or "" for no link.

The rows of any other table link to the "access" picture.
"""


class Link(NamedTuple):
    """A hyperlink in the HTML report, which opens the picture of the op on one TTGIR line."""

    label: str | None
    """The link's text.

    It is None if the op cannot be drawn, so that the link leads only to a message that says why.
    """
    href: str


class Links:
    """An index from each dump line to the pictures that show it."""

    def __init__(self) -> None:
        self._by_line: dict[int, dict[str, Link]] = {}

    def add(self, line: int, picture: str, noun: str | None, choices: Mapping[str, object]) -> None:
        """Add a link from a TTGIR line to `picture`, unless the line already has one to it.

        `choices` are the settings of the picture's controls that bring the line into view: see
        scripts/choices.js.
        """
        label = f"{noun} {line}" if noun else None
        link = Link(label, f"#{urlencode({'at': picture, **choices})}")
        self._by_line.setdefault(line, {}).setdefault(picture, link)

    def for_finding(self, lines: Sequence[int], is_race: bool) -> Iterator[Link]:
        """Yield a link to the most relevant picture of each of a finding's TTGIR lines.

        If the finding is a race, also yield each line's link to the timeline.
        """
        for line in lines:
            links = self._by_line.get(line, {})
            drawn = [
                picture
                for picture in _PICTURES_BY_PREFERENCE
                if picture in links and links[picture].label
            ]
            if is_race and "timeline" in drawn[1:]:
                yield links["timeline"]
            if drawn:
                yield links[drawn[0]]

    def for_row(self, table: str, first_cell: str) -> Link | None:
        """Return the picture link for a row of the table titled `table`, or None.

        A row can have a link only if its first cell is a TTGIR line number.
        """
        if not first_cell.isdecimal():
            return None
        links = self._by_line.get(int(first_cell), {})
        return links.get(_PICTURE_OF_TABLE.get(table, "access"))


class RecordPool:
    """A list that stores equal JSON records once, since an unrolled loop repeats them."""

    def __init__(self) -> None:
        self.records: list[Any] = []
        self._indices: dict[str, int] = {}

    def intern(self, record: Any) -> int:
        """Return the index of `record` in `records`, appending it if it is new."""
        index = self._indices.setdefault(json.dumps(record), len(self.records))
        if index == len(self.records):
            self.records.append(record)
        return index


class LineIds:
    """Makes unique ids from TTGIR line numbers: `52` for line 52's first item, then `52.2`."""

    def __init__(self) -> None:
        self._counts = Counter[int]()

    def next(self, line: int) -> str:
        self._counts[line] += 1
        return f"{line}.{self._counts[line]}" if self._counts[line] > 1 else str(line)


class BufferNames:
    """The names by which the pictures refer to a kernel's buffers and their ring slots."""

    def __init__(self, kernel: LdsKernel) -> None:
        self._uses = Counter(variable_of(op) for op in kernel.ops if isinstance(op, LocalAllocOp))

    def of(self, alloc: Operation) -> str:
        """Return a buffer's display name, which is the name of its Python variable.

        The line number is appended if the buffer has no variable, or shares the name with another.
        """
        variable = variable_of(alloc)
        if variable and self._uses[variable] == 1:
            return variable
        return f"{variable or 'buffer'} {line_of(alloc)}"

    def views(self, locations: Iterable[Location]) -> JsonObject:
        """Return JSON data with the name and base addresses of each buffer slot in `locations`.

        "each" lists them by buffer and slot number. "first" is the index in that list of the first
        of `locations`.
        """

        def ring_order(location: Location) -> tuple[int, int]:
            return line_of(location.allocation) if location.allocation else 0, location.slot or 0

        distinct = list(dict.fromkeys(locations))
        ordered = sorted(distinct, key=ring_order)
        return {"each": list(map(self._view_data, ordered)), "first": ordered.index(distinct[0])}

    def _view_data(self, location: Location) -> JsonObject:
        name = self.of(location.allocation) if location.allocation else "an unknown buffer"
        if location.slot is not None:
            name = f"slot {location.slot} of {name}"
        return {"name": name, "bases": location.view.bases_bytes, "origin": location.view.origin}


def line_of(op: Operation) -> int:
    return position_of(op).line


def variable_of(op: Operation) -> str:
    """Return the source variable of an op with control characters escaped, or "" if it has none."""
    return one_line(source_of(op).variable or "")


def memory_data(offset_bits: int, element_bytes: int, padding: Padding) -> JsonObject:
    """Return the parameters with which scripts/layouts.js turns element offsets into addresses."""
    return {"offset_bits": offset_bits, "element_bytes": element_bytes, "padding": padding}
