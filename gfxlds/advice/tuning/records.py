"""The tuner's `Request`, its result `Tuning`, and the result's text."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from xdsl.dialects.builtin import ModuleOp

from gfxlds.advice.tuning.configs import Config, add_configs, options_text
from gfxlds.advice.tuning.editing.launch import RecordedLaunch
from gfxlds.analysis.findings.checks import KernelFacts
from gfxlds.analysis.performance.registers import Registers
from gfxlds.analysis.races.calls import is_from_jit
from gfxlds.report.build import Report
from gfxlds.report.ranking import LAUNCH, comparable_costs
from gfxlds.report.records import MODEL, SCHEMA
from gfxlds.report.terminal.diff import TOTALS, add_comparison
from gfxlds.report.terminal.page import DEFAULT_WIDTH, Page, Part, Span
from gfxlds.report.terminal.report import add_title
from gfxlds.report.terminal.speed import UNIT_NAMES
from gfxlds.report.terminal.wording import (
    BAD,
    FAIR,
    GOOD,
    NAME,
    QUIET,
    add_footer,
    add_key,
    format_conflicts,
    format_instructions,
    format_location,
    format_number,
    format_places,
    short_op_name,
)
from gfxlds.support.diagnostics import Diagnostic, without_repeats
from gfxlds.support.phrases import counted, numbered
from gfxlds.support.plain import NOT_IN_JSON, plain

Build = Callable[[ModuleOp], Registers]
"""A function that compiles a module with Triton and returns its VGPR and spill counts.

It raises InputError if the compilation fails.
"""

_MOST_RACES = 3
_LEAST_FACTOR = 1.25
_TOTALS = [key for key in TOTALS if key not in ("hot_loop_worst_cycles", "hot_loop_trips")]


@dataclass(frozen=True)
class Request:
    """The options of one run of the tuner. `gfxlds.tune` documents them."""

    facts: KernelFacts
    build: Build | str
    """The function that builds a module with Triton, or the reason why nothing is built."""
    max_lds: int | None = None
    keep_occupancy: bool = False
    fewest_cycles: bool = False
    only: Collection[str] = ()
    """The names of the buffers and dots that may change. If it is empty, all may."""
    keep_arguments: bool = False
    launch: RecordedLaunch = field(default_factory=RecordedLaunch)
    keep_waits: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class Figures:
    """The main figures of one version of a kernel: a column of the before and after table."""

    hot_loop_cycles: int | None
    """The modelled LDS cycles of one iteration of the hot loop.

    It is None if the cost model covers none of the accesses.
    """
    hot_loop_ideal_cycles: int | None
    weighted_cycles: int
    """The kernel's LDS cycles: each access's mean over its ring slots, times its loops' trips."""
    tdm_instructions: int
    """The TDM instructions that one warp issues if each TDM op runs once."""
    lds_bytes: int
    workgroups_per_wgp: int
    data_vgprs: int
    """The VGPRs that the hot loop's loads fill and its stores read."""
    address_vgprs: int
    vgprs: int = 0
    """The VGPRs of one lane: Triton's count if `spills` is known, and otherwise an estimate."""
    spills: int | None = None
    barriers: int = 0
    """The barriers in one iteration of the hot loop."""
    score: int = 0
    """The estimated cycles of one iteration of the hot loop, for all its work."""


@dataclass(frozen=True, slots=True, kw_only=True)
class AccessFigures:
    """The instructions and cycles of one access in one version of a kernel."""

    instructions: Mapping[str, int]
    cycles: int | None
    worst_cycles: int | None
    ideal_cycles: int | None
    bank_conflict_degree: int
    """The N of the access's N-way bank conflict, or 1 if there is no conflict."""
    has_partition_conflict: bool


