"""The kernel's own text, as it appears in faults, totals and printed output."""

from __future__ import annotations

from xdsl.ir import Operation

from gfxlds.dialects.common import source_of


def printable(text: str) -> str:
    """The kernel's own text, with no control characters left to reach a terminal."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def source_line(op: Operation) -> str | None:
    """`file:line` in the kernel's source, where the dump records it."""
    source = source_of(op)
    return f"{printable(source.file)}:{source.line}" if source.file else None
