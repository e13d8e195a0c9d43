"""Records the text report as sections, paragraphs and tables, for the HTML page to lay out."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from msgspec import Struct, field

from gfxlds.report.terminal.page import Page, Part, Span, as_span

WIDTH = 1000
"""The page width in characters, which only limits the length of quoted source lines.

The browser wraps all other text.
"""


class Paragraph(Struct, frozen=True):
    """A paragraph of styled text with an optional label, or a line of code."""

    label: Span
    spans: Sequence[Span]
    is_code: bool = False


class Column(Struct, frozen=True):
    """A visible column of a table in the HTML page."""

    name: str
    is_number: bool
    index: int
    """The position of the column's cell in each row."""


class Table(Struct, frozen=True):
    """A table of the HTML page: its visible columns and its rows.

    Each row has all its cells, including those of hidden columns.
    """

    columns: Sequence[Column]
    rows: Sequence[Sequence[Span]]


class Passage(Struct):
    """The paragraphs and tables between two blank lines of the text report."""

    blocks: list[Paragraph | Table] = field(default_factory=list[Paragraph | Table])
    lines: Sequence[int] = ()
    """The TTGIR line numbers of the finding that the passage describes, if it describes one."""


class Section(Struct):
    """A heading of the text report, and the passages under it."""

    title: str
    aside: str = ""
    passages: list[Passage] = field(default_factory=list[Passage])


class Outline(Page):
    """A `Page` that records its contents in `sections` and lays nothing out.

    The first section holds what comes before any heading, and has no title.
    """

    def __init__(self) -> None:
        super().__init__(WIDTH)
        self.sections = [Section("")]
        self._passage = Passage()

    def blank_line(self, about: Sequence[int] = ()) -> None:
        self._passage = Passage(lines=about)

    def heading(self, title: str, aside: str = "") -> None:
        self.sections.append(Section(as_span(title).text, as_span(aside).text))
        self.blank_line()

    def paragraph(self, *parts: Part, indent: int = 0, label: Part = "") -> None:
        self._add(Paragraph(as_span(label), list(map(as_span, parts))))

    def verbatim(self, *parts: Part, indent: int = 0) -> None:
        self._add(Paragraph(Span(""), list(map(as_span, parts)), is_code=True))

    def table(
        self, headers: Sequence[str], rows: Iterable[Sequence[Part]], indent: int = 2
    ) -> None:
        """Add a table to the HTML page's outline.

        Empty columns are dropped. So are those whose header is "?", which hold ASCII drawings for
        the terminal.
        """
        body = [list(map(as_span, row)) for row in rows]
        columns = [
            Column(header.strip(">? "), header.removeprefix("?").startswith(">"), index)
            for index, header in enumerate(headers)
            if header != "?" and any(row[index].text for row in body)
        ]
        self._add(Table(columns, body))

    def _add(self, block: Paragraph | Table) -> None:
        if not self._passage.blocks:
            self.sections[-1].passages.append(self._passage)
        self._passage.blocks.append(block)
