"""What the tuner found: the gain, its cost, and the layouts to paste."""

from __future__ import annotations

from collections.abc import Iterator

from gfxlds.advice.tuning.records import (
    AccessComparison,
    AccessFigures,
    Change,
    Figures,
    TuningData,
)
from gfxlds.report.terminal.diff import TOTALS, add_comparison
from gfxlds.report.terminal.page import DEFAULT_WIDTH, Page, Part, Span
from gfxlds.report.terminal.report import add_title
from gfxlds.report.terminal.wording import (
    BAD,
    FAIR,
    GOOD,
    NAME,
    QUIET,
    add_footer,
    format_instructions,
    format_location,
    format_number,
    short_op_name,
)
from gfxlds.support.phrases import counted, numbered

_MOST_RACES = 3
_TOTALS = [key for key in TOTALS if key not in ("hot_loop_worst_cycles", "hot_loop_trips")]


def tuning_page(tuning: TuningData, width: int = DEFAULT_WIDTH) -> Page:
    page = Page(width)
    add_title(page, tuning.before)
    page.blank_line()
    _add_races(page, tuning)
    page.paragraph(*_verdict(tuning), indent=2)
    if tuning.changed and tuning.not_built:
        margin = "so its VGPRs are an estimate, kept within a margin"
        page.paragraph(f"The result was not built ({tuning.not_built}), {margin}.", indent=2)
    for sentence in tuning.unmet:
        page.paragraph(sentence, indent=2, label=Span("unmet: ", BAD))
    if tuning.changed:
        _add_changes(page, tuning)
    _add_alternatives(page, tuning)
    if tuning.obstacles:
        page.heading("What is left" if tuning.changed else "Why")
    for each in tuning.obstacles:
        place = format_location(each.source_file, each.source_line)
        subject = " at ".join(filter(None, (each.name, place)))
        lines = numbered("line", each.lines)
        page.paragraph(Span(subject, NAME), f" ({lines})" if subject else lines, indent=2)
        page.paragraph(each.reason, indent=4)
        if each.advice:
            page.paragraph(each.advice, indent=4, label=Span("try: ", GOOD))
    if tuning.changed:
        page.heading("Gluon", "paste this into the kernel's module")
        page.blank_line()
        for line in tuning.gluon.rstrip().split("\n"):
            page.verbatim(Span(line, QUIET if line.startswith("#") else ""))
    rows = (*tuning.before.accesses, *tuning.after.accesses)
    add_footer(page, False, (each for row in rows for each in row.assumptions))
    return page


def _add_races(page: Page, tuning: TuningData) -> None:
    if not tuning.races:
        return
    lines = numbered("line", sorted({race.line for race in tuning.races}))
    page.paragraph(
        Span("Fix the kernel's synchronisation first:", BAD),
        f" the race check has {counted(len(tuning.races), 'finding')}, on {lines}.",
        " No layout fixes a race. `gfxlds verify` explains each.",
        indent=2,
    )
    for race in tuning.races[:_MOST_RACES]:
        page.paragraph(
            f"{race.message} [{race.code}]", indent=4, label=Span(f"line {race.line}: ", BAD)
        )
    page.blank_line()


def _verdict(tuning: TuningData) -> Iterator[Part]:
    before, after = tuning.figures_before, tuning.figures_after
    hot = tuning.after.hot_loop
    where = " in the hot loop" if hot and hot.line else " outside loops"
    if not tuning.changed and tuning.passed_over and (tuning.races or tuning.unmet):
        yield "No layout changes: those with fewer cycles would do harm."
    elif not tuning.changed and tuning.passed_over:
        yield Span("Leave it as it is:", GOOD)
        yield " the layouts with fewer cycles would do harm."
    elif not tuning.changed:
        yield Span(
            "No better layout was found.", FAIR if tuning.obstacles or tuning.races else GOOD
        )
    elif tuning.speedup < 1:
        yield Span("It is mended, or now within its limit", FAIR)
        yield f", but takes {format_number(after.hot_loop_cycles)} modelled cycles{where}"
        yield f", up from {format_number(before.hot_loop_cycles)}."
    elif tuning.speedup > 1:
        yield Span(f"{tuning.speedup:.1f}x fewer modelled cycles", GOOD)
        yield f"{where}: {format_number(after.hot_loop_cycles)}"
        yield f", down from {format_number(before.hot_loop_cycles)}."
        yield f" The ideal is {format_number(after.hot_loop_ideal_cycles)}."
        yield from _floor(tuning)
    else:
        yield Span("Better layouts were found", GOOD)
        yield ", though the hot loop's first iteration gains nothing."
    if tuning.budget_exhausted:
        yield f" The search stopped at {tuning.candidates:,} candidates: better ones may exist."


