"""The styles, number formats and paragraphs that all text pages share."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence

from gfxlds.analysis.findings.access_findings import ASSUMES
from gfxlds.dialects import amdg, ttg
from gfxlds.dialects.common import position_on_line
from gfxlds.report.records import MODEL, AccessRow, LoopRow, ReportData
from gfxlds.report.terminal.page import Page, Span, add_abbreviations
from gfxlds.support.diagnostics import Diagnostic
from gfxlds.support.phrases import issued, numbered
from gfxlds.support.source_files import base_name
from gfxlds.target.prediction import Prediction

GOOD = "green"
FAIR = "yellow"
BAD = "bold red"
NAME = "bold cyan"
QUIET = "dim"
SEVERITY_STYLES = {"error": BAD, "warning": "bold yellow", "remark": "blue"}

ASSUMED = "*"
"""The footnote mark after a figure that assumes undocumented hardware behaviour."""

_SHORT_OP_NAMES = {
    ttg.ConvertLayoutOp.name: "convert",
    amdg.AsyncTDMCopyGlobalToLocalOp.name: "tdm_load",
    amdg.AsyncTDMCopyLocalToGlobalOp.name: "tdm_store",
    amdg.AsyncTDMFusedCopyGlobalToLocalOp.name: "tdm_fused",
    amdg.LocalLoadPackedTransposedOp.name: "load_packed",
    ttg.LocalAtomicScatterRMWOp.name: "atomic",
    ttg.AsyncCopyGlobalToLocalOp.name: "async_load",
    amdg.AsyncCopyLocalToGlobalOp.name: "async_store",
}
_MOST_PLACES = 4
_ASYNC_MNEMONIC = re.compile(r"\w+_async_\w+_(?=b\d+)")


def format_number(number: int | None) -> str:
    """Return a number with thousands separators, or a dash if it is not known."""
    return "-" if number is None else f"{number:,}"


def format_ratio(cycles: int | None, ideal_cycles: int | None) -> Span:
    """Return the ratio of cycles to the ideal, such as `2.0x`, coloured by how bad it is."""
    if not cycles or not ideal_cycles:
        return Span("-")
    ratio = cycles / ideal_cycles
    # A small loss must not be rounded to none.
    text = f"{max(ratio, 1.01):.2f}x" if 1 < ratio < 1.1 else f"{ratio:.1f}x"
    if ratio <= 1:
        return Span(text, GOOD)
    return Span(text, FAIR if ratio <= 2 else BAD)


def format_instructions(instructions: Mapping[str, int]) -> str:
    """Return instruction counts for a table cell, with async mnemonics cut to `async b128`."""
    return _ASYNC_MNEMONIC.sub("async ", issued(instructions))


def format_conflicts(bank_degree: int, has_partition_conflict: bool) -> Span:
    """Return the table cell that names an access's conflicts, such as `8-way bank, partition`."""
    conflicts = [f"{bank_degree}-way bank"] if bank_degree > 1 else []
    if has_partition_conflict:
        conflicts.append("partition")
    return Span(", ".join(conflicts), FAIR)


def format_places(diagnostics: Sequence[Diagnostic]) -> str:
    """Return where some diagnostics are, as in `at gemm.py:26, gemm.py:31`.

    If any has no Python line, the dump's lines are given instead, as in `on lines 47, 52`.
    """
    sources = [diagnostic.source for diagnostic in diagnostics if diagnostic.source]
    if len(sources) < len(diagnostics):
        return f"on {numbered('line', sorted({diagnostic.line for diagnostic in diagnostics}))}"
    places = sorted({(source.file, source.line) for source in sources})
    shown = ", ".join(format_location(*place) for place in places[:_MOST_PLACES])
    more = f" and {len(places) - _MOST_PLACES} more" if len(places) > _MOST_PLACES else ""
    return f"at {shown}{more}"


