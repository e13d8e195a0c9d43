"""The phrases and colours that all pages share."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping

from gfxlds.analysis.findings.conflicts import ASSUMES
from gfxlds.report.records import MODEL, PREDICTS
from gfxlds.report.terminal.page import Page, Span
from gfxlds.support.diagnostics import Diagnostic
from gfxlds.support.phrases import issued
from gfxlds.support.source_files import base_name

GOOD, FAIR, BAD, NAME, QUIET = "green", "yellow", "bold red", "bold cyan", "dim"
SEVERITY_STYLES = {"error": BAD, "warning": "bold yellow", "remark": "blue"}
UNITS = {"lds": "LDS", "matrix": "the matrix unit", "hbm": "HBM"}
ASSUMED = "*"
"""Marks a figure that rests on an assumption."""

_OPS = {
    "ttg.convert_layout": "convert",
    "amdg.async_tdm_copy_global_to_local": "tdm_load",
    "amdg.async_tdm_copy_local_to_global": "tdm_store",
    "amdg.async_tdm_fused_copy_global_to_local": "tdm_fused",
    "amdg.local_load_packed_transposed": "load_packed",
    "ttg.local_atomic_scatter_rmw": "atomic",
    "ttg.async_copy_global_to_local": "async_load",
    "amdg.async_copy_local_to_global": "async_store",
}
_ASYNC_MNEMONIC = re.compile(r"\w+_async_\w+_(?=b\d+)")


def figure(number: int | None) -> str:
    """What is not known is a dash, never 0."""
    return "-" if number is None else f"{number:,}"


def times_ideal(cycles: int | None, ideal_cycles: int | None) -> Span:
    if not cycles or not ideal_cycles:
        return Span("-")
    ratio = cycles / ideal_cycles
    # A small loss must not be rounded to none.
    text = f"{max(ratio, 1.01):.2f}x" if 1 < ratio < 1.1 else f"{ratio:.1f}x"
    return Span(text, GOOD if ratio <= 1 else FAIR if ratio <= 2 else BAD)


def issued_briefly(instructions: Mapping[str, int]) -> str:
    """For a table, whose row already says which way an async copy goes."""
    return _ASYNC_MNEMONIC.sub("async ", issued(instructions))


def short_op(name: str) -> str:
    return _OPS.get(name) or name.partition(".")[2].removeprefix("local_").removeprefix("async_")


def source_place(file: str | None, line: int | None) -> str:
    return f"{base_name(file)}:{line}" if file else ""


def own_notes(diagnostic: Diagnostic) -> list[str]:
    """Without the assumptions, which a page lists once, at its foot."""
    return [note for note in diagnostic.notes if not note.startswith(ASSUMES)]


def basis(optimize: bool) -> str:
    """What kind of figures a page holds."""
    if optimize:
        headroom = f"headroom: a {PREDICTS} build does not get them"
        return f"{MODEL} Optimized offsets and instructions are {headroom}."
    return f"{MODEL} Offsets and instructions predict {PREDICTS}."


def add_diagnostic(page: Page, diagnostic: Diagnostic, indent: int, in_full: bool = True) -> None:
    """Without its place, or the assumptions that `add_basis` lists."""
    label = Span(f"{diagnostic.severity}: ", SEVERITY_STYLES[diagnostic.severity])
    code = Span(f" [{diagnostic.code}]", QUIET)
    page.say(diagnostic.message, code, indent=indent, label=label)
    hang = indent + len(label.text)
    for note in own_notes(diagnostic) if in_full else ():
        page.say(note, indent=hang - len("note: "), label=Span("note: ", QUIET))
    if diagnostic.fix and in_full:
        page.say(diagnostic.fix, indent=hang - len("fix: "), label=Span("fix: ", GOOD))


def add_basis(page: Page, optimize: bool, assumptions: Iterable[str] = ()) -> None:
    """Every page ends with it."""
    page.gap()
    if assumed := list(dict.fromkeys(assumptions)):
        text = f"Assumes what AMD does not document: {'; '.join(assumed)}."
        page.say(Span(text, QUIET), label=Span(f"{ASSUMED} ", QUIET))
    page.say(Span(basis(optimize), QUIET))
