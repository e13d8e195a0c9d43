"""Edits to Python files, and their unified diff."""

from __future__ import annotations

import ast
import difflib
import io
import os
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from gfxlds.advice.tuning.editing.refusal import CannotPatch
from gfxlds.advice.tuning.editing.sources import File
from gfxlds.advice.tuning.editing.wrapping import wrapped


class _Edit(NamedTuple):
    start: int
    end: int
    text: str


class Patch:
    def __init__(self) -> None:
        self._edits = defaultdict[File, list[_Edit]](list)

    def replace(self, file: File, start: int, end: int, text: str) -> None:
        """Replace a range of the file's text. Insertions at one place keep their order."""
        self._edits[file].append(_Edit(start, end, text))

    def insert(self, file: File, at: int, text: str) -> None:
        self.replace(file, at, at, text)

    @property
    def folder(self) -> Path:
        """The folder in which the diff applies: the current one, unless a file lies outside it."""
        folders = [file.path.resolve().parent for file in self._edits]
        if all(folder.is_relative_to(Path.cwd()) for folder in folders):
            return Path.cwd()
        return Path(os.path.commonpath(folders))

    def diff(self) -> bytes:
        """Return the diff, whose lines have each file's own encoding and line endings."""
        return b"".join(line for file in self._edits for line in self._diff_of(file))

    def _diff_of(self, file: File) -> Iterator[bytes]:
        if file.text.encode(file.encoding) != file.content:
            raise CannotPatch(f"saving {file.path.name} as {file.encoding} changes other bytes")
        try:
            ast.parse(text := self._edited(file))
        except SyntaxError as error:
            raise CannotPatch(f"the edit would not be valid Python: {error.msg}") from None
        content = wrapped(text, file).encode(file.encoding, "backslashreplace")
        old, new = (io.BytesIO(version).readlines() for version in (file.content, content))
        name = os.fsencode(file.path.resolve().relative_to(self.folder).as_posix())
        labels = _label(b"a/" + name), _label(b"b/" + name)
        for line in difflib.diff_bytes(difflib.unified_diff, old, new, *labels):
            yield line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n"

    def _edited(self, file: File) -> str:
        first = file.lines[0]
        newline = first[len(first.rstrip("\r\n")) :]
        parts: list[str] = []
        done = 0
        for start, end, text in sorted(self._edits[file], key=lambda edit: edit[:2]):
            if start >= done:  # otherwise it lies inside an expression that was replaced
                parts += [file.text[done:start], text.replace("\n", newline)]
                done = end
        return "".join(parts) + file.text[done:]


def _label(name: bytes) -> bytes:
    """Write a file's name as git does, which `patch` reads too."""
    special = {byte for byte in name if byte in b'"\\' or not 0x20 <= byte < 0x7F}
    if special:
        escaped = (b"\\%03o" % byte if byte in special else bytes([byte]) for byte in name)
        return b'"' + b"".join(escaped) + b'"'
    return name + b"\t" if b" " in name else name
