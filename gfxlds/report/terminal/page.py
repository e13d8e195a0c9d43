"""`Page`, which lays out styled paragraphs and tables to a given width.

The `rich` library only measures and colours the text, and never parses it as markup. Its own layout
is not used, because importing its console and tables takes longer than analysing most kernels, and
piped output needs neither.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest
from typing import TYPE_CHECKING, NamedTuple

from gfxlds.support.escapes import one_line

if TYPE_CHECKING:
    from rich.console import Console, ConsoleOptions, RenderResult

DEFAULT_WIDTH = 80
_ABBREVIATIONS = {
    "CU": "compute unit",
    "HBM": "high-bandwidth memory",
    "TDM": "Tensor Data Mover",
    "VGPR": "vector register",
    "WGP": "workgroup processor",
}
_GUTTER = "  "
_LONGEST_WORD = 36
"""The length above which a table may split a word, so that one name cannot widen every row."""
_WORD = re.compile(
    r"""
    [ ]*(?:
        `[^`]{1,40}`              # a short command
      | \[[^][]{1,24}\]           # a short list
      | \([^()]{1,20}\)           # a short aside
      | (?<=\d)[ ](?=B\b|ds_)     # the space between a number and its unit
      | [^ ]
    )+
    | [ ]+
    """,
    re.VERBOSE,
)
"""A piece of text in which a line must not break, with the spaces before it."""


class Span(NamedTuple):
    """A piece of text in one style."""

    text: str
    style: str = ""
    """The name of a rich style, such as "bold red"."""


Part = str | Span
"""A piece of text, plain or styled."""
_Line = list[Span]


class Page:
    """A page of text under construction.

    `str(page)` gives plain text, and the `rich` library prints the page in colour.
    """

    def __init__(self, width: int = DEFAULT_WIDTH) -> None:
        self.width = width
        self._lines: list[_Line] = []

    def __str__(self) -> str:
        return "\n".join(map(_plain_text, self._lines))

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        from rich.text import Text

        for line in self._lines:
            text = Text.assemble(*line)
            text.rstrip()
            yield text

    def blank_line(self, about: Sequence[int] = ()) -> None:
        """Add a blank line, unless the page is empty or already ends with one.

        `about` lists the dump lines that the next passage concerns, for the HTML page's links.
        """
        if self._lines and self._lines[-1]:
            self._lines.append([])

    def heading(self, title: str, aside: str = "") -> None:
        """Start a section with a bold title, followed by `aside` in parentheses."""
        self.blank_line()
        self.paragraph(Span(title, "bold"), Span(f" ({aside})" if aside else "", "dim"))

    def paragraph(self, *parts: Part, indent: int = 0, label: Part = "") -> None:
        """Add a wrapped paragraph. It starts with `label`, and its other lines hang under it."""
        prefix = as_span(label)
        label_width = _display_width(prefix.text)
        for line in _wrap(parts, self.width - indent - label_width):
            self._lines.append([Span(" " * indent), prefix, *line])
            prefix = Span(" " * label_width)

    def verbatim(self, *parts: Part, indent: int = 0) -> None:
        """Add one line without wrapping it, so that code can be copied intact."""
        self._lines.append([Span(" " * indent), *map(as_span, parts)])

    def table(
        self, headers: Sequence[str], rows: Iterable[Sequence[Part]], indent: int = 2
    ) -> None:
        """Add a table, wrapping its cells until it fits. No text is ever cut off.

        A header may start with `?`, for an optional column that is dropped if there is no room,
        and then with `>`, for a right-aligned column. Empty columns are always dropped.
        """
        grid = [[as_span(cell) for cell in row] for row in rows]
        columns = [index for index in range(len(headers)) if any(row[index].text for row in grid)]
        if any(headers):
            grid.insert(0, [Span(one_line(header.lstrip(">?")), "dim") for header in headers])
        room = self.width - indent
        widths = _column_widths(headers, grid, columns, room)
        if _table_width(widths) > room:
            columns = [index for index in columns if not headers[index].startswith("?")]
            widths = _column_widths(headers, grid, columns, room)
        right_aligned = [_is_right_aligned(headers[index]) for index in columns]
        for row in grid:
            cells = [row[index] for index in columns]
            for line in _lay_out_row(cells, widths, right_aligned):
                self._lines.append([Span(" " * indent), *line])


def add_abbreviations(page: Page, is_apart: bool = False) -> None:
    """Add a line that expands the abbreviations on a page, after a blank one if `is_apart`."""
    words = set(re.findall(r"\b([A-Z]{2,4})s?\b", str(page)))
    if terms := [f"{short}: {long}." for short, long in _ABBREVIATIONS.items() if short in words]:
        if is_apart:
            page.blank_line()
        page.paragraph(Span(" ".join(terms), "dim"))


def as_span(part: Part) -> Span:
    """Return a piece of text as a `Span`, with its control characters escaped."""
    return Span(one_line(part)) if isinstance(part, str) else Span(one_line(part.text), part.style)


def _plain_text(line: _Line) -> str:
    return "".join(span.text for span in line).rstrip()


def _display_width(text: str) -> int:
    """Return the number of terminal columns that `text` takes."""
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def _split_words(parts: Iterable[Part]) -> list[_Line]:
    """Return the words of a paragraph. A word has several spans if its style changes midway."""
    words: list[_Line] = []
    for text, style in map(as_span, parts):
        for word in _WORD.findall(text):
            if words and not word.startswith(" ") and not words[-1][-1].text.endswith(" "):
                words[-1].append(Span(word, style))
            else:
                words.append([Span(word, style)])
    return words


def _wrap(parts: Iterable[Part], width: int) -> Iterator[_Line]:
    """Yield the lines of a wrapped paragraph. A word longer than `width` stays whole."""
    line: _Line = []
    line_width = 0
    for word in _split_words(parts):
        if line_width and line_width + sum(_display_width(span.text) for span in word) > width:
            if word[0].text.isspace():
                continue
            yield line
            line = []
            line_width = 0
            word[0] = Span(word[0].text.lstrip(), word[0].style)
        line += word
        line_width += sum(_display_width(span.text) for span in word)
    yield line


def _is_right_aligned(header: str) -> bool:
    return header.removeprefix("?").startswith(">")


def _column_widths(
    headers: Sequence[str], grid: Sequence[_Line], columns: Sequence[int], room: int
) -> list[int]:
    """Return a width for each of `columns`, narrowing the widest until the table fits in `room`.

    A right-aligned column holds numbers, and is never narrowed. Cells wrap at their spaces before
    any long word, such as a kernel's name, is split.
    """
    widths: list[int] = []
    min_widths: list[int] = []
    word_widths: list[int] = []
    for column in columns:
        texts = [row[column].text for row in grid]
        width = min(max(map(_display_width, texts)), room)
        widths.append(width)
        words = (word.strip() for text in texts for word in _WORD.findall(text))
        word_widths.append(max(map(_display_width, words)))
        is_fixed = _is_right_aligned(headers[column])
        min_widths.append(width if is_fixed else min(word_widths[-1], _LONGEST_WORD))
    while _table_width(widths) > room:
        shrinkable = [index for index, width in enumerate(widths) if width > min_widths[index]]
        if not shrinkable:
            break
        widest = max(shrinkable, key=lambda i: (widths[i] > word_widths[i], widths[i]))
        widths[widest] -= 1
    return widths


def _table_width(widths: Sequence[int]) -> int:
    return sum(widths) + len(_GUTTER) * (len(widths) - 1)


def _lay_out_row(
    cells: Sequence[Span], widths: Sequence[int], right_aligned: Sequence[bool]
) -> Iterator[_Line]:
    """Yield the lines of one table row, with each cell wrapped and padded to its width."""
    wrapped_cells = [_wrap_cell(cell, width) for cell, width in zip(cells, widths)]
    for texts in zip_longest(*wrapped_cells, fillvalue=""):
        line: _Line = []
        for text, cell, width, is_right in zip(texts, cells, widths, right_aligned):
            padding = " " * (width - _display_width(text))
            if is_right:
                line += [Span(padding), Span(text, cell.style), Span(_GUTTER)]
            else:
                line += [Span(text, cell.style), Span(padding + _GUTTER)]
        yield line


def _wrap_cell(cell: Span, width: int) -> Iterator[str]:
    """Yield the lines of a table cell, splitting any word that is longer than `width`."""
    if _display_width(cell.text) <= width:
        yield cell.text
        return
    for text in map(_plain_text, _wrap([cell], width)):
        if _display_width(text) <= width:
            yield text
        else:
            from rich.cells import chop_cells

            yield from chop_cells(text, width)