@dataclass(frozen=True, slots=True, kw_only=True)
class AccessComparison:
    """The instructions and cycles of one op that uses LDS, before and after tuning.

    `before` or `after` is None if the op uses no LDS in that version, as can happen to a layout
    conversion.
    """

    line: int
    """The op's line in the input."""
    op: str
    name: str | None
    source_file: str | None
    source_line: int | None
    in_hot_loop: bool
    before: AccessFigures | None
    after: AccessFigures | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Change:
    """A new layout that the tuner chose for some buffers or for a dot's WMMA result.

    A change to a dot also covers the tensors whose encodings are derived from its result's.
    """

    kind: Literal["buffer", "wmma"]
    name: str
    """The buffer's or dot's variable name in the source, or else a name like `buffer_12`.

    The number is the op's line in the dump.
    """
    line: int
    source_file: str | None
    source_line: int | None
    before: str
    """The old encoding, as TTGIR."""
    after: str
    summary: str
    """A short description of the new layout, in words."""
    written: str | None = None
    """The source text that sets the old layout, or None if it was not found."""
    gluon_before: str | None = None
    gluon_after: str = ""
    """The new layout as Gluon, in the kernel's own constexpr names where those are known."""
    notes: tuple[str, ...] = ()
    """Sentences on other edits that the change needs.

    For example, a layout variable that two buffers share may have to become two variables.
    """


@dataclass(frozen=True, slots=True, kw_only=True)
class WaitChange:
    """A higher count for one call of a wait, with which the tuned kernel is proved."""

    lines: tuple[int, ...]
    """The input's lines that the call made. The figures are for the one that runs most often."""
    source_file: str | None
    source_line: int | None
    before: int
    """The old count, in the units in which it was written: TDM ops or commit groups."""
    after: int
    outstanding_before: int
    """The number of copy instructions that the wait let stay in flight."""
    outstanding_after: int
    edit: str
    """The place and the change to make there, in words."""
    not_patched: str | None = None
    """Why `Tuning.patch` leaves this wait as it is, if it does."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Alternative:
    """A set of changes other than the advised one, with the figures that it would give."""

    changes: tuple[Change, ...]
    figures: Figures
    price: tuple[str, ...]
    """The regressions that the changes would bring, in one sentence each."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Obstacle:
    """Why some accesses are still slower than ideal."""

    code: str
    lines: tuple[int, ...]
    name: str | None
    source_file: str | None
    source_line: int | None
    reason: str
    advice: str | None
    """What the kernel's author can change instead, in Gluon or under `triton.jit`."""


@dataclass(frozen=True, kw_only=True)
class Tuning:
    """The best layouts and waits that the tuner found. `str` gives the text of `gfxlds tune`.

    Unless it is `changed`, `ttgir` is the same kernel as the input. If there are `launch_options`,
    then `changes`, `accesses` and `obstacles` refer to the TTGIR that Triton makes with them.
    """

    ttgir: str = field(repr=False)
    gluon: str = field(repr=False)
    """Python that defines the new layouts, with a comment on where each goes."""
    changes: tuple[Change, ...]
    figures_before: Figures
    figures_after: Figures
    accesses: tuple[AccessComparison, ...]
    costs: tuple[str, ...]
    """A sentence for each cost of the new layouts, such as more LDS or lower occupancy."""
    obstacles: tuple[Obstacle, ...]
    unmet: tuple[str, ...]
    """A sentence for each limit that no layout meets, and each error that no layout fixes."""
    candidates: int
    """How many combinations of layouts for the whole kernel the search priced."""
    budget_exhausted: bool
    """Whether the search stopped early, so that a better result may exist."""
    independent: tuple[Alternative, ...] = ()
    """The results of tuning single buffers or dots while the others stay as they are.

    Triton did not compile these, so their VGPRs are estimates.
    """
    passed_over: tuple[Alternative, ...] = ()
    """Other choices of layouts that take fewer cycles, but were rejected.

    Each causes a regression, such as register spills or lower occupancy.
    """
    not_built: str | None = None
    """The reason why Triton did not compile the result, or None if it did.

    Without that compilation, the VGPR count is an estimate.
    """
    patch: str | None = field(default=None, repr=False)
    """The changes as a unified diff of the kernel's source, unless `not_patched` says why not.

    Bytes that are not UTF-8 stand in it as surrogates: write `patch_bytes` to a file.
    """
    patch_folder: str | None = None
    """Where to apply the patch, if the source is not under the current folder."""
    not_patched: str | None = None
    not_patched_fix: str | None = None
    races: tuple[Diagnostic, ...] = ()
    """The races and deadlocks found in the original kernel.

    The user should fix them before tuning, since no layout does.
    """
    waits: tuple[WaitChange, ...] = ()
    """The waits that get higher counts."""
    launch_options: dict[str, int] = field(default_factory=dict[str, int])
    """The options of Triton's that should change, with their new values."""
    configs: tuple[Config, ...] = ()
    """The best sets of launch options, if they were searched. The first is the advised one."""
    launch_notes: tuple[str, ...] = ()
    """Sentences on the options that the search left alone, and on the limits of its advice."""
    fewest_cycles: bool = field(default=False, metadata=NOT_IN_JSON)
    """Whether the user asked to rank layouts by LDS cycles alone (`--fewest-cycles`)."""
    before: Report = field(repr=False, metadata=NOT_IN_JSON)
    after: Report = field(repr=False, metadata=NOT_IN_JSON)
    """The report of `ttgir`, whose line numbers refer to that text."""

    def __str__(self) -> str:
        return str(tuning_page(self))

    @property
    def changed(self) -> bool:
        return bool(self.changes or self.waits or self.launch_options)

    @property
    def patch_bytes(self) -> bytes:
        """The patch, in the encoding of the files that it edits. Empty if there is none."""
        return (self.patch or "").encode(errors="surrogateescape")

    @property
    def speedup(self) -> float:
        """The hot loop's modelled LDS cycles before tuning, divided by those after."""
        before, after = self.figures_before.hot_loop_cycles, self.figures_after.hot_loop_cycles
        return before / after if before and after else 1.0

    def to_dict(self) -> dict[str, Any]:
        """Return the result as JSON data, with both reports."""
        return {
            "schema": SCHEMA,
            **self.before.triton.to_dict(),
            "model": MODEL,
            "speedup": self.speedup,
            **plain(self),
            "before": self.before.to_dict(),
            "after": self.after.to_dict(),
        }


