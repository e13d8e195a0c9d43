"""Styled lines of a given width.

Rich measures and colours them, but does not lay them out: importing its console and tables takes
longer than analysing most kernels, and a pipe needs neither. Text is never read as markup.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest
from typing import TYPE_CHECKING, NamedTuple

from gfxlds.terminal.escapes import one_line

if TYPE_CHECKING:
    from rich.console import Console, ConsoleOptions, RenderResult

DEFAULT_WIDTH = 80
_GUTTER = "  "
_NARROWEST_COLUMN = 8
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

    def gap(self) -> None:
        if self._lines and self._lines[-1]:
            self._lines.append([])

    def heading(self, title: str, aside: str = "") -> None:
        self.gap()
        self.say(Span(title, "bold"), Span(f" ({aside})" if aside else "", "dim"))

    def say(self, *parts: Part, indent: int = 0, label: Part = "") -> None:
        """A paragraph, which hangs from its label."""
        first = _span(label)
        hang = _cells(first.text)
        for number, line in enumerate(_wrapped(parts, self.width - indent - hang)):
            lead = Span(" " * hang) if number else first
            self._lines.append([Span(" " * indent), lead, *line])

    def verbatim(self, *parts: Part, indent: int = 0) -> None:
        """One line, however long: code has to survive being copied."""
        self._lines.append([Span(" " * indent), *map(_span, parts)])

    def table(
        self, headers: Sequence[str], rows: Iterable[Sequence[Part]], indent: int = 2
    ) -> None:
        """A header that starts with `>` aligns its column to the right. Empty columns are left out.

        The other columns fold until the table fits, so that nothing is ever cut off.
        """
        body = [[_span(cell) for cell in row] for row in rows]
        kept = [index for index in range(len(headers)) if any(row[index].text for row in body)]
        is_right = [headers[index].startswith(">") for index in kept]
        grid = [[row[index] for index in kept] for row in body]
        if any(headers):
            grid.insert(0, [Span(one_line(headers[i].lstrip(">")), "dim") for i in kept])
        widths = _fitted(list(zip(*grid)), is_right, self.width - indent)
        for row in grid:
            folded = [list(_folded(cell, width)) for cell, width in zip(row, widths)]
            for texts in zip_longest(*folded, fillvalue=""):
                line = [Span(" " * indent)]
                for text, cell, width, right in zip(texts, row, widths, is_right):
                    room = " " * (width - _cells(text))
                    before, after = (room, _GUTTER) if right else ("", room + _GUTTER)
                    line += [Span(before), Span(text, cell.style), Span(after)]
                self._lines.append(line)


def _span(part: Part) -> Span:
    return Span(one_line(part)) if isinstance(part, str) else Span(one_line(part.text), part.style)


def _cells(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def _wrapped(parts: Iterable[Part], width: int) -> Iterator[_Line]:
    """A word that is longer than a line, such as a path, stays whole."""
    words: list[_Line] = []
    for text, style in map(_span, parts):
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


def _fitted(columns: Sequence[Sequence[Span]], is_right: Sequence[bool], room: int) -> list[int]:
    """Narrow the widest column of text first; split words only when that is not enough."""
    widths = [max(_cells(cell.text) for cell in column) for column in columns]
    widths = [width if right else min(width, room) for width, right in zip(widths, is_right)]
    longest_words = [
        max(_cells(word.strip()) for cell in column for word in _WORD.findall(cell.text))
        for column in columns
    ]
    excess = sum(widths) + len(_GUTTER) * (len(widths) - 1) - room
    # The last column goes before the others, which tend to hold the names that people search for.
    but_last = [*longest_words[:-1], 2 * _NARROWEST_COLUMN]
    for floors in (longest_words, but_last, [_NARROWEST_COLUMN] * len(widths)):
        while excess > 0 and (
            slack := [i for i, right in enumerate(is_right) if not right and widths[i] > floors[i]]
        ):
            widths[max(slack, key=widths.__getitem__)] -= 1
            excess -= 1
    return widths


def _folded(cell: Span, width: int) -> Iterator[str]:
    if _cells(cell.text) <= width:
        yield cell.text
        return
    from rich.cells import chop_cells

    for line in _wrapped([cell], width):
        yield from chop_cells("".join(span.text for span in line).rstrip(), width)
