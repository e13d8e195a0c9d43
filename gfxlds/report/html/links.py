"""Where a line of the dump leads: to each picture that shows it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple
from urllib.parse import urlencode

_PREFERRED = ("access", "dot", "map", "timeline")
_TABLES = {"LDS map": "map", "Barriers": "timeline", "Loops": ""}
"""The picture to which a table's rows lead, where it is not that of the access."""


class Link(NamedTuple):
    label: str | None
    """None where it leads only to the reason for which there is no picture."""
    address: str


class Links:
    def __init__(self) -> None:
        self._by_line: dict[int, dict[str, Link]] = {}

    def add(self, line: int, picture: str, noun: str | None, choices: Mapping[str, object]) -> None:
        """`choices` are as scripts/choices.js reads them. A line's first in a picture counts."""
        link = Link(noun and f"{noun} {line}", f"#{urlencode({'at': picture, **choices})}")
        self._by_line.setdefault(line, {}).setdefault(picture, link)

    def of_finding(self, lines: Sequence[int], is_race: bool) -> Iterator[Link]:
        """The best picture of each line; for a race, the timeline too."""
        for line in lines:
            drawn = {k: link for k, link in self._by_line.get(line, {}).items() if link.label}
            best = [picture for picture in _PREFERRED if picture in drawn][:1]
            for picture in dict.fromkeys(["timeline"] * (is_race and "timeline" in drawn) + best):
                yield drawn[picture]

    def of_row(self, table: str, line: str) -> Link | None:
        pictures = self._by_line.get(int(line), {}) if line.isdecimal() else {}
        return pictures.get(_TABLES.get(table, "access"))