def tuning_page(tuning: Tuning, width: int = DEFAULT_WIDTH) -> Page:
    page = Page(width)
    add_title(page, tuning.before)
    page.blank_line()
    _add_races(page, tuning)
    verdict = _options_verdict if tuning.launch_options else _verdict
    page.paragraph(*verdict(tuning), indent=2)
    if tuning.changes and tuning.not_built:
        margin = "so its VGPRs are an estimate, and a margin was left below their limit"
        page.paragraph(f"The result was not built ({tuning.not_built}), {margin}.", indent=2)
    for sentence in tuning.unmet:
        page.paragraph(sentence, indent=2, label=Span("unmet: ", BAD))
    _add_launch_options(page, tuning)
    if tuning.changes and not tuning.launch_options:
        _add_changes(page, tuning)
    if tuning.waits:
        _add_waits(page, tuning)
    _add_alternatives(page, tuning)
    if tuning.obstacles:
        page.heading("What is still slow" if tuning.changes or tuning.launch_options else "Why")
    for obstacle in tuning.obstacles:
        place = format_location(obstacle.source_file, obstacle.source_line)
        subject = " at ".join(filter(None, (obstacle.name, place)))
        lines = numbered("line" if tuning.launch_options else "dump line", obstacle.lines)
        if tuning.launch_options:
            lines += " of the TTGIR with the new options"
        page.paragraph(Span(subject, NAME), f" ({lines})" if subject else lines, indent=2)
        page.paragraph(obstacle.reason, indent=4)
        if obstacle.advice:
            page.paragraph(obstacle.advice, indent=4, label=Span("try: ", GOOD))
    if tuning.changes and not tuning.launch_options:
        page.heading("Gluon", "paste this into the kernel's module")
        page.blank_line()
        for line in tuning.gluon.rstrip().split("\n"):
            page.verbatim(Span(line, QUIET if line.startswith("#") else ""))
    rows = (*tuning.before.accesses, *tuning.after.accesses)
    assumptions = (assumption for row in rows for assumption in row.assumptions)
    add_footer(page, False, [tuning.before.triton], assumptions)
    add_key(page, tuning.races[0].code if tuning.races else None)
    return page


