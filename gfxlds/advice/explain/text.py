"""One access: the answer first, then what to change, then the derivation."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from gfxlds.advice.explain.records import ExplanationData, Fix, Layout, Refusal, Transfer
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
    "layout and to all buffers together, so run `gfxlds tune`, which finds it or says why not."
)
_INPUTS = ("register", "issue", "lane", "warp", "block")


def explanation_page(explanation: ExplanationData, width: int = DEFAULT_WIDTH) -> Page:
    page, row = Page(width), explanation.access
    _add_answer(page, explanation)
    for transfer in explanation.transfers:
        _add_choice(page, transfer, len(explanation.transfers) > 1)
        _add_meeting(page, transfer)
    _add_fixes(page, explanation)
    for copy in row.copies:
        add_copy_details(page, copy)
    for transfer in explanation.transfers:
        _add_derivation(page, transfer)
    assumed = (each for part in (row, *explanation.fixes) for each in part.assumptions)
    add_footer(page, explanation.optimize, assumed)
    return page


def _add_answer(page: Page, explanation: ExplanationData) -> None:
    row = explanation.access
    shape = shape_text((*explanation.shape, explanation.element_type))
    of = f" of {shape}" if explanation.element_type else ""
    page.paragraph(Span(row.op, "bold"), f"{of}, on line {row.line} of {explanation.file}")
    if place := format_location(row.source_file, row.source_line):
        others = explanation.other_lines
        also = f", as {'does' if len(others) == 1 else 'do'} {numbered('line', others)}"
        name = [Span(row.name, NAME), " at "] if row.name else []
        page.paragraph("It comes from ", *name, place, also * bool(others), ".")
        add_source_line(page, explanation.file, row.source_file, row.source_line, row.name, 2)
    page.blank_line()
    if row.instructions:
        page.paragraph(
            f"{issued(row.instructions)} a warp", indent=2, label=Span("Becomes  ", "bold")
        )
    page.paragraph(*_cost(explanation), indent=2, label=Span("Takes    ", "bold"))
    for transfer in explanation.transfers:
        if why := _why_narrow(transfer, TARGETS[explanation.target]):
            page.paragraph(why, indent=2, label=Span("Because  ", "bold"))
    for barrier in explanation.barriers:
        page.paragraph(_barrier(barrier, row.line), indent=2, label=Span("Barrier  ", "bold"))
    if explanation.diagnostics:
        page.blank_line()
    for each in explanation.diagnostics:
        # The narrow access's own notes and fix only point here.
        add_diagnostic(page, each, 2, in_full=not each.code.startswith("narrow-"))


def _barrier(barrier: BarrierRow, line: int) -> str:
    where = "here" if barrier.line == line else f"before line {barrier.line}"
    needed = {True: "needed", False: "needless", None: "not known to be needed"}[barrier.needed]
    return f"{barrier.count} {where}, {needed}: {barrier.reason}"


def _why_narrow(transfer: Transfer, target: Target) -> str | None:
    """The first rejection in plain words, unless what is used instead is as wide."""
    widths = {name: each.bytes for name, each in target.by_mnemonic.items()}
    used = widths.get(transfer.instruction)
    wider = [each for each in transfer.rejected if used and widths[each.instruction] > used]
    if not wider or transfer.shared_encoding is None:
        return None
    name, basis = wider[0].instruction, wider[0].basis
    if not (basis and basis.found and basis.inside_tile and not any(basis.found[1:])):
        return f"{name} does not fit: {wider[0].reason}"
    step, found = 1 << basis.bit, basis.found[0]
    return (
        f"{name} needs neighbouring {basis.in_dim}s to hold neighbours in LDS, but the elements "
        f"of {basis.in_dim}s 0 and {step} lie {found:,} apart, not {step}"
    )


def _cost(explanation: ExplanationData) -> Iterator[Part]:
    row = explanation.access
    if row.cycles is None:
        yield f"no modelled cycles: {row.not_analysed}"
        return
    yield f"{row.cycles:,}{ASSUMED * bool(row.assumptions)} modelled cycles, "
    yield format_ratio(row.cycles, row.ideal_cycles)
    yield f" the ideal {format_number(row.ideal_cycles)}"
    if row.worst_cycles != row.cycles:
        yield f"; {format_number(row.worst_cycles)} through the worst ring slot"


def _add_choice(page: Page, transfer: Transfer, is_one_of_two: bool) -> None:
    page.heading(f"The {transfer.direction}'s layouts" if is_one_of_two else "Layouts")
    page.paragraph(transfer.register_encoding, indent=2, label=Span("registers  ", QUIET))
    rounds = f", used in {transfer.rounds} rounds" if transfer.rounds > 1 else ""
    encoding = transfer.shared_encoding or f"scratch that Triton lays out itself{rounds}"
    page.paragraph(encoding, indent=2, label=Span("shared     ", QUIET))
    for name, bases in transfer.shared_layout.bases.items():
        if bases:
            images = (f"{1 << bit}:{_image(basis)}" for bit, basis in enumerate(bases))
            page.paragraph(f"{name} -> element:  {'  '.join(images)}", indent=13)
    page.blank_line()
    outputs = " and ".join(transfer.cvt.outputs)
    page.paragraph(
        f"The register layout gives each basis an element, and cvt is that element's {outputs} "
        f"in the shared layout{', before padding' * bool(transfer.padding)}.",
        indent=2,
    )
    refusal = next((each for each in transfer.rejected if each.basis), None)
    columns = {"register layout": transfer.register_layout, "cvt": transfer.cvt}
    if transfer.shared_encoding is None:  # cvt's registers are those of one round
        del columns["register layout"]
    marks = _marks(transfer, refusal) if refusal else {}
    _add_bases(page, columns, marks, f"for {refusal.instruction}" if refusal else "")
    if transfer.rejected:
        page.blank_line()
    for each in transfer.rejected:
        page.paragraph(Span(f"Not {each.instruction}", FAIR), f": {each.reason}.", indent=2)


def _marks(transfer: Transfer, refusal: Refusal) -> dict[str, Span]:
    """The failing basis, and the others of the tile that would fail after it."""
    failure, tile = refusal.basis, refusal.tile
    assert failure is not None and tile is not None
    bit, held = failure.bit, transfer.cvt.bases.get(failure.in_dim, ())
    # The division may have taken the registers in another order.
    if failure.found in held and held[bit : bit + 1] != (failure.found,):
        bit = held.index(failure.found)
    marks = {
        f"lane={1 << index}": Span(f"must be {_image(wanted)} too", FAIR)
        for index, wanted in enumerate(tile.bases.get("lane", ()))
        if _image(transfer.cvt.bases["lane"][index]) not in (_image(wanted), _image((*wanted, 0)))
    }
    run = 1 << sum(map(len, tile.bases.values()))
    need = _image(failure.expected) if failure.inside_tile else f"a multiple of {run}"
    return marks | {f"{failure.in_dim}={1 << bit}": Span(f"<-- fails: must be {need}", BAD)}


def _add_meeting(page: Page, transfer: Transfer) -> None:
    if not transfer.meeting:
        return
    page.heading("Where the warps meet", "in the first instruction with a partition conflict")
    rows = (
        (
            str(each.warp),
            "odd" if each.port else "even",
            format_number(each.first_byte),
            format_number(each.last_byte),
            " ".join(map(str, each.partitions)),
        )
        for each in transfer.meeting
    )
    page.table((">warp", "SIMD pair", ">first byte", ">last byte", "partitions"), rows)


def _add_fixes(page: Page, explanation: ExplanationData) -> None:
    fixes, no_fixes = explanation.fixes, explanation.no_fixes
    if explanation.optimize and any(each.rejected for each in explanation.transfers):
        page.blank_line()
        page.paragraph("Fixes are for Triton's own selection: leave --optimize out to see them.")
    meets = any(each.meeting and each.shared_encoding for each in explanation.transfers)
    if fixes or no_fixes or meets:
        aside = "one of these; each was selected and priced again"
        page.heading("What to change", aside if len(fixes) > 1 else "")
    for fix in fixes:
        _add_fix(page, fix, explanation.access.cycles or 0)
    for each in no_fixes:
        page.blank_line()
        title = Span(f"No fix on the {each.side} side", "bold")
        page.paragraph(title, f" for {each.instruction}: {each.reason}.", indent=2)
    if meets:
        page.blank_line()
        page.paragraph(Span("For the partition conflict", "bold"), _PARTITION_ADVICE, indent=2)


def _add_fix(page: Page, fix: Fix, cycles_now: int) -> None:
    page.blank_line()
    name = f" {fix.buffer_name}" if fix.buffer_name else ""
    what = f"the buffer{name} (line {fix.buffer_line})" if fix.side == "shared" else "the tensor"
    aside = ", only if you want it transposed, as that is no wider" * (fix.goal == "transposed")
    page.paragraph(
        Span(f"On the {fix.side} side", "bold"), f"{aside}: give {what} this layout.", indent=2
    )
    page.verbatim(Span("TTGIR  ", QUIET), fix.ttgir, indent=4)
    page.verbatim(Span("Gluon  ", QUIET), fix.gluon, indent=4)
    style = GOOD if fix.cycles < cycles_now else BAD if fix.cycles > cycles_now else ""
    degree = fix.bank_conflict_degree
    page.paragraph(
        f"{issued(fix.instructions)} in ",
        Span(f"{fix.cycles:,}{ASSUMED * bool(fix.assumptions)} cycles", style),
        ", as now" if fix.cycles == cycles_now else f" instead of {cycles_now:,}",
        f"; its bank conflict is {degree}-way" if degree > 1 else ", with no bank conflict",
        indent=4,
        label=Span("Gives  ", QUIET),
    )
    effects = [
        f"the {short_op_name(each.op)} on line {each.line} "
        f"goes from {issued(each.instructions_before)} "
        f"in {format_number(each.cycles_before)} cycles to {issued(each.instructions)} "
        f"in {format_number(each.cycles)}"
        for each in fix.side_effects
    ]
    if fix.side == "shared" and not effects:
        effects.append("no other access changes")
    for text in (*effects, *fix.caveats):
        page.paragraph(text, indent=4, label=Span("Also   ", QUIET))


def _add_derivation(page: Page, transfer: Transfer) -> None:
    page.heading(f"From cvt to the addresses of {transfer.instruction}")
    layouts = (transfer.tile, transfer.quotient, transfer.reps, transfer.full_tile)
    columns = {name: each for name, each in zip(_STEPS, (*layouts, transfer.addr_layout)) if each}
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
    page: Page, columns: Mapping[str, Layout], marks: Mapping[str, Span] = {}, about: str = ""
) -> None:
    """A row for each basis that any of the layouts has."""
    rows: list[Sequence[Part]] = []
    for name in _INPUTS:
        each = [layout.bases.get(name, ()) for layout in columns.values()]
        for bit in range(max(map(len, each))):
            label = f"{name}={1 << bit}"
            images = (_image(bases[bit]) if bit < len(bases) else "" for bases in each)
            rows.append((label, *images, marks.get(label, "")))
    page.table(("basis", *columns, about), rows, indent=4)


def _image(basis: Basis) -> str:
    return str(list(basis))
