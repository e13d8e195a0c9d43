"""What `gfxlds capture` prints: the many-kernel summary, and each autotuner's ranking."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import PurePath
from typing import NamedTuple

from gfxlds.capture.journal import Autotuned
from gfxlds.report.build import Report
from gfxlds.report.terminal.page import Page, Part, Span
from gfxlds.report.terminal.summary import summary_page, summary_row
from gfxlds.report.terminal.wording import BAD, FAIR, figure
from gfxlds.support.diagnostics import Diagnostic


class Row(NamedTuple):
    name: str
    summary: tuple[Part, ...]
    score: int | None
    vgprs: int
    flaw: Span


def row_of(report: Report) -> Row:
    spills, hot = report.registers.spills, report.hot_loop
    flaws = ["overflows LDS"] * (not report.fits) + [f"spills {spills}"] * bool(spills)
    flaw = Span(", ".join(flaws), FAIR if report.fits else BAD)
    name = PurePath(report.file).stem
    return Row(name, summary_row(report), hot and hot.score, report.registers.vgprs, flaw)


def capture_page(
    files: Mapping[str, Row | Diagnostic],
    by_key: Mapping[str, Row | Diagnostic],
    tuned: Sequence[Autotuned],
    width: int,
) -> Page:
    summaries = {f: row.summary if isinstance(row, Row) else row for f, row in files.items()}
    page = summary_page(summaries, False, width)
    for each in tuned:
        page.heading(f"Configs of {each.name}", "the first is launched")
        shared = _shared([text for text, _ in each.configs])
        rows: list[tuple[Part, ...]] = []
        for place, ((text, key), score) in enumerate(zip(each.configs, each.scores), 1):
            config = " ".join(word for word in text.split(" ") if word not in shared)
            if isinstance(row := by_key.get(key or ""), Row):
                scores = figure(row.score), "-" if score is None else f"{score:,.1f}"
                rows.append((str(place), row.name, config, *scores, str(row.vgprs), row.flaw))
            else:
                flaw = Span("not read" if key else "not compiled", BAD)
                rows.append(("-", "", config, "-", "-", "-", flaw))
        page.table((">", "kernel", "config", ">score", ">per work", ">VGPRs", ""), rows, indent=0)
        if shared:
            page.say(f"All have {' '.join(shared)}.")
        page.say(
            Span(f"Ranked by the hot loop's modelled score per {each.unit}: not a time.", "dim")
        )
    return page


def _shared(configs: Sequence[str]) -> list[str]:
    first, *others = (text.split(" ") for text in configs)
    return [word for word in first if others and all(word in each for each in others)]
