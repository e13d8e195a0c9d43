"""The user's own source line, if its file is at hand."""

from __future__ import annotations

from gfxlds.report.terminal.page import Page, Span
from gfxlds.report.terminal.wording import QUIET
from gfxlds.support.source_files import read_python

_MOST_BYTES = 4 << 20


def add_source_line(
    page: Page, dump: str, file: str | None, line: int | None, name: str | None, indent: int
) -> None:
    text = _line_of(dump, file, line) if file and line else ""
    # A line that lacks the variable has probably been edited since the dump was made.
    if text and (name or "") in text:
        margin = f"{line} | "
        room = page.width - indent - len(margin)
        shown = text if len(text) <= room else f"{text[: room - 3]}..."
        page.verbatim(Span(margin, QUIET), shown, indent=indent)


def _line_of(dump: str, file: str, line: int) -> str:
    lines = read_python(file, dump, _MOST_BYTES).splitlines()
    return lines[line - 1].decode("utf-8-sig", "replace").strip() if 0 < line <= len(lines) else ""