def _add_races(page: Page, tuning: Tuning) -> None:
    if not tuning.races:
        return
    page.paragraph(
        Span("Fix the kernel's synchronisation first:", BAD),
        f" the race check has {counted(len(tuning.races), 'finding')},",
        f" {format_places(tuning.races)}.",
        " No layout fixes a race. `gfxlds verify` explains each.",
        indent=2,
    )
    for race, _ in without_repeats(tuning.races)[:_MOST_RACES]:
        source = race.source
        place = format_location(source.file, source.line) if source else f"line {race.line}"
        page.paragraph(Span(f"{place}: ", BAD), f"{race.message} [{race.code}]", indent=4)
    page.blank_line()


def _verdict(tuning: Tuning) -> Iterator[Part]:
    before, after = tuning.figures_before, tuning.figures_after
    hot = tuning.after.hot_loop
    where = " in the hot loop" if hot and hot.line else " outside loops"
    has_more_to_say = tuning.races or tuning.unmet or tuning.waits
    if not tuning.changes and tuning.passed_over and has_more_to_say:
        yield "No layout changes: those with fewer LDS cycles cause a regression."
    elif not tuning.changes and tuning.passed_over:
        yield Span("Leave it as it is:", GOOD)
        yield " the layouts with fewer LDS cycles cause a regression (see below)."
    elif not tuning.changes:
        yield Span(
            "No better layout was found.", FAIR if tuning.obstacles or tuning.races else GOOD
        )
    elif tuning.speedup < 1:
        yield Span("The kernel is now valid and within its limits", FAIR)
        yield f", but takes {format_number(after.hot_loop_cycles)} modelled cycles{where}"
        yield f", up from {format_number(before.hot_loop_cycles)}."
    elif tuning.speedup > 1:
        yield Span(f"{_reduction(tuning.speedup)} fewer modelled cycles", GOOD)
        yield f"{where}: {format_number(after.hot_loop_cycles)}"
        yield f", down from {format_number(before.hot_loop_cycles)}."
        yield f" The ideal is {format_number(after.hot_loop_ideal_cycles)}."
        yield from _estimated_gain(tuning)
    else:
        yield Span("Better layouts were found", GOOD)
        yield ", though the hot loop's first iteration gains nothing."
    if tuning.waits:
        yield f" {counted(len(tuning.waits), 'wait')} can leave more copies in flight."
    if tuning.budget_exhausted:
        yield f" The search stopped at {tuning.candidates:,} candidates: better ones may exist."


def _reduction(speedup: float) -> str:
    """Return how far the cycles fall: as a factor such as `2.0x`, or a percentage if small."""
    if speedup >= _LEAST_FACTOR:
        return f"{speedup:.1f}x"
    share = 1 - 1 / speedup
    return "Under 1%" if share < 0.01 else f"{share:.0%}"


def _estimated_gain(tuning: Tuning) -> Iterator[str]:
    """Yield a sentence on what the new layouts are worth to the whole kernel."""
    unit, (old, new) = comparable_costs([tuning.before, tuning.after])
    if tuning.before.fits and new < old:
        hot = tuning.after.hot_loop
        whole = "hot loop" if unit != LAUNCH and hot and hot.line else "launch"
        saving = 1 - new / old
        share = "under 1%" if saving < 0.01 else f"{saving:.0%}"
        yield f" That saves an estimated {share} of the {whole}'s time."
    if tuning.after.estimate.limited_by not in ("lds", "unknown"):
        yield f" The limit is {UNIT_NAMES[tuning.after.estimate.limited_by]}."


def _options_verdict(tuning: Tuning) -> Iterator[Part]:
    yield Span(f"Launch it with {options_text(tuning.launch_options)}.", GOOD)
    best = tuning.configs[0]
    if best.tuned_speedup is None:
        yield f" It then takes {tuning.after.lds_bytes:,} B of LDS"
        yield f", where it took {tuning.before.lds_bytes:,}."
        return
    yield " With the layouts below, that is" if tuning.changes else " That is"
    yield f" an estimated {best.tuned_speedup:.2f}x as fast"
    if (gain := round(best.tuned_lds_gain or 1, 2)) > 1:
        yield f", with {gain:.2f}x fewer LDS cycles"
    elif gain < 1:
        yield ", though with more LDS cycles"
    yield "."