def _floor(tuning: TuningData) -> Iterator[str]:
    """Fewer LDS cycles buy nothing below another unit's."""
    old, new = tuning.before.hot_loop, tuning.after.hot_loop
    if old and new and new.limited_by != "lds":
        unit = "HBM" if new.limited_by == "hbm" else "The matrix unit"
        when = "now" if old.limited_by == "lds" else "still"
        yield f" {unit} {when} sets the floor, at {format_number(new.bound_cycles)}."


def _add_changes(page: Page, tuning: TuningData) -> None:
    page.blank_line()
    add_comparison(page, tuning.before, tuning.after, _TOTALS)
    page.heading("Changes")
    for change in {(each.name, each.after): each for each in tuning.changes}.values():
        _add_change(page, change)
    checked = "These layouts were checked only for this launch's constexprs, types and warps."
    offer = " --patch prints a diff that applies them to that configuration alone."
    page.paragraph(checked, offer if tuning.patch else "", indent=2)
    if tuning.costs:
        page.heading("What the gain costs")
    for sentence in tuning.costs:
        page.paragraph(sentence, indent=2)
    if changed := [each for each in tuning.accesses if each.before != each.after]:
        page.heading("Accesses that change")
        headers = (">line", "access", "instructions", ">cycles", ">ideal", "conflicts left")
        page.table(headers, map(_access_row, changed))


def _add_change(page: Page, change: Change) -> None:
    place = format_location(change.source_file, change.source_line) or f"line {change.line}"
    page.paragraph(Span(change.name, NAME), f" at {place}: {change.summary}", indent=2)
    if change.written:
        is_named = change.gluon_before and "(" not in change.written
        now = f"{change.written}, which is {change.gluon_before}" if is_named else change.written
        page.verbatim(Span("now: ", QUIET), now, indent=4)
        page.verbatim(Span("new: ", GOOD), change.gluon_after, indent=4)
    for note in change.notes:
        page.paragraph(note, indent=4)


def _add_alternatives(page: Page, tuning: TuningData) -> None:
    before = tuning.figures_before
    if tuning.independent:
        page.heading("Each change alone", "--only NAME checks and prints one")
        rows = (
            (Span(each.changes[0].name, NAME), each.changes[0].summary, _gain(before, each.figures))
            for each in tuning.independent
        )
        page.table(("", "", ""), rows)
    if tuning.passed_over:
        hint = "" if tuning.fewest_cycles else "--fewest-cycles takes the fastest that is safe"
        page.heading("Passed over", hint)
    for each in tuning.passed_over:
        names = ", ".join(dict.fromkeys(change.name for change in each.changes))
        page.paragraph(
            "New layouts for ", Span(names, NAME), f": {_gain(before, each.figures)}.", indent=2
        )
        page.paragraph(" ".join(each.price), indent=4, label=Span("price: ", BAD))


def _gain(before: Figures, after: Figures) -> str:
    if before.hot_loop_cycles != after.hot_loop_cycles:
        old, new = format_number(before.hot_loop_cycles), format_number(after.hot_loop_cycles)
        return f"{old} -> {new} cycles"
    return f"{before.weighted_cycles:,} -> {after.weighted_cycles:,} cycles in the whole kernel"


def _access_row(access: AccessComparison) -> tuple[Part, ...]:
    before, after = access.before, access.after
    instructions = [
        format_instructions(side.instructions) if side else "none" for side in (before, after)
    ]
    counts, names = zip(*(text.partition(" ")[::2] for text in instructions))
    if names[0] == names[1] and counts[0] != counts[1]:
        instructions[0] = counts[0]
    cycles = [format_number(side.cycles if side else 0) for side in (before, after)]
    return (
        str(access.line),
        f"{short_op_name(access.op)} {access.name or ''}".strip(),
        " -> ".join(dict.fromkeys(instructions)),
        " -> ".join(dict.fromkeys(cycles)),
        format_number(after and after.ideal_cycles),
        Span(" ".join(_conflicts(after)) if after else "", FAIR),
    )


def _conflicts(figures: AccessFigures) -> Iterator[str]:
    if figures.bank_conflict_degree > 1:
        yield f"{figures.bank_conflict_degree}-way"
    if figures.has_partition_conflict:
        yield "partition"
