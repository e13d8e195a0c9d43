"""The terminal text of `gfxlds explain`: the answer, then what to change, then the derivation."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from gfxlds.advice.explain.records import (
    ExplainedRejection,
    ExplainedTransfer,
    ExplanationData,
    Fix,
    LayoutBases,
)
from gfxlds.layout.linear import Basis
from gfxlds.report.records import BarrierRow
from gfxlds.report.terminal.page import DEFAULT_WIDTH, Page, Part, Span
from gfxlds.report.terminal.quoting import add_source_line
from gfxlds.report.terminal.tables import add_copy_details
from gfxlds.report.terminal.wording import (
    ASSUMED,
    BAD,
    FAIR,
    GOOD,
    NAME,
    QUIET,
    add_diagnostic,
    add_footer,
    add_key,
    format_location,
    format_number,
    format_ratio,
    short_op_name,
)
from gfxlds.support.phrases import issued, numbered, shape_text
from gfxlds.target import TARGETS, Target

_STEPS = {
    "tile": "the run of consecutive offsets that the instruction needs",
    "quotient": "cvt divided on the left by tile: how that run repeats",
    "reps": "the quotient in whole offsets again: where each run starts",
    "fullTile": "the exchange: [element of a read, lane that read it]",
    "addrLayout": "the offset that each lane addresses; issue counts instructions",
}
_PARTITION_ADVICE = (
    ": even and odd warps must use different 64 KiB partitions. That takes a change to the warps' "
    "layout and to all buffers together, so run `gfxlds tune`, which finds one or says why "
    "there is none."
)
_INPUTS = ("register", "issue", "lane", "warp", "block")


def explanation_page(explanation: ExplanationData, width: int = DEFAULT_WIDTH) -> Page:
    page = Page(width)
    row = explanation.access
    _add_answer(page, explanation)
    for transfer in explanation.transfers:
        _add_layouts(page, transfer, len(explanation.transfers) > 1)
        _add_partition_conflict(page, transfer)
    _add_fixes(page, explanation)
    for copy in row.copies:
        add_copy_details(page, copy)
    for transfer in explanation.transfers:
        _add_derivation(page, transfer)
    assumptions = (text for part in (row, *explanation.fixes) for text in part.assumptions)
    add_footer(page, explanation.optimize, [explanation.triton], assumptions)
    add_key(page, next((diagnostic.code for diagnostic in explanation.diagnostics), None))
    return page


def _add_answer(page: Page, explanation: ExplanationData) -> None:
    row = explanation.access
    shape = shape_text((*explanation.shape, explanation.element_type))
    of_shape = f" of {shape}" if explanation.element_type else ""
    page.paragraph(Span(row.op, "bold"), f"{of_shape}, on line {row.line} of {explanation.file}")
    if place := format_location(row.source_file, row.source_line):
        others = explanation.other_lines
        verb = "does" if len(others) == 1 else "do"
        also = f", as {verb} {numbered('line', others)}" if others else ""
        name = [Span(row.name, NAME), " at "] if row.name else []
        page.paragraph("It comes from ", *name, place, also, ".")
        add_source_line(page, explanation.file, row.source_file, row.source_line, row.name, 2)
    page.blank_line()
    if row.instructions:
        page.paragraph(
            f"{issued(row.instructions)} in each warp", indent=2, label=Span("Becomes  ", "bold")
        )
    page.paragraph(*_cost_text(explanation), indent=2, label=Span("Takes    ", "bold"))
    for transfer in explanation.transfers:
        if why := _why_narrow(transfer, TARGETS[explanation.target]):
            page.paragraph(why, indent=2, label=Span("Because  ", "bold"))
    for barrier in explanation.barriers:
        page.paragraph(_barrier_text(barrier, row.line), indent=2, label=Span("Barrier  ", "bold"))
    if explanation.diagnostics:
        page.blank_line()
    for diagnostic in explanation.diagnostics:
        # The notes and fix of a narrow-access finding only refer the user to `explain`.
        add_diagnostic(page, diagnostic, 2, in_full=not diagnostic.code.startswith("narrow-"))


def _barrier_text(barrier: BarrierRow, line: int) -> str:
    where = "here" if barrier.line == line else f"before line {barrier.line}"
    needed = {True: "needed", False: "needless", None: "not known to be needed"}[barrier.needed]
    return f"{barrier.count} {where}, {needed}: {barrier.reason}"


def _why_narrow(transfer: ExplainedTransfer, target: Target) -> str | None:
    """Say why the first wider instruction was rejected. Return None if no wider one was."""
    widths = {name: instruction.bytes for name, instruction in target.by_mnemonic.items()}
    used = widths.get(transfer.instruction)
    wider = [other for other in transfer.rejected if used and widths[other.instruction] > used]
    if not wider or transfer.shared_encoding is None:
        return None
    name, basis = wider[0].instruction, wider[0].basis
    if not (basis and basis.found and basis.inside_tile and not any(basis.found[1:])):
        return f"{name} does not fit: {wider[0].reason}"
    step = 1 << basis.bit
    return (
        f"{name} needs neighbouring {basis.in_dim}s to hold neighbours in LDS, but the elements "
        f"of {basis.in_dim}s 0 and {step} lie {basis.found[0]:,} apart, not {step}"
    )


def _cost_text(explanation: ExplanationData) -> Iterator[Part]:
    row = explanation.access
    if row.cycles is None:
        yield f"no modelled cycles: {row.not_analysed}"
        return
    yield f"{row.cycles:,}{ASSUMED if row.assumptions else ''} modelled cycles, "
    yield format_ratio(row.cycles, row.ideal_cycles)
    yield f" the ideal {format_number(row.ideal_cycles)}"
    if row.worst_cycles != row.cycles:
        yield f"; {format_number(row.worst_cycles)} with the slowest ring slot"


def _add_layouts(page: Page, transfer: ExplainedTransfer, is_one_of_two: bool) -> None:
    page.heading(f"The {transfer.direction}'s layouts" if is_one_of_two else "Layouts")
    page.paragraph(transfer.register_encoding, indent=2, label=Span("registers  ", QUIET))
    rounds = f", used in {transfer.rounds} rounds" if transfer.rounds > 1 else ""
    encoding = transfer.shared_encoding or f"scratch that Triton lays out itself{rounds}"
    page.paragraph(encoding, indent=2, label=Span("shared     ", QUIET))
    for name, bases in transfer.shared_layout.bases.items():
        if bases:
            images = (f"{1 << bit}:{_basis_text(basis)}" for bit, basis in enumerate(bases))
            page.paragraph(f"{name} -> element:  {'  '.join(images)}", indent=13)
    page.blank_line()
    outputs = " and ".join(transfer.cvt.outputs)
    page.paragraph(
        f"The register layout gives each basis an element, and cvt is that element's {outputs} "
        f"in the shared layout{', before padding' if transfer.padding else ''}.",
        indent=2,
    )
    failed = next((rejection for rejection in transfer.rejected if rejection.basis), None)
    columns = {"register layout": transfer.register_layout, "cvt": transfer.cvt}
    if transfer.shared_encoding is None:  # cvt's registers are those of one round
        del columns["register layout"]
    marks = _failure_marks(transfer, failed) if failed else {}
    _add_bases(page, columns, marks, f"for {failed.instruction}" if failed else "")
    if transfer.rejected:
        page.blank_line()
    for rejection in transfer.rejected:
        title = Span(f"Not {rejection.instruction}", FAIR)
        page.paragraph(title, f": {rejection.reason}.", indent=2)


def _failure_marks(transfer: ExplainedTransfer, rejection: ExplainedRejection) -> dict[str, Span]:
    """Return the notes that mark which bases made left division fail for an instruction.

    They go in the table of bases, and are keyed by the label of their row, such as `lane=4`.
    """
    failure, tile = rejection.basis, rejection.tile
    assert failure is not None and tile is not None
    bit = failure.bit
    bases = transfer.cvt.bases.get(failure.in_dim, ())
    # The division may have taken the registers in another order.
    if failure.found in bases and bases[bit : bit + 1] != (failure.found,):
        bit = bases.index(failure.found)
    marks = {
        f"lane={1 << index}": Span(f"must be {_basis_text(wanted)} too", FAIR)
        for index, wanted in enumerate(tile.bases.get("lane", ()))
        if transfer.cvt.bases["lane"][index] not in (wanted, (*wanted, 0))
    }
    run = 1 << sum(map(len, tile.bases.values()))
    need = _basis_text(failure.expected) if failure.inside_tile else f"a multiple of {run}"
    return marks | {f"{failure.in_dim}={1 << bit}": Span(f"<-- fails: must be {need}", BAD)}


def _add_partition_conflict(page: Page, transfer: ExplainedTransfer) -> None:
    if not transfer.meeting:
        return
    page.heading("Which partitions the warps use", "in the first instruction with a conflict")
    rows = (
        (
            str(footprint.warp),
            "odd" if footprint.port else "even",
            format_number(footprint.first_byte),
            format_number(footprint.last_byte),
            " ".join(map(str, footprint.partitions)),
        )
        for footprint in transfer.meeting
    )
    page.table((">warp", "SIMD pair", ">first byte", ">last byte", "partitions"), rows)


def _add_fixes(page: Page, explanation: ExplanationData) -> None:
    fixes, no_fixes, transfers = explanation.fixes, explanation.no_fixes, explanation.transfers
    if explanation.optimize and any(transfer.rejected for transfer in transfers):
        page.blank_line()
        page.paragraph("Fixes are for Triton's own selection: leave --optimize out to see them.")
    has_conflict = any(transfer.meeting and transfer.shared_encoding for transfer in transfers)
    if fixes or no_fixes or has_conflict:
        aside = "choose one; the cycles are modelled with that change made"
        page.heading("What to change", aside if len(fixes) > 1 else "")
    for fix in fixes:
        _add_fix(page, fix, explanation.access.cycles or 0)
    for no_fix in no_fixes:
        page.blank_line()
        title = Span(f"No fix on the {no_fix.side} side", "bold")
        page.paragraph(title, f" for {no_fix.instruction}: {no_fix.reason}.", indent=2)
    if has_conflict:
        page.blank_line()
        page.paragraph(Span("For the partition conflict", "bold"), _PARTITION_ADVICE, indent=2)


def _add_fix(page: Page, fix: Fix, cycles_now: int) -> None:
    page.blank_line()
    name = f" {fix.buffer_name}" if fix.buffer_name else ""
    what = f"the buffer{name} (line {fix.buffer_line})" if fix.side == "shared" else "the tensor"
    is_no_wider = fix.goal == "transposed"
    aside = ", only if you want it transposed, as that is no wider" if is_no_wider else ""
    page.paragraph(
        Span(f"On the {fix.side} side", "bold"), f"{aside}: give {what} this layout.", indent=2
    )
    page.verbatim(Span("TTGIR  ", QUIET), fix.ttgir, indent=4)
    page.verbatim(Span("Gluon  ", QUIET), fix.gluon, indent=4)
    style = ""
    if fix.cycles != cycles_now:
        style = GOOD if fix.cycles < cycles_now else BAD
    degree = fix.bank_conflict_degree
    page.paragraph(
        f"{issued(fix.instructions)} in ",
        Span(f"{fix.cycles:,}{ASSUMED if fix.assumptions else ''} cycles", style),
        ", as now" if fix.cycles == cycles_now else f" instead of {cycles_now:,}",
        f"; its bank conflict is {degree}-way" if degree > 1 else ", with no bank conflict",
        indent=4,
        label=Span("Gives  ", QUIET),
    )
    effects = [
        f"the {short_op_name(effect.op)} on line {effect.line} "
        f"goes from {issued(effect.instructions_before)} "
        f"in {format_number(effect.cycles_before)} cycles to {issued(effect.instructions)} "
        f"in {format_number(effect.cycles)}"
        for effect in fix.side_effects
    ]
    if fix.side == "shared" and not effects:
        effects.append("no other access changes")
    for text in (*effects, *fix.caveats):
        page.paragraph(text, indent=4, label=Span("Also   ", QUIET))


def _add_derivation(page: Page, transfer: ExplainedTransfer) -> None:
    page.heading(f"From cvt to the addresses of {transfer.instruction}")
    layouts = (transfer.tile, transfer.quotient, transfer.reps, transfer.full_tile)
    steps = zip(_STEPS, (*layouts, transfer.addr_layout))
    columns = {name: layout for name, layout in steps if layout}
    page.table(("", ""), ((Span(name, QUIET), _STEPS[name]) for name in columns))
    if not any(transfer.tile.bases.values()):
        page.paragraph("Here tile is a single element, so it has no bases.", indent=2)
    if transfer.registers != tuple(1 << bit for bit in range(len(transfer.cvt.bases["register"]))):
        order = ", ".join(map(str, transfer.registers)) or "none, as all are copies"
        page.paragraph(f"cvt's register bases are taken in this order: {order}.", indent=2)
    page.blank_line()
    _add_bases(page, columns)
    page.blank_line()
    addresses = " ".join(map(str, transfer.first_addresses))
    page.paragraph(
        f"In warp 0's first instruction, the lanes address these bytes: {addresses}", indent=2
    )


def _add_bases(
    page: Page,
    columns: Mapping[str, LayoutBases],
    marks: Mapping[str, Span] = {},
    heading: str = "",
) -> None:
    """Add a table of layouts, with a column for each layout and a row for each basis.

    The last column has the title `heading`. It shows the notes in `marks`, which are keyed by a
    row's label, such as "lane=4".
    """
    rows: list[Sequence[Part]] = []
    for name in _INPUTS:
        all_bases = [layout.bases.get(name, ()) for layout in columns.values()]
        for bit in range(max(map(len, all_bases))):
            label = f"{name}={1 << bit}"
            images = (_basis_text(bases[bit]) if bit < len(bases) else "" for bases in all_bases)
            rows.append((label, *images, marks.get(label, "")))
    page.table(("basis", *columns, heading), rows, indent=4)


def _basis_text(basis: Basis) -> str:
    return str(list(basis))