def _add_launch_options(page: Page, tuning: Tuning) -> None:
    if not tuning.configs and not tuning.launch_notes:
        if any(map(is_from_jit, tuning.before.module.ops)):
            page.paragraph("--launch-options also tries other warps and stages.", indent=2)
        return
    if tuning.launch_options:
        page.blank_line()
        add_comparison(page, tuning.before, tuning.after, _TOTALS)
    add_configs(page, tuning.configs, tuning.launch_notes)
    if tuning.launch_options and tuning.changes:
        page.heading("Layouts", "for the first config")
        for change in {(change.name, change.after): change for change in tuning.changes}.values():
            _add_change(page, change)
        how = "To get such layouts, call `gfxlds.enable(tune=True)` before the kernel is compiled."
        page.paragraph(how, indent=2)


def _add_changes(page: Page, tuning: Tuning) -> None:
    page.blank_line()
    add_comparison(page, tuning.before, tuning.after, _TOTALS)
    page.heading("Changes", "the new layouts are under Gluon, below")
    for change in {(change.name, change.after): change for change in tuning.changes}.values():
        _add_change(page, change)
    checked = "These layouts were checked only for this launch's constexprs, types and warps."
    offer = " --patch prints a diff that applies them to that configuration alone."
    page.paragraph(checked, offer if tuning.patch else "", indent=2)
    if tuning.costs:
        page.heading("What the gain costs")
    for sentence in tuning.costs:
        page.paragraph(sentence, indent=2)
    if changed := [access for access in tuning.accesses if access.before != access.after]:
        page.heading("Accesses that change")
        headers = (">line", "access", "instructions", ">cycles", ">ideal", "conflicts left")
        page.table(headers, map(_access_row, changed))


def _add_change(page: Page, change: Change) -> None:
    place = format_location(change.source_file, change.source_line) or f"line {change.line}"
    page.paragraph(Span(change.name, NAME), f" at {place}: {change.summary}", indent=2)
    if change.written:
        is_named = change.gluon_before and "(" not in change.written
        now = f"{change.written}, which is {change.gluon_before}" if is_named else change.written
        page.verbatim(Span("replaces: ", QUIET), now, indent=4)
    for note in change.notes:
        page.paragraph(note, indent=4)


def _add_waits(page: Page, tuning: Tuning) -> None:
    page.heading("Looser waits", "proved safe")
    for wait in tuning.waits:
        page.paragraph(wait.edit, indent=2)
        now = counted(wait.outstanding_after, "instruction")
        page.paragraph(f"{now} may stay in flight, up from {wait.outstanding_before}.", indent=4)
        if wait.not_patched and tuning.patch:
            page.paragraph(f"--patch leaves it as it is: {wait.not_patched}.", indent=4)
    layouts = "with the new layouts, " if tuning.changes else ""
    checked = f"These counts were proved {layouts}for this launch only."
    is_patched = tuning.patch and not all(wait.not_patched for wait in tuning.waits)
    offer = " --patch applies them to that configuration alone." if is_patched else ""
    page.paragraph(checked, offer, indent=2)
    if not tuning.changes:
        for sentence in tuning.costs:
            page.paragraph(sentence, indent=2)


def _add_alternatives(page: Page, tuning: Tuning) -> None:
    before = tuning.figures_before
    if tuning.independent:
        page.heading("Each change alone", "--only NAME tunes just that one")
        rows = (
            (
                Span(other.changes[0].name, NAME),
                other.changes[0].summary,
                _gain(before, other.figures),
            )
            for other in tuning.independent
        )
        page.table(("", "", ""), rows)
    if tuning.passed_over:
        hint = "" if tuning.fewest_cycles else "--fewest-cycles accepts such regressions"
        page.heading("Faster but rejected", hint)
    for other in tuning.passed_over:
        names = ", ".join(dict.fromkeys(change.name for change in other.changes))
        page.paragraph(
            "New layouts for ", Span(names, NAME), f": {_gain(before, other.figures)}.", indent=2
        )
        page.paragraph(" ".join(other.price), indent=4, label=Span("regression: ", BAD))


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
        format_number(after.ideal_cycles if after else None),
        format_conflicts(after.bank_conflict_degree, after.has_partition_conflict) if after else "",
    )
