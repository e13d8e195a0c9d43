"""Edits to Python files and their unified diff, with long new lines broken as a formatter would."""

from __future__ import annotations

import ast
import difflib
import io
import os
import tokenize
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from gfxlds.advice.tuning.editing.source import PythonFile, indent_of, split_lines

_EDIT_BY_HAND = "run `gfxlds tune` without --patch, and write its layouts into the kernel by hand"


PASS_THE_LAYOUT = "pass the layout to {helper} as an argument, and tune again"
INDENT = "    "
_NARROW, _WIDE = 88, 100


class CannotPatch(Exception):
    """The reason why a tuning cannot be written as a patch, and what to do instead."""

    def __init__(self, reason: str, fix: str = _EDIT_BY_HAND) -> None:
        super().__init__(reason)
        self.reason, self.fix = reason, fix


class Patch:
    """A set of edits to the text of Python files."""

    def __init__(self) -> None:
        self._edits = defaultdict[PythonFile, list[tuple[int, int, str]]](list)

    def replace(self, file: PythonFile, start: int, end: int, text: str) -> None:
        """Replace a range of the file's text. Insertions at one place keep their order."""
        self._edits[file].append((start, end, text))

    def insert(self, file: PythonFile, at: int, text: str) -> None:
        self.replace(file, at, at, text)

    @property
    def folder(self) -> Path:
        """The folder to which the diff's paths are relative.

        It is the current folder if that contains every edited file, and otherwise the files'
        deepest common folder.
        """
        folders = [file.path.resolve().parent for file in self._edits]
        if all(folder.is_relative_to(Path.cwd()) for folder in folders):
            return Path.cwd()
        return Path(os.path.commonpath(folders))

    def diff(self) -> bytes:
        """Return the diff, whose lines have each file's own encoding and line endings."""
        return b"".join(line for file in self._edits for line in self._diff_of(file))

    def _diff_of(self, file: PythonFile) -> Iterator[bytes]:
        if file.text.encode(file.encoding) != file.content:
            raise CannotPatch(f"saving {file.path.name} as {file.encoding} changes other bytes")
        text = self._edited(file)
        try:
            ast.parse(text)
        except SyntaxError as error:
            raise CannotPatch(f"the edit would not be valid Python: {error.msg}") from None
        content = _wrap_long_lines(text, file).encode(file.encoding, "backslashreplace")
        old, new = (io.BytesIO(version).readlines() for version in (file.content, content))
        name = os.fsencode(file.path.resolve().relative_to(self.folder).as_posix())
        labels = _label(b"a/" + name), _label(b"b/" + name)
        for line in difflib.diff_bytes(difflib.unified_diff, old, new, *labels):
            yield line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n"

    def _edited(self, file: PythonFile) -> str:
        newline = _line_ending(file.lines[0])
        parts: list[str] = []
        done = 0
        for start, end, text in sorted(self._edits[file], key=lambda edit: edit[:2]):
            if start >= done:  # otherwise it lies inside an expression that was replaced
                parts += [file.text[done:start], text.replace("\n", newline)]
                done = end
        return "".join(parts) + file.text[done:]


def _label(name: bytes) -> bytes:
    """Return a file's name, quoted as git does. `patch` reads that form too."""
    special = {byte for byte in name if byte in b'"\\' or not 0x20 <= byte < 0x7F}
    if special:
        escaped = (b"\\%03o" % byte if byte in special else bytes([byte]) for byte in name)
        return b'"' + b"".join(escaped) + b'"'
    return name + b"\t" if b" " in name else name


class _Bracket(NamedTuple):
    """The positions of a pair of brackets and of its commas, as (line from 1, column)."""

    opening: tuple[int, int]
    closing: tuple[int, int]
    commas: list[tuple[int, int]]


def _line_ending(line: str) -> str:
    return line[len(line.rstrip("\r\n")) :]


def width_of(file: PythonFile) -> int:
    """Return the line length that the file seems to be formatted to."""
    return _WIDE if any(len(line.rstrip()) > _NARROW for line in file.lines) else _NARROW


def _wrap_long_lines(text: str, file: PythonFile) -> str:
    """Return the file's new text, with its long new lines broken inside brackets."""
    width = width_of(file)
    old_lines = set(file.lines)
    lines = split_lines(text)
    index = 0
    while index < len(lines):
        line = lines[index]
        code = line.rstrip("\r\n")
        is_long = len(code) > width and line not in old_lines
        if is_long and (parts := _break_line(code, index + 1, _brackets(lines), width)):
            ending = line[len(code) :]
            separator = ending or _line_ending(lines[index - 1])
            lines[index : index + 1] = split_lines(separator.join(parts) + ending)
        else:
            index += 1
    return "".join(lines)


def _break_line(code: str, number: int, brackets: list[_Bracket], width: int) -> list[str] | None:
    """Split a long line of code into shorter lines, or return None if it cannot be split.

    If the line is part of a bracketed list that already spans lines, break after a comma. Otherwise
    move the contents of its widest brackets to lines of their own.
    """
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
    closed: list[_Bracket] = []
    unclosed: list[_Bracket] = []
    text = "".join(lines)
    for token in tokenize.generate_tokens(io.StringIO(text, newline=None).readline):
        if token.type != tokenize.OP:
            continue
        if token.string in ("(", "["):
            unclosed.append(_Bracket(token.start, token.start, []))
        elif token.string in (")", "]"):
            closed.append(unclosed.pop()._replace(closing=token.start))
        elif token.string == "," and unclosed:
            unclosed[-1].commas.append(token.start)
    return closed
