"""The text report with its structure kept, so that the page can lay out the very same words."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from gfxlds.report.terminal.page import Page, Part, Span, as_span

WIDTH = 1000
"""A browser folds the lines, so this only cuts a quoted line of source."""


@dataclass(frozen=True)
class Paragraph:
    label: Span
    spans: Sequence[Span]
    is_code: bool = False


@dataclass(frozen=True)
class Column:
    name: str
    is_number: bool
    index: int
    """Of its cell in each row."""


@dataclass(frozen=True)
class Table:
    columns: Sequence[Column]
    rows: Sequence[Sequence[Span]]


@dataclass
class Passage:
    """What the text sets between two blank lines."""

    blocks: list[Paragraph | Table] = field(default_factory=list[Paragraph | Table])
    lines: Sequence[int] = ()
    """For a finding: those of the dump that it is about."""


@dataclass
class Section:
    title: str
    aside: str = ""
    passages: list[Passage] = field(default_factory=list[Passage])


class Outline(Page):
    """The first section has no title."""

    def __init__(self) -> None:
        super().__init__(WIDTH)
        self.sections, self._passage = [Section("")], Passage()

    def gap(self, about: Sequence[int] = ()) -> None:
        self._passage = Passage(lines=about)

    def heading(self, title: str, aside: str = "") -> None:
        self.sections.append(Section(as_span(title).text, as_span(aside).text))
        self.gap()

    def say(self, *parts: Part, indent: int = 0, label: Part = "") -> None:
        self._add(Paragraph(as_span(label), list(map(as_span, parts))))

    def verbatim(self, *parts: Part, indent: int = 0) -> None:
        self._add(Paragraph(Span(""), list(map(as_span, parts)), is_code=True))

    def table(
        self, headers: Sequence[str], rows: Iterable[Sequence[Part]], indent: int = 2
    ) -> None:
        """Without empty columns, nor those that have no name and only draw with characters."""
        body = [list(map(as_span, row)) for row in rows]
        columns = [
            Column(header.strip(">? "), header.startswith(">"), index)
            for index, header in enumerate(headers)
            if header != "?" and any(row[index].text for row in body)
        ]
        self._add(Table(columns, body))

    def _add(self, block: Paragraph | Table) -> None:
        if not self._passage.blocks:
            self.sections[-1].passages.append(self._passage)
        self._passage.blocks.append(block)
