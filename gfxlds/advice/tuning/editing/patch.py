"""Edits to Python files, and their unified diff."""

from __future__ import annotations

import ast
import difflib
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, count
from pathlib import Path
from typing import NamedTuple

from gfxlds.advice.tuning.editing.sources import File
from gfxlds.support.escapes import one_line

Spelling = Callable[[str, str], str]
"""Gives a layout's Gluon as lines, after a lead and at an indent."""


class _Edit(NamedTuple):
    start: tuple[int, int]
    end: tuple[int, int]
    """Each a line, and a byte in it."""
    text: str


class Patch:
    def __init__(self) -> None:
        self._edits = defaultdict[File, dict[_Edit, None]](dict)
        self._names = defaultdict[File, set[str]](set)

    def __str__(self) -> str:
        return "".join(line for file in self._edits for line in self._diff(file))

    def replace(self, file: File, node: ast.expr, text: str) -> None:
        end = node.end_lineno or node.lineno, node.end_col_offset or 0
        self._edits[file][_Edit((node.lineno, node.col_offset), end, text)] = None

    def rewrite(self, file: File, node: ast.expr, spelling: Spelling) -> None:
        """Put a layout in the expression's place."""
        head = file.source.splitlines()[node.lineno - 1][: node.col_offset].decode()
        indent = head[: len(head) - len(head.lstrip())]
        self.replace(file, node, spelling(head.lstrip(), indent)[len(head) :])

    def define(
        self, file: File, before: ast.stmt, stem: str, spelling: Spelling, uses: Sequence[ast.expr]
    ) -> None:
        """Name a layout ahead of a statement, and put that name in the place of each use."""
        taken = self._names[file] | set(re.findall(r"\w+", file.source.decode()))
        name = next(n for k in count(1) if (n := f"{stem}_{k}" if k > 1 else stem) not in taken)
        self._names[file].add(name)
        indent = file.source.splitlines()[before.lineno - 1][: before.col_offset].decode()
        text = spelling(f"{name}: {file.gluon_alias}.constexpr = ", indent)
        self._edits[file][_Edit((before.lineno, 0), (before.lineno, 0), f"{text}\n")] = None
        for each in uses:
            self.replace(file, each, name)

    def _diff(self, file: File) -> Iterator[str]:
        old = file.source.splitlines(keepends=True)
        starts, new = [0, *accumulate(map(len, old), initial=0)], bytearray(file.source)
        newline = "\r\n" if old[0].endswith(b"\r\n") else "\n"
        edits = self._edits[file]
        # Expressions nest or lie apart, and one that is replaced takes its parts with it.
        outer = (
            e
            for e in edits
            if not any(
                o.start <= e.start and e.end <= o.end and o[:2] != e[:2] and e.start < e.end
                for o in edits
            )
        )
        for start, end, text in sorted(outer, key=lambda edit: edit[:2])[::-1]:
            span = slice(starts[start[0]] + start[1], starts[end[0]] + end[1])
            new[span] = text.replace("\n", newline).encode()
        was, now = ([line.decode() for line in each] for each in (old, new.splitlines(True)))
        for line in difflib.unified_diff(was, now, *_labels(file.path)):
            yield line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n"


def _labels(path: Path) -> tuple[str, str]:
    """As `git apply` and `patch -p1` take them, for a file under the working folder."""
    whole = Path(os.path.abspath(path))
    if not whole.is_relative_to(Path.cwd()):
        return one_line(str(whole)), one_line(str(whole))
    name = one_line(whole.relative_to(Path.cwd()).as_posix())
    return f"a/{name}", f"b/{name}"
