"""The user's own source line, if its file is at hand."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

from gfxlds.terminal.page import Page, Span
from gfxlds.terminal.wording import QUIET, base_name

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
    """Looks where the dump says, and then beside the dump. A dump may name any file at all."""
    for path in (Path(file), Path(dump).parent / base_name(file)):
        with suppress(OSError, ValueError):
            if path.suffix == ".py" and path.is_file() and path.stat().st_size <= _MOST_BYTES:
                lines = path.read_text("utf-8-sig", errors="replace").split("\n")
                return lines[line - 1].strip() if 0 < line <= len(lines) else ""
    return ""
