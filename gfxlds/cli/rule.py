"""`gfxlds rule`, which explains a diagnostic code, or lists them all."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Sequence
from functools import partial

from gfxlds.cli import output
from gfxlds.cli.streams import show
from gfxlds.report.terminal.page import Page, Span, add_abbreviations
from gfxlds.rules import SECTIONS, Rule, all_rules

_STYLES = {"-": "red", "+": "green"}


def rule(options: Namespace) -> int:
    show(partial(_rule_page, all_rules()[options.code]) if options.code else _list_page)
    return output.FINE


def _rule_page(rule: Rule, width: int) -> Page:
    page = Page(width)
    page.paragraph(Span(rule.code, "bold cyan"), f": {rule.summary}")
    page.heading("What it means")
    page.paragraph(rule.meaning, indent=2)
    if rule.why:
        page.heading("Why it matters")
        page.paragraph(rule.why, indent=2)
    if rule.example:
        page.heading("Example")
        page.paragraph(rule.setting, indent=2)
        page.blank_line()
        for line in rule.program().splitlines():
            page.verbatim(line, indent=4)
    page.heading("Fix")
    page.paragraph(rule.fix, indent=2)
    if rule.example:
        page.blank_line()
        _add_change(page, rule.diff())
    add_abbreviations(page, is_apart=True)
    return page


def _add_change(page: Page, diff: Sequence[str]) -> None:
    """Add the lines of a diff that change, with one line of context on each side."""
    changed = [index for index, line in enumerate(diff) if line[0] in _STYLES]
    for line in diff[max(changed[0] - 1, 0) : changed[-1] + 2]:
        page.verbatim(Span(line, _STYLES.get(line[0], "")), indent=3)


def _list_page(width: int) -> Page:
    page = Page(width)
    rules = all_rules().values()
    column = max(len(rule.code) for rule in rules) + 2
    for section, title in SECTIONS.items():
        page.heading(title)
        for rule in rules:
            if rule.section == section:
                page.paragraph(rule.summary, indent=2, label=Span(rule.code.ljust(column), "cyan"))
    page.blank_line()
    page.paragraph("`gfxlds rule CODE` explains one, with an example and its fix.")
    add_abbreviations(page)
    return page