def format_dump_line(report: ReportData, line: int | None) -> str:
    """Return where the op on a line of the dump is: `at gemm.py:26`, or else `on line 47`."""
    source = position_on_line(report.analysed.kernel.module, line or 0).source
    return f"at {format_location(source.file, source.line)}" if source else f"on line {line}"


def format_location(file: str | None, line: int | None) -> str:
    """Return a source location such as `gemm.py:26`, or "" if the file is not known."""
    return f"{base_name(file)}:{line}" if file else ""


def short_op_name(name: str) -> str:
    """Return the name that tables give an op, such as `load` for `ttg.local_load`."""
    if name in _SHORT_OP_NAMES:
        return _SHORT_OP_NAMES[name]
    return name.partition(".")[2].removeprefix("local_").removeprefix("async_")


def access_name(row: AccessRow) -> str:
    """Return an access's op and variable, such as `load lhs`. A `local_alloc` is a `store`."""
    op = short_op_name(row.op).replace("alloc", "store")
    return f"{op} {row.name or ''}".strip()


def accesses_in(loop: LoopRow, report: ReportData) -> list[AccessRow]:
    """Return the accesses of a loop, without those of the loops nested in it."""
    return [row for row in report.accesses if row.loop_line == loop.line]


def assumption_mark(rows: Iterable[AccessRow]) -> str:
    """Return `*` if any access's cycles assume undocumented hardware behaviour, else ""."""
    return ASSUMED if any(row.assumptions for row in rows) else ""


def format_cycles(cycles: int | None, rows: Iterable[AccessRow]) -> str:
    """Return a cycle count for a table cell, followed by `*` or a space.

    The `*` says that an access in `rows` assumes undocumented hardware behaviour.
    """
    return format_number(cycles) + (assumption_mark(rows) or " ")


def add_diagnostic(page: Page, diagnostic: Diagnostic, indent: int, in_full: bool = True) -> None:
    """Add a diagnostic's message to a page and, if `in_full`, its notes and its fix.

    Notes that state an assumption are left out, since `add_footer` lists each of them once.
    """
    label = Span(f"{diagnostic.severity}: ", SEVERITY_STYLES[diagnostic.severity])
    page.paragraph(
        diagnostic.message, Span(f" [{diagnostic.code}]", QUIET), indent=indent, label=label
    )
    if not in_full:
        return
    text_column = indent + len(label.text)
    for note in diagnostic.notes:
        if not note.startswith(ASSUMES):
            page.paragraph(note, indent=text_column - len("note: "), label=Span("note: ", QUIET))
    if diagnostic.fix:
        page.paragraph(diagnostic.fix, indent=text_column - len("fix: "), label=Span("fix: ", GOOD))


def add_footer(
    page: Page, optimize: bool, predictions: Iterable[Prediction], assumptions: Iterable[str] = ()
) -> None:
    """Add the footer: the assumptions, which figures are modelled, and the Triton predicted."""
    page.blank_line()
    if distinct := list(dict.fromkeys(assumptions)):
        text = f"Assumes what AMD does not document: {'; '.join(distinct)}."
        page.paragraph(Span(text, QUIET), label=Span(f"{ASSUMED} ", QUIET))
    predictions = list(dict.fromkeys(predictions))
    releases = " and ".join(sorted({str(triton.release) for triton in predictions})) or "Triton"
    if optimize:
        headroom = f"headroom: a {releases} build does not get them"
        claim = f"Optimized offsets and instructions are {headroom}."
    else:
        claim = f"Offsets and instructions predict {releases}."
    caveats = dict.fromkeys(caveat for triton in predictions for caveat in triton.caveats())
    page.paragraph(Span(" ".join([MODEL, claim, *caveats]), QUIET))


def add_key(page: Page, code: str | None = None) -> None:
    """End a page by expanding the abbreviations on it, and by saying how to look up a `code`."""
    add_abbreviations(page)
    if code:
        page.paragraph(Span(f"To have a finding explained, run `gfxlds rule {code}`.", QUIET))
