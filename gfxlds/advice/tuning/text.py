"""What the tuner found: the gain, its cost, and the layouts to paste."""

from __future__ import annotations

from collections.abc import Iterator

from gfxlds.advice.tuning.records import AccessComparison, AccessFigures, TuningData
from gfxlds.report.terminal.diff import TOTALS, add_comparison
from gfxlds.report.terminal.page import DEFAULT_WIDTH, Page, Part, Span
from gfxlds.report.terminal.report import add_title
from gfxlds.report.terminal.wording import (
    BAD,
    FAIR,
    GOOD,
    NAME,
    QUIET,
    add_basis,
    figure,
    issued_briefly,
    short_op,
    source_place,
)
from gfxlds.support.phrases import numbered

_TOTALS = [key for key in TOTALS if key not in ("hot_loop_worst_cycles", "hot_loop_trips")]


def tuning_page(tuning: TuningData, width: int = DEFAULT_WIDTH) -> Page:
    page = Page(width)
    add_title(page, tuning.before)
    page.gap()
    page.say(*_verdict(tuning), indent=2)
    for sentence in tuning.unmet:
        page.say(sentence, indent=2, label=Span("unmet: ", BAD))
    if tuning.changed:
        _add_changes(page, tuning)
    if tuning.obstacles:
        page.heading("What is left" if tuning.changed else "Why")
    for each in tuning.obstacles:
        place = source_place(each.source_file, each.source_line)
        subject = " at ".join(filter(None, (each.name, place)))
        lines = numbered("line", each.lines)
        page.say(Span(subject, NAME), f" ({lines})" if subject else lines, indent=2)
        page.say(each.reason, indent=4)
        if each.advice:
            page.say(each.advice, indent=4, label=Span("try: ", GOOD))
    if tuning.changed:
        page.heading("Gluon", "paste this into the kernel's module")
        page.gap()
        for line in tuning.gluon.rstrip().split("\n"):
            page.verbatim(Span(line, QUIET if line.startswith("#") else ""))
    rows = (*tuning.before.accesses, *tuning.after.accesses)
    add_basis(page, False, (each for row in rows for each in row.assumptions))
    return page


def _verdict(tuning: TuningData) -> Iterator[Part]:
    before, after = tuning.figures_before, tuning.figures_after
    if not tuning.changed:
        yield Span("No better layout was found.", FAIR if tuning.obstacles else GOOD)
    elif tuning.speedup > 1:
        yield Span(f"{tuning.speedup:.1f}x fewer modelled cycles", GOOD)
        yield f" in the hot loop: {figure(after.hot_loop_cycles)}"
        yield f", down from {figure(before.hot_loop_cycles)}."
        yield f" The ideal is {figure(after.hot_loop_ideal_cycles)}."
    else:
        yield Span("Better layouts were found", GOOD)
        yield ", though the hot loop's first iteration gains nothing."
    if tuning.budget_exhausted:
        yield f" The search stopped at {tuning.candidates:,} candidates: better ones may exist."


def _add_changes(page: Page, tuning: TuningData) -> None:
    page.gap()
    add_comparison(page, tuning.before, tuning.after, _TOTALS)
    page.heading("Changes")
    page.table(("", ""), ((Span(each.name, NAME), each.summary) for each in tuning.changes))
    if tuning.costs:
        page.heading("What the gain costs")
    for sentence in tuning.costs:
        page.say(sentence, indent=2)
    if changed := [each for each in tuning.accesses if each.before != each.after]:
        page.heading("Accesses that change")
        headers = (">line", "access", "instructions", ">cycles", ">ideal", "conflicts left")
        page.table(headers, map(_access_row, changed))


def _access_row(access: AccessComparison) -> tuple[Part, ...]:
    before, after = access.before, access.after
    instructions = [
        issued_briefly(side.instructions) if side else "none" for side in (before, after)
    ]
    counts, names = zip(*(text.partition(" ")[::2] for text in instructions))
    if names[0] == names[1] and counts[0] != counts[1]:
        instructions[0] = counts[0]
    cycles = [figure(side.cycles if side else 0) for side in (before, after)]
    return (
        str(access.line),
        f"{short_op(access.op)} {access.name or ''}".strip(),
        " -> ".join(dict.fromkeys(instructions)),
        " -> ".join(dict.fromkeys(cycles)),
        figure(after and after.ideal_cycles),
        Span(" ".join(_conflicts(after)) if after else "", FAIR),
    )


def _conflicts(figures: AccessFigures) -> Iterator[str]:
    if figures.bank_conflict_degree > 1:
        yield f"{figures.bank_conflict_degree}-way"
    if figures.has_partition_conflict:
        yield "partition"
