"""Styled lines of a given width.

Rich measures and colours them, but does not lay them out: importing its console and tables takes
longer than analysing most kernels, and a pipe needs neither. Text is never read as markup.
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
_GUTTER = "  "
_LONGEST_WORD = 36
"""A longer word is split in a table, so that one name cannot widen every row."""
# Lines break at spaces, though not inside a short command, list or aside, nor before a unit.
_WORD = re.compile(
    r" *(?:`[^`]{1,40}`|\[[^][]{1,24}\]|\([^()]{1,20}\)|(?<=\d) (?=B\b|ds_)|[^ ])+| +"
)


class Span(NamedTuple):
    text: str
    style: str = ""
    """As rich spells styles."""


Part = str | Span
_Line = list[Span]


class Page:
    """`str` gives the plain text, and a rich console prints it in colour."""

    def __init__(self, width: int = DEFAULT_WIDTH) -> None:
        self.width = width
        self._lines: list[_Line] = []

    def __str__(self) -> str:
        return "\n".join("".join(span.text for span in line).rstrip() for line in self._lines)

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        from rich.text import Text

        for line in self._lines:
            text = Text.assemble(*line)
            text.rstrip()
            yield text

    def gap(self, about: Sequence[int] = ()) -> None:
        """`about` are the dump's lines that the next passage concerns, which HTML links to."""
        if self._lines and self._lines[-1]:
            self._lines.append([])

    def heading(self, title: str, aside: str = "") -> None:
        self.gap()
        self.say(Span(title, "bold"), Span(f" ({aside})" if aside else "", "dim"))

    def say(self, *parts: Part, indent: int = 0, label: Part = "") -> None:
        """A paragraph, which hangs from its label."""
        first = as_span(label)
        hang = _cells(first.text)
        for number, line in enumerate(_wrapped(parts, self.width - indent - hang)):
            lead = Span(" " * hang) if number else first
            self._lines.append([Span(" " * indent), lead, *line])

    def verbatim(self, *parts: Part, indent: int = 0) -> None:
        """One line, however long: code has to survive being copied."""
        self._lines.append([Span(" " * indent), *map(as_span, parts)])

    def table(
        self, headers: Sequence[str], rows: Iterable[Sequence[Part]], indent: int = 2
    ) -> None:
        """A header that starts with `>` aligns right; a `?` before all marks an extra.

        Empty columns are left out, and extras too if there is no room. Text folds between words
        until the table fits, and nothing is ever cut off.
        """
        body = [[as_span(cell) for cell in row] for row in rows]
        used = [index for index in range(len(headers)) if any(row[index].text for row in body)]
        if any(headers):
            body.insert(0, [Span(one_line(header.lstrip(">?")), "dim") for header in headers])
        room = self.width - indent
        if _table_width(_fitted(headers, body, used, room)) > room:
            used = [index for index in used if not headers[index].startswith("?")]
        widths = _fitted(headers, body, used, room)
        is_right = [">" in headers[index][:2] for index in used]
        grid = ([row[index] for index in used] for row in body)
        for row in grid:
            folded = [list(_folded(cell, width)) for cell, width in zip(row, widths)]
            for texts in zip_longest(*folded, fillvalue=""):
                line = [Span(" " * indent)]
                for text, cell, width, right in zip(texts, row, widths, is_right):
                    fill = " " * (width - _cells(text))
                    before, after = (fill, _GUTTER) if right else ("", fill + _GUTTER)
                    line += [Span(before), Span(text, cell.style), Span(after)]
                self._lines.append(line)


def as_span(part: Part) -> Span:
    return Span(one_line(part)) if isinstance(part, str) else Span(one_line(part.text), part.style)


def _cells(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def _wrapped(parts: Iterable[Part], width: int) -> Iterator[_Line]:
    """A word that is longer than a line, such as a path, stays whole."""
    words: list[_Line] = []
    for text, style in map(as_span, parts):
        for word in _WORD.findall(text):
            if words and not word.startswith(" ") and not words[-1][-1].text.endswith(" "):
                words[-1].append(Span(word, style))
            else:
                words.append([Span(word, style)])
    line: _Line = []
    used = 0
    for word in words:
        if used and used + sum(_cells(span.text) for span in word) > width:
            if word[0].text.isspace():
                continue
            yield line
            line, used = [], 0
            word[0] = Span(word[0].text.lstrip(), word[0].style)
        line += word
        used += sum(_cells(span.text) for span in word)
    yield line


def _fitted(
    headers: Sequence[str], body: Sequence[_Line], used: Sequence[int], room: int
) -> list[int]:
    """The widths of the used columns. The widest text gives way first."""
    widths: list[int] = []
    floors: list[int] = []
    for index in used:
        texts = [row[index].text for row in body]
        words = (word.strip() for text in texts for word in _WORD.findall(text))
        widths.append(min(max(map(_cells, texts)), room))
        is_number = ">" in headers[index][:2]
        floors.append(widths[-1] if is_number else min(max(map(_cells, words)), _LONGEST_WORD))
    while _table_width(widths) > room and (
        slack := [index for index, floor in enumerate(floors) if widths[index] > floor]
    ):
        widths[max(slack, key=widths.__getitem__)] -= 1
    return widths


def _table_width(widths: Sequence[int]) -> int:
    return sum(widths) + len(_GUTTER) * (len(widths) - 1)


def _folded(cell: Span, width: int) -> Iterator[str]:
    if _cells(cell.text) <= width:
        yield cell.text
        return
    for line in _wrapped([cell], width):
        if _cells(text := "".join(span.text for span in line).rstrip()) <= width:
            yield text
        else:
            from rich.cells import chop_cells

            yield from chop_cells(text, width)
