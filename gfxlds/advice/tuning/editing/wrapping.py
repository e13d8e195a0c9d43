"""Breaks the lines that an edit has made too long, in the way that formatters do."""

from __future__ import annotations

import io
import tokenize
from typing import NamedTuple

from gfxlds.advice.tuning.editing.sources import File, indent_of, split_lines

INDENT = "    "
_NARROW, _WIDE = 88, 100


class _Bracket(NamedTuple):
    opening: tuple[int, int]
    closing: tuple[int, int]
    commas: list[tuple[int, int]]
    """Each position is a line, counted from 1, and a column."""


def width_of(file: File) -> int:
    """Return the length of an ordinary line in this file."""
    return _WIDE if any(len(line.rstrip()) > _NARROW for line in file.lines) else _NARROW


def wrapped(text: str, file: File) -> str:
    """Return the file's new text, with its long new lines broken inside brackets."""
    width, settled = width_of(file), set(file.lines)
    lines = split_lines(text)
    index = 0
    while index < len(lines):
        line = lines[index]
        code = line.rstrip("\r\n")
        is_long = len(code) > width and line not in settled
        if is_long and (parts := _broken(code, index + 1, _brackets(lines), width)):
            ending = line[len(code) :]
            separator = ending or lines[index - 1][len(lines[index - 1].rstrip("\r\n")) :]
            lines[index : index + 1] = split_lines(separator.join(parts) + ending)
        else:
            index += 1
    return "".join(lines)


def _broken(code: str, number: int, brackets: list[_Bracket], width: int) -> list[str] | None:
    """Break the line between the items of a list that spans lines, or else inside a bracket."""
    indent = indent_of(code)
    breaks: list[tuple[int, str]] = []
    for opening, closing, commas in brackets:
        if opening[0] != closing[0]:
            continuation = " " * (opening[1] + 1) if opening[0] == number else indent
            columns = [column + 1 for line, column in commas if line == number]
            breaks += [(column, continuation) for column in columns if column <= width]
    # Nothing is gained by a break that only a comment follows.
    breaks = [(at, lead) for at, lead in breaks if code[at:].strip()[:1] not in ("", "#")]
    if breaks:
        column, continuation = max(breaks)
        return [code[:column], continuation + code[column:].lstrip()]

    within = [pair for pair in brackets if pair.opening[0] == number == pair.closing[0]]
    widest = max(within, key=lambda pair: pair.closing[1] - pair.opening[1], default=None)
    if not widest or widest.closing[1] - widest.opening[1] <= 2 * len(INDENT):
        return None
    start, end = widest.opening[1] + 1, widest.closing[1]
    items = [code[start:end]]
    is_call = code[start - 1] == "("
    if is_call and widest.commas and len(indent + INDENT + items[0]) > width:
        cuts = [start, *(column + 1 for _, column in widest.commas)]
        items = [code[left:right] for left, right in zip(cuts, [*cuts[1:], end])]
        items = [item.strip().removesuffix(",") + "," for item in items if item.strip()]
    return [code[:start], *(indent + INDENT + item for item in items), indent + code[end:]]


def _brackets(lines: list[str]) -> list[_Bracket]:
    found: list[_Bracket] = []
    unclosed: list[_Bracket] = []
    text = "".join(lines)
    for token in tokenize.generate_tokens(io.StringIO(text, newline=None).readline):
        if token.type != tokenize.OP:
            continue
        if token.string in ("(", "["):
            unclosed.append(_Bracket(token.start, token.start, []))
        elif token.string in (")", "]"):
            found.append(unclosed.pop()._replace(closing=token.start))
        elif token.string == "," and unclosed:
            unclosed[-1].commas.append(token.start)
    return found
